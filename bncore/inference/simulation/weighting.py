"""Likelihood weighting: draw the hidden nodes, and weight each sample by the probability of the evidence.

Evidence that bears on one hidden node alone is first multiplied into that node's table, so that the node is drawn in
keeping with it. The weight of a draw is then the sum of its row.
"""

import math
from typing import NamedTuple

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.threads import thread_map
from bncore.data import BLANK
from bncore.inference.batch import FIRST_CASE
from bncore.inference.model import Layout
from bncore.inference.scope import Question, find_scope
from bncore.inference.simulation.sampling import (
    BLOCK,
    ROWS,
    divide_rows,
    draw,
    find_rows,
    find_thresholds,
    new_block,
    new_codes,
)

FAINT = 1e-100
ENOUGH_SAMPLES = 200  # effective ones, which leave a standard error of at most 0.035
ENOUGH_SHARE = 0.1  # of the samples, when few were asked for


class Proposal(NamedTuple):
    """What is done for each sample."""

    nodes: np.ndarray  # those that are drawn or weighted, parents first
    weighted: np.ndarray  # a mask of nodes
    thresholds: np.ndarray  # laid out as the tables
    gains: np.ndarray  # likewise: a weighted node's factor of the weight, in the first cell of each row


def weigh(
    layout: Layout, cells: np.ndarray, question: Question, case: np.ndarray, samples: int, streams: np.ndarray
) -> np.ndarray:
    """The joint posterior of the targets, the last changing fastest; NaN if every weight is zero."""
    proposal = _propose(layout, cells, question, case)
    states = int(layout.sizes[question.targets].prod())
    spans = divide_rows(samples, len(proposal.nodes))
    shares = min(len(spans), max(1, samples // states // 8))  # each has its own totals, which must be cheap beside it

    def task(share: int) -> tuple[float, np.ndarray]:
        codes, block = new_codes(layout, BLOCK), new_block()
        scratch, totals = np.empty((2, BLOCK)), np.zeros(states + 1)
        codes[:] = case
        unit = -np.inf
        for start, end in spans[share::shares]:
            arguments = case[:, 0], question.targets, streams, start, end, codes, block, scratch
            unit = _weigh(layout, *proposal, *arguments, totals, unit)
        return unit, totals

    parts = thread_map(task, range(shares), heavy=len(spans) > 1, label="weighting")
    top = max(unit for unit, _ in parts)
    if top == -np.inf:
        return np.full(states, np.nan)
    weights = np.sum([np.exp(unit - top) * totals[:-1] for unit, totals in parts], axis=0)
    squares = sum(np.exp(2 * (unit - top)) * totals[-1] for unit, totals in parts)
    _check_enough(weights.sum() ** 2 / squares, samples)
    return weights / weights.sum()


def _check_enough(effective: float, samples: int) -> None:
    """Kish's effective sample size, (Σw)² / Σw², is small when a few samples carry all the weight."""
    if effective < min(ENOUGH_SAMPLES, ENOUGH_SHARE * samples):
        raise ValueError(
            f"the evidence is too rare for likelihood weighting: the {samples:,} weighted samples are worth only "
            f'{effective:.0f} plain ones. Use method="exact", or at least '
            f"{math.ceil(ENOUGH_SAMPLES / effective)} times as many samples"
        )


def _propose(layout: Layout, cells: np.ndarray, question: Question, case: np.ndarray) -> Proposal:
    kept = find_scope(layout, question, case, FIRST_CASE).nodes["kept"]
    states = case[:, 0].tolist()
    cells, gains = cells.copy(), np.empty(len(cells))
    weighted = np.zeros(len(states), bool)
    weighted[question.weighted] = True
    least = [1.0] * len(states)  # by node: the least positive likelihood that it has taken on
    for node in np.flatnonzero(case != BLANK).tolist():
        family = layout.family(node).tolist()
        hidden = [member for member in family if states[member] == BLANK]
        if len(hidden) <= 1:
            place = tuple(slice(None) if member in hidden else states[member] for member in family)
            likelihood = np.ravel(layout.table(cells, node)[place]).tolist()
            top = max(likelihood)
            if top > 0 and not hidden:  # the same for every sample
                continue
            if top > 0 and (faintest := least[hidden[0]] * min(filter(None, likelihood)) / top) > FAINT:
                least[hidden[0]] = faintest
                layout.table(cells, hidden[0])[...] *= [each / top for each in likelihood]
                weighted[hidden[0]] = True
                continue
        weighted[node] = True
    for node in np.flatnonzero(weighted).tolist():
        table = layout.table(cells, node)
        layout.table(gains, node)[..., 0] = table.sum(axis=-1) if states[node] == BLANK else table[..., states[node]]
    nodes = np.flatnonzero(weighted | (kept & (case[:, 0] == BLANK)))
    return Proposal(nodes, weighted, find_thresholds(layout, cells, nodes), gains)


@leaf
def _weigh(
    layout: Layout,
    nodes: np.ndarray,
    weighted: np.ndarray,
    thresholds: np.ndarray,
    gains: np.ndarray,
    case: np.ndarray,
    targets: np.ndarray,
    streams: np.ndarray,
    start: int,
    end: int,
    codes: np.ndarray,
    block: np.ndarray,
    scratch: np.ndarray,
    totals: np.ndarray,
    unit: float,
) -> float:
    """Add each sample's weight to the total of its targets' states, and its square to `totals[-1]`.

    A sample's weight is `weights × exp(logs)`, and the totals count in units of `exp(unit)`. Gives the new unit.
    """
    weights, logs, rows = scratch[0], scratch[1], block[ROWS]
    for first in range(start, end, BLOCK):
        count = BLOCK if first + BLOCK < end else end - first
        for r in range(count):
            weights[r] = 1.0
            logs[r] = 0.0
        in_logs = False
        for i in range(len(nodes)):
            node = nodes[i]
            find_rows(layout, node, codes, 0, rows[:count])
            if case[node] == BLANK:
                draw(layout, thresholds, node, streams[node], first, block, codes[node, :count])
            if weighted[node]:
                in_logs |= _multiply(weights, logs, gains, rows, count)
        if in_logs or unit != 0:
            unit = _to_unit(weights, logs, count, totals, unit)
        for r in range(count):
            rows[r] = 0
        for i in range(len(targets)):
            size, states = np.uint32(layout.sizes[targets[i]]), codes[targets[i]]
            for r in range(count):
                rows[r] = rows[r] * size + states[r]
        squares = 0.0
        for r in range(count):
            totals[rows[r]] += weights[r]
            squares += weights[r] * weights[r]
        totals[-1] += squares
    return unit


@leaf
def _multiply(weights: np.ndarray, logs: np.ndarray, gains: np.ndarray, rows: np.ndarray, count: int) -> bool:
    """Logarithms are slow, so the weights move into `logs` only when one gets faint. Says whether they did."""
    faint = False
    for r in range(count):
        weights[r] *= gains[rows[r]]
    for r in range(count):
        faint |= (weights[r] > 0) & (weights[r] < FAINT)
    if faint:
        for r in range(count):
            logs[r] += np.log(weights[r])
            weights[r] = 1.0
    return faint


@leaf
def _to_unit(weights: np.ndarray, logs: np.ndarray, count: int, totals: np.ndarray, unit: float) -> float:
    """Bring a block's weights and the totals to the greatest of their units, and give that."""
    top = unit
    for r in range(count):
        if weights[r] > 0 and logs[r] > top:
            top = logs[r]
    if top > unit:
        shrinkage = np.exp(unit - top)
        for i in range(len(totals)):
            totals[i] *= shrinkage
        totals[-1] *= shrinkage
    for r in range(count):
        weights[r] = weights[r] * np.exp(logs[r] - top) if weights[r] > 0 and logs[r] > -np.inf else 0.0
    return top
