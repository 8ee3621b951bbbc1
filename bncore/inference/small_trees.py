"""Plan a small junction tree for one case and pass its messages, all in one call.

Such a question takes a few microseconds, and going back to Python between its steps would take several times as long.
The steps are the very kernels that `batch` calls, reached by address so that they are compiled only once.
"""

import threading

import numpy as np

from bncore._runtime.compiler import kernel
from bncore._runtime.interfaces import Link
from bncore._runtime.structs import Struct
from bncore.inference.backtracking import SCRATCH_ROWS, backtrack
from bncore.inference.changes import changed_tables, with_child_of
from bncore.inference.elimination import eliminate
from bncore.inference.junction_tree import FACTOR, FACTORS_PER_NODE, MAX_AXES, Tree, fill_buckets, write_maps
from bncore.inference.messages import ONE
from bncore.inference.model import Layout
from bncore.inference.propagation import Answers, propagate
from bncore.inference.scope import NO_NODES, NODE, Question, find_roles

SMALL_CELLS = 20_000  # not worth pruning, or a search for a better order
MOST_NODES = 2_000
MOST_HIDDEN = 200  # ordering more takes so long that the time in Python does not matter
MOST_ROWS = 3 * SMALL_CELLS


class Scratch(Struct):
    """One thread's room for a small tree, and the addresses of the steps. No call needs what the last one left."""

    nodes: np.ndarray  # the last one stays zero, to clear the others with
    factors: np.ndarray  # likewise
    axes: np.ndarray
    inputs: np.ndarray
    maps: np.ndarray
    workspace: np.ndarray
    places: np.ndarray
    first_case: np.ndarray
    signal: np.ndarray
    find_roles: int
    eliminate: int
    fill_buckets: int
    write_maps: int
    propagate: int


# Examples of each kind of argument.
_INTS, _FLOATS, _STREAMS = np.empty(0, np.int64), np.empty(0), np.empty(0, np.uint64)
_NODES, _FACTORS, _AXES = np.empty(0, NODE), np.empty(0, FACTOR), np.empty((0, 0), np.int16)
_STATES, _MAPS, _MATRIX = np.empty((0, 0), np.int32), np.empty((0, 0), np.uint32), np.empty((0, 0))
_LAYOUT = Layout(_INTS, _INTS, _INTS, _INTS)
_TREE = Tree(_NODES, _INTS, _INTS, _FACTORS, _AXES, _MAPS, 1)
_ANSWERS = Answers(_FLOATS, _INTS, _MATRIX, _FLOATS, _FLOATS, _STREAMS, _STATES)

_STEPS = {
    "find_roles": Link(find_roles, _LAYOUT, _INTS, _INTS, _INTS, _INTS, _STATES, _INTS, _NODES, result=_INTS),
    "eliminate": Link(eliminate, _INTS, _INTS, _NODES, 0, result=(_INTS, 0.0, 0.0, 0.0)),
    "fill_buckets": Link(fill_buckets, _INTS, _INTS, _NODES, _INTS, _FACTORS, _AXES, _INTS, result=(0, 0, 0)),
    "write_maps": Link(write_maps, *_LAYOUT, *_TREE[:6]),
    "propagate": Link(propagate, _LAYOUT, _FLOATS, _TREE, _STATES, _INTS, _MATRIX, _ANSWERS, _INTS, result=False),
}
_BACKTRACK = Link(backtrack, *_TREE[:5], _FLOATS, ONE, False, _STREAMS, _INTS, _MAPS, _STATES)
_find_roles, _eliminate, _fill_buckets, _write_maps, _propagate = (link.call for link in _STEPS.values())
_backtrack = _BACKTRACK.call


class _PerThread(threading.local):
    def __getattr__(self, name: str) -> Scratch:
        """Only for a thread's first question."""
        self.scratch = _new_scratch()
        return self.scratch


_own = _PerThread()


def posterior_if_small(
    layout: Layout, cells: np.ndarray, changes: list[float], case: np.ndarray, targets: np.ndarray, states: int
) -> np.ndarray | None:
    """The posterior of the targets' joint `states`, NaN if the case is impossible; None if that needs a large tree."""
    if len(case) >= MOST_NODES or states > SMALL_CELLS:
        return None
    found, listed = np.empty(states), np.array(changes) if changes else _FLOATS
    return found if _posterior(_own.scratch, *layout, cells, listed, case, targets, found) else None


def answer_if_small(layout: Layout, cells: np.ndarray, question: Question, case: np.ndarray, answers: Answers) -> bool:
    """Fill in the `answers` for one column of states and say so, unless that needs more than a small tree."""
    _, families, everything, weighted, maximised = question
    if families is True or everything or len(case) > MOST_NODES:
        return False
    counted = NO_NODES if families is False else families
    backtrack_at = _BACKTRACK.address if len(maximised) else 0  # compiled only for those who need it
    # Arrays reach a kernel sooner one by one than in named tuples.
    return _answer_from_arrays(_own.scratch, backtrack_at, *layout, cells, case, counted, weighted, maximised, *answers)


