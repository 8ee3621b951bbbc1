"""The PC algorithm, in the form whose skeleton does not depend on the variables' order (Colombo and Maathuis, 2014)."""

from typing import Unpack

import numpy as np

from bncore._runtime.arrays import holds
from bncore._runtime.compiler import kernel, leaf
from bncore.learners.constraint.node_lists import NOBODY, members
from bncore.learners.constraint.orientation import direct_skeleton, lowest_first, tested_colliders, unshielded_triples
from bncore.learners.constraint.separating_sets import Search, pool_of, try_subsets
from bncore.learners.constraint.skeleton import IndependenceOptions, PairTests, largest_first, next_variable
from bncore.learners.problem import Learned, Problem


def pc(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """PC-stable: join every pair, then part those that ever larger sets of their neighbours separate."""
    tests = PairTests(problem, **options)
    joined = tests.joinable & ~(tests.marginal > tests.log_alpha) | tests.fixed
    tests.pools[:] = joined
    pending = joined & ~tests.fixed
    dependent = np.zeros(pending.shape, bool)
    partings: list[tuple[np.ndarray, np.ndarray]] = []
    # At first many pairs part, and in name order their later ends learn of it in time. Then hubs matter more.
    xs = np.arange(problem.n)
    size = 1
    while len(xs):
        partings += tests.run_round(_prune, len(xs), xs, size, pending, joined, dependent)
        xs = _close_level(tests.pools, tests.effort, pending, joined, dependent)
        size += 1
    triples = unshielded_triples(joined)
    was_tested = tests.joinable[triples[:, 0], triples[:, 2]]
    colliders = _colliders(tests, triples[was_tested], partings)
    if tests.safe:  # a set may have separated the ends by chance, or before one with the middle was tried
        colliders = tested_colliders(tests, colliders)
    return direct_skeleton(tests, joined, np.concatenate([colliders, tested_colliders(tests, triples[~was_tested])]))


def _colliders(tests: PairTests, triples: np.ndarray, partings: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """The triples whose middle is not in the set that separated their ends, by the p-value of that test."""
    evidence = tests.marginal[triples[:, 0], triples[:, 2]]
    is_noted = np.zeros(len(triples), bool)
    row_of = np.zeros(tests.marginal.shape, np.int32)
    for separated, logs in partings:
        _note_separations(separated, logs, row_of, triples, is_noted, evidence)
    return lowest_first(triples, evidence, np.inf)


@leaf
def _note_separations(
    separated: np.ndarray,
    logs: np.ndarray,
    row_of: np.ndarray,
    triples: np.ndarray,
    is_noted: np.ndarray,
    evidence: np.ndarray,
) -> None:
    """To each triple whose ends `_prune` has `separated`, give that log p-value; or NaN if the set holds its middle.

    Where both ends found a separating set, the earlier end's counts. `row_of` is scratch, and all 0 between calls.
    """
    for row in range(len(separated)):
        row_of[separated[row, 0], separated[row, 1]] = row + 1
    for i in range(len(triples)):
        a, middle, b = triples[i, 0], triples[i, 1], triples[i, 2]
        row = row_of[a, b] - 1
        if row < 0 and not is_noted[i]:
            row = row_of[b, a] - 1
        if row >= 0:
            evidence[i] = np.nan if holds(separated[row, 2:], middle) else logs[row]
            is_noted[i] = True
    for row in range(len(separated)):
        row_of[separated[row, 0], separated[row, 1]] = 0


@kernel
def _close_level(
    pools: np.ndarray, effort: np.ndarray, pending: np.ndarray, joined: np.ndarray, dependent: np.ndarray
) -> np.ndarray:
    """Part the pairs that either end separated; leave pending those found dependent; and give their ends."""
    for x in range(len(joined)):
        for y in members(pending[x]):
            pools[x, y] = joined[x, y] = joined[x, y] and joined[y, x]
            pending[x, y] = joined[x, y] and dependent[x, y]
            dependent[x, y] = False
    return largest_first(pending, effort)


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
        x = next_variable(search, xs)
        if x == NOBODY:
            return separated[:count], logs[:count]
        ys = members(pending[x])
        asked = 0
        for y in ys:
            ys[asked] = y
            asked += y > x or joined[y, x]
        try_subsets(search, x, ys[:asked], pool_of(search, x), size, NOBODY, search.log_alpha, separators)
        if search.is_helping:
            continue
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
