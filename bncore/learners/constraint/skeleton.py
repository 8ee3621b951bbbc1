"""What the constraint-based and hybrid learners share: their options, their threads, and the test of every pair."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypedDict

import numpy as np

from bncore._runtime.arrays import mirror, transposed
from bncore._runtime.checks import check_count, check_positive
from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.interfaces import Interface
from bncore._runtime.threads import DONE, STOP, new_signal, thread_count, thread_map
from bncore.independence.tester import Tester
from bncore.independence.verdicts import Findings, Judge
from bncore.learners.constraint.node_lists import NOBODY, members, ranked
from bncore.learners.constraint.separating_sets import Search, fill_marginal, next_item
from bncore.learners.problem import Problem

# These two are work, in about nanoseconds, to test every pair once.
HEAVY = 200_000  # above which threads pay
BRIEF = 3_000_000  # below which no progress need be shown

WIDE = 250
"""Among more variables the safe rule shrinks alpha in proportion, so that each meets no more neighbours by chance."""

_FINDERS = Interface(0, result=np.empty(0, np.int64))
_call_finder = _FINDERS.call


class IndependenceOptions(TypedDict, total=False):
    """An edge goes when a `test` gives a p-value above `alpha`, conditioned on at most `max_given` variables."""

    test: str
    alpha: float
    sparse: str
    max_given: int | None


class PairTests:
    """One learner's tests on a problem. Sets of variables are boolean matrices, [target, member]."""

    def __init__(
        self,
        problem: Problem,
        test: str = "g2",
        alpha: float = 0.05,
        sparse: str = "safe",
        max_given: int | None = None,
    ) -> None:
        n = problem.n
        self.problem = problem
        self.safe = sparse == "safe"
        self.log_alpha = math.log(check_positive("alpha", alpha, 0.999999))
        if self.safe and n > WIDE:
            self.log_alpha -= math.log(n / WIDE)
        self.joinable = transposed(problem.allowed) | problem.allowed
        self.fixed = transposed(problem.required) | problem.required
        self.pools = np.zeros((n, n), bool)
        self.signal = new_signal()
        table_cost = problem.table_cost
        self.heavy = n * n * table_cost > HEAVY
        self.brief = n * n * table_cost < BRIEF
        is_part_of_job = self.signal is new_signal()  # and so must leave that job's bar alone
        self._taken = np.zeros(1, np.int64) if is_part_of_job else self.signal[DONE:]
        # Room for some tests a pair; but no more than a table is worth, since a large cache is slow to read.
        found = Findings(n, min(24 * n * n, 256 * table_cost))
        self.marginal = found.marginal
        self.effort = problem.data.sizes.copy()
        under_way, has_helper = np.zeros((2, n), bool)
        self.searches = [
            Search(
                Judge(Tester(problem.rows, test, sparse), self.log_alpha, found),
                sizes=problem.rows.sizes,
                row_count=float(problem.row_count),
                safe=self.safe,
                max_given=n if max_given is None else min(n, check_count("max_given", max_given, 0)),
                joinable=self.joinable,
                fixed=self.fixed,
                pools=self.pools,
                signal=self.signal,
                taken=self._taken,
                effort=self.effort,
                under_way=under_way,
                has_helper=has_helper,
            )
            for _ in range(thread_count() if self.heavy else 1)
        ]
        self.run_round(self._test_pairs, n)
        mirror(self.marginal)
        for copy in found.unite_copies(problem.data.sizes) if self.safe else ():
            self.effort[copy] = 0

    def _test_pairs(self, search: Search) -> None:
        if search is self.searches[0]:  # the other threads count in other ways until the panels are ready
            self.problem.rows.add_panels()
        fill_marginal(search)

    @cached_property
    def _targets(self) -> np.ndarray:
        sets = self.marginal <= self.log_alpha
        sets.flat[:: len(sets) + 1] = True  # so that none is left out
        return largest_first(sets, self.effort)

    def run_round(self, step: Callable[..., Any], items: int, *arguments: Any) -> list[Any]:
        """Run the kernel `step` in each thread. It takes its share of the `items` by `next_item`."""
        self._taken[0] = 0
        results = thread_map(
            lambda search: step(search, *arguments),
            self.searches[:items],
            heavy=self.heavy,
            brief=self.brief,
            label="testing",
            signal=self.signal,
            total=items,
        )
        if self.signal[STOP]:  # the larger job was stopped, and tests without verdicts have left every edge in
            raise KeyboardInterrupt
        return results

    def sets(self, find: Callable[..., np.ndarray]) -> np.ndarray:
        """The variables that the kernel `find(search, target)` lists for each target."""
        found = np.zeros(self.fixed.shape, bool)
        targets = self._targets
        code, _ = _FINDERS.bind(find, self.searches[0])
        self.run_round(lambda search: _fill_sets(search, code, search._address, targets, found), len(found))
        return found

    def mutual(self, sets: np.ndarray) -> np.ndarray:
        """The pairs of which each is in the other's set, and the fixed pairs."""
        return sets & transposed(sets) | self.fixed


@kernel
def largest_first(sets: np.ndarray, effort: np.ndarray) -> np.ndarray:
    """The variables whose sets are not empty, by how long their tests take: no thread should start a long one last."""
    work = np.empty(len(sets))
    has_members = np.empty(len(sets), np.bool_)
    for node in range(len(sets)):
        count = 0
        for other in range(len(sets)):
            count += sets[node, other]
        work[node] = count * effort[node]
        has_members[node] = count > 0
    return ranked(members(has_members), work, -1.0)


@leaf
def next_variable(search: Search, xs: np.ndarray) -> int:
    """The next of `xs` that no thread has taken, or NOBODY; but in place of NOBODY or a copy, one that is under way.

    A hub can outlast all the rest. A thread that `is_helping` only fills the shared cache: its findings are not used.
    """
    if search.variable != NOBODY and not search.is_helping:
        search.under_way[search.variable] = False
    upcoming = search.taken[0]
    if upcoming >= len(xs) or not search.effort[xs[upcoming]]:
        for x in xs:
            if search.under_way[x] and not search.has_helper[x]:
                search.has_helper[x] = True
                search.variable, search.is_helping = x, 1
                return x
    item = next_item(search, len(xs))
    search.variable, search.is_helping = int(NOBODY), 0
    if item != NOBODY:
        search.variable = x = xs[item]
        search.has_helper[x], search.under_way[x] = False, search.effort[x] > 0
    return search.variable


@kernel
def _fill_sets(search: Search, finder: int, state: int, targets: np.ndarray, found: np.ndarray) -> None:
    while True:
        target = next_variable(search, targets)
        if target == NOBODY:
            break
        listed = _call_finder(finder, state, (target,))
        for node in listed[:0] if search.is_helping else listed:
            found[target, node] = True
