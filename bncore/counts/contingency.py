"""Tables of X by Y within each configuration of some given variables Z. Every score and test is a function of one.

    begin(counter, z, x, ys)    # one X and Z, many candidates for Y
    tabulate(counter, j)        # counter.joint[:counter.cells] and counter.by_y[:counter.y_cells], for ys[j]
    add_margins(counter)        # the other margins too

Each table is counted the cheapest way: `by_state` when it is small, `by_row` when there are many, by a histogram when
it fits in memory, and else `by_sorting` the rows, so that only observed configurations exist. Cells may be zero. A
dense table is laid out [y, z, x]; a sparse one has slots that link its cells to their margins.
"""

import math

import numpy as np

from bncore._runtime.compiler import inlined, kernel, leaf
from bncore._runtime.simd import aligned_bytes, pointer
from bncore._runtime.structs import Struct
from bncore.counts.by_row import MOST_CELLS, MOST_COUNTS, CellLists, cost_by_row, count_by_row, counts_per_cell
from bncore.counts.by_sorting import count_by_sorting, sort_rows
from bncore.counts.by_state import SPLIT_COST, CellSets, count_by_state
from bncore.counts.cache import MISSING, sum_n_log_n
from bncore.counts.histograms import Scratch, fill_keys
from bncore.counts.rows import Rows, configurations
from bncore.counts.shared_histograms import SharedHistograms, share_of_histogram, table_by_histogram
from bncore.counts.spares import keep_after, take_spare

MAX_DENSE_CELLS = 1 << 22
MOST_BUCKETS = 1 << 18
LONG_RUN = 8
MOST_ROWS_SPARED = 1_000_000  # the space for more is too large to keep, and soon made beside the counting
PLACE, TOTAL, LEFT, CLOSES = range(4)  # of an occupied cell in `runs`


class Counter(Struct):
    """One thread's space for counting, and its current table. Memory is touched only as far as tables reach."""

    rows: Rows
    variables: np.ndarray  # Z, X, and then the current Y
    depth: int  # how many of those are Z and X
    ys: np.ndarray
    y_count: int

    joint: np.ndarray  # n(z, x, y)
    cells: int
    by_y: np.ndarray  # n(z, y)
    y_cells: int
    by_x: np.ndarray  # n(z, x)
    x_cells: int
    by_z: np.ndarray  # n(z)
    strata: int
    x_slot: np.ndarray  # of each joint cell, its place in by_x
    y_slot: np.ndarray
    x_stratum: np.ndarray  # of each place in by_x, its place in by_z
    y_stratum: np.ndarray
    x_state: np.ndarray  # of each place in by_x
    is_sparse: int
    has_margins: int  # whether `by_x` and `by_z` are already those of this batch's dense tables
    x_spare: np.ndarray  # scratch, with room for each stratum
    y_spare: np.ndarray

    keys: np.ndarray
    scratch: Scratch
    sets: CellSets
    lists: CellLists
    batch: np.ndarray  # each cell of Z and X's total, and later the tables that were counted together
    batch_start: np.ndarray  # of each Y's table, or -1
    state_step: int  # in the batch, from one state of Y to the next
    cell_step: int  # and from one cell of Z and X to the next
    shared: SharedHistograms
    occupied: int  # how many cells of Z and X are listed in `runs`, or -1 until they are
    runs: np.ndarray
    order: np.ndarray  # two permutations of the rows, and the stratum and cell of each place in the first
    is_sorted: int
    buckets: np.ndarray
    marks: np.ndarray

    def __init__(self, rows: Rows) -> None:
        shape = rows.length, rows.bit_budget, rows.bits.shape, len(rows.sizes), rows.most_states
        space = take_spare(shape)
        if space is None:
            self._allocate(rows)
            space = {name: value for name, value in vars(self).items() if name not in ("rows", "_owners")}
        else:
            vars(self).update(space, rows=rows)
            self.assign("rows", rows._address)
            self.shared.forget()
        if rows.length <= MOST_ROWS_SPARED:
            keep_after(self, shape, space)

    def _allocate(self, rows: Rows) -> None:
        columns, budget = len(rows.sizes), rows.bit_budget + 4
        room = max(rows.length + 1, min(4 * rows.length + 4096, MAX_DENSE_CELLS))
        names = "joint", "by_y", "by_x", "by_z", "x_slot", "y_slot", "x_stratum", "y_stratum", "x_state"
        super().__init__(
            rows=rows,
            variables=np.empty(columns + 2, np.int64),
            ys=np.empty(columns, np.int64),
            keys=np.empty(rows.length, np.uint32),
            scratch=Scratch(),
            sets=CellSets(rows),
            lists=CellLists(rows),
            batch=aligned_bytes(4 * max((columns + 1) * budget, MOST_CELLS + MOST_COUNTS)).view(np.int32),
            batch_start=np.empty(columns, np.int64),
            order=np.empty((4, rows.length), np.uint32),
            buckets=np.empty(max(rows.most_states, min(2 * rows.length, MOST_BUCKETS)) + 1, np.uint32),
            marks=np.empty((2, rows.most_states), np.int32),
            **{name: np.empty(room, np.int32) for name in (*names, "x_spare", "y_spare")},
            **dict.fromkeys(("depth", "y_count", "cells", "y_cells", "x_cells", "strata", "is_sparse", "is_sorted"), 0),
            has_margins=0,
            state_step=0,
            cell_step=0,
            shared=SharedHistograms(rows),
            occupied=0,
            runs=np.empty((4, max(budget, MOST_CELLS)), np.int32),
        )


