"""What a network expects in blank cells: exactly where that is affordable, and by Gibbs sampling elsewhere."""

import numpy as np

from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.limits import MAX_CLIQUE_CELLS
from bncore._runtime.random_numbers import uniform_at
from bncore._runtime.threads import progress_bar, thread_map
from bncore.counts.tally import tally_filled
from bncore.data import BLANK, Data
from bncore.fitting.priors import Prior
from bncore.inference.batch import Batch, Question
from bncore.inference.model import Layout
from bncore.inference.simulation.sampling import new_streams

LEAST_LIMIT = 2_000
SWEEPS = 4
ROWS_PER_TASK = 256
MAX_STEPS, SAMPLED_STEPS = 1_000, 30
TOLERANCE = 1e-7  # of the likelihood
LEARNED_PRIOR_TOLERANCE = 1e-6


class Blanks:
    """Rows with blanks (the columns of `states`) and their `weights`, under one graph. `guess` is any completion.

    A row is handled exactly if its junction tree fits its share of a `budget` of cells.
    """

    def __init__(
        self, layout: Layout, states: np.ndarray, weights: np.ndarray, guess: np.ndarray, budget: int, seed: int = 0
    ) -> None:
        self.layout = layout
        self.states = states
        self.weights = weights
        self.guess = guess.copy()
        self.seeds = np.random.default_rng(seed)
        limit = min(MAX_CLIQUE_CELLS, max(LEAST_LIMIT, budget // states.shape[1]))
        self.batch = Batch(layout, Question(families=True, everything=True), states, limit, weights)

    def expect(self, cells: np.ndarray) -> tuple[np.ndarray, float]:
        """Expected counts, and the log-likelihood of the rows, which is NaN if any had to be sampled."""
        answers = self.batch.run(cells)
        return answers.counts + self._sweep(cells, answers.log_evidence), (self.weights * answers.log_evidence).sum()

    def draw(self, cells: np.ndarray) -> np.ndarray:
        """The rows, with their blanks drawn from the posterior."""
        answers = self.batch.run(cells, self._streams())
        np.copyto(self.guess, answers.completed, where=np.isfinite(answers.log_evidence))
        self._sweep(cells, answers.log_evidence)
        return self.guess

    def _streams(self) -> np.ndarray:
        return new_streams(self.layout, int(self.seeds.integers(2**63)))

    def _sweep(self, cells: np.ndarray, log_evidence: np.ndarray) -> np.ndarray:
        """Move on the guess of each row that exact inference skipped. Gives the counts of those guesses."""
        rows = np.flatnonzero(np.isnan(log_evidence))
        if not len(rows):
            return np.zeros(len(cells))
        arguments = self.layout, cells, *_memberships(self.layout), self._streams(), self.states, self.guess
        tasks = np.array_split(rows, -(-len(rows) // ROWS_PER_TASK))
        thread_map(lambda some: _gibbs(*arguments, some), tasks, heavy=len(tasks) > 1, label="Gibbs sampling")
        return tally_filled(self.layout, self.guess.take(rows, axis=1), self.weights[rows])

    def maximise(self, cells: np.ndarray, known: np.ndarray, prior: Prior, steps: int = MAX_STEPS) -> np.ndarray:
        """EM from `cells`, with the `known` counts of the complete rows, until the likelihood stops changing.

        Sampled counts never settle, so they get a fixed number of steps, and the later ones are averaged.
        """
        weights = known + np.repeat(prior.pseudo_counts(self.layout), np.diff(self.layout.table_start))
        before = -np.inf
        tolerance = TOLERANCE if prior.is_flat else LEARNED_PRIOR_TOLERANCE
        with progress_bar("EM") as bar:
            for step in range(steps):
                counts, likelihood = self.expect(cells)
                latest = prior.estimate(self.layout, counts + known)
                if np.isnan(likelihood):
                    cells = cells + (latest - cells) / max(1.25, step - SAMPLED_STEPS // 2)
                    settled = step + 1 == SAMPLED_STEPS
                else:  # a learned prior moves too, so the objective need not rise at every step
                    objective = likelihood + (weights * np.log(np.where(weights > 0, cells, 1))).sum()
                    settled = abs(objective - before) <= tolerance * abs(likelihood)
                    before, cells = objective, latest
                if settled:
                    break
                bar.update()
        return cells


def in_canonical_order(data: Data, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """These columns as [column, row], and each row's weight; sorted, so that the rows' order sways no sum or draw."""
    data = data.expanded()
    order = data.sorted_rows(places)
    states = np.array([data.codes[place].take(order) for place in places], np.int32)
    return states, np.ones(len(data)) if data.weights is None else data.weights[order]


def first_guess(sizes: np.ndarray, states: np.ndarray, seed: int = 0) -> np.ndarray:
    """Each blank takes the value of a random filled cell of its variable."""
    rng, guess = np.random.default_rng(seed), states.copy()
    for size, codes in zip(sizes, guess, strict=True):
        blank = codes == BLANK
        codes[blank] = rng.choice(size if blank.all() else codes[~blank], blank.sum())
    return guess


def _memberships(layout: Layout) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each node, a run of the tables that it is an axis of, and of its stride in each."""
    owners = np.repeat(np.arange(len(layout.sizes)), np.diff(layout.family_start))
    families = np.split(layout.sizes[layout.families], layout.family_start[1:-1])
    strides = np.concatenate([sizes.prod() // sizes.cumprod() for sizes in families])
    order = np.argsort(layout.families, kind="stable")
    return np.searchsorted(layout.families[order], np.arange(len(layout.sizes) + 1)), owners[order], strides[order]


@leaf
def _choose(weights: np.ndarray, u: float, fallback: int) -> int:
    left = 0.0
    for weight in weights:
        left += u * weight
    for state, weight in enumerate(weights):
        left -= weight
        if left < 0:
            return state
    return fallback


@kernel
def _gibbs(
    layout: Layout,
    cells: np.ndarray,
    start: np.ndarray,
    owners: np.ndarray,
    strides: np.ndarray,
    streams: np.ndarray,
    states: np.ndarray,
    guess: np.ndarray,
    rows: np.ndarray,
) -> None:
    """Redraw each blank of these rows given its Markov blanket, a few times over."""
    n, room = len(states), np.empty(max(layout.sizes))
    at = np.empty(n, np.int64)  # the row's cell in each table
    for row in rows:
        for node in range(n):
            at[node] = layout.table_start[node]
        for node in range(n):
            for i in range(start[node], start[node + 1]):
                at[owners[i]] += strides[i] * guess[node, row]
        for turn in range(SWEEPS * n):
            node = turn % n
            if states[node, row] != BLANK:
                continue
            weights, old = room[: layout.sizes[node]], np.int64(guess[node, row])
            for state in range(len(weights)):
                weights[state] = 1.0
            for i in range(start[node], start[node + 1]):
                top = 1e-300
                for state in range(len(weights)):
                    weights[state] *= cells[at[owners[i]] + (state - old) * strides[i]]
                    top = max(top, weights[state])
                if top < 1e-50:
                    for state in range(len(weights)):
                        weights[state] /= top
            guess[node, row] = new = _choose(weights, uniform_at(streams[node], row * SWEEPS + turn // n), old)
            for i in range(start[node], start[node + 1]):
                at[owners[i]] += (new - old) * strides[i]
