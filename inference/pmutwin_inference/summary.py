"""Reduces a disturbance to a fixed set of numbers, whatever its frame rate. Training and serving share it."""

from dataclasses import dataclass

import numpy as np
from pmutwin_core.frames import NS, WINDOW_CYCLES, FrameBlock

from pmutwin_inference.detector import Disturbance
from pmutwin_inference.edges import compiled, noise_sigma, swing_pu

INSTANTS = 3
SCALARS = (
    "duration_s",
    "period_s",
    "vm_noise",
    "va_noise",
    "quiet_frames",
    "window_frames",
    "lost_share",
    "smear",
    "swing_rad",
)
_DEAD_PU = 0.2
_AT = np.vander([-0.7, 0.0, 0.7], 3)  # where the window is read, from -1 at its start to 1 at its end


@dataclass(frozen=True, slots=True)
class Summaries:
    """One row for each event. A lost channel is NaN throughout, and angles are about an arbitrary reference."""

    before: np.ndarray  # (events, 2, buses): magnitudes and angles before the fault
    after: np.ndarray  # (events, INSTANTS, 2, buses): their change since then, at instants across the window
    depth: np.ndarray  # (events, buses): how far each magnitude fell during the fault
    scalars: np.ndarray  # (events, SCALARS)

    def __len__(self) -> int:
        return len(self.scalars)

    def __getitem__(self, rows: slice | np.ndarray) -> "Summaries":
        return Summaries(*(values[rows] for values in self.arrays().values()))

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in self.__slots__}

    def scalar(self, name: str) -> np.ndarray:
        return self.scalars[:, SCALARS.index(name)]

    @staticmethod
    def join(parts: "list[Summaries]") -> "Summaries":
        return Summaries(*(np.concatenate([getattr(part, name) for part in parts]) for name in Summaries.__slots__))


@compiled
def relative_angles(vm: np.ndarray, va: np.ndarray, since: np.ndarray) -> np.ndarray:
    """(frames, buses) angle changes from `since`, less what they share in each frame.

    That removes a common rotation, wrapping and off-nominal frequency alike. NaN in `since` drops a bus.
    """
    out = np.empty(va.shape, np.float32)
    turn = 2 * np.pi
    for k in range(len(va)):
        # Weighted by magnitude, since a bus with almost no voltage has noise for an angle.
        real = imaginary = 0.0
        for bus in range(va.shape[1]):
            moved = np.float32(va[k, bus] - since[bus])
            if np.isfinite(moved + vm[k, bus]):
                real, imaginary = real + vm[k, bus] * np.cos(moved), imaginary + vm[k, bus] * np.sin(moved)
        reference = np.arctan2(imaginary, real)
        for bus in range(va.shape[1]):
            moved = va[k, bus] - since[bus] - reference
            out[k, bus] = 0.0 if vm[k, bus] < 0.02 and moved == moved else moved - turn * np.rint(moved / turn)
    return out


@compiled
def _column_means(values: np.ndarray) -> np.ndarray:
    """NaN where more than half of a column is."""
    total, count = np.zeros(values.shape[1]), np.zeros(values.shape[1])
    for row in values:
        for bus, value in enumerate(row):
            if value == value:
                total[bus] += value
                count[bus] += 1
    return np.where(2 * count >= len(values), total / count, np.nan).astype(np.float32)


@compiled
def _lost(before_pu: np.ndarray, during: np.ndarray, vm: np.ndarray, va: np.ndarray) -> np.ndarray:
    """Channels that are missing, dead or frozen. Only a disturbance can show that a constant one is frozen."""
    lost = ~(before_pu > _DEAD_PU)
    for bus in range(len(lost)):
        still = vm[0, bus] > _DEAD_PU and (vm[1:, bus] == vm[-1, bus]).all() and (va[1:, bus] == va[-1, bus]).all()
        lost[bus] |= still or not np.isfinite(vm[:, bus].sum() + va[:, bus].sum() + during[bus])
    return lost


def steady_state(frames: FrameBlock) -> tuple[np.ndarray, float, float]:
    """The (2, buses) mean magnitudes and angles of quiet frames, and the angles' noise and swing."""
    angles = relative_angles(frames.vm_pu, frames.va_rad, np.zeros(len(frames.buses), np.float32))
    return np.stack([_column_means(frames.vm_pu), _column_means(angles)]), noise_sigma(angles), swing_pu(angles)


def summarise_quiet(frames: FrameBlock) -> Summaries:
    """A summary of an operating point alone."""
    before, va_noise, swing_rad = steady_state(frames)
    before[:, ~(before[0] > _DEAD_PU) | np.isnan(before[1])] = np.nan
    scalars = [0, 0, noise_sigma(frames.vm_pu), va_noise, len(frames), 1, np.isnan(before[0]).mean(), 0, swing_rad]
    return Summaries(
        before[None],
        np.zeros((1, INSTANTS, *before.shape), np.float32),
        before[:1] * 0,
        np.array([scalars], np.float32),
    )


def summarise(event: Disturbance, grid_hz: float) -> Summaries:
    window, during = event.window, event.during
    before, va_noise, swing_rad = steady_state(event.before)
    faulted = _column_means(during.vm_pu)
    lost = _lost(before[0] + 0 * before[1], faulted, window.vm_pu, window.va_rad)
    before[:, lost] = np.nan
    change = np.stack([window.vm_pu - before[0], relative_angles(window.vm_pu, window.va_rad, before[1])], axis=1)

    position = (window.time_ns - window.time_ns[0]) * (2 * grid_hz / WINDOW_CYCLES / NS) - 1
    basis = np.vander(position, 3)
    # A filter leaves some of the fault in the first frame. That shows as a bend which no swing has.
    depth = before[0] - faulted
    along = np.nansum(change[:, 0] * depth, axis=1) / (np.nansum(depth * depth) + 1e-9)
    smear = float(3 * along[1] - 3 * along[2] + along[3] - along[0]) if len(window) > 3 else float(along[1] - along[0])
    weighted = basis.T * np.where(np.arange(len(window)) == 0, 1 / (1 + (smear / 0.02) ** 2) + 1e-3, 1)
    reading = (_AT @ np.linalg.solve(weighted @ basis, weighted)).astype(np.float32)
    after = (reading @ change.reshape(len(window), -1)).reshape(1, INSTANTS, *before.shape)

    counts = len(event.before), len(window)
    scalars = [event.duration_s, event.period_ns / NS, event.noise_pu, va_noise, *counts, lost.mean(), smear, swing_rad]
    return Summaries(before[None], after, depth[None], np.array([scalars], np.float32))
