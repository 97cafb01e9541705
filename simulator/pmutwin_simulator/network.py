"""Admittance matrices, and how a contingency changes them."""

from dataclasses import dataclass

import numpy as np

from pmutwin_simulator.contingency import Contingency
from pmutwin_simulator.grid import Branch, Grid

# Ties a bus that a trip leaves with nothing on it to ground, so that it reads zero volts.
_LEAK_PU = 1e-6


def branch_admittance(branch: Branch, share: float = 1.0) -> np.ndarray:
    """The (2, 2) admittance between the ends of this share of the branch's length."""
    series = 1 / (complex(branch.r, branch.x) * share)
    own = series + complex(branch.g, branch.b) * share / 2
    ratio = branch.tap * np.exp(1j * branch.shift_rad)
    return np.array([[own / branch.tap**2, -series / ratio.conjugate()], [-series / ratio, own]])


def branch_ends(grid: Grid) -> np.ndarray:
    """(branches, 2) positions among the grid's buses."""
    return np.reshape(grid.bus_positions(bus for branch in grid.branches for bus in branch.ends), (-1, 2))


def bus_admittance(grid: Grid) -> np.ndarray:
    """The (buses, buses) matrix of the branches and shunts."""
    matrix, ends = np.diag([complex(bus.g, bus.b) for bus in grid.buses]), branch_ends(grid)
    np.add.at(matrix, (ends[:, :, None], ends[:, None, :]), [branch_admittance(b) for b in grid.branches])
    return matrix


def _faulted_line_admittance(line: Branch, faults: dict[float, complex]) -> np.ndarray:
    """The line in sections between its faults, given as admittance by position, seen from its two ends."""
    stops = [0.0, *sorted(faults), 1.0]
    chain = np.diag([0j, *(faults[stop] for stop in stops[1:-1]), 0j])
    for k, share in enumerate(np.diff(stops)):
        chain[k : k + 2, k : k + 2] += branch_admittance(line, share)
    ends, inner = [0, -1], slice(1, -1)
    return chain[ends][:, ends] - chain[ends, inner] @ np.linalg.solve(chain[inner, inner], chain[inner, ends])


@dataclass(frozen=True, slots=True)
class Switching:
    """`change` is (2, touched, touched): what the bus admittance gains during the faults, and after them."""

    touched: list[int]
    change: np.ndarray


def switching(grid: Grid, contingency: Contingency) -> Switching:
    terms: list[tuple[int, tuple[int, ...], np.ndarray]] = []
    on_lines: dict[Branch, dict[float, complex]] = {}
    for fault in contingency.faults:
        place, admittance = fault.place(grid), 1 / fault.impedance_pu
        if isinstance(place, int):
            terms.append((0, (place,), np.array([[admittance]])))
        else:
            line, along = place
            faults = on_lines.setdefault(line, {})
            faults[along] = faults.get(along, 0) + admittance
    for line, faults in on_lines.items():
        terms.append((0, line.ends, _faulted_line_admittance(line, faults) - branch_admittance(line)))
    for line in contingency.opened(grid):
        terms.append((1, line.ends, _LEAK_PU * np.eye(2) - branch_admittance(line)))

    buses = sorted({bus for _, at, _ in terms for bus in at})
    change = np.zeros((2, len(buses), len(buses)), complex)
    for stage, at, admittances in terms:
        where = [buses.index(bus) for bus in at]
        change[stage][np.ix_(where, where)] += admittances
    return Switching(grid.bus_positions(buses), change)
