"""Puts the stream services together: the demo, a replay, or one service on Kafka."""

from __future__ import annotations

import asyncio
import dataclasses
import logging
import secrets
import tempfile
import threading
import webbrowser
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import msgspec
from pmutwin_core.errors import PmutwinError, require_between
from pmutwin_core.impairments import CLEAN, Impairments, amend
from pmutwin_core.messages import Control, Event
from pmutwin_inference.drift import DEFAULT_LEVEL
from pmutwin_recordings import open_recording
from pmutwin_recordings.native import ParquetRecorder
from pmutwin_simulator.catalog import grid_name, load_grid
from pmutwin_simulator.grid import Grid
from pmutwin_simulator.scenario import Scenario, bundled_scenarios, load_scenario, read_scenario_file
from pmutwin_streams.asking import Asker
from pmutwin_streams.bus import Bus, Topic
from pmutwin_streams.history import History
from pmutwin_streams.player import MAX_SPEED, Player
from pmutwin_streams.processing import ProcessorService
from pmutwin_streams.programme import Programme
from pmutwin_streams.running import forever, run, together
from pmutwin_streams.simulation import Simulation
from pmutwin_streams.story import BULK_SUFFIX, Script, Story
from pmutwin_streams.training import TrainerService
from pmutwin_trainer.registry import Registry, home
from pmutwin_trainer.shelf import Shelf

from pmutwin.page.board import Board
from pmutwin.page.server import DEFAULT_PORT, Site, claim_port, send_control

EXAMPLES = Path(__file__).parent / "examples"
SERVICE_PORTS = {"processor": DEFAULT_PORT, "simulator": DEFAULT_PORT + 1, "trainer": DEFAULT_PORT + 2}
PathLike = Path | str
Speed = float | Literal["max"]
log = logging.getLogger("pmutwin")


@dataclass(frozen=True)
class Outlets:
    """Where a run shows itself. `watch` names the sources whose waveforms go to `prometheus`."""

    host: str = "127.0.0.1"
    port: int | None = None
    browser: bool = False
    prometheus: str | None = None
    watch: Sequence[str] = ()
    record: PathLike | None = None
    on_event: Callable[[Event], None] | None = None


class _Rig:
    """One process's services, on one bus. It is built, then started, and undoes everything as it ends."""

    def __init__(self, stack: AsyncExitStack, bus: Bus, outlets: Outlets, default_port: int | None) -> None:
        self.stack, self.bus, self.outlets = stack, bus, outlets
        self.tasks: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self.processor: ProcessorService | None = None
        self._board: Board | None = None
        port = default_port if outlets.port is None else outlets.port
        self._socket = None if port is None else stack.enter_context(claim_port(outlets.host, port))
        if on_event := outlets.on_event:

            async def report(event: Event) -> None:
                on_event(event)

            bus.listen_to_events(Topic.EVENTS, report)

    async def add_processor(
        self, shelf: Shelf, folder: Path, recordings: Sequence[str], **options: Any
    ) -> ProcessorService:
        processor = self.processor = ProcessorService(self.bus, shelf, **options)
        history = History(folder / "history.sqlite")
        self.stack.callback(history.close)
        self._board = Board(self.bus, processor, history, recordings)
        self.tasks.append(self._board.run)
        if self.outlets.prometheus:
            from pmutwin_streams.waveforms import WaveformWriter

            writer = WaveformWriter(self.outlets.prometheus, self.bus.metrics, self.outlets.watch, processor.unchecked)
            self.stack.callback(writer.close)
            processor.taps.append(writer)
        await asyncio.to_thread(shelf.warm_up)
        return processor

    def add_player(
        self, source: str, speed: Speed, impairments: Impairments, grid_hz: float
    ) -> tuple[Player, ParquetRecorder | None]:
        if speed != "max":
            require_between("The speed", speed, 0.01, 1e6)
        player, recorder = Player(self.bus, source, MAX_SPEED if speed == "max" else speed, impairments, grid_hz), None
        self.tasks.append(player.keep_reporting)
        if self.outlets.record:
            recorder = ParquetRecorder(Path(self.outlets.record))
            self.stack.callback(recorder.close)
            player.taps.append(recorder.add_frames)
        return player, recorder

    async def add_simulator(
        self,
        grid: Grid | PathLike,
        scenario: Scenario | PathLike,
        source: str | None,
        speed: Speed,
        impairments: Impairments,
        seed: int | None,
        recordings: dict[str, Path],
        labelled: bool = True,
    ) -> Programme:
        whole = load_grid(grid)
        chosen = load_scenario(whole, scenario)
        player, recorder = self.add_player(
            source or whole.name,
            speed,
            chosen.impairments if impairments.without("seed") == CLEAN else impairments,
            whole.frequency_hz,
        )
        player.expect(whole.bus_numbers)
        simulation = Simulation(player, whole, chosen, chosen.seed if seed is None else seed, labelled=labelled)
        if recorder:
            simulation.taps.append(recorder.add_label)
        await simulation.prepare()
        return Programme(player, simulation, recordings)

    async def run(self, main: Callable[[], Coroutine[Any, Any, None]]) -> None:
        site = Site(self.bus, self._board)
        self.stack.push_async_callback(self.bus.stop)
        await self.bus.start()
        if self._socket:
            url = await self.stack.enter_async_context(site.serving(self._socket))
            log.info("The live page is at %s" if self._board else "Metrics are at %smetrics", url)
            if self._board and self.outlets.browser:
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        await together(main(), *(task() for task in self.tasks))
        if self.processor:
            await self.processor.finish()
        await self.bus.drain()


