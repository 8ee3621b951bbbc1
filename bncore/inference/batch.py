"""Exact inference for many cases: group them, give each group a junction tree, and share the work among threads.

Costs are in cells: the time that one cell of a clique takes for one case, when the cases go through in lanes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bncore._runtime.limits import MAX_CLIQUE_CELLS
from bncore._runtime.threads import STOP, new_signal, thread_map
from bncore.data import BLANK
from bncore.inference.backtracking import TIE, choose_states
from bncore.inference.elimination import greedy_order, improve_order
from bncore.inference.junction_tree import Tree, compile_tree
from bncore.inference.model import Layout
from bncore.inference.propagation import Answers, propagate
from bncore.inference.scope import Question, find_scope, prune
from bncore.inference.small_trees import SMALL_CELLS, answer_if_small

LANES = 64
LEAST_LANES = 16  # a turn of the vectorised loops; with fewer, the cases go faster one at a time
BLOCK_CELLS = 8_000_000  # the most that a block of cases may hold
TASK_CELLS = 3_000_000  # a few milliseconds of work
PLANNING_CELLS = 1_500  # for each node, the cost of compiling a tree
PLANNING_NODES = 20  # and Python's share of that, in nodes
SORTING_CELLS = 200  # for each state of each case, several times the cost of finding the equal cases
SCALAR_COST = 3  # of a cell that is passed alone
PRUNING_COST = 1 / 8  # for each cell of the tables, most of which pruning never reaches
PROBES = 4  # patterns of blanks that are planned to judge the cost of the rest
MAX_SHARES = 1_000

FIRST_CASE = np.zeros(1, np.int64)
NEVER_STOP = np.zeros(2, np.int64)
NO_NUMBERS = np.empty(0)
NO_STREAMS = np.empty(0, np.uint64)
NO_STATES = np.empty((0, 0), np.int32)


class Plan(NamedTuple):
    """A junction tree, and the cells that it passes for each case."""

    tree: Tree
    work: float


class TooLarge(ValueError):
    """The junction tree would not fit in memory."""


def plan(
    layout: Layout,
    cells: np.ndarray | None,
    question: Question,
    states: np.ndarray,
    cases: np.ndarray,
    limit: int = MAX_CLIQUE_CELLS,
) -> Plan:
    """A tree that suits these cases. Given the `cells`, it may leave out what their zeros rule out."""
    scope = find_scope(layout, question, states, cases)
    found = greedy_order(layout, scope.nodes)
    if found.work * len(cases) > SMALL_CELLS or found.work > limit:
        worth_pruning = found.work * len(cases) > PRUNING_COST * layout.table_start[-1]
        if cells is not None and worth_pruning and prune(layout, cells, scope, states, cases):
            found = greedy_order(layout, scope.nodes)
        found = improve_order(layout, scope.nodes, found, len(cases), limit)
    needed = max(found.largest, found.memory)
    if needed <= limit:
        tree = compile_tree(layout, scope, found.order)
        if tree.rows <= 2 * MAX_CLIQUE_CELLS:  # the products within the buckets are seldom as large as the messages
            return Plan(tree, found.work + len(states))
        needed = tree.rows
    size = f"{needed:,.0f}" if needed < np.inf else "more than a trillion"
    raise TooLarge(
        f"exact inference needs a junction tree of {size} cells here, and the limit is {limit:,}. "
        'Observe more nodes or ask about fewer, or use likelihood weighting, as in query(..., method="lw")'
    )


def answer_one(layout: Layout, cells: np.ndarray, question: Question, case: np.ndarray) -> Answers:
    """The answers for one column of states. Most single questions take less time than a `Batch` would to set up."""
    answers = new_answers(layout, question, case)
    if not answer_if_small(layout, cells, question, case, answers):
        tree, work = plan(layout, cells, question, case, FIRST_CASE)
        pass_one(layout, cells, tree, work, case, new_workspace(tree, 1), answers)
    return answers


def pass_one(
    layout: Layout,
    cells: np.ndarray,
    tree: Tree,
    work: float,
    case: np.ndarray,
    workspace: np.ndarray,
    answers: Answers,
) -> bool:
    """`_pass` for one case. Long `work` goes to another thread, so that this one can hear Ctrl-C."""
    if work < TASK_CELLS:
        return _pass(layout, cells, tree, case, FIRST_CASE, workspace, answers, NEVER_STOP)
    arguments = layout, cells, tree, case, FIRST_CASE, workspace, answers
    return thread_map(lambda _: _pass(*arguments, new_signal()), [None], label="inference")[0]


def _pass(
    layout: Layout,
    cells: np.ndarray,
    tree: Tree,
    states: np.ndarray,
    cases: np.ndarray,
    workspace: np.ndarray,
    answers: Answers,
    signal: np.ndarray,
) -> bool:
    """As `propagate`, and where states are to be chosen, do that after each block.

    Choosing is a kernel of its own, so that only those who need it wait for it to compile.
    """
    if not len(answers.completed):
        return propagate(layout, cells, tree, states, cases, workspace, answers, signal)
    lanes, in_logs = workspace.shape[1] // tree.rows, False
    for first in range(0, len(cases), lanes):
        block = cases[first : first + lanes]
        in_logs = propagate(layout, cells, tree, states, block, workspace, answers, signal)
        if signal[STOP]:
            break
        choose_states(tree, workspace[0], len(block), in_logs, answers.streams, block, answers.completed)
    return in_logs


def answer_many(layout: Layout, cells: np.ndarray, question: Question, states: np.ndarray) -> Answers:
    """The answers for each column of `states`. Costly cases that repeat are answered once."""
    if states.shape[1] == 1:
        return answer_one(layout, cells, question, states)
    batch = Batch(layout, question, states, cells=cells)
    if batch.work > TASK_CELLS + SORTING_CELLS * states.size:
        keys = np.ascontiguousarray(states.T).view(f"V{states.itemsize * len(states)}").ravel()
        _, distinct, copies = np.unique(keys, return_index=True, return_inverse=True)
        if len(distinct) < 0.8 * len(keys):
            found = Batch(layout, question, states.take(distinct, axis=1), cells=cells).run(cells)
            return found._replace(
                log_evidence=found.log_evidence[copies],
                posteriors=found.posteriors.take(copies, axis=1),
                completed=found.completed.take(copies, axis=1) if len(question.maximised) else NO_STATES,
            )
    return batch.run(cells)


def new_answers(layout: Layout, question: Question, states: np.ndarray, streams: np.ndarray = NO_STREAMS) -> Answers:
    """Room for the answers. Given random `streams`, the blanks are to be drawn in place of being counted."""
    cases, targets = states.shape[1], question.targets
    log_evidence = np.empty(cases)
    log_evidence.fill(np.nan)
    posteriors = np.empty((sum(layout.sizes_of(targets)) if len(targets) else 0, cases))
    counts = NO_NUMBERS if question.families is False or len(streams) else np.zeros(layout.table_start[-1])
    completed = states.copy() if len(streams) or len(question.maximised) else NO_STATES
    return Answers(log_evidence, targets, posteriors, counts, NO_NUMBERS, streams, completed)


def new_workspace(tree: Tree, lanes: int) -> np.ndarray:
    """Room for the values and the derivatives of a block of cases."""
    return np.empty((2, tree.rows * lanes))


def most_probable(posteriors: np.ndarray) -> np.ndarray:
    """The likeliest state (a row) of each case (a column). States that differ only by rounding are tied."""
    top = posteriors.max(axis=0)
    return np.where(np.isnan(top), BLANK, (posteriors >= top - TIE).argmax(axis=0))


class Batch:
    """Cases (the columns of `states`) divided into tasks, which can be run again and again with new tables.

    One tree serves them all, in lanes, unless trees made for each pattern of blanks would be cheaper. The division
    does not depend on the number of threads, so neither does any sum.

    Given a `limit`, a case whose tree is larger is skipped, and keeps NaN as its log-probability. `weights` say what
    each case is worth in the expected counts. Given `cells`, the trees are pruned for those tables alone.
    """

    def __init__(
        self,
        layout: Layout,
        question: Question,
        states: np.ndarray,
        limit: int | None = None,
        weights: np.ndarray | None = None,
        cells: np.ndarray | None = None,
    ) -> None:
        self.layout = layout
        self.question = question
        self.states = states
        self.limit = limit
        self.weights = NO_NUMBERS if weights is None else np.array(weights, np.float64)
        self.cells = cells
        self.skipped = np.zeros(states.shape[1], bool)
        everyone = np.arange(states.shape[1])
        self.shared = self._plan(everyone, strict=False) if len(everyone) else None
        groups, work = self._choose_groups(everyone) if len(everyone) else ([], 1.0)
        self.work = work * len(everyone)
        self.tasks = list(_divide(groups, work))

    def _choose_groups(self, everyone: np.ndarray) -> tuple[list[np.ndarray], float]:
        """The groups of cases that share a tree, and the work for each case. Drops the shared tree if it loses."""
        together = self.shared.work if self.shared else np.inf
        overhead = PLANNING_CELLS * (len(self.states) + PLANNING_NODES)
        if together <= overhead:
            return [everyone], together
        patterns = _group_by_blanks(self.states)
        if self.shared and len(patterns) == 1:
            return [everyone], together
        probes = [self._plan(group[:1], self.limit is None) for group in patterns[:: -(-len(patterns) // PROBES)]]
        apart = overhead + SCALAR_COST * float(np.mean([probe.work if probe else 0 for probe in probes]))
        if self.shared:
            one_at_a_time = _lanes(self.shared.tree, len(everyone)) == 1
            if apart >= (together * SCALAR_COST if one_at_a_time else together):
                return [everyone], together
        self.shared = None
        return patterns, apart / SCALAR_COST

    def _plan(self, cases: np.ndarray, strict: bool) -> Plan | None:
        try:
            return plan(self.layout, self.cells, self.question, self.states, cases, self.limit or MAX_CLIQUE_CELLS)
        except TooLarge:
            if strict:
                raise
            return None

    def run(self, cells: np.ndarray, streams: np.ndarray = NO_STREAMS) -> Answers:
        """Answer every case. Given random `streams`, also draw the blanks from their posterior."""
        answers = new_answers(self.layout, self.question, self.states, streams)._replace(weights=self.weights)

        def work(tasks: list[list[np.ndarray]]) -> np.ndarray:
            own, signal = answers._replace(counts=np.zeros(len(answers.counts))), new_signal()
            for cases in (cases for task in tasks for cases in task if not self.skipped[cases[0]]):
                if signal[STOP]:
                    break
                if found := self.shared or self._plan(cases, self.limit is None):
                    workspace = new_workspace(found.tree, _lanes(found.tree, len(cases)))
                    _pass(self.layout, cells, found.tree, self.states, cases, workspace, own, signal)
                else:
                    self.skipped[cases] = True
            return own.counts

        # Each share of the tasks has its own counts, so there are few shares where the tables are large.
        most = max(1, MAX_CLIQUE_CELLS // 8 // len(cells)) if len(answers.counts) else MAX_SHARES
        shares = min(len(self.tasks), most)
        parts = [self.tasks[i::shares] for i in range(shares)]
        counts = thread_map(work, parts, heavy=self.work > TASK_CELLS, label="inference")
        return answers._replace(counts=sum(counts, answers.counts))


def _lanes(tree: Tree, cases: int) -> int:
    """As many lanes as there are cases and memory for, in whole turns of the vectorised loops."""
    fitting = BLOCK_CELLS // (2 * tree.rows) // LEAST_LANES * LEAST_LANES
    lanes = min(LANES, cases, fitting)
    return lanes if lanes >= LEAST_LANES // 2 else 1


def _group_by_blanks(states: np.ndarray) -> list[np.ndarray]:
    patterns = np.packbits(states == BLANK, axis=0)
    order = np.lexsort(patterns)
    return np.split(order, np.flatnonzero(np.diff(patterns[:, order]).any(axis=0)) + 1)


def _divide(groups: list[np.ndarray], work: float) -> Iterator[list[np.ndarray]]:
    """Tasks of about equal size, each a list of groups or parts of one."""
    size = max(1, int(TASK_CELLS / work))
    step = -(-size // LANES) * LANES if work < BLOCK_CELLS else 1
    task: list[np.ndarray] = []
    filled = 0
    for group in groups:
        for first in range(0, len(group), step):
            task.append(group[first : first + step])
            filled += len(task[-1])
            if filled >= size:
                yield task
                task = []
                filled = 0
    if task:
        yield task
