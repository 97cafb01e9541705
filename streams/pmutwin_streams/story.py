"""The demo's script: faults, a change of topology, drift, an update, and recovery."""

from dataclasses import dataclass
from itertools import count

from pmutwin_core.messages import Notice
from pmutwin_simulator.scenario import Scenario

from pmutwin_streams.player import MAX_SPEED, Player
from pmutwin_streams.programme import Programme

BULK_SUFFIX = "-bulk"
_BULK_EVENTS = 50
_WATCHED_BEFORE_CHANGE = 3


@dataclass(frozen=True, slots=True)
class Script:
    """With no number of `events`, a paced story runs on, and labels extra faults in bulk to move things along.

    `drift_after` counts the faults that are played to be watched.
    """

    changed: Scenario | None
    events: int | None = None
    drift_after: int | None = None


class Story:
    def __init__(self, programme: Programme, script: Script, grid_hz: float) -> None:
        self._programme, self._script, player = programme, script, programme.player
        self._bulk = Player(
            player.bus, player.source + BULK_SUFFIX, MAX_SPEED, player.impairments, grid_hz, obeys=False
        )

    async def run(self) -> None:
        programme, script, player = self._programme, self._script, self._programme.player
        simulation, guided = programme.simulation, script.events is None and player.speed != MAX_SPEED
        assert simulation
        change_at = script.drift_after
        if change_at is None:
            change_at = _WATCHED_BEFORE_CHANGE if guided else 150
        bulk_left = {0: 1}  # rounds of bulk labelling, by how many updates there have been
        for played in count() if script.events is None else range(script.events):
            if played == change_at and script.changed:
                await simulation.change(script.changed)
                bulk_left = {programme.updates: 12, programme.updates + 1: 2}
            await programme.serve_requests()
            await programme.echo_of(await simulation.play_one())
            if player.speed == MAX_SPEED and programme.training:
                await self._say("Holding back the remaining faults while the trainer works.")
                await programme.end_of_training()
            elif guided and not programme.training and not player.requests and bulk_left.get(programme.updates):
                bulk_left[programme.updates] -= 1
                await self._label_in_bulk()
        await player.bus.drain()
        await programme.end_of_training()

    async def _say(self, text: str) -> None:
        await self._programme.player.bus.announce(Notice(text=text))

    async def _label_in_bulk(self) -> None:
        programme = self._programme
        assert programme.simulation
        await self._say(f"Skipping ahead: up to {_BULK_EVENTS} more faults are assessed and labelled in bulk.")
        await self._bulk.impair(programme.player.impairments)
        for _ in range(_BULK_EVENTS):
            if not (programme.training or programme.player.requests or programme.player.paused):
                await programme.echo_of(await programme.simulation.play_one(self._bulk))
