"""A Numba type that holds one float32 for each of `LANES` scenarios.

Arithmetic on it compiles to vector instructions, so device equations are written once, as for a single
scenario, and never depend on LLVM choosing to vectorise a loop. Every lane runs the same instructions,
which is why a result does not depend on its lane. The plain functions here also work on NumPy arrays.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

LANES = 16
Value = Any
"""One quantity for many scenarios: a vector of lanes in compiled code, and an array outside it."""

# These functions allocate nothing, and counting references to their arrays would cost more than the maths.
routine = register_jitable(_nrt=False)

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSE = ("contract",)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_VECTOR, None), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))


def _define(function: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    """Teaches Numba `function` for any mix of lanes and scalars that starts or ends with lanes."""

    def result(*kinds: Any) -> Any:
        return _lanes if _lanes in kinds and all(k == _lanes or k in types.number_domain for k in kinds) else None

    # Numba reads the arity from the typer's own signature.
    typers = [lambda a: result(a), lambda a, b: result(a, b), lambda a, b, c: result(a, b, c)]
    type_callable(function)(lambda context: typers[arity - 1])

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pairs = zip(arguments, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair) for pair in pairs))

    lower_builtin(function, *[_Lanes] * arity)(lower)
    if arity == 2:
        lower_builtin(function, _Lanes, types.Number)(lower)
        lower_builtin(function, types.Number, _Lanes)(lower)


def _llvm(name: str) -> Callable[..., Any]:
    def emit(builder: Any, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32"), [value])

    return emit


def sqrt(a: Value) -> Value:
    return np.sqrt(a)


def rint(a: Value) -> Value:
    return np.rint(a)


def minimum(a: Value, b: Value) -> Value:
    return np.minimum(a, b)


def maximum(a: Value, b: Value) -> Value:
    return np.maximum(a, b)


def if_positive(test: Value, then: Value, otherwise: Value) -> Value:
    return np.where(test > 0, then, otherwise)


_define(operator.add, 2, lambda ir_, a, b: ir_.fadd(a, b, flags=_FUSE))
_define(operator.sub, 2, lambda ir_, a, b: ir_.fsub(a, b, flags=_FUSE))
_define(operator.mul, 2, lambda ir_, a, b: ir_.fmul(a, b, flags=_FUSE))
_define(operator.truediv, 2, lambda ir_, a, b: ir_.fdiv(a, b))
_define(operator.neg, 1, lambda ir_, a: ir_.fneg(a))
_define(sqrt, 1, _llvm("sqrt"))
_define(rint, 1, _llvm("rint"))
_define(minimum, 2, lambda ir_, a, b: ir_.select(ir_.fcmp_ordered("<", a, b), a, b))
_define(maximum, 2, lambda ir_, a, b: ir_.select(ir_.fcmp_ordered(">", a, b), a, b))
_define(if_positive, 3, lambda ir_, t, a, b: ir_.select(ir_.fcmp_ordered(">", t, _VECTOR(None)), a, b))


@register_jitable(forceinline=True)
def sin_cos(angle_rad: Value) -> tuple[Value, Value]:
    """Taylor series of the half angle, good to float32; the maths library has no vector form."""
    turns = angle_rad * (0.5 / np.pi)
    half = (turns - rint(turns)) * np.pi
    q = half * half
    sin = half * (1 - q * (1 / 6 - q * (1 / 120 - q * (1 / 5040 - q * (1 / 362880 - q * (1 / 39916800))))))
    cos = 1 - q * (1 / 2 - q * (1 / 24 - q * (1 / 720 - q * (1 / 40320 - q * (1 / 3628800 - q * (1 / 479001600))))))
    return 2 * sin * cos, 1 - 2 * sin * sin


def table(rows: int) -> np.ndarray:
    """Zeroed (rows, LANES) storage. It starts on a cache line, so that no vector straddles two."""
    raw = np.zeros((rows + 1) * LANES, np.float32)
    skip = -raw.ctypes.data % 64 // raw.itemsize
    return raw[skip : skip + rows * LANES].reshape(rows, LANES)


def _row_pointer(context: Any, builder: Any, signature: Any, arguments: Any, extra: int = 0) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    row = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [builder.add(row, row.type(extra))])


@intrinsic
def load(typing: Any, rows: Any, row: Any) -> Any:
    """`rows[row]`, for a `table`."""
    return _lanes(rows, row), lambda *at: at[1].load(_row_pointer(*at), align=4)


@intrinsic(prefer_literal=True)
def load_many(typing: Any, rows: Any, row: Any, count: Any) -> Any:
    """`tuple(rows[row : row + count])`, for a constant count."""
    kind = types.UniTuple(_lanes, count.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            builder.load(_row_pointer(context, builder, signature, arguments, k), align=4) for k in range(kind.count)
        ]
        return context.make_tuple(builder, kind, values)

    return kind(rows, row, count), emit


@intrinsic
def store(typing: Any, rows: Any, row: Any, value: Any) -> Any:
    """`rows[row] = value`. A tuple fills the rows from there on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vectors = [arguments[2]] if value == _lanes else cgutils.unpack_tuple(builder, arguments[2])
        for k, vector in enumerate(vectors):
            builder.store(vector, _row_pointer(context, builder, signature, arguments, k), align=4)

    return types.void(rows, row, value), emit
