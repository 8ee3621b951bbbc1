"""Changes to a network that turn a question into a plainer one.

Changes to tables are listed end to end, as floats: WEIGH or SET, the node, and a number for each of its states.
"""

import numpy as np

from bncore._runtime.compiler import kernel
from bncore.data import BLANK
from bncore.inference.model import Layout

WEIGH, SET = 0.0, 1.0
"""Multiply each row of a table by likelihoods, scaled to at most 1; or replace each by a distribution."""


@kernel
def changed_tables(layout: Layout, old_cells: np.ndarray, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """The new cells, the nodes that were weighed, and what the scaling took from ln P(e)."""
    cells, weighed = _longer(old_cells, 0, 0), np.empty(len(changes), np.int64)
    count = at = 0
    log_scale = 0.0
    while at < len(changes):
        is_set, node = changes[at] == SET, np.int64(changes[at + 1])
        numbers = changes[at + 2 : at + 2 + layout.sizes[node]]
        at += 2 + len(numbers)
        top = 0.0
        for number in numbers:
            top = number if number > top else top
        for row in range(layout.table_start[node], layout.table_start[node + 1], len(numbers)):
            for state in range(len(numbers)):
                cells[row + state] = numbers[state] if is_set else cells[row + state] * (numbers[state] / top)
        if not is_set:
            weighed[count] = node
            count += 1
            log_scale += np.log(top)
    return cells, weighed[:count], log_scale


@kernel
def with_child_of(
    old: Layout, old_cells: np.ndarray, old_case: np.ndarray, parents: np.ndarray
) -> tuple[Layout, np.ndarray, np.ndarray]:
    """A network and a case with one more node: an unobserved child of one state.

    The posterior of its family is the joint posterior of its `parents`.
    """
    n, states = len(old.sizes), 1
    for parent in parents:
        states *= old.sizes[parent]
    families = _longer(old.families, len(parents) + 1, n)
    for i in range(len(parents)):
        families[len(old.families) + i] = parents[i]
    cells, case = _longer(old_cells, states, 1), np.empty((n + 1, 1), np.int32)
    for node in range(n + 1):
        case[node, 0] = old_case[node, 0] if node < n else BLANK
    family_start, table_start = _longer(old.family_start, 1, len(families)), _longer(old.table_start, 1, len(cells))
    return Layout(_longer(old.sizes, 1, 1), family_start, families, table_start), cells, case


@kernel
def _longer(array: np.ndarray, more: int, filling: int) -> np.ndarray:
    longer = np.empty(len(array) + more, array.dtype)
    for i in range(len(array)):
        longer[i] = array[i]
    for i in range(len(array), len(longer)):
        longer[i] = filling
    return longer
