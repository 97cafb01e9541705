"""CSV and Parquet tables: wide, long, or a pair of magnitude and angle files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pmutwin_core.errors import PmutwinError

from pmutwin_recordings.delimited import Batches, csv_batches
from pmutwin_recordings.layout import find_layout
from pmutwin_recordings.mapping import Map
from pmutwin_recordings.names import find_channels
from pmutwin_recordings.native import FORMAT_VERSION, METADATA_KEY, Header
from pmutwin_recordings.table import Chunk, Table, in_memory
from pmutwin_recordings.times import MISSING, Clock, time_columns

MAX_LONG_ROWS = 30_000_000
_CHUNK_VALUES = 2_000_000
_IDENTIFIERS = (
    "id",
    "signal",
    "signalid",
    "tag",
    "pointtag",
    "point",
    "channel",
    "name",
    "measurement",
    "bus",
    "pmu",
    "station",
)
_PAIRS = (("magnitudes", "angles"), ("magnitude", "angle"), ("mag", "ang"), ("vm", "va"))


def _parquet_batches(file: pq.ParquetFile) -> Batches:
    def batches(text: Sequence[str], numbers: Sequence[str]) -> Iterator[pa.Table]:
        for batch in file.iter_batches(max(_CHUNK_VALUES // (len(numbers) + 1), 1), columns=[*text, *numbers]):
            yield pa.Table.from_batches([batch])

    return batches


def _wide(
    path: Path, columns: list[str], batches: Batches, mapping: Map, notes: dict[str, str], decimal_comma: bool = False
) -> Table:
    timed = time_columns(columns, mapping, path.name)
    others = [name for name in columns if name not in timed]
    if doubled := [c for channel in find_channels(others) for c in channel.columns if others.count(c) > 1]:
        raise PmutwinError(f"{path.name} has two columns named {doubled[0]!r}. Rename or remove one.")

    def chunks(text: Sequence[str], numbers: Sequence[str]) -> Iterator[tuple[np.ndarray, pa.Table]]:
        clock = Clock(timed[-1] if timed else "", mapping, decimal_comma)
        for batch in batches([*timed, *text], numbers):
            time_ns = clock.read([batch[name] for name in timed], len(batch))
            known = time_ns != MISSING
            if not known.all():
                notes["times"] = "rows with no time that can be read were skipped"
            if known.any():
                yield (time_ns, batch) if known.all() else (time_ns[known], batch.filter(known))

    def read(wanted: Sequence[str]) -> Iterator[Chunk]:
        for time_ns, batch in chunks([], wanted):
            yield time_ns, np.array([batch[name].to_numpy() for name in wanted], np.float32)

    identifier = next((name for name in others if re.sub(r"[\W_]", "", name).lower() in _IDENTIFIERS), None)
    values = [name for name in others if name.lower().split(" [")[0] == "value"] or [
        c for channel in find_channels(others) for c in channel.columns
    ]
    if identifier is None or not 0 < len(values) <= 6:
        return Table((path,), others, read, notes=notes)
    return replace(_pivot(path, chunks([identifier], values), identifier), notes=notes)


def _pivot(path: Path, chunks: Iterator[tuple[np.ndarray, pa.Table]], identifier: str) -> Table:
    """A long table may be sorted by signal, so it is read whole."""
    parts, rows = [], 0
    for time_ns, batch in chunks:
        part = batch.select(batch.column_names[batch.column_names.index(identifier) :]).to_pandas()
        parts.append(part.astype({identifier: str}).astype({identifier: "category"}).assign(time_ns=time_ns))
        if (rows := rows + len(part)) > MAX_LONG_ROWS:
            raise PmutwinError(
                f"{path.name} has over {MAX_LONG_ROWS:,} rows, the limit for a long table. Split it by time."
            )
    if not parts:
        raise PmutwinError(f"{path.name} has no rows with a time that can be read.")
    wide = pd.concat(parts).groupby(["time_ns", identifier], observed=True).last().unstack(identifier)
    prefix = "bus " * (identifier.lower() == "bus")
    columns = {
        f"{prefix}{signal.strip()} {re.sub('(?i)^value', '', value)}".strip(): wide[value, signal].to_numpy()
        for value, signal in wide.columns
    }
    return in_memory((path,), wide.index.to_numpy(), columns)


def _open_one(path: Path, mapping: Map) -> Table:
    notes: dict[str, str] = {}
    with path.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    if not is_parquet:
        layout = find_layout(path, mapping.header)
        return _wide(path, layout.columns, csv_batches(path, layout, notes), mapping, notes, layout.decimal_comma)
    try:
        parquet = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
    except pa.ArrowInvalid:
        raise PmutwinError(
            f"{path.name} is cut short, and Parquet keeps its index at the end. Copy or record it again."
        ) from None
    if {"window_vm", "prefault_vm"} <= set(parquet.schema_arrow.names):
        raise PmutwinError(
            f"{path.name} is a dataset, and not a recording. Give it to `evaluate` or `train` as --data."
        )
    header = msgspec.json.decode((parquet.metadata.metadata or {}).get(METADATA_KEY, b"{}"), type=Header)
    if header.version > FORMAT_VERSION:
        raise PmutwinError(f"{path.name} comes from a newer pmutwin (format {header.version}). Upgrade to read it.")
    return replace(
        _wide(path, parquet.schema_arrow.names, _parquet_batches(parquet), mapping, notes), labels=header.labels
    )


def _pair(path: Path) -> tuple[Path, Path] | None:
    for magnitude, angle in _PAIRS:
        for found in re.finditer(rf"(?<![a-z])({magnitude}|{angle})(?![a-z])", path.stem):
            first, second = (
                path.with_stem(path.stem[: found.start()] + word + path.stem[found.end() :])
                for word in (magnitude, angle)
            )
            if first.is_file() and second.is_file():
                return first, second
    return None


def open_tabular(path: Path, mapping: Map) -> Table:
    pair = _pair(path)
    if pair is None:
        return _open_one(path, mapping)
    magnitudes, angles = (_open_one(each, mapping) for each in pair)
    names = {f"{name} magnitude": (0, name) for name in magnitudes.columns} | {
        f"{name} angle": (1, name) for name in angles.columns
    }

    def read(wanted: Sequence[str]) -> Iterator[Chunk]:
        """The two files' chunks end at different rows, so each waits for the other."""
        sides = [[k for k, name in enumerate(wanted) if names[name][0] == side] for side in (0, 1)]
        readers = [
            table.read([names[wanted[k]][1] for k in side])
            for table, side in zip((magnitudes, angles), sides, strict=True)
        ]
        held = [next(reader, None) for reader in readers]
        while held[0] and held[1]:
            (first_ns, first), (second_ns, second) = held[0], held[1]
            rows = min(len(first_ns), len(second_ns))
            if (first_ns[:rows] != second_ns[:rows]).any():
                raise PmutwinError(f"{pair[0].name} and {pair[1].name} differ in their times. Export them together.")
            yield first_ns[:rows], np.concatenate([first[:, :rows], second[:, :rows]])[np.argsort(sides[0] + sides[1])]
            parts = zip((first_ns, second_ns), (first, second), readers, strict=True)
            held = [
                (time_ns[rows:], values[:, rows:]) if len(time_ns) > rows else next(reader, None)
                for time_ns, values, reader in parts
            ]
        magnitudes.notes.update(
            angles.notes | ({"cut": "one file of the pair ends before the other"} if any(held) else {})
        )

    return Table(pair, list(names), read, notes=magnitudes.notes)
