"""Each command as a whole warm process: its wall time, and the peak memory of its largest process."""

import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pmutwin
import pyarrow.csv
import pyarrow.parquet as pq
from pmutwin_core.frames import FrameBlock
from pmutwin_recordings.native import ParquetRecorder
from pmutwin_simulator.impair import Impairer

from benchmarks.tables import header, ms, row, seconds
from tests.services import Command, until

LINES = """
--help
simulate -o fault.csv
simulate --grid ieee118 -o large.csv
cct
cct --grid ieee118
dataset -n 10000 -o d.parquet
dataset -n 1000000 -o d.parquet
dataset -n 10000 --cct -o d.parquet
dataset -n 10000 --grid ieee118 -o d.parquet
inspect fault.csv
assess fault.csv
assess large.csv --report r.html
assess 1h.parquet
assess 1h.csv
assess 10h.parquet
evaluate
update --scenario outage
models list
"""
_MEASURED = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], capture_output=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _record_hours(path, hours):
    """IEEE 118 at 100 Hz, quiet but for one fault near the end."""
    frames, recorder = pmutwin.simulate("ieee118").frames, ParquetRecorder(path)
    minute = Impairer(pmutwin.Impairments(50)).whole(frames[np.zeros(6000, int)])
    for k in range(60 * hours):
        recorder.add_frames(FrameBlock(frames.buses, (np.arange(6000) + 6000 * k) * 10**7, minute.vm_pu, minute.va_rad))
    recorder.add_frames(frames.shifted(3600 * hours * 10**9))
    recorder.close()


def main(folder):
    os.chdir(folder)
    for hours in (1, 10):
        _record_hours(Path(f"{hours}h.parquet"), hours)
    pyarrow.csv.write_csv(pq.read_table("1h.parquet"), "1h.csv")
    header("`pmutwin …`", "Time (s)", "Memory (MB)")
    for line in LINES.strip().splitlines():
        began = time.perf_counter()
        peak_kb = subprocess.check_output(
            [sys.executable, "-S", "-c", _MEASURED, sys.executable, "-m", "pmutwin", *line.split()]
        )
        row(f"`{line}`", f"{time.perf_counter() - began:.2f}", f"{int(peak_kb) / 1000:.0f}")
    began, demo = time.perf_counter(), Command("demo", "--json", "--port", 0)
    for kind in ("verdict", "drift", "model"):
        until(lambda kind=kind: demo.of(kind), 300)
        row(f"`demo`, until its first {kind}", f"{time.perf_counter() - began:.2f}", "")
    demo.stop()
    print(f"\nArrow's parallel reader parses 1h.csv in {seconds(lambda: pyarrow.csv.read_csv('1h.csv'), 2):.2f} s.")
    x, y = np.random.default_rng(0).random((2, 1489))
    print(f"MIC of a pair of 1,489 random samples takes {ms(seconds(lambda: pmutwin.mic(x, y), 5))} ms.")
    os.chdir(Path(folder).parent)
