"""Reads a time column, however it is written."""

import re
import warnings
from typing import Any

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
        self._last_ns: int | None = None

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
                return self._from_text(text)
            values = pd.to_numeric(text, errors="coerce")
        return self._from_numbers(values)

    def _from_numbers(self, values: pd.Series) -> np.ndarray:
        if self._unit_ns is None:
            size, step = abs(values.dropna().astype(float).median()), values.dropna().astype(float).diff().abs().max()
            days = 20_000 < size < 80_000 and step < 1e-3  # a spreadsheet's own dates
            self._unit_ns = (
                _DAY_NS if days else 1 if size > 1e17 else 10**3 if size > 1e14 else 10**6 if size > 1e11 else 10**9
            )
        known = (values.astype(float).abs() * self._unit_ns < 9e18).fillna(False).to_numpy(bool)
        numbers = values.where(known, 0).to_numpy(np.int64 if values.dtype.kind in "iu" else float)
        whole = np.floor(numbers).astype(np.int64) if numbers.dtype.kind == "f" else numbers
        return np.where(
            known, whole * self._unit_ns + np.rint((numbers - whole) * self._unit_ns).astype(np.int64), MISSING
        )

    def _from_text(self, text: pd.Series) -> np.ndarray:
        if text.str.fullmatch(r"\d+:\d\d(:\d\d)?(\.\d+)?").mean() > 0.5:
            # A time of day starts again at midnight, and a spreadsheet's minutes and seconds on the hour.
            whole = text.str.replace(r"^(\d+:[\d.]+)$", r"0:\1", regex=True)
            lap_ns = _DAY_NS if whole.equals(text) else _DAY_NS // 24
            time_ns = pd.Index(pd.to_timedelta(whole, errors="coerce")).as_unit("ns").asi8.copy()
            known = time_ns != MISSING
            steps = np.diff(time_ns[known], prepend=self._last_ns if self._last_ns is not None else time_ns[known][:1])
            time_ns[known] -= np.cumsum(np.rint(steps / lap_ns).astype(np.int64)) * lap_ns
        else:
            time_ns = _parse(text, format="ISO8601")
            if (time_ns == MISSING).mean() > 0.5:
                # Only the spacing of the times matters, so of day or month first, the reading that does not jump wins.
                with warnings.catch_warnings(action="ignore"):
                    time_ns = min(
                        (_parse(text, format="mixed", dayfirst=first) for first in (False, True)), key=self._jumps
                    )
        self._last_ns = next((int(each) for each in time_ns[::-1] if each != MISSING), self._last_ns)
        return time_ns

    def _jumps(self, time_ns: np.ndarray) -> float:
        known = time_ns[time_ns != MISSING].astype(float)
        return float(abs(np.diff(known, prepend=known[:1] if self._last_ns is None else self._last_ns)).sum())


def _parse(text: pd.Series, **options: Any) -> np.ndarray:
    times = pd.to_datetime(text, utc=True, errors="coerce", **options)
    return pd.Index(times.where(times.dt.year.between(1700, 2250))).as_unit("ns").asi8
