"""Four learners that first find each variable's Markov blanket: the set that makes all the others irrelevant to it.

Each kernel starts from the variables that are fixed to the target. `cleared` marks those that some test has found
independent of it; the safe rule lets no other go without a second look.
"""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from bncore._runtime.arrays import holds
from bncore._runtime.compiler import kernel, leaf
from bncore.learners.constraint.node_lists import NOBODY, members, minus, plus, ranked
from bncore.learners.constraint.orientation import direct_skeleton, tested_colliders, unshielded_triples
from bncore.learners.constraint.separating_sets import (
    Search,
    ask,
    ask_all,
    pool_of,
    separates,
    smaller_pool,
    unseparated,
)
from bncore.learners.constraint.skeleton import IndependenceOptions, PairTests
from bncore.learners.problem import Learned, Problem

FIRST_BATCH = 8
"""Grow-Shrink wants only the first dependent variable, but tests come cheaper in batches, which it doubles."""

ROWS_PER_CELL = 5
"""Fast-IAMB, and all four under the safe rule, take in no variable that would leave their table with fewer."""


def gs(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """Grow-Shrink: each Markov blanket takes in the first dependent variable of a fixed order."""
    return _learn_from_blankets(PairTests(problem, **options), grow_shrink_blanket)


def iamb(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """Incremental association: each Markov blanket takes in the most dependent variable first."""
    return _learn_from_blankets(PairTests(problem, **options), iamb_blanket)


def fast_iamb(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """Fast-IAMB: each Markov blanket takes in several variables for one round of tests."""
    return _learn_from_blankets(PairTests(problem, **options), fast_iamb_blanket)


def inter_iamb(problem: Problem, **options: Unpack[IndependenceOptions]) -> Learned:
    """Interleaved IAMB: each Markov blanket is shrunk after every addition."""
    return _learn_from_blankets(PairTests(problem, **options), inter_iamb_blanket)


def _learn_from_blankets(tests: PairTests, blanket_of: Callable[..., np.ndarray]) -> Learned:
    own = tests.sets(blanket_of)
    tests.pools[:] = tests.mutual(own)
    joined = tests.mutual(tests.sets(neighbours_in_blanket))
    named: dict[str, tuple[str, ...]] = dict.fromkeys(tests.problem.names, ())
    for target, member in tests.problem.arcs(own):
        named[target] += (member,)
    colliders = tested_colliders(tests, unshielded_triples(joined))
    return direct_skeleton(tests, joined, colliders, blankets=named)


@kernel
def neighbours_in_blanket(search: Search, x: int) -> np.ndarray:
    """The members of x's Markov blanket, its pool, that no subset of the smaller of the two blankets separates.

    On a sample either blanket may lack the separating set, so under the safe rule each end tries its own.
    """
    candidates = members(search.pools[x])
    for y in members(search.pools[x]):
        if not search.fixed[x, y] and not search.joinable[x, y]:
            candidates = minus(candidates, y)
    if search.safe:
        return unseparated(search, x, candidates, pool_of(search, x), NOBODY, search.log_alpha)
    kept = candidates
    for y in candidates:
        pool = smaller_pool(search, x, y, NOBODY)
        if not search.fixed[x, y] and separates(search, x, y, pool):
            kept = minus(kept, y)
    return kept


@kernel
def outside(search: Search, target: int, blanket: np.ndarray) -> np.ndarray:
    """Every variable but the target and its blanket."""
    found = np.empty(len(search.fixed), np.bool_)
    for node in range(len(found)):
        found[node] = node != target
    for node in blanket:
        found[node] = False
    return members(found)


@leaf
def admits(search: Search, target: int, blanket: np.ndarray, node: int, log_p: float) -> bool:
    """Whether this test lets `node` into the blanket.

    The classical rule ends growth by losing its power. The safe rule does not, and among many variables some always
    pass by chance; so it shares alpha among them, and wants rows to spare. The rest wait for `with_doubtful`.
    """
    is_dependent = log_p <= search.log_alpha
    if not search.safe or not is_dependent:
        return is_dependent
    return log_p <= search.log_alpha - np.log(len(search.fixed)) and has_room(search, target, blanket, node)


@leaf
def has_room(search: Search, target: int, blanket: np.ndarray, node: int) -> bool:
    """Whether the table of the target, its blanket and `node` would have ROWS_PER_CELL."""
    cells = float(search.sizes[target]) * search.sizes[node]
    for member in blanket:
        cells *= search.sizes[member]
    return cells * ROWS_PER_CELL <= search.row_count


@kernel
def candidates_for(search: Search, target: int, blanket: np.ndarray, cleared: np.ndarray) -> np.ndarray:
    """The variables outside the blanket; but under the safe rule, a cleared one only if it could yet be admitted."""
    others = outside(search, target, blanket)
    count = 0
    for node in others:
        others[count] = node
        count += not (search.safe and cleared[node]) or could_be_spouse(search, target, blanket, node)
    return others[:count]


@leaf
def could_be_spouse(search: Search, target: int, given: np.ndarray, node: int) -> bool:
    """Whether a test of `node` is worth making: a spouse depends on the child that it shares with the target."""
    closest = 0.0
    for member in given:
        closest = min(closest, search.marginal[member, node])
    return admits(search, target, given, node, closest)


@kernel
def dependent(search: Search, target: int, blanket: np.ndarray, cleared: np.ndarray) -> np.ndarray:
    """The variables outside `blanket` that depend on the target given it, the strongest first."""
    others = candidates_for(search, target, blanket, cleared)
    found = np.zeros(len(cleared), np.bool_)
    logs = ask_all(search, target, others, blanket)
    for node in others:
        found[node] = admits(search, target, blanket, node, logs[node])
        cleared[node] |= logs[node] > search.log_alpha
    return ranked(members(found), logs, 1.0)


@kernel
def shrink(search: Search, target: int, blanket: np.ndarray, cleared: np.ndarray, spared: int, most: int) -> np.ndarray:
    """Drop, oldest first, up to `most` members that the rest make independent of the target; but never `spared`."""
    kept = blanket
    for node in blanket:
        if node != spared and not search.fixed[target, node] and len(blanket) - len(kept) < most:
            rest = minus(kept, node)
            if ask(search, target, node, rest) > search.log_alpha:
                kept = rest
                cleared[node] = True
    return kept


@kernel
def with_doubtful(search: Search, target: int, blanket: np.ndarray, cleared: np.ndarray) -> np.ndarray:
    """Under the safe rule, add what no test has cleared and no part of the blanket separates from the target."""
    if not search.safe:
        return blanket
    doubtful = np.empty(len(cleared), np.bool_)
    for node in range(len(cleared)):
        doubtful[node] = node != target and not cleared[node] and not holds(blanket, node)
    whole = blanket
    for node in unseparated(search, target, members(doubtful), blanket, NOBODY, search.log_alpha):
        whole = plus(whole, node)
    return whole


@kernel
def is_new(search: Search, history: np.ndarray, blanket: np.ndarray) -> tuple[bool, np.ndarray]:
    """Whether this blanket is met for the first time, and the longer history. Adding and dropping can go in a ring."""
    digest = 0
    for node in blanket:
        digest ^= search.keys[node]
    return not holds(history, digest), plus(history, digest)


@kernel
def _growing_order(search: Search, target: int, blanket: np.ndarray, cleared: np.ndarray) -> np.ndarray:
    """By name; or, under the safe rule, the most associated first, which lets in fewer that must go again."""
    candidates = candidates_for(search, target, blanket, cleared)
    return ranked(candidates, search.marginal[target], 1.0) if search.safe else candidates


@kernel
def grow_shrink_blanket(search: Search, target: int) -> np.ndarray:
    """Margaritis and Thrun: add the first dependent variable while there is one, then drop likewise."""
    blanket = members(search.fixed[target])
    cleared = np.zeros(len(search.fixed), np.bool_)
    waiting = _growing_order(search, target, blanket, cleared)
    batch = FIRST_BATCH
    while len(waiting):
        asked = waiting[:batch]
        waiting = waiting[batch:]
        batch *= 2
        logs = ask_all(search, target, asked, blanket)
        for node in asked:
            cleared[node] |= logs[node] > search.log_alpha
            if admits(search, target, blanket, node, logs[node]):
                blanket = plus(blanket, node)
                waiting = _growing_order(search, target, blanket, cleared)
                batch = FIRST_BATCH
                break
    while True:
        smaller = shrink(search, target, blanket, cleared, NOBODY, np.int64(1))
        if len(smaller) == len(blanket):
            return with_doubtful(search, target, blanket, cleared)
        blanket = smaller


@kernel
def iamb_blanket(search: Search, target: int) -> np.ndarray:
    """IAMB: add the most dependent variable while there is one, then shrink once."""
    blanket = members(search.fixed[target])
    cleared = np.zeros(len(search.fixed), np.bool_)
    newest = NOBODY
    while True:
        candidates = dependent(search, target, blanket, cleared)
        if not len(candidates):
            break
        newest = candidates[0]
        blanket = plus(blanket, newest)
    return with_doubtful(search, target, shrink(search, target, blanket, cleared, newest, len(blanket)), cleared)


@kernel
def inter_iamb_blanket(search: Search, target: int) -> np.ndarray:
    """Inter-IAMB: shrink after every addition."""
    blanket = members(search.fixed[target])
    cleared = np.zeros(len(search.fixed), np.bool_)
    fresh, history = is_new(search, blanket[:0], blanket)
    while fresh:
        candidates = dependent(search, target, blanket, cleared)
        if not len(candidates):
            break
        blanket = shrink(search, target, plus(blanket, candidates[0]), cleared, candidates[0], len(blanket))
        fresh, history = is_new(search, history, blanket)
    return with_doubtful(search, target, blanket, cleared)


@kernel
def fast_iamb_blanket(search: Search, target: int) -> np.ndarray:
    """Fast-IAMB: add as many dependent variables at once as the rows can bear, then shrink."""
    blanket = members(search.fixed[target])
    cleared = np.zeros(len(search.fixed), np.bool_)
    going, history = is_new(search, blanket[:0], blanket)
    lapsed = blanket[:0]  # members that outlasted a round and were then dropped do not come back
    while going:
        candidates = dependent(search, target, blanket, cleared)
        if not len(candidates):
            break
        for node in lapsed:
            candidates = minus(candidates, node)
        grown = blanket
        for node in candidates:
            if not has_room(search, target, grown, node):
                break
            grown = plus(grown, node)
        full = len(grown) < len(blanket) + len(candidates)
        before = blanket
        blanket = shrink(search, target, grown, cleared, NOBODY, len(grown))
        for node in before:
            if not holds(blanket, node):
                lapsed = plus(lapsed, node)
        fresh, history = is_new(search, history, blanket)
        going = fresh and not (full and len(blanket) == len(grown))
    return with_doubtful(search, target, blanket, cleared)
