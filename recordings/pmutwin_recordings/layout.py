"""Works out how a text table is laid out: its separator, its decimal mark, and where its header and data are."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from pmutwin_core.errors import PmutwinError

_SAMPLE_BYTES, _SAMPLE_LINES = 4_000_000, 120
_VALUE = re.compile(r"[-+−]?[.,]*\d[\d.,]*([eE][-+]?\d+)?|nan|(.*\b)?\d+:\d\d.*|\d+[-/.]\w+[-/.]\d+", re.IGNORECASE)
_UNIT = re.compile(r"[\[(]?(s|ms|p\.?u\.?|k?v|deg\w*|rad\w*|°|hz|k?a|-|)[\])]?", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Layout:
    separator: str
    decimal_comma: bool
    columns: list[str]
    first_byte: int


def _split(lines: list[str], separator: str) -> list[list[str]]:
    return [
        [cell.strip() for cell in next(csv.reader([line[:130_000]], delimiter=separator, skipinitialspace=True), [])]
        for line in lines
    ]


def _is_header(row: list[str]) -> bool:
    """Names may be bare bus numbers, if the time's name comes first."""
    numbers = sum(bool(_VALUE.fullmatch(cell)) for cell in row)
    return numbers < 0.2 * len(row) or bool(row and re.match(r"time|t$", row[0], re.IGNORECASE))


def _is_data(row: list[str]) -> bool:
    filled = [cell for cell in row if cell]
    return not _is_header(row) and sum(bool(_VALUE.fullmatch(cell)) for cell in filled) >= max(0.5 * len(filled), 2)


def find_layout(path: Path, header: tuple[str, ...]) -> Layout:
    with path.open("rb") as file:
        raw = file.read(_SAMPLE_BYTES).splitlines(keepends=True)[:_SAMPLE_LINES]
    if any(b"\0" in line for line in raw[:2]):
        raise PmutwinError(
            f"{path.name} is not UTF-8 text, Parquet, COMTRADE or IEEE C37.118. If it is a spreadsheet or another "
            "protocol, such as IEEE 1344, export it as CSV UTF-8."
        )
    lines = [line.decode("utf-8-sig", errors="replace").rstrip("\r\n") for line in raw]
    # A comma comes last, since it may be the decimal mark.
    for separator in "\t;|,":
        rows = _split(lines, separator)
        if sum(map(_is_data, rows)) >= max(sum(map(any, rows)) // 3, 1):
            break
    else:
        raise PmutwinError(f"{path.name} has no rows of numbers separated by commas, semicolons or tabs.")
    width = Counter(len(row) for row in rows if _is_data(row)).most_common(1)[0][0]
    filled = [k for k, row in enumerate(rows) if any(row) and not row[0].startswith("#")]
    wide = [k for k in filled if len(rows[k]) >= width - 1]
    first = next((k for k in wide if _is_data(rows[k])), None)
    if first is None:
        raise PmutwinError(f"{path.name} has no data rows as wide as its header.")
    named = [k for k in range(first) if _is_header(rows[k]) and sum(map(bool, rows[k])) >= max(0.6 * width, 2)]
    # What lies between the header and the first clean row is data too, and is judged cell by cell.
    above, first = [rows[k] for k in named], named[-1] + 1 if named else first
    if len(above) > 1 and all(_UNIT.fullmatch(cell) for cell in above[-1]):
        above[-1] = [
            f"{name} [{unit}]" if unit.strip("[-]") else name for name, unit in zip(above[-2], above[-1], strict=False)
        ]
    columns = list(header) or [" ".join(name.lstrip("# ").split()) for name in (above[-1] if above else [])]
    if not columns:
        raise PmutwinError(
            f'{path.name} has no header. In a --map file, name its {width} columns: header = ["time_s", '
            '"vm_1", "va_1", …].'
        )
    if any(columns[width:]) or len(columns) < width - 1:
        raise PmutwinError(f"{path.name} has {len(columns)} column names and {width} values a row. Make them agree.")
    cells = [cell for k in wide if k >= first for cell in rows[k]]
    commas, points = (
        sum(bool(re.fullmatch(rf"[-+]?\d*\{mark}\d+([eE][-+]?\d+)?", cell)) for cell in cells) for mark in ",."
    )
    return Layout(separator, commas > points, [*columns, ""][:width], sum(map(len, raw[:first])))
