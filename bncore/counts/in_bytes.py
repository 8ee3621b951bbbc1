"""One test's table when it has at least twice as many cells as there are rows, and so is mostly empty.

Clearing and reading the empty cells then costs as much as counting. So a cell gets one byte, and only those that
occur are listed, as a sparse table. That is done a few strata at a time, so that threads can share what follows.
"""

import math

import numpy as np

from bncore._runtime.arrays import place_among
from bncore._runtime.compiler import leaf
from bncore._runtime.simd import aligned_bytes, lowest_bit, matches, take_ticket
from bncore._runtime.structs import Struct
from bncore._runtime.threads import lane_count, thread_map
from bncore.counts.contingency import LONG_RUN, Counter, sum_runs
from bncore.counts.histograms import KEY_BLOCK, fill_keys, take_last_digit
from bncore.counts.rows import Rows

LAP = 255  # a byte runs from 1 to this and then starts again, so that 0 still means an empty cell
STRETCH = 64
HEAVY_ROWS = 200_000  # above which threads pay
MOST_LANES = 3  # each has a table of its own, and all fit in the counter's space for sorting
MOST_PARTS = 256
SHARE = 8 * KEY_BLOCK  # rows that a thread takes at a time


def suits_bytes(c: Counter, variables: np.ndarray) -> bool:
    """Whether the table of `variables`, which are Z, X and Y, is both large and mostly empty."""
    rows, sizes = c.rows, c.rows.sizes[variables].tolist()
    is_large = rows.length > HEAVY_ROWS and 2 * rows.length <= math.prod(sizes) <= len(c.joint)
    return is_large and not len(rows.weights) and min(sizes[-2:]) >= LONG_RUN


class ByteTable(Struct):
    """The table of some `variables` that `suits_bytes`, counted into space that a counter lends."""

    variables: np.ndarray
    cells: int
    part_cells: int  # a whole number of strata
    tallies: np.ndarray  # [lane, cell]
    laps: np.ndarray  # rising keys, one for each time that a byte started again
    first_lap: np.ndarray  # of each part, and then their end

    def __init__(self, c: Counter, variables: np.ndarray) -> None:
        *given, x_size, y_size = c.rows.sizes[variables].tolist()
        strata = math.prod(given)
        cells, part_cells = strata * x_size * y_size, math.ceil(strata / MOST_PARTS) * x_size * y_size
        self.parts = math.ceil(cells / part_cells)
        lanes = min(lane_count(True), MOST_LANES)
        room = (cells // STRETCH + 2) * STRETCH  # the last stretch reads past the end
        tallies = c.order.reshape(-1).view(np.uint8)[: lanes * room].reshape(lanes, room)
        taken = np.zeros(2, np.int64)
        keys = aligned_bytes(4 * lanes * KEY_BLOCK).view(np.uint32).reshape(lanes, -1)
        thread_map(lambda i: _tally(c.rows, variables, keys[i], tallies[i], c.keys, taken), range(lanes), brief=True)
        laps = np.sort(c.keys[: taken[1]])
        super().__init__(
            variables=variables,
            cells=cells,
            part_cells=part_cells,
            tallies=tallies,
            laps=laps,
            first_lap=laps.searchsorted(part_cells * np.arange(self.parts + 1)),
        )


@leaf
def take_part(table: ByteTable, part: int, c: Counter) -> None:
    """Make the strata of one part the counter's current table, with its margins."""
    start = part * table.part_cells
    cells = min(table.part_cells, table.cells - start)
    _list_cells(c, table.tallies, start, cells, table.laps[table.first_lap[part] : table.first_lap[part + 1]])
    _add_margins(c, table.variables, cells)


@leaf
def _tally(
    rows: Rows, variables: np.ndarray, scratch: np.ndarray, tallies: np.ndarray, laps: np.ndarray, taken: np.ndarray
) -> None:
    """Count rows into `tallies`, and list a cell's key in `laps` each time that it starts again.

    The threads count in `taken` their shares of the rows, and the laps.
    """
    for cell in range(len(tallies)):
        tallies[cell] = 0
    while True:
        start = SHARE * take_ticket(np.int64(taken.ctypes.data))
        if start >= rows.length:
            return
        for first in range(start, min(start + SHARE, rows.length), KEY_BLOCK):
            keys = scratch[: min(KEY_BLOCK, rows.length - first)]
            fill_keys(rows, variables, first, keys, 1)
            for key in keys:
                tallies[key] += 1
                if tallies[key] == 0:
                    tallies[key], laps[take_ticket(np.int64(taken[1:].ctypes.data))] = 1, key


@leaf
def _list_cells(c: Counter, tallies: np.ndarray, start: int, cells: int, laps: np.ndarray) -> None:
    """Of so many cells, the counts of those that occur go to `joint`, and their keys less `start` to `x_slot`."""
    joint, keys = c.joint, c.x_slot
    lanes, room = tallies.shape
    count = np.uint64(0)
    for first in range(0, cells, STRETCH):
        occupied = 0
        for lane in range(lanes):
            occupied |= ~matches(np.int64(tallies.ctypes.data) + lane * room + start + first, 0)
        if cells - first < STRETCH:
            occupied &= (1 << cells - first) - 1
        while occupied:
            keys[count] = first + lowest_bit(occupied)
            count += np.uint64(1)
            occupied &= occupied - 1
    for cell in range(count):
        joint[cell] = 0
    for lane in range(lanes):
        own = tallies[lane, start:]
        for cell in range(count):
            joint[cell] += own[np.uint32(keys[cell])]
    for key in laps:
        joint[place_among(keys[:count], key - start)] += LAP
    c.cells, c.is_sparse = int(count), 1


@leaf
def _add_margins(c: Counter, variables: np.ndarray, cells: int) -> None:
    """Turn the keys in `x_slot` into slots, and sum the margins. Every state has a slot in every stratum."""
    for i in range(len(variables)):
        c.variables[i] = variables[i]
    c.depth, c.ys[0] = len(variables) - 1, variables[-1]
    x_size, y_size = c.rows.sizes[variables[-2]], c.rows.sizes[variables[-1]]
    c.strata = cells // (x_size * y_size)
    c.x_cells, c.y_cells = c.strata * x_size, c.strata * y_size
    joint, by_x, by_y, by_z, x_slot, y_slot = c.joint, c.by_x, c.by_y, c.by_z, c.x_slot, c.y_slot
    for totals, strata, size in ((by_x, c.x_stratum, x_size), (by_y, c.y_stratum, y_size)):
        for stratum in range(c.strata):
            for slot in range(np.uint64(stratum * size), np.uint64((stratum + 1) * size)):
                totals[slot], strata[slot] = 0, stratum
    take_last_digit(x_slot[: c.cells], y_size, y_slot)
    x_stratum = c.x_stratum
    for cell in range(c.cells):
        run = np.uint32(x_slot[cell])
        y_slot[cell] += x_stratum[run] * y_size
        by_x[run] += joint[cell]
        by_y[np.uint32(y_slot[cell])] += joint[cell]
    sum_runs(by_x, np.uint64(x_size), by_z[: c.strata])
