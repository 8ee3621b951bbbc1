"""What the classical scores share. Each is a term for the family's table, less one for its parents', less a penalty.

Most terms depend on a set of variables alone, so families share them through the cache.
"""

from typing import Any

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.counts.cache import KEYS, MISSING, RECALL_COST, recall, remember, units_per_nat
from bncore.counts.contingency import Counter, begin, counting_cost
from bncore.counts.rows import Rows, configurations


class Terms(Struct):
    """One thread's state. Terms are whole numbers of `units` to a nat, and a score gains `weight` for each."""

    counter: Counter
    cache: np.ndarray
    keys: np.ndarray
    units: float
    weight: float
    family_key: int  # of the tables in hand, before the candidate joins
    margin_key: int
    open: int  # how many candidates still need their terms
    places: np.ndarray  # of those among all the candidates
    wanted: np.ndarray  # those candidates themselves
    margins: np.ndarray  # and their parents' terms, where those were cached, or else MISSING

    def __init__(self, rows: Rows, cache: np.ndarray, weight: float, **own: Any) -> None:
        units = units_per_nat(rows.total)
        places, wanted, margins = np.empty((3, len(rows.sizes)), np.int64)
        super().__init__(
            counter=Counter(rows),
            cache=cache,
            keys=KEYS,
            units=units,
            weight=weight / units,
            family_key=0,
            margin_key=0,
            open=0,
            places=places,
            wanted=wanted,
            margins=margins,
            **own,
        )


@leaf
def add_known_terms(
    terms: Terms, child: int, parents: np.ndarray, candidates: np.ndarray, floor: float, scores: np.ndarray
) -> int:
    """To each penalty in `scores`, from `floor` up, add its terms if they are cached. Begin counting for the rest.

    Returns the work that this and the counting take.
    """
    cache, keys, rows = terms.cache, terms.keys, terms.counter.rows
    cells = configurations(rows, parents) * rows.sizes[child]
    missed, work = 0, RECALL_COST * (1 + len(candidates))
    for j in range(len(candidates)):
        if scores[j] < floor:
            continue
        y = candidates[j]
        joint = recall(cache, terms.family_key ^ keys[y])
        margin = recall(cache, terms.margin_key ^ keys[y])
        if joint == MISSING or margin == MISSING:
            terms.wanted[missed], terms.places[missed], terms.margins[missed] = y, j, margin
            missed += 1
            work += counting_cost(rows, cells * rows.sizes[y])
        else:
            scores[j] += (joint - margin) * terms.weight
    terms.open = missed
    if missed:
        begin(terms.counter, parents, child, terms.wanted[:missed])
    return work


@leaf
def add_new_terms(terms: Terms, i: int, joint: int, margin: int, scores: np.ndarray) -> None:
    """Add the terms of the `i`-th open candidate to its score, and cache them."""
    key = terms.keys[terms.wanted[i]]
    remember(terms.cache, terms.family_key ^ key, joint)
    if terms.margins[i] == MISSING:
        remember(terms.cache, terms.margin_key ^ key, margin)
    scores[terms.places[i]] += (joint - margin) * terms.weight
