"""Times the start and the clearing of a fault that has been found.

Each edge is timed at its steepest frame. Through a PMU's symmetric filter that is the half-depth point,
so a filter does not lengthen the fault.
"""

import numpy as np

from pmutwin_inference.compiling import compiled, wrapped
from pmutwin_inference.vectors import orthonormal_powers

_RINGING_FRAMES = 6
_MOST_AHEAD = 6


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
    basis, total = orthonormal_powers(np.arange(len(values)) - len(values) / 2, np.ones(len(values)), terms), 0.0
    for bus in range(values.shape[1]):
        left = 0.0
        for k in range(len(values)):
            left += np.float64(values[k, bus]) ** 2
        for order in range(min(terms, len(values))):
            part = 0.0
            for k in range(len(values)):
                part += values[k, bus] * basis[order, k]
            left -= part**2
        total += left if left == left else 0.0
    return total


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
def _find_turn(vm: np.ndarray, va: np.ndarray, start: int, guess: int, end: int) -> int:
    """The row near `guess` at which these buses' angles leave their course, or -1.

    With a machine half a turn out, clearing hardly raises the magnitudes around it, but it still turns their phasors.
    """
    total = lately = 0.0
    ratio = 9 + 60 / va.shape[1] if va.shape[1] else 0.0  # the fewer the buses, the more their noise scatters
    for row in range(start + 5, min(guess + 4, end)):
        bend = 0.0
        for bus in range(va.shape[1]):
            turn = wrapped(va[row, bus] - va[row - 1, bus]) - wrapped(va[row - 1, bus] - va[row - 5, bus]) / 4
            bend += turn**2 if turn == turn and vm[row - 1, bus] > 0.1 else 0.0
        if row >= max(guess - 12, start + 10) and bend > ratio * max(total / (row - start - 5), lately, 1e-4):
            return row
        total, lately = total + bend, 0.6 * lately + 0.4 * bend
    return -1


@compiled
def _find_reshuffle(vm: np.ndarray, start: int, guess: int, sigma: float) -> int:
    """A row well before `guess` at which some magnitudes step up and others down, which their mean hides; or -1."""
    steps, noise = np.zeros(guess + 2), (vm.shape[1] + 6 * np.sqrt(vm.shape[1])) * sigma**2
    for row in range(max(guess - 21, start + 3), guess + 1):
        for level in vm.T:
            step = (level[row] + level[row + 1]) / 2 - (level[row - 1] + level[row - 2] + level[row - 3]) / 3
            steps[row] += step**2 if step == step else 0.0
    for row in range(max(guess - 18, start + 6), guess - 2):
        if steps[row] >= max(steps[row + 1], 2 * steps[row - 3], noise, 0.01):
            return row
    return -1


@compiled
def find_edges(
    vm: np.ndarray, va: np.ndarray, trigger: int, drop: np.ndarray, sigma: float, window: int
) -> tuple[int, int, int]:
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
        near = depth > 0.2 * depth.max()
        alive = (depth > 0.4 * depth.max()) & (share < 0.88)  # a bus with no voltage has noise for an angle
        turn = _find_turn(vm[:, alive], va[:, alive], onset + 1, cleared, last + 1)
        turn = turn if turn >= 0 else _find_reshuffle(vm[:, near], onset + 1, cleared, sigma)
        cleared = turn if turn >= 0 else _find_kink(vm[:, near], max(onset + 3, cleared - 16), cleared, last + 1)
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
