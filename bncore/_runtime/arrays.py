"""In place of numpy's functions: those that are slow to compile in a kernel, or slow on a large matrix."""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.simd import lowest_bit

TILE = 256


@leaf
def argmax(values: np.ndarray) -> int:
    """The first place of the largest value."""
    best = 0
    for i in range(len(values)):
        if values[i] > values[best]:
            best = i
    return best


@leaf
def holds(values: np.ndarray, value: int) -> bool:
    """As `value in values`."""
    found = False
    for other in values:
        found |= other == value
    return found


@leaf
def place_of(values: np.ndarray, value: int) -> int:
    """The first place of `value`; or, if it is absent, the length."""
    place = 0
    while place < len(values) and values[np.uint64(place)] != value:
        place += 1
    return place


@leaf
def place_among(rising: np.ndarray, key: int) -> int:
    """The place of `key`, if it is there, and else of a neighbour. It is a binary search without branches."""
    place, width = 0, len(rising)
    while width > 1:
        half = width >> 1
        place += half * (rising[np.uint64(place + half)] <= key)
        width -= half
    return place


@leaf
def list_members(bits: np.ndarray, members: np.ndarray) -> int:
    """Write a bit set's members, rising, to the front of `members`; return how many there are."""
    count = 0
    for i in range(len(bits)):
        word = bits[i]
        while word:
            members[count] = 64 * i + lowest_bit(word)
            word &= word - 1
            count += 1
    return count


def transposed(matrix: np.ndarray) -> np.ndarray:
    """As `matrix.T.copy()`, for a square one. A large one goes tile by tile, or each element would miss the cache."""
    if len(matrix) <= TILE:
        return matrix.T.copy()
    flipped = np.empty(matrix.shape, matrix.dtype)
    for i in range(0, len(matrix), TILE):
        for j in range(0, len(matrix), TILE):
            flipped[j : j + TILE, i : i + TILE] = matrix[i : i + TILE, j : j + TILE].T
    return flipped


def mirror(matrix: np.ndarray) -> None:
    """Make a square matrix symmetric, if it has zeros on and below its diagonal."""
    for i in range(0, len(matrix), TILE):
        for j in range(i, len(matrix), TILE):
            matrix[j : j + TILE, i : i + TILE] += matrix[i : i + TILE, j : j + TILE].T
