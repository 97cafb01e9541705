"""Turbines and their governors."""

import numpy as np

from pmutwin_simulator.devices.blocks import equation, lead_lag, limited_lag, rate, shortest
from pmutwin_simulator.devices.model import Constants, Control, States
from pmutwin_simulator.lanes import Value


def valve_ceiling(limit: float, headroom: float, torque: Value) -> Value:
    """A scaled dispatch can start a unit above its valve limit, which then moves out to leave it room."""
    return np.maximum(limit, headroom * torque)


def _prepare_tgov1(p: Constants) -> dict[str, float]:
    return {"per_R": 1 / p.R, "per_T1": rate(p.T1), "per_T3": rate(p.T3), "fastest_s": shortest(p.T1, p.T3)}


def _start_tgov1(p: Constants, torque: Value, v_terminal: Value) -> tuple[States, States]:
    return (torque, torque), (torque, np.minimum(p.VMIN, torque), valve_ceiling(p.VMAX, p.headroom, torque))


@equation
def _tgov1_rates(p: Constants, states: States, setting: States, v_terminal: Value, slip: Value) -> tuple[Value, States]:
    """PSS/E's steam turbine: droop, a limited valve, and a reheater."""
    valve, reheater = states
    reference, low, high = setting
    valve, d_valve = limited_lag(reference - slip * p.per_R, valve, p.per_T1, low, high)
    torque, d_reheater = lead_lag(valve, reheater, p.T2, p.per_T3)
    return torque - p.Dt * slip, (d_valve, d_reheater)


GOVERNORS = (
    Control(
        "TGOV1", ("R", "VMAX", "VMIN", "T1", "T2", "T3", "Dt"), 2, _prepare_tgov1, "torque", _start_tgov1, _tgov1_rates
    ),
)
