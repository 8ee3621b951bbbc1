"""Random numbers for kernels. Each depends only on its stream and its place, so threads cannot change a result."""

import numpy as np

from bncore._runtime.compiler import leaf

STEP = np.uint64(0x9E3779B97F4A7C15)  # a stream that starts one word later is greater by this


@leaf
def splitmix64(stream: np.uint64, index: int) -> np.uint64:
    """Word number `index` of a SplitMix64 stream (Steele, Lea and Flood, 2014)."""
    z = stream + np.uint64(index) * STEP
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@leaf
def unit_interval(word: np.uint64) -> float:
    """A random word as a number in [0, 1)."""
    return np.int64(word >> np.uint64(11)) * 2.0**-53


@leaf
def uniform_at(stream: np.uint64, index: int) -> float:
    """Number `index` of a stream, in [0, 1)."""
    return unit_interval(splitmix64(stream, index))
