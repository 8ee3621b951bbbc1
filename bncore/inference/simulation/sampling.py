"""Forward sampling, a block of rows at a time.

Each draw is a hash of the seed, the node and the row, so the way that rows are shared among threads cannot matter.
"""

from collections.abc import Callable

import numpy as np

from bncore._runtime.checks import check_count
from bncore._runtime.compiler import leaf
from bncore._runtime.random_numbers import STEP, splitmix64
from bncore._runtime.simd import COMPARED, FEW_COMPARED, eight_first_above, first_above
from bncore._runtime.threads import thread_map
from bncore.data import code_type
from bncore.inference.model import Layout

BLOCK = 512
DRAWS_PER_TASK = 500_000  # about a millisecond
FEW_STATES = 4  # up to so many, the thresholds of a node without parents stay in registers
DRAW_BITS = 31  # a draw is a whole number below 2 ** 31, so that a probability of 1 fits in 32 bits too
ROWS, DRAWS, PLACES, BOUNDS = range(4)  # the scratch rows of a block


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
    codes = new_codes(layout, rows)
    given = np.zeros(n, bool) if given is None else given
    thresholds = find_thresholds(layout, cells, (~given).nonzero()[0])

    def task(span: tuple[int, int]) -> None:
        if fill_given is not None:
            fill_given(codes, *span)
        _sample(layout, thresholds, streams, given, *span, new_block(), codes)

    spans = divide_rows(rows, n)
    thread_map(task, spans, heavy=len(spans) > 1, label="sampling")
    return codes


def new_streams(layout: Layout, seed: int | None) -> np.ndarray:
    """A random stream for each node."""
    entropy = None if seed is None else check_count("seed", seed, 0)
    return np.random.SeedSequence(entropy).generate_state(len(layout.sizes), np.uint64)


def new_codes(layout: Layout, samples: int) -> np.ndarray:
    """Room for each node's state in so many samples."""
    return np.empty((len(layout.sizes), samples), code_type(max(layout.sizes.tolist())))


def new_block() -> np.ndarray:
    """Room for the ROWS, DRAWS, PLACES and BOUNDS of a block of samples."""
    return np.empty((4, BLOCK), np.uint32)


def divide_rows(rows: int, nodes: int) -> list[tuple[int, int]]:
    """The start and end of each task."""
    step = BLOCK * max(1, DRAWS_PER_TASK // (BLOCK * max(nodes, 1)))
    return [(first, min(first + step, rows)) for first in range(0, rows, step)]


def find_thresholds(layout: Layout, cells: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """For each cell of these nodes' tables, the least draw that takes a later state. Rows need not sum to 1."""
    thresholds = np.empty(len(cells) + COMPARED, np.uint32)  # `first_above` reads past the last row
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
def find_rows(layout: Layout, node: int, codes: np.ndarray, first: int, rows: np.ndarray) -> None:
    """Where in the cells the row of the node's table starts, for each sample from column `first` of the codes on."""
    start = np.uint32(layout.table_start[node])
    stride = np.uint32(layout.sizes[node])
    for r in range(len(rows)):
        rows[r] = start
    for i in range(layout.family_start[node + 1] - 2, layout.family_start[node] - 1, -1):
        states = codes[layout.families[i], first:]
        for r in range(len(rows)):
            rows[r] += np.uint32(np.uint32(states[r]) * stride)
        stride = np.uint32(stride * layout.sizes[layout.families[i]])


@leaf
def draw(
    layout: Layout,
    thresholds: np.ndarray,
    node: int,
    stream: np.uint64,
    first: int,
    block: np.ndarray,
    states: np.ndarray,
) -> None:
    """After `find_rows`, draw the node's `states` in the samples from number `first` on."""
    rows, draws, count = block[ROWS], block[DRAWS], len(states)
    size, start, end = layout.sizes[node], layout.table_start[node], layout.table_start[node + 1]
    counter = stream + np.uint64(first) * STEP
    for r in range(count):
        draws[r] = splitmix64(counter, 0) >> np.uint64(64 - DRAW_BITS)
        counter += STEP  # few processors multiply vectors of words quickly
    if size == end - start <= FEW_STATES:  # the last threshold is above every draw, so it may be repeated
        low, middle, high = thresholds[start], thresholds[min(start + 1, end - 1)], thresholds[min(start + 2, end - 1)]
        for r in range(count):
            states[r] = np.uint32(low <= draws[r]) + np.uint32(middle <= draws[r]) + np.uint32(high <= draws[r])
        return
    origin = np.int64(thresholds.ctypes.data)
    places, bounds = block[PLACES], block[BOUNDS]
    if size <= COMPARED:
        done = count // 8 * 8 if size <= FEW_COMPARED else 0
        for at in range(0, rows.itemsize * done, rows.itemsize * 8):
            eight_first_above(origin, rows.ctypes.data + at, draws.ctypes.data + at, places.ctypes.data + at)
        for r in range(done):
            states[r] = places[r]
        for r in range(np.uint64(done), np.uint64(count)):
            states[r] = first_above(origin + 4 * np.int64(rows[r]), draws[r])
        return
    for r in range(count):
        places[r] = rows[r]
    while size > COMPARED:  # a binary search among the row's cells, without branches, for all the samples in step
        half, middles = np.uint32(size // 2), thresholds[size // 2 - 1 :]
        for r in range(count):
            bounds[r] = middles[places[r]]
        for r in range(count):  # a loop of its own is vectorised, where one loop would branch on some processors
            places[r] += np.uint32(half * np.uint32(bounds[r] <= draws[r]))
        size -= size // 2
    for r in range(count):
        states[r] = np.int64(places[r] - rows[r]) + first_above(origin + 4 * np.int64(places[r]), draws[r])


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
            if not given[node]:
                find_rows(layout, node, codes, first, block[ROWS, :count])
                draw(layout, thresholds, node, streams[node], first, block, codes[node, first : first + count])
