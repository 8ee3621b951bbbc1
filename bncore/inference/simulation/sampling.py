"""Forward sampling, a block of rows at a time.

Each draw is a hash of the seed, the node and the row, so the way that rows are shared among threads cannot matter.
"""

from collections.abc import Callable

import numpy as np

from bncore._runtime.checks import check_count
from bncore._runtime.compiler import leaf
from bncore._runtime.random_numbers import STEP, splitmix64
from bncore._runtime.threads import thread_map
from bncore.inference.model import Layout

BLOCK = 512
DRAWS_PER_TASK = 500_000  # about a millisecond
FEW_STATES = 4  # up to so many, comparing with every threshold is quicker than a search
FEW_ROWS = 6  # and up to so many, trying each row on all the samples is quicker than looking up their own
DRAW_BITS = 31  # a draw is a whole number below 2 ** 31, so that a probability of 1 fits in 32 bits too
ROWS, DRAWS, BOUNDS = -3, -2, -1  # the scratch rows of a block


def sample(
    layout: Layout,
    cells: np.ndarray,
    rows: int,
    streams: np.ndarray,
    given: np.ndarray | None = None,
    fill_given: Callable[[np.ndarray, int, int], None] | None = None,
) -> np.ndarray:
    """State codes, with a row for each node and a column for each sample.

    The nodes in the mask `given` are not drawn here: `fill_given(codes, start, end)` writes theirs.
    """
    n = len(layout.sizes)
    codes = np.empty((n, rows), np.min_scalar_type(-int(layout.sizes.max()) - 1))
    given = np.zeros(n, bool) if given is None else given
    thresholds = find_thresholds(layout, cells, np.flatnonzero(~given))

    def task(span: tuple[int, int]) -> None:
        if fill_given is not None:
            fill_given(codes, *span)
        _sample(layout, thresholds, streams, given, *span, new_block(n), codes)

    spans = divide_rows(rows, n)
    thread_map(task, spans, heavy=len(spans) > 1, label="sampling")
    return codes


def new_streams(layout: Layout, seed: int | None) -> np.ndarray:
    """A random stream for each node."""
    entropy = None if seed is None else check_count("seed", seed, 0)
    return np.random.SeedSequence(entropy).generate_state(len(layout.sizes), np.uint64)


def new_block(nodes: int) -> np.ndarray:
    """Room for each node's states in a block of samples, and then ROWS, DRAWS and BOUNDS."""
    return np.empty((nodes + 3, BLOCK), np.uint32)


def divide_rows(rows: int, nodes: int) -> list[tuple[int, int]]:
    """The start and end of each task."""
    step = BLOCK * max(1, DRAWS_PER_TASK // (BLOCK * max(nodes, 1)))
    return [(first, min(first + step, rows)) for first in range(0, rows, step)]


def find_thresholds(layout: Layout, cells: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """For each cell of these nodes' tables, the least draw that takes a later state. Rows need not sum to 1."""
    thresholds = np.empty(len(cells), np.uint32)
    _accumulate(layout.sizes, layout.table_start, cells, nodes, thresholds)
    return thresholds


@leaf
def _accumulate(
    sizes: np.ndarray, table_start: np.ndarray, cells: np.ndarray, nodes: np.ndarray, thresholds: np.ndarray
) -> None:
    """The running sum reaches the total exactly at the last possible state, so no later one is ever drawn."""
    for i in range(len(nodes)):
        size = sizes[nodes[i]]
        for row in range(table_start[nodes[i]], table_start[nodes[i] + 1], size):
            total = running = 0.0
            for cell in range(row, row + size):
                total += cells[cell]
            for cell in range(row, row + size):
                running += cells[cell]
                thresholds[cell] = np.ceil((running / total if total > 0 else 1.0) * 2**DRAW_BITS)


@leaf
def find_rows(layout: Layout, node: int, block: np.ndarray, count: int) -> None:
    """Where in the cells each sample's row of the node's table starts."""
    rows = block[ROWS]
    start = np.uint32(layout.table_start[node])
    stride = np.uint32(layout.sizes[node])
    for r in range(count):
        rows[r] = start
    for i in range(layout.family_start[node + 1] - 2, layout.family_start[node] - 1, -1):
        states = block[layout.families[i]]
        for r in range(count):
            rows[r] += np.uint32(states[r] * stride)
        stride = np.uint32(stride * layout.sizes[layout.families[i]])


@leaf
def draw(
    layout: Layout, thresholds: np.ndarray, node: int, stream: np.uint64, first: int, block: np.ndarray, count: int
) -> None:
    """After `find_rows`, draw the node's state in the samples from number `first` on."""
    rows, draws, states = block[ROWS], block[DRAWS], block[node]
    size, start, end = layout.sizes[node], layout.table_start[node], layout.table_start[node + 1]
    counter = stream + np.uint64(first) * STEP
    for r in range(count):
        draws[r] = splitmix64(counter, 0) >> np.uint64(64 - DRAW_BITS)
        counter += STEP  # few processors multiply vectors of words quickly
    if size <= FEW_STATES and end - start <= FEW_ROWS * size:
        for row in range(start, end, size):
            _draw_from_row(thresholds[row : row + size], np.uint32(row), rows, draws, states[:count])
        return
    if size <= FEW_STATES:
        second, third = thresholds[1:], thresholds[2:]
        for r in range(count):
            state = np.uint32(thresholds[rows[r]] <= draws[r])
            if size > 2:
                state += np.uint32(second[rows[r]] <= draws[r])
            if size > 3:
                state += np.uint32(third[rows[r]] <= draws[r])
            states[r] = state
        return
    for r in range(count):
        states[r] = rows[r]
    while size > 1:  # a binary search among the row's cells, without branches, for all the samples in step
        half = np.uint32(size // 2)
        middles, bounds = thresholds[size // 2 - 1 :], block[BOUNDS]
        for r in range(count):
            bounds[r] = middles[states[r]]
        for r in range(count):  # a loop of its own is vectorised, where one loop would branch on some processors
            states[r] += np.uint32(half * np.uint32(bounds[r] <= draws[r]))
        size -= size // 2
    for r in range(count):
        states[r] -= rows[r]


@leaf
def _draw_from_row(own: np.ndarray, row: np.uint32, rows: np.ndarray, draws: np.ndarray, states: np.ndarray) -> None:
    """For the samples in this row, whose thresholds these are. The last is above every draw, so it may be repeated."""
    last = len(own) - 1
    low, middle, high = own[0], own[min(1, last)], own[min(2, last)]
    for r in range(len(states)):
        drawn, earlier = draws[r], states[r]
        state = np.uint32(low <= drawn) + np.uint32(middle <= drawn) + np.uint32(high <= drawn)
        mask = np.uint32(-np.int32(rows[r] == row))  # an `if` would not be vectorised
        states[r] = np.uint32(state) & mask | earlier & ~mask


@leaf
def _sample(
    layout: Layout,
    thresholds: np.ndarray,
    streams: np.ndarray,
    given: np.ndarray,
    start: int,
    end: int,
    block: np.ndarray,
    codes: np.ndarray,
) -> None:
    for first in range(start, end, BLOCK):
        count = BLOCK if first + BLOCK < end else end - first
        for node in range(len(given)):
            states, column = block[node], codes[node, first:]
            if given[node]:
                for r in range(count):
                    states[r] = column[r]
            else:
                find_rows(layout, node, block, count)
                draw(layout, thresholds, node, streams[node], first, block, count)
                for r in range(count):
                    column[r] = states[r]
