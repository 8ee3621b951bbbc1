"""Tests in batches, for a learner: each gives a log p-value or, under the safe rule, NaN for no verdict.

A test that finds dependence always counts. One that does not would remove an edge, so it counts only if it had the
power to find what the pair's unconditional test found.
"""

import math

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.counts.cache import KEYS, MISSING, MIXER, expect, new_cache, recall, remember, remember_float, set_key
from bncore.counts.contingency import begin
from bncore.independence.chi_squared_tail import log_chi_squared_tail
from bncore.independence.degrees_of_freedom import nominal_degrees, occupied_degrees, settled, variety_of
from bncore.independence.statistics import ALL_SUMS, XYZ, XZ, YZ, Z, g2
from bncore.independence.tester import Tester, calibrated_log_p, count_table, statistic_of

NO_POWER = math.copysign(math.nan, 1)
DETERMINED = math.copysign(math.nan, -1)
"""The two reasons for no verdict: both are NaN, and their sign tells them apart."""

EXACT = -math.inf  # as a floor
RECALLED = -1
ROUNDING = 0.001  # a bound gives up this share, as sums in whole units are not quite entropies
WITHOUT_Y = 1 << Z | 1 << XZ  # the sums that are the same throughout a batch

ROWS_PER_DEGREE = 5
"""Given two variables, a table needs so many rows for each nominal degree; and twice as many for each further one,
since ever more sets are tried, and any of them can remove an edge by chance. Given two, a pair whose `_lift` reaches
the degrees stands out from the noise with fewer."""

SURE = -15.0
"""The log p-value below which an unconditional test is beyond doubt. A weaker finding yields to any later test."""

LITTLE_FREEDOM = 0.1
CLEAR_DEVIATIONS = 4
"""The given variables nearly determine X or Y, as a copy with a few errors does, if they leave the pair under that
share of its freedom; unless the same share of its `_lift` would still be so many standard deviations."""

PLAIN_PER_DEGREE = 2
PLAIN_MARGIN = 30
"""G² above so much a nominal degree, plus the margin, is dependence by any rule: its moments are not worked out."""

MEAN_CEILING = 1.4  # just over 2 log 2, which pairs of rows reach
PLAIN_DEVIATIONS = 4
"""Likewise once the table is counted: under the null, G²'s mean is at most that ceiling times χ²'s."""

UNDERFLOW = -745.13
"""A p-value below this logarithm is 0 as a float. Under the classical rule all such are tied, as they are in R."""


class Findings(Struct):
    """What threads on the same rows and settings have found so far, and share."""

    marginal: np.ndarray  # [variable, variable]: each pair's log p-value given nothing
    is_function: np.ndarray  # [variable, of variable]: as far as the tests of pairs have shown. It only saves counting
    varieties: np.ndarray  # of each variable over all rows, noted when the pairs are tested
    cache: np.ndarray
    keys: np.ndarray  # of each variable in the cache

    def __init__(self, variables: int, entries: int) -> None:
        super().__init__(
            marginal=np.zeros((variables, variables)),
            is_function=np.zeros((variables, variables), bool),
            varieties=np.zeros(variables),
            cache=new_cache(entries),
            keys=KEYS[:variables].copy(),
        )

    def unite_copies(self, sizes: np.ndarray) -> list[int]:
        """Let columns that differ only in their labels, as a code and its description do, share their tests.

        This is for the safe rule, once every pair is tested. It gives the variables that are copies of earlier ones.
        """
        functions = self.is_function.ravel().nonzero()[0]
        if not len(functions):
            return []
        later, earlier = np.divmod(functions, len(self.keys))
        is_copy = (earlier < later) & self.is_function[earlier, later] & (sizes[earlier] == sizes[later])
        copies = later[is_copy].tolist()
        for copy, original in zip(copies, earlier[is_copy].tolist(), strict=True):
            self.keys[copy] = self.keys[original]
        return copies


class Judge(Struct):
    """What one thread needs to give verdicts."""

    tester: Tester
    log_alpha: float
    found: Findings
    wanted: np.ndarray  # [2, variable]: the candidates that missed the cache, and their places
    needed: np.ndarray

    def __init__(self, tester: Tester, log_alpha: float, found: Findings) -> None:
        lists = np.empty((3, len(found.keys)), np.int64)
        super().__init__(tester=tester, log_alpha=log_alpha, found=found, wanted=lists[:2], needed=lists[2])


