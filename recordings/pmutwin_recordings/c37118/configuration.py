"""Configuration frames 2 and 3, which say how to read the data frames."""

import io
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from pmutwin_recordings.c37118.frames import Kind

POLAR, FLOAT_PHASORS, FLOAT_ANALOGS, FLOAT_FREQUENCY = 1, 2, 4, 8
_STEP_V = 1e-5  # configuration 2 gives its scale in these


@dataclass(frozen=True, slots=True)
class Phasor:
    """A value as sent, times `scale`, is in volts or amperes. `shift_rad` corrects its angle."""

    name: str
    is_voltage: bool = True
    scale: float = 1.0
    shift_rad: float = 0.0


@dataclass(frozen=True, slots=True)
class Station:
    name: str
    code: int
    format: int
    phasors: tuple[Phasor, ...]
    analogs: int = 0
    digitals: int = 0
    grid_hz: int = 60

    @property
    def record(self) -> np.dtype:
        number = ">f4" if self.format & FLOAT_PHASORS else ">i2"
        first = ">u2" if self.format & (POLAR | FLOAT_PHASORS) == POLAR else number  # a magnitude has no sign
        return np.dtype(
            [
                ("status", ">u2"),
                ("phasors", [("first", first), ("second", number)], (len(self.phasors),)),
                ("frequency", ">f4" if self.format & FLOAT_FREQUENCY else ">i2", (2,)),
                ("analogs", ">f4" if self.format & FLOAT_ANALOGS else ">i2", (self.analogs,)),
                ("digitals", ">u2", (self.digitals,)),
            ]
        )


@dataclass(frozen=True, slots=True)
class Configuration:
    """A negative `rate` is seconds a frame."""

    stations: tuple[Station, ...]
    rate: int
    time_base: int = 1_000_000

    @property
    def record(self) -> np.dtype:
        return np.dtype([(str(k), station.record) for k, station in enumerate(self.stations)])


def decode_configuration(kind: Kind, body: bytes) -> Configuration:
    """For configuration 3, `body` starts after the continuation index. Raises ValueError if it is cut short."""
    source, third = io.BytesIO(body), kind is Kind.CONFIGURATION_3

    def take(layout: str) -> tuple[Any, ...]:
        try:
            return struct.unpack(f">{layout}", source.read(struct.calcsize(f">{layout}")))
        except struct.error:
            raise ValueError("the configuration frame is cut short") from None

    def name() -> str:
        return take(f"{take('B')[0] if third else 16}s")[0].decode(errors="replace").strip(" \0")

    time_base, count = take("IH")
    stations = []
    for _ in range(count):
        station, (code,) = name(), take("H16x" if third else "H")
        form, phasor_count, analogs, digitals = take("4H")
        names = [name() for _ in range(phasor_count + analogs + 16 * digitals)][:phasor_count]
        phasors = []
        for each in names:
            if third:
                what, scale, shift_rad = take("2xBxff")
                phasors.append(Phasor(each, not what & 8, scale, shift_rad))
            else:
                (unit,) = take("I")
                phasors.append(
                    Phasor(each, unit >> 24 == 0, 1.0 if form & FLOAT_PHASORS else (unit & 0xFFFFFF) * _STEP_V)
                )
        take(f"{8 * analogs + 4 * digitals + 21}x" if third else f"{4 * analogs + 4 * digitals}x")
        stations.append(
            Station(station, code, form, tuple(phasors), analogs, digitals, 50 if take("H2x")[0] & 1 else 60)
        )
    if not time_base & 0xFFFFFF or not stations:
        raise ValueError("the configuration has no time base or no station")
    return Configuration(tuple(stations), take("h")[0], time_base & 0xFFFFFF)


def encode_configuration(kind: Kind, configuration: Configuration) -> bytes:
    third = kind is Kind.CONFIGURATION_3

    def name(text: str) -> bytes:
        raw = text.encode()
        return bytes([len(raw[:255])]) + raw[:255] if third else raw[:16].ljust(16)

    parts = [struct.pack(">IH", configuration.time_base, len(configuration.stations))]
    for station in configuration.stations:
        counts = len(station.phasors), station.analogs, station.digitals
        parts += [name(station.name), struct.pack(">H16x4H" if third else ">5H", station.code, station.format, *counts)]
        parts += [name(phasor.name) for phasor in station.phasors] + [name("")] * (
            station.analogs + 16 * station.digitals
        )
        for phasor in station.phasors:
            if third:
                parts.append(struct.pack(">2xBxff", 1 if phasor.is_voltage else 9, phasor.scale, phasor.shift_rad))
            else:
                parts.append(struct.pack(">I", (not phasor.is_voltage) << 24 | round(phasor.scale / _STEP_V)))
        parts.append(bytes((8 if third else 4) * station.analogs + 4 * station.digitals))
        if third:
            parts.append(struct.pack(">3fc8x", np.inf, np.inf, np.inf, b"P"))  # infinity is "place not given"
        parts.append(struct.pack(">H2x", station.grid_hz == 50))
    return b"".join(parts) + struct.pack(">h", configuration.rate)
