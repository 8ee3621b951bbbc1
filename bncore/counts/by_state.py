"""Small tables from bit sets. A count is the overlap of two sets of rows: a cell of Z and X, and a state of Y."""

import numpy as np

from bncore._runtime.arrays import argmax
from bncore._runtime.compiler import leaf
from bncore._runtime.simd import aligned_bytes, four_overlaps, intersect
from bncore._runtime.structs import Struct
from bncore.counts.rows import Rows

TILE_BYTES = 16_384
SPLIT_COST = 3  # overlaps' worth of work to make one cell's bit set
START, PLACE = range(2)  # of a listed set: its address, and its part of a count's place


class CellSets(Struct):
    """One thread's space for the bit sets of the occupied cells, and for lists of sets."""

    sets: np.ndarray  # two levels of splitting
    cells: np.ndarray  # a list for each level
    states: np.ndarray

    def __init__(self, rows: Rows) -> None:
        room = rows.bit_budget + 4
        super().__init__(
            sets=aligned_bytes(2 * room * rows.bits.shape[2]).reshape(2, -1),
            cells=np.empty((2, 2, room), np.int64),
            states=np.empty((2, rows.bits.shape[1] + 4), np.int64),
        )


@leaf
def count_by_state(
    space: CellSets,
    rows: Rows,
    variables: np.ndarray,
    cells: int,
    ys: np.ndarray,
    starts: np.ndarray,
    batch: np.ndarray,
) -> None:
    """Count into `batch`, which starts as zeros: first the `cells` of `variables`, then each Y's table at its start.

    A table is [state but the last, cell]. A Y whose start is negative is passed over. The fullest cell is not counted:
    it has all that the others leave.
    """
    blocks, _, size = rows.bits.shape
    states, fullest = space.states, 0
    for block in range(blocks):
        sets = np.int64(rows.bits.ctypes.data) + block * rows.bits.strides[0]
        live = split_rows(space, rows, variables, sets, batch)
        if block == 0:
            fullest = argmax(batch[:cells])
        occupied, kept = space.cells[len(variables) & 1], 0
        for i in range(live):
            occupied[START, kept], occupied[PLACE, kept] = occupied[START, i], occupied[PLACE, i]
            kept += occupied[PLACE, i] != fullest
        listed = 0
        for j in range(len(ys)):
            if starts[j] >= 0:
                for state in range(rows.sizes[ys[j]] - 1):
                    number, place = rows.first_set[ys[j]] + state, starts[j] + state * cells
                    states[START, listed], states[PLACE, listed] = sets + number * size, place
                    batch[place + fullest] += rows.set_totals[block, number]
                    listed += 1
        if listed > kept:
            _add_overlaps(states, listed, occupied, kept, size, batch)
        else:
            _add_overlaps(occupied, kept, states, listed, size, batch)
    for i in range(listed):
        counts, others = batch[states[PLACE, i] :], 0
        for cell in range(cells):
            others += counts[cell]
        counts[fullest] -= others - counts[fullest]


@leaf
def split_rows(space: CellSets, rows: Rows, variables: np.ndarray, sets: int, totals: np.ndarray) -> int:
    """List the occupied cells of the block whose `sets` start there, add their rows to `totals`, and count them.

    The list is `space.cells[len(variables) & 1]`, in the cells' order.
    """
    size, live = rows.bits.shape[2], 1
    space.cells[0, START, 0], space.cells[0, PLACE, 0] = sets, 0
    for level in range(len(variables)):
        whole, parts = space.cells[level & 1], space.cells[~level & 1]
        target = np.int64(space.sets.ctypes.data) + (level & 1) * space.sets.strides[0]
        first, radix, made = sets + rows.first_set[variables[level]] * size, rows.sizes[variables[level]], 0
        for i in range(live):
            for state in range(radix):
                members = intersect(target + made * size, whole[START, i], first + state * size, size)
                parts[START, made], parts[PLACE, made] = target + made * size, whole[PLACE, i] * radix + state
                if level == len(variables) - 1:
                    totals[parts[PLACE, made]] += members
                made += members > 0
        live = made
    return live


@leaf
def _add_overlaps(
    many: np.ndarray, length: int, few: np.ndarray, few_length: int, size: int, batch: np.ndarray
) -> None:
    """Of each set in one list with each in the other. A tile of the longer list stays in the first cache meanwhile."""
    tile, starts, places = TILE_BYTES // size // 4 * 4, np.int64(many.ctypes.data), many[PLACE]
    for i in range(length, length + 3):  # sets are taken in fours
        many[START, i] = many[START, 0]
    for low in range(0, length, tile):
        high = low + tile if low + tile < length else length
        for j in range(few_length):
            other, counts = few[START, j], batch[few[PLACE, j] :]
            for i in range(low, high, 4):
                four = four_overlaps(starts + 8 * i, other, size)
                for k in range(4):
                    if i + k < high:
                        counts[np.uint64(places[np.uint64(i + k)])] += (four >> (16 * k)) & 0xFFFF
