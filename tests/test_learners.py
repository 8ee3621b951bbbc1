"""What every method promises."""

import os
import subprocess
import sys

import naive
import numpy as np
import pandas as pd
import pytest

import bncore as bn
from bncore.learners.registry import DEFAULT_SCORES

every_method = pytest.mark.parametrize("method", bn.METHODS)


def learn(frame, method, **options):
    if method == "k2":
        options["order"] = sorted(frame.columns)
    if method.endswith("pso"):
        options |= {"particles": 12, "iterations": 30}
    return bn.learn(frame, method, **options)


@pytest.fixture(scope="module")
def asia():
    return bn.datasets.network("asia").sample(2000, seed=1)


@every_method
def test_the_order_of_rows_and_columns_and_the_threads_change_nothing(method, monkeypatch):
    frame = bn.datasets.network("sachs").sample(3000, seed=2).astype(str)
    monkeypatch.setenv("BNCORE_THREADS", "2")
    first = learn(frame, method)
    monkeypatch.setenv("BNCORE_THREADS", "1")
    second = learn(frame.sample(frac=1, random_state=0).iloc[:, ::-1], method)
    assert first.dag == second.dag == bn.DAG(first.dag.nodes, first.dag.arcs)  # which refuses a cycle
    assert first.score == pytest.approx(bn.score(first.dag, frame, DEFAULT_SCORES.get(method, "bic")), rel=1e-12)


@pytest.mark.parametrize("method", ["hc", "tabu", "k2", "order", "exact", "auto"])
def test_work_long_enough_for_threads_gives_the_same_result(method, monkeypatch):
    frame = naive.random_frame(0, 120_000, [30, 40, 3, 26, 5, 2, 50, 4, 3])
    results = []
    for threads in "123":
        monkeypatch.setenv("BNCORE_THREADS", threads)
        results.append(learn(frame, method))
    assert len({(found.dag, found.score) for found in results}) == 1


@every_method
def test_constraints_are_honoured(method, asia):
    frame = asia.assign(a_coin=np.random.default_rng(0).integers(2, size=len(asia)))
    tiers = [["dysp", "bronc"], ["either", "lung"]]
    forbidden = [("either", "xray"), ("xray", "either")]
    dag = learn(frame, method, required=[("a_coin", "smoke")], forbidden=forbidden, tiers=tiers, max_parents=1).dag
    assert ("a_coin", "smoke") in dag.arcs
    assert not {*forbidden, *((late, early) for early in tiers[0] for late in tiers[1])} & set(dag.arcs)
    assert max(map(len, dag.parents.values())) == 1
    assert len(dag.arcs) > 2


@every_method
def test_constant_and_lone_columns_survive(method, asia):
    dag = learn(asia.assign(constant="k"), method).dag
    assert dag.nodes == (*asia.columns, "constant")
    assert dag.markov_blanket("constant") == ()
    assert learn(asia[["smoke"]], method).dag == bn.DAG(["smoke"])
    assert learn(asia.head(1).astype(str), method).dag.arcs == ()
    assert learn(asia, method, max_parents=0).dag.arcs == ()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"required": [("tub", "lung")], "forbidden": [("tub", "lung")]}, "'tub' → 'lung' is ruled out"),
        ({"required": [("tub", "lung")], "tiers": [["lung"], ["tub"]]}, "ruled out"),
        ({"required": [("tub", "lung"), ("lung", "tub")]}, "cycle"),
        ({"required": [("tub", "lung"), ("asia", "lung")], "max_parents": 1}, "2 required parents"),
        ({"required": ("tub", "lung")}, "pairs"),
        ({"forbidden": [("Tub", "lung")]}, "did you mean 'tub'"),
        ({"tiers": [["tub"], ["tub"]]}, "more than one tier"),
        ({"max_parents": -1}, "max_parents must be"),
        ({"restart": 3}, "no option 'restart'"),
        ({"method": "hill"}, "unknown method 'hill'"),
        ({"method": "k2"}, "k2 needs order="),
        ({"method": "order", "effort": float("inf")}, "time_limit"),
        ({"start": bn.DAG(["tub", "lung"], [("tub", "lung")]), "max_parents": 0}, "1 start parents"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(options, cause, asia):
    with pytest.raises(ValueError, match=cause):
        bn.learn(asia, **{"method": "hc"} | options)


def test_hash_seeds_change_nothing():
    code = (
        "import bncore as bn, pandas as pd; rows = pd.DataFrame({'left': [0, 1] * 50, 'right': [0, 1] * 50});"
        "print([bn.learn(rows, method).dag.arcs for method in ('auto', 'hc', 'pc', 'mmhc')])"
    )
    runs = [
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": s}) for s in "123"
    ]
    assert len(set(runs)) == 1
    assert runs[0].count(b"left") == 4


def test_mixed_column_types_are_learned_from_alike(asia):
    mixed = pd.DataFrame({name: asia[name] == "yes" for name in asia}).astype({"tub": int, "lung": str})
    assert bn.learn(mixed).dag == bn.learn(asia).dag


@pytest.mark.parametrize("method", ["auto", "hc", "exact", "mmhc"])
@pytest.mark.parametrize("options", [{"required": [("c", "b")]}, {"forbidden": [("b", "c")]}, {"tiers": ["c", "b"]}])
def test_directions_that_constraints_force_stay_in_the_pdag(method, options):
    flips = np.random.default_rng(0).random((3, 2000)) < [[0.5], [0.1], [0.1]]
    chain = pd.DataFrame(np.logical_xor.accumulate(flips).T, columns=list("cba"))
    learned = bn.learn(chain, method, **options)
    assert learned.pdag == learned.dag == bn.DAG("abc", [("c", "b"), ("b", "a")])
    assert not bn.learn(chain, method).pdag.arcs


@pytest.mark.parametrize("method", ["auto", "hc", "pc"])
def test_drawn_cells_are_not_evidence(method):
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.integers(3, size=(2000, 20))).mask(rng.random((2000, 20)) < 0.5)
    by_chance = 0.05 * 190 if method == "pc" else 1
    assert len(bn.learn(noise, method).dag.arcs) <= 1.5 * by_chance


@pytest.mark.parametrize("method", ["auto", "hc", "pc"])
def test_a_column_of_one_label_or_blanks_stays_alone(method, asia):
    flagged = asia.assign(flag=np.where(asia["smoke"] == "yes", "Y", None))
    dag = bn.learn(flagged, method).dag
    assert dag.markov_blanket("flag") == ()
    assert bn.fit(dag, flagged).query("flag")["Y"] == 1


def test_an_iterator_serves_every_fold(asia):
    order, evidence = list(asia.columns), ["either", "xray", "dysp"]
    listed = bn.cross_validate(asia, "k2", k=3, order=order, evidence=evidence)
    assert bn.cross_validate(asia, "k2", k=3, order=iter(order), evidence=iter(evidence)).equals(listed)
