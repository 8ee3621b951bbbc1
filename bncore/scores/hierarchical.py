"""The default score: how much better a family predicts its child than the child's own shares do, less a price.

Like `fitting.shrinkage`, it takes the parents one at a time, the strongest first. With y joining parents z, each row
p(x | z, y) is drawn from a Dirichlet of concentration α, whose mean is one of two things:

    nested: the simpler table, θ(x | z). A weak effect then costs little, however many cells it has.
    flat:   the even distribution. This suits tables whose rows have nothing in common, such as deterministic ones.

The family's *evidence* is the log Bayes factor of the better of the two against no parents, averaged over α. Its score
is the child's log-likelihood with no parents, plus that evidence, less the price of choosing so many parents.
docs/scores.md has the formulas. Every vector here has one lane for each α.
"""

import math
from functools import cache

import numpy as np

from bncore._runtime import vectors
from bncore._runtime.compiler import leaf
from bncore._runtime.limits import MAX_LEARNED_CELLS, MAX_TABLE_CELLS
from bncore._runtime.structs import Struct
from bncore._runtime.vectors import WIDTH, Vector
from bncore.counts.cache import KEYS, RECALL_COST, family_key, recall_float, remember_float
from bncore.counts.contingency import Counter, begin, counting_cost
from bncore.counts.rows import NOTHING, Rows, configurations
from bncore.scores.likelihood import marginal_likelihoods
from bncore.scores.occupied import Occupied, list_occupied

CONCENTRATIONS = 0.06 * 4.0 ** np.arange(WIDTH)  # equally likely
HOPELESS = -3.0  # nats; when the nested model loses more than this by a parent, the flat one is not tried
NEGLIGIBLE = 20.0  # nats below the best α
TABULATED_COUNTS = 2048
MOST_FACTORS = 16  # up to this count, a product is quicker than Stirling's series
# Adding and subtracting this rounds to a multiple of 2⁻¹⁸. Sums of such terms are exact, so the order of the cells,
# which depends on how a table was counted, cannot change a score.
ROUNDER = 1.5 * 2.0**34
TABLE_COST, STRATUM_COST, CELL_COST, SERIES_COST = 250, 30, 4, 45  # about nanoseconds


def parent_price(variables: int) -> float:
    """The log of the number of variables to choose from, taken as 20 at least.

    Beyond about 55 it rises faster, which keeps the false arcs among so many pairs under one.
    """
    return max(math.log(max(variables, 20)), 1.75 * math.log(variables) - 3)


class Hierarchical(Struct):
    """One thread's state. The cache holds each family's evidence."""

    counter: Counter
    table: Occupied
    cache: np.ndarray
    keys: np.ndarray
    alone: np.ndarray  # each variable's log-likelihood with no parents
    price: float
    most_cells: np.ndarray  # that a family may have with one parent, and with more, so that the graph can be fitted
    row_terms: np.ndarray  # [count, term, α]: those of `_row_terms`
    strengths: np.ndarray  # [child, parent]: the evidence for that parent alone, or 0 until it is needed
    work: int
    chain: np.ndarray  # scratch: the parents, strongest first
    joining: np.ndarray  # candidates, how many of the chain are stronger than each, and the evidence so far
    ranks: np.ndarray
    evidence: np.ndarray
    lists: np.ndarray
    lanes: np.ndarray

    def __init__(self, rows: Rows, cache: np.ndarray) -> None:
        n, counter = len(rows.codes), Counter(rows)
        chain, joining, ranks = np.empty((3, n + 2), np.int64)
        super().__init__(
            counter=counter,
            table=Occupied(counter),
            cache=cache,
            keys=KEYS,
            alone=marginal_likelihoods(rows),
            price=parent_price(n),
            most_cells=np.array([MAX_TABLE_CELLS / min(n, 8), min(MAX_TABLE_CELLS / n, MAX_LEARNED_CELLS)]),
            row_terms=_tabulate_row_terms(rows.unit),
            strengths=np.zeros((n, n), np.float32),
            work=0,
            chain=chain,
            joining=joining,
            ranks=ranks,
            evidence=np.empty(n + 2),
            lists=np.empty((3, n + 2), np.int64),
            lanes=np.empty(WIDTH),
        )


@leaf
def _rounded(value: Vector) -> Vector:
    return value + ROUNDER - ROUNDER


@leaf
def _stirling_tail(x: Vector) -> Vector:
    inverse = 1.0 / x
    squared = inverse * inverse
    return inverse * (1 / 12 - squared * (1 / 360 - squared * (1 / 1260)))


