"""Tables for very many Ys in one pass.

Each row is stored as a set of bits, one for each state that it has. Adding up the rows of one cell of Z and X, bit by
bit, gives that cell's count for every state of every Y, 256 states at a time. So the work does not grow with the cells.
"""

import numpy as np

from bncore._runtime.arrays import argmax
from bncore._runtime.compiler import leaf
from bncore._runtime.simd import GROUP, MOST_GROUPS, count_bits
from bncore._runtime.structs import Struct
from bncore.counts.histograms import COPIES, fill_keys
from bncore.counts.packing import PANEL
from bncore.counts.rows import Rows

MOST_COUNTS = 1 << 18  # cells times states
MOST_CELLS = MOST_COUNTS // PANEL
# About nanoseconds: for each row, to list it by its cell, and then in each panel; and for each cell in each panel.
LISTING_COST, ROW_COST, CELL_COST = 1.4, 0.45, 60


class CellLists(Struct):
    """One thread's space to list a block's rows by cell."""

    keys: np.ndarray
    listed: np.ndarray  # cell after cell, each filled up to whole groups with the empty row
    starts: np.ndarray
    ends: np.ndarray  # [copy, cell]

    def __init__(self, rows: Rows) -> None:
        length = rows.panels.shape[2]
        super().__init__(
            keys=np.empty(length, np.uint16),
            listed=np.empty(length + GROUP * (MOST_CELLS + 1), np.uint16),
            starts=np.empty(MOST_CELLS + 1, np.uint32),
            ends=np.empty(COPIES * MOST_CELLS, np.uint32),
        )


def cost_among_many(rows: Rows) -> float:
    """As `rows.table_cost`, for one table when there is one for every column."""
    if not rows.panels.size:
        return rows.table_cost
    return min(rows.table_cost, rows.length * (LISTING_COST + ROW_COST * rows.panels.shape[1]) / len(rows.codes))


@leaf
def counts_per_cell(panels: int) -> int:
    """How far apart the cells' counts lie. A little more than the panels, or they would share their cache lines."""
    return panels * PANEL + 16


@leaf
def cost_by_row(rows: Rows, cells: float, panels: int) -> float:
    """About how many nanoseconds `count_by_row` takes; infinite where it cannot serve."""
    if not rows.has_panels or not panels or cells * counts_per_cell(panels) > MOST_COUNTS:
        return np.inf
    return rows.length * (LISTING_COST + ROW_COST * panels) + CELL_COST * cells * panels * (len(rows.panels) + 1)


@leaf
def count_by_row(
    lists: CellLists, rows: Rows, variables: np.ndarray, panels: int, totals: np.ndarray, counts: np.ndarray
) -> None:
    """Add the rows in each cell of `variables` to `totals`, and their bits in the first `panels` to `counts`.

    Both start as zeros, and `counts` is [cell, bit]. The fullest cell is not counted: it has all that the others leave.
    """
    blocks, _, room, _ = rows.panels.shape
    step, starts, listed = counts_per_cell(panels), lists.starts, np.int64(lists.listed.ctypes.data)
    fullest = 0
    for block in range(blocks):
        _list_rows(lists, rows, variables, block * (room - 1), totals)
        if block == 0:
            fullest = argmax(totals)
        for panel in range(panels):
            sets = np.int64(rows.panels.ctypes.data) + block * rows.panels.strides[0] + panel * rows.panels.strides[1]
            for cell in range(len(totals)):
                target = np.int64(counts.ctypes.data) + counts.itemsize * (cell * step + panel * PANEL)
                first, end = np.int64(starts[cell]), np.int64(starts[cell + 1])
                while first < end and cell != fullest:
                    groups = min((end - first) // GROUP, MOST_GROUPS)
                    first += GROUP * count_bits(sets, listed + 2 * first, groups, target)
    rest = counts[fullest * step :]
    for cell in range(len(totals)):
        if cell == fullest:
            for bit in range(panels * PANEL):
                rest[bit] += rows.bit_totals[bit]
        elif totals[cell]:
            own = counts[cell * step :]
            for bit in range(panels * PANEL):
                rest[bit] -= own[bit]


@leaf
def _list_rows(lists: CellLists, rows: Rows, variables: np.ndarray, first: int, totals: np.ndarray) -> None:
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
        for i in range(GROUP):
            listed[np.uint64(end + i)] = empty_row
        start += (end - start + GROUP - 1) // GROUP * GROUP
    starts[len(totals)] = start
    for row in range(len(keys)):
        key = keys[row]
        place = ends[key]
        listed[place] = row
        ends[key] = place + 1
