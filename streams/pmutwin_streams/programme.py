"""Decides what a player plays next: simulated faults, or a recording that was asked for."""

from __future__ import annotations

import asyncio
from collections import deque
from pathlib import Path

from pmutwin_core.errors import PmutwinError
from pmutwin_core.messages import Drift, Event, Label, ModelChange
from pmutwin_recordings import open_recording
from pmutwin_streams.bus import Topic
from pmutwin_streams.player import Player
from pmutwin_streams.replaying import Replay
from pmutwin_streams.simulation import Simulation

_ECHO_PATIENCE_S = 10


class Programme:
    """`recordings` are the files that a control may ask for, by name. No other path is ever opened."""

    def __init__(self, player: Player, simulation: Simulation | None, recordings: dict[str, Path]) -> None:
        self.player, self.simulation, self.recordings = player, simulation, recordings
        self.training, self.updates = False, 0
        self._echoed: deque[int] = deque(maxlen=1000)
        self._heard = asyncio.Event()
        player.bus.listen_to_events(Topic.EVENTS, self._hear)

    async def _hear(self, event: Event) -> None:
        match event:
            case Label():
                self._echoed.append(event.fault_ns)
            case Drift():
                self.training = True
            case ModelChange():
                self.training, self.updates = False, self.updates + 1
        self._heard.set()

    async def _hear_more(self) -> None:
        self._heard.clear()
        await self._heard.wait()

    async def echo_of(self, label: Label) -> None:
        """Waits for a processor to pass the label on, which keeps a fast simulator from running away from it."""
        try:
            async with asyncio.timeout(_ECHO_PATIENCE_S):
                while label.fault_ns not in self._echoed:
                    await self._hear_more()
        except TimeoutError:
            return

    async def end_of_training(self) -> None:
        while self.training:
            await self._hear_more()

    async def serve_requests(self) -> None:
        while self.player.requests:
            request = self.player.requests.pop(0)
            try:
                if request.recording is not None:
                    await self._replay(request.recording, bool(request.loop))
                elif request.fault or request.scenario is not None:
                    if not self.simulation:
                        raise PmutwinError("This stream is a recording, so it has no faults or scenarios to choose.")
                    await self.simulation.obey(request)
                    if request.fault:
                        return
                elif request.seek_s is not None and (name := self.player.playing.get("recording")):
                    await self._replay(name, False, request.seek_s)
            except PmutwinError as error:
                await self.player.refuse(error)

    async def _replay(self, name: str, loop: bool, from_s: float = 0.0) -> None:
        if name not in self.recordings:
            raise PmutwinError(f"There is no recording {name!r} here. Choose from: {', '.join(self.recordings)}.")
        recording = await asyncio.to_thread(open_recording, self.recordings[name])
        await Replay(self.player, recording, loop=loop).run(from_s)