@leaf
def _log_clumping(n: float, step: Vector) -> Vector:
    """R(n, a) = log Γ(a + n) − log Γ(a) − n log a, where `step` is 1 / a.

    It is how much likelier a Dirichlet with a imaginary cases makes n real ones than its own mean does.
    """
    if n <= MOST_FACTORS and n == int(n):
        product = vectors.spread(1.0)
        for i in range(1, int(n)):
            product *= 1.0 + i * step
        return _rounded(vectors.log(product))
    a = 1.0 / step
    low, high = a + 2.0, a + (n + 2.0)  # the series is good to 5e-6 from 2 up
    value = n * (vectors.log(high * step) - 1.0) + (a + 1.5) * vectors.log(high / low)
    value += vectors.log(a * (a + 1.0) / ((a + n) * (high - 1.0))) + _stirling_tail(high) - _stirling_tail(low)
    return _rounded(value)


@leaf
def _row_terms(n: float) -> tuple[Vector, Vector]:
    """For a row of n cases: R(n, α), and how many independent cases they are worth to the Dirichlet's mean."""
    alphas = vectors.load(CONCENTRATIONS)
    return _log_clumping(n, 1.0 / alphas), _rounded(n * (alphas + 1.0) / (alphas + n))


@leaf
def _fill_row_terms(table: np.ndarray, unit: float) -> None:
    for count in range(len(table)):
        clumping, worth = _row_terms(count * unit)
        vectors.store(table[count, 0], clumping)
        vectors.store(table[count, 1], worth)


@cache
def _tabulate_row_terms(unit: float) -> np.ndarray:
    table = np.empty((TABULATED_COUNTS, 2, WIDTH))
    _fill_row_terms(table, unit)
    return table


@leaf
def _sum_rows(state: Hierarchical, first: int, end: int, total: int, states: int) -> Vector:
    """The rows' part of a log Bayes factor: −Σ R(n, α), and a refund.

    The model without the parent has learned the child's shares from all `total` cases, and paid for that. With it, the
    rows say less about their common mean, and half the log of that ratio comes back for each free share.
    """
    unit, terms = state.counter.rows.unit, state.row_terms
    all_clumping = all_worth = vectors.spread(0.0)
    for row in range(first, end):
        count = state.table.row_count[np.uint64(row)]
        if count < TABULATED_COUNTS:
            clumping, worth = vectors.load(terms[np.uint32(count), 0]), vectors.load(terms[np.uint32(count), 1])
        else:
            clumping, worth = _row_terms(count * unit)
        all_clumping += clumping
        all_worth += worth
    return _rounded((states - 1) / 2 * vectors.log(total * unit / all_worth)) - all_clumping


