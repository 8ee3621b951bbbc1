"""Rows laid out for counting: columns of codes, a bit set for each state, and equal rows merged into weights."""

import math
from collections.abc import Sequence

import numpy as np

from bncore._runtime.compiler import has_vector_popcount, leaf
from bncore._runtime.simd import VECTOR_BYTES, aligned_bytes
from bncore._runtime.structs import Struct, address
from bncore._runtime.threads import in_lanes
from bncore.counts.histograms import BIT_BLOCK, Scratch, histogram
from bncore.counts.merging import distinct_rows
from bncore.counts.packing import PANEL, PANEL_WORDS, RUN, fill_bit_sets, fill_panels
from bncore.data import ONE_BYTE_STATES, WEIGHT_STEPS, Data, code_type

NOTHING = -1
"""Stands where a variable may be absent. It acts as a last, constant column."""

MAX_BIT_STATES = 24
MIN_PANEL_COLUMNS = 16
MAX_PANEL_BITS = 32  # for each column, on average
HISTOGRAM_COST = 0.35  # about nanoseconds a row, allowing for the tables that an earlier histogram holds
MIN_ROWS_TO_MERGE = 30_000
MAX_WEIGHTED_TOTAL = 2**28  # leaves room in 32 bits for a resample that favours the heavy rows
HEAVY_BYTES = 10_000_000  # of codes that packing reads, once and again for each state, above which threads pay
_UNWEIGHTED = np.empty(0, np.int32)


