"""Writes recordings in pmutwin's own forms."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from pmutwin_core.files import CSV, PARQUET, replacing, require_writable
from pmutwin_core.frames import NS, FrameBlock
from pmutwin_core.messages import Label

FORMAT_VERSION = 1
METADATA_KEY = b"pmutwin.recording"
_GROUP_VALUES = 500_000


class Header(msgspec.Struct):
    version: int = FORMAT_VERSION
    labels: tuple[Label, ...] = ()


def native_table(block: FrameBlock) -> tuple[list[str], np.ndarray]:
    names = ["time_s", *(f"{kind}_{bus}" for kind in ("vm", "va") for bus in block.buses)]
    return names, np.column_stack([(block.time_ns - block.time_ns[0]) / NS, block.vm_pu, np.degrees(block.va_rad)])


def write_csv(path: Path, block: FrameBlock) -> None:
    names, values = native_table(block)
    with replacing(path, CSV + PARQUET) as draft:
        np.savetxt(draft, values, "%.6f", ",", header=",".join(names), comments="")


class ParquetRecorder:
    """Keeps frames exactly as they were sent, with their labels. The file is whole once it is closed."""

    def __init__(self, path: Path) -> None:
        require_writable(path, (*PARQUET, ""))
        self._path, self._draft = path, path.with_name(f"{path.name}.partial")
        self._blocks: list[FrameBlock] = []
        self._labels: list[Label] = []
        self._values = 0
        self._buses: tuple[int, ...] = ()
        self._writer: Any = None

    def add_frames(self, block: FrameBlock) -> None:
        self._buses = self._buses or block.buses
        self._blocks.append(block if block.buses == self._buses else block.select(self._buses))
        self._values += block.vm_pu.size
        if self._values > _GROUP_VALUES:
            self._flush()

    def add_label(self, label: Label) -> None:
        self._labels.append(label)

    def _flush(self) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        block, self._blocks, self._values = FrameBlock.join(self._blocks), [], 0
        columns = {"time": pa.array(block.time_ns, pa.timestamp("ns", "UTC"))}
        columns |= {f"vm_{bus} [pu]": block.vm_pu[:, k] for k, bus in enumerate(block.buses)}
        columns |= {f"va_{bus} [rad]": block.va_rad[:, k] for k, bus in enumerate(block.buses)}
        table = pa.table(columns)
        self._writer = self._writer or pq.ParquetWriter(
            self._draft, table.schema, use_dictionary=False, write_statistics=False
        )
        self._writer.write_table(table)

    def close(self) -> None:
        if self._blocks:
            self._flush()
        if self._writer:
            self._writer.add_key_value_metadata({METADATA_KEY: msgspec.json.encode(Header(labels=tuple(self._labels)))})
            self._writer.close()
            self._draft.replace(self._path)


def write_recording(path: Path, block: FrameBlock) -> None:
    if path.suffix.lower() not in PARQUET:
        return write_csv(path, block)
    recorder = ParquetRecorder(path)
    recorder.add_frames(block)
    recorder.close()
