"""Joins labels to verdicts in bounded memory, and raises drift. Labels end here: none reaches a prediction."""

from __future__ import annotations

import hashlib
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors.numpy
from pmutwin_core.errors import MalformedMessage
from pmutwin_core.frames import NS
from pmutwin_core.messages import Drift, Event, Label, Notice, Verdict

from pmutwin_inference.drift import DEFAULT_LEVEL, DriftTest
from pmutwin_inference.summary import Summaries

KEPT_VERDICTS = 20_000
ROLLING_EVENTS = 100
GOOD_SNR_DB = 18.0
_MATCH_NS = NS // 10
_DECIDED_NS = 3 * NS // 2  # by this long after a fault starts, its verdict has been given
_WINDOW_BYTES = 4_000_000
_QUIET_LABELS = 300  # after raising drift, this many labels pass before the same model can raise it again
_KEPT_WATCHES = 64

Key = TypeVar("Key")
Item = TypeVar("Item")


@dataclass(frozen=True, slots=True)
class LabelledWindows:
    summaries: Summaries
    unstable: np.ndarray
    cct_s: np.ndarray

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(self.summaries.arrays() | {"unstable": self.unstable, "cct_s": self.cct_s})

    @staticmethod
    def from_bytes(payload: bytes) -> LabelledWindows:
        try:
            arrays = safetensors.numpy.load(payload)
            unstable, cct_s = arrays.pop("unstable"), arrays.pop("cct_s")
            return LabelledWindows(Summaries(**arrays), unstable, cct_s)
        except (safetensors.SafetensorError, KeyError, TypeError) as error:
            raise MalformedMessage(f"The drift event's windows cannot be read: {error}.") from error


@dataclass(slots=True)
class _Entry:
    verdict: Verdict
    summary: Summaries | None
    labelled: bool = False


@dataclass(slots=True)
class _Watch:
    """One model in one scenario."""

    test: DriftTest
    windows: deque[tuple[Summaries, Label]]
    muted: int = 0


def _keep(items: OrderedDict[Key, Item], key: Key, item: Item, most: int) -> Item:
    items[key] = item
    items.move_to_end(key)
    if len(items) > most:
        items.popitem(last=False)
    return item


