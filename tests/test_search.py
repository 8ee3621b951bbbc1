"""The score-based learners, against naive twins and brute force."""

import threading
from functools import cache

import naive
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bncore as bn
from bncore._runtime.threads import STOP, new_signal, working_for
from bncore.counts.cache import new_cache
from bncore.learners.bit_graphs import Rules, pack, unpack
from bncore.learners.local.hill_climb_moves import Climb, advance
from bncore.learners.local.look_ahead import Scout, keep_ahead, look_ahead
from bncore.learners.problem import Problem
from bncore.scores import SCORES

SEEDS = st.integers(0, 999)
all_dags = cache(naive.all_dags)


def scorer(frame, name="bic"):
    family = cache(lambda node, parents: naive.family_score(frame, node, parents, name))
    return lambda dag: sum(family(node, parents) for node, parents in dag.parents.items())


def naive_search(frame, name, patience):
    score, dag = scorer(frame, name), bn.DAG(frame.columns)
    best, visited, setbacks = dag, [dag], 0
    while options := [other for other in naive.neighbours(dag) if other not in visited[-10:]]:
        top = max(map(score, options))
        if top <= score(dag) + 1e-8:
            setbacks += 1
            if setbacks > patience:
                break
        dag = next(other for other in options if score(other) >= top - 1e-8)
        visited.append(dag)
        if score(dag) > score(best) + 1e-8:
            best, setbacks = dag, 0
    return best


@settings(max_examples=25)
@given(SEEDS, st.sampled_from(["bic", "aic", "k2", "bdeu"]), st.sampled_from([("hc", 0), ("tabu", 10)]))
def test_greedy_searches_take_the_steps_of_their_naive_twin(seed, name, method):
    frame = naive.random_frame(seed, 400, [2, 3, 2, 4, 30, 2])
    assert bn.learn(frame, method[0], score=name).dag == naive_search(frame, name, method[1])


def best_legal_gain(problem, family, matrix):
    graph = nx.DiGraph(matrix)
    reach, gains = nx.transitive_closure_dag(graph), []

    def change(parent, child):
        parents = frozenset(graph.pred[child])
        is_full = parent not in parents and len(parents) == problem.max_parents
        if is_full or not problem.allowed[parent, child] or problem.required[parent, child]:
            return -np.inf
        return family(child, parents ^ {parent}) - family(child, parents)

    for parent, child in np.argwhere(problem.allowed).tolist():
        if not reach.has_edge(child, parent):
            gains.append(change(parent, child))
        if matrix[parent, child] and not any(reach.has_edge(parent, other) for other in graph.pred[child]):
            gains.append(change(parent, child) + change(child, parent))
    return max(gains)


@pytest.mark.parametrize("seed", range(3))
def test_each_move_of_a_wide_climb_out_of_a_wrong_graph_is_the_best_legal_one(seed):
    """The start has every arc the wrong way round, so that deletions and reversals keep changing what is legal."""
    truth, rng = bn.datasets.disguised("win95pts", seed), np.random.default_rng(seed)
    rows = truth.sample(1500, seed=seed)
    turned = [(b, a) for a, b in truth.dag.arcs if b in truth.dag.children[a][:3]]
    barred = [(a, b) for a in rows for b in rows if a != b and (a, b) not in turned and rng.random() < 0.3]
    problem = Problem(bn.Data(rows), score="k2", max_parents=3, required=turned[:3], forbidden=barred)
    climb = Climb(Rules(problem), pack(problem.matrix(turned)), problem.rows.widest_first, 0, 0, 1)
    family = cache(problem.family_score)
    climb.gains[:] = 1e9  # as memory that was never written may be
    own_scorer, history, expected, over = problem.scorer(10**5), [], [], False
    while not over:
        expected.append(best_legal_gain(problem, family, unpack(climb.graph)))
        _, over = advance(climb, own_scorer, score := np.empty(1))
        history += score.tolist()
    assert len(history) > 50
    assert [*np.diff(history), 0] == pytest.approx(np.maximum(expected, 0), abs=1e-6)
    assert (climb.best == climb.graph).all()


def test_a_climb_can_drop_any_of_very_many_parents():
    rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(500, 11))).add_prefix("v")
    crowded = bn.DAG(rows.columns, [(name, "v0") for name in rows.columns[1:]])
    found, score = bn.learn(rows, "hc", start=crowded), scorer(rows)
    assert found.history[1] == pytest.approx(max(map(score, naive.neighbours(crowded))))
    assert len(found.dag.parents["v0"]) <= 1


