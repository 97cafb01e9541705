"""Verdicts on recordings."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pmutwin_core.errors import PmutwinError
from pmutwin_core.files import HTML, require_writable
from pmutwin_core.frames import FrameBlock
from pmutwin_core.impairments import Impairments
from pmutwin_core.messages import Answer, Revision, TwinCheck, Verdict
from pmutwin_inference.processor import Processor
from pmutwin_inference.revisions import settle
from pmutwin_recordings import Recording, open_recording
from pmutwin_simulator.catalog import grid_name
from pmutwin_simulator.impair import Impairer
from pmutwin_trainer.registry import Registry
from pmutwin_trainer.shelf import Shelf

from pmutwin.arguments import takes_any_numbers

_MOST_DRAWN = 50
log = logging.getLogger("pmutwin")


@dataclass(frozen=True)
class Assessment:
    """One event. `verdict` is the final answer, after any further frames and the twin's check."""

    file: str
    fault_s: float
    cleared_s: float | None
    p_unstable: float | None
    first_verdict: Answer
    verdict: Answer
    cct_s: float | None
    cct_low_s: float | None
    margin_s: float | None
    model: str | None
    reason: str | None
    snr_db: float | None
    lost_channels: int
    twin: TwinCheck | None


@dataclass
class Findings:
    """What one recording gave. `shown` has each event's first verdict and frames, and `predicted` the twin's."""

    recording: Recording
    verdicts: dict[str, Verdict] = field(default_factory=dict)
    shown: dict[str, tuple[Verdict, list[FrameBlock]]] = field(default_factory=dict)
    predicted: dict[str, FrameBlock] = field(default_factory=dict)
    closed_ns: dict[str, int] = field(default_factory=dict)
    frames: int = 0
    dropped: int = 0

    def assessments(self, file: str) -> list[Assessment]:
        names = [name for name in Assessment.__dataclass_fields__ if name != "file"]
        rows: list[list[Any]] = [[getattr(verdict, name, None) for name in names] for verdict in self.verdicts.values()]
        return [Assessment(file, *row) for row in rows]

    def take(self, events: Iterable[object]) -> None:
        for event in events:
            if isinstance(event, Verdict):
                self.closed_ns.setdefault(event.event, event.decided_ns)
                self.verdicts[event.event] = (
                    settle(self.verdicts[event.event], event) if isinstance(event, Revision) else event
                )

    def keep_frames(self, before: FrameBlock | None, block: FrameBlock) -> None:
        for name, verdict in self.verdicts.items():
            is_new = name not in self.shown
            if is_new and len(self.shown) == _MOST_DRAWN:
                return
            for part in filter(None, (before if is_new else None, block)):
                self.shown.setdefault(name, (verdict, []))[1].extend(filter(len, [part.around(verdict.fault_ns)]))


def _blocks(recording: Recording, impairments: Impairments) -> Iterator[FrameBlock]:
    return recording.blocks() if impairments.snr_db is None else map(Impairer(impairments).feed, recording.blocks())


def _examine(recording: Recording, shelf: Shelf, impairments: Impairments, *, draw: bool) -> Findings:
    grid = shelf.grid_of(recording.buses)
    if grid:
        recording.require_settled()
    processor, findings, before = (
        Processor(recording.name, shelf.model(grid) if grid else None),
        Findings(recording),
        None,
    )
    for block in _blocks(recording, impairments):
        findings.take(processor.feed(block))
        findings.frames += len(block)
        while processor.evidence:
            evidence = processor.evidence.popleft()
            if evidence.summary and grid and (twin := shelf.twin(grid)):
                from pmutwin_trainer.checking import check

                revision, predicted = check(twin, evidence)
                findings.take([revision])
                if draw and len(findings.predicted) < _MOST_DRAWN:
                    findings.predicted[revision.event] = predicted
        if draw:
            findings.keep_frames(before, block)
            before = block
    findings.take(processor.finish())
    if draw and before:
        findings.keep_frames(before, before[:0])
    findings.dropped = processor.timeline.dropped
    for note in recording.notes.values():
        log.warning("%s: %s.", recording.name, note)
    return findings


@takes_any_numbers
def assess(
    *files: Path | str,
    grid: Path | str | None = None,
    map: Path | str | None = None,
    snr_db: float | None = None,
    seed: int = 0,
    twin: bool = True,
    report: Path | str | None = None,
) -> list[Assessment]:
    """Every fault in these recordings. Unless a grid is named, the buses choose the model.

    `snr_db` adds noise first, and `report` names an HTML file to write.
    """
    impairments = Impairments(snr_db, seed=seed)
    if grid:
        Registry(grid_name(grid)).card()
    require_writable(report, HTML)
    shelf, examined = (
        Shelf.of(grid_name(grid) if grid else None, twin=twin),
        dict[tuple[Path, ...], tuple[str, Findings]](),
    )
    for file in files:
        if "://" in str(file):
            raise PmutwinError(f"{file} is a live stream, which has no end. Use `pmutwin replay` for it.")
        recording = open_recording(file, Path(map) if map else None)
        if recording.files not in examined:  # both files of a pair may be named
            examined[recording.files] = str(file), _examine(recording, shelf, impairments, draw=bool(report))
            if not examined[recording.files][1].verdicts:
                log.warning("%s: no fault found.", recording.name)
    if report:
        from pmutwin.reports import write_assessment_report

        write_assessment_report(Path(report), [findings for _, findings in examined.values()], snr_db)
    return [each for file, findings in examined.values() for each in findings.assessments(file)]
