"""K2 (Cooper and Herskovits, 1992), and K2′, which allows no arc between two evidence nodes."""

from collections.abc import Iterable

import numpy as np

from bncore._runtime.arrays import list_members
from bncore._runtime.checks import check_known
from bncore._runtime.compiler import leaf
from bncore._runtime.threads import Lane, in_lanes
from bncore.learners.bit_graphs import Rules, has_arc, pack, toggle, unpack
from bncore.learners.problem import Learned, Problem
from bncore.scores import Scorer, family_score, score_additions

HEAVY_WORK = 1_000_000  # about nanoseconds, above which threads pay


def k2(problem: Problem, *, order: Iterable[str] | None = None, evidence: Iterable[str] = ()) -> Learned:
    """Give each node the earlier node that raises its score most as a parent, until none does."""
    names = [] if order is None else [str(name) for name in order]
    check_known(names, problem.names, "order")
    if sorted(names) != list(problem.names):
        missing = sorted(set(problem.names) - set(names))
        cause = f"{missing[0]!r} is missing" if missing else "one appears twice"
        raise ValueError(f"k2 needs order=, a list of every variable once with causes first; {cause}")
    observed = {evidence} if isinstance(evidence, str) else {str(name) for name in evidence}
    check_known(sorted(observed), problem.names, "evidence")
    rank, is_observed = np.argsort([problem.data.position[name] for name in names]), np.isin(problem.names, [*observed])
    allowed = (rank[:, None] < rank) & ~np.outer(is_observed, is_observed)
    for parent, child in problem.arcs(problem.required & ~allowed):
        raise ValueError(f"the required arc {parent!r} → {child!r} goes against the order or joins two evidence nodes")

    problem = problem.within(allowed)
    graph = pack(problem.required)
    scores = np.empty(problem.n)

    def choose_parents(lane: Lane) -> None:
        rules, scorer, found = Rules(problem), problem.scorer(0), np.empty(problem.n)
        for child in lane.share_of(range(problem.n)):
            scores[child] = _grow_parents(rules, scorer, graph, child, found)

    in_lanes(choose_parents, heavy=int(allowed.sum()) * problem.table_cost > HEAVY_WORK, label="K2")
    return problem.result(unpack(graph), scores.sum())


@leaf
def _grow_parents(rules: Rules, scorer: Scorer, graph: np.ndarray, child: int, found: np.ndarray) -> float:
    parents, candidates = rules.listed, rules.stack
    count = list_members(graph[child], parents)
    score = family_score(scorer, child, parents[:count])
    while count < rules.max_parents:
        options, best = 0, -1
        for other in range(len(graph)):
            candidates[options] = other
            options += has_arc(rules.allowed, other, child) and not has_arc(graph, other, child)
        score_additions(scorer, child, parents[:count], candidates[:options], score, found)
        for j in range(options):
            if found[j] > score + scorer.tolerance:
                score, best = found[j], candidates[j]
        if best < 0:
            break
        toggle(graph, best, child)
        parents[count] = best
        count += 1
    return score
