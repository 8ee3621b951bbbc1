"""The maximised log-likelihood less a penalty: loglik, AIC, BIC, qNML and MIT."""

import math
from functools import cache

import numpy as np

from bncore._runtime.compiler import leaf
from bncore.counts.cache import n_log_n_table, set_key, units_per_nat
from bncore.counts.contingency import sums_of_n_log_n
from bncore.counts.rows import Rows, configurations, count_rows
from bncore.scores.terms import Terms, add_known_terms, add_new_terms

MIT_CONFIDENCE = 0.999
MIT_NORMAL_QUANTILE = 3.090232306167813
TABULATED_DEGREES = 10_000
PENALTY_STEPS = 2.0**30  # to a nat: rounding keeps the parents' order from swaying a sum


class Likelihood(Terms):
    n_log_n: np.ndarray
    price: float  # of one parameter
    quantiles: np.ndarray  # for MIT: of χ² by degrees of freedom, and each variable's log-likelihood with no parents
    alone: np.ndarray

    def __init__(self, rows: Rows, cache: np.ndarray, price: float = 0.0, *, mit: bool = False) -> None:
        super().__init__(
            rows,
            cache,
            rows.unit * (2.0 if mit else 1.0),
            n_log_n=n_log_n_table(units_per_nat(rows.total)),
            price=price,
            quantiles=_chi_squared_quantiles() if mit else np.empty(0),
            alone=marginal_likelihoods(rows) if mit else np.empty(0),
        )


def marginal_likelihoods(rows: Rows) -> np.ndarray:
    """Each variable's maximised log-likelihood with no parents."""
    tables = (count_rows(rows, [variable]).tolist() for variable in range(len(rows.codes)))
    total = rows.evidence
    # Not by numpy, whose logarithms and dot products round differently from one processor to another.
    return np.array([math.fsum([n * math.log(n / total) for n in table if n]) for table in tables])


@cache
def _chi_squared_quantiles() -> np.ndarray:
    from scipy.special import chdtri

    return np.append(0.0, chdtri(np.arange(1, TABULATED_DEGREES), 1 - MIT_CONFIDENCE))


@leaf
def _add_likelihoods(
    state: Likelihood, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    """Add Σ n(z, x) log n(z, x) − Σ n(z) log n(z), which is never above 0, to the penalties that reach `to_beat`."""
    counter = state.counter
    state.margin_key = set_key(state.keys, parents)
    state.family_key = state.margin_key ^ state.keys[child]
    work = add_known_terms(state, child, parents, candidates, to_beat, scores)
    for i in range(state.open):
        joint, margin = sums_of_n_log_n(counter, i, state.n_log_n, state.units, state.margins[i])
        add_new_terms(state, i, joint, margin, scores)
    return work


@leaf
def priced_additions(
    state: Likelihood, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    """loglik, AIC and BIC: each of the (r − 1) · q free parameters has a price."""
    sizes, strata = state.counter.rows.sizes, configurations(state.counter.rows, parents)
    for j in range(len(candidates)):
        scores[j] = -state.price * ((sizes[child] - 1) * strata * sizes[candidates[j]]) if state.price else 0.0
    return _add_likelihoods(state, child, parents, candidates, to_beat, scores)


@leaf
def qnml_additions(
    state: Likelihood, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    """Quotient normalised maximum likelihood: the regret of the family as one variable, less that of its parents."""
    rows = state.counter.rows
    strata, n = configurations(rows, parents), rows.total * rows.unit
    for j in range(len(candidates)):
        q = min(strata * rows.sizes[candidates[j]], 1e200)
        scores[j] = _regret(n, q) - _regret(n, q * rows.sizes[child])
    return _add_likelihoods(state, child, parents, candidates, to_beat, scores)


@leaf
def _regret(n: float, states: float) -> float:
    """Of a multinomial on n rows, by Szpankowski and Weinberger's approximation."""
    if states == 1:
        return 0.0
    ratio = states / n
    excess = 2 / ratio / (1 + math.sqrt(1 + 4 / ratio))  # C − 1, where C = ½ + ½ √(1 + 4 / ratio)
    per_row = math.log(ratio) + (ratio + 2) * math.log1p(excess) - 1 / (1 + excess)
    return n * per_row - math.log(1 + excess + 2 / ratio) / 2


@leaf
def mit_additions(
    state: Likelihood, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    """Mutual information tests: twice the gain in log-likelihood, less a χ² quantile for each parent."""
    for j in range(len(candidates)):
        scores[j] = -2 * state.alone[child] - _sum_of_quantiles(state, child, parents, candidates[j])
    return _add_likelihoods(state, child, parents, candidates, to_beat, scores)


@leaf
def _sum_of_quantiles(state: Likelihood, child: int, parents: np.ndarray, extra: int) -> float:
    """De Campos's penalty: one test for each parent, given those with more states."""
    sizes, penalty = state.counter.rows.sizes, 0.0
    for i in range(len(parents) + 1):
        own = sizes[parents[i] if i < len(parents) else extra]
        degrees = (sizes[child] - 1.0) * (own - 1.0)
        for j in range(len(parents) + 1):
            other = sizes[parents[j] if j < len(parents) else extra]
            if other > own or (other == own and j < i):
                degrees *= other
        if degrees < TABULATED_DEGREES:
            quantile = state.quantiles[int(degrees)]
        else:  # Wilson and Hilferty's approximation is good to seven digits here
            quantile = degrees * (1 - 2 / (9 * degrees) + MIT_NORMAL_QUANTILE * math.sqrt(2 / (9 * degrees))) ** 3
        penalty += np.rint(quantile * PENALTY_STEPS) / PENALTY_STEPS
    return penalty
