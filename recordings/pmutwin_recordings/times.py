"""Reads a time column, however it is written."""

import re
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
from pmutwin_core.errors import PmutwinError

from pmutwin_recordings.mapping import Map

MISSING = np.iinfo(np.int64).min
_NS = {"s": 10**9, "ms": 10**6, "us": 10**3, "µs": 10**3, "ns": 1}
_DAY_NS = 86_400 * 10**9


def time_columns(columns: list[str], mapping: Map, file: str) -> list[str]:
    """The one time column, or a date and a time of day. None is needed if the map gives the rate."""
    if mapping.time is not None:
        if mapping.time not in columns:
            raise PmutwinError(f"{file} has no column {mapping.time!r}, which the map names as its time.")
        return [mapping.time]
    times = [name for name in columns if re.search(r"time(?!code|zone)|tnow|^t\b|^t_|^sec|^utc", name, re.IGNORECASE)]
    dates = [name for name in columns if name.lower() == "date"]
    found = (dates + times[:1]) or [name for name in columns[:1] if not name]
    if not found and not mapping.rate_hz:
        raise PmutwinError(f"{file} has no time column. In a --map file, name it with `time`, or give `rate_hz`.")
    return found


class Clock:
    """The first chunk settles the unit or the spelling, and the rest follow it."""

    def __init__(self, name: str, mapping: Map, decimal_comma: bool = False) -> None:
        stated = re.search(r"(?:^|[\W_])(s|ms|us|µs|ns)\W*$", name.lower())
        self._unit_ns = _NS.get(mapping.time_unit or (stated[1] if stated else ""))
        self._rate_hz, self._decimal_comma, self._rows = mapping.rate_hz, decimal_comma, 0

    def read(self, columns: list[pa.ChunkedArray], rows: int) -> np.ndarray:
        """int64 nanoseconds, with `MISSING` where a cell is no time."""
        if self._rate_hz:
            self._rows += rows
            return np.rint(np.arange(self._rows - rows, self._rows) * (1e9 / self._rate_hz)).astype(np.int64)
        values = columns[0].to_pandas()
        if len(columns) == 2:
            values = values.astype(str).str.strip() + " " + columns[1].to_pandas().astype(str).str.strip()
        if values.dtype.kind in "mM":
            return pd.Index(values).as_unit("ns").asi8
        if values.dtype.kind not in "iuf":
            text = values.astype("string").str.strip()
            text = text.str.replace(r"(?<=\d),(?=\d)", ".", regex=True) if self._decimal_comma else text
            if pd.to_numeric(text[:50], errors="coerce").isna().mean() > 0.5:
                return _from_text(text)
            values = pd.to_numeric(text, errors="coerce")
        return self._from_numbers(values)

    def _from_numbers(self, values: pd.Series) -> np.ndarray:
        if self._unit_ns is None:
            size, step = abs(values.dropna().astype(float).median()), values.dropna().astype(float).diff().abs().max()
            days = 20_000 < size < 80_000 and step < 1e-3  # a spreadsheet's own dates
            self._unit_ns = _DAY_NS if days else 1 if size > 1e17 else 10**3 if size > 1e14 else 10**6 if size > 1e11 else 10**9
        known = (values.astype(float).abs() * self._unit_ns < 9e18).fillna(False).to_numpy(bool)
        numbers = values.where(known, 0).to_numpy(np.int64 if values.dtype.kind in "iu" else float)
        whole = np.floor(numbers).astype(np.int64) if numbers.dtype.kind == "f" else numbers
        return np.where(known, whole * self._unit_ns + np.rint((numbers - whole) * self._unit_ns).astype(np.int64), MISSING)


def _from_text(text: pd.Series) -> np.ndarray:
    """Only the spacing of the times matters, so a day and a month that are swapped do no harm."""
    if text.str.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d+)?").mean() > 0.5:
        return pd.Index(pd.to_timedelta(text.str.replace(r"^(\d+:[\d.]+)$", r"0:\1", regex=True), errors="coerce")).as_unit("ns").asi8
    times = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if times.isna().mean() > 0.5:
        with warnings.catch_warnings(action="ignore"):
            times = pd.to_datetime(text, format="mixed", utc=True, errors="coerce")
    return pd.Index(times.where(times.dt.year.between(1700, 2250))).as_unit("ns").asi8
