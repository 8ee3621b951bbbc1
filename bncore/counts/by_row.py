"""Tables for very many Ys in one pass.

Each row is stored as a set of bits, one for each state that it has. Adding up the rows of one cell of Z and X, bit by
bit, gives that cell's count for every state of every Y, 256 states at a time. So the work does not grow with the cells.
"""

import numpy as np

from bncore._runtime.arrays import argmax
from bncore._runtime.compiler import leaf
from bncore._runtime.simd import (
    GROUP,
    MOST_GROUPS,
    PART,
    PLACES_IN_BYTE,
    SHORT_SET_BYTES,
    aligned_bytes,
    count_bits,
    list_bits,
    lowest_bit,
    pointer,
    popcount,
)
from bncore._runtime.structs import Struct
from bncore.counts.by_state import PLACE, START, CellSets, split_rows
from bncore.counts.histograms import COPIES, fill_keys
from bncore.counts.packing import PANEL
from bncore.counts.rows import Rows

MOST_COUNTS = 1 << 18  # cells times states
MOST_CELLS = MOST_COUNTS // PANEL
NO_CELL = -1
SPARSE_ROWS = 32  # a cell with under one row in so many seldom has more than FEW_BITS in a word
FEW_BITS = 4
# These four are about nanoseconds.
SORTING_COST = 1.3  # for each row, to list it by its cell
SET_COST = 0.048  # for each row and cell, to list them from bit sets instead
ROW_COST = 0.45  # for each row in each panel
CELL_COST = 20  # for each cell in each panel
SUBTRACTING_ROWS = 25  # to count so many rows takes as long as to subtract one cell


class CellLists(Struct):
    """One thread's space to list a block's rows by cell."""

    keys: np.ndarray
    listed: np.ndarray  # offsets in a panel, cell after cell, each filled up to whole groups with the empty row
    starts: np.ndarray
    ends: np.ndarray  # [copy, cell]

    def __init__(self, rows: Rows) -> None:
        length = rows.panels.shape[2]
        super().__init__(
            keys=aligned_bytes(2 * length).view(np.uint16),
            listed=np.empty(length + GROUP * (MOST_CELLS + 1), np.uint32),
            starts=np.empty(MOST_CELLS + 1, np.uint32),
            ends=np.empty(COPIES * MOST_CELLS, np.uint32),
        )


def cost_among_many(rows: Rows) -> float:
    """As `rows.table_cost`, for one table when there is one for every column."""
    if not rows.panels.size:
        return rows.table_cost
    return min(rows.table_cost, rows.length * (SORTING_COST + ROW_COST * rows.panels.shape[1]) / len(rows.codes))


@leaf
def _in_whole_parts(bits: int) -> int:
    return (bits + PART - 1) // PART * PART


@leaf
def counts_per_cell(bits: int) -> int:
    """How far apart the cells' counts lie. A little more than their parts, or they would share their cache lines."""
    return _in_whole_parts(bits) + 16


@leaf
def _is_listed_from_sets(rows: Rows, variables: np.ndarray, cells: float) -> bool:
    has_sets = True
    for variable in variables:
        has_sets &= rows.first_set[variable] >= 0
    return has_sets and cells * SET_COST <= SORTING_COST and cells <= rows.bit_budget


@leaf
def cost_by_row(rows: Rows, variables: np.ndarray, cells: float, bits: int) -> float:
    """About how many nanoseconds `count_by_row` takes; infinite where it cannot serve."""
    panels = (bits + PANEL - 1) // PANEL  # to reckon the room in whole panels also keeps the cells under MOST_CELLS
    if not rows.has_panels or not bits or cells * counts_per_cell(panels * PANEL) > MOST_COUNTS:
        return np.inf
    listing = cells * SET_COST if _is_listed_from_sets(rows, variables, cells) else SORTING_COST
    return rows.length * (listing + ROW_COST * panels) + CELL_COST * cells * panels * (len(rows.panels) + 1)