@asynccontextmanager
async def _rig(
    kafka: str | None, role: str, outlets: Outlets, default_port: int | None, *, scratch: bool = False
) -> AsyncIterator[_Rig]:
    """With `scratch`, the Kafka topics are this run's own, and are deleted after it."""
    async with AsyncExitStack() as stack:
        if kafka:
            from pmutwin_streams.broker import Broker
            from pmutwin_streams.kafka_bus import KafkaBus

            broker = Broker(kafka)
            broker = (
                dataclasses.replace(broker, prefix=f"{broker.prefix}-demo-{secrets.token_hex(3)}")
                if scratch
                else broker
            )
            await asyncio.to_thread(broker.create_topics)
            if scratch:
                stack.callback(broker.delete_topics)
        yield _Rig(stack, KafkaBus(broker, role) if kafka else Bus(), outlets, default_port)


def _recordings(folder: PathLike | None) -> dict[str, Path]:
    if folder and not Path(folder).is_dir():
        raise PmutwinError(f"{folder} is not a folder. Give one that holds recordings.")
    files = sorted(EXAMPLES.iterdir()) + (sorted(Path(folder).iterdir()) if folder else [])
    return {path.name: path for path in files if path.is_file() and not path.name.startswith(".")}


def _scratch_registry(stack: AsyncExitStack, grid: PathLike) -> Registry:
    """The demo's own, so that it never replaces the model that `assess` relies on."""
    registry = Registry(grid_name(grid), Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="pmutwin-"))))
    if not registry.active_name():
        bundle = Registry(registry.grid).load()
        registry.publish(bundle.with_card(parent=None))
    return registry


def demo(
    grid: PathLike = "ieee39",
    *,
    events: int | None = None,
    speed: Speed = 1.0,
    seed: int = 0,
    snr_db: float | None = None,
    drift_after: int | None = None,
    change_to: Scenario | PathLike | None = None,
    kafka: str | None = None,
    recordings: PathLike | None = None,
    outlets: Outlets = Outlets(),
) -> None:
    """Plays the whole story in this process, until `events` faults have been played or it is interrupted.

    After `drift_after` faults the grid changes to `change_to`, by default its `outage` scenario.
    """
    require_between("The number of events", 1 if events is None else events, 1, 1e9)
    require_between("--drift-after", drift_after or 0, 0, 1e9)
    whole, impairments = load_grid(grid), Impairments(snr_db, seed=seed) if snr_db is not None else CLEAN
    change_to = change_to or ("outage" if "outage" in bundled_scenarios(whole) else None)
    script = Script(load_scenario(whole, change_to) if change_to else None, events, drift_after)
    if not change_to:
        log.info("%s has no outage scenario, so the grid will not change. Give one with --change-to.", whole.name)

    async def program() -> None:
        async with _rig(kafka, "demo", outlets, DEFAULT_PORT, scratch=True) as rig:
            log.info("Starting the simulator, the processor and the trainer. Ctrl-C stops them.")
            registry, files = _scratch_registry(rig.stack, grid), _recordings(recordings)
            programme = await rig.add_simulator(whole, "base", None, speed, impairments, seed, files)
            # The twin would see the outage at once. The story is about labels finding it.
            await rig.add_processor(
                Shelf([registry]),
                registry.root,
                list(files),
                watch_topology=False,
                unchecked={whole.name + BULK_SUFFIX},
            )
            rig.tasks.append(TrainerService(rig.bus, registry).run)
            await rig.run(Story(programme, script, whole.frequency_hz).run)

    run(program())


