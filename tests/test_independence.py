"""Tests of independence, against SciPy on each stratum's table."""

import math
from itertools import combinations_with_replacement, permutations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import random_frame
from scipy import special, stats

import bncore as bn
from bncore.counts import in_bytes
from bncore.counts.rows import rows_of
from bncore.independence import tester
from bncore.independence.chi_squared_tail import log_chi_squared_tail
from bncore.independence.degrees_of_freedom import occupied_degrees
from bncore.independence.margins import digest_totals
from bncore.independence.verdicts import MEAN_CEILING


def slow_test(frame, x, y, z, test):
    """The statistic and the degrees of freedom of the occupied rows and columns, summed over the strata."""
    strata = [rows for _, rows in frame.groupby(z, observed=True)] if z else [frame]
    tables = (pd.crosstab(rows[x].to_numpy(), rows[y].to_numpy()) for rows in strata)
    results = [stats.chi2_contingency(table, correction=False, lambda_=int(test == "x2")) for table in tables]
    return sum(result.statistic for result in results), sum(result.dof for result in results)


@given(
    st.integers(0, 10**6), st.lists(st.sampled_from([2, 3, 5]), min_size=2, max_size=3), st.sampled_from([2, 40, 200])
)
def test_both_rules_match_scipy(seed, sizes, widest):
    frame = random_frame(seed, 300, [widest, *sizes])
    data, (x, y, *z), test = bn.Data(frame), frame.columns, ["g2", "x2"][seed % 2]
    statistic, occupied = slow_test(frame, x, y, z, test)
    size = dict(zip(data.names, data.sizes.tolist(), strict=True))
    nominal = (size[x] - 1) * (size[y] - 1) * math.prod(size[name] for name in z)

    classical = bn.independence_test(data, x, y, z, test=test, sparse="classical")
    assert classical == pytest.approx(
        (statistic, nominal, stats.chi2.sf(statistic, nominal) if nominal else 1), abs=1e-6
    )
    safe = bn.independence_test(data, x, y, z, test=test)
    assert safe[:2] == pytest.approx((statistic, occupied), abs=1e-6)
    assert bn.independence_test(frame[::-1], y, x, z[::-1], test=test) == safe


@pytest.mark.parametrize("test", ["g2", "x2"])
@pytest.mark.parametrize(("x", "y"), [("aab", "xyy"), ("aabb", "xxyy"), ("aaabbc", "xxyyzz"), ("aaaabcc", "xxxxxyz")])
def test_the_null_moments_are_those_of_all_permutations(x, y, test):
    x, y = (np.unique(list(column), return_inverse=True)[1] for column in (x, y))
    tables = [stats.contingency.crosstab(x, shuffled).count for shuffled in set(permutations(y))]
    values = [stats.chi2_contingency(table, False, int(test == "x2")).statistic for table in tables]
    result = bn.independence_test(pd.DataFrame({"X": x, "Y": y}), "X", "Y", test=test)
    assert result.null_mean == pytest.approx(np.mean(values))
    assert result.null_sd == pytest.approx(np.std(values), rel=1e-6 if test == "x2" else 0.03)


@given(st.integers(0, 10**6), st.sampled_from([30, 3000, 10**7]))
def test_the_null_mean_of_g2_is_that_of_scipys_hypergeometric_counts(seed, rows):
    rng = np.random.default_rng(seed)
    table = rng.geometric(rng.choice([0.05, 0.6]), rng.integers(2, 12, 2)) - 1
    table[0, 0] += rows  # so that one state has nearly every row, where the series cancels most
    x, y = np.nonzero(table)
    data = bn.Data(pd.DataFrame({"X": x, "Y": y}), counts=table[x, y])
    n, mean = table.sum(), 0.0
    for r, c in product(filter(None, table.sum(axis=1)), filter(None, table.sum(axis=0))):
        k = np.arange(max(0, r + c - n), min(r, c) + 1)
        chances = stats.hypergeom.pmf(k, n, r, c)
        mean += 2 * chances @ special.kl_div(k, r * c / n) / chances.sum()
    assert bn.independence_test(data, "X", "Y").null_mean == pytest.approx(mean, rel=1e-3, abs=1e-6)


