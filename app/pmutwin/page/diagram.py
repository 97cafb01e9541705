"""Lays a grid out as a one-line diagram, and lists what can be done to it."""

from typing import Any

import numpy as np
from pmutwin_simulator.grid import Grid
from pmutwin_simulator.scenario import bundled_scenarios

_MOST_LAID_OUT = 400


def describe_grid(grid: Grid) -> dict[str, Any]:
    import networkx

    graph = networkx.Graph([branch.ends for branch in grid.branches])
    graph.add_nodes_from(grid.bus_numbers)
    places = (
        networkx.kamada_kawai_layout(graph) if len(graph) <= _MOST_LAID_OUT else networkx.spring_layout(graph, seed=0)
    )
    points = np.array([places[bus] for bus in grid.bus_numbers])
    points = (points - points.mean(axis=0)) @ np.linalg.svd(points - points.mean(axis=0), full_matrices=False)[
        2
    ].T  # the long way across
    points = (points - points.min(axis=0)) / (np.ptp(points, axis=0) + 1e-9)
    machines = {unit.bus for unit in grid.units}
    return {
        "name": grid.name,
        "buses": [
            {"bus": bus, "x": x, "y": y, "machine": bus in machines}
            for bus, (x, y) in zip(grid.bus_numbers, points.round(4).tolist(), strict=True)
        ],
        "branches": [
            {
                "name": grid.branch_name(branch),
                "ends": branch.ends,
                "transformer": branch.transformer,
                "islands": grid.islands_machines([branch]),
            }
            for branch in grid.branches
        ],
        "scenarios": list(bundled_scenarios(grid)),
    }
