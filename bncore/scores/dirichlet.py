"""The marginal likelihood under a flat Dirichlet prior with a imaginary rows in each cell: K2, BDeu and BDs.

Each is Σ log Γ(n(z, x) + a) / Γ(a) − Σ log Γ(n(z) + r·a) / Γ(r·a), for a child x with r states and parents z.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore.counts.cache import log_factorial_table, set_key, sum_log_rising, units_per_nat
from bncore.counts.contingency import tabulate
from bncore.counts.rows import Rows, configurations
from bncore.scores.terms import Terms, add_known_terms, add_new_terms

K2, BDEU, BDS = range(3)
MOST_CONFIGURATIONS = 1e280  # keeps a above 0
SIZE_KEY = 0x5851F42D4C957F2D  # times the child's size, it sets apart the terms that depend on that size


class Dirichlet(Terms):
    prior: int
    iss: float
    log_factorials: np.ndarray  # serve K2, whose a is a whole number, if the counts are too

    def __init__(self, rows: Rows, cache: np.ndarray, prior: int, iss: float) -> None:
        is_whole = prior == K2 and not rows.is_surveyed
        table = log_factorial_table(units_per_nat(rows.total)) if is_whole else np.empty(0, np.int64)
        super().__init__(rows, cache, 1.0, prior=prior, iss=iss, log_factorials=table)


@leaf
def dirichlet_additions(
    state: Dirichlet, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    counter, sizes = state.counter, state.counter.rows.sizes
    parents_key, size, strata = set_key(state.keys, parents), sizes[child], configurations(counter.rows, parents)
    # Under BDs, a depends on which of the family is the child.
    state.family_key = parents_key ^ (3 * state.keys[child] if state.prior == BDS else state.keys[child])
    state.margin_key = parents_key if state.prior == BDEU else parents_key ^ (size * SIZE_KEY)
    for j in range(len(candidates)):
        scores[j] = 0.0
    work = add_known_terms(state, child, parents, candidates, to_beat, scores)
    for i in range(state.open):
        tabulate(counter, i)
        cells, totals = counter.joint[: counter.cells], counter.by_y[: counter.y_cells]
        if state.prior == K2:
            per_cell, per_row = 1.0, float(size)
        else:
            rows = min(strata * sizes[state.wanted[i]], MOST_CONFIGURATIONS) if state.prior == BDEU else _seen(totals)
            per_cell, per_row = state.iss / (rows * size), state.iss / rows
        add_new_terms(state, i, _log_rising(state, cells, per_cell), _log_rising(state, totals, per_row), scores)
    return work


@leaf
def _seen(counts: np.ndarray) -> float:
    seen = 0
    for n in counts:
        seen += n > 0
    return float(seen)


@leaf
def _log_rising(state: Dirichlet, counts: np.ndarray, a: float) -> int:
    return sum_log_rising(counts, a, state.counter.rows.unit, state.log_factorials, state.units)
