"""What a network says of a table of cases: posteriors, predictions and the likelihood."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import pandas as pd

from bncore._runtime.checks import check_known
from bncore._runtime.frames import categorical_frame, text_index
from bncore._runtime.limits import MAX_TABLE_CELLS
from bncore.counts.rows import BlankCells, rows_of
from bncore.counts.tally import tally
from bncore.data import BLANK, Data, Table
from bncore.graph import DAG
from bncore.inference import batch, posterior
from bncore.inference.cases import Codebook
from bncore.inference.model import Layout
from bncore.inference.scope import Question

MAX_POSTERIORS = 10 * MAX_TABLE_CELLS
TABLES = (Data, pd.DataFrame)

Targets = str | Iterable[str] | None


class Preparation(Protocol):
    """Turns raw values into a network's labels, and leaves alone those that already are. It keeps every row."""

    def apply_to_cases(self, frame: pd.DataFrame) -> pd.DataFrame: ...

    def apply_to_evidence(self, evidence: Mapping[str, Any]) -> dict[str, Any]: ...


class Predictor:
    """The part of a `Network` that answers for a table of cases.

    Every filled cell is evidence; a blank cell or an absent column is unobserved.
    """

    dag: DAG
    states: Mapping[str, pd.Index]
    preparation: Preparation | None = None
    _layout: Layout
    _cells: np.ndarray

    @cached_property
    def _number(self) -> dict[str, int]:
        return {node: i for i, node in enumerate(self.dag.order)}

    @cached_property
    def _codebook(self) -> Codebook:
        return Codebook(self.states, self._number)

    def predict_proba(self, cases: Table, targets: Targets = None, unknown: str = "error") -> pd.DataFrame:
        """Exact posteriors, with a row for each case and a column for each (variable, state).

        `targets` defaults to the nodes that some case leaves unobserved. A case whose evidence is impossible gets a
        row of NaN. A value that is no state is an error, or unobserved if `unknown` is "blank".
        """
        nodes, numbers, states = self._cases(cases, targets, unknown)
        columns = posterior.variables_and_states(text_index(nodes), [*map(self._codebook.codes, nodes)])
        frame = pd.DataFrame(self._posteriors(numbers, states).T, row_labels(cases), columns, copy=False)
        filled = states[numbers] != BLANK
        if filled.any():  # so that the measures do not score evidence as if it were predicted
            given = np.flatnonzero(filled.any(axis=1))
            frame.attrs["given"] = {nodes[i]: np.where(filled[i], b"1", b"0").tobytes().decode() for i in given}
        return frame

    def predict(self, cases: Table, targets: Targets = None, unknown: str = "error") -> pd.DataFrame:
        """The most probable state of each target, taken one at a time, as `predict_proba` finds it.

        A tie goes to the earlier state. A case whose evidence is impossible gets a blank row.
        """
        nodes, numbers, states = self._cases(cases, targets, unknown)
        parts = np.split(self._posteriors(numbers, states), self._layout.sizes[numbers].cumsum()[:-1])
        return categorical_frame(nodes, map(batch.most_probable, parts), self.states).set_axis(row_labels(cases))

    def log_likelihood(self, table: Table, by_row: bool = False, unknown: str = "error") -> Any:
        """The natural logarithm of the probability of the rows, with blanks summed out; -inf if one is impossible.

        The sum honours the counts or weights of a Data. `by_row` gives each row's own, as if it stood once.
        """
        counts, weights = (table.counts, table.weights) if isinstance(table, Data) else (None, None)
        worth = weights if counts is None else counts
        table = self._prepared_cases(table)
        if not by_row and (tallied := self._tally(table, unknown, counts, weights)) is not None:
            with np.errstate(divide="ignore"):
                return _weighted_sum(np.log(self._cells), tallied)
        states = self._codebook.encode(table, unknown)
        logs = batch.answer_many(self._layout, self._cells, Question(), states).log_evidence
        if by_row:
            return logs
        return float(logs.sum()) if worth is None else _weighted_sum(logs, worth)

    def _tally(
        self, table: Table, unknown: str, counts: np.ndarray | None, weights: np.ndarray | None
    ) -> np.ndarray | None:
        """The rows' count in each cell, if they are complete and many enough for that to be the quicker way."""
        columns = self._codebook.recode(table, unknown)
        if len(columns) < len(self.states) or len(table) * len(columns) < 10 * len(self._cells):
            return None
        names = sorted(columns)
        data = Data.from_codes(names, [columns[n] for n in names], [self.states[n] for n in names], counts, weights)
        try:
            return tally(self._layout, rows_of(data), np.array([data.position[node] for node in self.dag.order]))
        except BlankCells:
            return None

    def _prepared_cases(self, cases: Table) -> Table:
        if self.preparation is None or not isinstance(cases, TABLES):
            return cases
        return self.preparation.apply_to_cases(cases.to_frame() if isinstance(cases, Data) else cases)

    def _cases(self, cases: Table, targets: Targets, unknown: str) -> tuple[list[str], np.ndarray, np.ndarray]:
        """The targets' names and numbers, and the cases' states as [node, case]."""
        asked = [] if targets is None else listed(targets)
        outcome = getattr(self.preparation, "target", None)
        if outcome in asked:  # raw rows often still hold what they are to predict, or a stand-in for it
            prepared = _without(self._prepared_cases(_without(cases, outcome)), outcome)
        else:
            prepared = self._prepared_cases(cases)
        states = self._codebook.encode(prepared, unknown)
        nodes = asked or self._blank_in(states.min(axis=1, initial=0))
        numbers = self._numbers(nodes)
        if not nodes or (len(cases) > 1 and all(states[number].min() > BLANK for number in numbers)):
            raise ValueError(
                "there is nothing to predict: no case leaves a target unobserved. Every filled cell counts as "
                "evidence, so drop the targets' columns first, as in cases.drop(columns=targets)"
            )
        return nodes, numbers, states

    def _posteriors(self, numbers: np.ndarray, states: np.ndarray) -> np.ndarray:
        self._check_size(numbers, states.shape[1])
        return batch.answer_many(self._layout, self._cells, Question(numbers), states).posteriors

    def _check_size(self, numbers: np.ndarray, cases: int) -> None:
        if (cells := cases * int(self._layout.sizes[numbers].sum())) > MAX_POSTERIORS:
            raise ValueError(f"that is {cells:,} probabilities; the limit is {MAX_POSTERIORS:,}. Pass fewer at a time")

    def _blank_in(self, case: np.ndarray) -> list[str]:
        states, number = case.ravel().tolist(), self._number
        return [node for node in self.dag.nodes if states[number[node]] == BLANK]

    def _numbers(self, nodes: list[str]) -> np.ndarray:
        try:
            return np.fromiter(map(self._number.__getitem__, nodes), np.int64, len(nodes))
        except KeyError:
            check_known(nodes, self._number, "the question")
            raise


def row_labels(cases: Table) -> pd.Index:
    """The index of an answer that has a row for each case."""
    return pd.RangeIndex(len(cases)) if isinstance(cases, Data) else cases.index


def listed(targets: str | Iterable[str]) -> list[str]:
    """One name or several, as a list without repeats. A set has no order of its own, so it is sorted."""
    if isinstance(targets, str):
        return [targets]
    if not isinstance(targets, (list, Iterable)) or not (nodes := list(dict.fromkeys(map(str, targets)))):
        raise ValueError(f"the target must be the name of a node, or a list of names, not {targets!r}")
    return sorted(nodes) if isinstance(targets, (set, frozenset)) else nodes


def _without(cases: Table, column: str) -> Table:
    return cases.drop(columns=column, errors="ignore") if isinstance(cases, pd.DataFrame) else cases


def _weighted_sum(logs: np.ndarray, weights: np.ndarray) -> float:
    counted = weights > 0  # what never happened may be impossible
    return float((weights[counted] * logs[counted]).sum())
