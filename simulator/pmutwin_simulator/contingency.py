"""What happens to the grid: faults that start together, and the lines that open to clear them."""

from __future__ import annotations

import msgspec
from pmutwin_core.errors import PmutwinError, require_between

from pmutwin_simulator.grid import Branch, Grid, parse_branch_name

BOLTED_PU = 1e-4j


class Fault(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A three-phase fault at `bus`, or on `line` at the fraction `position` from its first-named end."""

    bus: int | None = None
    line: str | None = None
    position: float = 0.5
    r_pu: float = 0.0
    x_pu: float = BOLTED_PU.imag

    def __post_init__(self) -> None:
        if (self.bus is None) == (self.line is None):
            raise PmutwinError("A fault needs either a bus or a line.")
        require_between("A fault's position along its line", self.position, 0, 1)
        require_between("A fault's resistance (pu)", self.r_pu, 0, 1e6)
        require_between("A fault's reactance (pu)", self.x_pu, 0, 1e6)

    @property
    def impedance_pu(self) -> complex:
        given = complex(self.r_pu, self.x_pu)
        return given if abs(given) > 1e-6 else BOLTED_PU

    def place(self, grid: Grid) -> int | tuple[Branch, float]:
        """A bus, or a line with the fraction of it between the branch's own first end and the fault."""
        if self.bus is not None:
            grid.bus_positions([self.bus])
            return self.bus
        assert self.line is not None
        branch = grid.branch(self.line)
        if branch.transformer:
            raise PmutwinError(f"{self.line} is a transformer. Put the fault at one of its buses.")
        along = self.position if parse_branch_name(self.line)[0] == branch.ends[0] else 1 - self.position
        return branch.ends[round(along)] if min(along, 1 - along) < 1e-6 else (branch, along)

    def __str__(self) -> str:
        return f"bus {self.bus}" if self.line is None else f"{self.position:.0%} along {self.line}"


class Contingency(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Every fault starts at the same instant. At clearing they all end, and every trip opens."""

    faults: tuple[Fault, ...] = ()
    trips: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not self.faults and not self.trips:
            raise PmutwinError("Nothing happens in this contingency. Name a fault, a line to trip, or both.")

    @staticmethod
    def at_bus(bus: int, trip: str | None = None) -> Contingency:
        return Contingency((Fault(bus),), (trip,) if trip else ())

    @property
    def fault_bus(self) -> int | None:
        return self.faults[0].bus if self.faults else None

    @property
    def trip(self) -> str | None:
        return ",".join(self.trips) or None

    def through(self, r_pu: float | None, x_pu: float | None) -> Contingency:
        """With every fault's resistance and reactance set, where they are given."""
        given = {name: value for name, value in (("r_pu", r_pu), ("x_pu", x_pu)) if value is not None}
        return Contingency(tuple(msgspec.structs.replace(each, **given) for each in self.faults), self.trips)

    def opened(self, grid: Grid) -> list[Branch]:
        return list(dict.fromkeys(map(grid.branch, self.trips)))

    def __str__(self) -> str:
        faults = " and ".join(map(str, self.faults))
        return ", ".join(filter(None, (faults and f"fault at {faults}", self.trip and f"trip {self.trip}")))


def line_end_contingencies(grid: Grid) -> list[Contingency]:
    """A fault at either end of every line, cleared by opening that line."""
    lines = (branch for branch in grid.branches if not branch.transformer)
    return [Contingency.at_bus(bus, grid.branch_name(line)) for line in lines for bus in line.ends]
