"""Runs a queue of trials through the lanes. A lane takes the next trial as soon as its own is decided."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from pmutwin_core.compiling import compiler

from pmutwin_simulator.fast.dynamics import Bank, System, advance, solve_network
from pmutwin_simulator.fast.sparse import factorise
from pmutwin_simulator.lanes import LANES, load, maximum, minimum, routine, store, table

_PACKAGE = Path(__file__).parent.parent
_SOON_S = 1e-9
_LAP_S = 0.75
_CALM_RAD_PER_S = 1.5
_CALM_DECAY = 0.6
_CALM_RAD = 0.2
_WATCH = np.dtype([(name, float) for name in ("strayed", "swing", "last_swing", "lap_ends_s")])


class Points(NamedTuple):
    """Operating points, on the first axis of each array."""

    states: np.ndarray
    drives: np.ndarray
    shunt: np.ndarray  # the loads and machines, by bus in the pattern's order


class Queue(NamedTuple):
    """Trials, on the first axis of each array."""

    point: np.ndarray
    duration_s: np.ndarray
    contingency: np.ndarray
    first_frame_s: np.ndarray
    frames: np.ndarray


class Plan(NamedTuple):
    system: System
    admittance: np.ndarray  # the branches and shunts, flat as the pattern has them
    changed: np.ndarray  # (contingencies, entries): the entries of that array which each one changes
    change: np.ndarray  # (contingencies, 2, entries): by how much, during the fault and after it
    step_s: float
    frame_s: float
    horizon_s: float
    limit_rad: float
    stop_when_calm: bool


class Results(NamedTuple):
    spread_rad: np.ndarray
    voltage: np.ndarray
    switching: np.ndarray  # voltages just after the fault starts, just before it clears, and just after
    rotor_rad: np.ndarray


class Slots(NamedTuple):
    """What each lane is doing. The first axis of all but the tables and scratch is the lane."""

    trial: np.ndarray
    time_s: np.ndarray
    cleared: np.ndarray
    switched: np.ndarray  # its network has changed since voltages were last worked out
    frame: np.ndarray
    watch: np.ndarray
    matrix: np.ndarray  # scratch
    resting: np.ndarray  # a table of the rotor angles before the fault
    spreads: np.ndarray  # a table of the widest differences in rotor angle, in slip, and in angle moved


def new_slots(units: int, entries: int) -> Slots:
    return Slots(
        np.full(LANES, -1),
        np.zeros(LANES),
        np.zeros(LANES, bool),
        np.zeros(LANES, bool),
        np.zeros(LANES, int),
        np.zeros(LANES, _WATCH),
        np.zeros(entries, complex),
        table(units),
        table(3),
    )


@routine
def _switch(plan: Plan, points: Points, queue: Queue, bank: Bank, slots: Slots, lane: int) -> None:
    """Gives a lane its faulted or cleared network."""
    trial, matrix = slots.trial[lane], slots.matrix
    shunt, contingency = points.shunt[queue.point[trial]], queue.contingency[trial]
    for entry in range(len(matrix)):
        matrix[entry] = plan.admittance[entry]
    for bus in range(len(shunt)):
        matrix[bus] += shunt[bus]
    for k, entry in enumerate(plan.changed[contingency]):
        matrix[entry] += plan.change[contingency, int(slots.cleared[lane]), k]
    factorise(plan.system.pattern, matrix, bank.factors, lane)
    slots.switched[lane] = True


@routine
def _begin(points: Points, point: int, bank: Bank, slots: Slots, lane: int) -> None:
    for row in range(len(bank.states)):
        bank.states[row, lane] = points.states[point, row]
    for row in range(len(bank.drives)):
        bank.drives[row, lane] = points.drives[point, row]
    for unit in range(len(slots.resting)):
        slots.resting[unit, lane] = points.states[point, unit]
    slots.time_s[lane], slots.cleared[lane], slots.frame[lane] = 0.0, False, 0


@routine
def _read_voltages(plan: Plan, bank: Bank, lane: int, voltage: np.ndarray) -> None:
    for bus in range(len(voltage)):
        row = 2 * plan.system.pattern.place[bus]
        voltage[bus] = complex(bank.voltage[row, lane], bank.voltage[row + 1, lane])


@routine
def _take_frame(plan: Plan, bank: Bank, slots: Slots, lane: int, results: Results) -> None:
    trial, frame = slots.trial[lane], slots.frame[lane]
    _read_voltages(plan, bank, lane, results.voltage[trial, frame])
    for unit in range(results.rotor_rad.shape[2]):
        results.rotor_rad[trial, frame, unit] = bank.states[unit, lane]
    slots.frame[lane] += 1


@routine
def _measure_spread(units: int, bank: Bank, slots: Slots) -> None:
    for unit in range(units):
        store(bank.probe, unit, load(bank.states, unit) - load(slots.resting, unit))
    for kind, (rows, first) in enumerate(((bank.states, 0), (bank.states, units), (bank.probe, 0))):
        low = high = total = load(rows, first)
        for unit in range(1, units):
            value = load(rows, first + unit)
            low, high, total = minimum(low, value), maximum(high, value), total + value
        store(slots.spreads, kind, high - low + 0 * total)  # minimum and maximum would drop a NaN


@routine
def _has_calmed(plan: Plan, slots: Slots, lane: int) -> bool:
    """True after a lap in which a small swing clearly decayed, and every rotor was back near its start.

    The last test keeps running a grid that a trip has left without an equilibrium, and that drifts apart slowly.
    """
    watch = slots.watch[lane]
    watch.swing = max(watch.swing, slots.spreads[1, lane] * plan.system.rad_per_s)
    watch.strayed = max(watch.strayed, slots.spreads[2, lane])
    if slots.time_s[lane] < watch.lap_ends_s:
        return False
    calm = watch.swing < min(_CALM_RAD_PER_S, _CALM_DECAY * watch.last_swing) and watch.strayed < _CALM_RAD
    watch.last_swing, watch.swing, watch.strayed = watch.swing, 0.0, 0.0
    watch.lap_ends_s += _LAP_S
    return calm


@compiler([_PACKAGE / "lanes.py", *_PACKAGE.glob("devices/*.py"), *_PACKAGE.glob("fast/*.py")], nogil=True, _nrt=False)
def run_queue(plan: Plan, points: Points, queue: Queue, bank: Bank, slots: Slots, results: Results) -> None:
    taken, busy = 0, True
    while busy:
        busy = False
        _measure_spread(len(plan.system.machines), bank, slots)
        if results.voltage.size:
            solve_network(plan.system.machines, plan.system.pattern, bank.states, bank, 0)
        for lane in range(LANES):
            trial, now = slots.trial[lane], slots.time_s[lane] + _SOON_S
            bank.step_s[0, lane] = 0.0
            if trial < 0:
                if taken < len(queue.point):
                    slots.trial[lane], taken, busy = taken, taken + 1, True
                    _begin(points, queue.point[slots.trial[lane]], bank, slots, lane)
                    _switch(plan, points, queue, bank, slots, lane)
                continue

            busy, cleared_s, spread = True, queue.duration_s[trial], slots.spreads[0, lane]
            end_s, next_s = cleared_s + plan.horizon_s, np.inf
            if now <= end_s + 2 * _SOON_S and not spread <= results.spread_rad[trial]:
                results.spread_rad[trial] = spread
            watch = slots.watch[lane]
            if slots.switched[lane]:
                _read_voltages(plan, bank, lane, results.switching[trial, 2 * slots.cleared[lane]])
                slots.switched[lane] = False
            if not slots.cleared[lane] and now >= cleared_s:
                _read_voltages(plan, bank, lane, results.switching[trial, 1])
                slots.cleared[lane], watch.lap_ends_s = True, now + _LAP_S
                watch.swing = watch.last_swing = 0.0
                _switch(plan, points, queue, bank, slots, lane)
                if results.voltage.size:
                    continue  # it sits this step out, until its new voltages are known
            if slots.frame[lane] < queue.frames[trial]:
                next_s = queue.first_frame_s[trial] + slots.frame[lane] * plan.frame_s
                if now >= next_s:
                    _take_frame(plan, bank, slots, lane, results)
                    next_s += plan.frame_s
            if plan.stop_when_calm and slots.cleared[lane] and _has_calmed(plan, slots, lane):
                end_s = now
            if (now < end_s or not slots.cleared[lane]) and results.spread_rad[trial] <= plan.limit_rad:
                next_s = min(next_s, end_s)
            elif slots.frame[lane] == queue.frames[trial]:
                slots.trial[lane] = -1
                continue
            if not slots.cleared[lane]:
                next_s = min(next_s, cleared_s)
            step_s = min(plan.step_s, next_s - slots.time_s[lane])
            bank.step_s[0, lane] = step_s
            slots.time_s[lane] += step_s
        advance(plan.system, bank)
