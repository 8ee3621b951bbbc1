"""Simulated annealing over DAGs."""

import math

import numpy as np

from bncore._runtime.arrays import list_members
from bncore._runtime.checks import check_count, check_positive
from bncore._runtime.compiler import leaf
from bncore._runtime.threads import STOP, new_signal, progress_bar
from bncore.counts.cache import new_cache
from bncore.learners.bit_graphs import (
    ADD,
    DELETE,
    REVERSE,
    Rules,
    apply_move,
    copy_graph,
    has_arc,
    is_legal,
    node_score,
    random_below,
    toggle,
    uniform,
    unpack,
)
from bncore.learners.local.hill_climb import climb_from
from bncore.learners.problem import Learned, Problem
from bncore.scores import Scorer

STAGES = 100
FINAL_TEMPERATURE = 0.5
STEPS_PER_PAIR = 300
MOST_STEPS = 5_000_000  # by default
STRIDE = 100_000_000  # about nanoseconds between returns to Python, where Ctrl-C is heard
NO_PARENT = -1


def anneal(problem: Problem, *, steps: int | None = None, temperature: float | None = None) -> Learned:
    """Try random moves, and take one that loses Δ with probability exp(−Δ/T); then climb from the best graph seen.

    T falls geometrically from `temperature` (by default a tenth of the mean family's score) to one half,
    over `steps` moves (by default 300 for each ordered pair of nodes, up to five million).
    """
    if steps is None:
        steps = min(STEPS_PER_PAIR * problem.n**2, MOST_STEPS)
    check_count("steps", steps)
    rules = Rules(problem)
    cache = new_cache(min(steps, 2**problem.n))
    scorer = problem.scorer(cache)
    graph = rules.required.copy()
    best = rules.required.copy()
    scores = np.array([node_score(rules, scorer, graph, node) for node in range(problem.n)])
    if temperature is None:
        temperature = max(abs(scores.mean()) / 10, 2)
    hottest = check_positive("temperature", temperature)
    schedule = np.geomspace(hottest, min(hottest, FINAL_TEMPERATURE), STAGES)

    signal = new_signal()
    stride = 1 + STRIDE // problem.table_cost  # a step counts about one table
    history = [scores.sum()]
    for heat in progress_bar("cooling", iterable=schedule):
        record = history[-1]
        for left in range(math.ceil(steps / STAGES), 0, -stride):
            if not signal[STOP]:
                record = _metropolis(rules, scorer, graph, scores, best, record, heat, min(left, stride))
        history.append(record)
    summit = climb_from(problem, best, rules, cache)
    return problem.result(unpack(summit.graph), summit.score, [*history, summit.score])


@leaf
def _metropolis(
    rules: Rules,
    scorer: Scorer,
    graph: np.ndarray,
    scores: np.ndarray,
    best: np.ndarray,
    record: float,
    heat: float,
    steps: int,
) -> float:
    """Take `steps` at one temperature, keeping each node's `scores`. Returns the `record`: the score of `best`."""
    total = 0.0
    for score in scores:
        total += score
    for _ in range(steps):
        parent = random_below(rules, len(graph))
        child = random_below(rules, len(graph))
        move = DELETE if has_arc(graph, parent, child) else ADD
        if has_arc(graph, child, parent):
            move = REVERSE
            parent, child = child, parent
        if not is_legal(rules, graph, move, parent, child):
            continue
        # Half the additions replace a parent: with many states, having both or neither is too steep a step.
        count = list_members(graph[child], rules.listed)
        replaced = NO_PARENT
        if move == ADD and count and uniform(rules) < 0.5:
            replaced = rules.listed[random_below(rules, count)]
            if has_arc(rules.required, replaced, child):
                continue
            toggle(graph, replaced, child)
        apply_move(graph, move, parent, child)
        of_child = node_score(rules, scorer, graph, child)
        of_parent = node_score(rules, scorer, graph, parent) if move == REVERSE else scores[parent]
        gain = (of_child - scores[child]) + (of_parent - scores[parent])
        if gain <= heat * math.log(uniform(rules)):
            apply_move(graph, move, parent, child)  # a second time undoes it
            if replaced != NO_PARENT:
                toggle(graph, replaced, child)
            continue
        scores[child] = of_child
        scores[parent] = of_parent
        total += gain
        if total > record + scorer.tolerance:
            record = total
            copy_graph(graph, best)
    return record
