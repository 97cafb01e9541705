"""Data frames, many at a time, and the state that reading a stream of them needs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from pmutwin_core.frames import NS, wrap

from pmutwin_recordings.c37118.configuration import (
    FLOAT_FREQUENCY,
    FLOAT_PHASORS,
    POLAR,
    Configuration,
    decode_configuration,
)
from pmutwin_recordings.c37118.frames import Frame, Kind

INVALID, UNSYNCHRONISED = 0x8000, 0x2000
_ABSENT = -0x8000  # an integer that was not measured
_LAST_FRAGMENT = 0xFFFF
_MAX_FRAGMENTED_BYTES = 4_000_000


@dataclass(frozen=True, slots=True)
class Measurements:
    """`phasors` is (frames, every station's phasors), and NaN where flagged. `frequency_hz` is (frames, stations)."""

    configuration: Configuration
    time_ns: np.ndarray
    phasors: np.ndarray
    frequency_hz: np.ndarray


def decode_data(configuration: Configuration, frames: Sequence[Frame]) -> Measurements:
    records = np.frombuffer(b"".join(frame.body for frame in frames), configuration.record)
    seconds, fractions = np.array([(frame.second, frame.fraction & 0xFFFFFF) for frame in frames], np.int64).T
    phasors, frequencies = [], []
    for k, station in enumerate(configuration.stations):
        record, whole = records[str(k)], not station.format & FLOAT_PHASORS
        with np.errstate(all="ignore"):
            first, second = (record["phasors"][part].astype(float) for part in ("first", "second"))
            values = (
                first * np.exp(1j * second * (1e-4 if whole else 1)) if station.format & POLAR else first + 1j * second
            )
            values *= [phasor.scale * np.exp(-1j * phasor.shift_rad) for phasor in station.phasors]
            sent = record["frequency"][:, 0].astype(float)
        flagged = (record["status"] & (INVALID | UNSYNCHRONISED) != 0)[:, None] | (whole & (second == _ABSENT))
        phasors.append(np.where(flagged, np.nan, values))
        frequencies.append(sent if station.format & FLOAT_FREQUENCY else station.grid_hz + sent / 1000)
    time_ns = seconds * NS + (fractions * NS + configuration.time_base // 2) // configuration.time_base
    return Measurements(configuration, time_ns, np.hstack(phasors), np.transpose(frequencies))


def encode_data(measurements: Measurements, stream: int) -> list[Frame]:
    configuration, start = measurements.configuration, 0
    records = np.zeros(len(measurements.time_ns), configuration.record)
    for k, station in enumerate(configuration.stations):
        record, whole = records[str(k)], not station.format & FLOAT_PHASORS
        values = measurements.phasors[:, start : start + len(station.phasors)]
        start += len(station.phasors)
        record["status"] = np.isnan(values).any(axis=1) * INVALID
        values = np.nan_to_num(values) / [phasor.scale * np.exp(-1j * phasor.shift_rad) for phasor in station.phasors]
        parts = (
            (abs(values), wrap(np.angle(values)) * (1e4 if whole else 1))
            if station.format & POLAR
            else (values.real, values.imag)
        )
        record["phasors"]["first"], record["phasors"]["second"] = np.rint(parts) if whole else parts
        hertz = measurements.frequency_hz[:, k]
        record["frequency"][:, 0] = (
            hertz if station.format & FLOAT_FREQUENCY else np.rint((hertz - station.grid_hz) * 1000)
        )
    seconds, rest_ns = np.divmod(measurements.time_ns, NS)
    fractions = rest_ns * configuration.time_base // NS
    return [
        Frame(Kind.DATA, stream, row.tobytes(), int(second), int(fraction))
        for row, second, fraction in zip(records, seconds, fractions, strict=True)
    ]


class Decoder:
    """Follows one stream: the first that it sees configured. A new configuration applies from there on."""

    def __init__(self) -> None:
        self.configuration: Configuration | None = None
        self.stream: int | None = None
        self.unreadable = 0
        self.stale = False  # the device says that its configuration has changed, or its frames show so
        self._fragments, self._size = b"", 0

    def feed(self, frames: Iterable[Frame]) -> Iterator[Measurements]:
        for is_data, group in groupby(
            (f for f in frames if self.stream in (None, f.stream)), lambda f: f.kind is Kind.DATA
        ):
            if not is_data:
                for frame in group:
                    self._configure(frame)
                continue
            sent = list(group)
            fitting = [frame for frame in sent if len(frame.body) == self._size] if self.configuration else []
            self.unreadable += len(sent) - len(fitting)
            self.stale = len(fitting) < len(sent) or any(frame.body[0] & 0x04 for frame in fitting[-1:])
            if fitting and self.configuration:
                yield decode_data(self.configuration, fitting)

    def _configure(self, frame: Frame) -> None:
        body = frame.body
        if frame.kind is Kind.CONFIGURATION_3:
            index = int.from_bytes(body[:2])
            body = self._fragments = (self._fragments * (index > 1) + body[2:])[:_MAX_FRAGMENTED_BYTES]
            if index not in (0, _LAST_FRAGMENT):
                return
        elif frame.kind is not Kind.CONFIGURATION_2:
            return
        try:
            self.configuration = decode_configuration(frame.kind, body)
        except ValueError:
            self.unreadable += 1
        else:
            self.stream, self._size, self.stale = frame.stream, self.configuration.record.itemsize, False
