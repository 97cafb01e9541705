"""Presents decoded measurements as a table."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
from pmutwin_core.errors import PmutwinError

from pmutwin_recordings.c37118.configuration import Configuration
from pmutwin_recordings.c37118.data import Measurements
from pmutwin_recordings.mapping import Channel
from pmutwin_recordings.names import bus_number
from pmutwin_recordings.table import Chunk, Table


def _voltages(configuration: Configuration) -> dict[str, int]:
    """Each voltage's place among all the phasors, by a name that outlasts a change of configuration."""
    found: dict[str, int] = {}
    phasors = ((station, phasor) for station in configuration.stations for phasor in station.phasors)
    for k, (station, phasor) in enumerate(phasors):
        if phasor.is_voltage:
            name = (
                f"{station.name} {phasor.name}"
                if len(configuration.stations) > 1 or bus_number(station.name)
                else phasor.name
            )
            found[f"{name} ({k + 1})" if name in found else name] = k
    return found


def as_table(
    name: str,
    files: tuple[Path, ...],
    first: Configuration,
    measure: Callable[[], Iterator[Measurements | None]],
    notes: dict[str, str],
) -> Table:
    """`measure` yields None when it has waited a while for nothing."""
    channels = [
        Channel(name=each, bus=bus_number(each), real=f"{each} real", imaginary=f"{each} imaginary")
        for each in _voltages(first)
    ]
    if not channels:
        raise PmutwinError(f"{name} has no voltage phasors. Have the PMU send its bus voltages.")

    def read(wanted: Sequence[str]) -> Iterator[Chunk]:
        flagged = 0
        for batch in measure():
            values = np.full((len(wanted), len(batch.time_ns) if batch else 0), np.nan, np.float32)
            places = _voltages(batch.configuration) if batch else {}
            for row, column in zip(values, wanted, strict=True):
                voltage, _, part = column.rpartition(" ")
                if batch and voltage in places:
                    with np.errstate(over="ignore"):
                        row[:] = getattr(batch.phasors[:, places[voltage]], part[:4])
            if flagged := flagged + int(np.isnan(values).any(axis=0).sum()):
                notes["flagged"] = f"{flagged:,} frames have values that are absent, or flagged invalid or out of sync"
            yield batch.time_ns if batch else np.zeros(0, np.int64), values

    rate_hz = first.rate if first.rate >= 0 else -1 / first.rate
    return Table(
        files,
        [column for channel in channels for column in channel.columns],
        read,
        channels,
        notes=notes,
        rate_hz=rate_hz,
    )
