"""G², Pearson's χ² and the chance of the counter's table. All sum whole units, so the cells' order cannot matter."""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore.counts.cache import sum_log_rising, sum_n_log_n
from bncore.counts.contingency import Counter

Z, XZ, YZ, XYZ = range(4)  # bit 0 says whether X is in the set, and bit 1 whether Y is
ALL_SUMS = 0b1111
COARSER = 1024  # χ² can reach many times the nats a row that G² can, so its units are larger


@leaf
def entropy_sums(c: Counter, table: np.ndarray, units: float, sums: np.ndarray, missing: int) -> None:
    """Σ n log n over the table and over its margins. Each depends only on a set of variables, so tests share them.

    `missing` has a bit for each of the `sums` that is not yet known.
    """
    if missing & 1 << XYZ:
        sums[XYZ] = sum_n_log_n(c.joint[: c.cells], table, units)
    if missing & 1 << XZ:
        sums[XZ] = sum_n_log_n(c.by_x[: c.x_cells], table, units)
    if missing & 1 << YZ:
        sums[YZ] = sum_n_log_n(c.by_y[: c.y_cells], table, units)
    if missing & 1 << Z:
        sums[Z] = sum_n_log_n(c.by_z[: c.strata], table, units)


@leaf
def g2(sums: np.ndarray, units: float) -> float:
    """2 Σ o log(o/e), from the `entropy_sums`."""
    return max(0.0, 2 * (sums[XYZ] + sums[Z] - sums[XZ] - sums[YZ]) / units)


@leaf
def log_chance_of_table(c: Counter, log_factorials: np.ndarray, units: float) -> float:
    """The log probability that shuffling Y within each stratum gives this very table, as in Fisher's test."""
    total = 0
    for counts, sign in (
        (c.by_x[: c.x_cells], 1),
        (c.by_y[: c.y_cells], 1),
        (c.by_z[: c.strata], -1),
        (c.joint[: c.cells], -1),
    ):
        total += sign * sum_log_rising(counts, 1.0, c.rows.unit, log_factorials, units)
    return min(0.0, total / units)


@leaf
def pearson_chi_squared(c: Counter, units: float) -> float:
    """Σ (o − e)²/e, which is Σ o (o/e − 1)."""
    joint, by_x, by_y, by_z = c.joint, c.by_x, c.by_y, c.by_z
    units /= COARSER
    total = 0
    if c.is_sparse:
        x_slot, y_slot, strata = c.x_slot, c.y_slot, c.x_stratum
        for cell in range(c.cells):
            at = np.uint32(x_slot[cell])
            total += _excess(joint[cell], by_x[at], by_y[np.uint32(y_slot[cell])], by_z[np.uint32(strata[at])], units)
    else:
        x_size = np.uint64(c.rows.sizes[c.variables[c.depth - 1]])
        slot = np.uint64(0)
        while slot < c.y_cells:
            for stratum in range(np.uint64(c.strata)):
                if by_y[slot]:
                    for state in range(x_size):
                        row = by_x[stratum * x_size + state]
                        total += _excess(joint[slot * x_size + state], row, by_y[slot], by_z[stratum], units)
                slot += np.uint64(1)
    return max(0.0, total / units)


@leaf
def _excess(n: int, row: int, column: int, stratum: int, units: float) -> int:
    return round(n * (float(n) * stratum / max(1.0, float(row) * column) - 1) * units)
