"""Eight floats that kernels treat as one number, so that a formula is worked out for eight settings at once.

Vectors add, subtract, multiply and divide with each other and with numbers. LLVM fits them to any processor, and no
operation is fused or reordered, so every machine gets the same bits.
"""

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

intrinsic: Any = extending.intrinsic  # kernels call these without the first argument

WIDTH = 8
FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
WORDS = ir.VectorType(ir.IntType(64), WIDTH)
MANTISSA_BITS = 52
LOG_SERIES_TERMS = 7  # good to 5e-13

type Vector = Any


class VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__("Vector")


VECTOR = VectorType()


@extending.register_model(VectorType)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, FLOATS)


def _as_vector(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == VECTOR:
        return value
    first = builder.insert_element(FLOATS(None), context.cast(builder, value, kind, types.float64), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))


def _define(operations: tuple[Any, Any], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = [_as_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True)]
        return getattr(builder, instruction)(*operands)

    for operation in operations:
        extending.type_callable(operation)(lambda _: lambda a, b: VECTOR if VECTOR in (a, b) else None)
        for kinds in (VECTOR, VECTOR), (VECTOR, types.Number), (types.Number, VECTOR):
            extending.lower_builtin(operation, *kinds)(emit)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv, operator.itruediv), "fdiv")


def _start(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    if kind.dtype != types.float64 or kind.layout != "C":
        raise TypeError("a vector's array must hold contiguous floats")
    return builder.bitcast(context.make_array(kind)(context, builder, array).data, FLOATS.as_pointer())


@intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Eight copies of a number."""
    return VECTOR(number), lambda context, builder, _, values: _as_vector(context, builder, values[0], number)


@intrinsic
def load(typing: Any, array: Any) -> Any:
    """The first eight floats of an array."""
    return VECTOR(array), lambda context, builder, _, values: builder.load(
        _start(context, builder, array, values[0]), align=8
    )


@intrinsic
def store(typing: Any, array: Any, vector: Any) -> Any:
    """Write a vector over the first eight floats of an array."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[1], _start(context, builder, array, values[0]), align=8)
        return context.get_dummy_value()

    return types.none(array, VECTOR), emit


@intrinsic
def pick(typing: Any, vector: Any, lanes: Any) -> Any:
    """The numbers in these eight lanes. With a constant tuple, that is one instruction."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        picked = FLOATS(None)
        for place, lane in enumerate(cgutils.unpack_tuple(builder, values[1])):
            picked = builder.insert_element(picked, builder.extract_element(values[0], lane), ir.IntType(32)(place))
        return picked

    return VECTOR(VECTOR, types.UniTuple(types.int64, WIDTH)), emit


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of the lanes, by adding one half to the other until one lane is left."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while half := sums.type.count // 2:
            places = (ir.VectorType(ir.IntType(32), half)(list(range(first, first + half))) for first in (0, half))
            sums = builder.fadd(*(builder.shuffle_vector(sums, sums, lanes) for lanes in places))
        return builder.extract_element(sums, ir.IntType(32)(0))

    return types.float64(VECTOR), emit


@intrinsic
def if_above(typing: Any, a: Any, b: Any, value: Any, other: Any) -> Any:
    """`value` in the lanes where `a` is above `b`, and `other` in the rest."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, value, other = (_as_vector(context, builder, *pair) for pair in zip(values, signature.args, strict=True))
        return builder.select(builder.fcmp_ordered(">", a, b), value, other)

    return VECTOR(a, b, value, other), emit


@intrinsic
def any_positive(typing: Any, vector: Any) -> Any:
    """Whether some lane is above 0."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_ordered(">", values[0], FLOATS(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(VECTOR), emit


@intrinsic
def sqrt(typing: Any, vector: Any) -> Any:
    """Square roots."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        root = cgutils.get_or_insert_function(builder.module, ir.FunctionType(FLOATS, [FLOATS]), "llvm.sqrt.v8f64")
        return builder.call(root, values)

    return VECTOR(VECTOR), emit


@intrinsic
def log(typing: Any, vector: Any) -> Any:
    """Natural logarithms of positive, finite numbers.

    With x = m · 2^e and m within a factor √2 of 1, log x = e · log 2 + 2 · (s + s³/3 + …), where s = (m − 1)/(m + 1).
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def floats(number: float) -> Any:
            return FLOATS([number] * WIDTH)

        bits = builder.bitcast(values[0], WORDS)
        shift = WORDS([MANTISSA_BITS] * WIDTH)
        root_half = WORDS([int(np.float64(math.sqrt(0.5)).view(np.int64))] * WIDTH)
        e = builder.ashr(builder.sub(bits, root_half), shift)
        m = builder.bitcast(builder.sub(bits, builder.shl(e, shift)), FLOATS)
        s = builder.fdiv(builder.fsub(m, floats(1.0)), builder.fadd(m, floats(1.0)))
        squared = builder.fmul(s, s)
        series = floats(2 / (2 * LOG_SERIES_TERMS - 1))
        for term in reversed(range(LOG_SERIES_TERMS - 1)):
            series = builder.fadd(builder.fmul(series, squared), floats(2 / (2 * term + 1)))
        exponent = builder.sitofp(builder.trunc(e, ir.VectorType(ir.IntType(32), WIDTH)), FLOATS)
        return builder.fadd(builder.fmul(exponent, floats(math.log(2))), builder.fmul(s, series))

    return VECTOR(VECTOR), emit
