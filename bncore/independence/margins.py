"""One stratum's totals for a variable, with the empty states left out and equal totals grouped.

A margin is an array [group, 2] by rising TOTAL, in which TIMES says how many states have that total. N rows make at
most √(2N) groups, however many states there are, and the order of the states leaves no trace. In memory, SPARE
groups of no states follow it, so that a vector can read four from any group on.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.random_numbers import splitmix64
from bncore._runtime.simd import lowest_bit

TOTAL, TIMES = 0, 1
SPARE = 3
TALLIED = 62  # smaller totals need no sorting: each has a bit of one word
SALT = np.uint64(0x2545F4914F6CDD1D)  # without one, the hash of 2t is often twice that of t, and margins collide


@leaf
def digest_totals(counts: np.ndarray, first: int, last: int, step: int) -> tuple[int, int]:
    """A hash of the margin `counts[first:last:step]`, found without making it, and its number of states."""
    digest = states = 0
    while first < last:
        total = counts[np.uint64(first)]
        digest += int(np.int64(splitmix64(SALT, total))) if total else 0
        states += total > 0
        first += step
    return digest, states


@leaf
def group_totals(counts: np.ndarray, first: int, last: int, step: int, margin: np.ndarray, scratch: np.ndarray) -> int:
    """Fill `margin` from `counts[first:last:step]`, and return the number of groups.

    `scratch` has a tally for each total up to TALLIED, all 0 between calls, and then room to list the larger totals.
    """
    seen, end = 0, np.uint64(TALLIED + 1)
    while first < last:  # a range with a step would divide
        scratch[end] = total = counts[np.uint64(first)]
        end += np.uint64(total >= TALLIED)
        total = min(total, TALLIED)
        scratch[np.uint64(total)] += 1
        seen |= 1 << total
        first += step
    scratch[0] = scratch[TALLIED] = groups = 0
    seen &= ~(1 | 1 << TALLIED)
    while seen:
        total = np.uint64(lowest_bit(seen))
        margin[np.uint64(groups), TOTAL], margin[np.uint64(groups), TIMES] = total, scratch[total]
        scratch[total] = 0
        groups += 1
        seen &= seen - 1
    tallied = groups
    for place in range(np.uint64(TALLIED + 1), end):
        groups = tallied + _insert(margin[tallied:], groups - tallied, float(scratch[place]))
    return _padded(margin, groups)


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
    return _padded(rounded, groups)


@leaf
def _padded(margin: np.ndarray, groups: int) -> int:
    """Add the SPARE groups, which do not count among the `groups`."""
    for spare in range(np.uint64(groups), np.uint64(groups + SPARE)):
        margin[spare, TOTAL], margin[spare, TIMES] = margin[groups - 1, TOTAL], 0.0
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


@leaf
def variety(margin: np.ndarray) -> float:
    """The chance that two rows, drawn with replacement, differ in their state: Gini's index."""
    alike = 0.0
    for group in range(len(margin)):
        alike += margin[group, TIMES] * margin[group, TOTAL] ** 2
    return 1 - alike / states_and_rows(margin)[1] ** 2
