"""One test of independence."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from bncore._runtime.checks import check_choice
from bncore._runtime.compiler import leaf
from bncore._runtime.simd import take_ticket
from bncore._runtime.structs import Struct, own_words
from bncore._runtime.threads import Lane, in_lanes
from bncore.counts.cache import log_factorial_table, n_log_n_table, units_per_nat
from bncore.counts.contingency import Counter, add_margins, begin, tabulate
from bncore.counts.in_bytes import ByteTable, suits_bytes, take_part
from bncore.counts.rows import Rows, rows_of
from bncore.data import Table, as_data
from bncore.independence.chi_squared_tail import log_chi_squared_tail
from bncore.independence.degrees_of_freedom import (
    NullDistribution,
    fit_null,
    log_tail,
    nominal_degrees,
    occupied_degrees,
    settled,
)
from bncore.independence.statistics import ALL_SUMS, entropy_sums, g2, log_chance_of_table, pearson_chi_squared

TESTS = ("g2", "x2")
SPARSE_RULES = ("safe", "classical")
HEAVY_CELLS = 100_000  # above which threads pay
HEAVY_SPARSE_CELLS = 25_000  # all of which are occupied
MEASURES = 5
"""Each is a sum over the strata: the statistic; and, under the safe rule, its degrees and its three null moments."""

FEW_OUTCOMES = 10.0  # the null mean under which a single table can be likelier than the fitted tail


class _Triple(NamedTuple):
    statistic: float
    degrees: float
    p_value: float


class TestResult(_Triple):
    """The statistic, its degrees of freedom and its p-value; by name, also what the p-value held it against."""

    null_mean: float
    null_sd: float


class Tester(Struct):
    """What one thread needs to run tests."""

    counter: Counter
    null: NullDistribution
    pearson: int
    safe: int
    units: float  # in a nat
    table: np.ndarray  # n log n, in those units
    log_factorials: np.ndarray  # likewise; empty under survey weights and the classical rule
    sums: np.ndarray  # the last table's `entropy_sums`

    def __init__(self, rows: Rows, test: str, sparse: str) -> None:
        units = units_per_nat(rows.total)
        uses_factorials = sparse == "safe" and not rows.is_surveyed
        super().__init__(
            counter=Counter(rows),
            null=NullDistribution(rows),
            pearson=check_choice("test", test, TESTS) == "x2",
            safe=check_choice("sparse rule", sparse, SPARSE_RULES) == "safe",
            units=units,
            table=n_log_n_table(units),
            log_factorials=log_factorial_table(units) if uses_factorials else np.empty(0, np.int64),
            sums=own_words(4),
        )


def independence_test(
    table: Table, x: str, y: str, given: Iterable[str] = (), *, test: str = "g2", sparse: str = "safe"
) -> TestResult:
    """Test whether columns `x` and `y` are independent once the `given` ones are known.

    The safe rule holds the statistic against what shuffling would give, so its p-value stays true on a sparse table.
    """
    names = [x, y, *([given] if isinstance(given, str) else given)]
    if len(set(names)) < len(names):
        raise ValueError(f"a test needs distinct columns, not {names}")
    data = as_data(table, names)
    places = np.array([data.position[name] for name in names])
    new_tester = partial(Tester, rows_of(data), test, sparse)
    tester, variables = new_tester(), np.concatenate([places[2:], places[:2]])
    is_in_bytes = suits_bytes(tester.counter, variables)
    if not is_in_bytes:
        _count(tester, variables)
    statistic, degrees, *moments = _measure_parts(tester, new_tester, variables) if is_in_bytes else _measure(tester)
    if tester.safe:
        mean, variance, third_cumulant = map(settled, moments)
        if is_in_bytes and mean < FEW_OUTCOMES:  # the chance of the table needs it whole
            _count(tester, variables)
        log_p = _safe_log_p(tester, statistic, mean, variance, third_cumulant)
    else:
        degrees = nominal_degrees(tester.counter.rows, places[0], places[1], places[2:])
        mean, variance = degrees, 2 * degrees
        log_p = log_chi_squared_tail(statistic, degrees)
    result = TestResult(statistic, degrees, math.exp(log_p))
    result.null_mean = mean
    result.null_sd = math.sqrt(max(0, variance))
    return result


@leaf
def _count(tester: Tester, variables: np.ndarray) -> None:
    """The table of Z, X and Y."""
    begin(tester.counter, variables[:-2], variables[-2], variables[-1:])
    count_table(tester, np.int64(0))


def _measure(tester: Tester) -> list[float]:
    """The counted table's MEASURES.

    On a large table, other threads begin on the strata's moments while the first works out the statistic.
    """
    counter, taken = tester.counter, np.zeros(1, np.int64)

    def measure_share(lane: Lane) -> list[float]:
        null = NullDistribution(counter.rows) if lane.number else tester.null
        measures = np.zeros(MEASURES)
        _fill_measures(tester, lane.number == 0, null, taken, measures)
        return measures.tolist()

    is_large = counter.current("cells") > (HEAVY_SPARSE_CELLS if counter.current("is_sparse") else HEAVY_CELLS)
    shares = in_lanes(measure_share, heavy=bool(tester.safe) and is_large, brief=True)
    return [math.fsum(measure) for measure in zip(*shares, strict=True)]


def _measure_parts(tester: Tester, new_tester: Callable[[], Tester], variables: np.ndarray) -> list[float]:
    """The MEASURES of a table that `suits_bytes`. Each thread lists and measures a part at a time."""
    table, taken = ByteTable(tester.counter, variables), np.zeros(1, np.int64)
    measures = np.zeros((table.parts, MEASURES))
    in_lanes(
        lambda lane: _fill_parts(new_tester() if lane.number else tester, table, taken, measures),
        heavy=table.parts > 1,
        brief=True,
    )
    return [math.fsum(measure) for measure in measures.T.tolist()]


@leaf
def _fill_parts(tester: Tester, table: ByteTable, taken: np.ndarray, measures: np.ndarray) -> None:
    while True:
        part = take_ticket(np.int64(taken.ctypes.data))
        if part >= len(measures):
            break
        take_part(table, part, tester.counter)
        _fill_measures(tester, True, tester.null, taken[:0], measures[part])


@leaf
def _fill_measures(
    tester: Tester, is_first: bool, null: NullDistribution, taken: np.ndarray, measures: np.ndarray
) -> None:
    """One thread's share of them: the first two if it `is_first`, and the moments of the strata that it takes."""
    if is_first:
        measures[0] = statistic_of(tester, ALL_SUMS)
    if tester.safe:
        if is_first:
            measures[1] = occupied_degrees(tester.counter)[0]
        fit_null(null, tester.counter, bool(tester.pearson), taken)
        measures[2], measures[3], measures[4] = null.mean, null.variance, null.third_cumulant


