"""A cache of numbers by set of variables, and the whole-number arithmetic that makes sharing them exact.

A sum over cells is kept as a whole number of small units. It then cannot depend on the order of its cells, so a cached
value is the same whichever family, thread or way of counting first produced it.
"""

import math
from functools import cache

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.limits import MAX_COLUMNS
from bncore._runtime.simd import above_one, lowest_bit, popcount, prefetch

KEYS = np.append(np.random.default_rng(0).integers(-(2**63), 2**63, MAX_COLUMNS), 0)
"""A random word for each variable, and 0 for NOTHING. A set's key is the exclusive or of its members'."""

MIXER = 0x5851F42D4C957F2D  # any large odd number: it joins two hashes into one
MISSING = -(2**63)
TABULATED = 1 << 16
STRETCH = 64
WELL_FILLED = 24  # with more counts above 1, it is quicker to read a whole stretch
RECALL_COST = 10  # about nanoseconds


def new_cache(entries: int) -> np.ndarray:
    """Room for about this many values, up to 32 MB of them. A full cache forgets; threads may share one."""
    return np.zeros(2 << min(max(entries, 256).bit_length(), 21), np.int64)


def merge_caches(caches: list[np.ndarray]) -> None:
    """Give caches of one size the same content: in each slot, the first entry that any of them has."""
    first, *others = (cache.reshape(-1, 2) for cache in caches)
    for other in others:
        np.copyto(first, other, where=first[:, :1] == 0)
    for other in others:
        other[:] = first


@leaf
def set_key(keys: np.ndarray, variables: np.ndarray) -> int:
    key = 0x2545F4914F6CDD1D  # so that the empty set's key is not an empty slot's
    for variable in variables:
        key ^= keys[variable]
    return key


@leaf
def family_key(keys: np.ndarray, child: int, parents: np.ndarray) -> int:
    """As `set_key`, for a value that depends on which of the family is the child."""
    return set_key(keys, parents) ^ (3 * keys[child])


@leaf
def expect(cache: np.ndarray, key: int) -> None:
    """Say that `key` will soon be wanted, so that several slots are fetched from memory at once."""
    prefetch(np.int64(cache.ctypes.data) + cache.itemsize * (key & (len(cache) - 4)))


@leaf
def recall(cache: np.ndarray, key: int) -> int:
    """The value stored for `key`, or MISSING. A slot holds key ^ value beside value, so a torn write cannot match."""
    first = np.uint64(key & (len(cache) - 4))
    for slot in (first, first + np.uint64(2)):
        value = cache[slot + np.uint64(1)]
        if cache[slot] ^ value == key:
            return value
    return MISSING


@leaf
def remember(cache: np.ndarray, key: int, value: int) -> None:
    """Store `value`, pushing out the older of its bucket's two entries."""
    bucket = cache[key & (len(cache) - 4) :]
    bucket[2], bucket[3] = bucket[0], bucket[1]
    bucket[0], bucket[1] = key ^ value, value


@leaf
def recall_float(cache: np.ndarray, key: int) -> float:
    """The float stored for `key`, or NaN."""
    bits = recall(cache, key)
    return np.nan if bits == MISSING else np.int64(bits).view(np.float64)


@leaf
def remember_float(cache: np.ndarray, key: int, value: float) -> None:
    remember(cache, key, np.float64(value + 0.0).view(np.int64))  # −0.0 has the bits of MISSING


def units_per_nat(rows: int) -> float:
    """The finest units in which a sum of up to 1,024 nats a row still fits a word."""
    return 2.0 ** (52 - rows.bit_length())


@cache
def n_log_n_table(units: float) -> np.ndarray:
    # numpy's logarithm would differ between processors, and a last bit can break a tie between graphs.
    return np.rint([n * math.log(n or 1) * units for n in range(_tabulated(units))]).astype(np.int64)


@cache
def log_factorial_table(units: float) -> np.ndarray:
    return np.rint([math.lgamma(n + 1) * units for n in range(_tabulated(units))]).astype(np.int64)


def _tabulated(units: float) -> int:
    return min(TABULATED, int(2**53 / units))


@leaf
def sum_n_log_n(counts: np.ndarray, table: np.ndarray, units: float) -> int:
    """Σ n·log n of int32s, in units. Counts of 0 and 1 add nothing, and are passed over a stretch at a time."""
    total, whole = 0, len(counts) // STRETCH * STRETCH
    for first in range(0, whole, STRETCH):
        wanted = above_one(np.int64(counts.ctypes.data) + counts.itemsize * first)
        if popcount(wanted) > WELL_FILLED:
            for i in range(np.uint64(first), np.uint64(first + STRETCH)):
                total += _n_log_n(counts[i], table, units)
            continue
        while wanted:
            total += _n_log_n(counts[np.uint64(first + lowest_bit(wanted))], table, units)
            wanted &= wanted - 1
    for i in range(np.uint64(whole), np.uint64(len(counts))):
        total += _n_log_n(counts[i], table, units)
    return total


@leaf
def _n_log_n(n: int, table: np.ndarray, units: float) -> int:
    return table[np.uint32(n)] if n < len(table) else int(n * math.log(n) * units)


@leaf
def sum_log_rising(counts: np.ndarray, a: float, unit: float, log_factorials: np.ndarray, units: float) -> int:
    """Σ log Γ(n·unit + a) − log Γ(a), in units. The table is empty unless `a` is whole and the `unit` is 1."""
    offset, at_zero, total = max(int(a) - 1, 0), math.lgamma(a), 0
    for n in counts:
        if n + offset < len(log_factorials):
            total += log_factorials[n + offset] - log_factorials[offset]
        elif n:
            total += int((math.lgamma(n * unit + a) - at_zero) * units)
    return total