def test_a_climb_can_start_from_a_graph_and_restarts_leave_a_summit():
    alarm = bn.datasets.network("alarm")
    rows = alarm.sample(3000, seed=0)
    plain, started = bn.learn(rows, "hc"), bn.learn(rows, "hc", start=alarm.dag)
    assert started.history[0] == pytest.approx(bn.score(alarm.dag, rows))
    assert (started.history[1:] > started.history[:-1]).all()
    assert bn.learn(rows, "hc", restarts=30).score > plain.score


def test_k2_finds_the_graph_of_cooper_and_herskovits():
    cases = ["100", "111", "001", "111", "000", "011", "111", "000", "111", "000"]  # their Table 1
    frame = pd.DataFrame(map(list, cases), columns=["x1", "x2", "x3"])
    learned = bn.learn(frame, "k2", order=frame.columns, max_parents=2)
    assert learned.dag.arcs == (("x1", "x2"), ("x2", "x3"))
    assert 2.718281828**learned.score == pytest.approx(2.23e-9, rel=2e-3)


@given(SEEDS, st.integers(1, 4), st.integers(0, 6))
def test_k2_and_k2_prime_match_their_naive_twin(seed, most, observed):
    frame = naive.random_frame(seed, 150, [2, 2, 3, 2, 2, 4, 2])
    order = list(frame.columns)
    evidence = order[len(order) - observed :]
    dag = bn.learn(frame, "k2", order=order, max_parents=most, evidence=evidence).dag
    assert dag == naive.k2(frame, order, most, evidence)
    assert not any(set(arc) <= set(evidence) for arc in dag.arcs)


@pytest.mark.parametrize(("name", "nodes"), [*((name, 4) for name in SCORES), ("bic", 5), ("k2", 5), ("bic", 2)])
def test_exact_equals_brute_force(name, nodes):
    frame = naive.random_frame(SCORES.index(name), 300, [2, 3, 2, 4, 3][:nodes])
    dags, score = all_dags(tuple(sorted(frame.columns))), scorer(frame, name)
    constrained = [dag for dag in dags if ("v01", "v00") in dag.arcs and max(map(len, dag.parents.values())) <= 1]
    for solver in "dp", "ip":
        for allowed, options in (dags, {}), (constrained, {"required": [("v01", "v00")], "max_parents": 1}):
            learned = bn.learn(frame, "exact", solver=solver, score=name, **options)
            assert learned.details["proven"]
            tolerance = 1e-2 if name == "hierarchical" else 1e-6  # its terms are rounded
            assert learned.score == pytest.approx(max(map(score, allowed)), abs=tolerance)
            assert learned.score == pytest.approx(score(learned.dag), abs=tolerance)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("start", ["order search", "no arcs"])
def test_integer_and_dynamic_programming_agree(seed, start, monkeypatch):
    rows = bn.datasets.network("insurance").sample(1500, seed=seed).sample(13 + seed, axis=1, random_state=seed)
    if start == "no arcs":  # so that the program must find the optimum, not merely confirm it
        from bncore.learners import bit_graphs as moves
        from bncore.learners.exact import optimum as exact
        from bncore.learners.local import hill_climb as greedy

        empty = bn.score(bn.DAG(rows.columns), rows)
        monkeypatch.setattr(exact, "best_of_orders", lambda p, *_: greedy.Summit(moves.pack(p.required), empty, []))
    integer, dynamic = (bn.learn(rows, "exact", solver=solver, max_parents=3) for solver in ("ip", "dp"))
    assert integer.details["proven"]
    assert bn.score(integer.dag, rows) == pytest.approx(dynamic.score, abs=1e-6)


def test_integer_programming_proves_an_optimum_on_alarm():
    alarm = bn.datasets.network("alarm")
    rows = alarm.sample(1000, seed=0)
    learned = bn.learn(rows, "exact", max_parents=3)
    assert learned.details["proven"]
    assert bn.learn(rows, "order", max_parents=3).score == pytest.approx(learned.score, abs=1e-6)


def test_out_of_time_exact_claims_no_proof():
    learned = bn.learn(bn.datasets.network("alarm").sample(1000, seed=0), "exact", time_limit=1e-9)
    assert learned.dag.arcs
    assert learned.details["bound"] > learned.score
    assert not learned.details["proven"]


def test_exact_refuses_what_it_cannot_finish():
    rows = bn.datasets.network("andes").sample(5000, seed=0)
    with pytest.raises(ValueError, match="limited to 26 variables"):
        bn.learn(rows, "exact", solver="dp")
    with pytest.raises(ValueError, match="set max_parents="):
        bn.learn(rows, "exact")