@dataclass(slots=True)
class Ledger:
    """Labels may come late, early, twice or never. Each is passed on once, with its event filled in."""

    level: float = DEFAULT_LEVEL
    _entries: OrderedDict[tuple[str, int], _Entry] = field(default_factory=OrderedDict)
    _early: OrderedDict[tuple[str, int], Label] = field(default_factory=OrderedDict)
    _unmatched: OrderedDict[tuple[str, int], None] = field(default_factory=OrderedDict)
    _spans: OrderedDict[str, tuple[int, int]] = field(default_factory=OrderedDict)
    _watches: OrderedDict[tuple[str, bytes], _Watch] = field(default_factory=OrderedDict)
    _rolling: OrderedDict[str, deque[bool]] = field(default_factory=OrderedDict)
    _bad_sources: OrderedDict[str, bool] = field(default_factory=OrderedDict)

    def __post_init__(self) -> None:
        DriftTest(self.level)

    def add_verdict(self, verdict: Verdict, summary: Summaries | None) -> list[Event]:
        key = verdict.source, verdict.fault_ns // _MATCH_NS
        if key in self._entries:
            return []
        if len(self._entries) == KEPT_VERDICTS:
            self._forget(next(iter(self._entries.values())).verdict)
        _keep(self._entries, key, _Entry(verdict, summary), KEPT_VERDICTS)
        events = self._report_quality(verdict)
        for near in (-1, 0, 1):
            if label := self._early.pop((key[0], key[1] + near), None):
                events += self.add_label(label)
        return events

    def add_label(self, label: Label) -> list[Event]:
        slot = label.fault_ns // _MATCH_NS
        nearby = (self._entries.get((label.source, slot + near)) for near in (0, -1, 1))
        entry = next(
            (each for each in nearby if each and abs(each.verdict.fault_ns - label.fault_ns) <= _MATCH_NS), None
        )
        if entry:
            return [] if entry.labelled else self._score(entry, label)
        if (label.source, slot) not in self._unmatched:
            _keep(self._early, (label.source, slot), label, KEPT_VERDICTS)
        return self._expire(label.source)

    def saw_frames(self, source: str, first_ns: int, last_ns: int) -> list[Event]:
        """A label whose fault these frames have passed, with no verdict, is a fault that was not detected."""
        _keep(self._spans, source, (self._spans.get(source, (first_ns,))[0], last_ns), KEPT_VERDICTS)
        return self._expire(source) if self._early else []

    def _forget(self, verdict: Verdict) -> None:
        if verdict.source in self._spans:
            self._spans[verdict.source] = verdict.decided_ns, self._spans[verdict.source][1]

    def _expire(self, source: str) -> list[Event]:
        first_ns, last_ns = self._spans.get(source, (0, 0))
        passed = [
            key for key, label in self._early.items() if key[0] == source and label.fault_ns + _DECIDED_NS < last_ns
        ]
        events: list[Event] = []
        for key in passed:
            label = self._early.pop(key)
            _keep(self._unmatched, key, None, KEPT_VERDICTS)
            watched = label.fault_ns > first_ns
            events.append(
                msgspec.structs.replace(
                    label, event=f"{source}@{label.fault_ns // 10**6}", correct=False if watched else None
                )
            )
        return events

    def _report_quality(self, verdict: Verdict) -> list[Event]:
        """A few lost channels are reported too, but still count, or one dead PMU would turn drift off for good."""
        problem, was_bad = _bad_data(verdict), self._bad_sources.get(verdict.source, False)
        _keep(self._bad_sources, verdict.source, bool(problem or verdict.lost_channels), KEPT_VERDICTS)
        if was_bad or not (verdict.lost_channels or (problem and verdict.p_unstable is not None)):
            return []
        text = f"{problem}. It does not count towards drift" if problem else f"{_lost(verdict)}. Verdicts go on"
        return [Notice(text=f"Bad data from {verdict.source}: {text}.", kind="bad_data", source=verdict.source)]

    def _score(self, entry: _Entry, label: Label) -> list[Event]:
        verdict, entry.labelled = entry.verdict, True
        correct = verdict.p_unstable is not None and (verdict.p_unstable < 0.5) == label.stable
        model = verdict.model or ""
        rolling = _keep(self._rolling, model, self._rolling.get(model, deque(maxlen=ROLLING_EVENTS)), _KEPT_WATCHES)
        rolling.append(correct)
        events: list[Event] = [
            msgspec.structs.replace(
                label, event=verdict.event, correct=correct, accuracy=sum(rolling) / len(rolling), snr_db=verdict.snr_db
            )
        ]
        summary, entry.summary = entry.summary, None
        if summary is None or _bad_data(verdict):
            return events

        watch = self._watch(model, label.scenario, summary)
        watch.windows.append((summary, label))
        watch.muted -= 1
        if watch.test.add(correct):
            test, watch.test = watch.test, DriftTest(self.level)
            if watch.muted <= 0:
                watch.muted = _QUIET_LABELS
                reason = f"{test.errors} of the last {test.events} verdicts were wrong"
                events.append(_drift_event(verdict, reason, label.scenario, test, _windows(watch)))
        return events

    def _watch(self, model: str, scenario: dict[str, Any] | None, summary: Summaries) -> _Watch:
        key = model, msgspec.json.encode(scenario, order="sorted")
        most = _WINDOW_BYTES // sum(values.nbytes for values in summary.arrays().values())
        return _keep(
            self._watches,
            key,
            self._watches.get(key) or _Watch(DriftTest(self.level), deque(maxlen=most)),
            _KEPT_WATCHES,
        )


def _bad_data(verdict: Verdict) -> str | None:
    if verdict.snr_db is not None and verdict.snr_db < GOOD_SNR_DB:
        return f"noise at {verdict.snr_db:.0f} dB"
    return _lost(verdict) if verdict.first_verdict == "cannot_assess" and verdict.lost_channels else None


def _lost(verdict: Verdict) -> str:
    return f"{verdict.lost_channels} dead, frozen or miswired channel{'s' * (verdict.lost_channels > 1)}"


def _windows(watch: _Watch) -> bytes:
    summaries, labels = zip(*watch.windows, strict=True)
    cct_s = np.array([label.cct_s for label in labels], float)
    return LabelledWindows(
        Summaries.join(list(summaries)), np.array([not label.stable for label in labels]), cct_s
    ).to_bytes()


def drift_id(model: str, cause: str) -> str:
    return hashlib.sha256(f"{model} {cause}".encode()).hexdigest()[:16]


def _drift_event(
    verdict: Verdict, reason: str, scenario: dict[str, Any] | None, test: DriftTest, windows: bytes
) -> Drift:
    return Drift(
        id=drift_id(verdict.model or "", verdict.event),
        model=verdict.model or "",
        source=verdict.source,
        reason=reason,
        accuracy=1 - test.errors / test.events,
        events=test.events,
        scenario=scenario,
        windows=windows,
    )
