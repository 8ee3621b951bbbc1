"""A tree-augmented network that is trained for its target. docs/classifier.md describes the method."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bncore.classifier.effects import Backfitter, Effect
from bncore.classifier.input_tree import NO_PARENT, Joint, judge_pairs, spanning_forest
from bncore.data import BLANK
from bncore.fitting.shrinkage import shrink_table
from bncore.graph import DAG
from bncore.io.preparation import Prepared
from bncore.io.preparation.columns import FEW_NUMBERS
from bncore.io.preparation.rules import BLANK_STATE, Bins, DatePart, Rule
from bncore.network import Network

WAVES = 8  # cosines in the smooth part of an amount's effect
DECAY = 1.5
GROUPS = 6  # an amount acts together with another input in so many groups of bins
PAIRED_INPUTS = 100  # only so many inputs, the strongest, may be joined in the tree
MAX_TABLE_CELLS = 500_000
INTERACTION_WORTH = 100  # a nat about the target counts for so many about the other inputs
FIRST_SWEEPS = 3
MOST_SWEEPS = 20
CONVERGED = 0.001  # the share of the log loss that a sweep must gain


@dataclass
class Input:
    """A prepared column: each row's code, which is `size` for a blank; and the `positions` of its ordered states."""

    name: str
    codes: np.ndarray
    size: int
    positions: np.ndarray

    def __post_init__(self) -> None:
        ordered = len(self.positions)
        groups = min(ordered, GROUPS)
        # Each state's group, with the last for blanks. Unordered states, such as "(blank)", have one each.
        in_order = np.arange(ordered) * groups // max(ordered, 1)
        self.group_of = np.concatenate([in_order, groups + np.arange(self.size - ordered + 1)]).astype(np.int32)
        self.groups = int(self.group_of[-1])

    @classmethod
    def of(cls, rule: Rule, table: pd.DataFrame) -> Input:
        codes = table[rule.name].array.codes.astype(np.int32)
        codes[codes == BLANK] = len(rule.states)
        return cls(rule.name, codes, len(rule.states), _positions(rule))

    def bases(self) -> list[np.ndarray]:
        """For an ordered input, a line and slow waves. A blank has a level of its own while the effects are fitted."""
        ordered, bases = len(self.positions), []
        counts = np.bincount(self.codes, minlength=self.size + 1)
        if ordered > 2:
            waves = np.arange(1, min(WAVES, ordered - 1) + 1)
            cosines = np.cos(np.pi * np.outer((np.arange(ordered) + 0.5) / ordered, waves)) / waves**DECAY
            shares = (counts[:ordered] + 1) / (counts[:ordered] + 1).sum()
            line = self.positions - shares @ self.positions
            for functions in line[:, None] / np.sqrt(shares @ line**2), cosines - shares @ cosines:
                bases.append(np.zeros((self.size + 1, functions.shape[1])))
                bases[-1][:ordered] = functions
        apart = [state for state in range(ordered if ordered > 2 else self.size, self.size + 1) if counts[state]]
        if apart:
            bases.append(np.ascontiguousarray(np.eye(self.size + 1)[:, apart]))
        return bases


def _positions(rule: Rule) -> np.ndarray:
    """Where a rule's ordered states lie on their scale: a bin's middle, or a label's number. They come first."""
    if isinstance(rule, Bins) and len(rule.cuts) > 1:
        cuts = np.array(rule.cuts) / np.abs(rule.cuts).max()
        return np.concatenate([[2 * cuts[0] - cuts[1]], (cuts[:-1] + cuts[1:]) / 2, [2 * cuts[-1] - cuts[-2]]])
    if isinstance(rule, DatePart):
        return np.arange(len(rule.starts) + 1.0) if rule.starts else np.zeros(0)
    numbers = [state for state in rule.states if state != BLANK_STATE]
    if 2 < len(numbers) <= FEW_NUMBERS and not any(isinstance(state, str) for state in numbers):
        return np.array(numbers, float) / np.abs(numbers).max()
    return np.zeros(0)


def train(prepared: Prepared) -> Network:
    """A network over a prepared table, in which the target is a parent of every input."""
    table, target = prepared.table, str(prepared.target)
    labels, classes = table[target].array.codes.astype(np.int32), len(table[target].array.categories)
    fitter = Backfitter(labels, _weights(prepared), classes)
    inputs = _inputs(prepared, fitter)

    singles = [Effect(column.codes, column.size + 1, classes, column.bases()) for column in inputs]
    for _ in range(FIRST_SWEEPS):
        fitter.sweep(singles)
    parents, order, interacts = _choose_tree(inputs, fitter)
    doubles = {child: _joint_effect(inputs[parents[child]], inputs[child], classes) for child in interacts}
    _converge(fitter, [*singles, *doubles.values()])

    wanted, potentials = [], []
    for node, column in enumerate(inputs):
        parent = None if parents[node] == NO_PARENT else inputs[parents[node]]
        wanted.append(_given_parent(column, parent, fitter.weights))
        effect = singles[node].table[None, :-1]
        if parent is not None and node in doubles:
            both = doubles[node].table.reshape(parent.groups + 1, column.groups + 1, classes)
            effect = effect + both[parent.group_of[:-1, None], column.group_of[:-1]]
        potentials.append(wanted[-1][..., None] * _softmax(effect))
    joint = Joint(parents, order, _softmax(fitter.intercept), potentials)
    joint.match(wanted)

    network = _as_network(joint, inputs, parents, table, target)
    if not len(gappy := np.flatnonzero(table.isna().any(axis=1))):
        return network
    cases = table.iloc[gappy].drop(columns=target)
    fitter.probabilities[gappy] = network.predict_proba(cases, [target]).to_numpy()
    _refit_for_blanks(joint, fitter, singles)
    return _as_network(joint, inputs, parents, table, target)


