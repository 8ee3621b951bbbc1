"""What other threads do while one climbs: score the families that it will probably need next, into the shared cache.

They read the climb as it changes, with no lock, and write nothing to it. A cached value depends only on its family, so
a wrong guess costs time and cannot change a result.
"""

import time

import numpy as np

from bncore._runtime.arrays import list_members
from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore._runtime.threads import STOP, new_signal
from bncore.learners.bit_graphs import has_arc
from bncore.learners.local.hill_climb_moves import Climb, list_candidates
from bncore.scores import Scorer, family_score, score_additions

NOBODY = -1
NAP_SECONDS = 1e-5


class Scout(Struct):
    """One thread's state. It looks after every `total`-th node, from `number` on."""

    scorer: Scorer
    number: int
    total: int
    seen_at: np.ndarray  # each node's score when it was last looked ahead for
    family: np.ndarray  # a bit set of parents, which unlike the climb's holds still
    parents: np.ndarray
    candidates: np.ndarray
    found: np.ndarray

    def __init__(self, scorer: Scorer, climb: Climb, number: int, total: int) -> None:
        n, words = climb.graph.shape
        super().__init__(
            scorer=scorer,
            number=number,
            total=total,
            seen_at=np.full(n, np.nan),
            family=np.empty(words, np.int64),
            parents=np.empty(n, np.int64),
            candidates=np.empty(n, np.int64),
            found=np.empty(n),
        )


def keep_ahead(scout: Scout, climb: Climb) -> None:
    """Until the climb pauses, or the job is stopped: Ctrl-C may come before the climb has begun."""
    signal = new_signal()
    if climb.current("steps") == 0:
        _score_first_families(scout, climb)
    while not climb.current("is_paused") and not signal[STOP]:
        look_ahead(scout, climb)
        if not climb.current("is_paused"):
            time.sleep(NAP_SECONDS)


@leaf
def _score_first_families(scout: Scout, climb: Climb) -> None:
    """Every one is wanted, and the climb takes them from the other end."""
    for place in range(len(climb.order) - 1 - scout.number, -1, -scout.total):
        child = climb.order[place]
        if climb.stale[child] and not climb.is_paused:
            _score_ahead(scout, climb, child, NOBODY)


@leaf
def look_ahead(scout: Scout, climb: Climb) -> None:
    """While the climb is moving, and some addition promises a gain."""
    while climb.steps and not climb.is_paused:
        child = _promising_child(scout, climb)
        if child == NOBODY:
            return
        scout.seen_at[child] = climb.scores[child]
        parent = _likely_parent(scout, climb, child)
        if parent != NOBODY:
            _score_ahead(scout, climb, child, parent)


@leaf
def _promising_child(scout: Scout, climb: Climb) -> int:
    """The node with the second highest gain in sight, or else the highest. The climb will be there first itself."""
    first = second = NOBODY
    highest = next_highest = 0.0
    for child in range(scout.number, len(climb.graph), scout.total):
        gain = climb.ceiling[child]
        if gain > next_highest and not climb.stale[child] and scout.seen_at[child] != climb.scores[child]:
            if gain > highest:
                first, second, highest, next_highest = child, first, gain, highest
            else:
                second, next_highest = child, gain
    return first if second == NOBODY else second


@leaf
def _likely_parent(scout: Scout, climb: Climb, child: int) -> int:
    """The best legal addition, unless the same arc the other way round would come before it."""
    allowed, below, gains, tolerance = climb.rules.allowed, climb.below, climb.gains, scout.scorer.tolerance
    likely, best = NOBODY, tolerance
    for parent in scout.candidates[: list_candidates(allowed[child], climb.graph[child], scout.candidates)]:
        gain = gains[child, parent]
        if gain > best and not has_arc(below, parent, child):
            is_one_way = has_arc(below, child, parent) or not has_arc(allowed, child, parent)
            if is_one_way or gain - gains[parent, child] > (-tolerance if parent < child else tolerance):
                likely, best = parent, gain
    return likely


@leaf
def _score_ahead(scout: Scout, climb: Climb, child: int, joining: int) -> None:
    """Ask what `rescore` will, once `joining` is a parent of `child`."""
    family, scorer = scout.family, scout.scorer
    for word in range(len(family)):
        family[word] = climb.graph[child, word]
    if joining != NOBODY and joining != child:
        family[joining >> 6] |= 1 << (joining & 63)
    parents = scout.parents[: list_members(family, scout.parents)]
    if len(parents) < climb.rules.max_parents:
        candidates = scout.candidates[: list_candidates(climb.rules.allowed[child], family, scout.candidates)]
        to_beat = family_score(scorer, child, parents) - scorer.tolerance
        score_additions(scorer, child, parents, candidates, to_beat, scout.found)
