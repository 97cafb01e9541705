"""The grid's differential equations and one Runge-Kutta step, for all lanes at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from pmutwin_simulator.devices.blocks import equation
from pmutwin_simulator.devices.model import Constants, Control, Machine
from pmutwin_simulator.fast.layout import CONTROL_KINDS, MACHINE_KINDS, SETTING_ROWS, Layout
from pmutwin_simulator.lanes import Value, load, load_many, sin_cos, sqrt, store, table

# These functions allocate nothing, and counting references to their arrays would cost more than the maths.
routine = register_jitable(_nrt=False)


class Bank(NamedTuple):
    """Working storage: each table has a row per quantity and a column per lane."""

    states: np.ndarray
    drives: np.ndarray
    admittance: np.ndarray  # unit currents from source voltages: real and imaginary rows, by (unit, source)
    step_s: np.ndarray
    source: np.ndarray  # real and imaginary rows, by unit
    rotor: np.ndarray  # e_d, e_q, sine and cosine rows, by unit
    current: np.ndarray  # i_d and i_q rows, by unit
    v_terminal: np.ndarray
    probe: np.ndarray
    slope: np.ndarray
    total: np.ndarray


def new_bank(layout: Layout) -> Bank:
    n, rows = layout.units, layout.state_rows
    return Bank(*map(table, (rows, layout.drive_rows, 2 * n * n, 1, 2 * n, 4 * n, 2 * n, n, rows, rows, rows)))


def _by_kind(models: Sequence[Any], build: Callable[[Any], Any], first: int = 0) -> Any:
    """One compiled function that runs `build(model)` for whichever model the record names."""
    here = build(models[first])
    if first == len(models) - 1:
        return here
    rest = _by_kind(models, build, first + 1)

    @equation
    def choose(p: Constants, arguments: Any) -> Any:
        return here(p, arguments) if p.kind == first else rest(p, arguments)

    return choose


def _machine_source(model: Machine) -> Any:
    source, count = model.source, model.states

    @equation
    def run(p: Constants, states: np.ndarray) -> tuple[Value, Value]:
        return source(p, load_many(states, p.row, count))

    return run


def _machine_rates(model: Machine) -> Any:
    rates, count = model.rates, model.states

    @equation
    def run(p: Constants, arguments: Any) -> None:
        states, slope, i_d, i_q, field = arguments
        store(slope, p.row, rates(p, load_many(states, p.row, count), i_d, i_q, field))

    return run


def _control_rates(model: Control) -> Any:
    rates, count = model.rates, model.states

    @equation
    def run(p: Constants, arguments: Any) -> Value:
        states, slope, setting, v_terminal, slip = arguments
        output, slopes = rates(p, load_many(states, p.row, count), setting, v_terminal, slip)
        store(slope, p.row, slopes)
        return output

    return run


_any_source = _by_kind(MACHINE_KINDS, _machine_source)
_any_machine = _by_kind(MACHINE_KINDS, _machine_rates)
_any_control = _by_kind(CONTROL_KINDS, _control_rates)


@routine
def find_sources(machines: np.ndarray, states: np.ndarray, bank: Bank) -> None:
    """Each machine's internal voltage, turned from its rotor's frame into the network's."""
    for unit in range(len(machines)):
        e_d, e_q = _any_source(machines[unit], states)
        sin, cos = sin_cos(load(states, unit))
        store(bank.rotor, 4 * unit, (e_d, e_q, sin, cos))
        store(bank.source, 2 * unit, (e_d * sin + e_q * cos, e_q * sin - e_d * cos))


@routine
def _solve_network(machines: np.ndarray, bank: Bank) -> None:
    units = len(machines)
    for unit in range(units):
        p = machines[unit]
        # Four sums, so that no multiply-add waits for the one before it.
        g_re = g_im = b_re = b_im = 0 * load(bank.step_s, 0)
        for other in range(units):
            g, b = load_many(bank.admittance, 2 * (unit * units + other), 2)
            e_re, e_im = load_many(bank.source, 2 * other, 2)
            g_re, g_im, b_re, b_im = g_re + g * e_re, g_im + g * e_im, b_re + b * e_re, b_im + b * e_im
        i_re, i_im = g_re - b_im, g_im + b_re
        e_d, e_q, sin, cos = load_many(bank.rotor, 4 * unit, 4)
        i_d, i_q = i_re * sin - i_im * cos, i_re * cos + i_im * sin
        v_d, v_q = e_d - p.ra * i_d + p.x_source * i_q, e_q - p.ra * i_q - p.x_source * i_d
        store(bank.current, 2 * unit, (i_d, i_q))
        store(bank.v_terminal, unit, sqrt(v_d * v_d + v_q * v_q))


@routine
def _find_slopes(machines: np.ndarray, controls: np.ndarray, rad_per_s: float, states: np.ndarray, bank: Bank) -> None:
    units = len(machines)
    find_sources(machines, states, bank)
    _solve_network(machines, bank)
    for k in range(len(controls)):
        p = controls[k]
        setting = load_many(bank.drives, 2 * units + SETTING_ROWS * k, SETTING_ROWS)
        inputs = (states, bank.slope, setting, load(bank.v_terminal, p.unit), load(states, units + p.unit))
        store(bank.drives, p.output, _any_control(p, inputs))
    for unit in range(units):
        p = machines[unit]
        e_d, e_q = load_many(bank.rotor, 4 * unit, 2)
        i_d, i_q = load_many(bank.current, 2 * unit, 2)
        slip, torque = load(states, units + unit), load(bank.drives, units + unit)
        store(bank.slope, unit, rad_per_s * slip)
        store(bank.slope, units + unit, (torque - e_d * i_d - e_q * i_q - p.D * slip) * p.per_M)
        _any_machine(p, (states, bank.slope, i_d, i_q, load(bank.drives, unit)))


@routine
def advance(machines: np.ndarray, controls: np.ndarray, rad_per_s: float, bank: Bank) -> None:
    """The classical fourth-order Runge-Kutta step. Each lane takes its own length of step."""
    step = load(bank.step_s, 0)
    for stage in range(4):
        _find_slopes(machines, controls, rad_per_s, bank.probe if stage else bank.states, bank)
        reach = step * (1.0 if stage == 2 else 0.5)
        for row in range(len(bank.states)):
            state, slope = load(bank.states, row), load(bank.slope, row)
            if stage == 3:
                store(bank.states, row, state + step * (1 / 6) * (load(bank.total, row) + slope))
            else:
                store(bank.total, row, load(bank.total, row) + 2 * slope if stage else slope)
                store(bank.probe, row, state + reach * slope)
