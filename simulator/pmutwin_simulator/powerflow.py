"""From load and renewable levels to solved operating points."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from pmutwin_core.errors import PmutwinError, require_between

from pmutwin_simulator.grid import Grid
from pmutwin_simulator.network import bus_admittance

_TOLERANCE_PU = 1e-8
_MAX_JACOBIANS, _SLOWEST_FALL = 15, 0.5


class NoPowerFlow(PmutwinError):
    """The grid cannot carry this operating point."""


@dataclass(frozen=True, slots=True)
class Schedule:
    """What the grid is asked to carry: (buses,) complex load net of renewables, and (units,) real power."""

    demand_pu: np.ndarray
    dispatch_pu: np.ndarray


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """A solved schedule: (buses,) complex voltage and its unwrapped angle, and (units,) complex power."""

    schedule: Schedule
    voltage_pu: np.ndarray
    angle_rad: np.ndarray
    power_pu: np.ndarray
    prepared: dict[object, tuple[np.ndarray, ...]] = field(default_factory=dict, repr=False)


class PowerFlow:
    """Newton's method in polar form, which keeps a Jacobian for as long as the mismatch falls quickly.

    Reactive limits are not enforced, as in ANDES's default.
    """

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.admittance = bus_admittance(grid)
        self.unit_buses = np.array(grid.bus_positions(unit.bus for unit in grid.units))
        self.live = np.isin(grid.bus_numbers, list(grid.energised()))
        self._load = np.array([complex(bus.p, bus.q) for bus in grid.buses])
        self._dispatch = np.array([unit.p for unit in grid.units])
        self._unit_q = np.array([unit.q for unit in grid.units])
        self._slack = next(k for k, unit in enumerate(grid.units) if unit.slack)
        self._vm = np.array([bus.vm for bus in grid.buses])
        self._vm[self.unit_buses] = [unit.vm for unit in grid.units]
        self._va = np.array([bus.va_rad for bus in grid.buses])
        self._renewables = {"wind": grid.bus_positions(grid.wind_buses), "solar": grid.bus_positions(grid.solar_buses)}
        angles = np.setdiff1d(np.flatnonzero(self.live), self.unit_buses[self._slack])
        magnitudes = np.setdiff1d(np.flatnonzero(self.live), self.unit_buses)
        self._unknowns = np.concatenate([angles, magnitudes + len(grid.buses)])

    def schedule(
        self,
        load: float = 1.0,
        wind: float = 0.0,
        solar: float = 0.0,
        load_factors: np.ndarray | float = 1.0,
        unit_factors: np.ndarray | float = 1.0,
    ) -> Schedule:
        """Scales the case. Renewables take their share of the load, and the units cover the rest pro rata."""
        require_between("The load level", load, 0.01, 10)
        require_between("The share of wind and solar together", wind + solar, 0, 0.95)
        demand = self._load * load * load_factors * self.live
        total = demand.real.sum()
        for (kind, buses), share in zip(self._renewables.items(), (wind, solar), strict=True):
            require_between(f"The share of {kind}", share, 0, 0.95)
            if share and not buses:
                raise PmutwinError(f"{self.grid.name} has no {kind} plant. Leave {kind} at 0.")
            demand[buses] -= share * total / max(len(buses), 1)
        level = total / self._load.real.sum() if self._load.real.any() else load
        wanted = (self.grid.planned_pu or self._dispatch.sum()) * level - (wind + solar) * total
        dispatch = self._dispatch * unit_factors
        return Schedule(demand, dispatch * (wanted / dispatch.sum() if abs(dispatch.sum()) > 1e-9 else level))

    def _inverse_jacobian(self, polar: np.ndarray) -> np.ndarray:
        angle_rad, vm_pu = polar.reshape(2, -1)
        voltage = vm_pu * np.exp(1j * angle_rad)
        flows = voltage[:, None] * (self.admittance * voltage).conj()
        own = np.diag(flows.sum(axis=1))
        slopes = np.hstack([1j * (own - flows), (own + flows) / vm_pu])
        return np.linalg.inv(np.vstack([slopes.real, slopes.imag])[self._unknowns][:, self._unknowns])

    @cached_property
    def _first_inverse(self) -> np.ndarray:
        return self._inverse_jacobian(np.concatenate([self._va, self._vm]))

    def solve(self, schedule: Schedule) -> OperatingPoint:
        count, unknowns, inverse = len(self._vm), self._unknowns, self._first_inverse
        wanted = np.bincount(self.unit_buses, schedule.dispatch_pu, count) - schedule.demand_pu
        polar, before, jacobians = np.concatenate([self._va, self._vm]), np.inf, 0
        while jacobians < _MAX_JACOBIANS:
            voltage = polar[count:] * np.exp(1j * polar[:count])
            injected = voltage * (self.admittance @ voltage).conj()
            mismatch = (wanted - injected).view(float).reshape(-1, 2).T.ravel()[unknowns]
            worst = abs(mismatch).max()
            if worst < _TOLERANCE_PU and polar[count:][self.live].min() > 0.5:
                return OperatingPoint(schedule, voltage * self.live, polar[:count], self._share_out(schedule, injected))
            if not _TOLERANCE_PU <= worst < 1e6:
                break
            if worst > _SLOWEST_FALL * before:
                inverse, jacobians = self._inverse_jacobian(polar), jacobians + 1
            polar[unknowns] += inverse @ mismatch
            before = worst
        raise NoPowerFlow(f"The power flow of {self.grid.name} has no solution here. Try a lower load or less wind.")

    def _share_out(self, schedule: Schedule, injected: np.ndarray) -> np.ndarray:
        """The slack unit takes the losses, and units on one bus share its reactive power."""
        at = self.unit_buses
        power = schedule.dispatch_pu + 1j * self._unit_q
        left = injected + schedule.demand_pu
        np.subtract.at(left, at, power)
        power += 1j * left.imag[at] / np.bincount(at)[at]
        power[self._slack] += left.real[at[self._slack]]
        return power
