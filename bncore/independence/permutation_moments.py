"""What chance alone makes of G² and of Pearson's χ² in one stratum: their moments when Y is shuffled against X.

Shuffling keeps both margins, so the moments depend on nothing else. `rows` and `columns` are the grouped margins
of X and of Y, and `n` is their sum.
"""

import math

import numpy as np

from bncore._runtime import vectors
from bncore._runtime.compiler import leaf
from bncore._runtime.vectors import WIDTH, Vector
from bncore.independence.margins import TIMES, TOTAL

LARGE_CELL = 10.0  # from this expected count up, a series in its inverse is as good as the sum over all counts
NEGLIGIBLE = 1e-7  # the probability at which that sum stops
LEAST_TERMS = 3
N_LOG_N = np.array([n * math.log(max(n, 1)) for n in range(64)])  # as far as it can go


@leaf
def pearson_moments(n: float, rows: np.ndarray, columns: np.ndarray) -> tuple[float, float, float]:
    """The exact mean and variance of χ² (Haldane's, in Dawson's form), and its third cumulant to order 1/N."""
    r, r_uneven, r_cubic, r_skew = _inverse_shares(n, rows)
    c, c_uneven, c_cubic, c_skew = _inverse_shares(n, columns)
    degrees = (r - 1) * (c - 1)
    variance = 0.0
    if n > 2:
        sigma = r_uneven / (n - 2)
        tau = c_uneven / (n - 2)
        variance = n * n / (n - 1) * sigma * tau
        if n > 3:
            variance += 2 * n / (n - 3) * ((r - 1) * (n - r) / (n - 1) - sigma) * ((c - 1) * (n - c) / (n - 1) - tau)
    rough_variance = 2 * degrees + r_uneven * c_uneven / n
    rough_third = 8 * degrees + (4 * r_cubic * c_cubic + 18 * r_uneven * c_uneven + r_skew * c_skew / n) / n
    return degrees * n / (n - 1), variance, variance * rough_third / rough_variance * (n - 2) / n


@leaf
def _inverse_shares(n: float, margin: np.ndarray) -> tuple[float, float, float, float]:
    """With k states of shares p: k, the variance of 1/p over the rows, Σ1/p − 3k + 2, and the third moment of 1/p."""
    states = inverse = inverse_square = 0.0
    for group in range(len(margin)):
        ratio = n / margin[group, TOTAL]
        states += margin[group, TIMES]
        inverse += margin[group, TIMES] * ratio
        inverse_square += margin[group, TIMES] * ratio * ratio
    return states, inverse - states**2, inverse - 3 * states + 2, inverse_square - 3 * states * inverse + 2 * states**3


@leaf
def g2_moments(
    n: float, rows: np.ndarray, columns: np.ndarray, scratch: np.ndarray, cells: np.ndarray
) -> tuple[float, float, float]:
    """The mean and variance of G², and a rough third cumulant.

    G² is a sum of deviances, one for each cell. Each is taken as its mean, plus `slope` times the cell's count, plus
    `curvature` times its square, all centred. The linear and the square terms are uncorrelated, and the variance of
    each sum is known exactly: it is a quadratic form in the coefficients, whose matrix is the Kronecker product of
    one for the rows and one for the columns. For a state of total t, those have these entries:

        linear   t (N − t) on the diagonal, and −t t' off it              (over N² (N − 1))
        square   pairs(t) pairs(N − t) on it, and pairs(t) pairs(t') off  (over `_square_scale`)

    `scratch` is [group of columns, 2]. `cells` is scratch too: three rows, each WIDTH longer than all pairs of groups.
    """
    if _is_small(n, rows[0, TOTAL], columns[0, TOTAL]):  # the smallest cell
        _work_out_small_cells(n, rows, columns, cells)
    small = np.uint64(0)
    for j in range(len(columns)):
        scratch[j, 0] = scratch[j, 1] = 0.0
    mean = linear = square = all_slopes = all_curvatures = 0.0
    for i in range(len(rows)):
        r = rows[i, TOTAL]
        row_slopes = row_curvatures = row_linear = row_square = 0.0
        for j in range(len(columns)):
            c = columns[j, TOTAL]
            times = columns[j, TIMES]
            if _is_small(n, r, c):
                expected, slope, curvature = cells[0, small], cells[1, small], cells[2, small]
                small += np.uint64(1)
            else:
                expected, slope, curvature = _large_cell(n, r, c)
            mean += rows[i, TIMES] * times * expected
            row_slopes += times * c * slope
            row_curvatures += times * _pairs(c) * curvature
            row_linear += times * c * n * slope * slope
            row_square += times * _square_excess(n, c) * curvature * curvature
            scratch[j, 0] += rows[i, TIMES] * r * slope
            scratch[j, 1] += rows[i, TIMES] * _pairs(r) * curvature
        linear += rows[i, TIMES] * r * n * (row_linear - row_slopes * row_slopes)
        square += rows[i, TIMES] * _square_excess(n, r) * (row_square + row_curvatures * row_curvatures)
        all_slopes += rows[i, TIMES] * r * row_slopes
        all_curvatures += rows[i, TIMES] * _pairs(r) * row_curvatures
    for j in range(len(columns)):
        linear -= columns[j, TIMES] * columns[j, TOTAL] * n * scratch[j, 0] * scratch[j, 0]
        square += columns[j, TIMES] * _square_excess(n, columns[j, TOTAL]) * scratch[j, 1] * scratch[j, 1]
    variance = (linear + all_slopes * all_slopes) / (n * n * (n - 1))
    if n > 3:
        variance += (square + all_curvatures * all_curvatures) / _square_scale(n)
    # The third cumulant is four times the variance on a full table, where the variance is twice the mean. That ratio
    # falls to about half where G² only counts a few coincidences, and to nothing in a stratum of two rows.
    return mean, variance, variance * (2 + variance / mean) * (n - 2) / n


