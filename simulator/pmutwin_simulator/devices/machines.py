"""Synchronous machines. Stator transients and the effect of speed on stator voltage are neglected."""

import math

import numpy as np

from pmutwin_simulator.devices.blocks import equation, fit_saturation, saturation, shortest
from pmutwin_simulator.devices.model import Constants, Machine, States
from pmutwin_simulator.lanes import Value, maximum, sqrt


def _to_rotor_frame(phasor: Value, delta: Value) -> tuple[Value, Value]:
    turned = 1j * phasor * np.exp(-1j * delta)
    return turned.real, turned.imag


def _prepare_classical(p: Constants) -> dict[str, float]:
    return {"x_source": p.xd1, "fastest_s": math.inf}


def _start_classical(p: Constants, voltage: Value, current: Value) -> tuple[Value, States, Value]:
    behind = voltage + complex(p.ra, p.xd1) * current
    return np.angle(behind), (abs(behind),), abs(behind)


@equation
def _classical_source(p: Constants, states: States) -> tuple[Value, Value]:
    (e_q,) = states
    return 0 * e_q, e_q


@equation
def _classical_rates(p: Constants, states: States, i_d: Value, i_q: Value, field: Value) -> States:
    return (0 * field,)


def _prepare_genrou(p: Constants) -> dict[str, float]:
    if not (p.xl < p.xd2 <= min(p.xd1, p.xq1) and min(p.Td10, p.Tq10, p.Td20, p.Tq20) > 0):
        raise ValueError("it needs xl < xd'' <= xd' and xq', and time constants above zero")
    if not math.isclose(p.xd2, p.xq2):
        raise ValueError("its xd'' and xq'' differ")
    return {
        "x_source": p.xd2,
        "d_share": (p.xd2 - p.xl) / (p.xd1 - p.xl),
        "q_share": (p.xq2 - p.xl) / (p.xq1 - p.xl),
        "d_coupling": (p.xd1 - p.xd2) / (p.xd1 - p.xl) ** 2,
        "q_coupling": (p.xq1 - p.xq2) / (p.xq1 - p.xl) ** 2,
        "q_saturation": (p.xq - p.xl) / (p.xd - p.xl),
        **{f"per_{name}": 1 / getattr(p, name) for name in ("Td10", "Tq10", "Td20", "Tq20")},
        **fit_saturation(1.0, p.S10, 1.2, p.S12),
        # The short-circuit time constants.
        "fastest_s": shortest(
            p.Td20 * p.xd2 / p.xd1, p.Tq20 * p.xq2 / p.xq1, p.Td10 * p.xd1 / p.xd, p.Tq10 * p.xq1 / p.xq
        ),
    }


@equation
def _saturation_factor(p: Constants, e_d: Value, e_q: Value) -> Value:
    flux = maximum(sqrt(e_d * e_d + e_q * e_q), 1e-6)
    return saturation(flux, p.knee, p.saturation_gain) / flux


def _start_genrou(p: Constants, voltage: Value, current: Value) -> tuple[Value, States, Value]:
    behind = voltage + complex(p.ra, p.xd2) * current
    se = _saturation_factor(p, behind.real, behind.imag)
    delta = np.angle(behind * (1 + se * p.q_saturation) + 1j * (p.xq - p.xq2) * current)
    (e_d, e_q), (i_d, i_q) = _to_rotor_frame(behind, delta), _to_rotor_frame(current, delta)
    eq1 = e_q + (p.xd1 - p.xd2) * i_d
    ed1 = e_d - (p.xq1 - p.xq2) * i_q
    states = (eq1, ed1, eq1 - (p.xd1 - p.xl) * i_d, ed1 + (p.xq1 - p.xl) * i_q)
    return delta, states, (1 + se) * e_q + (p.xd - p.xd2) * i_d


@equation
def _genrou_source(p: Constants, states: States) -> tuple[Value, Value]:
    eq1, ed1, psi_kd, psi_kq = states
    return psi_kq + p.q_share * (ed1 - psi_kq), psi_kd + p.d_share * (eq1 - psi_kd)


@equation
def _genrou_rates(p: Constants, states: States, i_d: Value, i_q: Value, field: Value) -> States:
    """The round-rotor model of PSS/E: a field winding and three dampers, with quadratic saturation."""
    eq1, ed1, psi_kd, psi_kq = states
    d_damper = eq1 - psi_kd - (p.xd1 - p.xl) * i_d
    q_damper = ed1 - psi_kq + (p.xq1 - p.xl) * i_q
    d_current = eq1 + (p.xd - p.xd1) * (i_d + p.d_coupling * d_damper)
    q_current = ed1 - (p.xq - p.xq1) * (i_q - p.q_coupling * q_damper)
    if p.saturation_gain > 0:
        e_d, e_q = _genrou_source(p, states)
        se = _saturation_factor(p, e_d, e_q)
        d_current = d_current + se * e_q
        q_current = q_current + se * e_d * p.q_saturation
    return (
        (field - d_current) * p.per_Td10,
        -q_current * p.per_Tq10,
        d_damper * p.per_Td20,
        q_damper * p.per_Tq20,
    )


_COMMON = ("M", "D", "ra", "xd1")
_WINDINGS = ("xl", "xd", "xq", "xq1", "xd2", "xq2", "Td10", "Tq10", "Td20", "Tq20", "S10", "S12")
MACHINES = (
    Machine("GENROU", _COMMON + _WINDINGS, 4, _prepare_genrou, _start_genrou, _genrou_source, _genrou_rates),
    Machine("GENCLS", _COMMON, 1, _prepare_classical, _start_classical, _classical_source, _classical_rates),
)
