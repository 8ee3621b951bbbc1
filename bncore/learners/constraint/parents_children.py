"""Two learners that find each variable's parents and children directly, by tests on small sets."""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from bncore._runtime.compiler import kernel
from bncore.independence.verdicts import EXACT
from bncore.learners.constraint.node_lists import NOBODY, members, minus, plus, ranked
from bncore.learners.constraint.orientation import direct_skeleton, tested_colliders, unshielded_triples
from bncore.learners.constraint.separating_sets import Search, separates, unseparated
from bncore.learners.constraint.skeleton import IndependenceOptions, PairTests
from bncore.learners.problem import Learned, Problem


def mmpc(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """Max-min parents and children."""
    return _learn_from_neighbours(PairTests(problem, **options), mmpc_neighbours)


def hiton_pc(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """Semi-interleaved HITON parents and children."""
    return _learn_from_neighbours(PairTests(problem, **options), hiton_neighbours)


def _learn_from_neighbours(tests: PairTests, neighbours_of: Callable[..., np.ndarray]) -> Learned:
    joined = tests.pools[:] = tests.mutual(tests.sets(neighbours_of))
    return direct_skeleton(tests, joined, tested_colliders(tests, unshielded_triples(joined)))


@kernel
def associated(search: Search, target: int) -> np.ndarray:
    """The variables that may, but need not, be joined to the target and are not plainly independent of it."""
    found = np.empty(len(search.fixed), np.bool_)
    for node in range(len(found)):
        free = search.joinable[target, node] and not search.fixed[target, node]
        found[node] = free and not search.marginal[target, node] > search.log_alpha
    return members(found)


@kernel
def mmpc_neighbours(search: Search, target: int) -> np.ndarray:
    """MMPC: take in the candidate whose weakest association, over all subsets of those taken, is the strongest."""
    chosen = members(search.fixed[target])
    candidates = associated(search, target)
    weakest = np.empty(len(search.fixed))
    for node in candidates:
        weakest[node] = search.marginal[target, node]
    earlier = chosen
    newest = NOBODY
    while True:
        # Only the subsets that hold the newest member have not been tried.
        candidates = unseparated(search, target, candidates, earlier, newest, EXACT)
        if not len(candidates):
            return unseparated(search, target, chosen, chosen, NOBODY, search.log_alpha)
        newest = candidates[0]
        for node in candidates:
            if search.at_any_size[node] > weakest[node]:
                weakest[node] = search.at_any_size[node]
            if weakest[node] < weakest[newest]:
                newest = node
        earlier = chosen
        chosen = plus(chosen, newest)
        candidates = minus(candidates, newest)


@kernel
def hiton_neighbours(search: Search, target: int) -> np.ndarray:
    """Semi-interleaved HITON-PC: strongest first, take in each candidate that no subset of those taken separates."""
    chosen = members(search.fixed[target])
    for node in ranked(associated(search, target), search.marginal[target], 1.0):
        if not separates(search, target, node, chosen):
            chosen = plus(chosen, node)
    return unseparated(search, target, chosen, chosen, NOBODY, search.log_alpha)
