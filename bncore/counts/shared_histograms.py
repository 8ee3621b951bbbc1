"""One histogram for two or three Ys.

A pass over the rows costs much the same however many cells it fills. So where the rows outnumber the cells, several Ys
are counted together, and each one's table is found by summing the others out.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.counts.histograms import Scratch, histogram
from bncore.counts.rows import Rows

MOST_SHARERS = 3
MOST_SHARED_CELLS = 1 << 15
SHARER_COST = 0.4  # what one more Y adds to the cost of a histogram
LAYER_COST = 64  # of starting on a layer of the table, in cells


class SharedHistogram(Struct):
    """One thread's last histogram, laid out [y, …, y, z, x]."""

    variables: np.ndarray
    count: int  # of its Ys; 0 once Z or X has changed
    cells: np.ndarray

    def __init__(self, columns: int) -> None:
        variables = np.empty(columns + 1 + MOST_SHARERS, np.int64)
        super().__init__(variables=variables, count=0, cells=np.empty(MOST_SHARED_CELLS, np.int32))


@leaf
def _is_worth_sharing(rows: Rows, layer: float, layers: float) -> bool:
    return layers * layer <= MOST_SHARED_CELLS and layers * (layer + LAYER_COST) <= rows.length


@leaf
def share_of_histogram(rows: Rows, layer: float, ys: np.ndarray) -> float:
    """What part of one histogram's cost falls on each Y, judged by the first few, where Z and X have `layer` cells."""
    count, layers = 1, 1.0
    for i in range(min(len(ys), MOST_SHARERS)):
        layers *= rows.sizes[ys[i]]
        if _is_worth_sharing(rows, layer, layers):
            count = i + 1
    return (1 + SHARER_COST * (count - 1)) / count


@leaf
def table_by_histogram(
    shared: SharedHistogram,
    rows: Rows,
    base: np.ndarray,
    ys: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    scratch: Scratch,
) -> None:
    """Fill `table`, [y, cell of `base`], for the first of `ys`. Later ones with negative `starts` will want theirs."""
    variables, size = shared.variables, rows.sizes[ys[0]]
    layer, is_counted = len(table) // size, False
    for y in variables[: shared.count]:
        is_counted |= y == ys[0]
    if not is_counted:
        variables[0], count, layers = ys[0], 1, size
        for j in range(1, len(ys)):
            if starts[j] < 0:
                wider = layers * rows.sizes[ys[j]]
                if count == MOST_SHARERS or not _is_worth_sharing(rows, float(layer), float(wider)):
                    break
                variables[count] = ys[j]
                count += 1
                layers = wider
        for i in range(len(base)):
            variables[count + i] = base[i]
        shared.count = count if count > 1 else 0
        histogram(rows, variables[: count + len(base)], shared.cells[: layers * layer] if count > 1 else table, scratch)
    if shared.count:
        _sum_others_out(shared, rows, ys[0], layer, table)


@leaf
def _sum_others_out(shared: SharedHistogram, rows: Rows, y: int, layer: int, table: np.ndarray) -> None:
    before = after = 1
    is_past = False
    for other in shared.variables[: shared.count]:
        if is_past:
            after *= rows.sizes[other]
        elif other == y:
            is_past = True
        else:
            before *= rows.sizes[other]
    for cell in range(len(table)):
        table[cell] = 0
    counts, source = shared.cells, np.uint64(0)
    for _ in range(before):
        for state in range(rows.sizes[y]):
            sums = table[state * layer :]
            for _ in range(after):
                for cell in range(np.uint64(layer)):
                    sums[cell] += counts[source + cell]
                source += np.uint64(layer)
