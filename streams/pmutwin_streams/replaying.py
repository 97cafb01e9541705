"""Plays a recording, with seeking and looping."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator

import msgspec
import numpy as np
from pmutwin_core.frames import NS, FrameBlock
from pmutwin_core.messages import Label
from pmutwin_inference.timeline import Timeline
from pmutwin_recordings.recording import Recording

from pmutwin_streams.bus import Topic
from pmutwin_streams.player import Player

_RUN_UP_NS = 6 * NS // 10  # a seek starts this much early, so that a fault at that point has frames before it


def _in_order(recording: Recording) -> Iterator[FrameBlock]:
    timeline = Timeline()
    for block in recording.blocks():
        # A live stream that has nothing to give still hands control back.
        yield from [run for _, run in timeline.feed(block)] or [block[:0]]


class Replay:
    """Returns early if its player is asked for something else, and leaves that request in place."""

    def __init__(self, player: Player, recording: Recording, *, loop: bool = False) -> None:
        self._player, self._recording, self._loop = player, recording, loop
        self._length_s: float | None = None

    async def run(self, from_s: float = 0.0) -> None:
        start_s: float | None = from_s
        while start_s is not None:
            start_s = await self._pass(start_s)
            await self._player.end_run()

    def _take_requests(self) -> float | None:
        player, seek_s = self._player, None
        while player.requests and all(
            getattr(player.requests[0], name) is None for name in ("fault", "scenario", "recording")
        ):
            request = player.requests.pop(0)
            self._loop = self._loop if request.loop is None else request.loop
            seek_s = seek_s if request.seek_s is None else request.seek_s
        return seek_s

    async def _pass(self, from_s: float) -> float | None:
        """Plays from here on, and says where to play from next, if anywhere."""
        player, blocks = self._player, _in_order(self._recording)
        first_ns = shift_ns = None
        labels: list[Label] = list(self._recording.labels)
        while (block := await asyncio.to_thread(next, blocks, None)) is not None:
            if not len(block):
                continue
            first_ns = int(block.time_ns[0]) if first_ns is None else first_ns
            end_s = (int(block.time_ns[-1]) - first_ns) / NS
            block = block[
                np.searchsorted(
                    block.time_ns, first_ns + int(min(from_s, 1e8) * NS) - _RUN_UP_NS if from_s > 0 else -(2**63)
                ) :
            ]
            while len(block):
                if shift_ns is None:
                    shift_ns = 0 if self._recording.live else player.clock_ns - int(block.time_ns[0])
                    labels = [label for label in labels if label.fault_ns > block.time_ns[0]]
                position_s = (int(block.time_ns[0]) - first_ns) / NS
                player.playing = {
                    "recording": self._recording.name,
                    "position_s": position_s,
                    "length_s": self._length_s,
                    "loop": self._loop,
                }
                step = (
                    len(block)
                    if not player.speed
                    else int(np.searchsorted(block.time_ns, block.time_ns[0] + int(player.speed * NS / 2))) + 1
                )
                block = block[await player.play(block[:step].shifted(shift_ns), stop=lambda: bool(player.requests)) :]
                while labels and labels[0].fault_ns + shift_ns + 2 * NS < player.clock_ns:
                    await self._label(labels.pop(0), shift_ns)
                if (seek_s := self._take_requests()) is not None or player.requests:
                    return seek_s
        if first_ns is None:
            return None
        self._length_s = end_s
        for label in labels if shift_ns is not None else ():
            await self._label(label, shift_ns or 0)
        return 0.0 if self._loop else None

    async def _label(self, label: Label, shift_ns: int) -> None:
        shift_ns += round(self._player.impairments.clock_offset_s * NS)
        moved = msgspec.structs.replace(label, source=self._player.source, fault_ns=label.fault_ns + shift_ns)
        await self._player.bus.announce(moved, Topic.LABELS)
