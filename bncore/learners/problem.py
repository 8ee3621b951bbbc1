"""What every learner is given, and what it gives back. Inside a learner, a variable is its place in name order."""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from bncore._runtime.checks import check_count, check_known
from bncore.counts.cache import new_cache
from bncore.counts.rows import BlankCells, Rows, rows_of
from bncore.data import Data
from bncore.graph import DAG, PDAG, Arc, as_arcs
from bncore.scores import Objective, Scorer, family_score, total_score
from bncore.scores.custom import FamilyScore

Arcs = Iterable[Sequence[str]]


@dataclass(frozen=True, eq=False)
class Learned:
    """A learned graph, its score, the score after each step, and `details` that are particular to the method."""

    dag: DAG
    score: float
    history: np.ndarray
    details: dict[str, Any] = field(default_factory=dict)
    tested: PDAG | None = None
    forced: tuple[Arc, ...] = ()  # the arcs whose direction the constraints fix

    @cached_property
    def pdag(self) -> PDAG:
        """What data and constraints can direct: the tests' own graph, or else the DAG's equivalence class."""
        return self.tested or self.dag.cpdag(fixed=self.forced)

    def __repr__(self) -> str:
        return f"Learned({len(self.dag.nodes)} nodes, {len(self.dag.arcs)} arcs, score {self.score:,.2f})"

    def __str__(self) -> str:
        families = (f"{node} ← {', '.join(parents)}" for node, parents in self.dag.parents.items() if parents)
        return "\n".join([repr(self), *families])


