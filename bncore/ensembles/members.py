"""`ensemble`: which networks go into the mixture, and with what weights."""

from collections import defaultdict
from typing import Any

import numpy as np

from bncore._runtime.checks import check_count
from bncore._runtime.cluster import repeat
from bncore._runtime.limits import MAX_TABLE_CELLS
from bncore._runtime.threads import thread_map
from bncore.counts.tally import tally, tally_filled
from bncore.data import Table, as_data
from bncore.ensembles.additive import MOST_STATES, Regressions
from bncore.ensembles.doubt import Support
from bncore.ensembles.mixture import Ensemble, Member
from bncore.evaluation.bootstrap import arc_strengths, arc_votes
from bncore.fitting.em import in_canonical_order
from bncore.fitting.estimate import fit, lay_out_on
from bncore.fitting.priors import shrink_tables
from bncore.graph import DAG
from bncore.learners.problem import Learned, Problem
from bncore.learners.registry import Method, Search, pose, solve
from bncore.network import Network
from bncore.scores import Objective

USUAL_SIZE, LEAST_SIZE = 32, 8
MEMBER_NODES = 6400  # members times nodes, which the usual size does not pass
SEARCHED_SHARE = 0.7  # of the rows, when a search is given a part of them
MEMBER_EFFORT = 0.15
TRIAL_MEMBERS = 4  # of each kind, in the trial that weighs the two kinds
TRIAL_ROWS = 5000  # held out in it, at most
LEAST_TRIAL_ROWS = 100
LEAST_ADDITIVE_WEIGHT = 0.3  # below this they are not worth their cost in inference
MOST_ADDITIVE_CELLS = 2**13  # in one table
MOST_IMAGINARY = 30.0  # cases that a row's prior counts for in a draw, since a large concentration is itself in doubt


def ensemble(table: Table, method: Method = "auto", size: int | None = None, **options: Any) -> Ensemble:
    """Learn `size` graphs, each on a problem that differs by chance, and fit them. Takes `learn`'s options.

    With the default method, additive graphs join them if that predicts held-out rows better.
    """
    data = as_data(table)
    data = data.take(data.sorted_rows(range(len(data.names))))  # since parts are drawn by position
    if size is None:
        size = int(np.clip(MEMBER_NODES // len(data.names), LEAST_SIZE, USUAL_SIZE))
    check_count("size", size)
    if method == "auto":
        options = {"effort": MEMBER_EFFORT} | options
    problem, search = pose(data, method, options)
    _ = problem.is_complete  # lays the rows out once, before the threads start
    learned = repeat(_search_member, range(size), (problem, search), "ensemble")
    additive = _additive_weight(problem, search) if method == "auto" else 0.0
    weights: defaultdict[DAG, float] = defaultdict(float)
    if additive < 1:
        for found in learned:
            weights[found.dag] += (1 - additive) / size
    if additive:
        for dag in _additive_graphs(problem, USUAL_SIZE):
            weights[dag] += additive / USUAL_SIZE
    members = thread_map(lambda item: _fit_member(problem, *item), weights.items(), label="fitting")
    arcs = arc_strengths(problem, [arc_votes(problem, found) for found in learned])
    return Ensemble(members, arcs.assign(probability=arcs["strength"] * arcs["direction"]))


def _split(problem: Problem, part: int) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the rows that a search sees, and of the rest."""
    rows = np.random.default_rng([problem.seed, part]).permutation(problem.data.sample_size)
    seen = max(1, round(SEARCHED_SHARE * len(rows)))
    return rows[:seen], rows[seen:]


def _search_member(shared: tuple[Problem, Search], number: int) -> Learned:
    """Search a problem that differs by chance: in its score, if that is a Bayes factor, and else in its rows."""
    problem, search = shared
    if problem.objective.name == "hierarchical":
        own = problem.on(problem.rows if problem.is_complete else problem.data)
        own.objective = Objective("hierarchical")
        own.objective.perturbation = int(np.random.default_rng([problem.seed, number]).integers(2**63))
    else:
        own = problem.on_rows_at(_split(problem, number)[0])
    own.seed = problem.seed + number
    return solve(own, search)


def _additive_graphs(problem: Problem, count: int) -> list[DAG]:
    regressions = Regressions(problem)
    most_cells = min(MOST_ADDITIVE_CELLS, 2 * MAX_TABLE_CELLS // (USUAL_SIZE * problem.n))
    streams = np.random.default_rng(problem.seed).spawn(count)
    return thread_map(lambda rng: regressions.graph(rng, most_cells), streams, label="additive graphs")


def _additive_weight(problem: Problem, search: Search) -> float:
    """The additive graphs' share of the mixture that best predicts held-out rows."""
    if not problem.is_complete or problem.data.sizes.sum() > MOST_STATES:
        return 0.0
    seen, unseen = _split(problem, 0)
    if len(unseen) < LEAST_TRIAL_ROWS:
        return 0.0
    training = problem.on_rows_at(seen).with_plain_data()
    held_out = problem.on_rows_at(unseen[:TRIAL_ROWS]).with_plain_data().data
    dags = thread_map(lambda number: _search_member((training, search), number).dag, range(TRIAL_MEMBERS))
    dags = [*dags, *_additive_graphs(training, TRIAL_MEMBERS)]
    logs = np.array([fit(dag, training.data).log_likelihood(held_out, by_row=True) for dag in dags])
    searched, additive = np.logaddexp.reduce(logs.reshape(2, TRIAL_MEMBERS, -1), axis=1)
    shares = np.linspace(0, 1, 11)
    with np.errstate(divide="ignore"):
        mixed = np.logaddexp(np.log(1 - shares)[:, None] + searched, np.log(shares)[:, None] + additive)
    best = float(shares[np.average(mixed, axis=1, weights=held_out.weights).round(9).argmax()])
    return best if best >= LEAST_ADDITIVE_WEIGHT else 0.0


def _fit_member(problem: Problem, dag: DAG, weight: float) -> Member:
    data = problem.data
    layout, places = lay_out_on(dag, data)
    if problem.is_complete:
        cells = tally(layout, problem.rows, places)
    else:  # only the rows that have the whole family count as support
        cells = tally_filled(layout, *in_canonical_order(data, places))
    cases = [layout.table(cells, node).sum(axis=-1) for node in range(len(places))]
    imaginary = np.minimum(shrink_tables(layout, cells), MOST_IMAGINARY)
    support = {node: Support(np.asarray(cases[i], np.float32), float(imaginary[i])) for i, node in enumerate(dag.order)}
    states = {node: data.states[data.position[node]] for node in dag.nodes}
    network = Network.from_cells(dag, states, layout, cells) if problem.is_complete else fit(dag, data)
    return Member(network, weight, support)