@leaf
def _cost_of_cells(state: Hierarchical) -> int:
    """The work of one pass. Only a well-filled cell needs Stirling's series, and the rows can fill only so many."""
    rows, cells = state.counter.rows, state.table.cells
    return TABLE_COST + CELL_COST * cells + SERIES_COST * min(cells, int(rows.total * rows.unit) // (4 * MOST_FACTORS))


@leaf
def _nested_gain(state: Hierarchical) -> Vector:
    """The log Bayes factor of the listed table against its strata alone."""
    table, unit, steps = state.table, state.counter.rows.unit, 1.0 / vectors.load(CONCENTRATIONS)
    gain, first_cell, first_row = vectors.spread(0.0), 0, 0
    for stratum in range(table.strata):
        total, states = table.stratum_count[stratum], table.stratum_states[stratum]
        cell_end, row_end = table.cell_end[stratum], table.row_end[stratum]
        if row_end - first_row > 1 and states > 1:  # or else the parent has nothing to explain here
            gain += _sum_rows(state, first_row, row_end, total, states)
            for cell in range(first_cell, cell_end):
                n = table.cell_count[np.uint64(cell)] * unit
                if n != 1:
                    gain += _log_clumping(n, steps * (total / table.cell_pooled[np.uint64(cell)]))
        first_cell, first_row = cell_end, row_end
    state.work += STRATUM_COST * table.strata + _cost_of_cells(state)
    return gain


@leaf
def _flat_evidence(state: Hierarchical, child: int) -> Vector:
    """The log Bayes factor of the listed table, with even means, against no parents."""
    table, rows = state.table, state.counter.rows
    size, steps = rows.sizes[child], rows.sizes[child] / vectors.load(CONCENTRATIONS)
    evidence = _sum_rows(state, 0, table.rows, rows.total, size)
    for count in table.cell_count[: table.cells]:
        if count * rows.unit != 1:
            evidence += _log_clumping(count * rows.unit, steps)
    state.work += _cost_of_cells(state)
    return evidence - (rows.total * rows.unit * math.log(size) + state.alone[child])


@leaf
def _log_mean_exp(logs: Vector, lanes: np.ndarray) -> float:
    vectors.store(lanes, logs)
    top, total = -np.inf, 0.0
    for value in lanes:
        top = max(top, value)
    for value in lanes:
        if value > top - NEGLIGIBLE:
            total += math.exp(value - top)
    return top + math.log(total / WIDTH)


@leaf
def _evidence(state: Hierarchical, child: int, without_last: float) -> float:
    """The evidence for the listed family, given that for the family without its weakest parent."""
    gain = _log_mean_exp(_nested_gain(state), state.lanes)
    if gain < HOPELESS:
        return without_last + gain
    return max(without_last + gain, _log_mean_exp(_flat_evidence(state, child), state.lanes))


@leaf
def _follow_chain(state: Hierarchical, child: int, depth: int, count: int) -> None:
    """Fill `evidence` for the first `depth` of `chain` with each of the first `count` of `joining`.

    A candidate enters at its rank, and the rest of the chain then follows it. One more slot follows the chain alone.
    """
    counter, keys, chain = state.counter, state.keys, state.chain
    joining, ranks, evidence, wanted, slots = state.joining, state.ranks, state.evidence, state.lists[0], state.lists[1]
    evidence[count] = 0.0
    for level in range(depth + 1):
        known, missed = family_key(keys, child, chain[:level]), 0
        joining[count], ranks[count] = (chain[level], level) if level < depth else (NOTHING, depth + 1)
        for slot in range(count + 1):
            if ranks[slot] == level:
                evidence[slot] = evidence[count]
            if ranks[slot] <= level:
                recalled = recall_float(state.cache, known ^ keys[joining[slot]])
                state.work += RECALL_COST
                if np.isnan(recalled):
                    wanted[missed], slots[missed] = joining[slot], slot
                    missed += 1
                else:
                    evidence[slot] = recalled
        if missed:
            begin(counter, chain[:level], child, wanted[:missed])
        cells = configurations(counter.rows, chain[:level]) * counter.rows.sizes[child]
        for j in range(missed):
            slot = slots[j]
            list_occupied(state.table, counter, j, ranks[slot] == level)
            evidence[slot] = _evidence(state, child, evidence[slot])
            remember_float(state.cache, known ^ keys[joining[slot]], evidence[slot])
            state.work += counting_cost(counter.rows, cells * counter.rows.sizes[joining[slot]])


@leaf
def _rank(strengths: np.ndarray, parents: np.ndarray, variable: int) -> int:
    """How many of `parents` are stronger than `variable`. Ties go by name."""
    rank, own = 0, strengths[variable]
    for parent in parents:
        rank += strengths[parent] > own or (strengths[parent] == own and parent < variable)
    return rank


@leaf
def hierarchical_additions(
    state: Hierarchical, child: int, parents: np.ndarray, candidates: np.ndarray, to_beat: float, scores: np.ndarray
) -> int:
    rows, depth, strengths, open_places = state.counter.rows, len(parents), state.strengths[child], state.lists[2]
    known, cells = family_key(state.keys, child, parents), configurations(rows, parents) * rows.sizes[child]
    # k parents can be chosen in about nᵏ / k! ways.
    without_evidence = state.alone[child] - state.price * (depth + 1) + math.lgamma(depth + 2.0)
    state.work, missed = RECALL_COST * (3 + len(candidates)), 0
    for j in range(len(candidates)):
        y = candidates[j]
        if y == NOTHING:
            scores[j] = state.alone[child]
        elif cells * rows.sizes[y] > state.most_cells[min(depth, 1)]:
            scores[j] = state.alone[child] - rows.total * rows.unit * (depth + 1)  # finite, since it may be required
        elif to_beat == np.inf:
            scores[j] = np.inf
        else:
            scores[j] = without_evidence + recall_float(state.cache, known ^ state.keys[y])
            open_places[missed] = j
            missed += np.isnan(scores[j])
    if not missed:
        return state.work

    unranked = 0
    for i in range(depth + missed):
        variable = parents[i] if i < depth else candidates[open_places[i - depth]]
        state.joining[unranked], state.ranks[unranked] = variable, 0
        unranked += strengths[variable] == 0
    _follow_chain(state, child, 0, unranked)
    for i in range(unranked):
        strengths[state.joining[i]] = state.evidence[i]

    for parent in parents:
        state.chain[_rank(strengths, parents, parent)] = parent
    for i in range(missed):
        state.joining[i] = candidates[open_places[i]]
        state.ranks[i] = _rank(strengths, parents, state.joining[i])
    _follow_chain(state, child, depth, missed)
    for i in range(missed):
        scores[open_places[i]] = without_evidence + state.evidence[i]
    return state.work