@leaf
def counting_cost(rows: Rows, cells: float) -> int:
    """About how many nanoseconds a table of so many cells takes, reckoned alike on every machine and layout of rows.

    Bit sets cost a little for each cell and row, up to the price of a histogram. Each cell is then read, unless there
    are so many that the rows are sorted.
    """
    n = rows.total * rows.unit
    return int(40 + n * min(cells / 2000, 0.6) + min(2 * cells, 15 * n))


@leaf
def begin(counter: Counter, z: np.ndarray, x: int, ys: np.ndarray) -> None:
    """Start on the tables of `x` by each of `ys` given `z`, and count the small ones together."""
    rows, depth = counter.rows, len(z) + 1
    base = counter.variables[:depth]
    packed = True
    for i in range(depth):
        base[i] = z[i] if i < len(z) else x
        packed &= rows.first_set[base[i]] >= 0
    counter.depth, counter.y_count, counter.is_sorted, counter.occupied = depth, len(ys), 0, -1
    counter.has_margins = 0
    cells = configurations(rows, base)
    end = overlaps = 0.0
    bits = 0
    budget = rows.bit_budget * share_of_histogram(rows, cells, ys)
    for j in range(len(ys)):
        y = counter.ys[j] = ys[j]
        if rows.first_bit[y] >= 0:
            bits = max(bits, rows.first_bit[y] + rows.sizes[y] - 1)
        cost = cells * max(1.0, rows.sizes[y] - 1 + SPLIT_COST / len(ys))
        if packed and rows.first_set[y] >= 0 and cost <= budget:
            end = max(end, cells)
            counter.batch_start[j] = end
            end += cells * (rows.sizes[y] - 1)
            overlaps += cost
        else:
            counter.batch_start[j] = -1
            overlaps += budget * (rows.first_bit[y] >= 0)
    is_by_row = cost_by_row(rows, base, cells, bits) < overlaps * rows.overlap_cost
    batch = counter.batch
    for i in range(int(cells if is_by_row else end)):
        batch[i] = 0
    if is_by_row:
        counter.state_step, counter.cell_step = 1, counts_per_cell(bits)
        for j in range(len(ys)):
            first = rows.first_bit[ys[j]]
            counter.batch_start[j] = -1 if first < 0 else MOST_CELLS + first
        count_by_row(counter.lists, counter.sets, rows, base, bits, batch[: int(cells)], batch[MOST_CELLS:])
    elif end:
        counter.state_step, counter.cell_step = cells, 1
        count_by_state(counter.sets, rows, base, int(cells), ys, counter.batch_start, batch)


