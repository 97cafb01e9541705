"""Describes the swings after clearing, a tenth of a second at a time, for events that the window left open.

Only extremes over all buses are used, so the description holds whatever the topology.
"""

import numpy as np
from pmutwin_core.frames import NS, FrameBlock

from pmutwin_inference.rest import relative_angles

STRIDE_NS = NS // 10
HORIZON_STRIDES = 50
FEATURES = 20


def swing_features(after: FrameBlock, before: np.ndarray, noise_pu: float) -> tuple[np.ndarray, np.ndarray]:
    """(strides, FEATURES) for each stride that is complete, and the time of the frame that completed it.

    `after` starts at clearing, and `before` is the (2, buses) operating point.
    """
    stride = (after.time_ns - after.time_ns[0] + STRIDE_NS // 200) // STRIDE_NS
    starts = np.flatnonzero(np.diff(stride, prepend=-1))[: HORIZON_STRIDES + 1]
    if len(starts) < 2:
        return np.zeros((0, FEATURES), np.float32), starts[:0]
    frames, known = after[: starts[-1]], np.isfinite(before[0])
    rows = np.maximum.accumulate(np.where(frames.valid, np.arange(len(frames))[:, None], 0))  # hold over gaps
    vm = np.take_along_axis(frames.vm_pu, rows, 0)[:, known] / before[0, known]
    moved = np.take_along_axis(relative_angles(frames.vm_pu, frames.va_rad, before[1]), rows, 0)[:, known]
    moved = np.unwrap(moved, axis=0)

    def by_stride(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values, starts[:-1]) / np.diff(starts)[:, None]

    def change(values: np.ndarray) -> np.ndarray:
        return np.diff(values, axis=0, prepend=values[:1])

    level, angle = by_stride(vm), by_stride(moved)
    ripple = np.sqrt(np.maximum(by_stride(vm * vm) - level**2, 0)).max(axis=1)
    spread, low, mean = np.ptp(angle + before[1, known], axis=1), level.min(axis=1), level.mean(axis=1)
    strayed, speed = np.ptp(angle, axis=1), np.ptp(change(angle), axis=1)
    elapsed = stride[starts[1:]] / HORIZON_STRIDES
    columns = [
        *(spread, 4 * change(spread), 8 * change(change(spread)), strayed, 4 * change(strayed), 4 * speed),
        *(3 * (1 - low), 10 * change(low), 20 * change(change(low)), 5 * (1 - mean), 20 * change(mean)),
        *(10 * ripple, 10 * abs(change(level)).max(axis=1), np.maximum.accumulate(strayed)),
        *(3 * (1 - np.minimum.accumulate(low)), 10 * np.maximum.accumulate(ripple), 4 * np.maximum.accumulate(speed)),
        *(2 * elapsed, np.log(elapsed) / 2, np.full(len(elapsed), np.log10(noise_pu + 1e-3) + 2)),
    ]
    return np.arcsinh(np.transpose(columns)).astype(np.float32), after.time_ns[starts[1:]]