@leaf
def give_verdicts(judge: Judge, x: int, ys: np.ndarray, given: np.ndarray, floor: float, verdicts: np.ndarray) -> int:
    """Test `x` against each of `ys`, given the same variables, and return how many missed the cache.

    A log p-value under the `floor` may be overstated, up to that. A bound can then take the place of counting.
    """
    tester = judge.tester
    rows = tester.counter.rows
    keys = judge.found.keys
    wanted = judge.wanted[0]
    places = judge.wanted[1]
    key = MIXER * keys[x]  # so that the ends are not taken for given variables. It is a sum, as copies would cancel
    for z in given:
        key += keys[z]
    needed = judge.needed[: _list_needed(judge, given)]
    given_key = set_key(keys, needed)
    most_degrees = rows.total * rows.unit / (ROWS_PER_DEGREE * 2.0 ** (len(given) - 2))
    is_x_determined = _follows_from(judge, x, given)
    for y in ys if len(given) else ys[:0]:
        expect(judge.found.cache, key + MIXER * keys[y])
        expect(judge.found.cache, _sum_key(keys, given_key, x, y, YZ))
        expect(judge.found.cache, _sum_key(keys, given_key, x, y, XYZ))
    missed = 0
    for j in range(len(ys)):
        y = ys[j]
        if len(given):
            degrees = nominal_degrees(rows, x, y, given)
            stands_out = len(given) == 1 or (len(given) == 2 and _lift(judge, x, y) >= degrees)
            if tester.safe and degrees > most_degrees and not stands_out:
                verdicts[j] = NO_POWER
                continue
            if tester.safe and (is_x_determined or _follows_from(judge, y, given)):
                verdicts[j] = DETERMINED
                continue
            if not tester.safe and _is_foregone(tester, x, y, degrees):
                verdicts[j] = 0.0
                continue
            if _recall_verdict(judge, key, given_key, x, y, degrees, verdicts[j:]) == RECALLED:
                continue
            if floor != EXACT and not tester.pearson and keys[x] != keys[y]:
                verdicts[j] = _plain_verdict(judge, _least_g2(judge, needed, given_key, x, y), degrees)
                if verdicts[j] <= floor:
                    continue
        wanted[missed] = y
        places[missed] = j
        missed += 1
    if missed:
        begin(tester.counter, needed, x, wanted[:missed])
    shared = 0
    for i in range(missed):
        y, degrees, missing = wanted[i], nominal_degrees(rows, x, wanted[i], given), ALL_SUMS
        if len(given):  # an earlier table of this batch, or another thread, may since have helped
            missing = _recall_verdict(judge, key, given_key, x, y, degrees, verdicts[places[i] :])
            if missing == RECALLED:
                continue
        count_table(tester, i)
        if not len(given):
            _note_varieties(judge, x, y)
        statistic = statistic_of(tester, missing)
        verdict = _plain_verdict(judge, statistic, degrees)
        if math.isnan(verdict):
            verdict = _calibrated_verdict(judge, statistic, x, y, len(given) > 0)
        verdicts[places[i]] = verdict
        if len(given):
            remember_float(judge.found.cache, key + MIXER * keys[y], verdict)
        if not tester.pearson and keys[x] != keys[y] and (len(given) or verdict <= judge.log_alpha):
            _remember_sums(judge, given_key, x, y, missing & ~shared)
            shared = WITHOUT_Y
    return missed


@leaf
def _recall_verdict(judge: Judge, key: int, given_key: int, x: int, y: int, degrees: float, verdict: np.ndarray) -> int:
    """RECALLED if earlier tests give the verdict, which goes to `verdict[0]`; else a bit for each sum they lack."""
    tester, keys = judge.tester, judge.found.keys
    known = recall(judge.found.cache, key + MIXER * keys[y])
    if known != MISSING:
        verdict[0] = np.int64(known).view(np.float64)
        return RECALLED
    if tester.pearson or keys[x] == keys[y]:
        return ALL_SUMS
    missing = 0
    for which in range(len(tester.sums)):
        tester.sums[which] = known = recall(judge.found.cache, _sum_key(keys, given_key, x, y, which))
        missing |= (known == MISSING) << which
    if missing:
        return missing
    verdict[0] = _plain_verdict(judge, g2(tester.sums, tester.units) * tester.counter.rows.unit, degrees)
    return 0 if math.isnan(verdict[0]) else RECALLED


@leaf
def _least_g2(judge: Judge, given: np.ndarray, given_key: int, x: int, y: int) -> float:
    """A lower bound on G², from the tester's recalled `sums` and those of tests given one variable fewer.

    G² is 2N times H(X | Z) − H(X | Y, Z), and to leave a variable out of Z cannot lower the second entropy. The same
    holds with X and Y swapped.
    """
    tester, keys, cache = judge.tester, judge.found.keys, judge.found.cache
    sums, least = tester.sums, 0
    for left_out in given[: 0 if sums[Z] == MISSING else len(given)]:
        fewer_key = given_key ^ keys[left_out]
        with_both = recall(cache, _sum_key(keys, fewer_key, x, y, XYZ))
        for own in range(XZ, YZ + 1):
            if with_both != MISSING and sums[own] != MISSING:
                with_other = recall(cache, _sum_key(keys, fewer_key, x, y, XYZ - own))
                if with_other != MISSING:
                    least = max(least, with_both - with_other - sums[own] + sums[Z])
    return max(0.0, 2 * least / tester.units * tester.counter.rows.unit * (1 - ROUNDING))


