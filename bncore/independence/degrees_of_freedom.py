"""The degrees of freedom of a test of X against Y given Z, and the distribution that its statistic is held against.

The classical rule takes χ² with the nominal degrees, which count every cell of the table, even those that no row could
reach. On a sparse table that makes any two variables look independent. The safe rule takes the statistic's own moments
under permutation within each stratum, and the χ² distribution that, shifted and scaled, has the same three.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.simd import take_ticket
from bncore._runtime.structs import Struct
from bncore._runtime.vectors import WIDTH
from bncore.counts.cache import MIXER
from bncore.counts.contingency import Counter
from bncore.counts.rows import Rows, configurations
from bncore.independence.chi_squared_tail import log_chi_squared_tail
from bncore.independence.margins import (
    SPARE,
    TALLIED,
    digest_totals,
    group_totals,
    in_whole_rows,
    states_and_rows,
    variety,
)
from bncore.independence.permutation_moments import g2_moments, pearson_moments

GRAIN = 2.0**-24  # each stratum's moments are rounded to this, so that the order of the strata cannot change their sum
EXCESS_STEPS = 256.0  # and likewise each one's mean beyond its degrees is rounded up, to one part in so many
SHARES = 256  # at most, of a table's strata, for threads to take in turn
KNOWN_STRATA = 2048  # the margins of small strata recur from test to test, so so many are remembered


@leaf
def nominal_degrees(rows: Rows, x: int, y: int, given: np.ndarray) -> float:
    """(r − 1)(c − 1)q, if every cell could be occupied; a float, because it can pass any integer."""
    pair = (rows.sizes[x] - 1.0) * (rows.sizes[y] - 1.0)
    return pair * configurations(rows, given) if pair else 0.0


@leaf
def occupied_degrees(c: Counter) -> tuple[float, float]:
    """Σ (r − 1)(c − 1) over the strata, with r and c the states that occur in each; and a ceiling on χ²'s null mean.

    In a stratum of n rows that mean is n/(n − 1) times the degrees. The counter's table must have its margins.
    """
    by_x, by_y, by_z, x_states, y_states = c.by_x, c.by_y, c.by_z, c.x_spare, c.y_spare
    strata = np.uint64(c.strata)
    for stratum in range(strata):
        x_states[stratum] = y_states[stratum] = -np.int32(by_z[stratum] > 0)
    if c.is_sparse:
        for slot in range(c.x_cells):
            x_states[c.x_stratum[slot]] += by_x[slot] > 0
        for slot in range(c.y_cells):
            y_states[c.y_stratum[slot]] += by_y[slot] > 0
    else:
        x_size = np.uint64(c.rows.sizes[c.variables[c.depth - 1]])
        for stratum in range(strata):
            if by_z[stratum]:
                seen = np.int32(-1)
                for state in range(x_size):
                    seen = np.int32(seen + (by_x[stratum * x_size + state] > 0))
                x_states[stratum] = seen
        for first in range(0, c.y_cells, c.strata):
            for stratum in range(strata):
                y_states[stratum] += by_y[np.uint64(first) + stratum] > 0
    degrees = excess = 0  # whole numbers, so that the order of the strata cannot matter
    for stratum in range(strata):
        own = np.int64(x_states[stratum]) * y_states[stratum]
        degrees += own
        excess += int(np.ceil(own / max(c.by_z[stratum] * c.rows.unit - 1, 1.0) * EXCESS_STEPS))
    return float(degrees), degrees + excess / EXCESS_STEPS


class NullDistribution(Struct):
    """What one table's statistic would be if X and Y were independent in each stratum; and one thread's scratch."""

    mean: float
    variance: float
    third_cumulant: float
    freedom: float  # Σ rows × X's variety × Y's, to which the trace of a weak dependence is proportional
    margins: np.ndarray  # [4, group, 2]: of the two variables, and two spare
    totals: np.ndarray  # scratch for `group_totals`
    tiles: np.ndarray  # and for `g2_moments`
    known_keys: np.ndarray
    known_moments: np.ndarray

    def __init__(self, rows: Rows) -> None:
        sums = dict.fromkeys(("mean", "variance", "third_cumulant", "freedom"), 0.0)
        states = rows.most_states
        super().__init__(
            margins=np.empty((4, states + SPARE, 2)),
            totals=np.zeros(TALLIED + 2 + states, np.int32),
            tiles=np.empty((states + 1, WIDTH)),
            known_keys=np.zeros(KNOWN_STRATA, np.int64),
            known_moments=np.empty((KNOWN_STRATA, 4)),
            **sums,
        )


@leaf
def fit_null(null: NullDistribution, c: Counter, pearson: bool, taken: np.ndarray) -> None:
    """Sum the moments over the strata of the counter's table, which must have its margins.

    Threads that work together count in one word the shares that they have `taken`. For one alone it is empty.
    """
    null.mean = null.variance = null.third_cumulant = null.freedom = 0.0
    x_size = c.rows.sizes[c.variables[c.depth - 1]]
    x_end = y_end = 0
    share = c.strata // SHARES + 1
    own_end = 0 if len(taken) else c.strata  # of the share that this thread took last
    own_start = 0
    for stratum in range(c.strata):
        if c.is_sparse:
            x_start, y_start, y_step = x_end, y_end, 1
            while x_end < c.x_cells and c.x_stratum[x_end] == stratum:
                x_end += 1
            while y_end < c.y_cells and c.y_stratum[y_end] == stratum:
                y_end += 1
        else:
            x_start, x_end = stratum * x_size, (stratum + 1) * x_size
            y_start, y_end, y_step = stratum, c.y_cells, c.strata
        if stratum == own_end:
            own_start = share * take_ticket(np.int64(taken.ctypes.data))
            own_end = own_start + share
        if stratum < own_start or c.by_z[stratum] < 2:
            continue
        x_digest, x_states = digest_totals(c.by_x, x_start, x_end, 1)
        y_digest, y_states = digest_totals(c.by_y, y_start, y_end, y_step)
        if x_states < 2 or y_states < 2:
            continue
        is_x_first = x_digest < y_digest  # so that not even the rounding depends on which variable is called X
        key = x_digest + MIXER * y_digest if is_x_first else y_digest + MIXER * x_digest
        slot = np.uint64(key & (KNOWN_STRATA - 1))
        moments = null.known_moments[slot]
        if null.known_keys[slot] != key:
            null.known_keys[slot] = key
            x_groups = group_totals(c.by_x, x_start, x_end, 1, null.margins[np.uint64(not is_x_first)], null.totals)
            y_groups = group_totals(c.by_y, y_start, y_end, y_step, null.margins[np.uint64(is_x_first)], null.totals)
            row_groups, column_groups = (x_groups, y_groups) if is_x_first else (y_groups, x_groups)
            _fit_stratum(null, row_groups, column_groups, c.rows.unit, pearson, moments)
        null.mean += moments[0]
        null.variance += moments[1]
        null.third_cumulant += moments[2]
        null.freedom += moments[3]


@leaf
def _fit_stratum(
    null: NullDistribution, row_groups: int, column_groups: int, unit: float, pearson: bool, moments: np.ndarray
) -> None:
    """Fill `moments` with one stratum's mean, variance, third cumulant and freedom."""
    rows = null.margins[0, :row_groups]
    columns = null.margins[1, :column_groups]
    if unit != 1:
        rows = null.margins[2, : in_whole_rows(rows, unit, null.margins[2])]
        columns = null.margins[3, : in_whole_rows(columns, unit, null.margins[3])]
    r, n = states_and_rows(rows)
    c, _ = states_and_rows(columns)
    if r < 2 or c < 2:
        mean = variance = third = 0.0
    elif pearson:
        mean, variance, third = pearson_moments(n, rows, columns)
    else:
        if len(rows) > len(columns):  # a tile is wider than it is high
            rows, columns = columns, rows
        mean, variance, third = g2_moments(n, rows, columns, null.tiles)
    moments[0] = np.rint(mean / GRAIN) * GRAIN
    moments[1] = np.rint(variance / GRAIN) * GRAIN
    moments[2] = np.rint(third / GRAIN) * GRAIN
    moments[3] = np.rint(n * variety(rows) * variety(columns) / GRAIN) * GRAIN if variance > GRAIN else 0.0


