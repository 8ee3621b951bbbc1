"""One histogram for several tables.

A pass over the rows costs much the same however many cells it fills. So where the rows outnumber the cells, a histogram
takes in more variables than its table has, and is kept. Any table of its variables is found by summing the others out.
"""

import numpy as np

from bncore._runtime.arrays import holds, place_of
from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.counts.histograms import Scratch, histogram
from bncore.counts.rows import Rows, configurations

KEPT = 16  # histograms
MOST_KEPT_CELLS = 1 << 17
MOST_SHARERS = 3
MOST_SHARED_CELLS = 1 << 15
ROWS_PER_GUESSED_CELL = 4  # a variable that may never be wanted must add little to the cost
RECENT = 16  # variables
SHARER_COST = 0.4  # what one more Y adds to the cost of a histogram
LAYER_COST = 64  # of starting on a layer of the table, in cells
SHORT_LAYER = 8  # under which it is quicker to take the cells one by one
NOT_HELD = -1


class SharedHistograms(Struct):
    """One thread's last few histograms."""

    made: int  # so far. Each new one takes the slot of the oldest
    variables: np.ndarray  # [slot, place]: its axes, from its `first` place to the end
    first: np.ndarray
    sketches: np.ndarray  # [slot]: the `_sketch` of its variables
    cells: np.ndarray  # [slot, cell]
    recent: np.ndarray  # the variables of the last tables with the same X, the latest first
    recent_count: int
    wanted: np.ndarray  # the rest is scratch
    strides: np.ndarray
    targets: np.ndarray

    def __init__(self, rows: Rows) -> None:
        room = min(rows.length, MOST_KEPT_CELLS)
        most_axes = len(rows.sizes) + 1 + MOST_SHARERS + RECENT
        super().__init__(
            made=0,
            variables=np.empty((KEPT, most_axes), np.int64),
            first=np.empty(KEPT, np.int64),
            sketches=np.empty(KEPT, np.int64),
            cells=np.empty((KEPT, room), np.int32),
            recent=np.empty(RECENT + 1, np.int64),
            recent_count=0,
            wanted=np.empty(most_axes, np.int64),
            strides=np.empty(most_axes, np.int64),
            targets=np.empty(room, np.uint32),
        )

    def forget(self) -> None:
        """Before it serves other rows."""
        self.assign("made", 0)
        self.assign("recent_count", 0)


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
    shared: SharedHistograms,
    rows: Rows,
    base: np.ndarray,
    ys: np.ndarray,
    starts: np.ndarray,
    table: np.ndarray,
    scratch: Scratch,
) -> None:
    """Fill `table`, [y, cell of `base`], for the first of `ys`. Later ones with negative `starts` will want theirs."""
    wanted = shared.wanted[: len(base) + 1]
    wanted[0] = ys[0]
    for i in range(len(base)):
        wanted[i + 1] = base[i]
    if len(table) > shared.cells.shape[1]:
        histogram(rows, wanted, table, scratch)
        return
    _note_recent(shared, wanted)
    slot = _smallest_holder(shared, rows, wanted)
    if slot == NOT_HELD:
        slot = shared.made % KEPT
        shared.sketches[slot] = 0  # it holds nothing meanwhile
        shared.first[slot] = _choose_variables(shared, rows, wanted, ys, starts, shared.variables[slot])
        variables = shared.variables[slot, shared.first[slot] :]
        shared.sketches[slot] = _sketch(variables)
        shared.made += 1
        histogram(rows, variables, shared.cells[slot, : int(configurations(rows, variables))], scratch)
    _sum_others_out(shared, rows, slot, wanted, table)


@leaf
def _note_recent(shared: SharedHistograms, wanted: np.ndarray) -> None:
    """Move these variables to the front of the recent ones, X first. Another X starts the list anew."""
    recent = shared.recent
    count = shared.recent_count if recent[0] == wanted[-1] else 0
    for variable in wanted:
        place = place_of(recent[:count], variable)
        count = min(count + (place == count), RECENT)
        while place:
            recent[place] = recent[place - 1]
            place -= 1
        recent[0] = variable
    shared.recent_count = count


