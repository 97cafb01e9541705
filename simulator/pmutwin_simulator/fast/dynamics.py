"""The grid's differential equations and one Runge-Kutta step, for all lanes at once."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pmutwin_simulator.devices.blocks import equation
from pmutwin_simulator.devices.model import Constants, Control, Machine
from pmutwin_simulator.fast.layout import CONTROL_KINDS, MACHINE_KINDS, SETTING_ROWS, Layout
from pmutwin_simulator.fast.sparse import Pattern, substitute
from pmutwin_simulator.lanes import Value, load, load_many, routine, sin_cos, sqrt, store, table


class System(NamedTuple):
    machines: np.ndarray
    controls: np.ndarray
    pattern: Pattern
    rad_per_s: float


class Bank(NamedTuple):
    """Working storage: each table has a row per quantity and a column per lane."""

    states: np.ndarray
    drives: np.ndarray
    factors: np.ndarray  # of the network as it stands
    step_s: np.ndarray
    voltage: np.ndarray  # real and imaginary rows, by bus in the pattern's order
    rotor: np.ndarray  # e_d, e_q, sine and cosine rows, by unit
    v_terminal: np.ndarray
    probe: np.ndarray
    total: np.ndarray


def new_bank(layout: Layout) -> Bank:
    n, rows, buses, links = layout.units, layout.state_rows, len(layout.pattern.place), len(layout.pattern.later)
    return Bank(*map(table, (rows, layout.drive_rows, 2 * buses + 4 * links, 1, 2 * buses, 4 * n, n, rows, rows)))


@equation
def _integrate(sums: Any, row: int, slopes: Any) -> None:
    """Takes these rows through one stage as their slopes are found, which saves a pass over memory."""
    states, probe, total, step, stage = sums
    for k in range(len(slopes)):
        state, slope = load(states, row + k), slopes[k]
        if stage == 3:
            store(states, row + k, state + step * (1 / 6) * (load(total, row + k) + slope))
        else:
            store(total, row + k, load(total, row + k) + 2 * slope if stage else slope)
            store(probe, row + k, state + step * (1.0 if stage == 2 else 0.5) * slope)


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
        states, sums, i_d, i_q, field = arguments
        _integrate(sums, p.row, rates(p, load_many(states, p.row, count), i_d, i_q, field))

    return run


def _control_rates(model: Control) -> Any:
    rates, count = model.rates, model.states

    @equation
    def run(p: Constants, arguments: Any) -> Value:
        states, sums, setting, v_terminal, slip = arguments
        output, slopes = rates(p, load_many(states, p.row, count), setting, v_terminal, slip)
        _integrate(sums, p.row, slopes)
        return output

    return run


_any_source = _by_kind(MACHINE_KINDS, _machine_source)
_any_machine = _by_kind(MACHINE_KINDS, _machine_rates)
_any_control = _by_kind(CONTROL_KINDS, _control_rates)


@routine
def solve_network(machines: np.ndarray, pattern: Pattern, states: np.ndarray, bank: Bank, first_wanted: int) -> None:
    """Each machine is a Norton source: its internal voltage, turned into the network's frame, over its impedance."""
    nothing = 0 * load(bank.step_s, 0)
    for row in range(2 * first_wanted, len(bank.voltage)):
        store(bank.voltage, row, nothing)
    for unit in range(len(machines)):
        p = machines[unit]
        e_d, e_q = _any_source(p, states)
        sin, cos = sin_cos(load(states, unit))
        store(bank.rotor, 4 * unit, (e_d, e_q, sin, cos))
        e_re, e_im = p.rating * (e_d * sin + e_q * cos), p.rating * (e_q * sin - e_d * cos)
        i_re, i_im = load_many(bank.voltage, 2 * p.bus, 2)
        store(bank.voltage, 2 * p.bus, (i_re + p.g * e_re - p.b * e_im, i_im + p.g * e_im + p.b * e_re))
    substitute(pattern, bank.factors, bank.voltage, first_wanted)


@routine
def _run_stage(system: System, states: np.ndarray, bank: Bank, stage: int) -> None:
    machines, controls, units = system.machines, system.controls, len(system.machines)
    sums = bank.states, bank.probe, bank.total, load(bank.step_s, 0), stage
    solve_network(machines, system.pattern, states, bank, system.pattern.first_driven)
    for unit in range(units):
        v_re, v_im = load_many(bank.voltage, 2 * machines[unit].bus, 2)
        store(bank.v_terminal, unit, sqrt(v_re * v_re + v_im * v_im))
    for k in range(len(controls)):
        p = controls[k]
        setting = load_many(bank.drives, 2 * units + SETTING_ROWS * k, SETTING_ROWS)
        inputs = (states, sums, setting, load(bank.v_terminal, p.unit), load(states, units + p.unit))
        store(bank.drives, p.output, _any_control(p, inputs))
    for unit in range(units):
        p = machines[unit]
        e_d, e_q, sin, cos = load_many(bank.rotor, 4 * unit, 4)
        v_re, v_im = load_many(bank.voltage, 2 * p.bus, 2)
        drop_d, drop_q = e_d - v_re * sin + v_im * cos, e_q - v_re * cos - v_im * sin
        i_d, i_q = p.g * drop_d - p.b * drop_q, p.g * drop_q + p.b * drop_d
        slip, torque = load(states, units + unit), load(bank.drives, units + unit)
        _integrate(sums, unit, (system.rad_per_s * slip,))
        _integrate(sums, units + unit, ((torque - e_d * i_d - e_q * i_q - p.D * slip) * p.per_M,))
        _any_machine(p, (states, sums, i_d, i_q, load(bank.drives, unit)))


@routine
def advance(system: System, bank: Bank) -> None:
    """The classical fourth-order Runge-Kutta step. Each lane takes its own length of step."""
    for stage in range(4):
        _run_stage(system, bank.probe if stage else bank.states, bank, stage)
