"""What the constraint-based and hybrid learners share: their options, their threads, and the test of every pair."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import numpy as np

from bncore._runtime.checks import check_count, check_positive
from bncore._runtime.threads import DONE, STOP, new_signal, thread_count, thread_map
from bncore.counts.cache import new_cache
from bncore.independence.tester import Tester
from bncore.independence.verdicts import Judge
from bncore.learners.constraint.separating_sets import Search, fill_marginal
from bncore.learners.problem import Problem

# These three are work, in about nanoseconds, to test every pair once.
HEAVY = 200_000  # above which threads pay
BRIEF = 3_000_000  # below which no progress need be shown
BATCH_WORK = 200_000
LEAST_BATCHES, MOST_BATCHES = 5, 64  # enough to keep the threads level and the bar moving

WIDE = 250
"""Among more variables the safe rule shrinks alpha in proportion, so that each meets no more neighbours by chance."""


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
        self.joinable = np.ascontiguousarray(problem.allowed | problem.allowed.T)
        self.fixed = np.ascontiguousarray(problem.required | problem.required.T)
        self.marginal = np.zeros((n, n))
        self.signal = new_signal()
        table_cost = problem.table_cost
        self.heavy = n * n * table_cost > HEAVY
        self.brief = n * n * table_cost < BRIEF
        self.batches = min(MOST_BATCHES, LEAST_BATCHES + n * n * table_cost // BATCH_WORK) if self.heavy else 1
        # Room for some tests a pair; but no more than a table is worth, since a large cache is slow to read.
        cache = new_cache(min(24 * n * n, 256 * table_cost))
        problem.rows.add_panels()
        self._idle = [
            Search(
                Judge(Tester(problem.rows, test, sparse), self.log_alpha, self.marginal, cache),
                sizes=problem.rows.sizes,
                row_count=float(problem.row_count),
                safe=self.safe,
                max_given=n if max_given is None else min(n, check_count("max_given", max_given, 0)),
                joinable=self.joinable,
                fixed=self.fixed,
                signal=self.signal,
            )
            for _ in range(thread_count() if self.heavy else 1)
        ]
        self.in_batches(fill_marginal, np.arange(n))

    def each(self, step: Callable[..., Any], items: Sequence[Any], *arguments: Any) -> list[Any]:
        """The kernel `step` on each item, in order, with whichever Search is idle."""
        is_part_of_job = self.signal is new_signal()  # and so must leave that job's bar alone
        progress = np.zeros_like(self.signal) if is_part_of_job else self.signal
        progress[DONE] = 0

        def run(item: Any) -> Any:
            search = self._idle.pop()
            try:
                return step(search, item, *arguments)
            finally:
                self._idle.append(search)
                progress[DONE] += 1

        if self.heavy:
            results = thread_map(run, items, brief=self.brief, label="testing", signal=self.signal, total=len(items))
        else:
            results = [step(self._idle[0], item, *arguments) for item in items]
        if self.signal[STOP]:  # the larger job was stopped, and tests without verdicts have left every edge in
            raise KeyboardInterrupt
        return results

    def in_batches(self, step: Callable[..., Any], items: np.ndarray, *arguments: Any) -> list[Any]:
        """As `each`, for a kernel that takes an array of items."""
        size = math.ceil(len(items) / self.batches)
        return self.each(step, [items[i : i + size] for i in range(0, len(items), max(size, 1))], *arguments)

    def sets(self, step: Callable[..., np.ndarray], *arguments: Any) -> np.ndarray:
        """What `step` finds for each target."""
        found = np.zeros(self.fixed.shape, bool)
        for row, nodes in zip(found, self.each(step, range(self.problem.n), *arguments), strict=True):
            row[nodes] = True
        return found

    def mutual(self, sets: np.ndarray) -> np.ndarray:
        """The pairs of which each is in the other's set, and the fixed pairs."""
        return sets & sets.T | self.fixed
