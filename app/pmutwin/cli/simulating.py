"""`simulate`, `cct` and `dataset`."""

from pathlib import Path
from typing import Annotated, Any

from pmutwin_core.files import CSV, PARQUET, PLOT, replacing, require_writable
from typer import Option

import pmutwin
from pmutwin.cli import options as o
from pmutwin.cli.terminal import emit, emit_rows, progress_bars, show, table
from pmutwin.wording import milliseconds

FaultBus = Annotated[list[int] | None, Option(metavar="BUS", help="The faulted bus. Repeat it for several faults.")]
FaultLine = Annotated[str | None, Option(metavar="LINE", help="A faulted line, such as 16-17.")]
Position = Annotated[float | None, Option(help="How far along --fault-line, from 0 to 1. By default 0.5.")]
Resistance = Annotated[float | None, Option(metavar="PU", help="Every fault's resistance, on 100 MVA. By default 0.")]
Reactance = Annotated[float | None, Option(metavar="PU", help="Every fault's reactance. By default 0.0001.")]
Trip = Annotated[list[str] | None, Option(metavar="LINE", help="A line to open, as 16-17 or 42-49:2. May repeat.")]
Load = Annotated[float, Option(help="Scales every load, and the dispatch with it.")]
Wind = Annotated[float, Option(help="Wind's share of the load, from 0 to 0.95.")]
Solar = Annotated[float, Option(help="Solar's share of the load, on wscc9.")]
Classical = Annotated[bool, Option("--classical", help="Constant voltage behind xd', no damping, no controls.")]
Engine = Annotated[str, Option(metavar="auto|fast|andes", help="auto takes ANDES only if the case needs it.")]
Limit = Annotated[float, Option(metavar="DEGREES", help="The rotor-angle difference that counts as unstable.")]
Horizon = Annotated[float, Option(metavar="S", help="How long after clearing to watch.")]


def _case(given: dict[str, Any]) -> dict[str, Any]:
    """The arguments that `simulate` and `cct` share."""
    if given["position"] is not None and not given["fault_line"]:
        raise pmutwin.PmutwinError("--position is a place along a line. Name that line with --fault-line.")
    require_writable(given["output"], CSV + PARQUET)
    require_writable(given["plot"], PLOT)
    place = {} if given["position"] is None else {"position": given["position"]}
    faults = [pmutwin.Fault(line=given["fault_line"], **place)] if given["fault_line"] else []
    same = ("grid", "fault_bus", "trip", "load", "wind", "solar", "scenario", "classical", "engine")
    renamed = {"limit_deg": "limit", "horizon_s": "horizon", "fault_r_pu": "fault_r", "fault_x_pu": "fault_x"}
    return {name: given[name] for name in same} | {new: given[old] for new, old in renamed.items()} | {"faults": faults}


def simulate(
    grid: o.Grid = "ieee39",
    fault_bus: FaultBus = None,
    trip: Trip = None,
    duration: Annotated[float, Option(metavar="S", help="How long the fault lasts.")] = 0.12,
    fault_line: FaultLine = None,
    position: Position = None,
    fault_r: Resistance = None,
    fault_x: Reactance = None,
    load: Load = 1.0,
    wind: Wind = 0.0,
    solar: Solar = 0.0,
    scenario: o.Scenario = "base",
    classical: Classical = False,
    engine: Engine = "auto",
    limit: Limit = 360.0,
    horizon: Horizon = 5.0,
    rate: o.Rate = 100.0,
    snr: o.Snr = None,
    pmu_class: o.Filter = None,
    seed: o.Seed = 0,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write a .csv or .parquet recording.")
    ] = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Simulate one fault, and record what the PMUs see."""
    result = pmutwin.simulate(
        **_case(locals()), duration_s=duration, rate_hz=rate, snr_db=snr, pmu_class=o.filter_class(pmu_class), seed=seed
    )
    if output:
        result.save(output)
    if plot:
        result.plot(plot)
    if json:
        return emit(
            {
                name: getattr(result, name)
                for name in ("stable", "max_spread_deg", "status", "contingency", "fault_s", "cleared_s")
            }
        )
    outcome = {
        "islanded": "no label, since the trip splits the machines into islands",
        "failed": "no label, since the solver failed",
        "ok": f"stable, with the rotors {result.max_spread_deg or 0:.0f}° apart at most"
        if result.stable
        else "unstable",
    }[result.status]
    show(f"{result.contingency.capitalize()}, {milliseconds(result.cleared_s - result.fault_s)}: {outcome}.")


def cct(
    grid: o.Grid = "ieee39",
    fault_bus: FaultBus = None,
    trip: Trip = None,
    fault_line: FaultLine = None,
    position: Position = None,
    fault_r: Resistance = None,
    fault_x: Reactance = None,
    load: Load = 1.0,
    wind: Wind = 0.0,
    solar: Solar = 0.0,
    scenario: o.Scenario = "base",
    classical: Classical = False,
    engine: Engine = "auto",
    limit: Limit = 360.0,
    horizon: Horizon = 5.0,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    output: Annotated[
        Path | None, Option("-o", "--output", metavar="FILE", help="Write a .csv or .parquet table.")
    ] = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Rank critical clearing times, weakest first."""
    case = _case(locals())
    with progress_bars() as progress:
        found = pmutwin.cct(**case, jobs=jobs, scheduler=scheduler, progress=progress)
    if output:
        with replacing(output) as draft:
            (found.to_parquet if output.suffix.lower() in PARQUET else found.to_csv)(draft, index=False)
    if plot:
        from pmutwin import plots

        plots.save(plots.ranking(found), plot)
    if json:
        return emit_rows(found)
    words = {
        "above_limit": "over 1 s",
        "unstable_without_fault": "unstable from the trip alone",
        "islanded": "islands a machine",
        "failed": "the solver failed",
    }
    rows = [
        {"Contingency": row.contingency, "CCT": words.get(row.status) or milliseconds(row.cct_s)}
        for row in found.itertuples()
    ]
    table(rows, [None if state in ("ok", "above_limit") else "red" for state in found.status])


def dataset(
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The Parquet file to write.")],
    n: Annotated[int, Option("-n", help="How many faults.")] = 10_000,
    grid: o.Grid = "ieee39",
    scenario: o.Scenario = "base",
    seed: Annotated[int | None, Option(help="Seeds every draw. By default the scenario's, or 0.")] = None,
    cct: Annotated[bool, Option("--cct", help="Find each fault's CCT too, at about nine simulations each.")] = False,
    jobs: o.Jobs = None,
    scheduler: o.Scheduler = None,
    json: o.Json = False,
) -> None:
    """Write labelled faults to Parquet. Run it again to resume."""
    with progress_bars() as progress:
        made = pmutwin.dataset(
            output, n, grid, scenario, seed=seed, cct=cct, jobs=jobs, scheduler=scheduler, progress=progress
        )
    if json:
        return emit(made)
    show(
        f"{made.file}: {made.samples:,} faults, {made.unstable / made.samples:.1%} unstable "
        f"({made.natural_unstable_share:.1%} before balancing)."
    )
