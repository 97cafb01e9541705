"""Excitation systems. A limit that the operating point starts beyond is moved out to it, as in ANDES."""

import math

import numpy as np

from pmutwin_simulator.devices.blocks import (
    equation,
    fit_saturation,
    lag,
    lead_lag,
    limited_lag,
    rate,
    saturation,
    shortest,
)
from pmutwin_simulator.devices.model import Constants, Control, States
from pmutwin_simulator.lanes import Value


def _prepare_sexs(p: Constants) -> dict[str, float]:
    return {"lead_s": p.TATB * p.TB, "per_TB": rate(p.TB), "per_TE": rate(p.TE), "fastest_s": shortest(p.TB, p.TE)}


def _start_sexs(p: Constants, field: Value, v_terminal: Value) -> tuple[States, States]:
    error = field / p.K
    return (error, field), (v_terminal + error, np.minimum(p.EMIN, field), np.maximum(p.EMAX, field))


@equation
def _sexs_rates(p: Constants, states: States, setting: States, v_terminal: Value, slip: Value) -> tuple[Value, States]:
    """PSS/E's simplified excitation system: a lead-lag, then a limited lag."""
    compensator, field = states
    reference, low, high = setting
    error, d_compensator = lead_lag(reference - v_terminal, compensator, p.lead_s, p.per_TB)
    field, d_field = limited_lag(p.K * error, field, p.per_TE, low, high)
    return field, (d_compensator, d_field)


def _prepare_dc(
    p: Constants, kf: float, tf: float, tb: float, tc: float, *, by_speed: bool = False
) -> dict[str, float]:
    if min(p.TE, tf, p.KA) <= 0:
        raise ValueError("it needs TE, TF and KA above zero")
    feedback = kf / tf
    loop_per_s = p.KA * feedback * (tc / tb if tb > 0 else 1) / p.TE
    return {
        "feedback_gain": feedback,
        "lead_s": tc,
        "speed_share": float(by_speed),
        "ceiling": p.VRMAX or 999.0,  # PSS/E writes no limit as zero
        **{f"per_{name}": rate(t) for name, t in {"TR": p.TR, "TA": p.TA, "TB": tb, "TE": p.TE, "TF": tf}.items()},
        **fit_saturation(p.E1, p.SE1, p.E2, p.SE2),
        "fastest_s": shortest(p.TR, p.TA, tb, p.TE, tf, max(rate(loop_per_s), math.sqrt(p.TA * rate(loop_per_s)))),
    }


@equation
def _exciter_field_current(p: Constants, field: Value) -> Value:
    return p.KE * field + saturation(field, p.knee, p.saturation_gain)


def _start_dc(p: Constants, field: Value, v_terminal: Value) -> tuple[States, States]:
    regulator = _exciter_field_current(p, field)
    error = regulator / p.KA
    limits = np.minimum(p.VRMIN, regulator), np.maximum(p.ceiling, regulator)
    return (v_terminal, error, regulator, field, field), (v_terminal + error, *limits)


@equation
def _dc_rates(p: Constants, states: States, setting: States, v_terminal: Value, slip: Value) -> tuple[Value, States]:
    """The DC commutator exciter with rate feedback (IEEE 421.5, type DC1A), which covers its ancestors."""
    sensed, compensator, regulator, field, washout = states
    reference, low, high = setting
    sensed, d_sensed = lag(v_terminal, sensed, p.per_TR)
    feedback = p.feedback_gain * (field - washout)
    error, d_compensator = lead_lag(reference - sensed - feedback, compensator, p.lead_s, p.per_TB)
    regulator, d_regulator = limited_lag(p.KA * error, regulator, p.per_TA, low, high)
    d_field = (regulator - _exciter_field_current(p, field)) * p.per_TE
    d_washout = (field - washout) * p.per_TF
    return field * (1 + p.speed_share * slip), (d_sensed, d_compensator, d_regulator, d_field, d_washout)


def _dc(name: str, own: tuple[str, ...], *, by_speed: bool = False) -> Control:
    """`own` names the model's feedback gain and time, then its lag and lead if it has them."""
    shared = ("TR", "KA", "TA", "VRMAX", "VRMIN", "KE", "TE", "E1", "SE1", "E2", "SE2")

    def prepare(p: Constants) -> dict[str, float]:
        kf, tf, tb, tc, *_ = (*(getattr(p, key) for key in own), 0.0, 0.0)
        return _prepare_dc(p, kf, tf, tb, tc, by_speed=by_speed)

    return Control(name, shared + own, 5, prepare, "field", _start_dc, _dc_rates)


EXCITERS = (
    Control("SEXS", ("TATB", "TB", "K", "TE", "EMIN", "EMAX"), 2, _prepare_sexs, "field", _start_sexs, _sexs_rates),
    _dc("IEEET1", ("KF", "TF")),
    _dc("IEEEX1", ("KF1", "TF1", "TB", "TC")),
    _dc("ESDC1A", ("KF", "TF1", "TB", "TC")),
    _dc("EXDC2", ("KF1", "TF1", "TB", "TC"), by_speed=True),
)
