"""What chance alone makes of G² and of Pearson's χ² in one stratum: their moments when Y is shuffled against X.

Shuffling keeps both margins, so the moments depend on nothing else. `rows` and `columns` are the grouped margins
of X and of Y, and `n` is their sum.
"""

import math

import numpy as np

from bncore._runtime import vectors
from bncore._runtime.compiler import inlined, leaf
from bncore._runtime.vectors import Vector
from bncore.independence.margins import TIMES, TOTAL

LARGE_CELL = 10.0  # from this expected count up, a series in its inverse is as good as the exact sum
NEGLIGIBLE = 1e-5  # the term at which that sum stops
MOST_TERMS = 48  # more than it can need


def _differences() -> np.ndarray:
    """[j, function]: the j-th forward differences at 0 of g(k) = k log k, of k g(k) and of g(k)²."""
    k = np.arange(MOST_TERMS)
    g = np.array([n * math.log(n or 1) for n in range(MOST_TERMS)])
    functions = np.column_stack([g, k * g, g * g])
    return np.array([np.diff(functions, j, axis=0)[0] for j in range(MOST_TERMS)])


DIFFERENCES = _differences()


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
def g2_moments(n: float, rows: np.ndarray, columns: np.ndarray, scratch: np.ndarray) -> tuple[float, float, float]:
    """The mean and variance of G², and a rough third cumulant.

    G² is a sum of deviances, one for each cell. Each is taken as its mean, plus `slope` times the cell's count, plus
    `curvature` times its square, all centred. The linear and the square terms are uncorrelated, and the variance of
    each sum is known exactly: it is a quadratic form in the coefficients, whose matrix is the Kronecker product of
    one for the rows and one for the columns. For a state of total t, those have these entries:

        linear   t (N − t) on the diagonal, and −t t' off it              (over N² (N − 1))
        square   pairs(t) pairs(N − t) on it, and pairs(t) pairs(t') off  (over `_square_scale`)

    A vector is a tile of two rows by four columns. `scratch[i]` and `scratch[i + 1]` gather the slopes and the
    curvatures of rows i and i + 1.
    """
    means = linear_terms = square_terms = slope_terms = curvature_terms = zero = vectors.spread(0.0)
    for i in range(0, len(rows), 2):
        vectors.store(scratch[i], zero)
        vectors.store(scratch[i + 1], zero)
    for j in range(0, len(columns), 4):
        c, c_times = _across(columns[j])
        slopes = curvatures = own_linear = own_square = zero
        for i in range(0, len(rows), 2):
            r, r_times = _down(rows[i])
            expected, slope, curvature = _cells(n, r, c)
            means += r_times * c_times * expected
            slopes += r_times * r * slope
            own_linear += r_times * r * slope * slope
            curvatures += r_times * _pairs(r) * curvature
            own_square += r_times * _square_excess(n, r) * curvature * curvature
            vectors.store(scratch[i], vectors.load(scratch[i]) + c_times * c * slope)
            vectors.store(scratch[i + 1], vectors.load(scratch[i + 1]) + c_times * _pairs(c) * curvature)
        linear_terms += c_times * c * n * (n * own_linear - slopes * _column_sums(slopes))
        square_terms += c_times * _square_excess(n, c) * (own_square + curvatures * _column_sums(curvatures))
    for i in range(0, len(rows), 2):
        r, r_times = _down(rows[i])
        slopes, curvatures = vectors.load(scratch[i]), vectors.load(scratch[i + 1])
        linear_terms -= r_times * r * n * slopes * _row_sums(slopes)
        square_terms += r_times * _square_excess(n, r) * curvatures * _row_sums(curvatures)
        slope_terms += r_times * r * slopes
        curvature_terms += r_times * _pairs(r) * curvatures
    mean, linear, square = vectors.total(means), vectors.total(linear_terms), vectors.total(square_terms)
    all_slopes, all_curvatures = vectors.total(slope_terms), vectors.total(curvature_terms)
    variance = (linear + all_slopes * all_slopes) / (n * n * (n - 1))
    if n > 3:
        variance += (square + all_curvatures * all_curvatures) / _square_scale(n)
    # The third cumulant is four times the variance on a full table, where the variance is twice the mean. That ratio
    # falls to about half where G² only counts a few coincidences, and to nothing in a stratum of two rows.
    return mean, variance, variance * (2 + variance / mean) * (n - 2) / n


@inlined
def _down(group: np.ndarray) -> tuple[Vector, Vector]:
    """The TOTAL and TIMES of this group and the next, as a tile's rows."""
    groups = vectors.load(group)
    return vectors.pick(groups, (0, 0, 0, 0, 2, 2, 2, 2)), vectors.pick(groups, (1, 1, 1, 1, 3, 3, 3, 3))


