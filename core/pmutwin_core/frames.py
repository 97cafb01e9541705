"""Blocks of PMU frames and their wire form."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np

from pmutwin_core.errors import MalformedMessage

NS = 1_000_000_000
WIRE_VERSION = 1
WINDOW_CYCLES = 5
LONGEST_GAP_NS = NS // 2  # frames after a longer one start a new run
SHOWN_AFTER_NS = 3 * NS
MAX_MESSAGE_BYTES = 900_000  # under the megabyte that Kafka allows by default


def wrap(angle_rad: np.ndarray) -> np.ndarray:
    return angle_rad - 2 * np.pi * np.rint(angle_rad / (2 * np.pi))


def about_reference(vm_pu: np.ndarray, va_rad: np.ndarray) -> np.ndarray:
    """(frames, buses) angles less that of each frame's sum of phasors."""
    real, imaginary = (np.nansum(vm_pu * part(va_rad), axis=1) for part in (np.cos, np.sin))
    return wrap(va_rad - np.arctan2(imaginary, real)[:, None])


def window_frames(rate_hz: float, grid_hz: float) -> int:
    """How many frames fall in the five cycles that start at the first frame after clearing."""
    # The slack keeps 60 frames a second at five frames when the timestamps are rounded to milliseconds.
    return math.ceil(WINDOW_CYCLES * rate_hz / grid_hz - 0.15)


@dataclass(frozen=True, slots=True)
class FrameBlock:
    """Consecutive frames from one source.

    `time_ns` is (frames,) UTC int64. `vm_pu` and `va_rad` are (frames, buses) float32, and NaN where a
    measurement is missing or invalid.
    """

    buses: tuple[int, ...]
    time_ns: np.ndarray
    vm_pu: np.ndarray
    va_rad: np.ndarray

    def __len__(self) -> int:
        return len(self.time_ns)

    def __getitem__(self, rows: slice | np.ndarray) -> FrameBlock:
        return FrameBlock(self.buses, self.time_ns[rows], self.vm_pu[rows], self.va_rad[rows])

    @property
    def valid(self) -> np.ndarray:
        return np.isfinite(self.vm_pu) & np.isfinite(self.va_rad)

    @property
    def shown_deg(self) -> np.ndarray:
        """Angles to draw. Three phases sum to almost nothing, so theirs are about the first; a lone one is as it is."""
        first = np.nan_to_num(self.vm_pu[:1] * np.exp(1j * self.va_rad[:1]))
        if abs(first.sum()) < 0.1 * abs(first).sum():
            return np.degrees(wrap(self.va_rad - self.va_rad[:, :1]))
        return np.degrees(about_reference(self.vm_pu, self.va_rad) if len(self.buses) > 1 else self.va_rad)

    def select(self, buses: tuple[int, ...]) -> FrameBlock:
        """These buses in this order. One that the block lacks is invalid throughout."""
        known = {bus: k for k, bus in enumerate(self.buses)}
        columns = np.array([known.get(bus, -1) for bus in buses])
        vm_pu, va_rad = self.vm_pu.take(columns, axis=1), self.va_rad.take(columns, axis=1)
        vm_pu[:, columns < 0] = va_rad[:, columns < 0] = np.nan
        return FrameBlock(buses, self.time_ns, vm_pu, va_rad)

    def present(self) -> FrameBlock:
        """The frames that have any magnitude."""
        return self[~np.isnan(self.vm_pu).all(axis=1)] if np.isnan(self.vm_pu[:, 0].sum()) else self

    def around(self, fault_ns: int) -> FrameBlock:
        """A copy of the frames that are worth showing of a fault. A long gap after it ends them."""
        near = self[np.flatnonzero((self.time_ns > fault_ns - NS // 2) & (self.time_ns < fault_ns + SHOWN_AFTER_NS))]
        return near[: np.flatnonzero(np.append(np.diff(near.time_ns) > LONGEST_GAP_NS, True))[0] + 1]

    def shifted(self, by_ns: int) -> FrameBlock:
        return FrameBlock(self.buses, self.time_ns + by_ns, self.vm_pu, self.va_rad)

    @staticmethod
    def join(blocks: Sequence[FrameBlock]) -> FrameBlock:
        return FrameBlock(
            blocks[0].buses,
            np.concatenate([block.time_ns for block in blocks]),
            np.concatenate([block.vm_pu for block in blocks]),
            np.concatenate([block.va_rad for block in blocks]),
        )


class FrameMessage(msgspec.Struct, array_like=True):
    version: int
    buses: tuple[int, ...]
    time_ns: bytes
    vm_pu: bytes
    va_rad: bytes
    valid: bytes


_KINDS = tuple(map(np.dtype, ("<i8", "<f4", "<f4", "u1")))
_DECODER = msgspec.msgpack.Decoder(FrameMessage)


def encode_frames(block: FrameBlock) -> bytes:
    return msgspec.msgpack.encode(
        FrameMessage(
            WIRE_VERSION,
            block.buses,
            np.asarray(block.time_ns, "<i8").tobytes(),
            np.asarray(block.vm_pu, "<f4").tobytes(),
            np.asarray(block.va_rad, "<f4").tobytes(),
            np.packbits(block.valid, axis=1).tobytes(),
        )
    )


def open_frames(payload: bytes) -> FrameMessage:
    """Checks a message without building its arrays, which is cheaper to do for many messages at once."""
    if len(payload) > MAX_MESSAGE_BYTES:
        raise MalformedMessage(f"A message of frames may hold {MAX_MESSAGE_BYTES:,} bytes, not {len(payload):,}.")
    try:
        wire = _DECODER.decode(payload)
    except ValueError as error:
        raise MalformedMessage(f"Not a block of frames: {error}.") from error
    if wire.version != WIRE_VERSION:
        raise MalformedMessage(f"The frames' format version is {wire.version}, not {WIRE_VERSION}.")
    frames, buses = len(wire.time_ns) // 8, len(wire.buses)
    sizes = len(wire.time_ns), len(wire.vm_pu), len(wire.va_rad), len(wire.valid)
    if not frames * buses or sizes != (8 * frames, 4 * frames * buses, 4 * frames * buses, frames * -(-buses // 8)):
        raise MalformedMessage("Not a block of frames: it is empty, or its parts differ in size.")
    return wire


def unpack_frames(messages: Sequence[FrameMessage]) -> FrameBlock:
    """One block from messages that have the same buses. A value that no PMU could report is invalid."""
    buses = messages[0].buses
    parts = zip(*[(each.time_ns, each.vm_pu, each.va_rad, each.valid) for each in messages], strict=True)
    time_ns, vm_pu, va_rad, bits = map(np.frombuffer, map(bytearray().join, parts), _KINDS)
    vm_pu, va_rad = vm_pu.reshape(-1, len(buses)), va_rad.reshape(-1, len(buses))
    valid = np.unpackbits(bits.reshape(len(time_ns), -1), axis=1, count=len(buses)).view(bool)
    valid &= np.maximum(abs(vm_pu), abs(va_rad)) < 1e9
    if np.count_nonzero(valid) < valid.size:
        vm_pu[~valid] = va_rad[~valid] = np.nan
    return FrameBlock(buses, time_ns, vm_pu, va_rad)


def decode_frames(payload: bytes) -> FrameBlock:
    return unpack_frames([open_frames(payload)])