@leaf
def _sketch(variables: np.ndarray) -> int:
    """A set's sketch has every bit of a subset's."""
    bits = 0
    for variable in variables:
        bits |= 1 << (variable & 63)
    return bits


@leaf
def _smallest_holder(shared: SharedHistograms, rows: Rows, wanted: np.ndarray) -> int:
    """The slot of the smallest histogram that has all these variables, or NOT_HELD."""
    sketch = _sketch(wanted)
    best, fewest = NOT_HELD, np.inf
    for slot in range(min(shared.made, KEPT)):
        if shared.sketches[slot] & sketch == sketch:
            variables = shared.variables[slot, shared.first[slot] :]
            cells = configurations(rows, variables)
            for variable in wanted:
                if not holds(variables, variable):
                    cells = np.inf
            if cells < fewest:
                best, fewest = slot, cells
    return best


@leaf
def _choose_variables(
    shared: SharedHistograms, rows: Rows, wanted: np.ndarray, ys: np.ndarray, starts: np.ndarray, chosen: np.ndarray
) -> int:
    """Put the variables of a new histogram at the end of `chosen`, and give the place of the first.

    Before the `wanted` ones go later Ys that no histogram holds. Room that is left goes to recent variables, since
    a search draws on the same few again and again.
    """
    first = len(chosen) - len(wanted)
    for i in range(len(wanted)):
        chosen[first + i] = wanted[i]
    layer = configurations(rows, wanted[1:])
    layers = rows.sizes[ys[0]]
    sharers = 1
    for j in range(1, len(ys)):
        wanted[0] = ys[j]
        if starts[j] < 0 and _smallest_holder(shared, rows, wanted) == NOT_HELD:
            wider = layers * rows.sizes[ys[j]]
            if sharers == MOST_SHARERS or not _is_worth_sharing(rows, layer, float(wider)):
                break
            first -= 1
            chosen[first] = ys[j]
            layers = wider
            sharers += 1
    wanted[0] = ys[0]
    most_layers = min(MOST_SHARED_CELLS, rows.length // ROWS_PER_GUESSED_CELL) / layer
    for variable in shared.recent[: shared.recent_count]:
        if layers * rows.sizes[variable] <= most_layers and not holds(chosen[first:], variable):
            first -= 1
            chosen[first] = variable
            layers *= rows.sizes[variable]
    return first


@leaf
def _sum_others_out(shared: SharedHistograms, rows: Rows, slot: int, wanted: np.ndarray, table: np.ndarray) -> None:
    """Fill the `table` of the `wanted` variables from a histogram that has them all, in any order.

    The last axes may be alike in both. They make a layer, which is added whole to its target in the table.
    """
    variables, strides, targets = shared.variables[slot, shared.first[slot] :], shared.strides, shared.targets
    for axis in range(len(variables)):
        strides[axis] = 0
    stride = len(table)
    for variable in wanted:
        stride //= rows.sizes[variable]
        strides[place_of(variables, variable)] += stride
    outer, layer = len(variables), 1
    while outer and strides[outer - 1] == layer:
        outer -= 1
        layer *= rows.sizes[variables[outer]]
    if layer < SHORT_LAYER:
        outer, layer = len(variables), 1
    targets[0] = 0
    layers = np.uint64(1)
    for axis in range(outer - 1, -1, -1):
        size = np.uint64(rows.sizes[variables[axis]])
        for state in range(np.uint64(1), size):
            shift = np.uint32(state * np.uint64(strides[axis]))
            for i in range(layers):
                targets[state * layers + i] = targets[i] + shift
        layers *= size
    for cell in range(len(table)):
        table[cell] = 0
    counts = shared.cells[slot]
    if layer == 1:
        for i in range(layers):
            table[targets[i]] += counts[i]
        return
    for i in range(layers):
        target, source = np.uint64(targets[i]), i * np.uint64(layer)
        for cell in range(np.uint64(layer)):
            table[target + cell] += counts[source + cell]
