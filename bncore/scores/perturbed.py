"""A score in which each pair of variables has a random bonus for being joined.

With a logistic bonus, an arc that changes a log Bayes factor by Δ is in the best graph with probability 1 / (1 + e^−Δ),
which is its posterior probability given the rest. So the best graphs under many draws stand for the posterior.

The rows say nothing against one more parent for a table that is already mostly empty, so bonuses alone would grow such
tables to the limit. A table is therefore charged for having more cells than there are rows.
"""

import math

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.random_numbers import uniform_at
from bncore._runtime.structs import Struct
from bncore.counts.rows import NOTHING, Rows, configurations
from bncore.scores.scorer import Scorer, score_additions

EMPTINESS_CHARGE = 4.0  # nats for each factor of e
BONUS_COST = 15  # about nanoseconds


class Perturbed(Struct):
    scorer: Scorer
    rows: Rows
    stream: int

    def __init__(self, scorer: Scorer, rows: Rows, stream: int) -> None:
        super().__init__(scorer=scorer, rows=rows, stream=stream)


@leaf
def _bonus(stream: int, a: int, b: int) -> float:
    if b == NOTHING:
        return 0.0
    u = uniform_at(np.uint64(stream), (max(a, b) << 32) + min(a, b))
    return np.rint(math.log((u + 1e-12) / (1 - u)) * 1024) / 1024  # rounded, so that sums do not depend on order


@leaf
def perturbed_additions(
    state: Perturbed, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    state.scorer.work = BONUS_COST * (len(parents) + len(candidates))
    score_additions(state.scorer, child, parents, candidates, -np.inf, scores)
    shared = 0.0
    for parent in parents:
        shared += _bonus(state.stream, child, parent)
    rows = state.rows
    cells = configurations(rows, parents) * rows.sizes[child]
    for j in range(len(candidates)):
        cells_per_row = cells * rows.sizes[candidates[j]] / (rows.total * rows.unit)
        charge = EMPTINESS_CHARGE * math.log(cells_per_row) if cells_per_row > 1 else 0.0
        bonus = shared + _bonus(state.stream, child, candidates[j])
        scores[j] = np.inf if to_beat == np.inf else scores[j] + bonus - charge
    return state.scorer.work
