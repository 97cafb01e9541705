"""Finds a grid by its name or its file, and picks the engine that can run it."""

import logging
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import msgspec

from pmutwin_core.errors import PmutwinError
from pmutwin_simulator.contingency import Contingency
from pmutwin_simulator.grid import Grid
from pmutwin_simulator.powerflow import PowerFlow
from pmutwin_simulator.trials import Engine

BUNDLED = ("wscc9", "ieee39", "ieee118")
DATA = Path(__file__).parent / "grids"
log = logging.getLogger("pmutwin")


@cache
def _bundled(name: str) -> Grid:
    return msgspec.json.decode((DATA / f"{name}.json").read_bytes(), type=Grid)


def load_grid(grid: Grid | str | Path) -> Grid:
    if isinstance(grid, Grid):
        return grid
    if str(grid).lower() in BUNDLED:
        return _bundled(str(grid).lower())
    if not Path(grid).is_file():
        raise PmutwinError(f"There is no grid {str(grid)!r}. Choose {', '.join(BUNDLED)}, or give a case file.")
    from pmutwin_simulator.cases import read_case

    return read_case(Path(grid))


def choose_engine(flow: PowerFlow, contingencies: Sequence[Contingency], name: str = "auto") -> Engine:
    if name not in ("auto", "fast", "andes"):
        raise PmutwinError(f"There is no engine {name!r}. Choose auto, fast or andes.")
    grid = flow.grid
    if name == "auto" and grid.andes_only:
        log.warning("Running %s on ANDES, which is far slower: %s.", grid.name, "; ".join(grid.andes_only))
        name = "andes"
    if name == "andes":
        from pmutwin_simulator.reference import AndesEngine

        return AndesEngine(flow, contingencies)
    from pmutwin_simulator.fast.engine import FastEngine

    return FastEngine(flow, contingencies)
