"""Lists of variables inside kernels, as int64 arrays. Each operation gives a new list."""

import numpy as np

from bncore._runtime.compiler import kernel

NOBODY = np.int64(-1)


@kernel
def members(flags: np.ndarray) -> np.ndarray:
    """The places where `flags` is true."""
    found = np.empty(len(flags), np.int64)
    count = 0
    for i in range(len(flags)):
        found[count] = i
        count += flags[i]
    return found[:count]


@kernel
def minus(nodes: np.ndarray, node: int) -> np.ndarray:
    kept = np.empty(len(nodes), np.int64)
    count = 0
    for other in nodes:
        kept[count] = other
        count += other != node
    return kept[:count]


@kernel
def plus(nodes: np.ndarray, node: int) -> np.ndarray:
    more = np.empty(len(nodes) + 1, np.int64)
    for i in range(len(nodes)):
        more[i] = nodes[i]
    more[-1] = node
    return more


@kernel
def ranked(nodes: np.ndarray, keys: np.ndarray, sign: float) -> np.ndarray:
    """`nodes` by rising `sign * keys[node]`, NaN counting as the largest key. Ties keep their order.

    This is Shell's sort, since numba's own take seconds to compile.
    """
    order = np.empty(len(nodes), np.int64)
    values = np.empty(len(nodes))
    gap = 1
    for i in range(len(nodes)):
        order[i] = i
        values[i] = sign * (np.inf if np.isnan(keys[nodes[i]]) else keys[nodes[i]])
        if i > 9 * gap:
            gap = 3 * gap + 1
    while gap:
        for i in range(gap, len(nodes)):
            moving = order[i]
            place = i
            while place >= gap and (values[order[place - gap]], order[place - gap]) > (values[moving], moving):
                order[place] = order[place - gap]
                place -= gap
            order[place] = moving
        gap //= 3
    for i in range(len(nodes)):
        order[i] = nodes[order[i]]
    return order