@leaf
def count_table(tester: Tester, j: int) -> None:
    """Count the counter's `j`-th table, with its margins."""
    tabulate(tester.counter, j)
    add_margins(tester.counter)


@leaf
def statistic_of(tester: Tester, missing: int) -> float:
    """Of the table that was last counted. The tester already has those of its `sums` whose bits are not `missing`."""
    c = tester.counter
    if tester.pearson:
        return pearson_chi_squared(c, tester.units) * c.rows.unit
    entropy_sums(c, tester.table, tester.units, tester.sums, missing)
    return g2(tester.sums, tester.units) * c.rows.unit


@leaf
def calibrated_log_p(tester: Tester, statistic: float) -> float:
    """The safe rule's log p-value for the table that was last counted."""
    null, alone = tester.null, tester.sums[:0]
    fit_null(null, tester.counter, bool(tester.pearson), alone)
    return _safe_log_p(tester, statistic, null.mean, settled(null.variance), settled(null.third_cumulant))


@leaf
def _safe_log_p(tester: Tester, statistic: float, mean: float, variance: float, third_cumulant: float) -> float:
    """The fitted tail; but where few outcomes are possible, no less than the chance of the table itself."""
    log_p = log_tail(statistic, mean, variance, third_cumulant)
    if mean < FEW_OUTCOMES:
        return max(log_p, log_chance_of_table(tester.counter, tester.log_factorials, tester.units))
    return log_p