def _weights(prepared: Prepared) -> np.ndarray:
    weights = None if prepared.weights is None else prepared.data([str(prepared.target)]).weights
    return np.ones(len(prepared.table)) if weights is None else np.array(weights, float)


def _inputs(prepared: Prepared, fitter: Backfitter) -> list[Input]:
    """The inputs, the most telling first, and by name where they tie."""
    inputs = [Input.of(rule, prepared.table) for rule in prepared.preparation.rules if rule.name != prepared.target]
    return sorted(inputs, key=lambda column: (-round(_dependence(column, fitter), 6), column.name))


def _refit_for_blanks(joint: Joint, fitter: Backfitter, singles: list[Effect]) -> None:
    """The network sums out a blank, where the fit gave it a level of its own, so its answers in such rows differ.

    The fitter now holds those answers. Refit the inputs that are never blank, which the network follows exactly.
    """
    complete = {node: effect for node, effect in enumerate(singles) if effect.cells.max() < effect.size - 1}
    intercept, before = fitter.intercept.copy(), {node: effect.table for node, effect in complete.items()}
    constant = Effect(np.zeros_like(fitter.labels), 1, fitter.classes)
    _converge(fitter, list(complete.values()) or [constant])
    joint.prior = joint.prior * _softmax(fitter.intercept - intercept + constant.table[0])
    for node, effect in complete.items():
        joint.potentials[node] *= _softmax(effect.table - before[node])[:-1]


def _dependence(column: Input, fitter: Backfitter) -> float:
    """The log likelihood that an input alone adds for the class, less a nat for each cell."""
    cells = column.codes * np.int64(fitter.classes) + fitter.labels
    counts = np.bincount(cells, fitter.weights, (column.size + 1) * fitter.classes).reshape(-1, fitter.classes)[:-1]
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(counts.sum(), 1e-300)
    used = counts > 0
    return float((counts[used] * np.log(counts[used] / expected[used]) - 1).sum())


def _choose_tree(inputs: list[Input], fitter: Backfitter) -> tuple[list[int], list[int], list[int]]:
    """Each input's parent, an order with parents first, and the inputs that act together with their parents."""
    paired = inputs[:PAIRED_INPUTS]
    fitting = [
        (a, b)
        for a, b in itertools.combinations(range(len(paired)), 2)
        if paired[a].size * paired[b].size * fitter.classes <= MAX_TABLE_CELLS
    ]
    pairs = np.array(fitting, np.int64).reshape(-1, 2)
    groups = np.array([column.group_of[column.codes] for column in paired], np.int32).reshape(-1, len(fitter.labels))
    sizes = np.array([column.groups for column in paired], np.int64)
    gains = judge_pairs(groups, sizes, pairs, fitter.probabilities, fitter.labels, fitter.weights, fitter.first)
    dependence, interaction = gains[:, 0], np.maximum(gains[:, 1], 0)
    parents, order = spanning_forest(len(inputs), pairs, dependence + INTERACTION_WORTH * interaction)
    evidence = dict(zip(fitting, interaction.tolist(), strict=True))
    interacts = [node for node in order if evidence.get((min(node, parents[node]), max(node, parents[node])), 0) > 0]
    return parents, order, interacts


def _joint_effect(parent: Input, child: Input, classes: int) -> Effect:
    cells = parent.group_of[parent.codes] * np.int32(child.groups + 1) + child.group_of[child.codes]
    return Effect(cells, (parent.groups + 1) * (child.groups + 1), classes)


def _converge(fitter: Backfitter, effects: list[Effect]) -> None:
    before = -np.inf
    for _ in range(MOST_SWEEPS):
        likelihood = fitter.sweep(effects)
        if abs(likelihood - before) <= CONVERGED * -likelihood:
            break
        before = likelihood


def _given_parent(column: Input, parent: Input | None, weights: np.ndarray) -> np.ndarray:
    """P(input | parent) whatever the class, [parent's state, own state], from the rows that have both."""
    if parent is None:
        counts = np.bincount(column.codes, weights, column.size + 1)[None, :-1]
    else:
        cells = parent.codes * np.int64(column.size + 1) + column.codes
        counts = np.bincount(cells, weights, (parent.size + 1) * (column.size + 1))
        counts = counts.reshape(parent.size + 1, -1)[:-1, :-1]
    return np.maximum(shrink_table(counts).probabilities, 1e-12)


def _softmax(log_odds: np.ndarray) -> np.ndarray:
    odds = np.exp(np.maximum(log_odds - log_odds.max(axis=-1, keepdims=True), -50))
    return odds / odds.sum(axis=-1, keepdims=True)


def _as_network(joint: Joint, inputs: list[Input], parents: list[int], table: pd.DataFrame, target: str) -> Network:
    shares, conditionals = joint.tables()
    arcs, tables = [], {target: shares}
    for column, parent, conditional in zip(inputs, parents, conditionals, strict=True):
        arcs.append((target, column.name))
        if parent == NO_PARENT:
            tables[column.name] = conditional[0]
        else:
            arcs.append((inputs[parent].name, column.name))
            # A table's axes are its parents in the order of their names.
            tables[column.name] = conditional if inputs[parent].name < target else conditional.transpose(1, 0, 2)
    states = {name: series.array.categories for name, series in table.items()}
    return Network(DAG(table.columns, arcs), states, tables)
