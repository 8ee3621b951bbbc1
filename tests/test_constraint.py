"""The constraint-based and hybrid learners. test_bnlearn.py holds them to bnlearn's graphs under the classical rule."""

import math
from functools import cache
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from naive import random_frame, subsets

import bncore as bn
from bncore._runtime.threads import STOP, working_for
from bncore.graph import Orientation
from bncore.independence.verdicts import EXACT, Findings, give_verdicts
from bncore.learners.constraint import skeleton
from bncore.learners.constraint.node_lists import NOBODY, ranked
from bncore.learners.constraint.orientation import direct_collider
from bncore.learners.constraint.separating_sets import PAIR_BUDGET, SUBSET_BUDGET, ask, largest_log_p, try_subsets
from bncore.learners.problem import Problem

CONSTRAINT_BASED = ["pc", "gs", "iamb", "fast-iamb", "inter-iamb", "mmpc", "hiton-pc"]
METHODS = [*CONSTRAINT_BASED, "mmhc", "hiton-hc", "h2pc"]
every_method = pytest.mark.parametrize("method", METHODS)
both_rules = pytest.mark.parametrize("sparse", ["safe", "classical"])


@cache
def sample(name, rows):
    return bn.datasets.network(name).sample(rows, seed=0)


def noisy(rng, column, flips=0.15):
    return column ^ (rng.random(len(column)) < flips)


def coins(rng, count, rows=4000):
    return rng.random((count, rows)) < 0.5


def chain():
    rng = np.random.default_rng(0)
    (a,) = coins(rng, 1)
    b = noisy(rng, a)
    return pd.DataFrame({"A": a, "B": b, "C": noisy(rng, b)})


def collider():
    rng = np.random.default_rng(0)
    a, c = coins(rng, 2)
    b = noisy(rng, a | c)
    return pd.DataFrame({"A": a, "B": b, "C": c, "D": noisy(rng, b)})


@both_rules
@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_a_collider_and_its_consequence_are_directed_and_a_chain_is_not(method, sparse):
    found = bn.learn(collider(), method, sparse=sparse, alpha=0.01)
    assert found.pdag == found.dag == bn.DAG("ABCD", [("A", "B"), ("C", "B"), ("B", "D")])
    found = bn.learn(chain(), method, sparse=sparse, alpha=0.01)
    assert found.pdag == bn.PDAG("ABC", edges=[("A", "B"), ("B", "C")]) == found.dag.cpdag()
    assert found.score == pytest.approx(bn.score(found.dag, chain()))


@pytest.mark.parametrize("method", ["gs", "iamb", "fast-iamb", "inter-iamb"])
def test_blankets_hold_spouses(method):
    found = bn.learn(collider(), method, alpha=0.01)
    assert found.details["blankets"] == {"A": ("B", "C"), "B": ("A", "C", "D"), "C": ("A", "B"), "D": ("B",)}


@both_rules
@every_method
def test_a_pair_that_was_never_tested_makes_no_collider(method, sparse):
    apart = [("A", "C"), ("C", "A")]
    found = bn.learn(chain(), method, sparse=sparse, forbidden=apart)
    assert found.dag.skeleton == {("A", "B"), ("B", "C")}
    assert not found.pdag.colliders()
    assert not found.dag.colliders()


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_a_forbidden_pair_can_still_be_the_ends_of_a_true_collider(method):
    found = bn.learn(collider(), method, alpha=0.01, forbidden=[("A", "C"), ("C", "A")])
    assert found.pdag.colliders() == [("A", "B", "C")]


@both_rules
@pytest.mark.parametrize("method", CONSTRAINT_BASED)
@pytest.mark.parametrize("size", [4, 5, 6])
def test_a_ring_of_colliders_ends_acyclic(method, sparse, size):
    """Each neighbouring pair shares a hidden coin, so the tests find a collider at every node of the ring."""
    hidden = coins(np.random.default_rng(1), size).astype(int)
    frame = pd.DataFrame({f"X{i}": hidden[i] + hidden[i - 1] for i in range(size)})
    found = bn.learn(frame, method, sparse=sparse, alpha=0.001)
    assert found.pdag.skeleton == found.dag.skeleton  # a DAG cannot be built with a cycle
    assert found.dag.skeleton >= {tuple(sorted((f"X{i}", f"X{(i + 1) % size}"))) for i in range(size)}


