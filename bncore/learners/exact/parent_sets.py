"""Every parent set that could be in an optimal graph: those that score better than all their subsets."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bncore._runtime.arrays import place_among
from bncore._runtime.compiler import kernel
from bncore._runtime.threads import STOP, new_signal, thread_map
from bncore.counts.cache import KEYS, new_cache
from bncore.learners.problem import Problem
from bncore.scores import Scorer, family_score, score_additions

MAX_SCORED = 200_000_000
"""The most families that one size of parent set may need scored."""

CHUNK_WORK = 100_000_000  # about nanoseconds between looks at the clock and at Ctrl-C
HEAVY = 2_000_000  # the work of counting a table for every set of nodes, above which threads pay


class ParentSets(NamedTuple):
    """One node's sets, best first. Each row of `members` is padded with -1."""

    members: np.ndarray  # [set, member]
    scores: np.ndarray  # [set]


class OutOfTime(Exception):
    """The sets could not all be scored before the deadline."""


class _Level(NamedTuple):
    """The sets of one size whose supersets may still be worth having, less the required parents, sorted by key."""

    members: np.ndarray  # [set, member], each set rising
    keys: np.ndarray  # [set]: the exclusive or of the members' KEYS
    best: np.ndarray  # the best score of each set and its subsets


def parent_sets(problem: Problem, expired: Callable[[], bool]) -> list[ParentSets]:
    """Grow sets a parent at a time, and stop where the penalty alone is worse than a subset's whole score."""
    cache = new_cache(min(2**problem.n, problem.n**4))
    heavy = 2 ** min(problem.n, 40) * problem.table_cost > HEAVY

    def sets_of(child: int) -> ParentSets:
        return _sets_of(problem, problem.scorer(cache), child, expired)

    return thread_map(sets_of, range(problem.n), heavy=heavy, label="parent sets")


def _sets_of(problem: Problem, scorer: Scorer, child: int, expired: Callable[[], bool]) -> ParentSets:
    signal = new_signal()
    required = np.flatnonzero(problem.required[:, child])
    options = np.flatnonzero(problem.allowed[:, child] & ~problem.required[:, child])
    base = np.array([family_score(scorer, child, required)])
    level = _Level(np.empty((1, 0), np.int64), np.zeros(1, np.int64), base)
    kept = [ParentSets(level.members, base)]
    chunk = 1 + CHUNK_WORK // (problem.n * problem.table_cost)  # a set has up to n additions to count
    while len(level.keys) and len(required) + level.members.shape[1] < problem.max_parents:
        _check_size(problem, child, level, options)
        parts = []
        for first in range(0, len(level.keys), chunk):
            if signal[STOP] or expired():
                raise OutOfTime
            last = min(first + chunk, len(level.keys))
            parts.append(_grow(scorer, child, required, options, KEYS, *level, first, last))
        members, keys, scores, inherited = (np.concatenate(column) for column in zip(*parts, strict=True))
        better = scores > inherited + scorer.tolerance
        if better.any():
            kept.append(ParentSets(members[better], scores[better]))
        by_key = np.argsort(keys)
        level = _Level(members[by_key], keys[by_key], np.where(better, scores, inherited)[by_key])
    members = stacked_members(kept)
    scores = np.concatenate([sets.scores for sets in kept])
    ranked = np.argsort(-scores, kind="stable")
    return ParentSets(np.hstack([np.tile(required, (len(scores), 1)), members[ranked]]), scores[ranked])


def stacked_members(groups: list[ParentSets], least_width: int = 0) -> np.ndarray:
    """The members of all these sets in one array [set, member], padded with -1."""
    width = max(least_width, *(sets.members.shape[1] for sets in groups))
    padded = [np.pad(s.members, ((0, 0), (0, width - s.members.shape[1])), constant_values=-1) for s in groups]
    return np.concatenate(padded)


def _check_size(problem: Problem, child: int, level: _Level, options: np.ndarray) -> None:
    size = level.members.shape[1]
    # A set one larger is reached from each of its size + 1 subsets, and every node has as many to score.
    if size and len(level.keys) * len(options) // (size + 1) > MAX_SCORED // problem.n:
        raise ValueError(
            f"exact search would score too many sets of {size + 1} parents for {problem.names[child]!r}; "
            f"set max_parents={size + int(problem.required[:, child].sum())} or less, or use method='order'"
        )


@kernel
def _grow(
    scorer: Scorer,
    child: int,
    required: np.ndarray,
    options: np.ndarray,
    node_keys: np.ndarray,
    members: np.ndarray,
    keys: np.ndarray,
    best: np.ndarray,
    first: int,
    last: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Add a later option to each set of a _Level from `first` to `last`, and score those that might beat a subset.

    Returns their members, keys and scores, and the best score among each one's subsets: its floor.
    """
    size = members.shape[1]
    room = (last - first) * len(options)
    grown = np.empty((room, size + 1), np.int64)
    grown_keys = np.empty(room, np.int64)
    scores = np.empty(room)
    inherited = np.empty(room)
    parents = np.empty(size + len(required), np.int64)
    candidates = np.empty(len(options), np.int64)
    floors = np.empty(len(options))
    found = np.empty(len(options))
    count = 0
    for i in range(first, last):
        for place in range(len(parents)):
            parents[place] = members[i, place] if place < size else required[place - size]

        # A set is open only if each of its subsets is in the level.
        opened = 0
        for option in options:
            is_open = size == 0 or option > members[i, size - 1]
            floor = best[i]
            for member in members[i]:
                if is_open:
                    key = keys[i] ^ node_keys[option] ^ node_keys[member]
                    at = place_among(keys, key)
                    is_open = keys[at] == key
                    floor = max(floor, best[at])
            if is_open:
                candidates[opened] = option
                floors[opened] = floor
                opened += 1

        score_additions(scorer, child, parents, candidates[:opened], np.inf, found)  # counts nothing: upper bounds
        promising = 0
        for j in range(opened):
            if found[j] > floors[j]:
                candidates[promising] = candidates[j]
                floors[promising] = floors[j]
                promising += 1

        score_additions(scorer, child, parents, candidates[:promising], -np.inf, found)
        for j in range(promising):
            for place in range(size):
                grown[count, place] = members[i, place]
            grown[count, size] = candidates[j]
            grown_keys[count] = keys[i] ^ node_keys[candidates[j]]
            scores[count] = found[j]
            inherited[count] = floors[j]
            count += 1
    return grown[:count].copy(), grown_keys[:count].copy(), scores[:count].copy(), inherited[:count].copy()
