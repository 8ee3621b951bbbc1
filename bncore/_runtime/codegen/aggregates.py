"""Arrays and slices as values of LLVM's language. numba puts each through memory, at ten times the instructions."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir
from numba.cpython import slicing

WORD = ir.IntType(64)
ZERO, ONE, ENDLESS = WORD(0), WORD(1), WORD(2**63 - 1)
OWNER, PARENT, ITEMS, ITEM_SIZE, DATA, SHAPE, STRIDES = range(7)  # the fields of an array


class Span(NamedTuple):
    """A slice without a step. Its bounds may be negative, or past the end."""

    start: Any
    stop: Any


def field(builder: Any, aggregate: Any, *path: int) -> Any:
    """A part of an aggregate. One that was put there in plain sight needs no instruction."""
    earlier = aggregate
    while isinstance(earlier, ir.InsertValue):
        place = tuple(earlier.indices)
        if place == path:
            return earlier.value
        if place[: len(path)] == path[: len(place)]:  # one holds the other
            break
        earlier = earlier.aggregate
    return builder.extract_value(aggregate, list(path))


def reshaped(builder: Any, array: Any, data: Any, shape: Sequence[Any], item_bytes: int) -> Any:
    """The array with other data, in C order. It keeps its owner."""
    item_size = WORD(item_bytes)
    array = builder.insert_value(builder.insert_value(array, item_size, [ITEM_SIZE]), data, [DATA])
    items = ONE
    for axis, length in reversed(list(enumerate(shape))):
        array = builder.insert_value(array, length, [SHAPE, axis])
        array = builder.insert_value(array, _times(builder, items, item_size), [STRIDES, axis])
        items = _times(builder, items, length)
    return builder.insert_value(array, items, [ITEMS])


def locate(builder: Any, array: Any, axes: int, places: Sequence[tuple[Any, bool] | Span]) -> tuple[Any, list[Any]]:
    """The address and shape of a part of a C-ordered array.

    Each of the first axes has an index, with whether that is signed. The last of those may have a `Span` instead.
    """
    offset, shape = ZERO, []
    for axis in range(axes):
        length = field(builder, array, SHAPE, axis)
        offset = _times(builder, offset, length)
        if axis >= len(places):
            shape.append(length)
            continue
        place = places[axis]
        if isinstance(place, Span):
            index, stop = (_clamped(builder, bound, length) for bound in place)
            shape.append(stop if index is ZERO else _larger(builder, builder.sub(stop, index), ZERO))
        else:
            index = _from_start(builder, place[0], length) if place[1] else place[0]
        offset = index if offset is ZERO else builder.add(offset, index)
    data = field(builder, array, DATA)
    return data if offset is ZERO else builder.gep(data, [offset]), shape


def _times(builder: Any, a: Any, b: Any) -> Any:
    return a if a is ZERO else b if a is ONE else builder.mul(a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.icmp_signed(">", a, b), a, b)


def _from_start(builder: Any, index: Any, length: Any) -> Any:
    """A negative index counts from the end."""
    if isinstance(index, ir.Constant) and isinstance(index.constant, int) and index.constant >= 0:
        return index
    return slicing.fix_index(builder, index, length)


def _clamped(builder: Any, bound: Any, length: Any) -> Any:
    if bound is ZERO or bound is ENDLESS:
        return bound if bound is ZERO else length
    index = _larger(builder, _from_start(builder, bound, length), ZERO)
    return builder.select(builder.icmp_signed("<", index, length), index, length)
