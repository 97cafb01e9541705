"""Prints a stream's events as they happen."""

from collections import OrderedDict
from datetime import UTC, datetime

import msgspec
from pmutwin_core.frames import NS
from pmutwin_core.messages import Drift, Event, Label, ModelChange, Notice, Revision, Verdict, identity
from pmutwin_inference.revisions import settle
from pmutwin_streams.story import BULK_SUFFIX

from pmutwin import wording
from pmutwin.cli.terminal import STYLES, emit, say, show

_REMEMBERED = 5000
_BULK_REPORTED_EVERY = 25


class Commentary:
    """Each event is shown once, whichever worker repeats it."""

    def __init__(self, *, json: bool, file: str | None) -> None:
        self._json, self._file, self._bulk = json, file, 0
        self._seen: OrderedDict[object, Event] = OrderedDict()

    def __call__(self, event: Event) -> None:
        key = identity(event)
        if isinstance(event, Notice):
            say(event.text, "yellow" if event.kind != "info" else "dim")
        if key is None or key in self._seen:
            return
        repeats = False
        if isinstance(event, Revision):
            other = self._seen.get(("twin" if event.basis == "frames" else "frames", event.event))
            if isinstance(other, Revision):
                event = settle(other, event)
                repeats = wording.explanation(event) == wording.explanation(other)
        self._seen[key] = event
        if len(self._seen) > _REMEMBERED:
            self._seen.popitem(last=False)
        if self._json:
            fields = {name: value for name, value in msgspec.to_builtins(event).items() if name != "windows"}
            emit(fields | {"file": self._file} if isinstance(event, Verdict) else fields)
        elif not repeats:
            self._describe(event)

    def _describe(self, event: Event) -> None:
        match event:
            case Verdict() | Label() if event.source.endswith(BULK_SUFFIX):
                self._bulk += isinstance(event, Label)
                if isinstance(event, Label) and self._bulk % _BULK_REPORTED_EVERY == 0:
                    show(
                        f"          {self._bulk} labelled in bulk so far; recent accuracy "
                        f"{wording.percent(event.accuracy)}",
                        "dim",
                    )
            case Revision():
                changed = f"Now {wording.ANSWERS[event.verdict]}. " * (event.verdict != event.first_verdict)
                show(f"          {changed}{wording.explanation(event)}", None if changed else "dim")
            case Verdict():
                when, cells = datetime.fromtimestamp(event.fault_ns // NS, UTC), wording.verdict_cells(event)
                numbers = "  ".join(f"{name} {cells[name]:>7}" for name in ("Lasted", "CCT", "Margin", "P(unstable)"))
                show(
                    f"{when:%H:%M:%S}  {wording.ANSWERS[event.verdict]:11} {wording.explanation(event) or numbers}",
                    f"bold {STYLES[event.verdict]}",
                )
            case Label():
                truth = ("stable" if event.stable else "unstable") + f", CCT {wording.milliseconds(event.cct_s)}" * (
                    event.cct_s is not None
                )
                judged = {True: "right", False: "WRONG", None: "not judged"}[event.correct]
                show(
                    f"          Truth: {truth}. The network was {judged}; recent accuracy "
                    f"{wording.percent(event.accuracy)}.",
                    None if event.correct else "red",
                )
            case Drift():
                show(f"⚠ Drift: {event.reason}.", "bold red")
            case ModelChange():
                show(
                    f"★ Now serving {event.model}." if event.published else f"No new model: {event.reason}.",
                    "bold cyan",
                )
