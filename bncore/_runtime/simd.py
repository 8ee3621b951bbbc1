"""The few machine operations that numba does not offer. LLVM fits their 512-bit vectors to any processor.

Bit sets are given by address, and are a whole number of vectors long.
"""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import zip_longest
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from bncore._runtime.structs import address

intrinsic: Any = extending.intrinsic  # kernels call these without the first argument

WORD = ir.IntType(64)
VECTOR = ir.VectorType(WORD, 8)
VECTOR_BYTES = 64
SHORT = ir.IntType(16)
SHORT_SET = ir.VectorType(SHORT, 16)
SHORT_SET_BYTES = 32
COMPARED = 8  # numbers at once, by `first_above`
FEW_COMPARED = 4
PART = SHORT_SET_BYTES  # counts that `count_bits` writes at a time
GROUP = 16  # sets that are added at a time
MOST_GROUPS = 15  # whose sums still fit a byte
PLACES_IN_BYTE = SHORT_SET_BYTES * np.array(
    [sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.uint8
)
"""For each byte, the places of its set bits and then the others, as offsets among short sets."""


def aligned_bytes(size: int) -> np.ndarray:
    """Uninitialised bytes that start on a cache line."""
    spare = np.empty(size + VECTOR_BYTES, np.uint8)
    skip = -address(spare) % VECTOR_BYTES
    return spare[skip : skip + size]


def _on_words(arity: int, emit: Callable[..., Any]) -> tuple[Any, Any]:
    return types.int64(*[types.int64] * arity), lambda context, builder, signature, words: emit(builder, *words)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _vector(builder: Any, start: Any, index: Any) -> Any:
    return builder.gep(builder.inttoptr(start, VECTOR.as_pointer()), [index])


def _repeated(builder: Any, word: Any, kind: Any) -> Any:
    first = builder.insert_element(kind(None), builder.trunc(word, kind.element), WORD(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), kind.count)(None))


def _tally(builder: Any, total: Any, bits: Any) -> None:
    builder.store(builder.add(builder.load(total), _call(builder, "llvm.ctpop.v8i64", VECTOR, bits)), total)


@intrinsic
def popcount(context: Any, word: Any) -> Any:
    """The number of set bits."""
    return _on_words(1, lambda builder, word: builder.ctpop(word))


@intrinsic
def lowest_bit(context: Any, word: Any) -> Any:
    """The position of the lowest set bit."""
    return _on_words(1, lambda builder, word: builder.cttz(word, cgutils.false_bit))


