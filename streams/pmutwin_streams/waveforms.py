"""Sends waveforms to Prometheus by remote write, from a thread, so that it can never delay a verdict."""

import struct
import threading
import time
import urllib.request
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from http.client import HTTPException
from urllib.error import HTTPError

import numpy as np
import pyarrow as pa
from pmutwin_core.errors import PmutwinError
from pmutwin_core.frames import FrameBlock
from pmutwin_core.messages import Event, Verdict

from pmutwin_streams.bus import log
from pmutwin_streams.metrics import Metrics

MOST_WATCHED = 4
_EVERY_S, _STEP_MS, _MOST_BEHIND_MS, _MOST_QUEUED = 0.5, 10, 2000, 200_000
_MOST_UNSENT = 120  # batches, which is a minute
_HEADERS = {
    "Content-Encoding": "snappy",
    "Content-Type": "application/x-protobuf",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
    "User-Agent": "pmutwin",
}
# Remote write 1.0's `Sample`, with its timestamp as a varint of fixed length, so that NumPy can lay out many.
_SAMPLE = np.dtype([("head", "S3"), ("value", "<f8"), ("tag", "u1"), ("time", "u1", 7)])


def _field(number: int, content: bytes) -> bytes:
    size, length = len(content), b""
    while size > 127:
        size, length = size >> 7, length + struct.pack("B", size & 127 | 128)
    return bytes([number << 3 | 2]) + length + bytes([size]) + content


def encode_series(labels: dict[str, str], time_ms: np.ndarray, values: np.ndarray) -> bytes:
    known = np.isfinite(values)
    samples = np.zeros(int(known.sum()), _SAMPLE)
    samples["head"], samples["value"], samples["tag"] = b"\x12\x11\x09", values[known], 0x10
    samples["time"] = (time_ms[known, None] >> np.arange(0, 49, 7)) & 127 | [128] * 6 + [0]
    pairs = b"".join(
        _field(1, _field(1, name.encode()) + _field(2, value.encode())) for name, value in sorted(labels.items())
    )
    return _field(1, pairs + samples.tobytes()) if len(samples) else b""


@dataclass(slots=True)
class WallClock:
    """Maps one source's frame time onto wall time: one to one while that is possible, and never ahead of now."""

    offset_ms: int | None = None
    last_ms: int = 0
    recent: deque[tuple[np.ndarray, np.ndarray]] = field(default_factory=lambda: deque(maxlen=8))

    def place(self, time_ns: np.ndarray, now_ms: int) -> np.ndarray:
        frame_ms = time_ns // 10**6
        wall_ms = frame_ms + (self.offset_ms or 0)
        if self.offset_ms is None or not (
            self.last_ms < wall_ms[0] and now_ms - _MOST_BEHIND_MS < wall_ms[-1] <= now_ms
        ):
            # Half a batch of slack, so that a live source's jitter does not push it past now again.
            start_ms = max(self.last_ms + _STEP_MS, now_ms - _MOST_BEHIND_MS)
            end_ms = max(now_ms - int(_EVERY_S * 500), min(start_ms, now_ms))
            squeeze = min(1.0, max(end_ms - start_ms, 0) / max(int(frame_ms[-1] - frame_ms[0]), 1))
            wall_ms = end_ms - np.rint((frame_ms[-1] - frame_ms) * squeeze).astype(np.int64)
            self.offset_ms = int(wall_ms[-1] - frame_ms[-1])
        self.last_ms = int(wall_ms[-1])
        self.recent.append((time_ns, wall_ms))
        return wall_ms

    def find(self, time_ns: list[int]) -> np.ndarray:
        frames, walls = (np.concatenate(part) for part in zip(*self.recent, strict=True))
        return np.interp(np.subtract(time_ns, frames[0]), frames - frames[0], walls).astype(np.int64)


