"""The fast engine beside DPsim and ANDES, on one core and the same faults."""

import os
from pathlib import Path

import numpy as np
import pmutwin
from pmutwin_simulator.cct import Search, critical_times
from pmutwin_simulator.dataset import write_dataset
from pmutwin_simulator.reference import AndesEngine
from pmutwin_simulator.study import Purpose, generator
from pmutwin_simulator.trials import DEFAULT_RULE, Trials

from benchmarks.dpsim_engine import DpsimEngine
from benchmarks.tables import header, ms, row, seconds, study_of
from tests.services import SHARED


class _TimedAndes(AndesEngine):
    """At a 10 ms step and ANDES's own tolerance. It keeps its systems, which know their stepping time."""

    def __init__(self, study):
        super().__init__(study.flow, study.contingencies, 0.01, 1e-4)
        self.systems = []

    def _system(self, *arguments):
        self.systems.append(super()._system(*arguments))
        return self.systems[-1]


def _dataset_s(study, folder, count, jobs):
    return seconds(lambda: write_dataset(study, Path(folder) / "d.parquet", count, 1, jobs=jobs), 2) / count


def main(folder):
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})  # or the file would be written on a second core
    header("Work, on one core", "pmutwin (ms)", "Peer (ms)", "Ratio")
    illinois = SHARED / "cases/case_illinois200.raw"
    grids = [
        ("IEEE 39", "ieee39", 20_000),
        ("IEEE 118", "ieee118", 3072),
        *[("Illinois 200", illinois, 3072)] * illinois.exists(),
    ]
    for title, name, count in grids:
        study = study_of(name)
        trials, ours_s = study.label(generator(1, Purpose.PAPER), 120, 8).trials, _dataset_s(study, folder, count, 1)
        andes = _TimedAndes(study)
        andes.spread_deg(trials[:8], DEFAULT_RULE)
        peers = {"ANDES": np.mean([system.TDS.exec_time for system in andes.systems])}
        if name == "ieee39":
            dpsim = DpsimEngine(study.grid, study.contingencies)
            dpsim.spread_deg(trials, DEFAULT_RULE)
            peers["DPsim"] = dpsim.stepping_s / len(trials)
        for peer, theirs_s in peers.items():
            row(f"A labelled fault, {title}, against {peer}", ms(ours_s, 3), ms(theirs_s), f"{theirs_s / ours_s:,.0f}×")

    study = study_of("ieee39")
    ours_s, dpsim = seconds(lambda: pmutwin.cct(jobs=1), 3), DpsimEngine(study.grid, study.contingencies)
    thirds = Trials.at(study.flow.solve(study.flow.schedule()), np.arange(0, len(study.contingencies), 3), 0.0)
    critical_times(dpsim, thirds, Search(thorough=True))
    dpsim.stepping_s *= 3  # it searched every third one
    row(
        "`cct` of every line end, IEEE 39, against DPsim",
        ms(ours_s),
        ms(dpsim.stepping_s, 0),
        f"{dpsim.stepping_s / ours_s:,.0f}×",
    )
    one_s = _dataset_s(study, folder, 60_000, 1)
    os.sched_setaffinity(0, cores)
    two_s = _dataset_s(study, folder, 60_000, 2)
    row("A labelled fault, IEEE 39, two cores against one", ms(two_s, 3), ms(one_s, 3), f"{one_s / two_s:.2f}×")