def rejection_rate(rows, sizes, test, skew=0.0, repeats=1500):
    rng = np.random.default_rng([rows, *sizes])
    shares = [np.arange(1, size + 1) ** -skew for size in sizes]
    names = list("XYZ")[: len(sizes)]
    states = [pd.RangeIndex(size) for size in sizes]
    rejected = 0
    for _ in range(repeats):
        codes = [rng.choice(len(share), rows, p=share / share.sum()) for share in shares]
        data = bn.Data.from_codes(names, codes, states)
        rejected += bn.independence_test(data, "X", "Y", names[2:], test=test).p_value <= 0.05
    return rejected / repeats


@pytest.mark.parametrize("test", ["g2", "x2"])
@pytest.mark.parametrize(
    ("rows", "sizes", "skew"),
    [
        (500, (2, 2), 0),
        (1000, (2, 2, 2500), 0),
        (270, (3, 3, 300), 0),
        (40, (20, 20), 0),
        (1000, (20, 20), 0),
        (200, (2, 100), 1),
        (1000, (100, 100), 0),
        (1000, (100, 100), 1),
        (1000, (10, 10, 100), 1),
    ],
)
def test_on_noise_the_safe_rule_rejects_at_about_alpha(rows, sizes, skew, test):
    assert 0.03 <= rejection_rate(rows, sizes, test, float(skew)) <= 0.07


def p_value_of_flags(rows, raised, together, test):
    """Of two flags, each `raised` in so many rows, of which they share `together`."""
    row = np.arange(rows)
    start = raised[0] - together
    flags = [row < raised[0], (start <= row) & (row < start + raised[1])]
    return bn.independence_test(pd.DataFrame(dict(zip("XY", flags, strict=True))), "X", "Y", test=test).p_value


@pytest.mark.parametrize("test", ["g2", "x2"])
@pytest.mark.parametrize("rows", [200, 2000, 20_000])
def test_rare_flags_are_dependent_if_they_meet_and_not_if_they_never_do(rows, test):
    for raised in combinations_with_replacement([1, 2, 3], 2):
        assert p_value_of_flags(rows, raised, 0, test) > 0.3
        assert p_value_of_flags(rows, raised, raised[0], test) < 0.05


@pytest.mark.parametrize("test", ["g2", "x2"])
def test_on_rare_flags_the_exact_chance_of_rejecting_is_never_far_above_alpha(test):
    for rows, raised in product([200, 2000, 20_000], combinations_with_replacement([1, 2, 3, 5, 10, 20, 35], 2)):
        p_values = np.array([p_value_of_flags(rows, raised, k, test) for k in range(raised[0] + 1)])
        chances = stats.hypergeom.pmf(range(raised[0] + 1), rows, *raised)
        assert chances[p_values <= 0.05].sum() < 0.07
        assert chances[p_values <= 0.001].sum() < 0.002


@pytest.mark.parametrize("test", ["g2", "x2"])
@pytest.mark.parametrize(("rows", "raised"), [(200, 35), (2000, 1), (2000, 200), (100_000, 7)])
def test_one_coincidence_has_fishers_exact_p_value(rows, raised, test):
    exact = stats.fisher_exact([[1, 0], [raised - 1, rows - raised]], "greater").pvalue
    assert p_value_of_flags(rows, (1, raised), 1, test) == pytest.approx(exact, rel=1e-4)


def test_a_learner_joins_no_flags_for_a_coincidence_that_one_shuffle_in_ten_gives():
    row = np.arange(2000)
    assert not bn.learn(pd.DataFrame({"X": row < 1, "Y": row < 200}), "pc").dag.arcs
    assert bn.learn(pd.DataFrame({"X": row < 2, "Y": row < 200}), "pc").dag.arcs


def test_counts_and_weights_are_worth_their_rows():
    frame = random_frame(0, 300, [3, 4, 5])
    x, y, z = frame
    plain = bn.independence_test(frame, x, y, z)
    counted = bn.Data(frame.value_counts().rename("n").reset_index(), counts="n")
    assert bn.independence_test(counted, x, y, z) == pytest.approx(plain)
    assert bn.independence_test(bn.Data(frame.assign(w=7.5), weights="w"), x, y, z) == pytest.approx(plain, rel=1e-5)


