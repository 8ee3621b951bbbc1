import math
import threading
import weakref
from collections import Counter as Tally
from itertools import permutations
from unittest import mock

import naive
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import xlogy

import bncore as bn
from bncore.counts import merging
from bncore.counts.cache import MISSING, n_log_n_table, units_per_nat
from bncore.counts.contingency import Counter, add_margins, begin, sums_of_n_log_n, tabulate
from bncore.counts.rows import count_table, rows_of
from bncore.scores import SCORES

CLASSICAL = [name for name in SCORES if name != "hierarchical"]
SIZES = st.lists(st.sampled_from([1, 2, 2, 3, 5, 24, 25, 130]), min_size=2, max_size=6)
ROWS = st.sampled_from([1, 7, 64, 65, 513, 3000])


def occupied(counts):
    return Tally(int(n) for n in counts if n)


def check_tables(frame, rows, depth):
    names = sorted(frame.columns)
    counter, z, x = Counter(rows), names[:depth], names[depth]
    begin(counter, np.arange(depth), depth, np.arange(depth + 1, len(names)))
    for j, y in enumerate(names[depth + 1 :]):
        tabulate(counter, j)
        add_margins(counter)
        margins = {
            "joint": ("cells", [x, y]),
            "by_x": ("x_cells", [x]),
            "by_y": ("y_cells", [y]),
            "by_z": ("strata", []),
        }
        for field, (length, columns) in margins.items():
            found = getattr(counter, field)[: counter.current(length)]
            assert occupied(found) == occupied(naive.counts(frame, z + columns).values())


@given(st.integers(0, 99), ROWS, SIZES, st.data())
def test_every_way_of_counting_agrees_with_a_dictionary(seed, rows, sizes, data):
    frame = naive.random_frame(seed, rows, sizes)
    check_tables(frame, rows_of(bn.Data(frame)), data.draw(st.integers(0, len(sizes) - 2)))


def test_a_dense_table_after_a_sparse_one_has_its_own_margins():
    sizes = {"a": 30, "b": 30, "c": 2, "d": 200, "e": 3}
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({name: pd.Categorical(rng.integers(n, size=300), range(n)) for name, n in sizes.items()})
    check_tables(frame, rows_of(bn.Data(frame)), 1)


@pytest.mark.parametrize("sizes", [[2, 3, 2, 4], [40_000, 3, 2], [30, 3, 200, 2]])
def test_many_blocks_wide_codes_and_merged_rows(sizes):
    frame = naive.random_frame(0, 40_001, sizes)
    rows = rows_of(bn.Data(frame), merge=True)
    assert (rows.length < len(frame)) == (sizes != [2, 3, 2, 4])
    check_tables(frame, rows, 1)
    picked = np.arange(0, len(frame), 3)
    check_tables(frame.iloc[picked], rows.only(rows.stored(picked)), 1)
    check_tables(frame.drop(index=picked), rows.without(rows.stored(picked)), 1)


@given(st.integers(0, 99), st.sampled_from([700, 3000, 16_385, 40_001]), st.integers(0, 2), st.booleans())
def test_a_wide_table_counted_row_by_row_agrees_with_numpy(seed, length, depth, is_one_panel):
    sizes = [1, 2, 3, 4, 5, 9, 130] * 4 + ([] if is_one_panel else [30, 70, 126] * 3)
    data = bn.Data(naive.random_frame(seed, length, sizes))
    with mock.patch("bncore.counts.rows.has_vector_popcount", return_value=False):  # or bit sets would often win
        rows = rows_of(data)
    rows.add_panels()
    narrow = np.flatnonzero((data.sizes > 2) & (data.sizes < 10))
    family = np.random.default_rng(seed).permutation(narrow)[: depth + 1]
    counter, ys, units = Counter(rows), np.setdiff1d(range(len(sizes)), family), units_per_nat(length)
    begin(counter, family[:-1], family[-1], ys)
    assert counter.current("state_step") == 1 or depth == 0 or length < 10_000  # which shows the way of counting
    for j, y in enumerate(ys):
        shape = data.sizes[[y, *family]]
        keys = np.ravel_multi_index([data.codes[i] for i in (y, *family)], shape)
        table = np.bincount(keys, minlength=shape.prod()).reshape(-1, shape[-1])
        tabulate(counter, j)
        found = counter.joint[: counter.current("cells")]
        assert occupied(found) == occupied(table.ravel())
        assert counter.current("is_sparse") or (found == table.ravel()).all()
        expected = [xlogy(n, n).sum() for n in (table, table.sum(axis=1))]
        sums = sums_of_n_log_n(counter, j, n_log_n_table(units), units, MISSING)
        assert np.divide(sums, units) == pytest.approx(expected)
        assert sums_of_n_log_n(counter, j, n_log_n_table(units), units, 7) == (sums[0], 7)


