"""A network as every file declares it: a list of nodes, each with its states, parents and probabilities."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bncore._runtime.checks import check_known
from bncore._runtime.frames import text_index
from bncore._runtime.limits import MAX_TABLE_CELLS
from bncore.graph import DAG
from bncore.network import Network

UNDECODED = "\ufffd"
GRID = (160, 110)  # the pixels between nodes across, and between generations down


class Node(NamedTuple):
    """`cells` is the flat table: the first parent's state changes slowest, and the node's own fastest."""

    name: str
    states: list[str]
    parents: list[str]
    cells: np.ndarray


def by_name[T](pairs: Iterable[tuple[str, T]], what: str) -> dict[str, T]:
    """A dictionary of these pairs, none of which may be given twice."""
    found: dict[str, T] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{what} {name!r} is given twice")
        found[name] = value
    return found


def join(states: Mapping[str, list[str]], tables: Mapping[str, tuple[list[str], np.ndarray]]) -> list[Node]:
    """The nodes of a file that declares their states in one place, and their parents and cells in another."""
    check_known(tables, states, "a table")
    for name in states:
        if name not in tables:
            raise ValueError(f"{name!r} has no table of probabilities")
    return [Node(name, labels, *tables[name]) for name, labels in states.items()]


def numbers(name: str, words: Iterable[str]) -> np.ndarray:
    """The probabilities that these words spell, in the table of the node `name`."""
    try:
        return np.fromiter(map(float, words), np.float64)
    except ValueError as error:
        raise ValueError(f"the table of {name!r} holds what is not a number ({error})") from None


def table_shape(name: str, parents: list[str], states: Mapping[str, Sequence[str]]) -> list[int]:
    """The number of states of each parent, and then of the node."""
    family = [*parents, name]
    try:
        shape = [len(states[member]) for member in family]
    except KeyError:
        check_known(family, states, f"the table of {name!r}")
        raise
    if len(set(family)) < len(family):
        raise ValueError(f"the table of {name!r} names {Counter(family).most_common(1)[0][0]!r} twice")
    if math.prod(shape) > MAX_TABLE_CELLS:
        raise ValueError(f"the table of {name!r} has {math.prod(shape):,} cells; the limit is {MAX_TABLE_CELLS:,}")
    return shape


def check_size(name: str, count: int, shape: list[int]) -> None:
    """Refuse a table of `count` numbers that does not have this `shape`."""
    if count != math.prod(shape):
        needed = f"{math.prod(shape[:-1]):,} row(s) of {shape[-1]}"
        raise ValueError(f"the table of {name!r} has {count:,} number(s), but needs {needed}")


def to_network(nodes: list[Node]) -> Network:
    """The network, if the nodes are sound."""
    if not nodes:
        raise ValueError("it declares no nodes")
    states = by_name(((node.name, node.states) for node in nodes), "the node")
    tables = {}
    for name, labels, parents, cells in nodes:
        if UNDECODED in name + "".join(labels):
            raise ValueError(f"{name!r} is not text in the encoding used; give another, as in encoding='cp1252'")
        shape = table_shape(name, parents, states)
        check_size(name, len(cells), shape)
        axes = sorted(range(len(parents)), key=parents.__getitem__)  # a Network has its parents in name order
        tables[name] = cells.reshape(shape).transpose([*axes, len(parents)])
    dag = DAG(states, [(parent, node.name) for node in nodes for parent in node.parents])
    # Most nodes share their labels with others, and so can share an index.
    indexes = {labels: text_index(list(labels)) for labels in set(map(tuple, states.values()))}
    return Network(dag, {name: indexes[tuple(labels)] for name, labels in states.items()}, tables)


def from_network(network: Network) -> list[Node]:
    """Its nodes, with their labels as text."""
    labels = {name: network.states[name].tolist() for name in network.dag.nodes}
    if changed := [name for name in labels if not all(isinstance(label, str) for label in labels[name])]:
        warnings.warn(
            f"this format holds only text, so the labels of {changed} will be read back as text", stacklevel=5
        )
    return [
        Node(name, list(map(str, labels[name])), list(network.dag.parents[name]), network.tables[name].ravel())
        for name in labels
    ]


def spelled_rows(node: Node, separator: str = " ") -> list[str]:
    """Each row of its table, with the fewest digits that give back the same numbers."""
    return [separator.join(map(repr, row)) for row in node.cells.reshape(-1, len(node.states)).tolist()]


def parents_first(nodes: list[Node]) -> list[Node]:
    """The nodes in an order in which each follows its parents."""
    named = {node.name: node for node in nodes}
    return [named[name] for name in DAG(named, [(p, node.name) for node in nodes for p in node.parents]).order]


def positions(nodes: list[Node]) -> dict[str, tuple[int, int]]:
    """A place on a grid for each node, below its parents, lest an editor draw them all in one heap."""
    depths: dict[str, int] = {}
    widths: Counter[int] = Counter()
    places = {}
    for node in parents_first(nodes):
        depth = depths[node.name] = 1 + max((depths[parent] for parent in node.parents), default=0)
        widths[depth] += 1
        places[node.name] = (GRID[0] * widths[depth], GRID[1] * depth)
    return places
