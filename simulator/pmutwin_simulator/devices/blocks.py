"""Transfer-function blocks. Each gives its output and its state's derivative.

They take a rate, 1/T, since dividing is slow. A rate of zero stands for T = 0, which bypasses the block.
"""

import math

from numba.extending import register_jitable

from pmutwin_simulator.lanes import Value, if_positive, maximum, minimum

equation = register_jitable(forceinline=True)

# A step can carry a state past its limit. This draws it back within about a step.
_PULL_BACK_PER_S = 75.0


def rate(time_constant_s: float) -> float:
    return 1 / time_constant_s if time_constant_s > 0 else 0.0


def shortest(*time_constants_s: float) -> float:
    return min((t for t in time_constants_s if t > 0), default=math.inf)


def fit_saturation(e1: float, s1: float, e2: float, s2: float) -> dict[str, float]:
    """The knee and gain of E·S(E) = gain × (E − knee)² through two points, as in ANDES; a zero point means none."""
    if min(s1 * e1, s2 * e2) <= 0 or e1 == e2 or s1 * e1 == s2 * e2:
        return {"knee": 0.0, "saturation_gain": 0.0}
    ratio = math.sqrt(s1 * e1 / (s2 * e2))
    knee = (e1 - ratio * e2) / (1 - ratio)
    return {"knee": knee, "saturation_gain": s2 * e2 / (e2 - knee) ** 2}


@equation
def saturation(level: Value, knee: float, gain: float) -> Value:
    excess = maximum(level - knee, 0.0)
    return gain * excess * excess


@equation
def lag(u: Value, state: Value, per_s: float) -> tuple[Value, Value]:
    """1 / (1 + sT)"""
    return state if per_s > 0 else u, (u - state) * per_s


@equation
def lead_lag(u: Value, state: Value, lead_s: float, per_s: float) -> tuple[Value, Value]:
    """(1 + s·lead) / (1 + sT)"""
    lagged, slope = lag(u, state, per_s)
    return lagged + lead_s * slope, slope


@equation
def limited_lag(u: Value, state: Value, per_s: float, low: Value, high: Value) -> tuple[Value, Value]:
    """1 / (1 + sT) with a non-windup limit (IEEE 421.5, annex E)."""
    held = minimum(maximum(state if per_s > 0 else u, low), high)
    slope = (u - held) * per_s
    slope = if_positive(high - held, slope, minimum(slope, 0.0))
    slope = if_positive(held - low, slope, maximum(slope, 0.0))
    return held, slope + (held - state) * _PULL_BACK_PER_S
