"""The PC algorithm, in the form whose skeleton does not depend on the variables' order (Colombo and Maathuis, 2014)."""

from typing import Unpack

import numpy as np

from bncore._runtime.compiler import kernel
from bncore.learners.constraint.node_lists import NOBODY, members
from bncore.learners.constraint.orientation import Triple, direct_skeleton, tested_colliders, unshielded_triples
from bncore.learners.constraint.separating_sets import Search, next_item, pool_of, try_subsets
from bncore.learners.constraint.skeleton import IndependenceOptions, PairTests
from bncore.learners.problem import Learned, Problem


def pc(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """PC-stable: join every pair, then part those that ever larger sets of their neighbours separate."""
    tests = PairTests(problem, **options)
    joined = tests.joinable & ~(tests.marginal > tests.log_alpha) | tests.fixed
    pending = joined & ~tests.fixed
    partings: list[tuple[np.ndarray, np.ndarray]] = []
    size = 0
    while pending.any():
        size += 1
        tests.pools[:] = joined
        dependent = np.zeros_like(pending)
        # At first many pairs part, and in name order their later ends learn of it in time. Then hubs matter more.
        xs = np.arange(problem.n) if size == 1 else tests.largest_first(pending)
        for found, logs in tests.run_round(_prune, len(xs), xs, size, pending, joined, dependent):
            joined[found[:, 1], found[:, 0]] = False
            if len(found):
                partings.append((found, logs))
        pending = dependent & joined
    triples = unshielded_triples(joined)
    was_tested = tests.joinable[triples[:, 0], triples[:, 2]]
    tests.pools[:] = joined
    colliders = _colliders(tests, triples[was_tested], partings)
    if tests.safe:  # a set may have separated the ends by chance, or before one with the middle was tried
        colliders = tested_colliders(tests, np.array(colliders, np.int64).reshape(-1, 3))
    return direct_skeleton(tests, joined, [*colliders, *tested_colliders(tests, triples[~was_tested])])


def _colliders(tests: PairTests, triples: np.ndarray, partings: list[tuple[np.ndarray, np.ndarray]]) -> list[Triple]:
    """The triples whose middle is not in the set that separated their ends, by the p-value of that test."""
    firsts, lasts = triples[:, 0], triples[:, 2]
    are_ends = np.zeros_like(tests.fixed)
    are_ends[firsts, lasts] = are_ends[lasts, firsts] = True
    separations = {}
    for found, logs in partings:
        wanted = are_ends[found[:, 0], found[:, 1]]
        for (x, y, *given), log_p in zip(found[wanted].tolist(), logs[wanted].tolist(), strict=True):
            separations[x, y] = log_p, given
    evidence: dict[Triple, float] = {}
    for (a, middle, b), alone in zip(triples.tolist(), tests.marginal[firsts, lasts].tolist(), strict=True):
        # Where both ends found a separating set, the earlier end's counts.
        log_p, given = separations.get((a, b)) or separations.get((b, a)) or (alone, [])
        if middle not in given:
            evidence[a, middle, b] = log_p
    return sorted(evidence, key=evidence.__getitem__)


@kernel
def _prune(
    search: Search, xs: np.ndarray, size: int, pending: np.ndarray, joined: np.ndarray, dependent: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Try each `size` of x's pool on its `pending` pairs, but for those that an earlier end has already parted.

    A pair that is separated leaves x's row of `joined`. It gets a row in the result: x, y and then the separating set;
    and its log p-value. One that had a verdict of dependence is marked in `dependent`.
    """
    n = len(joined)
    room = 0
    for x in xs:
        for y in range(n):
            room += pending[x, y]
    separated = np.empty((room, size + 2), np.int64)
    logs = np.empty(room)
    separators = np.empty(n * size, np.int64)
    count = 0
    while True:
        item = next_item(search, len(xs))
        if item == NOBODY:
            return separated[:count], logs[:count]
        x = xs[item]
        ys = members(pending[x])
        asked = 0
        for y in ys:
            ys[asked] = y
            asked += y > x or joined[y, x]
        try_subsets(search, x, ys[:asked], pool_of(search, x), size, NOBODY, separators)
        for y in ys[:asked]:
            if search.at_size[y] <= search.log_alpha:
                dependent[x, y] = dependent[y, x] = True
            elif search.at_size[y] > search.log_alpha:
                joined[x, y] = False
                logs[count] = search.at_size[y]
                separated[count, 0] = x
                separated[count, 1] = y
                for i in range(size):
                    separated[count, i + 2] = separators[y * size + i]
                count += 1