@intrinsic
def pointer(context: Any, start: Any, dtype: Any) -> Any:
    """An address as a pointer to `dtype`, to be indexed like an array."""
    kind = types.CPointer(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return kind(types.int64, dtype), emit


@intrinsic
def take_ticket(context: Any, start: Any) -> Any:
    """Add 1 to the word at `start`, and give what it was. No two threads get the same."""

    def emit(builder: Any, start: Any) -> Any:
        return builder.atomic_rmw("add", builder.inttoptr(start, WORD.as_pointer()), WORD(1), "monotonic")

    return _on_words(1, emit)


@intrinsic
def prefetch(context: Any, start: Any) -> Any:
    """Begin to fetch the memory at `start` into the cache, without waiting for it."""

    def emit(builder: Any, start: Any) -> Any:
        reading, keeping, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        place = builder.inttoptr(start, cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, reading, keeping, data)
        return start

    return _on_words(1, emit)


@intrinsic
def matches(context: Any, start: Any, code: Any) -> Any:
    """A word whose bit i says whether byte i of the 64 at `start` is `code`."""

    def emit(builder: Any, start: Any, code: Any) -> Any:
        kind = ir.VectorType(ir.IntType(8), 64)
        codes = builder.load(builder.inttoptr(start, kind.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_signed("==", codes, _repeated(builder, code, kind)), WORD)

    return _on_words(2, emit)


@intrinsic
def above_one(context: Any, start: Any) -> Any:
    """A word whose bit i says whether number i of the 64 int32s at `start` is above 1."""

    def emit(builder: Any, start: Any) -> Any:
        kind = ir.VectorType(ir.IntType(32), 64)
        counts = builder.load(builder.inttoptr(start, kind.as_pointer()), align=4)
        return builder.bitcast(builder.icmp_signed(">", counts, kind([1] * 64)), WORD)

    return _on_words(1, emit)


@intrinsic
def first_above(context: Any, start: Any, value: Any) -> Any:
    """The place of the first of the COMPARED uint32s at `start` that is above `value`.

    There must be one, and neither it nor those before it may be above 2³¹.
    """

    def emit(builder: Any, start: Any, value: Any) -> Any:
        kind = ir.VectorType(ir.IntType(32), COMPARED)
        numbers = builder.load(builder.inttoptr(start, kind.as_pointer()), align=4)
        flags = builder.icmp_signed("<", builder.sub(_repeated(builder, value, kind), numbers), kind(None))
        return builder.cttz(builder.zext(builder.bitcast(flags, ir.IntType(COMPARED)), WORD), cgutils.true_bit)

    return _on_words(2, emit)


@intrinsic
def eight_first_above(context: Any, table: Any, starts: Any, values: Any, places: Any) -> Any:
    """As `first_above` for eight `values`, each among the FEW_COMPARED numbers from its start in the `table`.

    The answers go to `places`. All four are addresses of uint32s.
    """

    def emit(builder: Any, table: Any, starts: Any, values: Any, places: Any) -> Any:
        number = ir.IntType(32)
        four, eight = ir.VectorType(number, FEW_COMPARED), ir.VectorType(number, 8)
        table, starts = (builder.inttoptr(start, number.as_pointer()) for start in (table, starts))
        firsts = [builder.zext(builder.load(builder.gep(starts, [WORD(i)])), WORD) for i in range(8)]
        runs = [builder.load(builder.bitcast(builder.gep(table, [at]), four.as_pointer()), align=4) for at in firsts]
        parts = [builder.shuffle_vector(runs[i], runs[i + 4], eight(list(range(8)))) for i in range(4)]
        halves = eight([0, 8, 1, 9, 4, 12, 5, 13]), eight([2, 10, 3, 11, 6, 14, 7, 15])
        for _ in range(2):  # a transposition, in which no number leaves its half of a vector
            parts = [builder.shuffle_vector(parts[i], parts[i + 2], half) for i in range(2) for half in halves]
        values = builder.load(builder.inttoptr(values, eight.as_pointer()), align=4)
        found, place = eight(None), eight([FEW_COMPARED - 1] * 8)
        for part in parts[:-1]:
            found = builder.or_(found, builder.ashr(builder.sub(values, part), eight([31] * 8)))  # −1 once it is
            place = builder.add(place, found)
        builder.store(place, builder.inttoptr(places, eight.as_pointer()), align=4)
        return places

    return _on_words(4, emit)


@intrinsic
def intersect(context: Any, target: Any, a: Any, b: Any, size: Any) -> Any:
    """Write a ∩ b, each of `size` bytes, to `target`, and count its members."""

    def emit(builder: Any, target: Any, a: Any, b: Any, size: Any) -> Any:
        total = cgutils.alloca_once_value(builder, VECTOR(None))
        with cgutils.for_range(builder, builder.udiv(size, WORD(VECTOR_BYTES))) as loop:
            both = builder.and_(*(builder.load(_vector(builder, start, loop.index)) for start in (a, b)))
            builder.store(both, _vector(builder, target, loop.index))
            _tally(builder, total, both)
        return _call(builder, "llvm.vector.reduce.add.v8i64", WORD, builder.load(total))

    return _on_words(4, emit)


@intrinsic
def four_overlaps(context: Any, four: Any, other: Any, size: Any) -> Any:
    """How many members `other` shares with each of four sets of `size` bytes, as four 16-bit fields.

    `four` is the address of their four addresses.
    """

    def emit(builder: Any, four: Any, other: Any, size: Any) -> Any:
        totals = [cgutils.alloca_once_value(builder, VECTOR(None)) for _ in range(4)]
        starts = [builder.load(builder.gep(builder.inttoptr(four, WORD.as_pointer()), [WORD(i)])) for i in range(4)]
        with cgutils.for_range(builder, builder.udiv(size, WORD(VECTOR_BYTES))) as loop:
            shared = builder.load(_vector(builder, other, loop.index))
            for start, total in zip(starts, totals, strict=True):
                _tally(builder, total, builder.and_(shared, builder.load(_vector(builder, start, loop.index))))
        packed = VECTOR(None)
        for i, total in enumerate(totals):
            packed = builder.or_(packed, builder.shl(builder.load(total), VECTOR([16 * i] * 8)))
        return _call(builder, "llvm.vector.reduce.add.v8i64", WORD, packed)

    return _on_words(3, emit)


@intrinsic
def list_bits(context: Any, word: Any, first: Any, target: Any, places: Any) -> Any:
    """List the short sets that the word's bits stand for, from offset `first` on.

    Their offsets go to `target`, as uint32, and up to eight more are overwritten. `places` is PLACES_IN_BYTE's address.
    """

    def emit(builder: Any, word: Any, first: Any, target: Any, places: Any) -> Any:
        kind, narrow = ir.VectorType(ir.IntType(32), 8), ir.VectorType(ir.IntType(8), 8)
        firsts, places = _repeated(builder, first, kind), builder.inttoptr(places, narrow.as_pointer())
        for shift in range(0, 64, 8):
            byte = builder.and_(builder.lshr(word, WORD(shift)), WORD(255))
            offsets = builder.add(builder.zext(builder.load(builder.gep(places, [byte]), align=1), kind), firsts)
            builder.store(offsets, builder.inttoptr(target, kind.as_pointer()), align=4)
            target = builder.add(target, builder.shl(builder.ctpop(byte), WORD(2)))
            firsts = builder.add(firsts, kind([8 * SHORT_SET_BYTES] * 8))
        return target

    return _on_words(4, emit)


@intrinsic
def count_bits(context: Any, sets: Any, listed: Any, groups: Any, counts: Any, width: Any, is_adding: Any) -> Any:
    """Write or add to each int32 of `counts` how many of the `listed` sets of 256 bits have that bit.

    `listed` holds their offsets in bytes from `sets`, as uint32, in at most MOST_GROUPS `groups` of GROUP.
    Only the first `width` counts are wanted, and the rest of their last PART.
    """

    def emit(builder: Any, sets: Any, listed: Any, groups: Any, counts: Any, width: Any, is_adding: Any) -> Any:
        sets, listed = builder.inttoptr(sets, cgutils.voidptr_t), builder.inttoptr(listed, ir.IntType(32).as_pointer())
        digits = [cgutils.alloca_once_value(builder, SHORT_SET(None)) for _ in range(8)]  # the ones, twos and so on
        with cgutils.for_range(builder, groups) as loop:
            numbers = builder.gep(listed, [builder.mul(loop.index, WORD(GROUP))])
            members = (builder.zext(builder.load(builder.gep(numbers, [WORD(i)])), WORD) for i in range(GROUP))
            carries = [builder.load(builder.bitcast(builder.gep(sets, [at]), SHORT_SET.as_pointer())) for at in members]
            for digit in digits:
                carries = _add_to_digit(builder, digit, carries)
        wide = ir.VectorType(ir.IntType(32), PART)
        parts = _interleaved(builder, _as_bytes(builder, [builder.load(digit) for digit in digits]))
        targets = [builder.gep(builder.inttoptr(counts, wide.as_pointer()), [WORD(i)]) for i in range(len(parts))]
        with builder.if_else(builder.icmp_signed("!=", is_adding, WORD(0))) as branches:
            for branch, adds in zip(branches, (True, False), strict=True):
                with branch, ExitStack() as nested:
                    for i, (part, target) in enumerate(zip(parts, targets, strict=True)):
                        nested.enter_context(builder.if_then(builder.icmp_signed(">", width, WORD(i * PART))))
                        found = builder.zext(part, wide)
                        builder.store(builder.add(builder.load(target, align=4), found) if adds else found, target, 4)
        return groups

    return _on_words(6, emit)


def _add_to_digit(builder: Any, digit: Any, addends: list[Any]) -> list[Any]:
    """Add sets to one binary digit of every bit's sum, two at a time, and give what is carried (Harley and Seal)."""
    total, carries = builder.load(digit), []
    for a, b in zip_longest(addends[::2], addends[1::2], fillvalue=SHORT_SET(None)):
        odd = builder.xor(a, b)
        carries.append(builder.or_(builder.and_(a, b), builder.and_(odd, total)))
        total = builder.xor(odd, total)
    builder.store(total, digit)
    return carries


def _as_bytes(builder: Any, digits: list[Any]) -> list[Any]:
    """Eight binary digits as eight vectors of bytes: byte j of the i-th is the number at bit 8j + i."""
    fields = [[digit] for digit in digits]
    for width, mask in (1, 0x5555), (2, 0x3333), (4, 0x0F0F):
        shift, even = SHORT_SET([width] * SHORT_SET.count), SHORT_SET([mask] * SHORT_SET.count)
        joined = []
        for lows, highs in zip(fields[::2], fields[1::2], strict=True):
            pairs = list(zip(lows, highs, strict=True))
            swaps = [builder.and_(builder.xor(builder.lshr(low, shift), high), even) for low, high in pairs]
            evens = [builder.xor(low, builder.shl(swap, shift)) for low, swap in zip(lows, swaps, strict=True)]
            joined.append(evens + [builder.xor(high, swap) for high, swap in zip(highs, swaps, strict=True)])
        fields = joined
    return fields[0]


def _interleaved(builder: Any, vectors: list[Any]) -> list[Any]:
    """The first byte of each of eight vectors, then the second of each, and so on, again as eight vectors."""
    size = SHORT_SET_BYTES
    parts = [builder.bitcast(vector, ir.VectorType(ir.IntType(8), size)) for vector in vectors]
    zipped = [place for i in range(size) for place in (i, size + i)]
    halves = [ir.VectorType(ir.IntType(32), size)(half) for half in (zipped[:size], zipped[size:])]
    for _ in range(3):
        parts = [builder.shuffle_vector(parts[i], parts[i + 4], half) for i in range(4) for half in halves]
    return parts