class WaveformWriter:
    """Writes the named sources, or else the first few. Above real time it keeps each step's lowest frame."""

    def __init__(self, url: str, metrics: Metrics, watched: Iterable[str] = (), ignored: Iterable[str] = ()) -> None:
        if not url.startswith(("http://", "https://")):
            raise PmutwinError("--prometheus takes the server's address, such as http://127.0.0.1:9090.")
        self._url, self._metrics, self._ignored = url.rstrip("/") + "/api/v1/write", metrics, set(ignored)
        self._clocks = {source: WallClock() for source in watched}
        self._room = 0 if self._clocks else MOST_WATCHED
        self._queue: deque[tuple[str, FrameBlock | Verdict]] = deque()
        self._unsent: deque[bytes] = deque(maxlen=_MOST_UNSENT)
        self._queued, self._failing, self._stopping = 0, False, threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def frames(self, source: str, block: FrameBlock) -> None:
        if source not in self._clocks and len(self._clocks) < self._room and source not in self._ignored:
            self._clocks[source] = WallClock()
        if source in self._clocks and self._queued < _MOST_QUEUED:
            self._queued += len(block)
            self._queue.append((source, block))

    def event(self, event: Event, predicted: FrameBlock | None) -> None:
        if type(event) is Verdict and event.source in self._clocks and self._queued < _MOST_QUEUED:
            self._queue.append((event.source, event))

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(1)

    def _run(self) -> None:
        while not self._stopping.wait(_EVERY_S):
            self._write()
        self._write()

    def _write(self) -> None:
        items, self._queued = [self._queue.popleft() for _ in range(len(self._queue))], 0
        body = b""
        for source, clock in list(self._clocks.items()):
            blocks = [item for name, item in items if name == source and isinstance(item, FrameBlock)]
            if blocks:
                body += _traces(
                    source, clock, FrameBlock.join([each for each in blocks if each.buses == blocks[-1].buses])
                )
            body += b"".join(
                _marks(clock, item)
                for name, item in items
                if name == source and isinstance(item, Verdict) and clock.recent
            )
        if body:
            if len(self._unsent) == _MOST_UNSENT:
                self._metrics.unwritten.inc()
            self._unsent.append(pa.compress(body, "snappy", asbytes=True))
        while self._unsent and self._send(self._unsent[0]):
            self._unsent.popleft()

    def _send(self, body: bytes) -> bool:
        """False if it is to be sent again, as the protocol asks after any failure but a refusal."""
        try:
            urllib.request.urlopen(urllib.request.Request(self._url, body, _HEADERS), timeout=2).close()
        except (OSError, HTTPException) as error:
            if not self._failing:
                log.warning(
                    "Prometheus is not taking waveforms (%s). It needs --web.enable-remote-write-receiver.", error
                )
            self._failing, refused = True, isinstance(error, HTTPError) and error.code < 500
            self._metrics.unwritten.inc(refused)
            return refused
        self._failing = False
        return True


def _traces(source: str, clock: WallClock, block: FrameBlock) -> bytes:
    block = block[np.unique(block.time_ns, return_index=True)[1]]
    after_ms, wall_ms = clock.last_ms, clock.place(block.time_ns, int(time.time() * 1000))
    steps = (wall_ms - wall_ms[0] + _STEP_MS // 2) // _STEP_MS
    order = np.lexsort((np.fmin.reduce(block.vm_pu, axis=1), steps))
    kept = order[np.flatnonzero(np.diff(steps[order], prepend=-1))]
    kept = kept[wall_ms[kept] > after_ms]
    block, wall_ms = block[kept], wall_ms[kept]
    quantities = {
        "pmutwin_voltage_pu": block.vm_pu,
        "pmutwin_angle_degrees": block.shown_deg,
    }
    return b"".join(
        encode_series({"__name__": name, "source": source, "bus": str(bus)}, wall_ms, values[:, k])
        for name, values in quantities.items()
        for k, bus in enumerate(block.buses)
    )


def _marks(clock: WallClock, verdict: Verdict) -> bytes:
    """A series that is 1 throughout the fault, and one that is 1 from clearing until the window closes."""
    cleared_ns = (
        verdict.decided_ns
        if verdict.cleared_s is None
        else verdict.fault_ns + round((verdict.cleared_s - verdict.fault_s) * 1e9)
    )
    edges_ms, body = clock.find([verdict.fault_ns, cleared_ns, verdict.decided_ns]), b""
    for part, start_ms, end_ms in zip(("fault", "window"), edges_ms, edges_ms[1:], strict=False):
        time_ms = np.arange(start_ms, end_ms + 1, _STEP_MS)
        body += encode_series(
            {"__name__": "pmutwin_event_part", "source": verdict.source, "part": part}, time_ms, np.ones(len(time_ms))
        )
    return body
