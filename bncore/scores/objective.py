"""The scores by name, and the score of a whole graph."""

import math
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

import numpy as np

from bncore._runtime.checks import check_choice, check_positive
from bncore._runtime.compiler import leaf
from bncore._runtime.limits import MAX_ISS
from bncore._runtime.simd import take_ticket
from bncore._runtime.structs import Struct
from bncore._runtime.threads import STOP, Lane, in_lanes, new_signal
from bncore.counts.cache import new_cache
from bncore.counts.rows import Rows, rows_of
from bncore.data import Table, as_data
from bncore.graph import DAG
from bncore.scores.custom import Custom, FamilyScore, custom_additions
from bncore.scores.dirichlet import BDEU, BDS, K2, Dirichlet, dirichlet_additions
from bncore.scores.hierarchical import Hierarchical, hierarchical_additions
from bncore.scores.likelihood import Likelihood, mit_additions, priced_additions, qnml_additions
from bncore.scores.perturbed import Perturbed, perturbed_additions
from bncore.scores.scorer import Scorer, family_score

SCORES = ("loglik", "aic", "bic", "mit", "k2", "bdeu", "bds", "qnml", "hierarchical")
LEAST_TOLERANCE = 1.49e-8  # bnlearn's
TOLERANCE_PER_ROW = 1e-13  # a larger score has a larger rounding error
HEAVY_CODES = 1_000_000  # rows times families, above which threads pay
BRIEF_CODES = 20_000_000
LARGE_TABLE_WORK = 10  # how many more families one is worth if it has more cells than there are rows


class Objective:
    """A score, by name or as a function of one family's counts. BDeu and BDs spread `iss` rows over each table."""

    def __init__(self, score: str | FamilyScore = "bic", iss: float = 1.0) -> None:
        self.function = score if callable(score) else None
        self.name = "custom" if callable(score) else check_choice("score", score, SCORES)
        self.iss = check_positive("iss", iss, MAX_ISS)
        self.perturbation: int | None = None  # a random stream, for an ensemble's member
        self._failures: list[BaseException] = []

    def scorer(self, rows: Rows, cache: np.ndarray) -> Scorer:
        """A scorer for one thread. Threads on the same rows and objective may share a `cache`."""
        tolerance = max(LEAST_TOLERANCE, rows.evidence * TOLERANCE_PER_ROW)
        scorer = Scorer(*self._implementation(rows, cache), tolerance)
        if self.perturbation is None:
            return scorer
        return Scorer(perturbed_additions, Perturbed(scorer, rows, self.perturbation), tolerance)

    def _implementation(self, rows: Rows, cache: np.ndarray) -> tuple[Any, Struct]:
        if self.function is not None:
            return custom_additions, Custom(rows, cache, self.function, self._failures)
        match self.name:
            case "hierarchical":
                return hierarchical_additions, Hierarchical(rows, cache)
            case "k2" | "bdeu" | "bds":
                prior = {"k2": K2, "bdeu": BDEU, "bds": BDS}[self.name]
                return dirichlet_additions, Dirichlet(rows, cache, prior, self.iss)
            case "qnml":
                return qnml_additions, Likelihood(rows, cache)
            case "mit":
                return mit_additions, Likelihood(rows, cache, mit=True)
        price = {"loglik": 0.0, "aic": 1.0, "bic": math.log(rows.evidence) / 2}[self.name]
        return priced_additions, Likelihood(rows, cache, price)

    def raise_any_failure(self) -> None:
        """Raise what a score that is a function raised while a kernel was calling it."""
        if self._failures:
            raise self._failures[0]


def score(dag: DAG, table: Table, score: str | FamilyScore = "bic", *, iss: float = 1.0) -> float:
    """The score of `dag` on the rows of `table`: one of SCORES, or a function of one family's counts."""
    if not isinstance(dag, DAG):
        raise ValueError(f"only a DAG has a score, not a {type(dag).__name__}; use `.dag` or `.to_dag()`")
    objective = Objective(score, iss)
    data = as_data(table, dag.nodes)
    families = [(data.position[node], [data.position[p] for p in dag.parents[node]]) for node in data.names]
    return total_score(rows_of(data), objective, families)


def total_score(rows: Rows, objective: Objective, families: Iterable[tuple[int, list[int]]]) -> float:
    """The sum of the scores of these (child, parents) families."""
    listed = sorted(families, key=lambda family: -len(family[1]))  # no thread should start a long one last
    members = np.array([node for child, parents in listed for node in (*parents, child)], np.int64)
    starts = np.array(list(accumulate((len(parents) + 1 for _, parents in listed), initial=0)))
    sizes = rows.sizes.tolist()
    scores, taken, work = np.zeros(len(listed)), np.zeros(1, np.int64), rows.length * len(listed)
    for child, parents in listed:
        if len(parents) > 1 and math.prod([sizes[parent] for parent in parents]) * sizes[child] > rows.length:
            work += LARGE_TABLE_WORK * rows.length

    def score_share(_: Lane) -> None:
        _score_families(objective.scorer(rows, new_cache(0)), members, starts, taken, new_signal(), scores)

    in_lanes(score_share, heavy=work > HEAVY_CODES, brief=work < BRIEF_CODES)
    objective.raise_any_failure()
    return math.fsum(scores.tolist())


@leaf
def _score_families(
    scorer: Scorer, members: np.ndarray, starts: np.ndarray, taken: np.ndarray, signal: np.ndarray, scores: np.ndarray
) -> None:
    """The families that no other thread has `taken`. In `members`, each is its parents and then its child."""
    while not signal[STOP]:
        family = take_ticket(np.int64(taken.ctypes.data))
        if family >= len(scores):
            break
        last = starts[family + 1] - 1
        scores[family] = family_score(scorer, members[last], members[starts[family] : last])