@inlined
def _across(group: np.ndarray) -> tuple[Vector, Vector]:
    """Of this group and the next three, as its columns."""
    groups = vectors.load(group)
    return vectors.pick(groups, (0, 2, 4, 6, 0, 2, 4, 6)), vectors.pick(groups, (1, 3, 5, 7, 1, 3, 5, 7))


@inlined
def _row_sums(tile: Vector) -> Vector:
    """In each lane, the sum of its row."""
    tile += vectors.pick(tile, (1, 0, 3, 2, 5, 4, 7, 6))
    return tile + vectors.pick(tile, (2, 3, 0, 1, 6, 7, 4, 5))


@inlined
def _column_sums(tile: Vector) -> Vector:
    return tile + vectors.pick(tile, (4, 5, 6, 7, 0, 1, 2, 3))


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


@inlined
def _cells(n: float, r: Vector, c: Vector) -> tuple[Vector, Vector, Vector]:
    """The mean, slope and curvature of each cell's deviance, 2 (k log(k/e) − k + e), where its count k has mean e."""
    limit = LARGE_CELL * n
    mean = slope = curvature = vectors.spread(0.0)
    if vectors.any_positive(limit - r * c):
        mean, slope, curvature = _small_cells(n, r, c)
    if vectors.any_positive(r * c - (limit - 1)):
        large_mean, large_slope, large_curvature = _large_cells(n, r, c)
        mean = vectors.if_above(limit, r * c, mean, large_mean)
        slope = vectors.if_above(limit, r * c, slope, large_slope)
        curvature = vectors.if_above(limit, r * c, curvature, large_curvature)
    return mean, slope, curvature


@inlined
def _small_cells(n: float, r: Vector, c: Vector) -> tuple[Vector, Vector, Vector]:
    """By Newton's series: the mean of f(k) is Σ Δʲf(0) · E[k choose j]. A large cell's lanes are not to be used.

    For the hypergeometric count, that last `term` is (r choose j)(c choose j) / (N choose j). The curvature is that
    which gives all the variance that the slope leaves.
    """
    e = r * (1 / n) * c
    log_e = vectors.log(e)
    term = vectors.if_above(LARGE_CELL * n, r * c, _pairs(r) * (0.5 / _pairs(n)) * _pairs(c), 0)
    # The means of g(k), k g(k) and g(k)², none of which has a term before j = 2.
    g, with_count, squared = term * DIFFERENCES[2, 0], term * DIFFERENCES[2, 1], term * DIFFERENCES[2, 2]
    for j in range(2, min(int(n), MOST_TERMS - 1)):
        term *= (r - j) * (c - j) * (1 / ((j + 1) * (n - j)))
        g += term * DIFFERENCES[j + 1, 0]
        with_count += term * DIFFERENCES[j + 1, 1]
        squared += term * DIFFERENCES[j + 1, 2]
        if not vectors.any_positive(term - NEGLIGIBLE):
            break
    covariance = with_count - e * g
    gradient = covariance * (n * n * (n - 1) / (r * (n - r) * c * (n - c)))
    left = squared - g * g - gradient * covariance
    spread = _pairs(r) * _pairs(n - r) * (_pairs(c) * _pairs(n - c))  # 0 if the count has two values, so a line fits
    curvature = vectors.sqrt(vectors.if_above(left * spread, 0, left * (_square_scale(n) / spread), 0))
    return 2 * (g - e * log_e), 2 * (gradient - log_e - 1), 2 * curvature


@inlined
def _large_cells(n: float, r: Vector, c: Vector) -> tuple[Vector, Vector, Vector]:
    """From the Taylor series of the deviance about e."""
    p = r * (1 / n)  # the quotients of N are worked out once for a whole stratum
    q = c * (1 / n)
    inverse = n / (r * c)
    dispersion = (1 - p) * (n / (n - 1)) * (1 - q)  # the count's variance over e
    skew = (1 - 2 * p) * (n / (n - 2)) * (1 - 2 * q)  # its third cumulant over its variance
    kurtosis = (1 - 6 * p * (1 - p)) * (1 - 6 * q * (1 - q))  # and its fourth
    first_order = dispersion / 2 - skew * (1 / 3)
    second_order = kurtosis * (1 / 6) + dispersion * (dispersion - skew)
    mean = dispersion * (1 + inverse * (first_order + inverse * second_order))
    return mean, (skew - dispersion) * inverse, inverse * (1 + (7 / 6 * dispersion - skew) * inverse)
