"""Finds the first frame that shows a fault, against the quiet frames before it."""

import numpy as np

from pmutwin_inference.compiling import compiled
from pmutwin_inference.vectors import middle

BASELINE_NS = 500_000_000
GUARD_FRAMES = 3  # a filter shows a fault this many frames early, so they stay out of the baseline
_LEAST_BASELINE_FRAMES = 4
_LEAST_DEPTH_PU = 0.08
_NOISE_MULTIPLE = 6.8


@compiled
def baseline_rows(time_ns: np.ndarray, row: int, earliest: int) -> tuple[int, int]:
    """The quiet rows that `row` is compared with."""
    end = max(row - GUARD_FRAMES, earliest)
    return max(earliest, int(np.searchsorted(time_ns, time_ns[max(end - 1, 0)] - BASELINE_NS, side="right"))), end


@compiled
def noise_sigma(values: np.ndarray) -> float:
    """White noise in (frames, channels), from second differences, in which slow swings hardly show."""
    levels = np.empty(values.shape[1])
    channels = 0
    for channel in range(values.shape[1]):
        total, count = 0.0, 0
        for k in range(2, len(values)):
            bend = values[k, channel] - 2 * values[k - 1, channel] + values[k - 2, channel]
            if bend == bend:
                total, count = total + abs(bend), count + 1
        if count:
            levels[channels], channels = total / count, channels + 1
    # The middle channel, so that a few bad ones do not count.
    return float(middle(levels[:channels]) * np.sqrt(np.pi / 12)) if channels else 0.0


@compiled
def _is_fault(vm: np.ndarray, row: int, start: int, end: int, mean: np.ndarray, deviation: np.ndarray) -> bool:
    sigma = noise_sigma(vm[start:end]) * np.sqrt(1 + 4 / (end - start))
    sudden = lowered = channels = 0
    total = 0.0
    for bus in range(vm.shape[1]):
        drop = mean[bus] - vm[row, bus]
        if drop == drop:
            # A voltage that was already moving is swinging, unless it now falls much faster.
            trend = abs(mean[bus] - vm[end - 1, bus]) - 3 * sigma
            swing = 5 * deviation[bus] + (4 * trend if trend > 0 else 0.0)
            sudden += drop > max(_LEAST_DEPTH_PU, _NOISE_MULTIPLE * sigma, swing)
            lowered += drop > max(0.02, 2 * sigma, min(3.5 * sigma, 0.1))
            total, channels = total + drop - (4 * trend if trend > 0 else 0.0), channels + 1
    widespread = total > max(_LEAST_DEPTH_PU * channels, _NOISE_MULTIPLE * sigma * np.sqrt(channels)) and sigma > 0.05
    # One channel alone is a bad PMU: a real fault pulls its neighbours down too.
    return widespread or (sudden > 0 and lowered >= min(2, channels))


@compiled
def _tally(vm: np.ndarray, sign: float, total: np.ndarray, squares: np.ndarray, count: np.ndarray) -> None:
    for k in range(len(vm)):
        for bus in range(len(total)):
            weight, value = (sign, np.float64(vm[k, bus])) if vm[k, bus] == vm[k, bus] else (0.0, 0.0)
            total[bus] += weight * value
            squares[bus] += weight * value * value
            count[bus] += weight


@compiled
def find_onset(time_ns: np.ndarray, vm: np.ndarray, first: int, earliest: int) -> tuple[int, np.ndarray]:
    """The first row from `first` on that shows a fault, or -1, and how far each bus has dropped there."""
    buses = vm.shape[1]
    total, squares, count = np.zeros(buses), np.zeros(buses), np.zeros(buses)
    mean, deviation = np.empty(buses), np.empty(buses)
    start = end = -1
    slightest_pu = min(_LEAST_DEPTH_PU, 0.2 / np.sqrt(buses))  # neither test below passes unless a bus drops this far
    for row in range(max(first, earliest + GUARD_FRAMES + _LEAST_BASELINE_FRAMES), len(vm)):
        new_start, new_end = baseline_rows(time_ns, row, earliest)
        if start < 0 or new_start > end:
            start = end = new_start
            total[:], squares[:], count[:] = 0, 0, 0
        _tally(vm[end:new_end], 1.0, total, squares, count)
        _tally(vm[start:new_start], -1.0, total, squares, count)
        start, end = new_start, new_end
        lowered = 0
        for bus in range(buses):
            lowered += total[bus] - vm[row, bus] * count[bus] > slightest_pu * count[bus]
        if not lowered:
            continue
        suspects, scaled = 0, 0.0
        for bus in range(buses):
            mean[bus] = total[bus] / count[bus]
            deviation[bus] = np.sqrt(abs(squares[bus] / count[bus] - mean[bus] ** 2))
            drop = mean[bus] - vm[row, bus]
            suspects += (drop > _LEAST_DEPTH_PU) & (drop > 5 * deviation[bus])
            scaled += drop / (deviation[bus] + 0.05) if drop == drop else 0.0
        suspect = suspects > 0 or scaled > 4 * np.sqrt(buses)
        if suspect and end - start >= _LEAST_BASELINE_FRAMES and _is_fault(vm, row, start, end, mean, deviation):
            return row, mean - vm[row]
    return -1, mean