@given(st.integers(0, 99), st.permutations([1, 2, 3, 5, 26, 130]), st.sampled_from([2000, 20_000]))
def test_tables_that_share_a_histogram_agree_with_numpy_in_any_order(seed, sizes, length):
    frame = naive.random_frame(seed, length, [25, 2, *sizes])
    data = bn.Data(frame, counts=np.arange(length) % 3 + 1)  # weighted rows have no bit sets
    x, *ys = (data.position[name] for name in frame.columns)
    counter = Counter(rows_of(data))
    begin(counter, np.empty(0, np.int64), x, np.array(ys))
    for j in [*range(len(ys)), *np.random.default_rng(seed).permutation(len(ys))]:
        tabulate(counter, j)
        keys = data.codes[ys[j]].astype(int) * 25 + data.codes[x]
        expected = np.bincount(keys, data.counts, 25 * data.sizes[ys[j]])
        assert counter.joint[: counter.current("cells")].tolist() == expected.tolist()
    assert counter.shared.current("made") < len(ys) or length == 2000


@given(st.integers(0, 999), st.sampled_from([40, 3000]), st.sampled_from([5, 70]))
def test_tables_from_kept_histograms_agree_with_numpy_whatever_was_counted_before(seed, length, columns):
    random = np.random.default_rng(seed)
    for _ in range(2):  # the second counter takes over the first one's space, with other rows
        frame = naive.random_frame(random.integers(99), length, ([2, 3, 9, 1, 4] * 14)[:columns])
        data = bn.Data(frame, counts=np.arange(length) % 3 + 1)
        counter, checked = Counter(rows_of(data)), 0
        pool = np.unique(np.array([0, 1, 2, 3, 4, 64, 65, 66]) % columns)  # a sketch takes 64 for 0
        for _ in range(60):
            x, *z = random.choice(pool, random.integers(1, 4))  # with repeats, as `pair_counts` has
            ys = random.permutation(pool)[: random.integers(1, 4)]
            begin(counter, np.array(z, np.int64), x, ys)
            for j, y in enumerate(ys):
                tabulate(counter, j)
                shape = data.sizes[[y, *z, x]]
                keys = np.ravel_multi_index([data.codes[i] for i in (y, *z, x)], shape)
                if not counter.current("is_sparse"):
                    assert (counter.joint[: shape.prod()] == np.bincount(keys, data.counts, shape.prod())).all()
                    checked += 1
        assert counter.shared.current("made") < checked
        del counter


def test_rows_are_sorted_by_more_variables_than_one_key_can_hold():
    frame = naive.random_frame(0, 400, [3, 2, 300, 2, 5, 130, 4000, 2, 9000, 3, 2])
    frame = pd.concat(
        [frame, frame.assign(v00=frame.v00.to_numpy()[::-1]), frame.assign(v09=frame.v09.to_numpy()[::-1])]
    )
    for depth in range(5, 10):
        check_tables(frame, rows_of(bn.Data(frame)), depth)


