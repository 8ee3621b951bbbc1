"""How many rows fall in each cell of a network's tables, laid out like the tables."""

from typing import TYPE_CHECKING

import numpy as np

from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.threads import in_lanes
from bncore.counts.contingency import Counter, begin, tabulate
from bncore.counts.histograms import histogram
from bncore.counts.rows import NOTHING, Rows

if TYPE_CHECKING:
    from bncore.inference.model import Layout

HEAVY_CODES = 5_000_000  # read in all, above which threads pay
_NO_PARENT = np.array([NOTHING])


def tally(layout: "Layout", rows: Rows, places: np.ndarray) -> np.ndarray:
    """The counts of complete rows. Node i is column `places[i]` of the rows."""
    counts = np.empty(layout.table_start[-1], np.int32)
    columns = places[layout.families]
    in_lanes(
        lambda lane: _tally(layout, Counter(rows), columns, _NO_PARENT, *lane, counts),
        heavy=rows.length * len(columns) > HEAVY_CODES,
        brief=True,  # the kernel could not be stopped anyway
    )
    return counts * rows.unit


@leaf
def _tally(
    layout: "Layout", counter: Counter, columns: np.ndarray, none: np.ndarray, lane: int, lanes: int, counts: np.ndarray
) -> None:
    for node in range(lane, len(layout.sizes), lanes):
        family = columns[layout.family_start[node] : layout.family_start[node + 1]]
        _count_family(counter, family, none, counts[layout.table_start[node] : layout.table_start[node + 1]])


@leaf
def _count_family(counter: Counter, family: np.ndarray, none: np.ndarray, table: np.ndarray) -> None:
    if len(table) > min(counter.rows.bit_budget, len(counter.joint)):
        histogram(counter.rows, family, table, counter.scratch)
        return
    # With the first parent as Y, the counter's table is in the same order as the network's.
    begin(counter, family[1:-1], family[-1], family[:1] if len(family) > 1 else none)
    tabulate(counter, 0)
    for cell in range(len(table)):
        table[cell] = counter.joint[cell]


def pair_counts(rows: Rows) -> np.ndarray:
    """The whole count of every two states together, [state, state], with all variables' states numbered in one run."""
    sizes = rows.sizes[:-1]
    first_state = np.cumsum([0, *sizes])
    counts = np.empty((first_state[-1], first_state[-1]), np.int32)
    in_lanes(
        lambda lane: _count_pairs(Counter(rows), first_state, int(sizes.max()), _NO_PARENT, *lane, counts),
        heavy=rows.length * len(sizes) ** 2 > HEAVY_CODES,
        label="pairs",
    )
    return counts


@kernel
def _count_pairs(
    counter: Counter, first_state: np.ndarray, widest: int, none: np.ndarray, lane: int, lanes: int, counts: np.ndarray
) -> None:
    sizes, pair, room = counter.rows.sizes, np.empty(2, np.int64), np.empty(widest * widest, np.int32)
    for a in range(lane, len(first_state) - 1, lanes):
        for b in range(a + 1):
            pair[0], pair[1] = a, b
            _count_family(counter, pair, none, room[: sizes[a] * sizes[b]])
            for i in range(sizes[a]):
                for j in range(sizes[b]):
                    row, column = first_state[a] + i, first_state[b] + j
                    counts[row, column] = counts[column, row] = room[i * sizes[b] + j]


@kernel
def tally_filled(layout: "Layout", states: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each family's counts, over the rows in which all its members are filled in. `states` is [node, row]."""
    counts, keys = np.zeros(layout.table_start[-1]), np.empty(len(weights), np.int64)
    for node in range(len(states)):
        for row in range(len(keys)):
            keys[row] = 0
        for member in layout.families[layout.family_start[node] : layout.family_start[node + 1]]:
            for row in range(len(keys)):
                state = states[member, row]
                keys[row] = -1 if min(keys[row], state) < 0 else keys[row] * layout.sizes[member] + state
        for row in range(len(keys)):
            if keys[row] >= 0:
                counts[layout.table_start[node] + keys[row]] += weights[row]
    return counts


@leaf
def tally_all(table: np.ndarray, cell_of: np.ndarray, rows: Rows) -> None:
    """Add every stored row to its cell of `table`, in whole counts."""
    weights = rows.weights
    for row in range(len(cell_of)):
        table[cell_of[row]] += weights[row] if len(weights) else 1


@leaf
def tally_some(table: np.ndarray, cell_of: np.ndarray, rows: Rows, stored: np.ndarray, sign: int) -> None:
    """As `tally_all`, for a list of original rows by their `stored` numbers; a `sign` of −1 takes them out."""
    weights, is_surveyed = rows.weights, rows.unit != 1
    for row in stored:
        table[cell_of[row]] += sign * weights[row] if is_surveyed else sign