@leaf
def count_by_row(
    lists: CellLists,
    space: CellSets,
    rows: Rows,
    variables: np.ndarray,
    bits: int,
    totals: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Count the rows in each cell of `variables` into `totals`, and their first so many `bits` into `counts`.

    `totals` starts as zeros, and `counts` is [cell, bit]. A cell with many of the rows is not counted: it has all that
    the others leave.
    """
    step, starts, listed = counts_per_cell(bits), lists.starts, np.int64(lists.listed.ctypes.data)
    is_from_sets = _is_listed_from_sets(rows, variables, float(len(totals)))
    left_out = NO_CELL
    for block in range(len(rows.panels)):
        live = 0
        if is_from_sets:
            sets = np.int64(rows.bits.ctypes.data) + block * rows.bits.strides[0]
            live = split_rows(space, rows, variables, sets, totals)
        else:
            _sort_by_cell(lists, rows, variables, block * (rows.panels.shape[2] - 1), totals)
        if block == 0:
            fullest = argmax(totals)
            left_out = fullest if totals[fullest] * len(rows.panels) > SUBTRACTING_ROWS * len(totals) else NO_CELL
        if is_from_sets:
            occupied = space.cells[len(variables) & 1]
            occupied[PLACE, live] = NO_CELL
            _list_from_sets(lists, rows, occupied, totals, (block + 1) * rows.panels.shape[2] // SPARSE_ROWS, left_out)
        for panel in range((bits + PANEL - 1) // PANEL):
            sets = np.int64(rows.panels.ctypes.data) + block * rows.panels.strides[0] + panel * rows.panels.strides[1]
            target = np.int64(counts.ctypes.data) + counts.itemsize * panel * PANEL
            cell = first = 0
            while cell < len(totals):  # one loop for cells and their parts, or LLVM would read counts to overwrite them
                end, is_adding = int(np.int64(starts[cell + 1])), block > 0 or first > starts[cell]
                groups = 0 if cell == left_out else min((end - first) // GROUP, MOST_GROUPS)
                if groups or not is_adding:
                    own = target + counts.itemsize * cell * step
                    count_bits(sets, listed + 4 * first, groups, own, bits - panel * PANEL, is_adding)
                first = first + GROUP * groups if groups else end
                cell += first == end
    if left_out != NO_CELL:
        _subtract_others(rows, left_out, bits, totals, counts)


@leaf
def _subtract_others(rows: Rows, left_out: int, bits: int, totals: np.ndarray, counts: np.ndarray) -> None:
    step, bit_totals = counts_per_cell(bits), rows.bit_totals
    rest = counts[left_out * step :]
    for cell in range(len(totals)):
        if cell == left_out:
            for bit in range(_in_whole_parts(bits)):
                rest[bit] += bit_totals[bit]
        elif totals[cell]:
            own = counts[cell * step :]
            for bit in range(_in_whole_parts(bits)):
                rest[bit] -= own[bit]


@leaf
def _list_from_sets(
    lists: CellLists, rows: Rows, occupied: np.ndarray, totals: np.ndarray, sparse_below: int, left_out: int
) -> None:
    """List the members of the bit sets that `split_rows` made, whose PLACEs end with NO_CELL."""
    starts, empty_row = lists.starts, rows.panels.shape[2] - 1
    start = done = 0
    for cell in range(len(totals)):
        starts[cell] = start
        if occupied[PLACE, done] == cell:
            if cell != left_out:
                end = _list_set(lists.listed, start, occupied[START, done], empty_row, totals[cell] < sparse_below)
                start = _fill_last_group(lists.listed, start, end, empty_row)
            done += 1
    starts[len(totals)] = start


@leaf
def _list_set(listed: np.ndarray, start: int, members: int, length: int, is_sparse: bool) -> int:
    """List the set of so many bits at the address `members`, from `start` on, and give the list's end."""
    words, end = pointer(members, np.int64), np.uint64(start)
    for place in range(length // 64):
        word, first = words[place], 64 * SHORT_SET_BYTES * place
        count = popcount(word)
        if is_sparse and count <= FEW_BITS:
            for i in range(FEW_BITS):  # to stop after the last would be a branch that no processor can foresee
                listed[end + np.uint64(i)] = first + SHORT_SET_BYTES * lowest_bit(word)
                word &= word - 1
        else:
            list_bits(word, first, np.int64(listed.ctypes.data) + 4 * np.int64(end), PLACES_IN_BYTE.ctypes.data)
        end += np.uint64(count)
    return int(np.int64(end))


@leaf
def _fill_last_group(listed: np.ndarray, start: int, end: int, empty_row: int) -> int:
    """Fill a cell's list up to whole groups, and give its new end."""
    for i in range(GROUP):
        listed[np.uint64(end + i)] = SHORT_SET_BYTES * empty_row
    return start + (end - start + GROUP - 1) // GROUP * GROUP


@leaf
def _sort_by_cell(lists: CellLists, rows: Rows, variables: np.ndarray, first: int, totals: np.ndarray) -> None:
    """A counting sort of the block that starts at row `first`."""
    empty_row = rows.panels.shape[2] - 1
    keys = lists.keys[: min(empty_row, rows.length - first)]
    listed, starts, ends = lists.listed, lists.starts, lists.ends[: COPIES * len(totals)]
    fill_keys(rows, variables, first, keys, COPIES)
    for i in range(len(ends)):
        ends[i] = 0
    for key in keys:
        ends[key] += 1
    start = 0
    for cell in range(len(totals)):
        starts[cell] = end = start
        for copy in range(COPIES):
            at = np.uint64(copy * len(totals) + cell)
            ends[at], end = end, end + ends[at]
        totals[cell] += end - start
        start = _fill_last_group(listed, start, end, empty_row)
    starts[len(totals)] = start
    for row in range(len(keys)):
        key = keys[row]
        place = ends[key]
        listed[place] = SHORT_SET_BYTES * row
        ends[key] = place + 1
