"""Finds where a fault starts and clears in a run of voltage magnitudes.

Each edge is timed at its steepest frame. Through a PMU's symmetric filter that is the half-depth point,
so a filter does not lengthen the fault.
"""

import numpy as np
from numba import njit
from pmutwin_core.progress import announce_compiling

BASELINE_NS = 500_000_000
GUARD_FRAMES = 3  # a filter shows a fault this many frames early, so they stay out of the baseline
_LEAST_BASELINE_FRAMES = 4
_LEAST_DEPTH_PU = 0.08
_NOISE_MULTIPLE = 6.8
_RINGING_FRAMES = 6
_MOST_AHEAD = 6

announce_compiling()
compiled = njit(cache=True, nogil=True, error_model="numpy")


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
    return float(np.sort(levels[:channels])[channels // 2] * np.sqrt(np.pi / 12)) if channels else 0.0


@compiled
def swing_pu(vm: np.ndarray) -> float:
    """How far a magnitude typically lies from its median, at the bus where that is most. Spikes hardly count."""
    middle = np.empty(len(vm))
    widest = 0.0
    for bus in range(vm.shape[1]):
        count = 0
        for value in vm[:, bus]:
            middle[count], count = value, count + (value == value)
        if count and middle[:count].std() > widest:  # the cheap test first
            widest = max(widest, np.median(np.abs(middle[:count] - np.median(middle[:count]))))
    return widest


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
            lowered += drop > max(0.01, 2 * sigma)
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


@compiled
def _level(vm: np.ndarray, weights: np.ndarray, sigma: float) -> tuple[np.ndarray, float]:
    """A weighted mean of the buses, frame by frame, and its noise."""
    weights = weights / weights.sum()
    level = np.zeros(len(vm))
    for bus in np.flatnonzero(weights > 1e-4):
        held = 0.0
        for k in range(len(vm)):
            held = vm[k, bus] if vm[k, bus] == vm[k, bus] else held
            level[k] += weights[bus] * held
    return level, sigma * np.sqrt((weights**2).sum())


@compiled
def _find_recovery(level: np.ndarray, noise: float, onset: int, window: int, share: float) -> tuple[int, int]:
    """The first row at which the level has stepped back up by this share of its fall, or -1; and the last row read.

    A machine that is already slipping makes the step small, and follows it with a steep ramp. So a row gives
    way only to a much larger rise just after it, which marks it as a filter's ringing.
    """
    span = min(1 if noise < 0.012 else 2 if noise < 0.04 else 3, max(window // 2, 1))
    ahead = min(4, window - span)
    rises = np.zeros(len(level))
    for k in range(onset + 1, len(level) - span + 1):
        rises[k] = level[k : k + span].mean() - level[max(onset, k - span) : k].mean()
    for k in range(onset + 1, len(level) - span + 1 - ahead):
        depth = level[max(onset - 2, 0)] - level[onset:k].min()
        least = max(depth * (max(share, 0.2) if k - onset <= _RINGING_FRAMES else share), 0.02)
        stepped = rises[k] > max(least, 4.5 * noise * np.sqrt(1 / span + 1 / min(span, k - onset)))
        lift = level[k : k + span].mean() - level[onset:k].mean()
        lifted = lift > max(least, 0.1 * depth, 4.5 * noise * np.sqrt(1 / span + 1 / (k - onset)))
        steepest = rises[k] >= (0.75 if span < 3 else 0.9) * rises[k + 1]
        if (stepped or lifted) and steepest and 2.5 * rises[k] >= rises[k : k + ahead + 1].max():
            return k, k + ahead + span - 1
    return -1, -1


@compiled
def _unexplained(values: np.ndarray, terms: int) -> float:
    """The squared error of a polynomial with this many terms through each column, summed."""
    left, basis = values.astype(np.float64), np.empty((terms, len(values)))
    for order in range(min(terms, len(values))):
        basis[order] = np.linspace(-1, 1, len(values)) ** order
        for lower in range(order):
            basis[order] -= (basis[order] * basis[lower]).sum() * basis[lower]
        basis[order] /= np.sqrt((basis[order] ** 2).sum())
        for bus in range(left.shape[1]):
            left[:, bus] -= (left[:, bus] * basis[order]).sum() * basis[order]
    return float(np.nansum(left**2))


@compiled
def _find_kink(vm: np.ndarray, start: int, guess: int, end: int) -> int:
    """Where a nearly flat stretch gives way to a curve. It places a clearing whose step is lost in the noise."""
    best, least = guess, np.inf
    for row in range(max(guess - 9, start + 3), guess + 2):
        error = _unexplained(vm[start:row], 2) + _unexplained(vm[row:end], 3)
        if error < least:
            best, least = row, error
    return best


@compiled
def find_edges(vm: np.ndarray, trigger: int, drop: np.ndarray, sigma: float, window: int) -> tuple[int, int, int]:
    """The first faulted row; the first after clearing, or -1 if that is unsettled; and the last row read."""
    depth = np.where(drop > 1.5 * sigma, drop - 1.5 * sigma, 0.0)
    level, noise = _level(vm, depth ** (3 if sigma > 0.05 else 5), sigma)  # more noise calls on more buses
    onset = max(trigger - 2, 1)
    for k in range(onset, min(trigger + 3, len(vm))):
        if level[k] - level[k - 1] < level[onset] - level[onset - 1]:
            onset = k
    cleared, seen = _find_recovery(level, noise, onset, window, 0.03)
    # A trip can leave the faulted buses dead. Then only their neighbours show the clearing.
    share = np.where(depth > 0, drop / (vm[trigger] + drop), 0.0)
    around = np.where(share < 0.93 * share.max() - 2 * sigma, depth, 0.0)
    if around.any():
        neighbours, noise = _level(vm, around**2, sigma)
        nearby, nearby_seen = _find_recovery(neighbours, noise, onset, window, 0.4)
        if nearby >= 0 and not 0 <= cleared <= nearby:
            return onset, nearby, max(nearby_seen, nearby + min(window - 1, _MOST_AHEAD))
    if cleared < 0:
        return onset, -1, -1
    last, fall = max(seen, cleared + min(window - 1, _MOST_AHEAD)), level[max(onset - 2, 0)] - level[onset + 1]
    unfiltered = level[onset - 1] - level[onset] > 0.8 * fall
    faint = level[cleared] - level[cleared - 1] < 0.25 * fall
    if unfiltered and faint and cleared - onset > 2 * _RINGING_FRAMES and cleared + 3 <= last < len(vm):
        cleared = _find_kink(vm[:, depth > 0.2 * depth.max()], max(onset + 3, cleared - 16), cleared, last + 1)
    return onset, cleared, max(last, cleared + min(window - 1, _MOST_AHEAD))


@compiled
def has_second_fault(vm: np.ndarray, sigma: float) -> bool:
    """Whether two buses of a window step down at once. Even a pole slip is smooth from frame to frame."""
    for k in range(2, len(vm)):
        stepped = 0
        for bus in range(vm.shape[1]):
            step = vm[k - 1, bus] - vm[k, bus]
            before = abs(vm[k - 1, bus] - vm[k - 2, bus])
            after = abs(vm[k + 1, bus] - vm[k, bus]) if k + 1 < len(vm) else before
            stepped += step > max(0.25, 8 * sigma) and max(before, after) < 0.1 * step + 5 * sigma
        if stepped >= 2:
            return True
    return False