@pytest.mark.parametrize("name", ["child", "insurance", "alarm"])
def test_order_search_beats_tabu_search(name):
    truth = bn.datasets.network(name)
    rows = truth.sample(5000, seed=3)
    default, tabu = bn.learn(rows, "order"), bn.learn(rows, "tabu")
    assert default.score >= max(tabu.score, bn.score(truth.dag, rows)) - 1e-6
    assert bn.shd(default.dag, truth.dag) <= bn.shd(tabu.dag, truth.dag)


@pytest.mark.parametrize("method", ["order", "anneal"])
def test_stochastic_searches_reach_the_optimum_of_a_small_problem(method):
    rows = bn.datasets.network("sachs").sample(2000, seed=0)
    assert bn.learn(rows, method).score == pytest.approx(bn.learn(rows, "exact").score, abs=1e-6)


@pytest.mark.parametrize("method", ["hc", "tabu", "order", "auto", "k2"])
def test_searches_work_across_the_words_of_a_bit_set(method):
    """Twelve columns, spread among 130 constant ones, must give the graph that they give alone."""
    small = naive.random_frame(4, 600, [2, 3] * 6).rename(columns=lambda name: f"v{12 * int(name[1:]):03}")
    wide = pd.concat([small, pd.DataFrame(0, small.index, [f"v{i:03}" for i in range(142) if i % 12])], axis=1)
    found = []
    for frame in small, wide:
        options = {"order": sorted(frame.columns, reverse=True)} if method == "k2" else {"score": "bic"}
        found.append(bn.learn(frame, method, **options))
    assert len(found[0].dag.arcs) > 5
    assert found[1].score == pytest.approx(found[0].score)
    assert found[1].dag.arcs == found[0].dag.arcs or method in ("order", "auto")  # which draw among equal graphs


@pytest.mark.parametrize("method", ["hc", "tabu", "order", "auto"])
def test_a_search_of_many_nodes_reports_its_graphs_score_and_nears_the_truth(method):
    truth = bn.datasets.disguised("win95pts")
    rows = truth.sample(3000)
    learned = bn.learn(rows, method)
    assert learned.score == pytest.approx(bn.score(learned.dag, rows, "hierarchical" if method == "auto" else "bic"))
    assert len(learned.dag.skeleton & truth.dag.skeleton) > 0.7 * len(truth.dag.arcs)


@pytest.mark.parametrize("method", ["auto", "order"])
def test_parents_that_pay_only_together_are_found(method):
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(1000, 25)))
    frame[7] = frame[3] ^ frame[20]
    dag = bn.learn(frame, method).dag
    assert any({"3", "7", "20"} <= {node, *parents} for node, parents in dag.parents.items())


@pytest.mark.parametrize("method", ["hc", "tabu"])
@pytest.mark.parametrize("score", ["bic", "bds", "hierarchical"])
def test_threads_that_look_ahead_change_nothing_in_a_climb(method, score, monkeypatch):
    rows, climbs = bn.datasets.network("hailfinder").sample(7000, seed=0), []
    for threads in "1", "2", "2", "5":
        monkeypatch.setenv("BNCORE_THREADS", threads)
        learned = bn.learn(rows, method, score=score, max_parents=3)
        climbs.append((learned.dag, learned.history.tolist()))
    assert climbs == climbs[:1] * 4


def test_looking_ahead_caches_what_the_climb_asks_for_next():
    problem = Problem(bn.Data(bn.datasets.network("alarm").sample(3000, seed=0)))
    work = []
    for is_scouted in False, True:
        cache = new_cache(10**5)
        climb = Climb(Rules(problem), pack(problem.required), problem.rows.widest_first, 0, 0, 1)
        scorer = problem.scorer(cache)
        advance(climb, scorer, np.empty(1))
        first_step = scorer.current("work")
        if is_scouted:
            look_ahead(Scout(problem.scorer(cache), climb, 0, 1), climb)
        advance(climb, scorer, np.empty(15))
        work.append(scorer.current("work") - first_step)
    assert work[1] < work[0] / 2


def test_a_scout_stops_with_its_job_though_the_climb_never_began():
    problem = Problem(bn.Data(bn.datasets.network("asia").sample(100, seed=0)))
    climb, signal = Climb(Rules(problem), pack(problem.required), problem.rows.widest_first, 0, 0, 1), new_signal()
    signal[STOP] = 1

    def scout():
        with working_for(signal):
            keep_ahead(Scout(problem.scorer(0), climb, 0, 1), climb)

    (thread := threading.Thread(target=scout, daemon=True)).start()
    thread.join(120)
    assert not thread.is_alive()
