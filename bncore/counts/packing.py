"""Codes as bits, both ways round: for each state the set of its rows, and for each row the set of its states."""

from typing import TYPE_CHECKING

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.simd import GROUP, MOST_GROUPS, SHORT_SET_BYTES, count_bits, matches, pointer, popcount
from bncore.data import ONE_BYTE_STATES, TWO_BYTE_STATES

if TYPE_CHECKING:
    from bncore.counts.rows import Rows

PANEL = 8 * SHORT_SET_BYTES  # bits of a row that lie together
WORD_BITS = 32  # that are worked out together. Twice as many rows then fit a vector as with 64
PANEL_WORDS = PANEL // WORD_BITS
RUN = GROUP * MOST_GROUPS  # rows that are spelled and counted at a time
WHOLE_RUN = SHORT_SET_BYTES * np.arange(RUN, dtype=np.uint32)
TOP_BITS = np.array([0x8080808080808080, 0x8000800080008000, 0x8000000080000000], np.uint64).view(np.int64)
"""Of each code in a word, where codes have one, two or four bytes."""


@leaf
def fill_bit_sets(rows: "Rows", lane: int, lanes: int) -> bool:
    """Fill every `lanes`-th block of bit sets; true if a code is blank."""
    blocks, _, size = rows.bits.shape
    words, blank = size // 8, False
    for block in range(lane, blocks, lanes):
        first = block * size * 8
        count = max(0, min(size * 8, rows.length - first))
        sets = pointer(np.int64(rows.bits.ctypes.data) + block * rows.bits.strides[0], np.int64)
        for word in range(words):
            left = count - 64 * word
            sets[word] = -1 if left >= 64 else (1 << max(left, 0)) - 1
        for variable in range(len(rows.starts)):
            states, start = rows.sizes[variable], rows.starts[variable]
            blank |= has_blank(rows, variable, first, count)
            if rows.first_set[variable] < 0:
                continue
            raw = pointer(start + first, np.uint8)
            for state in range(states):
                at = (rows.first_set[variable] + state) * words
                for word in range(count // 64):
                    sets[at + word] = matches(start + first + 64 * word, state)
                for word in range(count // 64, words):
                    sets[at + word] = 0
                for i in range(count // 64 * 64, count):
                    sets[at + (i >> 6)] |= np.int64(raw[i] == state) << (i & 63)
                members = 0
                for word in range(words):
                    members += popcount(sets[at + word])
                rows.set_totals[block, rows.first_set[variable] + state] = members
    return blank


@leaf
def has_blank(rows: "Rows", variable: int, first: int, count: int) -> bool:
    """Among so many rows from `first` on. A blank has its top bit set, and no state's code has."""
    states = rows.sizes[variable]
    width = 1 if states < ONE_BYTE_STATES else 2 if states < TWO_BYTE_STATES else 4
    start = rows.starts[variable] + width * first
    words, raw, whole, seen = pointer(start, np.int64), pointer(start, np.uint8), count * width // 8, np.int64(0)
    for word in range(whole):
        seen |= words[word]
    for byte in range(8 * whole, count * width):
        seen |= np.int64(raw[byte]) << 8 * (byte & 7)
    return seen & TOP_BITS[width // 2] != 0


@leaf
def fill_panels(rows: "Rows", used: int, totals: np.ndarray, words: np.ndarray) -> None:
    """Also add the `used` bits to `totals`. Only finished rows are written, since other threads may be reading.

    `words` starts on a cache line, and has room for a RUN of rows.
    """
    blocks, panels, room, _ = rows.panels.shape
    for block in range(blocks):
        length = min(room - 1, rows.length - block * (room - 1))
        for panel in range(panels):
            sets = pointer(rows.panels[block, panel].ctypes.data, np.uint32)
            spelled = min(PANEL_WORDS, (used - panel * PANEL + WORD_BITS - 1) // WORD_BITS)
            for first in range(0, length, RUN):
                count = min(RUN, length - first)
                groups = (count + GROUP - 1) // GROUP
                for i in range(len(words) if first == 0 or count < RUN else spelled * RUN):
                    words[i] = 0
                for word in range(spelled):
                    own = words[word * RUN : word * RUN + count]
                    _spell_rows(rows, block * (room - 1) + first, panel * PANEL + WORD_BITS * word, own)
                for i in range(groups * GROUP):
                    for word in range(PANEL_WORDS):
                        sets[(first + i) * PANEL_WORDS + word] = words[np.uint64(word * RUN + i)]
                run, target = rows.panels[block, panel, first].ctypes.data, totals[panel * PANEL :].ctypes.data
                count_bits(run, WHOLE_RUN.ctypes.data, groups, target, PANEL, True)
            for word in range(PANEL_WORDS):
                sets[(room - 1) * PANEL_WORDS + word] = 0


@leaf
def _spell_rows(rows: "Rows", first: int, lowest: int, words: np.ndarray) -> None:
    """Add to `words` the WORD_BITS from `lowest` up, of each row from `first` on."""
    for variable in range(len(rows.starts)):
        shift, bits = rows.first_bit[variable] - lowest, rows.sizes[variable] - 1
        if rows.first_bit[variable] >= 0 and -bits < shift < WORD_BITS:
            codes, end = pointer(rows.starts[variable] + first, np.uint8), np.uint32(min(bits + shift, WORD_BITS))
            for i in range(len(words)):
                place = np.uint32(codes[i] + shift)
                words[i] |= np.uint32(np.uint32(place < end) << (place & WORD_BITS - 1))
