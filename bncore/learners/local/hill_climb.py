"""Hill climbing and tabu search."""

from typing import Any, NamedTuple

import numpy as np

from bncore._runtime.checks import check_count, check_known
from bncore._runtime.threads import STOP, Lane, lane_count, new_signal, progress_bar, thread_map
from bncore.counts.by_row import cost_among_many
from bncore.counts.cache import new_cache
from bncore.graph import DAG
from bncore.learners.bit_graphs import Rules, apply_move, pack, random_below, random_move, unpack
from bncore.learners.local.hill_climb_moves import Climb, advance, rescore
from bncore.learners.local.look_ahead import Scout, keep_ahead
from bncore.learners.problem import Learned, Problem

HEAVY_WORK = 600_000  # of rescoring every family once (about nanoseconds), above which threads pay
HANDOVER_COST = 200  # to fetch a candidate's terms from another core, which is no gain where counting costs less
STRIDE = 50_000_000  # work between returns to Python, where Ctrl-C is heard


class Summit(NamedTuple):
    graph: np.ndarray
    score: float
    history: list[float]


def hc(problem: Problem, *, start: DAG | None = None, restarts: int = 0, perturb: int | None = None) -> Learned:
    """Make the best addition, deletion or reversal of an arc until none gains.

    Each restart makes `perturb` random moves (by default a quarter as many as there are nodes) from the best graph.
    """
    check_count("restarts", restarts, 0)
    moves = 2 + problem.n // 4 if perturb is None else check_count("perturb", perturb)
    rules, cache = Rules(problem), new_cache(_cache_entries(problem) * (4 if restarts else 1))
    best = climb_from(problem, _start_graph(problem, start), rules, cache)
    history = best.history
    for _ in progress_bar("restarts", iterable=range(restarts)) if restarts else ():
        graph = best.graph.copy()
        for _ in range(moves):
            move = random_below(rules, 3)
            parent, child = random_move(rules, graph, move)
            if parent >= 0:
                apply_move(graph, move, parent, child)
        found = climb_from(problem, graph, rules, cache)
        best = found if found.score > best.score + 1e-6 else best
        history.append(best.score)
    return problem.result(unpack(best.graph), best.score, history)


def tabu(problem: Problem, *, start: DAG | None = None, tabu: int = 10, patience: int = 10) -> Learned:
    """Hill climbing that walks on from a summit for `patience` moves, never back to one of the last `tabu` graphs."""
    best = tabu_summit(
        problem, _start_graph(problem, start), check_count("tabu", tabu), check_count("patience", patience)
    )
    return problem.result(unpack(best.graph), best.score, best.history)


def tabu_summit(problem: Problem, start: np.ndarray, tabu: int = 10, patience: int = 10) -> Summit:
    """`climb_from`, for a search that shares nothing with another."""
    return climb_from(problem, start, Rules(problem), new_cache(_cache_entries(problem)), tabu, patience)


def climb_from(
    problem: Problem, start: np.ndarray, rules: Rules, cache: np.ndarray, tabu: int = 0, patience: int = 0
) -> Summit:
    """Run one search from the graph `start`. Where that is long enough, other threads score families ahead of it."""
    work = problem.n * problem.table_cost
    is_long = work * problem.n > STRIDE
    cost = cost_among_many(problem.rows)
    lanes = lane_count((is_long or problem.n**2 * cost > HEAVY_WORK) and problem.objective.function is None)
    climbing_lanes = lanes if cost > HANDOVER_COST else 1
    climb = Climb(rules, start, problem.rows.widest_first, tabu, patience, lanes)
    signal = new_signal()
    scorer, scouts = problem.scorer(cache), dict[int, Scout]()
    scores = np.empty(min(1 + STRIDE // work, 4096))

    def score_share(number: int) -> None:
        own = problem.scorer(cache)
        for child in Lane(number, lanes).share_of(climb.order.tolist()):
            rescore(climb, own, child, number)

    def stride(lane: int) -> Any:
        if lane == 0:
            try:
                return advance(climb, scorer, scores)
            finally:
                climb.assign("is_paused", 1)
        if lane not in scouts:  # made here, while the climb is already under way
            scouts[lane] = Scout(problem.scorer(cache), climb, lane - 1, lanes - 1)
        return keep_ahead(scouts[lane], climb)

    if is_long:
        thread_map(score_share, range(lanes), label="scoring")
    history: list[float] = []
    over, bar = False, progress_bar("climbing") if is_long else None
    while not over and not signal[STOP]:
        climb.assign("is_paused", 0)
        steps, over = thread_map(stride, range(climbing_lanes), heavy=climbing_lanes > 1, brief=True)[0]
        history += scores[:steps].tolist()
        if bar is not None:
            bar.update(steps)
    if bar is not None:
        bar.close()
    return Summit(climb.best, climb.current("best_score"), history)


def _cache_entries(problem: Problem) -> int:
    """Enough to keep what a search will ask for again, unless counting is as quick as reading main memory."""
    return min(4 * problem.n**2, 256 * problem.table_cost)


def _start_graph(problem: Problem, start: DAG | None) -> np.ndarray:
    if start is None:
        return pack(problem.required)
    if not isinstance(start, DAG):
        raise ValueError(f"start must be a DAG, not {type(start).__name__}")
    check_known(start.nodes, problem.names, "start")
    arcs = [*start.arcs, *problem.arcs(problem.required)]
    problem.check_graph(arcs, "start")
    return pack(problem.matrix(arcs))
