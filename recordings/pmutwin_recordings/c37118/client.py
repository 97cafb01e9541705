"""A live client, over TCP or UDP, that reconnects for as long as it is read."""

import logging
import socket
import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from urllib.parse import parse_qs, urlsplit

from pmutwin_core.errors import PmutwinError

from pmutwin_recordings.c37118.data import Decoder, Measurements
from pmutwin_recordings.c37118.frames import Command, Frame, Kind, Splitter
from pmutwin_recordings.c37118.tables import as_table
from pmutwin_recordings.table import Table

_POLL_S, _ASK_AGAIN_S, _SILENT_S, _FIRST_ANSWER_S = 0.25, 1.0, 3.0, 6.0
log = logging.getLogger("pmutwin")


def _session(link: socket.socket, stream: int) -> Iterator[Measurements | None]:
    """Asks for no header frame, since some devices never answer that. Ends when the link does, or falls silent."""
    splitter, decoder = Splitter(), Decoder()
    heard_s, asked_s, asks, started = time.monotonic(), -_ASK_AGAIN_S, 0, False

    def ask(command: Command) -> None:
        link.sendall(Frame(Kind.COMMAND, stream, command.to_bytes(2), int(time.time())).encode())

    while time.monotonic() - heard_s < _SILENT_S:
        if (not decoder.configuration or decoder.stale) and time.monotonic() - asked_s > _ASK_AGAIN_S:
            # A stream too large for configuration 2 has only configuration 3.
            ask(
                Command.SEND_CONFIGURATION_3 if asks % 2 and not decoder.configuration else Command.SEND_CONFIGURATION_2
            )
            asked_s, asks = time.monotonic(), asks + 1
        if decoder.configuration and not started:
            ask(Command.START)
            started = True
        try:
            data = link.recv(2**16)
        except TimeoutError:
            yield None
            continue
        if not data:
            return
        heard_s = time.monotonic()
        batches: list[Measurements | None] = list(decoder.feed(splitter.feed(data)))
        yield from batches or [None]


def _measure(kind: socket.SocketKind, host: str, port: int, stream: int) -> Iterator[Measurements | None]:
    while True:
        flowing = False
        try:
            family, _, _, _, address = socket.getaddrinfo(host, port, type=kind)[0]
            with socket.socket(family, kind) as link:
                link.settimeout(2)
                link.connect(address)
                link.settimeout(_POLL_S)
                for batch in _session(link, stream):
                    flowing |= batch is not None
                    yield batch
        except OSError:
            time.sleep(_POLL_S)
        if flowing:
            log.warning("Lost the stream from %s:%d. Reconnecting.", host, port)
        yield None


def open_live(url: str) -> Table:
    """`tcp://HOST:PORT?id=N`, where N is the stream's ID code and 1 by default."""
    try:
        parts = urlsplit(url)
        host, port, stream = parts.hostname or "", parts.port or 0, int(parse_qs(parts.query).get("id", ["1"])[0])
        if not (host and port and 0 <= stream <= 0xFFFF):
            raise ValueError
    except ValueError:
        raise PmutwinError(f"{url} is not a stream's address. Write it as tcp://HOST:4712?id=1.") from None
    batches = _measure(socket.SOCK_STREAM if parts.scheme == "tcp" else socket.SOCK_DGRAM, host, port, stream)
    deadline = time.monotonic() + _FIRST_ANSWER_S
    while (first := next(batches)) is None:
        if time.monotonic() > deadline:
            raise PmutwinError(
                f"No C37.118 data came from {url}. Check the address, and give the stream's ID code as ?id=N."
            )
    return replace(as_table(url, (), first.configuration, lambda: chain([first], batches), {}), live=True)
