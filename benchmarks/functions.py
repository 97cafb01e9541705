"""The public functions that no command stands for, on tables of three sizes."""

import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pmutwin

from benchmarks.tables import header, ms, row, seconds

_ROWS = (149, 1489, 14_890)


def _work(rows, folder):
    table = pd.DataFrame(np.random.default_rng().random((rows, 6)), columns=[*"abcde", "cct_s"])
    pmutwin.dataset(path := Path(folder) / f"{rows}.parquet", rows)
    return {
        "`mic`": partial(pmutwin.mic, table.a, table.b),
        "`select_features`, of five": partial(pmutwin.select_features, table, "cct_s"),
        "`read_dataset`": partial(pmutwin.read_dataset, path, snr_db=30),
    } | {
        f"`regressor('{name}').fit`": partial(pmutwin.regressor(name).fit, table[[*"abcde"]], table.a * table.b)
        for name in pmutwin.REGRESSORS
    }


def main(folder):
    header("Time (ms), by rows", *(f"{rows:,}" for rows in _ROWS), "NumPy's memory at the largest (MB)")
    sizes = [_work(rows, folder) for rows in _ROWS]
    for title, largest in sizes[-1].items():
        tracemalloc.start()
        largest()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        repeats = 1 if "regressor" in title else 3
        row(title, *(ms(seconds(work[title], repeats), 0) for work in sizes), f"{peak / 1e6:.0f}")
