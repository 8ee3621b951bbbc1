"""A network as the kernels see it: numbered nodes, and all the tables in one array."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bncore._runtime.compiler import leaf
from bncore._runtime.limits import MAX_COLUMNS, MAX_TABLE_CELLS
from bncore.graph import DAG

TOLERANCE = 0.01 + 1e-12
"""How far from 1 a row of probabilities may sum and still be normalised: three times 0.33 passes."""


class Layout(NamedTuple):
    """Nodes are numbered in `dag.order`. A family is a node's parents and then the node: the axes of its table."""

    sizes: np.ndarray
    family_start: np.ndarray
    families: np.ndarray
    table_start: np.ndarray

    def family(self, node: int) -> np.ndarray:
        """A node's parents, and then the node."""
        return self.families[self.family_start[node] : self.family_start[node + 1]]

    def sizes_of(self, nodes: np.ndarray) -> list[int]:
        """How many states each of these nodes has, as numbers that cannot overflow."""
        return [*map(self.sizes.item, nodes.tolist())]

    def table(self, cells: np.ndarray, node: int) -> np.ndarray:
        """A view of a node's part of the `cells`, with an axis for each member of its family."""
        return cells[self.table_start[node] : self.table_start[node + 1]].reshape(
            self.sizes[self.family(node)].tolist()
        )


def lay_out(dag: DAG, sizes: Sequence[int]) -> Layout:
    """The layout of a graph whose nodes, in `dag.order`, have `sizes` states. Refuses tables past the limit."""
    if len(sizes) > MAX_COLUMNS:
        raise ValueError(f"the network has {len(sizes):,} nodes; the limit is {MAX_COLUMNS:,}")
    number = {node: i for i, node in enumerate(dag.order)}
    families, family_start, cells = [], [0], []
    for node, i in number.items():
        family = [*map(number.__getitem__, dag.parents[node]), i]
        families += family
        family_start.append(len(families))
        cells.append(math.prod(map(sizes.__getitem__, family)))
    if sum(cells) > MAX_TABLE_CELLS:
        node = dag.order[cells.index(max(cells))]
        raise ValueError(
            f"the table of {node!r}, which has {len(dag.parents[node])} parents, needs {max(cells):,} cells; the limit "
            f"is {MAX_TABLE_CELLS:,} for all tables together. Allow fewer parents or merge rare states"
        )
    return Layout(*(np.array(part, np.int64) for part in (sizes, family_start, families, np.cumsum([0, *cells]))))


def as_states(node: str, labels: Any) -> pd.Index:
    """A node's labels as a plain Index, checked."""
    if isinstance(labels, pd.Index) and not isinstance(labels, (pd.CategoricalIndex, pd.MultiIndex)):
        index = labels
    elif isinstance(labels, str | set | frozenset) or not isinstance(labels, Iterable):
        raise ValueError(f"the states of {node!r} must be a list of labels, not {labels!r}")
    else:
        index = pd.Index(list(labels), tupleize_cols=False)
    if not len(index) or not index.is_unique or index.hasnans:
        raise ValueError(f"the states of {node!r} must be one or more distinct labels, none of them blank")
    return index


def as_cells(dag: DAG, layout: Layout, states: Mapping[str, pd.Index], tables: Mapping[str, Any]) -> np.ndarray:
    """All the tables in one new array, checked and normalised."""
    sizes = dict(zip(dag.order, layout.sizes.tolist(), strict=True))
    cells = np.concatenate([_as_table((*dag.parents[node], node), sizes, tables[node]).ravel() for node in dag.order])
    bad = _normalise(layout.sizes, layout.table_start, cells)
    if bad < 0:
        return cells
    number = int(np.searchsorted(layout.table_start, bad, "right")) - 1
    node, table = dag.order[number], layout.table(cells, number)
    row = np.unravel_index(bad - layout.table_start[number], table.shape)[:-1]
    given = ", ".join(f"{parent} = {states[parent][k]}" for parent, k in zip(dag.parents[node], row, strict=True))
    where = f"{node!r} given {given}" if given else repr(node)
    raise ValueError(
        f"the probabilities of {where} are {table[row]}; "
        f"they must be numbers from 0 up that sum to 1 within {TOLERANCE:.2f}"
    )


def _as_table(family: tuple[str, ...], sizes: Mapping[str, int], table: Any) -> np.ndarray:
    try:
        array = np.asarray(table, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the table of {family[-1]!r} is not an array of numbers: {error}") from error
    shape = tuple(sizes[member] for member in family)
    if array.shape != shape:
        raise ValueError(f"the table of {family[-1]!r} has shape {array.shape}, not {shape} for ({', '.join(family)})")
    return array


@leaf
def _normalise(sizes: np.ndarray, table_start: np.ndarray, cells: np.ndarray) -> int:
    """Scale each row of each table to sum to 1. Gives the first cell of a row that is no distribution, or -1.

    A row that is right but for rounding is left alone, so that saving and loading changes no bit.
    """
    for node in range(len(sizes)):
        size = sizes[node]
        for row in range(table_start[node], table_start[node + 1], size):
            total = 0.0
            for cell in range(row, row + size):
                if not cells[cell] >= 0:
                    return row
                total += cells[cell]
            if not abs(total - 1) <= TOLERANCE:
                return row
            if abs(total - 1) > size * 1e-15:
                for cell in range(row, row + size):
                    cells[cell] /= total
    return -1