class Problem:
    """Rows, a score and constraints, all checked. `allowed` and `required` are boolean matrices, [parent, child]."""

    _is_resampled = False

    def __init__(
        self,
        data: Data,
        *,
        score: str | FamilyScore = "bic",
        iss: float = 1.0,
        max_parents: int | None = None,
        required: Arcs | None = (),
        forbidden: Arcs | None = (),
        tiers: Iterable[Iterable[str]] | None = None,
        seed: int = 0,
    ) -> None:
        self.data = data
        self.names = data.names
        self.n = len(data.names)
        self.objective = Objective(score, iss)
        self.seed = check_count("seed", seed, 0)
        limit = self.n if max_parents is None else check_count("max_parents", max_parents, 0)
        self.max_parents = min(limit, self.n - 1)
        needed = as_arcs(() if required is None else required, self.names, "required")
        self.required = self.matrix(needed)
        barred = as_arcs(() if forbidden is None else forbidden, self.names, "forbidden")
        self.allowed = ~self.matrix(barred)
        self.allowed.flat[:: self.n + 1] = False
        if tiers is not None:
            self._forbid_arcs_to_earlier(tiers)
        if needed:
            self.check_graph(needed, "required")
            self.allowed &= ~self.required.T
        if 1 in data.sizes.tolist():  # a constant column says nothing, so it stays alone
            varies = data.sizes > 1
            self.allowed &= np.outer(varies, varies) | self.required
        self.is_constrained = bool(needed) or bool(barred) or tiers is not None
        self._allowed_by_user = self.allowed  # a learner may narrow `allowed`, which says nothing of directions

    def _forbid_arcs_to_earlier(self, tiers: Iterable[Iterable[str]]) -> None:
        rank = np.full(self.n, np.nan)
        for level, tier in enumerate(tiers):
            names = [tier] if isinstance(tier, str) else [str(name) for name in tier]
            check_known(names, self.names, "tiers")
            for name in names:
                if rank[self.data.position[name]] < level:
                    raise ValueError(f"{name!r} is in more than one tier")
                rank[self.data.position[name]] = level
        self.allowed &= ~(rank[:, None] > rank)

    def check_graph(self, arcs: Sequence[Arc], what: str) -> None:
        """Refuse arcs that break the constraints or close a cycle."""
        try:
            graph = DAG(self.names, arcs)
        except ValueError as error:
            raise ValueError(f"{what}: {error}") from None
        for parent, child in graph.arcs:
            if not self.allowed[self.data.position[parent], self.data.position[child]]:
                raise ValueError(f"the {what} arc {parent!r} → {child!r} is ruled out by the other constraints")
            if len(graph.parents[child]) > self.max_parents:
                count = len(graph.parents[child])
                raise ValueError(f"{child!r} has {count} {what} parents, but max_parents is {self.max_parents}")

    def matrix(self, arcs: Iterable[Arc]) -> np.ndarray:
        """Named arcs as a boolean matrix."""
        matrix = np.zeros((self.n, self.n), bool)
        for parent, child in arcs:
            matrix[self.data.position[parent], self.data.position[child]] = True
        return matrix

    def arcs(self, matrix: np.ndarray) -> list[Arc]:
        """A boolean matrix as named arcs, sorted."""
        names, n = self.names, self.n
        return [(names[place // n], names[place % n]) for place in matrix.ravel().nonzero()[0].tolist()]

    @cached_property
    def rows(self) -> Rows:
        return rows_of(self.data, merge=True)

    @cached_property
    def is_complete(self) -> bool:
        """Whether no cell is blank. Laying out the rows finds that out at no extra cost."""
        try:
            return self.rows is not None
        except BlankCells:
            return False

    @property
    def row_count(self) -> float:
        """How many rows of evidence there are."""
        return self.rows.evidence

    @property
    def table_cost(self) -> int:
        """About how many nanoseconds a typical family takes to count here. It may decide on threads, never a result."""
        return self.rows.table_cost

    def scored_by(self, score: str) -> Problem:
        """The same problem under another score."""
        other = self.on(self.rows)
        other.objective = Objective(score)
        return other

    def on(self, source: Data | Rows) -> Problem:
        """The same problem on other rows of the same columns."""
        other = copy.copy(self)  # which leaves out all that was built from the rows
        if isinstance(source, Data):
            other.data = source
            other._is_resampled = False
        else:
            other.rows = source
            other._is_resampled |= source is not self.rows
        return other

    def on_rows_at(self, positions: np.ndarray) -> Problem:
        """The same problem on these of the observed rows, each as often as it is listed."""
        if self.is_complete:
            return self.on(self.rows.only(self.rows.stored(positions)))
        return self.on(self.data.expanded().take(positions))

    def with_plain_data(self) -> Problem:
        """The same problem, whose `data` has a row for each row that it learns from, and no others.

        In a fold or a replicate, the package's own learners leave `data` whole and count `rows`.
        """
        other = self.on(self.rows)
        other.data = (self.rows.as_data(self.data) if self._is_resampled else self.data).expanded()
        other._is_resampled = False
        return other

    def within(self, allowed: np.ndarray) -> Problem:
        """The same problem with only these arcs, and the required ones, to choose from."""
        other = self.on(self.rows)
        other.allowed = self.allowed & allowed | self.required
        return other

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("rows", "is_complete", "_own_scorer")}

    def scorer(self, cache: np.ndarray | int) -> Scorer:
        """A scorer for one thread, on a shared cache or a new one of about this many entries."""
        self.rows.add_panels()
        return self.objective.scorer(self.rows, new_cache(cache) if isinstance(cache, int) else cache)

    @cached_property
    def _own_scorer(self) -> Scorer:
        return self.scorer(16 * self.n**2)

    def family_score(self, child: str | int, parents: Iterable[str | int] = ()) -> float:
        """The score of one family, by names or by places. A graph's score is the sum over its families."""
        family = [self._place(variable) for variable in (child, *parents)]
        if len(set(family)) < len(family):
            raise ValueError(f"a family names each variable once, unlike {[self.names[place] for place in family]}")
        value = family_score(self._own_scorer, family[0], np.array(family[1:], np.int64))
        self.objective.raise_any_failure()
        return value

    def _place(self, variable: str | int) -> int:
        if isinstance(variable, int | np.integer) and 0 <= variable < self.n:
            return int(variable)
        if variable not in self.data.position:
            check_known([str(variable)], self.names, "the family")
        return self.data.position[str(variable)]

    def result(
        self,
        matrix: np.ndarray,
        score: float | None = None,
        history: Any = None,
        *,
        pdag: PDAG | None = None,
        **details: Any,
    ) -> Learned:
        """The result for the DAG with these arcs, scored here unless the learner already has its score."""
        self.objective.raise_any_failure()
        arcs = self.arcs(matrix)
        if score is None:
            position = self.data.position
            parents: list[list[int]] = [[] for _ in range(self.n)]
            for parent, child in arcs:
                parents[position[child]].append(position[parent])
            score = total_score(self.rows, self.objective, enumerate(parents))
        steps = np.array([score] if history is None else history, float)
        forced = tuple(self.arcs(matrix & ~self._allowed_by_user.T)) if self.is_constrained else ()
        return Learned(DAG._unchecked(self.data.columns, arcs), float(score), steps, details, pdag, forced)
