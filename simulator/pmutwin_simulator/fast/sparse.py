"""The network's equations Y·V = I, by sparse LU factors that differ from lane to lane.

The order of elimination is Tinney and Walker's second scheme (Proc. IEEE 55, 1967). Only machines inject
current, so a step needs only the buses on their paths (Tinney, Brandwajn and Chan, IEEE Trans. PAS 104, 1985).
"""

from typing import NamedTuple

import numpy as np

from pmutwin_simulator.devices.blocks import equation
from pmutwin_simulator.grid import Grid
from pmutwin_simulator.lanes import Value, load_many, routine, store
from pmutwin_simulator.network import branch_ends

_DRIVEN_PENALTY = 3  # in neighbours: how much later a bus that carries machines' current is eliminated


class Pattern(NamedTuple):
    """Buses are numbered in their order of elimination, which `place` gives for each of the grid's.

    A matrix is one flat array: the diagonal, the links above it, the same below it, and a spare entry.
    """

    place: np.ndarray
    first_driven: int  # the buses before this one have no bearing on any machine
    first_link: np.ndarray  # (buses + 1,)
    later: np.ndarray  # (links,): the bus at the far end of each
    updated: np.ndarray  # the entries that eliminating each bus changes, one for each pair of its links


def entries(pattern: Pattern, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Where these elements lie in the flat array. One that is always zero gets the spare entry."""
    buses, links = len(pattern.place), len(pattern.later)
    keys = np.append(np.repeat(np.arange(buses), np.diff(pattern.first_link)) * buses + pattern.later, buses**2)
    wanted = np.minimum(rows, columns) * buses + np.maximum(rows, columns)
    link = np.searchsorted(keys, wanted)
    return np.where(rows == columns, rows, np.where(keys[link] == wanted, buses + link + links * (rows > columns), -1))


def _eliminate(grid: Grid) -> tuple[list[int], list[set[int]], np.ndarray]:
    """An order, each bus's neighbours as its turn comes, and whether machines' current reaches it by then."""
    neighbours: list[set[int]] = [set() for _ in grid.buses]
    for first, second in branch_ends(grid).tolist():
        neighbours[first] |= {second} - {first}
        neighbours[second] |= {first} - {second}
    driven = np.isin(grid.bus_numbers, [unit.bus for unit in grid.units])
    cost, order = np.array([len(each) for each in neighbours], float) + _DRIVEN_PENALTY * driven, []
    for _ in grid.buses:
        order.append(bus := int(cost.argmin()))
        cost[bus] = np.inf
        for other in neighbours[bus]:
            neighbours[other] = (neighbours[other] | neighbours[bus]) - {bus, other}
            driven[other] |= driven[bus]
            cost[other] = len(neighbours[other]) + _DRIVEN_PENALTY * driven[other]
    return sorted(order, key=lambda bus: driven[bus]), neighbours, driven


def find_pattern(grid: Grid) -> Pattern:
    order, neighbours, driven = _eliminate(grid)
    place = np.argsort(order)
    later = [np.sort(place[list(neighbours[bus])]) for bus in order]
    first_link = np.cumsum([0, *map(len, later)])
    pattern = Pattern(place, int((~driven).sum()), first_link, np.concatenate(later), first_link[:0])
    rows, columns = np.hstack([[np.repeat(each, len(each)), np.tile(each, len(each))] for each in later])
    return pattern._replace(updated=entries(pattern, rows, columns))


@routine
def factorise(pattern: Pattern, matrix: np.ndarray, factors: np.ndarray, lane: int) -> None:
    """Consumes one lane's matrix. It works in double precision, since a trip leaves a small difference of large terms.

    `factors` has real and imaginary rows for the inverse pivots, then U's links and L's, each over its pivot.
    """
    buses, links, update = len(pattern.place), len(pattern.later), 0
    for bus in range(buses):
        pivot, first, last = matrix[bus], buses + pattern.first_link[bus], buses + pattern.first_link[bus + 1]
        matrix[bus] = inverse = pivot.conjugate() * (1 / (pivot.real**2 + pivot.imag**2))
        for below in range(first + links, last + links):
            matrix[below] = share = matrix[below] * inverse
            for above in range(first, last):
                matrix[pattern.updated[update]] -= share * matrix[above]
                update += 1
        for above in range(first, last):
            matrix[above] *= inverse
    for entry in range(buses + 2 * links):
        factors[2 * entry, lane], factors[2 * entry + 1, lane] = matrix[entry].real, matrix[entry].imag


@equation
def _less_product(total: tuple[Value, Value], a: tuple[Value, Value], b: tuple[Value, Value]) -> tuple[Value, Value]:
    return total[0] - a[0] * b[0] + a[1] * b[1], total[1] - a[0] * b[1] - a[1] * b[0]


@routine
def substitute(pattern: Pattern, factors: np.ndarray, values: np.ndarray, first_wanted: int) -> None:
    """Turns a table of injected currents into the voltages of the buses from `first_wanted` on."""
    buses, links = len(pattern.place), len(pattern.later)
    for bus in range(pattern.first_driven, buses):
        current = load_many(values, 2 * bus, 2)
        for link in range(pattern.first_link[bus], pattern.first_link[bus + 1]):
            row, share = 2 * pattern.later[np.uintp(link)], load_many(factors, 2 * (buses + links + link), 2)
            store(values, row, _less_product(load_many(values, row, 2), share, current))
    for bus in range(buses - 1, first_wanted - 1, -1):
        (r, x), (i_re, i_im) = load_many(factors, 2 * bus, 2), load_many(values, 2 * bus, 2)
        voltage = r * i_re - x * i_im, r * i_im + x * i_re
        # The bus that was solved last comes last, so that the others need not wait for it.
        for link in range(pattern.first_link[bus + 1] - 1, pattern.first_link[bus] - 1, -1):
            other = load_many(values, 2 * pattern.later[np.uintp(link)], 2)
            voltage = _less_product(voltage, load_many(factors, 2 * (buses + link), 2), other)
        store(values, 2 * bus, voltage)
