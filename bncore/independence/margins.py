"""One stratum's totals for a variable, with the empty states left out and equal totals grouped.

A margin is an array [group, 2] by rising TOTAL, in which TIMES says how many states have that total. N rows make at
most √(2N) groups, however many states there are, and the order of the states leaves no trace.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.random_numbers import splitmix64

TOTAL, TIMES = 0, 1


@leaf
def digest_totals(counts: np.ndarray, first: int, last: int, step: int) -> tuple[int, int]:
    """A hash of the margin `counts[first:last:step]`, found without making it, and its number of states."""
    digest = states = 0
    while first < last:
        total = counts[np.uint64(first)]
        digest += int(np.int64(splitmix64(np.uint64(total), 0)))
        states += total > 0
        first += step
    return digest, states


@leaf
def group_totals(counts: np.ndarray, first: int, last: int, step: int, margin: np.ndarray) -> int:
    """Fill `margin` from `counts[first:last:step]`, and return the number of groups."""
    groups = 0
    while first < last:  # a range with a step would divide
        if counts[np.uint64(first)]:
            groups = _insert(margin, groups, float(counts[np.uint64(first)]))
        first += step
    return groups


@leaf
def in_whole_rows(margin: np.ndarray, unit: float, rounded: np.ndarray) -> int:
    """Fill `rounded` with a margin of weights, each worth `unit` rows, and return the number of groups.

    Rounding the running sum gives both margins of a stratum the same number of rows.
    """
    groups = 0
    weight = rows = 0.0
    for group in range(len(margin)):
        for _ in range(int(margin[group, TIMES])):
            weight += margin[group, TOTAL]
            more = np.rint(weight * unit) - rows
            if more:
                groups = _insert(rounded, groups, more)
                rows += more
    return groups


@leaf
def _insert(margin: np.ndarray, groups: int, total: float) -> int:
    place = 0
    while place < groups and margin[place, TOTAL] < total:
        place += 1
    if place < groups and margin[place, TOTAL] == total:
        margin[place, TIMES] += 1
        return groups
    for group in range(groups, place, -1):
        margin[group, TOTAL] = margin[group - 1, TOTAL]
        margin[group, TIMES] = margin[group - 1, TIMES]
    margin[place, TOTAL] = total
    margin[place, TIMES] = 1
    return groups + 1


@leaf
def states_and_rows(margin: np.ndarray) -> tuple[float, float]:
    states = rows = 0.0
    for group in range(len(margin)):
        states += margin[group, TIMES]
        rows += margin[group, TIMES] * margin[group, TOTAL]
    return states, rows
