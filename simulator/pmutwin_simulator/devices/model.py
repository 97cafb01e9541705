"""What the engine asks of a device model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pmutwin_simulator.lanes import Value

Constants = Any
"""A device's constants by name: a record in compiled code, and a namespace outside it."""
States = tuple[Value, ...]


@dataclass(frozen=True)
class Model:
    """`prepare` turns the case's `parameters` into the constants that the equations read.

    One of them must be `fastest_s`, the device's shortest time constant, which bounds the step.
    """

    name: str
    parameters: tuple[str, ...]
    states: int
    prepare: Callable[[Constants], dict[str, float]]


@dataclass(frozen=True)
class Machine(Model):
    """A voltage behind the impedance `ra + j x_source`. The engine owns the swing equation.

    - `start(p, voltage, current)` gives the rotor angle, the states and the field voltage at rest.
    - `source(p, states)` gives that voltage's d and q parts.
    - `rates(p, states, i_d, i_q, field)` gives the states' derivatives.
    """

    start: Callable[[Constants, Value, Value], tuple[Value, States, Value]]
    source: Callable[[Constants, States], tuple[Value, Value]]
    rates: Callable[[Constants, States, Value, Value, Value], States]


@dataclass(frozen=True)
class Control(Model):
    """Drives a machine's field or torque. Its setting is a reference, a lower limit and an upper limit.

    - `start(p, output, v_terminal)` gives the states and the setting that hold that output at rest.
    - `rates(p, states, setting, v_terminal, slip)` gives the output and the states' derivatives.
    """

    drives: Literal["field", "torque"]
    start: Callable[[Constants, Value, Value], tuple[States, States]]
    rates: Callable[[Constants, States, States, Value, Value], tuple[Value, States]]