@pytest.mark.parametrize("states", [30, 200, 40_000])
@pytest.mark.parametrize("merge", [False, True])
def test_one_blank_is_found_wherever_it_lies_in_codes_of_any_width(states, merge):
    length = merging.HEAVY_ROWS + 7
    codes = (np.arange(length) % states).astype(np.min_scalar_type(-states))
    assert rows_of(bn.Data.from_codes("a", [codes], [pd.RangeIndex(states)]), merge).total == length
    for row in [*range(9), length // 2 - 1, length // 2, *range(length - 9, length)]:
        holed = np.where(np.arange(length) == row, -1, codes).astype(codes.dtype)
        with pytest.raises(ValueError, match="column 'a' has blank"):
            rows_of(bn.Data.from_codes("a", [holed], [pd.RangeIndex(states)]), merge)


def test_rows_merged_in_two_halves_are_the_distinct_rows():
    data = bn.Data(naive.random_frame(0, merging.HEAVY_ROWS + 1, [30, 3, 200, 2]))
    rows = rows_of(data, merge=True)
    distinct, group, counts = np.unique(np.array(data.codes), axis=1, return_inverse=True, return_counts=True)
    assert np.array_equal(rows.codes, distinct)
    assert np.array_equal(rows.group, group)
    assert np.array_equal(rows.weights, counts)


def test_panels_stay_whole_while_another_thread_fills_them_again():
    rows = rows_of(bn.Data(naive.random_frame(0, 16_000, [3] * 20)))
    rows.add_panels()
    whole = rows.panels.copy()

    def fill_again():
        for _ in range(300):
            rows.assign("has_panels", 0)
            rows.add_panels()

    other = threading.Thread(target=fill_again)
    other.start()
    while other.is_alive():
        assert np.array_equal(rows.panels, whole)
    assert np.array_equal(rows.panels, whole)


def test_a_counter_takes_over_scratch_space_only_once_its_owner_is_gone():
    frames = [naive.random_frame(0, 777, [2, 3, 2, 3]).sample(frac=1, replace=True, random_state=i) for i in range(2)]
    rows = rows_of(bn.Data(frames[0]))
    first = Counter(rows)
    space, watched = first.joint, weakref.ref(rows)
    second = Counter(rows)
    assert second.joint is not space
    del first, second, rows
    assert watched() is None  # the user's rows are not kept
    assert Counter(rows_of(bn.Data(frames[1]))).joint is space
    for frame in frames:
        check_tables(frame, rows_of(bn.Data(frame)), 1)


def test_count_table_is_a_crosstab():
    frame = naive.random_frame(1, 500, [3, 4, 200])
    expected = pd.crosstab(frame.v02, frame.v00, dropna=False).to_numpy()
    assert (count_table(bn.Data(frame), [2, 0]) == expected).all()


@given(st.integers(0, 99), ROWS, SIZES, st.sampled_from(CLASSICAL), st.sampled_from([0.5, 1, 10]))
def test_scores_agree_with_their_formulas(seed, rows, sizes, name, iss):
    frame = naive.random_frame(seed, rows, sizes)
    names, rng = list(frame.columns), np.random.default_rng(seed)
    dag = bn.DAG(names, [(a, b) for i, b in enumerate(names) for a in names[:i] if rng.random() < 0.6])
    expected = naive.score(dag, frame, name, iss)
    assert bn.score(dag, frame, name, iss=iss) == pytest.approx(
        expected, rel=1e-7 if name in ("mit", "qnml") else 1e-11, abs=1e-8
    )


@pytest.mark.parametrize(("parents", "states"), [(5, 20), (70, 2)])
@pytest.mark.parametrize("name", ["bic", "k2", "bdeu", "bds"])
def test_a_huge_family_counts_only_what_was_observed(parents, states, name):
    frame = naive.random_frame(2, 5000 if states == 20 else 300, [states] * (parents + 1))
    child, *others = frame.columns
    dag = bn.DAG(frame.columns, [(parent, child) for parent in others])
    assert bn.score(dag, frame, name) == pytest.approx(naive.score(dag, frame, name), rel=1e-11)


@pytest.mark.parametrize("states", [3, 200, 40_000])
def test_blanks_are_refused_by_name(states):
    frame = pd.DataFrame({"a": [0, 1, 1], "b": pd.Categorical([0, None, 2], range(states))})
    with pytest.raises(ValueError, match="column 'b' has blank"):
        bn.score(bn.DAG(["a", "b"]), frame)


def test_bad_arguments_are_named():
    frame = pd.DataFrame({"alpha": [0, 1]})
    with pytest.raises(ValueError, match="unknown score 'BIC2'"):
        bn.score(bn.DAG(["alpha"]), frame, "BIC2")
    with pytest.raises(ValueError, match="iss must be"):
        bn.score(bn.DAG(["alpha"]), frame, "bdeu", iss=0)
    with pytest.raises(ValueError, match="did you mean 'alpha'"):
        bn.score(bn.DAG(["Alpha"]), frame)


@given(
    st.integers(0, 99),
    st.sampled_from([7, 200, 1500]),
    st.lists(st.sampled_from([2, 3, 9, 30]), min_size=2, max_size=4),
)
def test_the_hierarchical_score_agrees_with_its_formulas_whichever_parent_comes_last(seed, rows, sizes):
    frame = naive.random_frame(seed, rows, sizes)
    child, *parents = frame.columns[::-1]
    expected = naive.family_score(frame, child, parents, "hierarchical")
    problems = (bn.Problem(bn.Data(frame), score="hierarchical") for _ in range(6))  # each with an empty cache
    found = {
        problem.family_score(child, order) for order, problem in zip(permutations(parents), problems, strict=False)
    }
    assert len(found) == 1
    assert found.pop() == pytest.approx(expected, abs=1e-5 * rows + 1e-4)


def test_the_regret_of_qnml_is_near_the_exact_one():
    n = 50
    exact = [1.0, sum(math.comb(n, k) * (k / n) ** k * (1 - k / n) ** (n - k) for k in range(n + 1))]
    for states in range(3, 11):  # Kontkanen and Myllymäki's recurrence
        exact.append(exact[-1] + n / (states - 2) * exact[-2])
    frame = naive.random_frame(0, n, [10])
    regret = bn.score(bn.DAG(frame.columns), frame, "loglik") - bn.score(bn.DAG(frame.columns), frame, "qnml")
    assert regret == pytest.approx(math.log(exact[-1]), abs=0.03)


@pytest.mark.parametrize(("states", "rows"), [(2, 50), (2, 5000), (10, 200), (100, 50), (100, 3000)])
def test_the_default_finds_next_to_nothing_in_noise(states, rows):
    frames = [pd.DataFrame(np.random.default_rng([seed, rows]).integers(states, size=(rows, 12))) for seed in range(6)]
    assert np.mean([len(bn.learn(frame).dag.arcs) for frame in frames]) < 1


def test_the_default_affords_a_weak_dependence_among_many_states_which_bic_cannot():
    rng = np.random.default_rng(0)
    beat, shares = rng.integers(90, size=9000), rng.dirichlet(np.full(8, 5.0), 90)
    frame = pd.DataFrame({"beat": beat, "crime": (shares[beat].cumsum(axis=1) < rng.random((9000, 1))).sum(axis=1)})
    assert not bn.learn(frame, score="bic").dag.arcs
    assert bn.learn(frame).dag.skeleton == {("beat", "crime")}


def test_the_default_never_chooses_a_table_that_cannot_be_fitted():
    key = np.random.default_rng(0).integers(12_000, size=100_000)
    frame = pd.DataFrame({"key": key, "copy": key, "group": key % 7})
    dag = bn.learn(frame).dag
    assert ("copy", "key") not in dag.skeleton
    assert bn.fit(dag, frame).dag.arcs