@leaf
def _note_varieties(judge: Judge, x: int, y: int) -> None:
    c, varieties = judge.tester.counter, judge.found.varieties
    for variable, counts in ((x, c.by_x[: c.x_cells]), (y, c.by_y[: c.y_cells])):
        if not varieties[variable]:
            varieties[variable] = variety_of(judge.tester.null, counts)


@leaf
def _follows_from(judge: Judge, variable: int, others: np.ndarray) -> bool:
    """Whether the variable is known to be a function of one of the others."""
    found = False
    for other in others:
        found |= judge.found.is_function[np.uint64(variable), np.uint64(other)]
    return found


@leaf
def _list_needed(judge: Judge, given: np.ndarray) -> int:
    """List the given variables but for those that follow from another, which split no stratum; and count them."""
    count = 0
    for i in range(len(given)):
        judge.needed[count] = z = given[i]
        count += not (_follows_from(judge, z, judge.needed[:count]) or _follows_from(judge, z, given[i + 1 :]))
    return count


@leaf
def _is_foregone(tester: Tester, x: int, y: int, degrees: float) -> bool:
    """Whether the classical p-value is 1 even for the largest statistic that these rows could give."""
    rows = tester.counter.rows
    fewer = min(rows.sizes[x], rows.sizes[y])
    largest = rows.total * rows.unit * (fewer - 1.0 if tester.pearson else 2 * math.log(fewer))
    return degrees > largest and log_chi_squared_tail(largest, degrees) == 0


@leaf
def _sum_key(keys: np.ndarray, given_key: int, x: int, y: int, which: int) -> int:
    return given_key ^ (keys[x] if which & 1 else 0) ^ (keys[y] if which & 2 else 0)


@leaf
def _remember_sums(judge: Judge, given_key: int, x: int, y: int, new: int) -> None:
    """Cache the tester's `sums` whose bits are `new`. A pair's also show whether one is a function of the other."""
    sums = judge.tester.sums
    for which in range(len(sums)):
        if new >> which & 1:
            remember(judge.found.cache, _sum_key(judge.found.keys, given_key, x, y, which), sums[which])
    if judge.tester.counter.depth == 1:
        if sums[XYZ] == sums[YZ]:
            judge.found.is_function[x, y] = True
        if sums[XYZ] == sums[XZ]:
            judge.found.is_function[y, x] = True


@leaf
def _plain_verdict(judge: Judge, statistic: float, degrees: float) -> float:
    """The verdict if the statistic and the nominal degrees are enough to give it, and else NaN."""
    if not judge.tester.safe:
        return max(log_chi_squared_tail(statistic, degrees), UNDERFLOW)
    if not judge.tester.pearson and statistic > PLAIN_PER_DEGREE * degrees + PLAIN_MARGIN:
        log_p = log_chi_squared_tail(statistic, degrees)
        if log_p <= judge.log_alpha:
            return log_p
    return math.nan


@leaf
def _calibrated_verdict(judge: Judge, statistic: float, x: int, y: int, is_conditional: bool) -> float:
    tester = judge.tester
    if not tester.pearson and statistic > PLAIN_MARGIN:
        degrees, pearson_mean = occupied_degrees(tester.counter)
        ceiling = MEAN_CEILING * pearson_mean
        if statistic > ceiling + PLAIN_DEVIATIONS * math.sqrt(2 * ceiling) + PLAIN_MARGIN:
            log_p = log_chi_squared_tail(statistic, degrees)
            if log_p <= judge.log_alpha:
                return log_p
    log_p = calibrated_log_p(tester, statistic)
    if log_p <= judge.log_alpha or not is_conditional:
        return log_p
    if tester.null.variance <= 0:
        return DETERMINED
    lift, noise = _lift(judge, x, y), math.sqrt(tester.null.variance)
    if judge.found.marginal[x, y] < SURE and lift < noise:
        return NO_POWER
    rows, varieties = tester.counter.rows, judge.found.varieties
    freedom_left = settled(tester.null.freedom) / (rows.total * rows.unit * (varieties[x] * varieties[y]))
    if freedom_left < LITTLE_FREEDOM and lift * freedom_left < CLEAR_DEVIATIONS * noise:
        return DETERMINED
    return log_p


@leaf
def _lift(judge: Judge, x: int, y: int) -> float:
    """About how far a dependence as strong as the pair's unconditional one would raise a statistic: −2 log p."""
    return -2 * judge.found.marginal[x, y]


@leaf
def is_determined(verdict: float) -> bool:
    """Whether a test had no verdict because the given variables leave X or Y no freedom, or too little."""
    return math.isnan(verdict) and math.copysign(1.0, verdict) < 0