@leaf
def _pairs(t: float) -> float:
    return t * (t - 1)


@leaf
def _square_excess(n: float, t: float) -> float:
    """How far the diagonal of the square terms' matrix exceeds what its other entries would put there."""
    return _pairs(t) * (_pairs(n - t) - _pairs(t))


@leaf
def _square_scale(n: float) -> float:
    return n * (n - 3) * _pairs(n - 1) * _pairs(n - 1) / 2


@leaf
def _work_out_small_cells(n: float, rows: np.ndarray, columns: np.ndarray, cells: np.ndarray) -> None:
    """Fill `cells` with the mean, slope and curvature of each small cell, row by row."""
    means, slopes, curvatures = cells[0], cells[1], cells[2]
    count = np.uint64(0)
    for i in range(len(rows)):
        for j in range(len(columns)):
            means[count], slopes[count] = rows[i, TOTAL], columns[j, TOTAL]  # until they are worked out
            count += np.uint64(_is_small(n, rows[i, TOTAL], columns[j, TOTAL]))
    for spare in range(np.uint64(WIDTH)):
        means[count + spare] = slopes[count + spare] = 1.0
    for first in range(0, np.int64(count), WIDTH):
        mean, slope, curvature = _small_cells(n, vectors.load(means[first:]), vectors.load(slopes[first:]))
        vectors.store(means[first:], mean)
        vectors.store(slopes[first:], slope)
        vectors.store(curvatures[first:], curvature)


@leaf
def _is_small(n: float, r: float, c: float) -> bool:
    return r * c < LARGE_CELL * n


@leaf
def _small_cells(n: float, r: Vector, c: Vector) -> tuple[Vector, Vector, Vector]:
    """The mean, slope and curvature of the deviance 2 (k log(k/e) − k + e), summed over the hypergeometric count k.

    The curvature is that which gives all the variance that the slope leaves.
    """
    e = r * c / n
    tangent = vectors.log(e) + 1
    others = n - r - c
    k = vectors.if_above(0, others, 0 - others)
    starts_at_zero = not vectors.any_positive(k)
    weight = vectors.spread(1.0)
    total = first = second = with_count = vectors.spread(0.0)
    terms = 0
    while vectors.any_positive(weight):
        k_log_k = vectors.spread(N_LOG_N[terms]) if starts_at_zero else vectors.look_up(N_LOG_N, k)
        half = k_log_k - k * tangent + e  # of the deviance
        weighted = weight * half
        total += weight
        first += weighted
        second += weighted * half
        with_count += weighted * k
        rising = (r - k) * (c - k)
        k += 1
        weight *= rising / (k * (others + k))
        terms += 1
        if terms >= LEAST_TERMS:
            weight = vectors.if_above(weight, NEGLIGIBLE * total, weight)
    scale = 2 / total
    mean = first * scale
    covariance = with_count * scale - e * mean
    slope = covariance * n * (n - 1) / (e * (n - r) * (n - c))
    spread = _pairs(r) * _pairs(n - r) * _pairs(c) * _pairs(n - c)  # 0 if the count has two values, and so a line fits
    left = 2 * second * scale - mean * mean - slope * covariance
    curvature = vectors.sqrt(vectors.if_above(left, 0, left) * _square_scale(n) / spread)
    return mean, slope, vectors.if_above(spread, 0, curvature)


@leaf
def _large_cell(n: float, r: float, c: float) -> tuple[float, float, float]:
    """As `_small_cells`, for one, from the Taylor series of the deviance about the expected count e."""
    p = r * (1 / n)  # these quotients are the same for a whole stratum, and so are worked out once
    q = c * (1 / n)
    inverse = n / (r * c)
    dispersion = (1 - p) * (1 - q) * (n / (n - 1))  # the count's variance over e
    skew = (1 - 2 * p) * (1 - 2 * q) * (n / (n - 2))  # its third cumulant over its variance
    kurtosis = (1 - 6 * p * (1 - p)) * (1 - 6 * q * (1 - q))  # and its fourth
    first_order = dispersion / 2 - skew * (1 / 3)
    second_order = kurtosis * (1 / 6) + dispersion * (dispersion - skew)
    mean = dispersion * (1 + inverse * (first_order + inverse * second_order))
    return mean, (skew - dispersion) * inverse, inverse * (1 + (7 / 6 * dispersion - skew) * inverse)
