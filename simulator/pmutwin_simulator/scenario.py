"""A scenario: which parts of a grid are in service, how it is run, and which faults strike it."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pmutwin_core.errors import PmutwinError, require_between
from pmutwin_core.impairments import CLEAN, Impairments

from pmutwin_simulator.catalog import BUNDLED, DATA
from pmutwin_simulator.contingency import Contingency
from pmutwin_simulator.grid import Grid

Range = tuple[float, float]


class Scenario(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`spread` is how far each load and unit strays from its share. `dispatch` scales units, by bus.

    With no `contingencies`, a fault strikes either end of any line whose trip leaves the machines joined.
    """

    name: str = "base"
    load: Range = (0.75, 1.25)
    wind: Range = (0.0, 0.0)
    solar: Range = (0.0, 0.0)
    spread: float = 0.1
    duration_s: Range = (0.02, 0.45)
    lines_out: tuple[str, ...] = ()
    units_out: tuple[int, ...] = ()
    dispatch: dict[int, float] = {}
    contingencies: tuple[Contingency, ...] = ()
    balance: bool = True
    seed: int = 0
    impairments: Impairments = CLEAN

    def __post_init__(self) -> None:
        for name, low, high in (("load", 0.01, 10), ("wind", 0, 0.9), ("solar", 0, 0.9), ("duration_s", 0, 1)):
            first, last = getattr(self, name)
            require_between(f"The start of {name}", first, low, high)
            require_between(f"The end of {name}", last, first, high)
        require_between("The spread", self.spread, 0, 0.9)
        require_between("The seed", self.seed, 0, 2**63 - 1)
        for factor in self.dispatch.values():
            require_between("A dispatch factor", factor, 0, 10)

    def unit_factors(self, grid: Grid) -> np.ndarray:
        if strangers := set(self.dispatch) - {unit.bus for unit in grid.units}:
            raise PmutwinError(f"{self.name} dispatches bus {min(strangers)}, which has no unit in service.")
        return np.array([self.dispatch.get(unit.bus, 1.0) for unit in grid.units])


def parse_scenario(fields: dict[str, Any]) -> Scenario:
    try:
        return msgspec.convert(fields, Scenario, str_keys=True)
    except msgspec.ValidationError as error:
        raise PmutwinError(f"Not a scenario: {error}. Its keys are {', '.join(Scenario.__struct_fields__)}.") from None


def describe(scenario: Scenario) -> dict[str, Any]:
    """Plain data that `parse_scenario` reads back."""
    return msgspec.json.decode(msgspec.json.encode(scenario))


def bundled_scenarios(grid: Grid) -> dict[str, dict[str, Any]]:
    path = DATA / f"{grid.name}.toml"
    return msgspec.toml.decode(path.read_bytes()) if grid.name in BUNDLED else {"base": {}}


def read_scenario_file(path: Path) -> dict[str, Any]:
    try:
        return {"name": path.stem} | msgspec.toml.decode(path.read_text("utf-8-sig", errors="replace"))
    except msgspec.DecodeError as error:
        raise PmutwinError(f"{path.name} is not valid TOML: {error}.") from None


def load_scenario(grid: Grid, scenario: Scenario | str | Path = "base") -> Scenario:
    """A bundled scenario by name, or a TOML file. What it leaves out is as in the grid's `base`."""
    if isinstance(scenario, Scenario):
        return scenario
    known, path = bundled_scenarios(grid), Path(scenario)
    if str(scenario) in known:
        fields = known[str(scenario)]
    elif path.is_file():
        fields = read_scenario_file(path)
    else:
        raise PmutwinError(
            f"{grid.name} has no scenario {str(scenario)!r}. Choose {', '.join(known)}, or give a TOML file."
        )
    return parse_scenario(known["base"] | {"name": str(scenario)} | fields)
