"""Each node's known parent sets, best first. The lists grow only where a search looks.

The best parents for a node in some order are the first listed set that the order allows. A set that comes into use is
*explored*: its subsets are listed, and so is each better set that is one addition or exchange away. To keep that cheap,
new parents come from the node's *pool*. A set that stays in use is *widened*: every variable is tried with it, and the
most promising join the pool.
"""

import math

import numpy as np

from bncore._runtime.arrays import argmax, list_members
from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.learners.bit_graphs import Rules, has_arc, random_below
from bncore.learners.problem import Problem
from bncore.scores import Scorer, family_score, score_additions

COUNT, STAGE, PARENTS = range(3)
"""The columns of a listed set; its parents run from PARENTS on."""
LISTED, EXPLORED, WIDENED = range(3)
"""The stages of a listed set."""

MAX_FREE_PARENTS = 14
MAX_LISTED = 2048  # for one node
MAX_LISTED_IN_ALL = 2_000_000
SCAN_COST, SHIFT_COST = 3, 8  # about nanoseconds to pass a listed set, and to move it
RECRUITS = 3  # to the pool, from one widening
NEAR_MISS = 10.0  # nats: a parent that loses more than this is no recruit


class Lists(Struct):
    """What is known of every node's parent sets. Threads may share one if they work on different nodes."""

    lengths: np.ndarray
    scores: np.ndarray  # [child, rank]
    sets: np.ndarray  # [child, rank, column]
    best_with: np.ndarray  # [parent, child]: the best listed score that uses this arc
    pool: np.ndarray  # [child, parent]

    @classmethod
    def around(cls, problem: Problem, arcs: np.ndarray) -> Lists:
        """Empty lists, with each node's Markov blanket under these `arcs` as its pool."""
        n = problem.n
        most_parents = min(problem.max_parents, int(problem.required.sum(0).max()) + MAX_FREE_PARENTS)
        room = min(MAX_LISTED, 2 ** min(n, 30), MAX_LISTED_IN_ALL // n)
        pool = (arcs | arcs.T).astype(np.uint8, order="C")
        for parents in map(np.flatnonzero, arcs.T):
            pool[np.ix_(parents, parents)] = 1
        return cls(
            lengths=np.zeros(n, np.int64),
            scores=np.empty((n, room)),
            sets=np.empty((n, room, PARENTS + most_parents), np.int16),
            best_with=np.full((n, n), -np.inf),
            pool=pool,
        )

    def copy(self) -> Lists:
        used = self.lengths.max()  # the rest of the room is never touched, and so takes no memory
        scores, sets = np.empty_like(self.scores), np.empty_like(self.sets)
        scores[:, :used] = self.scores[:, :used]
        sets[:, :used] = self.sets[:, :used]
        return Lists(
            lengths=self.lengths.copy(),
            scores=scores,
            sets=sets,
            best_with=self.best_with.copy(),
            pool=self.pool.copy(),
        )

    def least_scores(self) -> np.ndarray:
        """Each node's score with only its required parents, which are always listed last."""
        return self.scores[np.arange(len(self.lengths)), self.lengths - 1]


class Explorer(Struct):
    """One thread's means to add to the lists. Nothing is explored once the scorer's work has passed `work_limit`."""

    lists: Lists
    rules: Rules
    scorer: Scorer
    work_limit: int
    members: np.ndarray  # scratch
    is_member: np.ndarray
    candidates: np.ndarray
    found: np.ndarray
    first_found: np.ndarray

    def __init__(self, lists: Lists, rules: Rules, scorer: Scorer) -> None:
        n = len(lists.lengths)
        super().__init__(
            lists=lists,
            rules=rules,
            scorer=scorer,
            work_limit=0,
            members=np.empty(n + 1, np.int64),
            is_member=np.zeros(n, np.uint8),
            candidates=np.empty(n, np.int64),
            found=np.empty(n),
            first_found=np.empty(n),
        )


@leaf
def can_explore(explorer: Explorer) -> bool:
    return explorer.scorer.work < explorer.work_limit


@leaf
def offer(explorer: Explorer, child: int, parents: np.ndarray, score: float) -> None:
    """List a parent set, unless it or a subset that scores as well is there already."""
    lists, is_member = explorer.lists, explorer.is_member
    scores, sets, length = lists.scores[child], lists.sets[child], lists.lengths[child]
    if PARENTS + len(parents) > sets.shape[1]:
        return
    for parent in parents:
        is_member[parent] = 1
    rank, is_beaten = 0, False
    while rank < length and scores[rank] >= score and not is_beaten:
        column, end = PARENTS, PARENTS + sets[rank, COUNT]
        while column < end and is_member[np.uint16(sets[rank, column])]:
            column += 1
        is_beaten = column == end
        rank += 1
    for parent in parents:
        is_member[parent] = 0
    explorer.scorer.work += SCAN_COST * rank
    if is_beaten:
        return
    gap = length
    if length == len(scores):  # forget one; but never the last, the required parents alone, which fits every order
        gap = random_below(explorer.rules, length - 1)
        rank -= gap < rank
    else:
        lists.lengths[child] += 1
    step = 1 if gap < rank else -1
    for place in range(gap, rank, step):
        scores[place] = scores[place + step]
        for column in range(sets.shape[1]):
            sets[place, column] = sets[place + step, column]
    explorer.scorer.work += SHIFT_COST * abs(gap - rank)
    scores[rank], sets[rank, COUNT], sets[rank, STAGE] = score, len(parents), LISTED
    for i, parent in enumerate(parents):
        sets[rank, PARENTS + i] = parent
        lists.best_with[parent, child] = max(lists.best_with[parent, child], score)


@leaf
def _adopt(explorer: Explorer, graph: np.ndarray, child: int) -> None:
    """List a node's parents in a graph."""
    parents = explorer.members[: list_members(graph[child], explorer.members)]
    offer(explorer, child, parents, family_score(explorer.scorer, child, parents))


@leaf
def pool_family(explorer: Explorer, child: int, rank: int) -> None:
    """Put the members of a family in each other's pools: turning an arc round makes parents of the others."""
    listed, pool = explorer.lists.sets[child, rank], explorer.lists.pool
    for parent in listed[PARENTS : PARENTS + listed[COUNT]]:
        pool[child, parent] = pool[parent, child] = 1
        for other in listed[PARENTS : PARENTS + listed[COUNT]]:
            pool[parent, other] = 1


@leaf
def _take_up(explorer: Explorer, child: int, rank: int, stage: int) -> tuple[int, int]:
    """Move a set on to `stage`. Put it in `members`, and what may join it in `candidates`; give both their numbers."""
    listed, members, pool = explorer.lists.sets[child, rank], explorer.members, explorer.lists.pool[child]
    listed[STAGE], size, options = stage, np.int64(listed[COUNT]), 0
    for i in range(size):
        members[i] = listed[PARENTS + i]
        explorer.is_member[members[i]] = 1
    for other in range(len(pool)):
        if (stage == WIDENED or pool[other]) and not explorer.is_member[other]:
            explorer.candidates[options] = other
            options += has_arc(explorer.rules.allowed, other, child)
    for i in range(size):
        explorer.is_member[members[i]] = 0
    explorer.scorer.work += len(pool)
    return int(size), options


@leaf
def _try_candidates(explorer: Explorer, child: int, size: int, options: int, floor: float, to_beat: float) -> None:
    """Score the first `size` members with each candidate, exactly down to `floor`; list the sets above `to_beat`."""
    members, candidates = explorer.members, explorer.candidates
    spare = members[size]
    score_additions(explorer.scorer, child, members[:size], candidates[:options], floor, explorer.found)
    for j in range(options):
        if explorer.found[j] > to_beat + explorer.scorer.tolerance:
            members[size] = candidates[j]
            offer(explorer, child, members[: size + 1], explorer.found[j])
    members[size] = spare


@leaf
def _explore(explorer: Explorer, child: int, rank: int) -> None:
    members, own = explorer.members, explorer.lists.scores[child, rank]
    size, options = _take_up(explorer, child, rank, EXPLORED)
    if PARENTS + size < explorer.lists.sets.shape[2]:
        _try_candidates(explorer, child, size, options, own, own)
    for left_out in range(size - 1, -1, -1):
        members[left_out], members[size - 1] = members[size - 1], members[left_out]
        if not has_arc(explorer.rules.required, members[size - 1], child):
            without = family_score(explorer.scorer, child, members[: size - 1])
            offer(explorer, child, members[: size - 1], without)
            _try_candidates(explorer, child, size - 1, options, max(own, without), max(own, without))


@leaf
def _widen(explorer: Explorer, child: int, rank: int) -> bool:
    """Try every variable with a set, unless that has been done; say whether it was done now."""
    lists, found = explorer.lists, explorer.found
    if lists.sets[child, rank, STAGE] == WIDENED or not can_explore(explorer):
        return False
    own = lists.scores[child, rank]
    size, options = _take_up(explorer, child, rank, WIDENED)
    if PARENTS + size == lists.sets.shape[2]:
        return False
    floor = own - NEAR_MISS
    _try_candidates(explorer, child, size, options, floor, own)
    for _ in range(min(RECRUITS, options)):
        best = argmax(found[:options])
        if found[best] >= floor:
            lists.pool[child, explorer.candidates[best]] = 1
        found[best] = -np.inf
    return True


@leaf
def best_listed(explorer: Explorer, child: int, place: np.ndarray, limit: int, floor: float, first: int) -> int:
    """The rank, from `first` on, of the best set above `floor` whose places are all under `limit`; or -1."""
    scores, sets, length = explorer.lists.scores[child], explorer.lists.sets[child], explorer.lists.lengths[child]
    rank = first
    while rank < length and scores[rank] > floor:
        column, end = PARENTS, PARENTS + sets[rank, COUNT]
        while column < end and place[np.uint16(sets[rank, column])] < limit:
            column += 1
        if column == end:
            explorer.scorer.work += SCAN_COST * (rank - first + 2)
            return rank
        rank += 1
    explorer.scorer.work += SCAN_COST * (rank - first + 2)
    return -1


@leaf
def best_explored(explorer: Explorer, child: int, place: np.ndarray, limit: int) -> int:
    """As `best_listed`, exploring each set that it would give until it gives one that has been explored."""
    while True:
        rank = best_listed(explorer, child, place, limit, -np.inf, 0)
        if explorer.lists.sets[child, rank, STAGE] != LISTED or not can_explore(explorer):
            return rank
        _explore(explorer, child, rank)


@leaf
def best_widened(explorer: Explorer, child: int, place: np.ndarray) -> int:
    """The best parents that precede `child`, to which no variable at all can be added with gain."""
    while True:
        rank = best_explored(explorer, child, place, place[child])
        if not _widen(explorer, child, rank):
            return rank


@leaf
def _look_ahead(explorer: Explorer, child: int, rank: int, work_limit: int) -> None:
    """Look for two parents that pay only together. The first is each variable in turn, the nearest miss first."""
    members, candidates, first_found = explorer.members, explorer.candidates, explorer.first_found
    own = explorer.lists.scores[child, rank]
    size, options = _take_up(explorer, child, rank, WIDENED)
    if PARENTS + size + 2 > explorer.lists.sets.shape[2]:
        return
    score_additions(explorer.scorer, child, members[:size], candidates[:options], own - NEAR_MISS, first_found)
    to_beat = own + math.log(len(candidates))  # among so many pairs, some pay a little by chance
    while options > 1 and explorer.scorer.work < work_limit:
        best = argmax(first_found[:options])
        options -= 1
        members[size] = candidates[best]
        candidates[best], first_found[best] = candidates[options], first_found[options]
        _try_candidates(explorer, child, size + 1, options, to_beat, to_beat)


@leaf
def list_for_order(
    explorer: Explorer, graph: np.ndarray, child: int, place: np.ndarray, work_limit: int, look_ahead_work: int
) -> None:
    """Begin a node's list: its required parents, those in `graph`, and the best that precede it in an order."""
    explorer.work_limit = work_limit
    _adopt(explorer, explorer.rules.required, child)
    _adopt(explorer, graph, child)
    _widen(explorer, child, explorer.lists.lengths[child] - 1)
    rank = best_widened(explorer, child, place)
    if can_explore(explorer):
        _look_ahead(explorer, child, rank, min(work_limit, explorer.scorer.work + look_ahead_work))