def _new_scratch() -> Scratch:
    room = FACTORS_PER_NODE * MOST_NODES
    return Scratch(
        nodes=np.zeros(MOST_NODES + 1, NODE),
        factors=np.zeros(room + 1, FACTOR),
        axes=np.empty((room, MAX_AXES), np.int16),
        inputs=np.empty(room, np.int64),
        maps=np.empty((MOST_ROWS, 3), np.uint32),
        workspace=np.empty((2, MOST_ROWS)),
        places=np.empty((MOST_HIDDEN + SCRATCH_ROWS, 1), np.uint32),
        first_case=np.zeros(1, np.int64),
        signal=np.zeros(2, np.int64),
        **{name: link.address for name, link in _STEPS.items()},
    )


@kernel
def _posterior(
    scratch: Scratch,
    sizes: np.ndarray,
    family_start: np.ndarray,
    families: np.ndarray,
    table_start: np.ndarray,
    cells: np.ndarray,
    changes: np.ndarray,
    case: np.ndarray,
    targets: np.ndarray,
    found: np.ndarray,
) -> bool:
    layout = Layout(sizes, family_start, families, table_start)
    counted = weighted = targets[:0]
    if len(changes):
        cells, weighted, _ = changed_tables(layout, cells, changes)
    if len(targets) == 1:
        posteriors, counts = np.empty((len(found), 1)), cells[:0]
    else:
        layout, cells, case = with_child_of(layout, cells, case, targets)
        targets, counted = counted, layout.families[-1:]
        posteriors, counts = np.empty((0, 1)), np.zeros(len(cells))
    answers = Answers(np.empty(1), targets, posteriors, counts, cells[:0], np.empty(0, np.uint64), case[:0])
    if not _answer(scratch, 0, layout, cells, case, counted, weighted, targets[:0], answers):
        return False
    for i in range(len(found)):
        chance = posteriors[i, 0] if len(targets) else counts[table_start[-1] + i]
        found[i] = np.nan if answers.log_evidence[0] == -np.inf else 1.0 if chance > 1 else chance
    return True


@kernel
def _answer_from_arrays(
    scratch: Scratch,
    backtrack_at: int,
    sizes: np.ndarray,
    family_start: np.ndarray,
    families: np.ndarray,
    table_start: np.ndarray,
    cells: np.ndarray,
    case: np.ndarray,
    counted: np.ndarray,
    weighted: np.ndarray,
    maximised: np.ndarray,
    log_evidence: np.ndarray,
    targets: np.ndarray,
    posteriors: np.ndarray,
    counts: np.ndarray,
    weights: np.ndarray,
    streams: np.ndarray,
    completed: np.ndarray,
) -> bool:
    layout = Layout(sizes, family_start, families, table_start)
    answers = Answers(log_evidence, targets, posteriors, counts, weights, streams, completed)
    return _answer(scratch, backtrack_at, layout, cells, case, counted, weighted, maximised, answers)


@kernel
def _answer(
    scratch: Scratch,
    backtrack_at: int,
    layout: Layout,
    cells: np.ndarray,
    case: np.ndarray,
    counted: np.ndarray,
    weighted: np.ndarray,
    maximised: np.ndarray,
    answers: Answers,
) -> bool:
    sizes, family_start, families, table_start = layout
    targets, streams, completed = answers.targets, answers.streams, answers.completed
    block = scratch.first_case
    nodes = scratch.nodes[: len(sizes)]
    for v in range(len(nodes)):
        nodes[v] = scratch.nodes[-1]
    live = _find_roles(scratch.find_roles, (layout, targets, counted, weighted, maximised, case, block, nodes))
    hidden = 0
    for v in range(len(nodes)):
        hidden += nodes[v].hidden
    if hidden > MOST_HIDDEN:
        return False
    order, work, _, _ = _eliminate(scratch.eliminate, (family_start, families, nodes, 0))
    if work > SMALL_CELLS:
        return False

    factors, axes, maps, workspace = scratch.factors, scratch.axes, scratch.maps, scratch.workspace
    for f in range(FACTORS_PER_NODE * len(nodes)):
        factors[f] = factors[-1]
    count, rows, points = _fill_buckets(
        scratch.fill_buckets, (family_start, families, nodes, order, factors, axes, scratch.inputs)
    )
    if rows > MOST_ROWS or points > MOST_ROWS:
        return False
    factors = factors[:count]
    _write_maps(
        scratch.write_maps, (sizes, family_start, families, table_start, nodes, live, order, factors, axes, maps)
    )

    tree = Tree(nodes, live, order, factors, axes, maps, MOST_ROWS)  # so that the workspace is one lane
    in_logs = _propagate(scratch.propagate, (layout, cells, tree, case, block, workspace, answers, scratch.signal))
    if len(maximised):
        _backtrack(
            backtrack_at,
            (nodes, live, order, factors, axes, workspace[0], ONE, in_logs, streams, block, scratch.places, completed),
        )
    return True
