"""Serves a player's frames as an IEEE C37.118.2 data concentrator would, over TCP."""

import asyncio
import time
from contextlib import suppress

import numpy as np
from pmutwin_core.errors import PmutwinError
from pmutwin_core.frames import NS, FrameBlock, wrap
from pmutwin_recordings.c37118.configuration import (
    FLOAT_FREQUENCY,
    FLOAT_PHASORS,
    POLAR,
    Configuration,
    Phasor,
    Station,
    encode_configuration,
)
from pmutwin_recordings.c37118.data import Measurements, encode_data
from pmutwin_recordings.c37118.frames import MAX_BODY, Command, Frame, Kind, Splitter

STREAM = 1
_MOST_UNSENT_BYTES = 64_000_000
_FRAMES = {
    Command.SEND_CONFIGURATION_1: Kind.CONFIGURATION_1,
    Command.SEND_CONFIGURATION_2: Kind.CONFIGURATION_2,
    Command.SEND_CONFIGURATION_3: Kind.CONFIGURATION_3,
}


class PmuServer:
    """Each bus is a station, so that each has its own validity flag. Magnitudes are floats in per unit."""

    def __init__(self, buses: tuple[int, ...], rate_hz: float, grid_hz: float) -> None:
        form, phasors = POLAR | FLOAT_PHASORS | FLOAT_FREQUENCY, (Phasor("V1"),)
        names = [f"BUS {bus}" if bus >= 0 else f"CHANNEL {-bus}" for bus in buses]
        self._configuration = Configuration(
            tuple(Station(name, k + 1, form, phasors, grid_hz=round(grid_hz)) for k, name in enumerate(names)),
            round(rate_hz),
        )
        if len(encode_configuration(Kind.CONFIGURATION_3, self._configuration)) + 2 > MAX_BODY:
            raise PmutwinError(f"{len(buses):,} channels do not fit in one C37.118 frame. Choose fewer with --map.")
        self._listeners: set[asyncio.StreamWriter] = set()
        self._links: set[asyncio.StreamWriter] = set()
        self._last: FrameBlock | None = None
        self.started = asyncio.Event()

    async def open(self, host: str, port: int) -> int:
        try:
            self._server = await asyncio.start_server(self._talk, host, port)
        except (OSError, OverflowError) as error:
            raise PmutwinError(f"Cannot serve C37.118 on {host}:{port} ({error}). Choose another port.") from None
        return int(self._server.sockets[0].getsockname()[1])

    async def close(self) -> None:
        self._server.close()
        for link in list(self._links):
            link.close()
            with suppress(OSError, TimeoutError):
                await asyncio.wait_for(link.wait_closed(), 5)

    async def _talk(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        splitter = Splitter()
        self._links.add(writer)
        with suppress(OSError):
            while data := await reader.read(4096):
                for frame in splitter.feed(data):
                    if frame.kind is Kind.COMMAND:
                        self._obey(int.from_bytes(frame.body[:2]), writer)
                await writer.drain()
        self._listeners.discard(writer)
        self._links.discard(writer)
        writer.close()

    def _obey(self, command: int, writer: asyncio.StreamWriter) -> None:
        if command == Command.START:
            self._listeners.add(writer)
            self.started.set()
        elif command == Command.STOP:
            self._listeners.discard(writer)
        elif command == Command.SEND_HEADER:
            writer.write(
                Frame(Kind.HEADER, STREAM, b"pmutwin replay. Magnitudes are in per unit.", int(time.time())).encode()
            )
        elif command in _FRAMES:
            kind = _FRAMES[Command(command)]
            body = bytes(2 * (kind is Kind.CONFIGURATION_3)) + encode_configuration(kind, self._configuration)
            writer.write(Frame(kind, STREAM, body, int(time.time())).encode())

    def send(self, block: FrameBlock) -> None:
        both, self._last = FrameBlock.join([self._last or block[:1], block]), block[-1:]
        if not self._listeners:
            return
        turns = wrap(np.diff(both.va_rad, axis=0)) / (2 * np.pi)
        hertz = (
            self._configuration.stations[0].grid_hz
            + np.nan_to_num(turns) * NS / np.maximum(np.diff(both.time_ns), 10**6)[:, None]
        )
        measurements = Measurements(self._configuration, block.time_ns, block.vm_pu * np.exp(1j * block.va_rad), hertz)
        data = b"".join(frame.encode() for frame in encode_data(measurements, STREAM))
        for writer in list(self._listeners):
            if writer.transport.get_write_buffer_size() > _MOST_UNSENT_BYTES:  # it has stopped reading
                self._listeners.discard(writer)
                writer.transport.abort()
            else:
                writer.write(data)