@every_method
def test_an_arc_required_between_independent_columns_is_there(method):
    found = bn.learn(collider(), method, required=[("C", "A")])
    assert ("C", "A") in found.dag.arcs
    assert method not in CONSTRAINT_BASED or ("C", "A") in found.pdag.arcs


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_one_way_edges_that_would_close_a_cycle_lose_the_weakest(method):
    frame = chain().assign(C=lambda f: noisy(np.random.default_rng(5), f.B | f.A, 0.2))
    assert len(bn.learn(frame, method).dag.arcs) == 3
    assert len(bn.learn(frame, method, forbidden=[("B", "A"), ("C", "B"), ("A", "C")]).dag.arcs) == 2


@given(st.sampled_from(METHODS), st.sampled_from(["safe", "classical"]), st.integers(0, 10**6), st.integers(1, 3))
def test_any_constraints_are_honoured(method, sparse, seed, limit):
    frame, rng = sample("insurance", 1500), np.random.default_rng(seed)
    order = rng.permutation(frame.columns).tolist()
    required = [(order[i], order[i + 3]) for i in range(0, 20, 4)]
    forbidden = {(a, b) for a in order for b in order if a != b and rng.random() < 0.3} - set(required)
    tiers = [order[:5], order[5:12]]
    found = bn.learn(
        frame, method, sparse=sparse, required=required, forbidden=forbidden, tiers=tiers, max_parents=limit
    )
    arcs = set(found.dag.arcs)
    assert arcs >= set(required)
    assert arcs >= set(found.pdag.arcs)
    assert found.dag.skeleton == found.pdag.skeleton
    assert not arcs & forbidden
    assert not any(parent in tiers[1] and child in tiers[0] for parent, child in arcs)
    assert max(map(len, found.dag.parents.values())) <= limit


@both_rules
@every_method
def test_columns_rows_and_threads_do_not_change_the_result(method, sparse, monkeypatch):
    frame = sample("alarm", 2000).assign(TWIN=lambda f: f.HR)  # a copy makes exact ties
    first = bn.learn(frame, method, sparse=sparse)
    monkeypatch.setattr(skeleton, "HEAVY", 0)
    monkeypatch.setenv("BNCORE_THREADS", "3")
    second = bn.learn(
        frame.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=1), method, sparse=sparse
    )
    assert (first.dag, first.pdag, first.score) == (second.dag, second.pdag, second.score)


@every_method
def test_constant_and_lone_columns_survive(method):
    assert bn.learn(chain().assign(K=1), method).dag.skeleton == {("A", "B"), ("B", "C")}
    assert bn.learn(chain()[["A"]], method).dag == bn.DAG("A")
    unseen = chain().assign(K=pd.Categorical(["x"] * 4000, ["x", "y"]))
    assert bn.learn(unseen, method).dag.skeleton == {("A", "B"), ("B", "C")}


