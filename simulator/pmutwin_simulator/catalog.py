"""Finds a grid by its name or its file, and picks the engine that can run it."""

import logging
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from pmutwin_core.errors import PmutwinError

from pmutwin_simulator.contingency import Contingency
from pmutwin_simulator.grid import Grid, decode_grid
from pmutwin_simulator.powerflow import PowerFlow
from pmutwin_simulator.trials import Engine

BUNDLED = ("wscc9", "ieee39", "ieee118")
DATA = Path(__file__).parent / "grids"
log = logging.getLogger("pmutwin")


@cache
def _bundled(name: str) -> Grid:
    return decode_grid((DATA / f"{name}.json").read_bytes())


def grid_name(grid: Grid | str | Path) -> str:
    """The name under which a grid's models are kept, found without reading its case."""
    if isinstance(grid, Grid):
        return grid.name
    if str(grid).lower() in BUNDLED:
        return str(grid).lower()
    name = re.sub(r"\W", "_", Path(grid).stem)
    return f"{name}_case" if name.lower() in BUNDLED else name


def load_grid(grid: Grid | str | Path) -> Grid:
    if isinstance(grid, Grid):
        return grid
    if str(grid).lower() in BUNDLED:
        return _bundled(str(grid).lower())
    if not Path(grid).is_file():
        raise PmutwinError(f"There is no grid {str(grid)!r}. Choose {', '.join(BUNDLED)}, or give a case file.")
    from pmutwin_simulator.cases import read_case

    return read_case(Path(grid), grid_name(grid))


def engine_name(grid: Grid, name: str) -> str:
    name = name.lower()
    if name not in ("auto", "fast", "andes"):
        raise PmutwinError(f"There is no engine {name!r}. Choose auto, fast or andes.")
    if name == "auto" and grid.andes_only:
        log.warning("Running %s on ANDES, which is far slower: %s.", grid.name, "; ".join(grid.andes_only))
        return "andes"
    return "fast" if name == "auto" else name


def choose_engine(flow: PowerFlow, contingencies: Sequence[Contingency], name: str = "auto") -> Engine:
    if engine_name(flow.grid, name) == "andes":
        from pmutwin_simulator.reference import AndesEngine

        return AndesEngine(flow, contingencies)
    from pmutwin_simulator.fast.engine import FastEngine

    return FastEngine(flow, contingencies)
