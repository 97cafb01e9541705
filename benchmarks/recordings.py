"""Long recordings of IEEE 118, beside the CSV libraries that only parse them."""

import sys
from functools import partial
from pathlib import Path
from subprocess import check_call

import pmutwin
import polars
import pyarrow.csv
import pyarrow.parquet as pq

from benchmarks.commands import measure, record_minutes
from benchmarks.tables import header, row, seconds


def main(folder):
    hour, ten_hours, text = (Path(folder) / name for name in ("1h.parquet", "10h.parquet", "1h.csv"))
    record_minutes(hour, "ieee118", 60)
    record_minutes(ten_hours, "ieee118", 600)
    pyarrow.csv.write_csv(pq.read_table(hour), text)
    header("IEEE 118 at 100 Hz", "As a command (s)", "Its memory (MB)", "From Python (s)")
    for title, path in (("an hour of Parquet", hour), ("ten hours of Parquet", ten_hours), ("an hour of CSV", text)):
        warm_s = seconds(lambda path=path: pmutwin.assess(path), 2)
        row(f"`assess`, {title}", "{:.1f} | {:.0f}".format(*measure(f"assess {path}")), f"{warm_s:.1f}")
    for title, library in (("Polars", polars), ("Arrow", pyarrow.csv)):
        script = [sys.executable, "-c", f"import sys, {library.__name__} as it; it.read_csv(sys.argv[1])", text]
        whole_s, warm_s = (seconds(work, 2) for work in (partial(check_call, script), partial(library.read_csv, text)))
        row(f"{title} only parses that CSV", f"{whole_s:.1f}", "", f"{warm_s:.1f}")
