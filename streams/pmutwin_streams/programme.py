"""Decides what a player plays next: simulated faults, or a recording that was asked for."""

from __future__ import annotations

import asyncio
from collections import deque
from contextlib import suppress
from itertools import count
from pathlib import Path

from pmutwin_core.errors import PmutwinError
from pmutwin_core.messages import Control, Drift, Event, Label, ModelChange, Notice
from pmutwin_recordings import Recording, open_recording

from pmutwin_streams.bus import Topic
from pmutwin_streams.player import MAX_SPEED, Player
from pmutwin_streams.replaying import Replay
from pmutwin_streams.simulation import Simulation

_ECHO_PATIENCE_S = 10


class Programme:
    """`recordings` are the files that a control may ask for, by name. No other path is ever opened."""

    def __init__(
        self, player: Player, simulation: Simulation | None, recordings: dict[str, Path], own: Recording | None = None
    ) -> None:
        self.player, self.simulation, self._own = player, simulation, own
        self._recordings = recordings
        self.names = [*([own.name] if own else []), *recordings]
        self.training, self.updates = False, 0
        self._serving: str | None = None
        self._echoed: deque[int] = deque(maxlen=1000)
        self._heard = asyncio.Event()
        player.vet = self._vet
        player.bus.listen_to_events(Topic.EVENTS, self._hear)

    def _vet(self, control: Control) -> None:
        """Refuses at once what could not be carried out when its turn comes."""
        if control.recording is not None and control.recording not in self.names:
            raise PmutwinError(
                f"There is no recording {control.recording!r} here. Choose from: {', '.join(self.names)}."
            )
        if control.fault or control.scenario is not None:
            if not self.simulation:
                raise PmutwinError("This stream is a recording, so it has no faults or scenarios to choose.")
            self.simulation.plan(control)
        elif control.seek_s is not None and not (control.recording or self.player.playing.get("recording")):
            raise PmutwinError("Only a recording can be sought in.")

    async def _hear(self, event: Event) -> None:
        match event:
            case Label():
                self._echoed.append(event.fault_ns)
            case Drift():
                self.training |= self._serving in (None, event.model)  # a trainer ignores a replaced model's drift
            case ModelChange():
                self.training, self.updates = False, self.updates + 1
                self._serving = event.model or None
        self._heard.set()

    async def _hear_more(self) -> None:
        self._heard.clear()
        await self._heard.wait()

    async def echo_of(self, label: Label) -> None:
        """Waits for a processor to pass the label on, which keeps a fast simulator from running away from it."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_ECHO_PATIENCE_S):
                while label.fault_ns not in self._echoed and not self.player.requests:
                    await self._hear_more()

    async def end_of_training(self) -> None:
        while self.training:
            await self._hear_more()

    async def play_faults(self, events: int | None) -> None:
        assert self.simulation
        for _ in count() if events is None else range(events):
            await self.serve_requests()
            label = await self.simulation.play_one()
            if self.player.speed == MAX_SPEED and self.simulation.labelled:
                await self.echo_of(label)

    async def play_own(self, *, loop: bool) -> None:
        assert self._own
        await Replay(self.player, self._own, loop=loop).run()
        await self.serve_requests()

    async def idle(self) -> None:
        while True:
            await self.serve_requests()
            await self.player.wait_for_change()

    async def serve_requests(self) -> None:
        while self.player.requests:
            request = self.player.requests.pop(0)
            try:
                if self.simulation and (request.fault or request.scenario is not None):
                    await self.simulation.obey(request)
                    if request.fault:
                        return
                elif request.recording is not None or request.seek_s is not None:
                    await self._replay(request.recording or self.player.playing.get("recording", ""), request)
            except PmutwinError as error:
                await self.player.bus.announce(Notice(text=str(error), kind="refused", source=self.player.source))

    async def _replay(self, name: str, request: Control) -> None:
        recording = self._own if self._own and name == self._own.name else None
        if name in self._recordings:
            recording = recording or await asyncio.to_thread(open_recording, self._recordings[name])
        if recording:
            await Replay(self.player, recording, loop=bool(request.loop)).run(request.seek_s or 0.0)