def replay(
    source: PathLike,
    *,
    grid: PathLike | None = None,
    map: PathLike | None = None,
    speed: Speed = 1.0,
    loop: bool = False,
    events: int | None = None,
    impairments: Impairments = CLEAN,
    name: str | None = None,
    kafka: str | None = None,
    c37118: int | None = None,
    outlets: Outlets = Outlets(),
) -> None:
    """Plays a recording, a live C37.118 stream or a scenario file into the twin in this process, or into Kafka.

    With `c37118`, it also serves the frames on that TCP port, and waits for a client before it starts.
    """
    is_scenario = str(source).lower().endswith(".toml")
    recording = None if is_scenario else open_recording(source, Path(map) if map else None)
    shelf = Shelf.of(grid_name(grid or "ieee39") if grid or is_scenario else None)
    known = shelf.grid_of(recording.buses) if recording else None
    if recording and known:
        recording.require_settled()

    async def program() -> None:
        async with _rig(kafka, "replay", outlets, None if kafka or speed == "max" else DEFAULT_PORT) as rig:
            files = _recordings(None)
            if recording:
                grid_hz = shelf.model(known).card.grid_hz if known else 60.0
                player, _ = rig.add_player(
                    name or Path(str(source)).stem, "max" if recording.live else speed, impairments, grid_hz
                )
                player.expect(recording.buses)
                programme, rate_hz = Programme(player, None, files, recording), recording.frame_rate_hz
            else:
                programme = await rig.add_simulator(grid or "ieee39", source, name, speed, impairments, None, files)
                player, rate_hz, grid_hz = programme.player, 100.0, load_grid(grid or "ieee39").frequency_hz
            if not kafka:
                await rig.add_processor(shelf, home(), list(programme.names))
            server = None
            if c37118 is not None:
                from pmutwin_streams.pmu_server import PmuServer

                server = PmuServer(player.buses, rate_hz, grid_hz)
                log.info(
                    "Waiting for a C37.118 client on %s:%d.", outlets.host, await server.open(outlets.host, c37118)
                )
                rig.stack.push_async_callback(server.close)
                player.taps.append(server.send)

            async def main() -> None:
                if server:
                    await server.started.wait()
                await programme.play_own(loop=loop) if recording else await programme.play_faults(
                    None if loop else events or 20
                )
                if outlets.browser and not kafka:
                    log.info("The replay has ended. The page stays open until Ctrl-C.")
                    await rig.processor.finish() if rig.processor else None
                    await programme.idle()

            await rig.run(main)

    run(program())


def serve(
    role: Literal["simulator", "processor", "trainer"],
    kafka: str,
    *,
    grid: PathLike | None = None,
    scenario: Scenario | PathLike = "base",
    source: str | None = None,
    speed: Speed = 1.0,
    seed: int | None = None,
    events: int | None = None,
    labels: bool = True,
    drift_level: float = DEFAULT_LEVEL,
    twin: bool = True,
    update_samples: int | None = None,
    recordings: PathLike | None = None,
    outlets: Outlets = Outlets(),
) -> None:
    """Runs one service until it is stopped. A processor with no grid named serves every grid that has a model."""
    if role not in SERVICE_PORTS:
        raise PmutwinError(f"There is no service {role!r}. Choose {', '.join(SERVICE_PORTS)}.")
    if grid and not (Registry(grid_name(grid)).active_name() and role != "simulator"):
        load_grid(grid)

    async def program() -> None:
        async with _rig(kafka, role, outlets, SERVICE_PORTS[role]) as rig:
            if role == "simulator":
                programme = await rig.add_simulator(
                    grid or "ieee39", scenario, source, speed, CLEAN, seed, _recordings(recordings), labels
                )
                await rig.run(lambda: programme.play_faults(events))
            elif role == "trainer":
                registry = Registry(grid_name(grid or "ieee39"))
                registry.card()
                registry.require_writable()
                await rig.run(TrainerService(rig.bus, registry, update_samples).run)
            else:
                await rig.add_processor(
                    Shelf.of(grid_name(grid) if grid else None, twin=twin),
                    home(),
                    list(_recordings(recordings)),
                    level=drift_level,
                )
                await rig.run(forever)

    run(program())


def inject(
    *,
    impairments: dict[str, Any] | None = None,
    clear: bool = False,
    fault: tuple[int, str | None, float] | None = None,
    scenario: PathLike | None = None,
    source: str | None = None,
    kafka: str | None = None,
    host: str = "127.0.0.1",
    port: int | None = None,
) -> None:
    """Changes a running stream, through Kafka or through its page. `impairments` has the fields to change.

    `fault` is a bus, a line to trip and a duration. `scenario` is a bundled name or a TOML file.
    """
    impairments = (msgspec.structs.asdict(CLEAN) if clear else {}) | (impairments or {})
    amend(CLEAN, impairments)
    described = (
        read_scenario_file(Path(scenario)) if scenario and Path(scenario).is_file() else str(scenario or "") or None
    )
    control = Control(source=source, impairments=impairments or None, fault=fault, scenario=described)
    if control == Control(source=source):
        raise PmutwinError("There is nothing to inject. Give --snr, another impairment, a fault or a scenario.")
    if not kafka:
        return send_control(host, port or DEFAULT_PORT, control)

    async def program() -> None:
        async with _rig(kafka, "inject", Outlets(), None) as rig:
            asker = Asker(rig.bus)
            await rig.run(lambda: asker.ask(control))

    run(program())
