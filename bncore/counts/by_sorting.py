"""Tables that are too large to lay out. Once the rows are sorted, only the cells that occur need exist."""

from typing import TYPE_CHECKING

import numpy as np

from bncore._runtime.compiler import leaf
from bncore.counts.histograms import fill_keys
from bncore.counts.rows import Rows, configurations

if TYPE_CHECKING:
    from bncore.counts.contingency import Counter


@leaf
def _first_of_last_few(rows: Rows, variables: np.ndarray, most: int) -> int:
    """Where the longest tail of `variables` starts that has at `most` so many configurations. It has one at least."""
    first = len(variables) - 1
    while first > 0 and configurations(rows, variables[first - 1 :]) <= most:
        first -= 1
    return first


@leaf
def sort_rows(counter: "Counter", variables: np.ndarray) -> None:
    """Radix-sort the rows by `variables`, and number the runs that agree on all but the last, and on all.

    A digit of the sort is as many variables as the buckets allow.
    """
    rows, keys, x_state = counter.rows, counter.keys, counter.x_state
    order, spare, stratum, cell = counter.order[0], counter.order[1], counter.order[2], counter.order[3]
    for i in range(len(keys)):
        order[i], stratum[i] = i, 0
    end = len(variables)
    while end:
        first = _first_of_last_few(rows, variables[:end], len(counter.buckets) - 1)
        fill_keys(rows, variables[first:end], 0, keys, 1)
        starts = counter.buckets[: int(configurations(rows, variables[first:end])) + 1]
        for i in range(len(starts)):
            starts[i] = 0
        for key in keys:
            starts[key + 1] += 1
        for i in range(1, len(starts)):
            starts[i] += starts[i - 1]
        for row in order:
            key = keys[row]
            spare[starts[key]] = row
            starts[key] += 1
        for i in range(len(keys)):
            order[i] = spare[i]
        end = first
    end = len(variables) - 1
    while end:
        first = _first_of_last_few(rows, variables[:end], 2**32)
        fill_keys(rows, variables[first:end], 0, keys, 1)
        for i in range(1, len(keys)):
            stratum[i] |= keys[order[i]] != keys[order[i - 1]]
        end = first
    fill_keys(rows, variables[-1:], 0, keys, 1)
    strata = cells = np.uint64(0)
    last = keys[order[0]]
    for i in range(len(keys)):
        state = keys[order[i]]
        strata += stratum[i]
        cells += np.uint64(stratum[i] | (state != last))
        stratum[i], cell[i], x_state[cells] = strata, cells, state
        last = state


@leaf
def count_by_sorting(counter: "Counter", y: int) -> None:
    """Walk the rows in order of Z and X, opening a cell whenever a state of Y is new to its run."""
    rows, depth, keys = counter.rows, counter.depth, counter.keys
    if not counter.is_sorted:
        sort_rows(counter, counter.variables[:depth])
        counter.is_sorted = 1
    fill_keys(rows, counter.variables[depth : depth + 1], 0, keys, 1)
    order, strata, runs, weights = counter.order[0], counter.order[2], counter.order[3], rows.weights
    joint, by_x, by_y, by_z = counter.joint, counter.by_x, counter.by_y, counter.by_z
    x_slot, y_slot, x_stratum, y_stratum = counter.x_slot, counter.y_slot, counter.x_stratum, counter.y_stratum
    cell_of, slot_of = counter.marks[0], counter.marks[1]
    for state in range(rows.sizes[y]):
        cell_of[state] = slot_of[state] = -1
    cells = slots = first_cell = first_slot = 0
    for i in range(len(keys)):
        state, stratum, run = keys[order[i]], strata[i], runs[i]
        if i == 0 or run != runs[i - 1]:
            by_x[run], x_stratum[run], first_cell = 0, stratum, cells
            if i == 0 or stratum != strata[i - 1]:
                by_z[stratum], first_slot = 0, slots
        if cell_of[state] < first_cell:
            if slot_of[state] < first_slot:
                slot_of[state], by_y[slots], y_stratum[slots] = slots, 0, stratum
                slots += 1
            cell_of[state], joint[cells], x_slot[cells], y_slot[cells] = cells, 0, run, slot_of[state]
            cells += 1
        joint[cell_of[state]] += weights[order[i]] if len(weights) else 1
    for cell in range(cells):
        n, run = joint[cell], np.uint32(x_slot[cell])
        by_x[run] += n
        by_y[np.uint32(y_slot[cell])] += n
        by_z[np.uint32(x_stratum[run])] += n
    counter.cells, counter.y_cells, counter.is_sparse = cells, slots, 1
    counter.x_cells, counter.strata = runs[-1] + 1, strata[-1] + 1
