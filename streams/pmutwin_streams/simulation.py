"""The simulator service: one fault after another, each followed by its true outcome."""

from __future__ import annotations

import asyncio
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import msgspec
import numpy as np
from pmutwin_core.errors import PmutwinError, require_between
from pmutwin_core.frames import NS, FrameBlock
from pmutwin_core.messages import Control, Label, Notice
from pmutwin_simulator.cct import critical_times
from pmutwin_simulator.contingency import Contingency
from pmutwin_simulator.grid import Grid
from pmutwin_simulator.pmu import Recorder
from pmutwin_simulator.scenario import Scenario, bundled_scenarios, describe, load_scenario, parse_scenario
from pmutwin_simulator.study import Purpose, Study, generator
from pmutwin_simulator.trials import DEFAULT_RULE, Trials

from pmutwin_streams.bus import Topic
from pmutwin_streams.player import Player

_RECORDER = Recorder(before_s=1.2, after_s=DEFAULT_RULE.horizon_s + 0.2)
_BATCH = 20
_AFTER_LOSS_S = 1.5  # a grid that has lost step is shown this much longer


@dataclass(frozen=True, slots=True)
class Episode:
    """Frames and a label, both timed from zero."""

    frames: FrameBlock
    label: Label


def _episodes(study: Study, trials: Trials, random: np.random.Generator) -> list[Episode]:
    phase, cct_s = random.random(len(trials)), critical_times(study.engine, trials)
    blocks, traces = _RECORDER.record(study.grid, study.engine, trials, phase, DEFAULT_RULE.horizon_s)
    episodes = []
    for k, block in enumerate(blocks):
        lost = np.flatnonzero(np.ptp(traces.rotor_rad[k], axis=1) > math.radians(DEFAULT_RULE.limit_deg))
        label = Label(
            source="",
            fault_ns=round(float(_RECORDER.onset_s(phase[k])) * NS),
            stable=bool(traces.spread_deg[k] <= DEFAULT_RULE.limit_deg),
            duration_s=round(float(trials.duration_s[k]), 4),
            cct_s=round(float(cct_s[k]), 4) if np.isfinite(cct_s[k]) else None,
            contingency=str(study.contingencies[trials.contingency[k]]),
        )
        end = _RECORDER.quiet_frames + lost[0] + round(_AFTER_LOSS_S * _RECORDER.rate_hz) if len(lost) else len(block)
        episodes.append(Episode(block[:end], label))
    return episodes


def _with_one_fault(study: Study, bus: int, trip: str | None, duration_s: float) -> Study:
    require_between("The fault's duration (s)", duration_s, 0.01, 1)
    changes = {"contingencies": (Contingency.at_bus(bus, trip),), "duration_s": (duration_s, duration_s)}
    return Study(study.whole_grid, msgspec.structs.replace(study.scenario, **changes))


class Simulation:
    """Frames hold only what PMUs measure. The outcome follows on the labels topic, unless `labelled` is off."""

    def __init__(self, player: Player, grid: Grid, scenario: Scenario, seed: int = 0, *, labelled: bool = True) -> None:
        self.player, self.grid, self.labelled = player, grid, labelled
        self.taps: list[Callable[[Label], None]] = []
        self._random = generator(seed, Purpose.STREAMING)
        self.study = Study(grid, scenario)
        self._ready: deque[Episode] = deque()

    async def change(self, scenario: Scenario) -> None:
        self.study, self._ready = Study(self.grid, scenario), deque()
        await self.player.impair(scenario.impairments.over(self.player.impairments))
        out = [
            *(f"line {name}" for name in scenario.lines_out),
            *(f"the unit at bus {bus}" for bus in scenario.units_out),
        ]
        text = f"The grid is now in scenario {scenario.name}" + (f", without {', '.join(out)}." if out else ".")
        await self.player.bus.announce(Notice(text=text, kind="scenario", source=self.player.source))

    def plan(self, request: Control) -> tuple[Scenario | None, Study | None]:
        """The scenario to change to, and that scenario with the chosen fault alone in it."""
        scenario, known = None, bundled_scenarios(self.grid)
        if isinstance(request.scenario, dict):
            scenario = parse_scenario(known["base"] | request.scenario)
        elif request.scenario is not None:
            if request.scenario not in known:  # a name, and never a path
                raise PmutwinError(f"{self.grid.name} has no scenario {request.scenario!r}. Choose {', '.join(known)}.")
            scenario = load_scenario(self.grid, request.scenario)
        study = Study(self.grid, scenario) if scenario else self.study
        study.draw_point(np.random.default_rng(0))
        return scenario, _with_one_fault(study, *request.fault) if request.fault else None

    async def obey(self, request: Control) -> None:
        scenario, study = self.plan(request)
        if scenario:
            await self.change(scenario)
        if study:
            self._ready.extendleft(
                await asyncio.to_thread(_episodes, study, study.draw(self._random, 1, 1), self._random)
            )

    def _draw(self) -> list[Episode]:
        return _episodes(self.study, self.study.label(self._random, _BATCH, 1).trials, self._random)

    async def prepare(self) -> None:
        if not self._ready:
            self._ready.extend(await asyncio.to_thread(self._draw))

    async def play_one(self, player: Player | None = None) -> Label:
        """Plays the next fault on this simulation's player, or on another."""
        await self.prepare()
        player, episode, scenario = player or self.player, self._ready.popleft(), self.study.scenario
        player.playing = {"grid": self.grid.name, "scenario": scenario.name, "lines_out": scenario.lines_out}
        frames = episode.frames.shifted(player.clock_ns)
        fault_ns = episode.label.fault_ns + player.clock_ns
        judged = int(np.searchsorted(frames.time_ns, fault_ns + int(((episode.label.duration_s or 0) + 0.3) * NS)))
        await player.play(frames[:judged])
        await player.play(frames[judged:], stop=lambda: bool(player.requests))
        await player.end_run()
        label = msgspec.structs.replace(
            episode.label,
            source=player.source,
            fault_ns=fault_ns + round(player.impairments.clock_offset_s * NS),
            scenario=describe(scenario),
        )
        if self.labelled:
            await player.bus.announce(label, Topic.LABELS)
        for tap in self.taps if player is self.player else ():
            tap(label)
        return label