@pytest.mark.parametrize("degrees", [1, 2, 7, 100, 352_352, 10**9])
@pytest.mark.parametrize("deviations", [-3, -0.5, 0, 0.01, 2, 25])
def test_the_tail_matches_scipy(degrees, deviations):
    statistic = max(0.01, degrees + deviations * math.sqrt(2 * degrees))
    expected = stats.chi2.logsf(statistic, degrees)
    assert log_chi_squared_tail(statistic, float(degrees)) == pytest.approx(
        expected, rel=1e-4 if degrees > 1e6 else 1e-8
    )


def test_a_tail_too_small_for_a_float_keeps_its_logarithm():
    assert log_chi_squared_tail(10_000.0, 2.0) == pytest.approx(-5000)


def test_seventy_conditions_overflow_nothing():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(np.repeat(rng.integers(2, size=(50, 70)), 4, axis=0)).add_prefix("Z")
    given_names = list(frame)
    frame["X"] = frame["Y"] = np.tile([0, 1], 100)
    classical = bn.independence_test(frame, "X", "Y", given_names, sparse="classical")
    assert classical == pytest.approx((400 * math.log(2), 2.0**70, 1))
    safe = bn.independence_test(frame, "X", "Y", given_names)
    assert safe[:2] == pytest.approx((classical[0], 50))
    assert safe.p_value < 1e-10


def test_bad_questions_are_refused():
    frame = pd.DataFrame({"A": [0, 1], "B": [0, 1]})
    with pytest.raises(ValueError, match="distinct"):
        bn.independence_test(frame, "A", "B", ["A"])
    with pytest.raises(ValueError, match="'C'"):
        bn.independence_test(frame, "A", "C")


@pytest.mark.parametrize("test", ["g2", "x2"])
@pytest.mark.parametrize("rows", [300, 40_000])
def test_neither_threads_nor_the_order_of_the_pair_change_a_digit(test, rows, monkeypatch):
    frame = random_frame(0, rows, [40, 50, 60])
    x, y, z = frame.columns
    monkeypatch.setenv("BNCORE_THREADS", "1")
    alone = bn.independence_test(frame, x, y, z, test=test)
    monkeypatch.setenv("BNCORE_THREADS", "3")
    monkeypatch.setattr(tester, "HEAVY_CELLS", 0)
    shared = bn.independence_test(frame, y, x, z, test=test)
    assert (shared, vars(shared)) == (alone, vars(alone))


@pytest.mark.parametrize("test", ["g2", "x2"])
@pytest.mark.parametrize("sparse", ["safe", "classical"])
@pytest.mark.parametrize("threads", ["1", "2", "8"])
@pytest.mark.parametrize("sizes", [[40, 150, 3, 9], [401, 399], [13, 11, 29, 31]])
def test_a_table_counted_in_bytes_is_the_same_though_cells_outgrow_them(test, sparse, threads, sizes, monkeypatch):
    frame = random_frame(0, 40_000, sizes)
    by_cell = frame.drop_duplicates(keep=False).sort_values([*frame.columns[2:], *frame.columns[:2]])
    heavy = by_cell.index[[0, 1, 2, 1000, -2, -1]].repeat([255, 254, 509, 510, 511, 20_000])
    frame = pd.concat([frame, frame.loc[heavy]], ignore_index=True)
    x, y, *z = frame.columns
    plain = bn.independence_test(frame, x, y, z, test=test, sparse=sparse)
    monkeypatch.setenv("BNCORE_THREADS", threads)
    monkeypatch.setattr(in_bytes, "HEAVY_ROWS", 0)
    monkeypatch.setattr(tester, "_count", None)  # so that it cannot be counted the other way
    small = bn.independence_test(frame, x, y, z, test=test, sparse=sparse)
    assert (small, vars(small)) == (plain, vars(plain))


def test_a_table_in_bytes_with_few_outcomes_is_held_to_its_own_chance_too(monkeypatch):
    # Only two strata, of six rows each, leave X and Y any freedom.
    z = np.r_[0, 0, 1, 1, np.arange(40_000) % 1400 + 2]
    frame = pd.DataFrame({"X": np.r_[0, 1, 0, 1, z[4:] % 8], "Y": np.r_[0, 1, 0, 1, z[4:] % 9], "Z": z})
    frame = pd.concat([frame, frame[:4], frame[:4]])
    plain = bn.independence_test(frame, "X", "Y", "Z")
    monkeypatch.setattr(in_bytes, "HEAVY_ROWS", 0)
    monkeypatch.setattr(tester, "_measure", None)  # so that it cannot be measured the other way
    assert bn.independence_test(frame, "X", "Y", "Z") == plain
    assert plain.p_value >= (1 / math.comb(6, 3)) ** 2


