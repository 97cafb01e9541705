"""Infers units where the data settles them."""

import numpy as np

from pmutwin_recordings.mapping import AngleUnit

_NOMINAL_KV = (13.8, 16.5, 18, 20, 22, 33, 34.5, 66, 69, 110, 115, 132, 138, 161, 220, 230, 275, 345, 400, 500, 765)
_BASES = np.outer(_NOMINAL_KV, [1, 1000, 3**-0.5, 1000 * 3**-0.5]).ravel()  # kV or V, between lines or to neutral


def infer_bases(levels: np.ndarray) -> np.ndarray:
    """1 pu for each channel from its usual magnitude, or NaN where no nominal voltage fits, or several do."""
    bases, usual = np.full(len(levels), np.nan), levels[levels > 0]
    if not len(usual) or 0.5 < np.median(usual) < 1.5:
        return np.ones(len(levels))
    order = np.argsort(levels)
    for group in np.split(order, np.flatnonzero(levels[order][1:] > 1.08 * levels[order][:-1]) + 1):
        ratios = np.median(levels[group]) / _BASES
        fits = _BASES[(ratios > 0.975) & (ratios < 1.055)]
        if len(fits) and np.ptp(fits) < 0.005 * fits[0]:
            bases[group] = fits[0]
    return bases


def infer_angle_unit(angles: np.ndarray, dipped: bool) -> AngleUnit | None:
    """From (channels, rows) angles. `dipped` says that these rows hold a fault."""
    known = np.where(np.isfinite(angles), angles, 0)
    steps = abs(np.diff(angles, axis=1))
    if (abs(steps - 360) < 20).any() or np.ptp(known[:, 0]) > 2 * np.pi + 0.1:
        return "deg"
    if abs(known).max() <= 2 * np.pi + 0.01:
        # In degrees, neither a wrap of 6.3 nor a fault that leaves every angle this small can happen.
        return "rad" if (abs(steps - 2 * np.pi) < 0.3).any() or (dipped and len(angles) >= 5) else None
    return "deg" if abs(known[:, 0]).max() > 2 * np.pi + 0.01 else None