class Rows(Struct):
    """What the counting kernels read: `length` stored rows, which add `weights` to a count if there are any, else 1.

    Counts are whole numbers, and all rows together add `total`. One count is worth `unit` rows of evidence, which is 1
    except under survey weights.
    """

    starts: np.ndarray  # the address of each column's codes
    sizes: np.ndarray
    length: int
    total: int
    unit: float
    weights: np.ndarray
    bits: np.ndarray  # [block, set, byte]; set 0 holds every row
    first_set: np.ndarray  # of each column, or -1 where it has none
    set_totals: np.ndarray  # [block, set]: its members
    overlap_cost: float  # of two bit sets, in about nanoseconds
    bit_budget: int  # how many overlaps cost as much as one histogram
    panels: np.ndarray  # [block, panel, row, word]: each row's states as bits, PANEL to a panel, and then an empty row
    first_bit: np.ndarray  # of each column, or -1 where it has none. A column's last state has no bit
    bit_totals: np.ndarray  # how many rows have each bit
    has_panels: int  # whether `add_panels` has filled them
    widest_first: np.ndarray  # the columns. To pair each with those after it takes ever fewer panels

    def __init__(
        self, codes: list[np.ndarray], sizes: np.ndarray, weights: np.ndarray = _UNWEIGHTED, unit: float = 1.0
    ) -> None:
        self.codes = codes
        self.group: np.ndarray | None = None  # the stored row of each original one, where equal rows were merged
        length = len(codes[0])
        states = sizes.tolist()
        narrowest_first = sorted(range(len(states)), key=states.__getitem__)
        self.most_states = states[narrowest_first[-1]]
        bit_states = 0 if len(weights) else MAX_BIT_STATES  # a bit cannot carry a weight
        sets = [size if size <= bit_states else 0 for size in states]
        blocks = math.ceil(length / BIT_BLOCK)
        vectors = math.ceil(length / (blocks * 8 * VECTOR_BYTES))
        shape = blocks, sum(sets) + 1, vectors * VECTOR_BYTES
        overlap_cost = blocks * (4 + vectors * (0.25 if has_vector_popcount() else 1.2))
        bits = [size - 1 if size < ONE_BYTE_STATES else 0 for size in states]
        suits_panels = not len(weights) and MIN_PANEL_COLUMNS <= len(bits) >= sum(bits) / MAX_PANEL_BITS
        panels = math.ceil(sum(bits) / PANEL) if suits_panels else 0
        panel_shape = blocks, panels, 8 * shape[2] + 1, PANEL_WORDS
        super().__init__(
            starts=np.array([address(column) for column in codes]),
            sizes=np.array([*states, 1]),
            length=length,
            total=int(weights.sum()) if len(weights) else length,
            unit=unit,
            weights=weights,
            bits=aligned_bytes(math.prod(shape)).reshape(shape),
            first_set=_firsts(sets, narrowest_first, 1),
            set_totals=np.empty(shape[:2], np.int32),
            overlap_cost=overlap_cost,
            bit_budget=0 if len(weights) else int(HISTOGRAM_COST * length / overlap_cost),
            panels=aligned_bytes(4 * math.prod(panel_shape)).view(np.uint32).reshape(panel_shape),
            first_bit=_firsts(bits, narrowest_first, 0),
            bit_totals=np.empty(panels * PANEL, np.int32),
            has_panels=0,
            widest_first=np.array(narrowest_first[::-1]),
        )
        self._used_bits = sum(bits)
        self.table_cost = _table_cost(length, sets)
        is_heavy = length * (len(codes) + shape[1]) > HEAVY_BYTES
        self.has_blanks = any(in_lanes(lambda lane: fill_bit_sets(self, *lane), heavy=is_heavy, brief=True))

    def add_panels(self) -> None:
        """Lay the rows out for counting many tables at once, which pays in a search."""
        # Threads that come at once write the same values, and so need no lock.
        if self.panels.size and not self.current("has_panels"):
            totals = np.zeros(len(self.bit_totals), np.int32)
            fill_panels(self, self._used_bits, totals, aligned_bytes(RUN * PANEL // 8).view(np.uint32))
            self.bit_totals[:] = totals
            self.assign("has_panels", 1)

    @property
    def evidence(self) -> float:
        """How many rows these are worth: the N of a score."""
        return self.total * self.unit

    @property
    def is_surveyed(self) -> bool:
        """Whether a weight says how much one row matters, and not how many rows there are."""
        return self.unit != 1

    def stored(self, originals: np.ndarray) -> np.ndarray:
        """The stored row of each of these original rows."""
        if self.group is not None:
            return self.group.take(originals)
        if len(self.weights) and not self.is_surveyed:
            return np.searchsorted(self.weights.cumsum(), originals, "right")
        return originals

    def weights_of(self, stored: np.ndarray) -> np.ndarray:
        """What each stored row adds to a count among these rows, which may repeat."""
        times = np.bincount(stored, minlength=self.length).astype(np.int32)
        return times * self.weights if self.is_surveyed else times

    def only(self, stored: np.ndarray) -> Rows:
        """These stored rows, each as often as it is listed."""
        if len(self.weights):
            return Rows(self.codes, self.sizes[:-1], self.weights_of(stored), self.unit)
        return Rows([column.take(stored) for column in self.codes], self.sizes[:-1])

    def without(self, stored: np.ndarray) -> Rows:
        """All but these stored rows: training counts are all counts less the fold's."""
        removed = self.weights_of(stored)
        if len(self.weights):
            return Rows(self.codes, self.sizes[:-1], self.weights - removed, self.unit)
        return self.only(np.flatnonzero(removed == 0))

    def as_data(self, like: Data) -> Data:
        """These rows, with the columns and states of `like`."""
        stored = Data.from_codes(like.columns, self.codes, like.states)
        if not len(self.weights):
            return stored
        if self.is_surveyed:
            stored.weights = self.weights * self.unit
        else:
            stored.counts = self.weights.astype(np.int64)
        return stored.take(np.flatnonzero(self.weights))


@leaf
def configurations(rows: Rows, variables: np.ndarray) -> float:
    """The product of these variables' sizes; a float, because it can pass any integer."""
    product = 1.0
    for variable in variables:
        product *= rows.sizes[variable]
    return product


class BlankCells(ValueError):
    """The data has blanks where complete rows are needed."""


def rows_of(data: Data, merge: bool = False) -> Rows:
    """The rows of complete data, built once. Ask to `merge` when they will be counted many times over."""
    if "merged" in data.derived:
        return data.derived["merged"]
    if "rows" not in data.derived or merge:
        sizes = data.sizes.tolist()
        codes: list[np.ndarray] = [
            np.ascontiguousarray(c, code_type(size)) for c, size in zip(data.codes, sizes, strict=True)
        ]
        merged = _merged(data, codes) if merge and data.row_weights is None else None
        rows = merged or data.derived.get("rows") or Rows(codes, data.sizes, *_whole_weights(data))
        if rows.has_blanks:
            raise BlankCells(
                f"column {data.blank_columns()[0]!r} has blank cells, and this needs complete rows. "
                "Drop or fill them, or give blanks a label of their own; learn and fit accept blanks"
            )
        data.derived["merged" if merge else "rows"] = rows
        return rows
    return data.derived["rows"]


def count_table(data: Data, variables: Sequence[int]) -> np.ndarray:
    """How many rows have each combination of states, with one axis for each of `variables`."""
    return count_rows(rows_of(data), variables)


def count_rows(rows: Rows, variables: Sequence[int]) -> np.ndarray:
    """As `count_table`. The counts are whole numbers, except under survey weights."""
    table = np.empty(rows.sizes[list(variables)], np.int32)
    histogram(rows, np.array(variables, np.int64), table.reshape(-1), Scratch())
    return table * rows.unit if rows.is_surveyed else table.astype(np.int64)


def _whole_weights(data: Data) -> tuple[np.ndarray, float]:
    """The rows' weights as whole numbers, and the unit of those."""
    if data.counts is not None:
        return data.counts.astype(np.int32), 1.0
    if data.weights is None:
        return _UNWEIGHTED, 1.0
    steps = WEIGHT_STEPS
    while steps > 2 and data.weights.sum() * steps > MAX_WEIGHTED_TOTAL:
        steps //= 2
    return np.rint(data.weights * steps).astype(np.int32), 1 / steps


def _firsts(widths: list[int], narrowest_first: list[int], start: int) -> np.ndarray:
    """Where each column's run begins, or -1 if it has none; and 0 for NOTHING.

    A score often rules the wide ones out unseen, and their panels are then passed over.
    """
    firsts = [-1] * len(widths)
    for column in narrowest_first:
        if widths[column]:
            firsts[column] = start
            start += widths[column]
    return np.array([*firsts, 0])


def _table_cost(length: int, sets: list[int]) -> int:
    """About how many nanoseconds a table of three columns takes, given each column's number of bit sets.

    A histogram takes one a row. If all three columns have bit sets, 700 cells cost as much as a histogram.
    """
    with_sets = len(sets) - sets.count(0)
    cells = (sum(sets) / max(with_sets, 1)) ** 3
    saved = (with_sets / len(sets)) ** 3 * (1 - min(cells / 700, 1.0))
    return int(60 + length * (1 - saved))


def _merged(data: Data, codes: list[np.ndarray]) -> Rows | None:
    """The distinct rows with their weights, where bit sets cannot do the work and at least half the rows repeat."""
    if len(data) < MIN_ROWS_TO_MERGE or data.sizes.max() <= MAX_BIT_STATES:
        return None
    if np.log2(data.sizes).sum() > np.log2(min(256 * len(data), 2**32 - 1)):
        return None
    found = distinct_rows(codes, data.sizes)
    if found is None:
        return None
    distinct, weights, group = found
    rows = Rows(distinct, data.sizes, weights)
    rows.group = group
    return rows
