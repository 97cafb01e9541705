"""Parses a text table whose layout is known, a chunk at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from pmutwin_core.errors import PmutwinError
from pmutwin_core.threads import cores, on_threads

from pmutwin_recordings.layout import Layout

_CHUNK_BYTES, _CHUNKS_AHEAD = 16_000_000, 8
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-", "--", "–", "#value!", "#div/0!")
_SPACES = " '\xa0\u202f"

Batches = Callable[[Sequence[str], Sequence[str]], Iterator[pa.Table]]
"""Takes the columns that are wanted as they stand, and those wanted as numbers."""


def _whole_lines(file: BinaryIO) -> bytes:
    start = file.tell()
    file.seek(start + _CHUNK_BYTES)
    rest = len(file.readline())
    file.seek(start)
    return file.read(_CHUNK_BYTES + rest)


def csv_batches(path: Path, layout: Layout, notes: dict[str, str]) -> Batches:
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
        if text and frame.loc[~timed, list(numbers)].notna().all(axis=1).any():  # data, and not a header or a footer
            notes["times"] = "rows with no time that can be read were skipped"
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
