"""Plain loops for kernels, in place of numpy's functions."""

import numpy as np

from bncore._runtime.compiler import leaf


@leaf
def argmax(values: np.ndarray) -> int:
    """The first place of the largest value."""
    best = 0
    for i in range(len(values)):
        if values[i] > values[best]:
            best = i
    return best