@leaf
def variety_of(null: NullDistribution, counts: np.ndarray) -> float:
    """The `variety` of a variable whose states have these counts."""
    margin = null.margins[0]
    return variety(margin[: group_totals(counts, np.int64(0), len(counts), 1, margin, null.totals)])


@leaf
def settled(total: float) -> float:
    """A sum of moments that is too large to be exact loses its last digits, which the strata's order has touched."""
    return total if total < GRAIN * 2**53 else np.float64(np.float32(total))


@leaf
def log_tail(statistic: float, mean: float, variance: float, third_cumulant: float) -> float:
    """The log p-value, by Pearson's (1959) three-moment approximation; 0 if the margins leave nothing to vary.

    Rare states can skew the statistic more than any χ². Its usual value is then a lump of nearly all the probability,
    which the fit would put in the tail; so the p-value is at least that of one degree, fitted to two moments.
    """
    if variance <= 0 or third_cumulant <= 0:
        return 0.0
    scale = third_cumulant / (4 * variance)
    degrees = variance / (2 * scale * scale)
    log_p = log_chi_squared_tail((statistic - mean) / scale + degrees, degrees)
    if degrees < 1:
        return max(log_p, log_chi_squared_tail((statistic - mean) / np.sqrt(variance / 2) + 1, 1.0))
    return log_p
