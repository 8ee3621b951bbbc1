"""The occupied part of a family's table, listed so that one parent's effect can be set against the others'.

A *row* is a configuration of all the parents. A *stratum* is a configuration of all but the one, and so a run of rows.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.counts.contingency import Counter, tabulate
from bncore.counts.rows import configurations


class Occupied(Struct):
    """One thread's lists, good for one table at a time. Nothing listed has a count of 0."""

    cells: int
    cell_count: np.ndarray  # n(stratum, parent, child)
    cell_state: np.ndarray  # the child's
    cell_pooled: np.ndarray  # n(stratum, child)
    rows: int
    row_count: np.ndarray  # n(stratum, parent)
    strata: int
    stratum_count: np.ndarray  # n(stratum)
    stratum_states: np.ndarray  # how many states of the child it has
    cell_end: np.ndarray  # of each stratum's run of cells
    row_end: np.ndarray
    pooled: np.ndarray  # scratch

    def __init__(self, counter: Counter) -> None:
        names: tuple[str, ...] = (
            "cell_count",
            "cell_state",
            "cell_pooled",
            "row_count",
            "stratum_count",
            "stratum_states",
        )
        names += "cell_end", "row_end"
        lists = np.empty((len(names), counter.rows.length + 1), np.int32)
        super().__init__(
            cells=0,
            rows=0,
            strata=0,
            pooled=np.empty(counter.rows.most_states, np.int32),
            **dict(zip(names, lists, strict=True)),
        )


@leaf
def list_occupied(table: Occupied, counter: Counter, j: int, by_y: bool) -> None:
    """List the counter's table for its `j`-th Y. X is the child; the one parent is Y if `by_y`, else the last of Z."""
    table.cells = table.rows = table.strata = 0
    sizes, depth, y = counter.rows.sizes, counter.depth, counter.ys[j]
    given, child = counter.variables[: depth - 1], counter.variables[depth - 1]
    rows = configurations(counter.rows, given) * sizes[y]
    if rows * sizes[child] <= len(counter.joint):
        tabulate(counter, j)
        width = sizes[y] if by_y else sizes[given[-1]]
        _list_dense(table, counter, sizes[child], width, int(rows) // width if by_y else 1)
        return
    if by_y:
        tabulate(counter, j)
    else:
        _tabulate_exchanged(counter, j)
    _list_sparse(table, counter)


@leaf
def _tabulate_exchanged(counter: Counter, j: int) -> None:
    """Count a sparse table with its Y and the last of its Z in each other's places, and then put them back."""
    last = counter.depth - 2
    for turn in range(2):
        counter.variables[last], counter.ys[j] = counter.ys[j], counter.variables[last]
        counter.is_sorted = 0
        if turn == 0:
            tabulate(counter, j)


@leaf
def _list_dense(table: Occupied, counter: Counter, size: int, width: int, step: int) -> None:
    """The counter's rows are laid out [before, parent, after], with `width` states of the parent and `step` after."""
    joint, totals, pooled = counter.joint, counter.by_y, table.pooled[:size]
    counts, states = table.cell_count, table.cell_state
    for before in range(0, counter.y_cells, width * step):
        for first in range(before, before + step):
            first_cell, cells, total = table.cells, table.cells, 0
            for row in range(first, first + width * step, step):
                n_row = totals[np.uint64(row)]
                if n_row == 0:
                    continue
                if total == 0:
                    for state in range(size):
                        pooled[state] = 0
                total += n_row
                table.row_count[table.rows] = n_row
                table.rows += 1
                for state in range(size):
                    n = joint[np.uint64(row * size + state)]
                    pooled[state] += n
                    counts[np.uint64(cells)], states[np.uint64(cells)] = n, state
                    cells += n > 0
            if total:
                for cell in range(first_cell, cells):
                    table.cell_pooled[cell] = pooled[np.uint32(states[cell])]
                seen = 0
                for n in pooled:
                    seen += n > 0
                table.cells = cells
                _close_stratum(table, total, seen)


@leaf
def _list_sparse(table: Occupied, counter: Counter) -> None:
    """A sparse table's cells and margins are already in runs by stratum."""
    cell = row = run = 0
    for stratum in range(counter.strata):
        seen = 0
        while run < counter.x_cells and counter.x_stratum[run] == stratum:
            seen += counter.by_x[run] > 0
            run += 1
        while cell < counter.cells and counter.x_slot[cell] < run:
            table.cell_count[table.cells] = counter.joint[cell]
            table.cell_state[table.cells] = counter.x_state[counter.x_slot[cell]]
            table.cell_pooled[table.cells] = counter.by_x[counter.x_slot[cell]]
            table.cells += counter.joint[cell] > 0
            cell += 1
        while row < counter.y_cells and counter.y_stratum[row] == stratum:
            table.row_count[table.rows] = counter.by_y[row]
            table.rows += counter.by_y[row] > 0
            row += 1
        if seen:
            _close_stratum(table, counter.by_z[stratum], seen)


@leaf
def _close_stratum(table: Occupied, total: int, states: int) -> None:
    stratum = table.strata
    table.stratum_count[stratum] = total
    table.stratum_states[stratum] = states
    table.cell_end[stratum] = table.cells
    table.row_end[stratum] = table.rows
    table.strata += 1
