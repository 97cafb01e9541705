"""Packs a grid's devices into the flat records and state rows that the kernel reads."""

from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from pmutwin_core.errors import PmutwinError

from pmutwin_simulator.devices import CONTROLS, MACHINES, MODELS
from pmutwin_simulator.devices.model import Control, Machine
from pmutwin_simulator.fast.sparse import find_pattern
from pmutwin_simulator.grid import BASE_MVA, Device, Grid

# Runge-Kutta's fourth-order method is stable up to 2.78 time constants a step.
_TIME_CONSTANTS_PER_STEP = 2.0
_LONGEST_STEP_S = 0.02
SETTING_ROWS = 3

# Models that share their equations share a kind, and so one compiled copy.
MACHINE_KINDS = tuple({model.rates: model for model in MACHINES}.values())
CONTROL_KINDS = tuple({model.rates: model for model in CONTROLS}.values())
_KIND: dict[object, int] = {model.rates: k for k, model in enumerate(MACHINE_KINDS)}
_KIND |= {model.rates: k for k, model in enumerate(CONTROL_KINDS)}


def constants(device: Device) -> dict[str, float]:
    """The case's parameters with what the model derives from them. Raises ValueError if it cannot run them."""
    try:
        return device.parameters | MODELS[device.model].prepare(SimpleNamespace(**device.parameters))
    except ZeroDivisionError:
        raise ValueError("a parameter that it divides by is zero") from None


def _record_type() -> np.dtype:
    """One record for every model, so that a single compiled kernel serves every grid."""
    names = {"headroom", "per_M", "rating", "g", "b"}
    for model in MODELS.values():
        # Any valid values will do: only the names of the derived constants are wanted.
        names |= set(constants(Device(model.name, dict.fromkeys(model.parameters, 1.0) | {"xl": 0.5})))
    places = [(name, np.int32) for name in ("kind", "unit", "row", "output", "bus")]
    return np.dtype(places + [(name, np.float32) for name in sorted(names)], align=True)


RECORD = _record_type()


@dataclass(frozen=True, slots=True)
class _Placed:
    model: Machine | Control
    p: SimpleNamespace


class Layout:
    """State rows hold every rotor angle, then every slip, then each device's own states.

    Drive rows hold every field voltage, then every torque, then each control's setting.
    """

    def __init__(self, grid: Grid) -> None:
        if grid.andes_only:
            raise PmutwinError(
                f"The fast engine cannot run {grid.name}: {'; '.join(grid.andes_only)}. "
                "`simulate` and `cct` can, with --engine andes."
            )
        self.units = len(grid.units)
        self.state_rows = 2 * self.units
        self._placed: list[_Placed] = []
        self.pattern = find_pattern(grid)
        places = self.pattern.place[grid.bus_positions(unit.bus for unit in grid.units)]
        for k, unit in enumerate(grid.units):
            for device in unit.devices:
                model = MODELS[device.model]
                p = SimpleNamespace(**constants(device), headroom=grid.governor_headroom)
                p.kind, p.unit, p.row = _KIND[model.rates], k, self.state_rows
                if isinstance(model, Machine):
                    source = 1 / complex(p.ra, p.x_source)
                    p.per_M, p.rating, p.g, p.b, p.bus = (
                        1 / p.M,
                        unit.mva / BASE_MVA,
                        source.real,
                        source.imag,
                        places[k],
                    )
                else:
                    p.output = k if model.drives == "field" else self.units + k
                self._placed.append(_Placed(model, p))
                self.state_rows += model.states
        machines = [placed.p for placed in self._placed if isinstance(placed.model, Machine)]
        self.machines = _records(machines)
        self.controls = _records([placed.p for placed in self._placed if isinstance(placed.model, Control)])
        self.drive_rows = 2 * self.units + SETTING_ROWS * len(self.controls)
        self.rating_pu = np.array([unit.mva for unit in grid.units]) / BASE_MVA
        self.source_admittance = self.rating_pu * [complex(p.g, p.b) for p in machines]
        fastest_s = min(placed.p.fastest_s for placed in self._placed)
        self.step_s = min(_LONGEST_STEP_S, _TIME_CONSTANTS_PER_STEP * fastest_s)

    def at_rest(self, voltage: np.ndarray, power: np.ndarray, bus_rad: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(points, rows) states and drives that hold these (points, units) terminal conditions.

        `bus_rad` is each terminal's angle without wrapping, so that wide grids keep their true spread.
        """
        current = (power / voltage).conj() / self.rating_pu
        states = np.zeros((self.state_rows, len(voltage)))
        drives = np.zeros((self.drive_rows, len(voltage)))
        setting_row = 2 * self.units
        for placed in self._placed:
            model, p = placed.model, placed.p
            v, i = voltage[:, p.unit], current[:, p.unit]
            if isinstance(model, Machine):
                delta, own, drives[p.unit] = model.start(p, v, i)
                states[p.unit] = bus_rad[:, p.unit] + np.angle(np.exp(1j * delta) / v)
                drives[self.units + p.unit] = (v * i.conj()).real + p.ra * abs(i) ** 2
            else:
                own, drives[setting_row : setting_row + SETTING_ROWS] = model.start(p, drives[p.output], abs(v))
                setting_row += SETTING_ROWS
            states[p.row : p.row + model.states] = own
        return np.ascontiguousarray(states.T, np.float32), np.ascontiguousarray(drives.T, np.float32)


def _records(devices: list[SimpleNamespace]) -> np.ndarray:
    return np.array([tuple(getattr(p, name, 0) for name in RECORD.names or ()) for p in devices], RECORD)