@leaf
def tabulate(counter: Counter, j: int) -> None:
    """Make the table of the `j`-th candidate current."""
    rows, depth, joint, by_y = counter.rows, counter.depth, counter.joint, counter.by_y
    y = counter.variables[depth] = counter.ys[j]
    product = configurations(rows, counter.variables[: depth + 1])
    if product > len(joint):
        count_by_sorting(counter, y)
        counter.has_margins = 0
        return
    cells, x_size, y_size = int(product), rows.sizes[counter.variables[depth - 1]], rows.sizes[y]
    start = counter.batch_start[j]
    if start >= 0:
        base = cells // y_size
        last, step = joint[cells - base :], np.uint64(counter.cell_step)
        for i in range(base):
            last[i] = counter.batch[i]
        for state in range(y_size - 1):
            layer, counted = joint[state * base :], counter.batch[start + state * counter.state_step :]
            for i in range(base):
                layer[i] = n = counted[np.uint64(i) * step]
                last[i] -= n
    else:
        ys, starts = counter.ys[j : counter.y_count], counter.batch_start[j:]
        table_by_histogram(counter.shared, rows, counter.variables[:depth], ys, starts, joint[:cells], counter.scratch)
    y_cells = cells // x_size
    sum_runs(joint, np.uint64(x_size), by_y[:y_cells])
    counter.cells, counter.y_cells, counter.is_sparse = cells, y_cells, 0


@leaf
def sum_runs(counts: np.ndarray, length: np.uint64, sums: np.ndarray) -> None:
    """Sum each run of so many counts. Short runs go side by side, since starting a loop costs more than they do."""
    if length >= LONG_RUN:
        for i in range(np.uint64(len(sums))):
            total = np.int32(0)
            for place in range(length):
                total = np.int32(total + counts[i * length + place])
            sums[i] = total
        return
    for i in range(np.uint64(len(sums))):
        sums[i] = counts[i * length]
    for place in range(np.uint64(1), length):
        for i in range(np.uint64(len(sums))):
            sums[i] += counts[i * length + place]


@leaf
def sums_of_n_log_n(counter: Counter, j: int, table: np.ndarray, units: float, margin: int) -> tuple[int, int]:
    """`sum_n_log_n` of the `j`-th candidate's `joint` and, if that `margin` is MISSING, of its `by_y`."""
    start = counter.batch_start[j]
    if start < 0 or counter.rows.total >= len(table):
        tabulate(counter, j)
        if margin == MISSING:
            margin = sum_n_log_n(counter.by_y[: counter.y_cells], table, units)
        return sum_n_log_n(counter.joint[: counter.cells], table, units), margin
    if counter.occupied < 0:
        _list_runs(counter)
    states = counter.rows.sizes[counter.ys[j]]
    if margin == MISSING:
        return _sums_by_state(counter, start, states, table)
    return _sum_by_cell(counter, start, states, table), margin


@inlined
def _sums_by_state(counter: Counter, start: int, states: int, table: np.ndarray) -> tuple[int, int]:
    """Both sums, straight from the batch. A run is the sum of one state's counts in one stratum."""
    places, left, closes = counter.runs[PLACE], counter.runs[LEFT], counter.runs[CLOSES]
    before, batch, occupied = counter.runs[TOTAL], counter.batch, np.uint64(counter.occupied)
    joint = runs = run = 0
    for state in range(states - 1):
        first = np.uint64(start + state * counter.state_step)
        for i in range(occupied):
            n = batch[first + np.uint32(places[i])]
            left[i] = before[i] - n
            joint += table[np.uint32(n)]
            runs += table[np.uint64((run + n) & closes[i])]
            run = (run + n) & ~closes[i]
        before = left
    for i in range(occupied):
        joint += table[np.uint32(before[i])]
        runs += table[np.uint64((run + before[i]) & closes[i])]
        run = (run + before[i]) & ~closes[i]
    return joint, runs


@inlined
def _sum_by_cell(counter: Counter, start: int, states: int, table: np.ndarray) -> int:
    """The joint sum alone, for four cells at a time. What they leave for Y's last state then stays in registers."""
    places, totals, occupied = counter.runs[PLACE], counter.runs[TOTAL], counter.occupied
    origin, step = np.int64(counter.batch.ctypes.data) + 4 * start, 4 * counter.state_step
    end = origin + (states - 1) * step
    joint = i = 0
    while i + 4 <= occupied:
        own, lefts = places[i:], totals[i:]
        a, b, c, d = np.uint32(own[0]), np.uint32(own[1]), np.uint32(own[2]), np.uint32(own[3])
        a_left, b_left, c_left, d_left = lefts[0], lefts[1], lefts[2], lefts[3]
        at = origin
        while at < end:
            n = pointer(at, np.uint32)
            joint += table[n[a]] + table[n[b]] + table[n[c]] + table[n[d]]
            a_left, b_left, c_left, d_left = a_left - n[a], b_left - n[b], c_left - n[c], d_left - n[d]
            at += step
        joint += table[np.uint32(a_left)] + table[np.uint32(b_left)]
        joint += table[np.uint32(c_left)] + table[np.uint32(d_left)]
        i += 4
    while i < occupied:
        at, place, left = origin, np.uint32(places[i]), totals[i]
        while at < end:
            joint += table[pointer(at, np.uint32)[place]]
            left -= pointer(at, np.uint32)[place]
            at += step
        joint += table[np.uint32(left)]
        i += 1
    return joint


