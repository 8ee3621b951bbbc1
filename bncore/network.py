"""A graph with its probability tables, and the questions that it answers."""

import math
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
import pandas as pd

from bncore._runtime.checks import check_choice, check_count, check_known
from bncore._runtime.frames import categorical_frame, no_collection, plain_series, text_index
from bncore._runtime.limits import MAX_ROWS
from bncore.data import BLANK, Table
from bncore.graph import DAG
from bncore.inference import batch, posterior, questions, small_trees
from bncore.inference.changes import SET, changed_tables
from bncore.inference.model import Layout, as_cells, as_states, lay_out
from bncore.inference.posterior import Posterior
from bncore.inference.scope import Question
from bncore.inference.simulation import sampling, weighting
from bncore.prediction import TABLES, Predictor, Preparation, Targets, listed, row_labels

SHOWN_NODES = 60
SUMMARY_SAMPLES = 100_000

Findings = Mapping[str, Any] | None
FilePath = str | os.PathLike[str]


class ImpossibleEvidence(ValueError):
    """The network gives the evidence probability zero, so nothing follows from it."""


class Network(Predictor):
    """A discrete Bayesian network. It cannot be changed once it is made.

    `states[node]` lists a node's labels. `tables[node]` has an axis for each of `dag.parents[node]` and a last one for
    the node, along which it sums to 1.
    """

    def __init__(self, dag: DAG, states: Mapping[str, Iterable[Any]], tables: Mapping[str, Any]) -> None:
        check_dag(dag)
        for what, given in (("states", states), ("tables", tables)):
            check_known(given, dag.nodes, what)
            if len(given) < len(dag.nodes):
                raise ValueError(f"{what} has no entry for {min(set(dag.nodes) - set(given))!r}")
        labels = {node: as_states(node, states[node]) for node in dag.nodes}
        layout = lay_out(dag, [len(labels[node]) for node in dag.order])
        self._fill(dag, labels, layout, as_cells(dag, layout, labels, tables))

    def _fill(self, dag: DAG, states: dict[str, pd.Index], layout: Layout, cells: np.ndarray) -> None:
        vars(self).update(dag=dag, states=MappingProxyType(states), _layout=layout, _cells=cells)

    @classmethod
    def from_cells(cls, dag: DAG, states: dict[str, pd.Index], layout: Layout, cells: np.ndarray) -> Network:
        """Wrap tables that are already flat and normalised."""
        network = cls.__new__(cls)
        # joblib can hand over read-only arrays, which to a kernel are another type.
        layout = Layout(*(np.require(part, np.int64, ["C", "W", "E"]) for part in layout))
        network._fill(dag, states, layout, np.require(cells, np.float64, ["C", "W", "E"]))
        return network

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("a Network cannot be changed; build a new one")

    def __reduce__(self) -> tuple[Any, ...]:
        parts = self.dag, dict(self.states), self._layout, self._cells.copy()
        return Network.from_cells, parts, {"preparation": self.preparation}

    def __repr__(self) -> str:
        return f"Network({len(self.dag.nodes)} nodes, {len(self.dag.arcs)} arcs, {len(self._cells):,} probabilities)"

    def __str__(self) -> str:
        """The size, and each node's marginal distribution."""
        nodes, lines = self.dag.nodes[:SHOWN_NODES], [repr(self)]
        try:
            marginals = self.marginals(None, nodes)
        except batch.TooLarge:
            marginals = {node: self.query(node, method="lw", samples=SUMMARY_SAMPLES) for node in nodes}
            lines.append(f"Too large for exact marginals; these are from {SUMMARY_SAMPLES:,} samples.")
        lines += posterior.in_lines(marginals)
        if len(nodes) < len(self.dag.nodes):
            lines.append(f"and {len(self.dag.nodes) - len(nodes):,} more nodes")
        return "\n".join(lines)

    @cached_property
    def tables(self) -> Mapping[str, np.ndarray]:
        """Each node's probabilities given its parents, read-only."""
        cells = self._cells.view()
        cells.flags.writeable = False
        return MappingProxyType({node: self._layout.table(cells, self._number[node]) for node in self.dag.nodes})

    def table(self, node: str) -> pd.DataFrame:
        """A node's probabilities: a row for each combination of its parents' states, and a column for each state."""
        table = self._layout.table(self._cells, self._numbers([node])[0])
        parents, rows = self.dag.parents[node], None
        if len(parents) == 1:
            rows = self.states[parents[0]].rename(parents[0])
        elif parents:
            rows = posterior.combinations([self.states[parent] for parent in parents], parents)
        return pd.DataFrame(table.reshape(-1, table.shape[-1]), rows, self.states[node].rename(node), copy=True)

    def with_preparation(self, preparation: Preparation | None) -> Network:
        """The same network, which passes all cases and evidence through `preparation` first."""
        network = Network.from_cells(self.dag, dict(self.states), self._layout, self._cells)
        vars(network)["preparation"] = preparation
        return network

    def renamed(
        self, nodes: Mapping[str, str] | None = None, states: Mapping[str, Mapping[Any, Any]] | None = None
    ) -> Network:
        """The same network under other names: `nodes` is {old: new}, and `states` is {old node: {old: new}}.

        Whatever is not mentioned keeps its name.
        """
        if self.preparation is not None:
            raise ValueError(
                "this network's preparation gives the old names; use with_preparation(None).renamed(...) to drop it"
            )
        nodes, states = nodes or {}, states or {}
        check_known(nodes, self.states, "nodes")
        check_known(states, self.states, "states")
        name = {node: str(nodes.get(node, node)) for node in self.dag.nodes}
        dag = DAG(name.values(), [(name[parent], name[child]) for parent, child in self.dag.arcs])
        labels, tables = {}, {}
        for node, parents in self.dag.parents.items():
            labels[name[node]] = self._relabelled(node, states[node]) if node in states else self.states[node]
            axes = sorted(range(len(parents)), key=lambda axis: name[parents[axis]])
            tables[name[node]] = self.tables[node].transpose([*axes, len(parents)])
        return Network(dag, labels, tables)

    def _relabelled(self, node: str, changes: Mapping[Any, Any]) -> list[Any]:
        if not isinstance(changes, Mapping):
            raise ValueError(f"states must map each old label of {node!r} to a new one, not {changes!r}")
        labels = self.states[node].tolist()
        for old, new in changes.items():
            labels[self._codebook.code(node, old, "states")] = new
        return labels

    def do(self, interventions: Mapping[str, Any]) -> Network:
        """The network in which these nodes are set from outside, and so lose their parents.

        Each is given a state, or {state: probability} for a policy that sets it at random.
        """
        return _Intervened(self, self._as_settings(interventions))

    def _as_settings(self, interventions: Mapping[str, Any]) -> dict[str, list[float]]:
        settings = {}
        for node, setting in self._prepared_evidence(interventions).items():
            if node not in self._number:
                check_known([node], self._number, "the intervention")
            settings[node] = self._codebook.distribution(node, setting, "the intervention")
        return settings

    # Questions about one case. The evidence gives each observed node a state, a set of states, or {state: likelihood}.

    def query(
        self,
        target: str | Iterable[str],
        evidence: Findings = None,
        method: str = "exact",
        samples: int = 100_000,
        seed: int | None = 0,
    ) -> Posterior:
        """The probability of each state of `target` given `evidence`; or for a list of nodes, of each combination.

        `method` is "exact", or "lw" for likelihood weighting with that many `samples`.
        """
        nodes = listed(target)
        doubt = ""
        found: np.ndarray | None
        if method != "exact":
            check_choice("method", method, ("exact", "lw"))
            found = self._weighed(nodes, evidence, _check_rows("samples", samples, 1), seed)
            doubt = f", or is too rare for {samples:,} samples to meet it"
        elif (found := self._posterior_if_small(nodes, evidence, [])) is None:
            found = questions.joint_posterior(self._evidence(evidence), self._numbers(nodes))
        if math.isnan(found[0]):
            raise _impossible(evidence, doubt)
        if isinstance(target, str):
            return posterior.as_posterior(found, self.states[target].view(), target)
        index = posterior.combinations([self.states[node] for node in nodes], nodes)
        return posterior.as_posterior(found, index, ", ".join(nodes))

    def _posterior_if_small(self, nodes: list[str], evidence: Findings, changes: list[float]) -> np.ndarray | None:
        targets, book, states = self._numbers(nodes), self._codebook, 1
        for node in nodes:
            states *= len(book.labels(node))
        case = book.encode_one(self._prepared_evidence(evidence), changes)
        return small_trees.posterior_if_small(self._layout, self._cells, changes, case, targets, states)

    def _weighed(self, nodes: list[str], evidence: Findings, samples: int, seed: int | None) -> np.ndarray:
        targets, given = self._numbers(nodes), self._evidence(evidence)
        questions.check_joint_size(self._layout, targets)
        question, streams = Question(targets, weighted=given.weighted), sampling.new_streams(self._layout, seed)
        return weighting.weigh(self._layout, given.cells, question, given.case, samples, streams)

    def marginals(self, evidence: Findings = None, targets: Targets = None) -> dict[str, Posterior]:
        """What `query` gives for each of `targets`, or for every node, all from one junction tree."""
        nodes = listed(self.dag.nodes if targets is None else targets)
        answers = self._evidence(evidence).answer(self._numbers(nodes))
        if answers.log_evidence[0] == -np.inf:
            raise _impossible(evidence)
        found, start = {}, 0
        with no_collection():
            for node in nodes:
                labels = self.states[node].view()
                found[node] = posterior.as_posterior(answers.posteriors[start : start + len(labels), 0], labels, node)
                start += len(labels)
        return found

    def log_probability(self, evidence: Findings) -> float:
        """The natural logarithm of the probability of the evidence; -inf if it is impossible."""
        given = self._evidence(evidence)
        return float(given.answer().log_evidence[0]) + given.log_scale

    def explain(self, evidence: Findings | Table = None, targets: Targets = None, unknown: str = "error") -> Any:
        """The most probable states of `targets` together, with the other unobserved nodes summed out.

        `targets` defaults to every unobserved node. The result is a Series by variable; or for a table of cases, a
        DataFrame as from `predict`.
        """
        if isinstance(evidence, TABLES):
            nodes, numbers, states = self._cases(evidence, targets, unknown)
            answers = batch.answer_many(self._layout, self._cells, Question(maximised=numbers), states)
            codes = np.where(answers.log_evidence > -np.inf, answers.completed[numbers], BLANK)
            return categorical_frame(nodes, codes, self.states).set_axis(row_labels(evidence))
        given = self._evidence(evidence)
        nodes = self._blank_in(given.case) if targets is None else listed(targets)
        numbers = self._numbers(nodes)
        answers = given.answer(maximised=numbers)
        if answers.log_evidence[0] == -np.inf:
            raise _impossible(evidence)
        labels = map(self._codebook.labels, nodes)
        best = map(list.__getitem__, labels, answers.completed.take(numbers).tolist(), strict=True)
        return plain_series(np.fromiter(best, object, len(nodes)), text_index(nodes), "explanation")

    def drivers(self, target: str, evidence: Findings = None, state: Any = None) -> pd.DataFrame:
        """What knowing each other unobserved variable would tell about `target`, most first.

        `bits` is their mutual information, and `share` that over the target's entropy. The variable's state that
        `raises` the probability of the target's `state` most takes it to `highest`; likewise `lowers` and `lowest`.
        `state` defaults to the rarer of two, and else the likeliest. `attrs` has it, and its `probability` now.
        """
        if not isinstance(target, str):
            raise ValueError(f"drivers takes the name of one node, not {target!r}")
        number, given = self._numbers([target])[0], self._evidence(evidence)
        nodes = sorted(self._blank_in(given.case))
        if target not in nodes:
            raise ValueError(
                f"{target!r} is observed, so nothing more can be learned of it; take it out of the evidence"
            )
        nodes.remove(target)
        if not nodes:
            raise ValueError(f"no variable but {target!r} is unobserved, so there is nothing to rank")
        others = self._numbers(nodes)
        self._check_size(others, len(self.states[target]))
        joints = questions.joints_with(given, number, others)
        chances = joints.sum(axis=0) / len(nodes)
        if math.isnan(chances[0]):
            raise _impossible(evidence)
        code = posterior.state_of_interest(chances) if state is None else self._codebook.code(target, state, "state")
        table = posterior.drivers_table(joints, code, text_index(nodes), [*map(self._codebook.codes, nodes)])
        state, probability = self._codebook.labels(target)[code], float(chances[code])
        table.columns.name = f"{target} = {state}"
        table.attrs = {"target": target, "state": state, "probability": probability}
        return table

    def sample(self, n: int, seed: int | None = 0, evidence: Findings = None) -> pd.DataFrame:
        """`n` independent rows given `evidence`, as categorical columns. A larger `n` keeps the earlier rows."""
        rows, streams = _check_rows("n", n, 0), sampling.new_streams(self._layout, seed)
        if evidence is None:
            codes: np.ndarray | None = sampling.sample(self._layout, self._cells, rows, streams)
        else:
            codes = questions.sample_given(self._evidence(evidence), rows, streams)
        if codes is None:
            raise _impossible(evidence)
        nodes, number = self.dag.nodes, self._number
        return categorical_frame(nodes, [codes[number[node]] for node in nodes], self.states)

    def _prepared_evidence(self, evidence: Findings) -> Mapping[str, Any]:
        if evidence is None:
            return {}
        if type(evidence) is not dict and (not hasattr(evidence, "items") or isinstance(evidence, pd.DataFrame)):
            shown = "a table; predict_proba takes those" if isinstance(evidence, TABLES) else repr(evidence)
            raise ValueError(f"the evidence must map nodes to labels, as in {{'A': 'yes'}}, not {shown}")
        return evidence if self.preparation is None else self.preparation.apply_to_evidence(evidence)

    def _evidence(self, evidence: Findings) -> questions.Evidence:
        changes: list[float] = []
        case = self._codebook.encode_one(self._prepared_evidence(evidence), changes)
        if not changes:
            return questions.Evidence(self._layout, self._cells, case)
        cells, weighted, log_scale = changed_tables(self._layout, self._cells, np.array(changes))
        return questions.Evidence(self._layout, cells, case, weighted, log_scale)

    def save(self, path: FilePath) -> None:
        """Write the network exactly, for `load`. An earlier file is replaced only once the new one is whole."""
        from bncore.io.storage import save

        save(self, path)

    def export(self, path: FilePath) -> None:
        """Write a file for another program, in the format that its suffix names."""
        from bncore.io.network_files import export

        export(self, path)

    def write_bif(self, path: FilePath) -> None:
        """Write a .bif or .bif.gz file."""
        from bncore.io.network_files import write_bif

        write_bif(self, path)

    def to_pgmpy(self) -> Any:
        """The same network as a pgmpy DiscreteBayesianNetwork."""
        from bncore.io.network_files import to_pgmpy

        return to_pgmpy(self)


