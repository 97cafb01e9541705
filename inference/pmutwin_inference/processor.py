"""Frames in, verdicts out, for one source. The Faust agent, `assess` and scoring all run this object."""

import math
from collections import deque
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from pmutwin_core.frames import NS, FrameBlock
from pmutwin_core.messages import Answer, Ranking, Revision, Verdict

from pmutwin_inference.detector import Detector, Disturbance
from pmutwin_inference.followup import FollowUp
from pmutwin_inference.model import Model
from pmutwin_inference.rest import Rest
from pmutwin_inference.spikes import Despiker
from pmutwin_inference.summary import Summaries, summarise, summarise_quiet
from pmutwin_inference.timeline import Timeline

MOST_LOST_SHARE = 0.1
LEAST_SNR_DB = 16.0
_KEPT = 4096
_SWINGS_LAST_NS = 10 * NS
_LEAST_STEP_PU = 0.15


def most_lost(channels: int) -> int:
    return round(MOST_LOST_SHARE * channels)


@dataclass(frozen=True, slots=True)
class Evidence:
    """What a verdict rests on. `summary` is missing where the event could not be assessed."""

    verdict: Verdict
    disturbance: Disturbance
    summary: Summaries | None


class Processor:
    """`model` may be replaced between calls; an event is judged by the one in place as its window closes.

    For the caller to take, `evidence` keeps what the latest verdicts rest on, and `outcomes` how their
    events were then seen to end.
    """

    def __init__(self, source: str, model: Model | None, *, rank: bool = False) -> None:
        self.source, self.model = source, model
        self.evidence: deque[Evidence] = deque(maxlen=_KEPT)
        self.outcomes: deque[Revision] = deque(maxlen=_KEPT)
        self.quiet: Summaries | None = None  # what the latest ranking saw, unless that was just after a fault
        self.timeline = Timeline()
        self._rank, self._rank_at_ns = rank, 0
        self._despiker, self._detector = Despiker(), Detector(self._grid_hz)
        self._buses: tuple[int, ...] = ()
        self._origin_ns: int | None = None
        self._following: FollowUp | None = None
        self._swinging_until_ns = 0
        self._latest: Answer = "stable"
        self._lately_lost: np.ndarray | bool = False

    @property
    def _grid_hz(self) -> float:
        return self.model.card.grid_hz if self.model else 60.0

    def feed(self, block: FrameBlock) -> list[Verdict | Ranking]:
        events: list[Verdict | Ranking] = []
        for after_gap, run in self.timeline.feed(block):
            run = self._select(run)
            if after_gap or run.buses != self._buses:
                events += self.finish("the frames break off")
            if run.buses != self._buses:
                self._buses, self._lately_lost = run.buses, False
            if self._origin_ns is None:
                self._origin_ns = int(run.time_ns[0])
            run = self._despiker.feed(run.present())
            events += self._scan(run) if len(run) else []
        return events + self._ranking()

    def finish(self, why: str = "the recording ends") -> list[Verdict]:
        # A collapse that ends a recording is worth showing, unless the grid was judged to be losing step.
        dips, lost = self._detector.finish(why), self._latest in ("unstable", "uncertain")
        verdicts = [self._judge(dip).verdict for dip in dips if not self._is_swing(dip, lost=lost)]
        self._following, self._swinging_until_ns, self._rank_at_ns = None, 0, 0
        self._despiker = Despiker()
        return verdicts

    def _select(self, block: FrameBlock) -> FrameBlock:
        """The model's buses in the model's order. Another grid's frames pass as they are."""
        if not self.model or block.buses == self.model.card.buses:
            return block
        card = self.model.card
        if not set(block.buses) <= set(card.grid_buses) or 2 * len(set(block.buses) & set(card.buses)) < len(
            card.buses
        ):
            return block
        return block.select(card.buses)

    def _scan(self, unread: FrameBlock) -> list[Verdict | Ranking]:
        events: list[Verdict | Ranking] = []
        for disturbance in self._detector.feed(unread):
            cut = int(np.searchsorted(unread.time_ns, disturbance.decided_ns, side="right"))
            events += self._follow(unread[:cut])
            unread = unread[cut:]
            is_swing = self._is_swing(disturbance, lost=self._latest != "stable")
            self._swinging_until_ns = disturbance.decided_ns + _SWINGS_LAST_NS
            if is_swing:
                continue
            evidence = self._judge(disturbance)
            events.append(evidence.verdict)
            self._latest = evidence.verdict.verdict
            self._following = None
            if evidence.summary and self.model:
                self._following = FollowUp(self.model, evidence.verdict, evidence.summary.before[0], disturbance)
        if (rest := self._detector.struck) and self.model and unread.buses == self.model.card.buses:
            _vetted(self.model, rest)  # now, while there is time
        return events + self._follow(unread)

    def _is_swing(self, dip: Disturbance, *, lost: bool) -> bool:
        """Swings dip too: gently if the grid has held, and deeply again and again if it is out of step."""
        if dip.fault_ns > self._swinging_until_ns:
            return False
        return dip.step_pu < _LEAST_STEP_PU + 4 * dip.rest.vm_noise or (lost and not dip.rest.steady)

    def _judge(self, disturbance: Disturbance) -> Evidence:
        model, summary = self.model, None
        origin_ns, cleared_ns = self._origin_ns or 0, disturbance.cleared_ns
        snr_db = round(-20 * math.log10(disturbance.rest.vm_noise), 1) if disturbance.rest.vm_noise > 1e-6 else None
        fields: dict[str, Any] = {"reason": disturbance.problem}
        if not model or disturbance.rest.frames.buses != model.card.buses:
            whose = f"those of {model.card.grid}" if model else "those of a grid whose model is in use"
            fields["reason"] = f"these channels are not {whose}"
        elif not disturbance.problem:
            rest, strangeness = _vetted(model, disturbance.rest)
            summary = summarise(replace(disturbance, rest=rest), model.card.grid_hz)
            self._lately_lost = np.isnan(summary.before[0, 0])
            lost = int(np.count_nonzero(self._lately_lost))
            reason = _too_few(model, lost) or strangeness
            fields = {"reason": reason} if reason else _assess(model, disturbance, summary, snr_db)
            fields["lost_channels"] = lost
        verdict = Verdict(
            event=f"{self.source}@{disturbance.fault_ns // 1_000_000}",
            source=self.source,
            fault_ns=disturbance.fault_ns,
            decided_ns=disturbance.decided_ns,
            fault_s=(disturbance.fault_ns - origin_ns) / NS,
            cleared_s=None if cleared_ns is None else (cleared_ns - origin_ns) / NS,
            model=model.card.name if model else None,
            snr_db=snr_db,
            **fields,
        )
        self.evidence.append(Evidence(verdict, disturbance, None if verdict.verdict == "cannot_assess" else summary))
        return self.evidence[-1]

    def _follow(self, frames: FrameBlock) -> list[Revision]:
        outcome = self._following.feed(frames) if self._following and len(frames) else None
        if outcome is None:
            return []
        self._following, self._latest = None, outcome.verdict
        self.outcomes.append(outcome)
        return [] if outcome.verdict == outcome.first_verdict else [outcome]

    def _ranking(self) -> list[Ranking]:
        now_ns, model = self.timeline.now_ns or 0, self.model
        if not self._rank or now_ns < self._rank_at_ns or not model or self._buses != model.card.buses:
            return []
        quiet = self._detector.at_rest()
        self._rank_at_ns = now_ns + (NS if quiet else NS // 3)
        if quiet is None or quiet.vm_noise > 10 ** (-LEAST_SNR_DB / 20):
            return []
        quiet, strangeness = _vetted(model, quiet.without_frozen(self._lately_lost))
        summary = summarise_quiet(quiet)
        self.quiet = summary if now_ns > self._swinging_until_ns else None  # a line that has just tripped may reclose
        if strangeness or _too_few(model, int(np.isnan(quiet.phasors[0]).sum())):
            return []
        cct_s = model.screen(summary)[0]
        order = np.argsort(cct_s, kind="stable")
        names, rounded = (
            [model.card.contingencies[k] for k in order.tolist()],
            cct_s[order].astype(float).round(4).tolist(),
        )
        return [
            Ranking(
                source=self.source,
                time_ns=now_ns,
                model=model.card.name,
                contingencies=names,
                cct_s=rounded,
            )
        ]


def warm_up(model: Model | None) -> None:
    """Plays a made-up dip, so that no real event waits for code to be compiled or loaded."""
    buses = model.card.buses if model else (1, 2, 3)
    usual = model.scaler.usual if model else np.ones((2, 3), np.float32)
    vm_pu, va_rad = usual[:, None] + np.random.default_rng(0).random((2, 200, len(buses)), np.float32) / 1000
    vm_pu[100:110] /= 10
    Processor("warm-up", model, rank=True).feed(FrameBlock(buses, np.arange(200) * (NS // 100), vm_pu, va_rad))


@lru_cache(maxsize=32)
def _vetted(model: Model, rest: Rest) -> tuple[Rest, str | None]:
    """The quiet grid without its miswired channels, and why it cannot be the model's, if so."""
    if not np.isfinite(rest.phasors).any():
        return rest, None
    if strangeness := model.scaler.strangeness(rest.phasors):
        return rest, strangeness
    return rest.without(model.scaler.miswired(rest.phasors)), None


def _too_few(model: Model, lost: int) -> str | None:
    if lost <= (most := most_lost(channels := len(model.card.buses))):
        return None
    return f"{lost} of {channels} channels are miswired, missing, dead or frozen, and at most {most} may be"


def _assess(model: Model, event: Disturbance, summary: Summaries, snr_db: float | None) -> dict[str, Any]:
    calibration, outputs = model.card.calibration, model.outputs(model.scaler.transform(summary))
    p_unstable, cct_s = float(outputs.p_unstable(calibration)[0]), round(float(outputs.cct_s[0]), 4)
    if not math.isfinite(p_unstable + cct_s):
        return {"reason": "the measurements are out of all range"}
    margin_s = round(cct_s - event.duration_s, 4)
    answer: Answer = "uncertain"
    reason = None
    if snr_db is not None and snr_db < LEAST_SNR_DB:
        answer, reason = "cannot_assess", f"the noise is at {snr_db:.0f} dB, and a verdict needs {LEAST_SNR_DB:.0f} dB"
    elif p_unstable < calibration.stable_below and margin_s >= 0:
        answer = "stable"
    elif p_unstable > calibration.unstable_above and margin_s <= 0:
        answer = "unstable"
    return {
        **{"p_unstable": round(p_unstable, 5), "first_verdict": answer, "verdict": answer, "reason": reason},
        **{"cct_s": cct_s, "cct_low_s": round(float(outputs.cct_low_s(calibration)[0]), 4), "margin_s": margin_s},
    }
