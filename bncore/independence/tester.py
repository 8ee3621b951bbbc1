"""One test of independence."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bncore._runtime.checks import check_choice
from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct, own_words
from bncore._runtime.threads import Lane, in_lanes
from bncore.counts.cache import n_log_n_table, units_per_nat
from bncore.counts.contingency import Counter, add_margins, begin, tabulate
from bncore.counts.rows import Rows, rows_of
from bncore.data import Table, as_data
from bncore.independence.chi_squared_tail import log_chi_squared_tail
from bncore.independence.degrees_of_freedom import (
    NullDistribution,
    fit_null,
    log_tail,
    nominal_degrees,
    occupied_degrees,
)
from bncore.independence.statistics import entropy_sums, g2, pearson_chi_squared

TESTS = ("g2", "x2")
SPARSE_RULES = ("safe", "classical")
HEAVY_CELLS = 100_000  # above which threads pay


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
    sums: np.ndarray  # the last table's `entropy_sums`
    by_stratum: np.ndarray  # scratch

    def __init__(self, rows: Rows, test: str, sparse: str) -> None:
        units = units_per_nat(rows.total)
        counter = Counter(rows)
        super().__init__(
            counter=counter,
            null=NullDistribution(rows),
            pearson=check_choice("test", test, TESTS) == "x2",
            safe=check_choice("sparse rule", sparse, SPARSE_RULES) == "safe",
            units=units,
            table=n_log_n_table(units),
            by_stratum=np.empty((2, len(counter.by_z)), np.int32),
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
    tester = Tester(rows_of(data), test, sparse)
    statistic, degrees = _run_test(tester, places[0], places[1:2], places[2:])
    if tester.safe:
        mean, variance, third_cumulant = _null_moments(tester)
        log_p = log_tail(statistic, mean, variance, third_cumulant)
    else:
        mean, variance = degrees, 2 * degrees
        log_p = log_chi_squared_tail(statistic, degrees)
    result = TestResult(statistic, degrees, math.exp(log_p))
    result.null_mean = mean
    result.null_sd = math.sqrt(max(0, variance))
    return result


@leaf
def _run_test(tester: Tester, x: int, y: np.ndarray, given: np.ndarray) -> tuple[float, float]:
    """The statistic and the degrees of freedom."""
    begin(tester.counter, given, x, y)
    statistic = count_statistic(tester, np.int64(0), False)
    if tester.safe:
        return statistic, occupied_degrees(tester.counter, tester.by_stratum)[0]
    return statistic, nominal_degrees(tester.counter.rows, x, y[0], given)


def _null_moments(tester: Tester) -> list[float]:
    """The mean, variance and third cumulant for the table that was last counted. Threads share a large one's strata."""
    counter = tester.counter

    def fit_share(lane: Lane) -> list[float]:
        null = NullDistribution(counter.rows) if lane.number else tester.null
        fit_null(null, counter, tester.pearson, *lane)
        return [null.current(name) for name in ("mean", "variance", "third_cumulant")]

    shares = in_lanes(fit_share, heavy=counter.current("cells") > HEAVY_CELLS, brief=True)
    return [sum(moment) for moment in zip(*shares, strict=True)]


@leaf
def count_statistic(tester: Tester, j: int, has_sums: bool) -> float:
    """Count the counter's `j`-th table, and give its statistic. The tester may already have its `sums`."""
    c = tester.counter
    tabulate(c, j)
    add_margins(c)
    if tester.pearson:
        return pearson_chi_squared(c, tester.units) * c.rows.unit
    if not has_sums:
        entropy_sums(c, tester.table, tester.units, tester.sums)
    return g2(tester.sums, tester.units) * c.rows.unit


@leaf
def calibrated_log_p(tester: Tester, statistic: float) -> float:
    """The safe rule's log p-value for the table that was last counted."""
    null = tester.null
    fit_null(null, tester.counter, bool(tester.pearson), np.int64(0), np.int64(1))
    return log_tail(statistic, null.mean, null.variance, null.third_cumulant)
