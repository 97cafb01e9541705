"""CSV and Parquet tables: wide, long, or a pair of magnitude and angle files."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

import msgspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from pmutwin_core.errors import PmutwinError
from pmutwin_core.threads import cores, on_threads

from pmutwin_recordings.layout import Layout, find_layout
from pmutwin_recordings.mapping import Map
from pmutwin_recordings.names import find_channels
from pmutwin_recordings.native import FORMAT_VERSION, METADATA_KEY, Header
from pmutwin_recordings.table import Chunk, Table, in_memory
from pmutwin_recordings.times import MISSING, Clock, time_columns

MAX_LONG_ROWS = 30_000_000
_CHUNK_BYTES, _CHUNK_VALUES = 16_000_000, 2_000_000
_CHUNKS_AHEAD = 8
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "#value!", "#div/0!")
_SPACES = " '\xa0\u202f"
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

Batches = Callable[[Sequence[str], Sequence[str]], Iterator[pa.Table]]
"""Takes the columns that are wanted as they stand, and those wanted as numbers."""


def _whole_lines(file: BinaryIO) -> bytes:
    start = file.tell()
    file.seek(start + _CHUNK_BYTES)
    rest = len(file.readline())
    file.seek(start)
    return file.read(_CHUNK_BYTES + rest)


def _csv_batches(path: Path, layout: Layout, notes: dict[str, str]) -> Batches:
    keys = {name: str(k) for k, name in reversed(list(enumerate(layout.columns)))}

    def parse(data: bytes, text: Sequence[str], numbers: Sequence[str], kind: pa.DataType) -> pa.Table:
        def odd_row(row: pyarrow.csv.InvalidRow) -> str:
            if re.search(r"\d", row.text):
                notes["rows"] = f"rows with another number of columns were skipped, such as {row.text[:40]!r}"
            return "skip"

        table = pyarrow.csv.read_csv(
            pa.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=list(map(str, range(len(layout.columns)))), block_size=2_000_000, use_threads=False
            ),
            pyarrow.csv.ParseOptions(delimiter=layout.separator, invalid_row_handler=odd_row),
            pyarrow.csv.ConvertOptions(
                column_types={keys[name]: pa.string() for name in text} | {keys[name]: kind for name in numbers},
                include_columns=[keys[name] for name in (*text, *numbers)],
                decimal_point="," if layout.decimal_comma else ".",
            ),
        )
        return table.rename_columns([*text, *numbers])

    def tidy(table: pa.Table, text: Sequence[str], numbers: Sequence[str]) -> pa.Table:
        """The slow way, for a chunk with padding, a repeated header or a footer in it."""
        frame = table.to_pandas()
        timed = frame[text[0]].str.contains(r"^\W*\d|\d:\d") if text else True
        for name in numbers:
            cells = frame[name].str.strip(' "\xa0').str.replace("−", "-")
            grouping, mark = (".", ",") if layout.decimal_comma else (",", ".")
            # A mark that groups thousands is taken out only where the decimal mark shows that it does.
            grouped = cells.str.fullmatch(rf"-?\d{{1,3}}([{grouping}{_SPACES}]\d{{3}})+[{mark}]\d+")
            plain = cells.mask(grouped, cells.str.replace(rf"[^\d{mark}-]", "", regex=True)).str.replace(mark, ".")
            frame[name] = pd.to_numeric(plain, errors="coerce").astype("f4")
            if (bad := cells[frame[name].isna() & timed & ~cells.str.lower().isin(_NOTHING)]).size:
                where = f" at time {frame[text[0]][bad.index[0]]}" if text else ""
                raise PmutwinError(
                    f"In {path.name}, {name!r} holds {bad.iloc[0][:30]!r}{where}, which is not a plain number. "
                    "Correct or empty that cell."
                )
        return pa.Table.from_pandas(frame[timed] if text else frame, preserve_index=False)

    def chunks() -> Iterator[bytes]:
        with path.open("rb") as file:
            file.seek(layout.first_byte)
            while data := _whole_lines(file):
                if not data.endswith((b"\n", b"\r")):
                    # With no line ending, the last row counts only if it is as full as the one before.
                    *_, before, last = b"", *data.splitlines()[-2:]
                    cells, earlier = (row.split(layout.separator.encode()) for row in (last, before or last))
                    if len(cells) < len(earlier) or len(cells[-1]) < len(earlier[-1]) - 3:
                        when = cells[0].decode(errors="replace")[:30]
                        notes["cut"], data = f"the file is cut short in its row at time {when}", data[: -len(last)]
                if data and not data.isspace():
                    yield data

    def read(text: Sequence[str], numbers: Sequence[str], data: bytes) -> pa.Table:
        try:
            return parse(data, text, numbers, pa.float32()).combine_chunks()
        except pa.ArrowInvalid:
            return tidy(parse(data.decode(errors="replace").encode(), text, numbers, pa.string()), text, numbers)

    # A chunk for each thread takes a third less work than Arrow's own threads do on one chunk.
    return lambda text, numbers: on_threads(partial(read, text, numbers), chunks(), min(cores(), 4), _CHUNKS_AHEAD)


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
        return _wide(path, layout.columns, _csv_batches(path, layout, notes), mapping, notes, layout.decimal_comma)
    try:
        parquet = pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16)
    except pa.ArrowInvalid:
        raise PmutwinError(
            f"{path.name} is cut short, and Parquet keeps its index at the end. Copy or record it again."
        ) from None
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