@every_method
def test_the_safe_rule_keeps_an_edge_that_a_sparse_table_hides(method):
    """Z has 600 states and Y has 12, of which each Z allows two. X picks between the two."""
    rng = np.random.default_rng(0)
    z = rng.integers(600, size=3000)
    x = rng.random(3000) < np.where(z % 2, 0.2, 0.8)
    frame = pd.DataFrame({"X": x, "Y": 2 * (z % 6) + noisy(rng, x, 0.1), "Z": z})
    assert bn.independence_test(frame, "X", "Y", "Z", sparse="classical").p_value > 0.99
    assert ("X", "Y") in bn.learn(frame, method).dag.skeleton
    assert ("X", "Y") not in bn.learn(frame, "pc", sparse="classical").dag.skeleton


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
@pytest.mark.parametrize("seed", range(3))
def test_every_missing_edge_has_a_test_behind_it(method, seed):
    data = bn.Data(random_frame(seed, 400, [2, 3, 9, 25, 60, 4]))
    found = bn.learn(data, method).dag.skeleton
    assert 0 < len(found) < 15
    for x, y in set(combinations(data.names, 2)) - found:
        others = sorted(set(data.names) - {x, y})
        assert any(bn.independence_test(data, x, y, z).p_value > 0.05 for z in subsets(others))


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_columns_that_determine_each_other(method):
    rng = np.random.default_rng(0)
    code = rng.integers(6, size=4000)
    frame = pd.DataFrame({"code": code, "kind": code // 3, "outcome": rng.random(4000) < (1 + code) / 8})
    assert bn.learn(frame, method).dag.skeleton == {("code", "kind"), ("code", "outcome")}
    # An exact copy explains the outcome as well as the original, so neither may remove the other's edge.
    assert len(bn.learn(frame.assign(kind=code), method).dag.skeleton) == 3


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_a_function_of_two_columns_keeps_its_own_child_and_loses_their_other_one(method):
    rng = np.random.default_rng(0)
    a, b = rng.integers(4, size=(2, 20_000))
    frame = pd.DataFrame({"A": a, "B": b, "high": a + b > 3})
    frame["child"] = noisy(rng, frame.high, 0.2)
    frame["sibling"] = rng.random(20_000) < (1 + a + b) / 8
    found = bn.learn(frame, method, alpha=0.001).dag.skeleton
    assert found == {*product("AB", ["high", "sibling"]), ("child", "high")}


def test_chance_seldom_parts_a_determined_variable_from_its_child():
    """In ASIA, `either` is `lung` or `tub`."""
    asia = bn.datasets.network("asia")
    found = [bn.learn(asia.sample(5000, seed=seed), "mmpc").dag.skeleton for seed in range(300)]
    assert sum(("either", "xray") not in edges for edges in found) <= 3


@every_method
@pytest.mark.parametrize("stray_rows", [0, 3])
@pytest.mark.parametrize("coding", ["total", "one-hot"])
def test_columns_that_can_stand_in_for_each_other_do_not_all_lose_their_effect(method, coding, stray_rows):
    rng = np.random.default_rng(0)
    a, b = rng.integers(3, size=(2, 20_000))
    columns = [a, b, a + b] if coding == "total" else [a == 0, a == 1, a == 2]
    frame = pd.DataFrame(dict(zip("ABC", columns, strict=True)))
    frame["effect"] = rng.random(20_000) < np.array([0.1, 0.5, 0.3])[a] + np.array([0.0, 0.1, 0.45])[b]
    frame.loc[: stray_rows - 1, "C"] = frame.C.max()
    assert sum("effect" in edge for edge in bn.learn(frame, method).dag.skeleton) >= 2


@every_method
@pytest.mark.parametrize("errors", [1, 10, 30, 100])
@pytest.mark.parametrize(("states", "effect"), [(2, 0.3), (20, 0.05)])
def test_a_column_and_its_copy_with_errors_do_not_remove_each_others_edge(method, errors, states, effect):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        code = rng.integers(states, size=20_000)
        copy = np.concatenate([rng.integers(states, size=errors), code[errors:]])
        frame = pd.DataFrame({"A": code, "B": copy, "Y": rng.random(20_000) < 0.3 + effect * (code % 2)})
        learned = bn.learn(frame, method)
        assert any("Y" in edge for edge in learned.details.get("skeleton", learned.dag.skeleton))


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_a_cause_that_leaves_few_rows_free_still_separates_its_effects(method):
    rng = np.random.default_rng(0)
    cause = rng.choice(5, 4000, p=[0.3, 0.2, 0.2, 0.295, 0.005])
    x = rng.random(4000) < np.array([0, 0, 1, 1, 0.5])[cause]
    y = rng.random(4000) < np.array([0.2, 0.7, 0.3, 0.8, 0.5])[cause]
    found = bn.learn(pd.DataFrame({"C": cause, "X": x, "Y": y}), method).dag.skeleton
    assert found == {("C", "X"), ("C", "Y")}


@pytest.mark.parametrize("method", ["pc", "mmpc", "hiton-pc"])
def test_two_causes_separate_close_effects_though_their_table_is_sparse(method):
    """The table has 1,764 classical degrees of freedom, for 4,000 rows."""
    rng = np.random.default_rng(0)
    a, b = np.divmod(np.arange(4000) % 36, 6)
    x, y = (np.where(rng.random(4000) < 0.2, rng.integers(8, size=4000), np.clip(a + b - 1, 0, 7)) for _ in "XY")
    found = bn.learn(pd.DataFrame({"A": a, "B": b, "X": x, "Y": y}), method).dag.skeleton
    assert found == set(product("AB", "XY"))


@every_method
def test_rare_flags_that_never_meet_are_not_joined(method):
    learned = bn.learn(pd.DataFrame(np.eye(5000, 10, dtype=bool)), method)
    assert not learned.details.get("skeleton", learned.dag.skeleton)


@every_method
def test_forty_copies_of_a_column_do_not_start_a_search_of_all_subsets(method):
    frame = pd.DataFrame(dict.fromkeys(range(40), chain().A))
    assert len(bn.learn(frame, method).dag.arcs) >= 39


@pytest.mark.parametrize("method", ["pc", "iamb", "hiton-pc"])
def test_the_safe_rule_recovers_more_of_a_known_network(method):
    truth = bn.datasets.network("alarm").dag.skeleton
    safe, classical = (bn.learn(sample("alarm", 2000), method, sparse=rule) for rule in ("safe", "classical"))
    assert len(safe.dag.skeleton ^ truth) < len(classical.dag.skeleton ^ truth)


def test_pc_makes_no_collider_of_a_chain_whose_ends_only_seem_independent():
    """Each link is so weak that these rows show no dependence between the ends."""
    chance = {
        (a, m, b): (0.53 if a == m else 0.47) * (0.53 if m == b else 0.47) for a, m, b in product([0, 1], repeat=3)
    }
    frame = pd.DataFrame([row for row, p in chance.items() for _ in range(round(5000 * p))], columns=list("AMB"))
    assert bn.learn(frame, "pc", sparse="classical").pdag.arcs
    learned = bn.learn(frame, "pc").pdag
    assert (len(learned.edges), len(learned.arcs)) == (2, 0)


@every_method
def test_max_given_limits_the_conditioning(method):
    found = bn.learn(chain(), method, max_given=0)
    assert len(found.details.get("skeleton", found.dag.skeleton)) == 3


@pytest.mark.parametrize(
    "options", [{"alpha": 0}, {"alpha": "5%"}, {"alpha": math.nan}, {"test": "t"}, {"sparse": True}, {"max_given": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        bn.learn(chain(), "pc", **options)


@given(st.integers(0, 10**6))
def test_the_search_over_subsets_matches_its_slow_twin(seed):
    data = bn.Data(random_frame(seed, 300, [2, 3, 2, 2, 3, 2]))
    search = skeleton.PairTests(Problem(data), alpha=0.2, sparse="classical").searches[0]
    x, y, *pool = data.names
    p_values = [bn.independence_test(data, x, y, z, sparse="classical").p_value for z in subsets(pool)]
    expected = next((p for p in p_values if p > 0.2), max(p_values))
    assert math.exp(largest_log_p(search, 0, 1, np.arange(2, 6), NOBODY, EXACT)) == pytest.approx(expected)


@every_method
def test_knowing_which_columns_follow_from_others_only_saves_work(method, monkeypatch):
    frame = sample("insurance", 3000).assign(
        Code=lambda f: -f.MakeModel.cat.codes,
        Label=lambda f: f.MakeModel,
        Roomy=lambda f: f.MakeModel.cat.add_categories("unused"),
        Old=lambda f: f.Age == "Senior",
    )
    known = skeleton.PairTests(Problem(bn.Data(frame)))
    assert {known.problem.names[copy] for copy in np.flatnonzero(known.effort == 0)} == {"Label", "MakeModel"}
    thrifty = bn.learn(frame, method)
    monkeypatch.setattr(Findings, "unite_copies", lambda found, sizes: found.is_function.fill(False) or [])
    plain = bn.learn(frame, method)
    assert (thrifty.dag, thrifty.pdag, thrifty.details) == (plain.dag, plain.pdag, plain.details)


@pytest.mark.parametrize(
    ("size", "extra", "budget"), [(2, NOBODY, PAIR_BUDGET), (3, NOBODY, SUBSET_BUDGET), (2, 41, SUBSET_BUDGET)]
)
def test_the_safe_rule_draws_subsets_from_the_front_of_a_large_pool_and_stops_on_request(size, extra, budget):
    frame = pd.DataFrame(coins(np.random.default_rng(0), 40).T).add_prefix("Z").assign(A=chain().A, B=chain().B)
    tests = skeleton.PairTests(Problem(bn.Data(frame)))
    search, pool = tests.searches[0], np.arange(2, 41)
    try_subsets(search, 0, np.array([1]), pool, size, extra, EXACT, pool[:0])
    width = search.given[size - 1] - 1
    assert math.comb(width, size) <= budget < math.comb(width + 1, size)
    tests.signal[STOP] = 1
    assert math.isnan(largest_log_p(search, 0, 1, pool, NOBODY, EXACT))


def threads_of_one_learner(monkeypatch, frame):
    monkeypatch.setattr(skeleton, "HEAVY", 0)
    monkeypatch.setenv("BNCORE_THREADS", "3")
    tests = skeleton.PairTests(Problem(bn.Data(frame)))
    tests.searches[0].taken[0] = 0
    return tests.searches


def test_an_idle_thread_helps_with_a_variable_until_its_owner_is_done(monkeypatch):
    owner, helper, third = threads_of_one_learner(monkeypatch, sample("alarm", 2000))
    xs, given = np.array([5]), np.array([7])
    assert [skeleton.next_variable(search, xs) for search in (owner, helper, third)] == [5, 5, NOBODY]
    assert [search.current("is_helping") for search in (owner, helper)] == [0, 1]
    assert ask(helper, 5, 6, given) == ask(owner, 5, 6, given)
    assert skeleton.next_variable(owner, xs) == NOBODY
    assert math.isnan(ask(helper, 5, 6, given))
    assert skeleton.next_variable(helper, xs) == NOBODY
    assert not math.isnan(ask(helper, 5, 6, given))


def test_a_copy_waits_while_there_is_help_to_give_and_is_still_taken(monkeypatch):
    owner, helper, _ = threads_of_one_learner(monkeypatch, chain()[["A", "B"]].assign(C=lambda f: f.A))
    xs = np.array([0, 2])
    assert [skeleton.next_variable(search, xs) for search in (owner, helper, helper)] == [0, 0, 2]
    assert not helper.current("is_helping")


@every_method
def test_a_learner_within_a_stopped_job_does_not_go_on_to_direct_the_complete_graph(method):
    signal = np.zeros(2, np.int64)
    signal[STOP] = 1
    with working_for(signal), pytest.raises(KeyboardInterrupt):
        bn.learn(sample("alarm", 2000), method)


@given(st.lists(st.sampled_from([-3.5, -1.0, 0.0, 2.0, math.nan]), max_size=200))
def test_ranking_is_a_stable_sort(keys):
    keys = np.array(keys, float)
    assert ranked(np.arange(len(keys)), keys, 1.0).tolist() == np.argsort(keys, kind="stable").tolist()


@given(st.integers(0, 10**6))
def test_true_colliders_give_the_equivalence_class(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(list("ABCDEFGHI")).tolist()
    dag = bn.DAG(order, [pair for pair in combinations(order, 2) if rng.random() < 0.4])
    graph = Orientation(order, dag.arcs)
    for triple in dag.colliders():
        direct_collider(graph, *triple)
    graph.apply_meek_rules()
    assert graph.to_pdag() == dag.cpdag()


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_on_sparse_noise_about_alpha_of_the_pairs_are_joined(method):
    frames = pd.DataFrame(np.random.default_rng(0).integers(20, size=(20_000, 10))).groupby(np.arange(20_000) % 20)
    edges = sum(len(bn.learn(frame, method).dag.arcs) for _, frame in frames)
    assert 0.02 < edges / (20 * 45) < 0.07


@pytest.mark.parametrize("method", CONSTRAINT_BASED)
def test_a_test_without_power_removes_nothing_that_a_stronger_one_found(method):
    """Z nearly names the row, so only a few rows share a stratum."""
    rng = np.random.default_rng(0)
    z = rng.integers(200_000, size=4000)
    x = rng.random(4000) < 0.5
    frame = pd.DataFrame({"X": x, "Y": noisy(rng, x, 0.4), "Z": z})
    assert bn.independence_test(frame, "X", "Y", "Z").p_value > 0.05
    assert ("X", "Y") in bn.learn(frame, method, required=[("Z", "X"), ("Z", "Y")]).dag.skeleton


@pytest.mark.parametrize("sparse", ["safe", "classical"])
@pytest.mark.parametrize("weighted", [False, True])
def test_a_bound_in_place_of_a_table_never_claims_too_much(sparse, weighted):
    frame = sample("insurance", 5000).iloc[:, :12]
    frame["Copy"] = frame.iloc[:, 1]
    data = bn.Data(frame, weights=np.random.default_rng(0).uniform(0.5, 2, len(frame)) if weighted else None)
    found = {EXACT: [], math.log(0.05): []}
    for floor, logs in found.items():
        judge = skeleton.PairTests(Problem(data), sparse=sparse).searches[0].judge
        for z in filter(None, subsets(range(13), 3)):
            rest = np.setdiff1d(range(13), z)
            for i, x in enumerate(rest[:-1]):
                verdicts = np.empty(len(rest) - i - 1)
                give_verdicts(judge, x, rest[i + 1 :], np.array(z), floor, verdicts)
                logs.extend(verdicts)
    exact, bounded = (np.array(logs) for logs in found.values())
    is_under = exact <= floor
    assert np.array_equal(bounded[~is_under], exact[~is_under], equal_nan=True)
    assert (exact[is_under] <= bounded[is_under]).all()
    assert (bounded[is_under] <= floor).all()
    assert (exact < bounded).any()


@pytest.mark.parametrize("seed", range(20))
def test_a_learners_short_cuts_agree_with_the_full_test(seed):
    rng = np.random.default_rng(seed)
    data = bn.Data(random_frame(seed, int(rng.choice([60, 400, 5000])), rng.choice([2, 3, 8, 40], 6).tolist()))
    search = skeleton.PairTests(Problem(data)).searches[0]
    verdicts = 0
    for x, y in combinations(range(6), 2):
        for z in subsets(sorted(set(range(6)) - {x, y}), 2):
            log_p = ask(search, x, y, np.array(z, np.int64))
            full = bn.independence_test(data, data.names[x], data.names[y], [data.names[i] for i in z])
            if math.isnan(log_p):
                continue
            verdicts += 1
            if z and log_p == 0:  # also stands for given variables that nearly determine one end, and tell more
                assert full.p_value > 0.05
            else:
                assert math.exp(log_p) == pytest.approx(full.p_value, abs=1e-4)
    assert verdicts > 15


def test_among_many_columns_chance_neighbours_do_not_multiply():
    frame = pd.DataFrame(coins(np.random.default_rng(0), 1000, 200).T)
    pairs = len(bn.learn(frame, "mmhc", max_given=0).details["skeleton"])
    assert 2 * pairs / 1000 == pytest.approx(0.05 * skeleton.WIDE, rel=0.2)


@pytest.mark.parametrize("method", ["pc", "iamb", "hiton-pc"])
def test_the_graph_is_never_too_dense_to_fit(method):
    code = np.random.default_rng(0).integers(50, size=1000)
    frame = pd.DataFrame(dict.fromkeys("ABCDEF", code))
    learned = bn.learn(frame, method)
    assert len(learned.dag.arcs) + len(learned.details["dropped"]) == 15
    assert bn.fit(learned.dag, frame, "bdeu").dag == learned.dag