class _Intervened(Network):
    """What `do` gives. Cutting the graph takes longer than a small query, so it is put off until something needs it.

    Until then a query goes to the old graph, with every row of a set node's table made the same.
    """

    _before: Network
    _settings: dict[str, list[float]]

    def __init__(self, before: Network, settings: dict[str, list[float]]) -> None:
        vars(self).update(_before=before, _settings=settings, states=before.states, preparation=before.preparation)

    @cached_property
    def _cut(self) -> Network:
        before, settings = self._before, self._settings
        dag = DAG._unchecked(before.dag.nodes, [arc for arc in before.dag.arcs if arc[1] not in settings])
        number = {node: i for i, node in enumerate(before.dag.order)}
        sizes, starts = before._layout.sizes.tolist(), before._layout.table_start.tolist()
        old = (before._cells[starts[number[node]] : starts[number[node] + 1]] for node in dag.order)
        cells = np.concatenate([settings.get(node, table) for node, table in zip(dag.order, old, strict=True)])
        layout = lay_out(dag, [sizes[number[node]] for node in dag.order])
        return Network.from_cells(dag, dict(self.states), layout, cells)

    dag = cached_property(lambda self: self._cut.dag)  # type: ignore[assignment]
    _layout = cached_property(lambda self: self._cut._layout)  # type: ignore[assignment]
    _cells = cached_property(lambda self: self._cut._cells)  # type: ignore[assignment]

    def do(self, interventions: Mapping[str, Any]) -> Network:
        return _Intervened(self._before, self._settings | self._before._as_settings(interventions))

    def _posterior_if_small(self, nodes: list[str], evidence: Findings, changes: list[float]) -> np.ndarray | None:
        for node, chances in self._settings.items():
            changes += SET, self._before._number[node], *chances
        return self._before._posterior_if_small(nodes, evidence, changes)


def check_dag(dag: Any) -> None:
    """Refuse anything but a DAG with nodes."""
    if not isinstance(dag, DAG):
        hint = "use its .dag" if hasattr(dag, "dag") else "see bncore.DAG and PDAG.to_dag"
        raise ValueError(f"the graph must be a bncore DAG, not {type(dag).__name__}: {hint}")
    if not dag.nodes:
        raise ValueError("the graph has no nodes")


def _check_rows(name: str, rows: Any, least: int) -> int:
    if check_count(name, rows, least) > MAX_ROWS:
        raise ValueError(f"{name} is {rows:,}; the limit is {MAX_ROWS:,}")
    return int(rows)


def _impossible(evidence: Any, doubt: str = "") -> ImpossibleEvidence:
    shown = str(dict(evidence)) if len(evidence) <= 8 else f"on {len(evidence):,} nodes"
    return ImpossibleEvidence(f"the evidence {shown} has probability zero in this network{doubt}")
