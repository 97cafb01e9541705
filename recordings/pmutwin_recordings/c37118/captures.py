"""Files of C37.118 frames: back to back, as hexadecimal text, or in a packet capture."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pmutwin_core.errors import PmutwinError

from pmutwin_recordings.c37118.data import Decoder, Measurements
from pmutwin_recordings.c37118.frames import Frame, Splitter
from pmutwin_recordings.c37118.tables import as_table
from pmutwin_recordings.table import Table

_PACKETS = (b"\xd4\xc3\xb2\xa1", b"\xa1\xb2\xc3\xd4", b"\x4d\x3c\xb2\xa1", b"\x0a\x0d\x0d\x0a")
_HEX = re.compile(rb"\s*[aA]{2}\s?[0-5][1-3][\s0-9a-fA-F]+")
_READ_BYTES, _BATCH_FRAMES = 2**20, 5000


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2**16)


def is_capture(path: Path) -> bool:
    start = _start(path)
    splitter = Splitter()
    return start[:4] in _PACKETS or bool(
        _HEX.fullmatch(start) or (b"\0" in start and splitter.feed(start) + splitter.finish())
    )


def _packets(path: Path, notes: dict[str, str]) -> Iterator[tuple[object, bytes]]:
    """Each TCP or UDP payload with its flow. A TCP segment that was sent again is left out."""
    import dpkt

    links = {1: dpkt.ethernet.Ethernet, 0: dpkt.loopback.Loopback, 113: dpkt.sll.SLL, 276: dpkt.sll2.SLL2}
    expected: dict[object, int] = {}
    with path.open("rb") as file:
        try:
            reader = dpkt.pcap.UniversalReader(file)
            for _, packet in reader:
                network = links.get(reader.datalink(), dpkt.ethernet.Ethernet)(packet).data
                segment = getattr(network, "data", None)
                if isinstance(segment, dpkt.tcp.TCP | dpkt.udp.UDP) and segment.data:
                    flow, repeated = (network.src, segment.sport, segment.dport), 0
                    if isinstance(segment, dpkt.tcp.TCP):
                        behind = (expected.get(flow, segment.seq) - segment.seq) % 2**32
                        repeated = behind if behind < 2**24 else 0
                        expected[flow] = segment.seq + max(len(segment.data), repeated)
                    yield flow, segment.data[repeated:]
        except (dpkt.UnpackError, ValueError):
            notes["cut"] = f"the capture is cut short at byte {file.tell():,}"


def _pieces(path: Path, notes: dict[str, str]) -> Iterator[tuple[object, bytes]]:
    start = _start(path)
    if start[:4] in _PACKETS:
        yield from _packets(path, notes)
    elif _HEX.fullmatch(start):
        yield None, bytes.fromhex("".join(re.findall(r"[0-9a-fA-F]{2}", path.read_text(errors="replace"))))
    else:
        with path.open("rb") as file:
            while data := file.read(_READ_BYTES):
                yield None, data


def _measure(path: Path, decoder: Decoder, notes: dict[str, str]) -> Iterator[Measurements]:
    splitters: defaultdict[object, Splitter] = defaultdict(Splitter)
    frames: list[Frame] = []
    for flow, data in _pieces(path, notes):
        frames += splitters[flow].feed(data)
        if len(frames) >= _BATCH_FRAMES:
            yield from decoder.feed(frames)
            frames = []
    yield from decoder.feed(frames + [frame for splitter in splitters.values() for frame in splitter.finish()])
    if skipped := decoder.unreadable + sum(splitter.damaged for splitter in splitters.values()):
        notes["damaged"] = f"{skipped:,} frames were skipped, for a bad checksum or for want of a configuration"
    if any(splitter.unfinished for splitter in splitters.values()):
        notes.setdefault("cut", "the file is cut short inside its last frame")


def open_capture(path: Path) -> Table:
    notes: dict[str, str] = {}
    decoder = Decoder()
    first = next(_measure(path, decoder, {}), None)
    if first is None:
        has = (
            "a configuration frame but no data frames"
            if decoder.configuration
            else "data frames but no configuration frame"
            if decoder.unreadable
            else "neither data nor configuration frames"
        )
        raise PmutwinError(
            f"{path.name} has {has} of IEEE C37.118. Give one file with a configuration frame 2 or 3, then the data."
        )
    return as_table(path.name, (path,), first.configuration, lambda: _measure(path, Decoder(), notes), notes)