def test_huge_moments_do_not_depend_on_the_order_of_the_strata(monkeypatch):
    # Rare states beside a very common one give χ² an enormous variance.
    frame = random_frame(0, 6000, [9, 8, 30, 20])
    x, y, *z = frame.columns
    is_common = (frame[x] == frame[x][0]) & (frame[y] == frame[y][0])
    data = bn.Data(frame, counts=np.where(is_common, np.arange(6000) * 37 + 100_000, 1))
    alone = bn.independence_test(data, x, y, z, test="x2")
    monkeypatch.setattr(tester, "HEAVY_CELLS", 0)
    shared = bn.independence_test(data, x, y, z[::-1], test="x2")
    assert (shared, vars(shared)) == (alone, vars(alone))


@given(st.integers(0, 10**6), st.sampled_from(["g2", "x2"]))
def test_moments_are_the_sum_of_each_stratums_own_though_margins_recur(seed, test):
    frame = random_frame(seed, 240, [4, 3, 40])
    x, y, z = frame.columns
    whole = bn.independence_test(frame, x, y, z, test=test)
    parts = [bn.independence_test(rows, x, y, test=test) for _, rows in frame.groupby(z, observed=True)]
    assert whole.null_mean == pytest.approx(sum(part.null_mean for part in parts), abs=1e-9)
    assert whole.null_sd**2 == pytest.approx(sum(part.null_sd**2 for part in parts), abs=1e-6)


def partitions(rows, largest):
    """Every margin of so many rows, with no total above `largest`."""
    if rows == 0:
        yield ()
    for first in range(1, min(rows, largest) + 1):
        for rest in partitions(rows - first, first):
            yield first, *rest


def test_no_two_margins_are_remembered_as_one():
    margins = {margin for rows in range(25) for margin in partitions(rows, rows)}
    margins |= set(combinations_with_replacement(range(60, 0, -1), 3))
    digests = {digest_totals(np.array(margin, np.int32), 0, len(margin), 1)[0] for margin in margins}
    assert len(digests) == len(margins) > 40_000


@pytest.mark.parametrize("test", ["g2", "x2"])
def test_a_stratum_never_takes_the_moments_of_one_with_other_margins(test):
    margins = [margin for half in range(1, 30) for margin in [(half, half, 3), (2 * half, 3)]]
    strata = [
        pd.DataFrame({"X": np.repeat(range(len(margin)), margin), "Y": np.arange(sum(margin)) % 2, "Z": number})
        for number, margin in enumerate(margins)
    ]
    whole = bn.independence_test(pd.concat(strata), "X", "Y", "Z", test=test)
    parts = [bn.independence_test(rows, "X", "Y", test=test) for rows in strata]
    assert whole.null_mean == pytest.approx(sum(part.null_mean for part in parts), abs=1e-9)


@given(st.integers(0, 10**6), st.sampled_from([2, 3, 4, 6, 12, 40, 400]))
def test_no_margins_lift_the_null_mean_of_g2_above_the_ceiling_that_learners_trust(seed, rows):
    rng = np.random.default_rng(seed)
    even = [rng.permutation(rows) % states for states in rng.choice([2, 3, rows // 2, rows], 2)]  # the worst kind
    for x, y in even, rng.integers(rng.integers(2, 9, (2, 1)), size=(2, rows)):
        data = bn.Data(pd.DataFrame({"X": x, "Y": y, "Z": rng.integers(rng.integers(1, 4), size=rows)}))
        scratch = tester.Tester(rows_of(data), "g2", "safe")
        tester._count(scratch, np.array([2, 0, 1]))
        degrees, ceiling = occupied_degrees(scratch.counter)
        pearson, g2 = (bn.independence_test(data, "X", "Y", "Z", test=test) for test in ("x2", "g2"))
        assert degrees == pearson.degrees
        assert pearson.null_mean - 1e-6 <= ceiling <= pearson.null_mean + 0.02
        assert g2.null_mean <= MEAN_CEILING * ceiling
