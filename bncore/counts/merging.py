"""Equal rows merged into one. A bit for each cell of the whole table says whether some row falls in it."""

from collections.abc import Callable
from functools import reduce
from operator import iadd, ior
from typing import Any

import numpy as np

from bncore._runtime.arrays import list_members
from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.simd import popcount
from bncore._runtime.structs import Struct, address
from bncore._runtime.threads import thread_map
from bncore.counts.histograms import KEY_BLOCK, fill_keys, take_last_digit
from bncore.counts.packing import has_blank

HEAVY_ROWS = 200_000  # above which the rows are taken in two halves; each has a bit for every cell


def distinct_rows(codes: list[np.ndarray], sizes: np.ndarray) -> tuple[list[np.ndarray], np.ndarray, np.ndarray] | None:
    """The distinct rows' codes, sorted; how often each occurs; and each row's place among them.

    None if fewer than half the rows repeat, or a cell is blank. The table must have fewer than 2³² cells.
    """
    length, cells = len(codes[0]), int(sizes.prod())
    columns = Struct(starts=np.array([address(column) for column in codes]), sizes=sizes)
    group = np.empty(length, np.uint32)
    parts = 2 if length > HEAVY_ROWS else 1

    def on_each_part(work: Callable[[int], np.ndarray]) -> list[np.ndarray]:
        return thread_map(work, range(parts), heavy=parts > 1, brief=True)

    def share(total: int, part: int) -> slice:
        return slice(part * total // parts, (part + 1) * total // parts)

    marked = on_each_part(lambda part: _mark_cells(columns, cells, part * length // parts, group[share(length, part)]))
    if not all(map(len, marked)):
        return None
    occupied = reduce(ior, marked)
    before = np.empty(len(occupied), np.uint32)
    count = _count_before(occupied, before)
    if 2 * count > length:
        return None
    keys, distinct = np.empty(count, np.uint32), [np.empty(count, column.dtype) for column in codes]
    list_members(occupied, keys)

    def decode_and_count(part: int) -> np.ndarray:
        own = share(count, part)
        for size, column in zip(sizes.tolist()[::-1], distinct[::-1], strict=True):
            take_last_digit(keys[own], size, column[own])
        return _rank_keys(occupied, before, count, group[share(length, part)])

    return distinct, reduce(iadd, on_each_part(decode_and_count)), group


@kernel
def _mark_cells(columns: Any, cells: int, start: int, keys: np.ndarray) -> np.ndarray:
    """Fill in the `keys` of the rows from `start` on, and give the bit set of them: empty if there is a blank."""
    occupied, variables = np.zeros(cells // 64 + 1, np.int64), np.arange(len(columns.starts))
    for first in range(0, len(keys), KEY_BLOCK):
        block = keys[first : first + KEY_BLOCK]
        for variable in variables:
            if has_blank(columns, variable, start + first, len(block)):
                return occupied[:0]
        fill_keys(columns, variables, start + first, block, 1)
        for key in block:
            occupied[np.uint32(key >> 6)] |= 1 << (key & 63)
    return occupied


@leaf
def _count_before(occupied: np.ndarray, before: np.ndarray) -> int:
    """Count the members of a bit set: `before` each word, and in all."""
    count = 0
    for word in range(len(occupied)):
        before[word] = count
        count += popcount(occupied[word])
    return count


@kernel
def _rank_keys(occupied: np.ndarray, before: np.ndarray, count: int, keys: np.ndarray) -> np.ndarray:
    """Replace each key by its rank among the `count` occupied cells, and give how often each rank occurs."""
    for i in range(len(keys)):
        word = np.uint32(keys[i] >> 6)
        keys[i] = before[word] + popcount(occupied[word] & ((1 << (keys[i] & 63)) - 1))
    weights = np.zeros(count, np.int32)
    for rank in keys:
        weights[rank] += 1
    return weights
