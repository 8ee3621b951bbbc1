"""Mutual information, the tree that holds most of it, and Chow and Liu's (1968) learner."""

import numpy as np

from bncore._runtime.arrays import argmax
from bncore._runtime.compiler import leaf
from bncore._runtime.threads import Lane, in_lanes
from bncore.learners.problem import Learned, Problem
from bncore.scores import family_score, score_additions

BARRED = -(2**62)
NONE = -1
HEAVY_WORK = 4_000_000  # about nanoseconds, above which threads pay


def mutual_information(problem: Problem) -> np.ndarray:
    """Every pair's mutual information in nats, rounded to 1e-12 so that independent pairs have none and twins tie."""
    n, nodes = problem.n, np.arange(problem.n)
    likelihood = problem.scored_by("loglik")
    gains = np.zeros((n, n))

    def fill_rows(lane: Lane) -> None:
        scorer = likelihood.scorer(0)
        for node in lane.share_of(range(n)):
            score_additions(scorer, node, nodes[:0], nodes[:node], -np.inf, gains[node])
            gains[node, :node] -= family_score(scorer, node, nodes[:0])

    in_lanes(fill_rows, heavy=n * n * problem.table_cost > HEAVY_WORK, label="mutual information")
    return ((gains + gains.T) / problem.row_count).round(12).clip(0)


def spanning_tree(information: np.ndarray, allowed: np.ndarray, required: np.ndarray) -> np.ndarray:
    """The forest of allowed arcs with most information. A node has one parent at most: a required one, if it has any.

    Chu, Liu and Edmonds's method: follow each node's best arc backward, and merge any cycle into one node. Where arcs
    are allowed both ways, this is the maximum spanning tree. A node with no parent hangs from a root, number n.
    """
    n = len(information)
    bound = required.any(axis=0)
    usable = np.where(bound, required, allowed & (information > 0))
    offers = np.empty((n, n + 1), np.int64)  # [child, parent]; whole numbers, so that equal trees tie exactly
    offers[:, :n], offers[:, n] = np.where(usable, np.rint(information * 1e12), BARRED).T, BARRED * bound
    origin = np.arange(offers.size).reshape(offers.shape)  # the first-given arc that each offer stands for
    chosen, within = np.full((2, 2 * n), NONE)
    _choose_arcs(offers, origin, np.arange(n + 1), np.empty(n + 1, np.int64), chosen, within)
    # A cycle keeps its arcs, but for the one into the member at which a later arc enters it.
    tree, entered, outer = np.zeros((n + 1, n), bool), {NONE}, within.tolist()
    for group, arc in reversed(list(enumerate(chosen.tolist()))):
        if arc != NONE and group not in entered:
            child, parent = divmod(arc, n + 1)
            tree[parent, child] = True
            while child not in entered:
                entered.add(child)
                child = outer[child]
    return tree[:n]


@leaf
def _choose_arcs(
    offers: np.ndarray, origin: np.ndarray, group: np.ndarray, path: np.ndarray, chosen: np.ndarray, within: np.ndarray
) -> None:
    """Fill in each group's `chosen` arc, and the group that it lies `within`. Groups are nodes, and then cycles.

    `group` says which one each row of `offers` stands for, or NONE once the row is merged or has a way to the root.
    """
    groups = len(offers)
    group[groups] = NONE
    for start in range(len(offers)):
        path[0], last = start, 0
        while group[path[last]] != NONE:
            child = path[last]
            parent = argmax(offers[child])
            chosen[group[child]], best = origin[child, parent], offers[child, parent]
            for other in range(len(group)):  # from now on, the cost of changing
                offers[child, other] -= best * (offers[child, other] > BARRED)
            first = 0
            while first <= last and path[first] != parent:
                first += 1
            if first <= last:
                for other in path[first : last + 1]:
                    within[group[other]], group[other] = groups, NONE
                    if other != parent:
                        _merge(offers, origin, parent, other)
                group[parent], offers[parent, parent] = groups, BARRED
                groups += 1
            path[first], last = parent, first
        for node in path[:last]:
            group[node] = NONE


@leaf
def _merge(offers: np.ndarray, origin: np.ndarray, kept: int, gone: int) -> None:
    """Give one node the better of its own and another's offers, in and out, and bar the other's."""
    for parent in range(offers.shape[1]):
        if offers[gone, parent] > offers[kept, parent]:
            offers[kept, parent], origin[kept, parent] = offers[gone, parent], origin[gone, parent]
        offers[gone, parent] = BARRED
    for child in range(len(offers)):
        if offers[child, gone] > offers[child, kept]:
            offers[child, kept], origin[child, kept] = offers[child, gone], origin[child, gone]
        offers[child, gone] = BARRED


def chow_liu(problem: Problem) -> Learned:
    """The likeliest graph in which no node has more than one parent."""
    for child in np.flatnonzero(problem.required.sum(axis=0) > 1):
        raise ValueError(
            f"chow-liu gives a node one parent at most, but several are required of {problem.names[child]!r}"
        )
    allowed = problem.allowed & (problem.max_parents > 0)
    return problem.result(spanning_tree(mutual_information(problem), allowed, problem.required))
