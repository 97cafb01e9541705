"""Publishes one source's frames at a chosen speed, through its impairments, and obeys the control topic."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
from pmutwin_core.errors import PmutwinError, require_between
from pmutwin_core.frames import MAX_MESSAGE_BYTES, NS, FrameBlock, encode_frames
from pmutwin_core.impairments import CLEAN, Impairments, amend
from pmutwin_core.messages import LONGEST_NAME, Answered, Control, Event, Status, is_source_name
from pmutwin_simulator.impair import Impairer

from pmutwin_streams.bus import Bus, Topic

MAX_SPEED = 0.0
SEAM_NS = 6 * NS // 10  # a gap long enough for a processor to start afresh, so that a seam is no event


def require_speed(speed: float) -> float:
    if speed != MAX_SPEED:
        require_between("The speed", speed, 0.01, 1e6)
    return speed


class Player:
    """Frames keep their spacing whatever the speed, and are stamped on a clock that only rises.

    `requests` passes on the controls that are about what is played, and not how, once `vet` lets them by.
    """

    def __init__(
        self,
        bus: Bus,
        source: str,
        speed: float = 1.0,
        impairments: Impairments = CLEAN,
        grid_hz: float = 60.0,
        *,
        obeys: bool = True,
    ) -> None:
        if not is_source_name(source):
            raise PmutwinError(f"A source's name has 1 to {LONGEST_NAME} printable characters. Choose another.")
        self.bus, self.source, self.speed, self.paused = bus, source, require_speed(speed), False
        self.clock_ns = time.time_ns() // 10**7 * 10**7
        self.requests: list[Control] = []
        self.playing: dict[str, Any] = {}
        self.vet: Callable[[Control], None] = lambda control: None
        self.taps: list[Callable[[FrameBlock], None]] = []
        self.buses: tuple[int, ...] = ()
        self._grid_hz, self._impairer = grid_hz, Impairer(impairments, grid_hz)
        self._anchor: tuple[float, int] | None = None
        self._changed = asyncio.Event()
        if obeys:
            bus.listen_to_events(Topic.CONTROL, self._obey)

    @property
    def impairments(self) -> Impairments:
        return self._impairer.settings

    def expect(self, buses: tuple[int, ...]) -> None:
        self.buses = buses
        self._require_channels(self.impairments)

    def _require_channels(self, impairments: Impairments) -> None:
        if self.buses and (unknown := {*impairments.dead, *impairments.frozen} - set(self.buses)):
            raise PmutwinError(f"{self.source} has no channel for bus {min(unknown)}.")

    async def impair(self, impairments: Impairments) -> None:
        self._require_channels(impairments)
        if impairments != self.impairments:
            held, self._impairer = self._impairer.flush(), Impairer(impairments, self._grid_hz)
            await self._publish(*held)

    async def _obey(self, control: Event) -> None:
        if not isinstance(control, Control) or control.rollback or control.source not in (None, self.source):
            return
        try:
            self.vet(control)
            speed = self.speed if control.speed is None else require_speed(control.speed)
            await self.impair(amend(self.impairments, control.impairments or {}))
        except PmutwinError as error:
            return await self.bus.announce(Answered(control=control.id, refusal=str(error)))
        self.speed, self.paused = speed, self.paused if control.paused is None else control.paused
        if control.speed is not None or control.paused is not None:
            self._anchor = None
        if any(getattr(control, name) is not None for name in ("fault", "scenario", "recording", "seek_s", "loop")):
            self.requests = [*self.requests[-15:], control]
        self._changed.set()
        await self.report()
        await self.bus.announce(Answered(control=control.id))

    async def report(self) -> None:
        impairments = msgspec.to_builtins(self.impairments)
        await self.bus.announce(
            Status(source=self.source, speed=self.speed, paused=self.paused, impairments=impairments, **self.playing)
        )

    async def keep_reporting(self) -> None:
        while True:
            await self.report()
            await asyncio.sleep(1)

    async def wait_for_change(self, at_most_s: float | None = None) -> None:
        self._changed.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most_s):
                await self._changed.wait()

    async def end_run(self) -> None:
        """What comes next does not continue these frames."""
        await self._publish(*self._impairer.flush())
        self.clock_ns += SEAM_NS

    async def play(self, block: FrameBlock, stop: Callable[[], bool] = lambda: False) -> int:
        """Sends frames that are already on this player's clock. Returns how many went before `stop` said so."""
        self.buses, sent, most = block.buses, 0, max(MAX_MESSAGE_BYTES // (20 * len(block.buses) + 32), 1)
        while sent < len(block) and not stop():
            if self.paused:
                await self.wait_for_change()
                continue
            due = len(block)
            if self.speed != MAX_SPEED:
                next_ns, now = int(block.time_ns[sent]), time.monotonic()
                wait_s = (
                    self._anchor[0] + (next_ns - self._anchor[1]) / NS / self.speed - now if self._anchor else -np.inf
                )
                if not -1 < wait_s < 2 / self.speed:  # after a hold-up or a long gap, carry on from here
                    self._anchor, wait_s = (now, next_ns), 0
                if wait_s > 0:
                    await self.wait_for_change(wait_s)
                    continue
                due = int(np.searchsorted(block.time_ns, next_ns - int(wait_s * self.speed * NS), side="right"))
            piece = block[sent : min(max(due, sent + 1), sent + most)]
            sent, self.clock_ns = sent + len(piece), max(self.clock_ns, int(piece.time_ns[-1]))
            await self._publish(self._impairer.feed(piece))
            await asyncio.sleep(0)
        return sent

    async def _publish(self, *blocks: FrameBlock) -> None:
        for block in filter(len, blocks):
            for tap in self.taps:
                tap(block)
            await self.bus.publish(Topic.FRAMES, self.source, encode_frames(block))