@leaf
def _list_runs(counter: Counter) -> None:
    """List the occupied cells of Z and X. CLOSES has every bit set at the last cell of a stratum, and else none."""
    runs, x_size, count = counter.runs, counter.rows.sizes[counter.variables[counter.depth - 1]], 0
    for first in range(0, int(configurations(counter.rows, counter.variables[: counter.depth])), x_size):
        for cell in range(first, first + x_size):
            if counter.batch[cell]:
                runs[PLACE, count], runs[TOTAL, count] = cell * counter.cell_step, counter.batch[cell]
                runs[CLOSES, count] = 0
                count += 1
        if count:
            runs[CLOSES, count - 1] = -1
    counter.occupied = count


@leaf
def add_margins(c: Counter) -> np.uint64:
    """Give a dense table, laid out [y, z, x], its sums over Y, and return the size of X. A sparse one has them: 0."""
    if c.is_sparse:
        return np.uint64(0)
    x_size, y_size = c.rows.sizes[c.variables[c.depth - 1]], c.rows.sizes[c.variables[c.depth]]
    c.x_cells, c.strata = c.cells // y_size, c.y_cells // y_size
    if c.has_margins:
        return np.uint64(x_size)
    c.has_margins = 1
    _sum_layers(c.by_y, y_size, c.by_z[: c.strata])
    if x_size >= LONG_RUN and c.cells >= c.rows.length:
        _sum_occupied_runs(c, np.uint64(x_size))
    else:
        _sum_layers(c.joint, y_size, c.by_x[: c.x_cells])
    return np.uint64(x_size)


@leaf
def _sum_occupied_runs(c: Counter, length: np.uint64) -> None:
    """Fill `by_x` from a table so large that most of its runs of X are empty."""
    joint, by_x = c.joint, c.by_x
    for i in range(c.x_cells):
        by_x[i] = 0
    for stratum in range(np.uint64(c.strata)):
        for run in range(stratum, np.uint64(c.y_cells), np.uint64(c.strata)):
            if c.by_y[run]:
                for state in range(length):
                    by_x[stratum * length + state] += joint[run * length + state]


@leaf
def _sum_layers(table: np.ndarray, layers: int, sums: np.ndarray) -> None:
    for i in range(len(sums)):
        sums[i] = table[i]
    for y in range(1, layers):
        layer = table[y * len(sums) :]
        for i in range(len(sums)):
            sums[i] += layer[i]


@kernel
def family_cells(counter: Counter, family: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number each stored row by its parents' configuration and by its family's; the child is last in `family`."""
    rows = counter.rows
    strata, cells = np.empty(rows.length, np.uint32), np.empty(rows.length, np.uint32)
    if configurations(rows, family) <= len(counter.joint):
        fill_keys(rows, family[:-1], 0, strata, 1)
        fill_keys(rows, family, 0, cells, 1)
    else:
        sort_rows(counter, family)
        for i, row in enumerate(counter.order[0]):
            strata[row], cells[row] = counter.order[2, i], counter.order[3, i]
    return strata, cells


def family_rows(counter: Counter, family: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some rows of a family's table, among them all that occur, by their places in it; and each stored row's cell.

    Cells are numbered [listed row, child's state]. The whole table must have fewer than 2⁶³ cells.
    """
    rows, sizes = counter.rows, counter.rows.sizes[family].tolist()
    strata, cells = family_cells(counter, family)
    if math.prod(sizes) <= len(counter.joint):
        return np.arange(math.prod(sizes[:-1])), cells
    examples = np.empty(strata.max() + 1, np.int64)
    examples[strata] = np.arange(rows.length)
    keys = np.zeros(len(examples), np.int64)
    for parent, size in zip(family[:-1], sizes, strict=False):
        keys = keys * size + rows.codes[parent][examples]
    return keys, strata * np.int64(sizes[-1]) + rows.codes[family[-1]]
