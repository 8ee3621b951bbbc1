import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from networks import filled, grid, joint, marginal, random_network, with_blanks, with_rare_signs
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import bncore as bn
from bncore._runtime.random_numbers import splitmix64
from bncore.inference import batch as exact

seeds = st.integers(0, 10**6)
ASIA = bn.datasets.network("asia")
CONTRADICTION = {"either": "yes", "lung": "no", "tub": "no"}


def arbitrary_cases(net, rows, seed):
    """States drawn without regard to the network, so that some cases are impossible."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({node: rng.choice(labels, rows) for node, labels in net.states.items()})
    return frame.mask(rng.random(frame.shape) < rng.choice([0, 0.5, 1], frame.shape[1])).assign(v0=None)


def check_against_enumeration(net, cases):
    posteriors, logs = net.predict_proba(cases, net.dag.nodes), net.log_likelihood(cases, by_row=True)
    for row, found, log in zip(cases.to_dict("records"), posteriors.to_numpy(), logs, strict=True):
        table = joint(net, filled(row))
        assert np.exp(log) == pytest.approx(table.sum(), rel=1e-12, abs=0)
        expected = np.concatenate([marginal(net, table, [node]) for node in net.dag.nodes]) / (table.sum() or np.nan)
        assert_allclose(found, expected, atol=1e-12)


@given(seeds, st.sampled_from([1, 3, 9, 70]), st.sampled_from([0, 0.3]))
def test_batches_equal_enumeration(seed, rows, zeros):
    net = random_network(seed, zeros=zeros)
    check_against_enumeration(net, arbitrary_cases(net, rows, seed))


@given(seeds, st.sampled_from([1, 3, 20]), st.sampled_from([0.5, 0.9]))
def test_pruning_impossible_states_changes_no_answer(seed, rows, zeros):
    net = random_network(seed, zeros=zeros)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "SMALL_CELLS", -1)
        patch.setattr(exact, "PRUNING_COST", -1)
        check_against_enumeration(net, arbitrary_cases(net, rows, seed))
        check_against_enumeration(net, with_blanks(net.sample(rows, seed), 0.6, seed).assign(v0=None))


@given(seeds, st.sampled_from([2, 20]), st.booleans())
def test_weighted_expected_counts_equal_enumeration(seed, rows, in_logs):
    net, weights = random_network(seed, zeros=0.2), np.arange(rows) + 0.5
    cases = with_blanks(net.sample(rows, seed), 0.5, seed)
    asked, signs = with_rare_signs(net, "v0") if in_logs else (net, {})
    states = asked._codebook.encode(cases.assign(**signs), "error")
    counts = exact.Batch(asked._layout, exact.Question(families=True), states, weights=weights).run(asked._cells).counts
    tables = [joint(net, filled(row)) for row in cases.to_dict("records")]
    expected = sum(weight * table / table.sum() for weight, table in zip(weights, tables, strict=True))
    for node, parents in net.dag.parents.items():
        found = asked._layout.table(counts, asked._number[node])
        assert_allclose(found, marginal(net, expected, [*parents, node]), atol=1e-10)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("planning", [0, 1e9], ids=["a tree for each pattern", "one tree"])
def test_cliques_of_many_tiles_equal_enumeration(seed, planning, monkeypatch):
    monkeypatch.setattr(exact, "PLANNING_CELLS", planning)
    monkeypatch.setattr(exact, "SCALAR_COST", 1e-3)
    net = random_network(seed, nodes=9, most_states=5, zeros=0.1, density=0.8)
    check_against_enumeration(net, with_blanks(net.sample(12), 0.7).assign(v0=None))


@given(seeds)
def test_queries_equal_enumeration(seed):
    net = random_network(seed, zeros=0.2)
    evidence = filled(arbitrary_cases(net, 1, seed).iloc[0])
    table = joint(net, evidence)
    for node in net.dag.nodes:
        if table.sum():
            assert_allclose(net.query(node, evidence), marginal(net, table, [node]) / table.sum(), atol=1e-12)
        else:
            with pytest.raises(bn.ImpossibleEvidence):
                net.query(node, evidence)


def k2_network(prime):
    rows, roles = bn.datasets.stand_in("homicides", rows=300), bn.datasets.homicide_variables()
    scene = roles.variable[roles.role == "scene"].tolist() if prime else []
    return bn.fit(bn.learn(rows, "k2", order=roles.variable, evidence=scene, max_parents=10).dag, rows)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "name", ["asia", "alarm", "insurance", "hepar2", "andes", "pigs", "munin1", "water", "mildew", "k2", "k2′"]
)
def test_posteriors_equal_pgmpy(name):
    from pgmpy.inference import VariableElimination

    net = k2_network(name != "k2") if name.startswith("k2") else bn.datasets.network(name)
    cases, oracle = with_blanks(net.sample(16), 0.4), VariableElimination(net.to_pgmpy())
    posteriors, rng = net.predict_proba(cases), np.random.default_rng(0)
    for i in range(2 if len(net.dag.nodes) > 100 else 6):
        evidence = filled(cases.iloc[i])
        for node in rng.permutation([node for node in net.dag.nodes if node not in evidence]).tolist()[:3]:
            expected = oracle.query([node], evidence, show_progress=False).values
            assert_allclose(posteriors[node].iloc[i], expected, rtol=0, atol=1e-9)
            assert_allclose(net.query(node, evidence), expected, rtol=0, atol=1e-9)


def test_observed_parents_do_not_enlarge_cliques():
    rng, names = np.random.default_rng(0), [f"v{i:02}" for i in range(57)]
    arcs = [(parent, child) for i, child in enumerate(names) for parent in rng.permutation(names[:i])[:10]]
    dag = bn.DAG(names, arcs)
    tables = {node: rng.dirichlet([1, 1], (2,) * len(dag.parents[node])) for node in names}
    net = bn.Network(dag, dict.fromkeys(names, (0, 1)), tables)
    with pytest.raises(ValueError, match="likelihood weighting"):
        net.predict_proba(pd.DataFrame(index=[0]))
    cases = with_blanks(net.sample(40), 0.2).assign(v00=None)  # every node is blank somewhere
    found = net.predict_proba(cases, "v00").to_numpy()
    either = np.stack([net.log_likelihood(cases.assign(v00=state), by_row=True) for state in (0, 1)], axis=1)
    assert_allclose(found, np.exp(either - logsumexp(either, axis=1, keepdims=True)), atol=1e-12)
    assert np.isfinite(net.predict_proba(net.sample(2)[names[21:]]).to_numpy()).all()


def test_evidence_is_a_label_never_a_position():
    net = bn.fit(bn.DAG("XY", [("X", "Y")]), pd.DataFrame({"X": [1, 2], "Y": [1, 2]}), "none")
    for method in ("exact", "lw"):
        assert net.query("Y", {"X": 2}, method).to_dict() == {1: 0, 2: 1}
    assert net.predict(pd.DataFrame({"X": [2, 1]})).Y.tolist() == [2, 1]
    assert net.predict(pd.DataFrame({"X": pd.Categorical([2, 1], [7, 2, 1])})).Y.tolist() == [2, 1]
    with pytest.raises(ValueError, match=r"'X' the value 0, which is not one of its states \(1, 2\)"):
        net.query("Y", {"X": 0})


def test_impossible_evidence_is_an_error_alone_and_a_blank_row_in_a_batch():
    for method, target in itertools.product(["exact", "lw"], ["dysp", "asia", "either"]):
        with pytest.raises(bn.ImpossibleEvidence, match="probability zero"):
            ASIA.query(target, CONTRADICTION, method)
    cases = pd.DataFrame([CONTRADICTION, {"lung": "yes"}] * 5, index=list("abcdefghij"))
    posteriors, predicted = ASIA.predict_proba(cases, ["dysp", "lung"]), ASIA.predict(cases, ["dysp", "lung"])
    assert posteriors.isna().all(axis=1).tolist() == predicted.isna().all(axis=1).tolist() == [True, False] * 5
    assert_allclose(posteriors.loc["b", "dysp"], ASIA.query("dysp", {"lung": "yes"}))
    assert predicted.loc["j"].tolist() == ["yes", "yes"]
    assert ASIA.log_likelihood(cases) == -np.inf


def test_a_long_observed_chain_does_not_underflow():
    names, step = [f"x{i:04}" for i in range(2001)], np.array([[0.9, 0.1], [0.2, 0.8]])
    tables = dict.fromkeys(names, step) | {names[0]: [0.5, 0.5]}
    net = bn.Network(bn.DAG(names, itertools.pairwise(names)), dict.fromkeys(names, (0, 1)), tables)
    evidence = {name: i % 2 for i, name in enumerate(names) if i != 1000}
    expected = step[1] * step[:, 1] / (step[1] @ step[:, 1])
    assert_allclose(net.query("x1000", evidence), expected)
    assert_allclose(net.query("x1000", evidence, "lw", 20_000), expected, atol=0.01)
    cases = pd.DataFrame([evidence] * 9)
    assert_allclose(net.predict_proba(cases), [expected] * 9)
    assert net.log_likelihood(cases[:1]) == pytest.approx(np.log(0.5 * 0.66) + 999 * np.log(0.1 * 0.2))


@pytest.mark.parametrize("rows", [1, 9])
def test_overwhelming_evidence_can_still_be_overturned(rows):
    """A thousand clues favour one cause by 10 ** 3000, and a thousand more take all that back."""
    clues = [f"c{i:04}" for i in range(2001)]
    tables = dict.fromkeys(clues, np.array([[0.999, 0.001], [0.001, 0.999]])) | {"cause": [0.5, 0.5]}
    net = bn.Network(bn.DAG(tables, [("cause", clue) for clue in clues]), dict.fromkeys(tables, (0, 1)), tables)
    evidence = {clue: int(i >= 1000) for i, clue in enumerate(clues)}
    assert_allclose(net.query("cause", evidence), [0.001, 0.999])
    assert_allclose(net.predict_proba(pd.DataFrame([evidence] * rows)), [[0.001, 0.999]] * rows)


def test_a_long_hidden_chain_equals_the_forward_algorithm():
    step, emit = np.array([[0.9, 0.1], [0.0, 1.0]]), np.array([[0.7, 0.3], [0.1, 0.9]])
    hidden, seen = [f"h{i:04}" for i in range(2000)], [f"s{i:04}" for i in range(2000)]
    tables = dict.fromkeys(hidden, step) | dict.fromkeys(seen, emit) | {hidden[0]: [0.5, 0.5]}
    dag = bn.DAG(tables, [*itertools.pairwise(hidden), *zip(hidden, seen, strict=True)])
    net, labels = bn.Network(dag, dict.fromkeys(tables, (0, 1)), tables), [1] * 900 + [0] * 1100
    forward = np.log(0.5 * emit[:, labels[0]])
    for label in labels[1:]:
        forward = logsumexp(forward[:, None], b=step, axis=0) + np.log(emit[:, label])
    evidence = dict(zip(seen, labels, strict=True))
    assert_allclose(net.query(hidden[-1], evidence), np.exp(forward - logsumexp(forward)))
    assert net.log_likelihood(pd.DataFrame([evidence])) == pytest.approx(logsumexp(forward))


@given(seeds, st.sampled_from([2, 9]))
def test_the_pass_in_logarithms_equals_the_plain_one(seed, rows):
    net = random_network(seed, zeros=0.2)
    faint, signs = with_rare_signs(net, "v0")
    cases = arbitrary_cases(net, rows, seed)
    assert_allclose(faint.predict_proba(cases.assign(**signs)), net.predict_proba(cases), atol=1e-11)
    expected = net.log_likelihood(cases, by_row=True) + 3 * np.log(1e-200)
    assert_allclose(faint.log_likelihood(cases.assign(**signs), by_row=True), expected)


def test_unconnected_parts_and_no_arcs():
    rows = ASIA.sample(500)
    for arcs in ([], [("smoke", "lung"), ("bronc", "dysp")]):
        net = bn.fit(bn.DAG(rows.columns, arcs), rows, "none")
        expected = rows.dysp.value_counts(normalize=True, sort=False)
        assert_allclose(net.query("dysp", {"lung": "yes"}), expected)
        assert_allclose(net.predict_proba(rows[["lung"]], "dysp"), [expected] * 500)


def test_a_tree_past_the_limit_is_refused_and_likelihood_weighting_answers():
    net = grid(40)
    for ask in (lambda: net.query("39_39"), lambda: net.predict(pd.DataFrame({"00_00": [0, 1, None]}), "39_39")):
        with pytest.raises(ValueError, match=r'limit is 100,000,000.*method="lw"'):
            ask()
    assert net.query("39_39", method="lw", samples=1000).sum() == pytest.approx(1)
    assert_allclose(net.query("00_01"), net.tables["00_00"] @ net.tables["00_01"])  # the rest is barren


def test_costly_cases_that_repeat_get_their_own_answers():
    net = grid(10)
    cases = with_blanks(net.sample(3000)[["09_09", "00_05"]], 0.2)
    found, logs = net.predict_proba(cases, "05_05"), net.log_likelihood(cases, by_row=True)
    for i in cases.drop_duplicates(keep="last").index:
        assert_allclose(found.iloc[i], net.query("05_05", filled(cases.iloc[i])))
        assert logs[i] == pytest.approx(net.log_likelihood(cases.iloc[[i]]))


def test_a_large_single_query_equals_likelihood_weighting():
    net = grid(14)
    assert_allclose(net.query("07_07", {"13_13": 1}), net.query("07_07", {"13_13": 1}, "lw"), atol=0.01)


@given(seeds)
def test_likelihood_weighting_approaches_the_exact_answer(seed):
    net = random_network(seed, most_states=12, nodes=4, zeros=0.2)
    evidence = net.sample(1, seed).iloc[0][["v1", "v2"]].to_dict()
    assert_allclose(net.query("v0", evidence, "lw", seed=seed), net.query("v0", evidence), atol=0.03)


def test_a_state_never_drawn_is_listed():
    assert ASIA.query("either", {"lung": "yes"}, "lw", 10).to_dict() == {"yes": 1, "no": 0}


@pytest.mark.parametrize(("nodes", "states"), [(6, 3), (3, 14), (1, 40_000)])
def test_samples_follow_the_joint_distribution(nodes, states):
    net = random_network(1, nodes, states, zeros=0.2, density=0.7)
    rows, expected = net.sample(300_000), 300_000 * joint(net)
    counts = np.zeros(expected.shape)
    np.add.at(counts, tuple(rows[node].cat.codes for node in net.dag.nodes), 1)
    assert not counts[expected == 0].any()
    common = expected > 5
    statistic = ((counts[common] - expected[common]) ** 2 / expected[common]).sum()
    assert 1e-4 < stats.chi2.sf(statistic, common.sum()) < 1 - 1e-4


@pytest.mark.parametrize("states", [1, 2, 3, 4, 5, 8, 9, 16, 17, 126, 127, 128])
def test_a_sample_is_the_inverse_distribution_function_of_its_draws(states):
    rng = np.random.default_rng(states)
    weights = rng.random((states + 1, states)) * (rng.random((states + 1, states)) < 0.6)
    weights[np.arange(states + 1), rng.integers(states, size=states + 1)] += 0.1
    tables = weights / weights.sum(axis=1, keepdims=True)
    labels = dict.fromkeys("AB", range(states))
    net = bn.Network(bn.DAG("AB", [("A", "B")]), labels, {"A": tables[-1], "B": tables[:-1]})
    rows, parent = net.sample(1100, seed=5), np.full(1100, -1)
    for node, stream in zip("AB", np.random.SeedSequence(5).generate_state(2, np.uint64), strict=True):
        draws = np.array([(splitmix64(stream, row) >> 33) / 2**31 for row in range(1100)])
        parent = (tables[parent].cumsum(axis=1) <= draws[:, None]).sum(axis=1)
        pd.testing.assert_extension_array_equal(rows[node].array, pd.Categorical(parent, range(states)))
        assert rows[node].cat.codes.dtype == pd.Categorical([], range(states)).codes.dtype


def test_one_seed_gives_one_result_on_any_number_of_threads(monkeypatch):
    net, results = bn.datasets.network("alarm"), []
    for threads in "13":
        monkeypatch.setenv("BNCORE_THREADS", threads)
        rows = net.sample(120_000, seed=3)
        weighted = net.query("HYPOVOLEMIA", {"BP": "LOW"}, "lw", 300_000, seed=3)
        results.append((rows, weighted, net.predict_proba(with_blanks(rows[:9000], 0.3))))
    assert all(one.equals(other) for one, other in zip(*results, strict=True))
    assert net.sample(700, seed=3).equals(rows[:700])
    assert not net.sample(700, seed=4).equals(rows[:700])


def test_the_likelihood_from_counts_is_the_sum_over_rows():
    rows = ASIA.sample(3000, seed=0)
    expected = ASIA.log_likelihood(rows, by_row=True).sum()
    for table in rows, rows.astype(str).iloc[:, ::-1], bn.Data(rows.astype(str).assign(extra=1)):
        assert ASIA.log_likelihood(table) == pytest.approx(expected, rel=1e-12)
    assert ASIA.log_likelihood(rows.assign(either="no")) == -np.inf
