"""Counting row by row. A row's *key* is its cell in a flat table: its codes, read as the digits of one number."""

from typing import TYPE_CHECKING

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.simd import aligned_bytes, pointer
from bncore._runtime.structs import Struct
from bncore.data import ONE_BYTE_STATES, TWO_BYTE_STATES

if TYPE_CHECKING:
    from bncore.counts.rows import Rows

KEY_BLOCK = 2048  # rows whose keys are built at a time: they stay in the first cache
BIT_BLOCK = 16_384  # rows in a block of bit sets: their counts must fit 16 bits
COPIES = 4  # of a small table, which rows use in turn: adding to a count must wait for the last addition to it
SMALL_TABLE = 1024
TURNS = (np.arange(BIT_BLOCK) % COPIES).astype(np.uint16)


class Scratch(Struct):
    """One thread's space for a block's keys, in either width, and for the copies of a table."""

    short_keys: np.ndarray
    long_keys: np.ndarray
    copies: np.ndarray

    def __init__(self) -> None:
        super().__init__(
            short_keys=aligned_bytes(2 * KEY_BLOCK).view(np.uint16),
            long_keys=aligned_bytes(4 * KEY_BLOCK).view(np.uint32),
            copies=np.empty(COPIES * SMALL_TABLE, np.int32),
        )


@leaf
def _short_size(rows: "Rows", variable: int) -> np.uint16:
    """The low 16 bits of a variable's size, read as such. Cut from a word, they would be cut again for every vector."""
    return pointer(np.int64(rows.sizes.ctypes.data) + 8 * variable, np.uint16)[0]


@leaf
def _append_digit(rows: "Rows", variable: int, first: int, keys: np.ndarray) -> None:
    """Append a digit to each key: the code of `variable` in the rows from `first` on."""
    size = rows.sizes[variable]
    if size == 1:
        return
    radix, short, start = np.uint32(size), _short_size(rows, variable), rows.starts[variable]
    if size < ONE_BYTE_STATES:
        narrow = pointer(start + first, np.uint8)
        for i in range(len(keys)):
            keys[i] = keys[i] * short + narrow[i]
    elif size < TWO_BYTE_STATES:
        middling = pointer(start + 2 * first, np.uint16)
        for i in range(len(keys)):
            keys[i] = keys[i] * short + middling[i]
    else:
        wide = pointer(start + 4 * first, np.uint32)
        for i in range(len(keys)):
            keys[i] = keys[i] * radix + wide[i]


@leaf
def fill_keys(rows: "Rows", variables: np.ndarray, first: int, keys: np.ndarray, copies: int) -> None:
    """The cell of each row from `first` on, in 1 or COPIES `copies` of the table of `variables`."""
    if copies == 1:
        for i in range(len(keys)):
            keys[i] = 0
    else:
        for i in range(len(keys)):
            keys[i] = TURNS[i]
    done = 0
    while done < len(variables):
        a, b = variables[done], variables[done + 1 if done + 1 < len(variables) else done]
        a_size, b_size = rows.sizes[a], rows.sizes[b]
        if a != b and 1 < a_size < ONE_BYTE_STATES and 1 < b_size < ONE_BYTE_STATES:  # two digits in one pass
            high, low = pointer(rows.starts[a] + first, np.uint8), pointer(rows.starts[b] + first, np.uint8)
            a_radix, b_radix = _short_size(rows, a), _short_size(rows, b)
            for i in range(len(keys)):
                keys[i] = (keys[i] * a_radix + high[i]) * b_radix + low[i]
            done += 2
        else:
            _append_digit(rows, a, first, keys)
            done += 1


@leaf
def take_last_digit(keys: np.ndarray, radix: int, digits: np.ndarray) -> None:
    """Move it from each key to `digits`."""
    inverse = 1 / radix  # vectors cannot divide whole numbers, and the half outweighs any rounding
    for i in range(len(keys)):
        earlier = np.uint32((keys[i] + 0.5) * inverse)
        digits[i], keys[i] = keys[i] - earlier * np.uint32(radix), earlier


@leaf
def histogram(rows: "Rows", variables: np.ndarray, table: np.ndarray, scratch: Scratch) -> None:
    """Count the rows into the flat `table` of `variables`."""
    cells = len(table)
    copies = COPIES if cells <= SMALL_TABLE and 4 * COPIES * cells <= rows.length else 1
    counts = table if copies == 1 else scratch.copies
    for cell in range(copies * cells):
        counts[cell] = 0
    if cells <= 2**16:  # twice as many keys then fit a vector
        _add_rows(rows, variables, counts, scratch.short_keys, copies)
    else:
        _add_rows(rows, variables, counts, scratch.long_keys, copies)
    if copies > 1:
        for cell in range(cells):
            total = 0
            for copy in range(COPIES):
                total += counts[np.uint64(copy * cells + cell)]
            table[cell] = total


@leaf
def _add_rows(rows: "Rows", variables: np.ndarray, counts: np.ndarray, scratch: np.ndarray, copies: int) -> None:
    for first in range(0, rows.length, KEY_BLOCK):
        keys = scratch[: KEY_BLOCK if first + KEY_BLOCK < rows.length else rows.length - first]
        fill_keys(rows, variables, first, keys, copies)
        if len(rows.weights):
            weights = rows.weights[first:]
            for i in range(len(keys)):
                counts[keys[i]] += weights[i]
        else:
            for i in range(len(keys)):
                counts[keys[i]] += 1
