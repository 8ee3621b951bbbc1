"""From a skeleton to a partly directed graph that is acyclic whatever the tests said, and on to a DAG."""

import math
from typing import Any

import numpy as np

from bncore._runtime.arrays import transposed
from bncore._runtime.compiler import kernel
from bncore._runtime.limits import MAX_TABLE_CELLS
from bncore.graph import PDAG, Arc, Orientation
from bncore.independence.verdicts import EXACT
from bncore.learners.constraint.node_lists import NOBODY, members
from bncore.learners.constraint.separating_sets import Search, largest_log_p, next_item, separates, smaller_pool
from bncore.learners.constraint.skeleton import PairTests
from bncore.learners.problem import Learned


@kernel
def unshielded_triples(joined: np.ndarray) -> np.ndarray:
    """A row for each a – middle – b whose ends are not joined, with a < b."""
    triples = np.empty((0, 3), np.int64)
    for is_listing in (False, True):  # first count them
        count = 0
        for middle in range(len(joined)):
            ends = members(joined[middle])
            for i, a in enumerate(ends):
                for b in ends[i + 1 :]:
                    if not joined[a, b]:
                        if is_listing:
                            triples[count, 0] = a
                            triples[count, 1] = middle
                            triples[count, 2] = b
                        count += 1
        if not is_listing:
            triples = np.empty((count, 3), np.int64)
    return triples


def tested_colliders(tests: PairTests, triples: np.ndarray) -> np.ndarray:
    """The triples whose ends stay dependent given the middle and any part of a pool, the surest first."""
    if not len(triples):
        return triples
    logs = np.empty(len(triples))
    tests.run_round(_collider_evidence, len(triples), triples, logs)
    return lowest_first(triples, logs, tests.log_alpha)


def lowest_first(triples: np.ndarray, logs: np.ndarray, most: float) -> np.ndarray:
    """The triples whose `logs` are at `most` that, in the order of those."""
    order = logs.argsort(kind="stable")
    return triples.take(order[: np.count_nonzero(logs <= most)], axis=0)


@kernel
def _collider_evidence(search: Search, triples: np.ndarray, logs: np.ndarray) -> None:
    """For each a – middle – b, the largest log p-value of a against b given the middle and some of a pool.

    The middle is a collider if that still says dependent. Ends that were only forbidden to meet may be dependent
    whatever is given, so they must first be separated without the middle.
    """
    while True:
        i = next_item(search, len(triples))
        if i == NOBODY:
            break
        a, middle, b = triples[i, 0], triples[i, 1], triples[i, 2]
        pool = smaller_pool(search, a, b, middle)
        apart = search.joinable[a, b] or separates(search, a, b, pool)
        logs[i] = largest_log_p(search, a, b, pool, middle, EXACT) if apart else np.nan


def direct_skeleton(tests: PairTests, joined: np.ndarray, colliders: np.ndarray, **details: Any) -> Learned:
    """Direct a skeleton by the constraints, then its colliders, then what those imply, and extend it to a DAG."""
    problem = tests.problem
    names = problem.names
    graph = Orientation(problem.data.columns, problem.arcs(joined))
    if problem.is_constrained:
        _obey_constraints(graph, tests, joined)
    for a, middle, b in colliders.tolist():
        direct_collider(graph, names[a], names[middle], names[b])
    graph.apply_meek_rules()
    pdag = graph.to_pdag()
    arcs = graph.extend_to_dag()
    surplus, most_cells = _surplus_arcs(tests, arcs)
    dropped: list[Arc] = []
    if surplus:
        arcs = sorted(set(arcs).difference(surplus))
        turned = _turn_round(tests, arcs, surplus, most_cells) if most_cells < math.inf else []
        dropped = [(a, b) for a, b in surplus if (b, a) not in turned]
        kept = {*arcs, *((b, a) for a, b in arcs)}
        pdag = PDAG(pdag.nodes, kept.intersection(pdag.arcs), [*kept.intersection(pdag.edges), *turned])
        arcs += turned
    return problem.result(problem.matrix(arcs), pdag=pdag, dropped=tuple(sorted(dropped)), **details)


def _obey_constraints(graph: Orientation, tests: PairTests, joined: np.ndarray) -> None:
    """Direct the required arcs, then each edge that may point one way only; drop it if that way closes a cycle."""
    problem = tests.problem
    for parent, child in problem.arcs(problem.required):
        graph.direct(parent, child)
    one_way = problem.arcs(joined & problem.allowed & ~transposed(problem.allowed) & ~problem.required)
    for parent, child in sorted(one_way, key=lambda arc: _weakness(tests, arc)):
        if graph.has_path(child, parent):
            graph.remove(parent, child)
        else:
            graph.direct(parent, child)


def direct_collider(graph: Orientation, a: str, middle: str, b: str) -> None:
    """Direct a → middle ← b, unless that would reverse an earlier arc or close a cycle."""
    ends = {a, b} - graph.parents[middle]
    if ends and ends <= graph.loose[middle] and not graph.has_path(middle, *ends):
        for end in ends:
            graph.direct(end, middle)


def _surplus_arcs(tests: PairTests, arcs: list[Arc]) -> tuple[list[Arc], float]:
    """The weakest arcs into nodes with over `max_parents`; and, under the safe rule, into tables too large to fit.

    Also gives the most cells that one table may have.
    """
    problem = tests.problem
    sizes = dict(zip(problem.names, problem.data.sizes.tolist(), strict=True))
    families: dict[str, list[str]] = {}
    cells = dict(sizes)
    for parent, child in arcs:
        families.setdefault(child, []).append(parent)
        cells[child] *= sizes[parent]
    too_large = tests.safe and sum(cells.values()) > MAX_TABLE_CELLS
    share = MAX_TABLE_CELLS // problem.n if too_large else math.inf
    surplus = []
    for child, parents in families.items():
        if len(parents) > problem.max_parents or cells[child] > share:
            kept = 0
            size = sizes[child]
            for weakness, parent in sorted((_weakness(tests, (parent, child)), parent) for parent in parents):
                if weakness == -math.inf or (kept < problem.max_parents and size * sizes[parent] <= share):
                    kept += 1
                    size *= sizes[parent]
                else:
                    surplus.append((parent, child))
    return surplus, share


def _turn_round(tests: PairTests, arcs: list[Arc], surplus: list[Arc], most_cells: float) -> list[Arc]:
    """Those of the `surplus` arcs, reversed, that fit beside `arcs` that way round; the strongest first."""
    problem = tests.problem
    place = problem.data.position
    graph = Orientation(problem.names, arcs + surplus)
    for parent, child in arcs:
        graph.direct(parent, child)
    turned = []
    for child, parent in sorted(surplus, key=lambda arc: (_weakness(tests, arc), arc)):
        parents = {parent, *graph.parents[child]}
        cells = math.prod(int(problem.data.sizes[place[node]]) for node in (child, *parents))
        fits = cells <= most_cells and len(parents) <= problem.max_parents
        if fits and problem.allowed[place[parent], place[child]] and not graph.has_path(child, parent):
            graph.direct(parent, child)
            turned.append((parent, child))
    return turned


def _weakness(tests: PairTests, arc: Arc) -> float:
    """Orders edges for the times when one must go, by their unconditional test. A required one never goes."""
    pair = tests.problem.data.position[arc[0]], tests.problem.data.position[arc[1]]
    return -math.inf if tests.fixed[pair] else float(tests.marginal[pair])
