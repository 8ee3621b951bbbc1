"""The two passes through a compiled junction tree, for a block of cases at once.

The forward pass gives P(e). The backward pass gives its derivative by each row of each factor, and a row's value times
that derivative is P(row, e) (Darwiche's differential approach). Both are the one operation x += y × z.

Row r of a factor has a lane for each case of the block, at `r * lanes + lane`, so the innermost loops are vector
instructions. No value or derivative of P(e) exceeds 1, so what underflows is below 1e-308 in P(e) too. That matters
only where P(e) is itself tiny, and such a block is done again in logarithms.
"""

import numpy as np

from bncore._runtime.compiler import leaf
from bncore._runtime.threads import STOP
from bncore.inference.junction_tree import LEFT, OWN, RIGHT

FAINT = 1e-200
ZERO, ONE = np.uint64(0), np.uint64(1)  # unsigned indices spare numba its test for negative ones


@leaf
def may_have_underflowed(n: int, factors: np.ndarray, lanes: np.uint64, values: np.ndarray) -> bool:
    """Whether a root message is faint, and the tables allow a faint product, so that it may not be a true zero."""
    faint = False
    for f in range(2 * n, len(factors)):
        if factors[f].rows == 1:
            for lane in range(lanes):
                faint |= values[np.uint64(factors[f].start) * lanes + lane] < FAINT
    if not faint:
        return False
    least_product = 1.0
    for f in range(n):
        if factors[f].rows > 1:
            least = 1.0
            for i in range(np.uint64(factors[f].start) * lanes, np.uint64(factors[f + 1].start) * lanes):
                if 0 < values[i] < least:
                    least = values[i]
            least_product *= least
    return least_product < FAINT


@leaf
def multiply_roots(
    factors: np.ndarray, lanes: np.uint64, in_logs: bool, values: np.ndarray, logs: np.ndarray, products: np.ndarray
) -> None:
    """Put ln P(e) in `logs`. Logarithms are slow, so they are taken only when a running product gets faint."""
    for lane in range(lanes):
        logs[lane] = 0.0
        products[lane] = 1.0
    for f in range(len(factors)):
        if factors[f].rows != 1:
            continue
        root = np.uint64(factors[f].start) * lanes
        faint = in_logs
        for lane in range(lanes):
            faint |= products[lane] * values[root + lane] < FAINT
        if faint:
            for lane in range(lanes):
                logs[lane] += values[root + lane] if in_logs else np.log(values[root + lane]) + np.log(products[lane])
                products[lane] = 1.0
        else:
            for lane in range(lanes):
                products[lane] *= values[root + lane]
    for lane in range(lanes):
        logs[lane] += np.log(products[lane])


@leaf
def backward(
    nodes: np.ndarray,
    factors: np.ndarray,
    maps: np.ndarray,
    lanes: np.uint64,
    in_logs: bool,
    values: np.ndarray,
    slopes: np.ndarray,
    signal: np.ndarray,
) -> None:
    """Leave each wanted factor with values × slopes equal to its posterior: slopes are derivatives of ln P(e)."""
    for f in range(len(factors) - 1, -1, -1):
        factor = factors[f]
        if not factor.wanted or signal[STOP]:
            continue
        start = np.uint64(factor.start) * lanes
        if factor.rows == 1:
            for i in range(start, start + lanes):
                if f < len(nodes):  # a table with nothing hidden is certain, however improbable
                    values[i] = 0.0 if in_logs else 1.0
                if in_logs:
                    slopes[i] = -values[i] if values[i] > -np.inf else -np.inf
                else:
                    slopes[i] = 1 / values[i] if values[i] > 0 else 0.0
        if f >= 2 * len(nodes):
            for side in range(LEFT, RIGHT + 1):
                operand = factor.left if side == LEFT else factor.right
                if factors[operand].wanted:
                    clear(slopes, factors, operand, lanes, in_logs)
                    operands = (side, OWN, LEFT + RIGHT - side)
                    multiply_add(slopes, slopes, values, operands, nodes, factors, f, maps, lanes, in_logs)
        if in_logs:
            for i in range(start, start + np.uint64(factor.rows) * lanes):
                slopes[i] = np.exp(values[i] + slopes[i])
                values[i] = 1.0


@leaf
def clear(array: np.ndarray, factors: np.ndarray, f: int, lanes: np.uint64, in_logs: bool) -> None:
    """Set a factor to probability zero."""
    nothing = -np.inf if in_logs else 0.0
    start = np.uint64(factors[f].start) * lanes
    for i in range(np.uint64(factors[f].rows) * lanes):
        array[start + i] = nothing


@leaf
def multiply_add(
    x: np.ndarray,
    y: np.ndarray,
    z: np.ndarray,
    operands: tuple[int, int, int],
    nodes: np.ndarray,
    factors: np.ndarray,
    f: int,
    maps: np.ndarray,
    lanes: np.uint64,
    in_logs: bool,
) -> None:
    """x += y × z over the clique of product `f`; `operands` says which of its three factors each array stands for.

    A message has no axis for the bucket's node, so it stands still while the others run along it. If the node is
    maximised, x takes the greater in place of the sum.
    """
    factor = factors[f]
    states = np.uint64(nodes[factor.node].states)
    maximised = nodes[factor.node].maximised
    x_step = ZERO if factor.is_message and operands[0] == OWN else lanes
    y_step = ZERO if factor.is_message and operands[1] == OWN else lanes
    p, q, r = np.uint64(operands[0]), np.uint64(operands[1]), np.uint64(operands[2])
    first = np.uint64(factor.maps)
    tiles_at = first + np.uint64(factor.width)
    for o in range(tiles_at, tiles_at + np.uint64(factor.tiles)):
        x_tile, y_tile, z_tile = np.uint64(maps[o, p]), np.uint64(maps[o, q]), np.uint64(maps[o, r])
        if lanes == ONE and not (in_logs or maximised):
            if x_step == ZERO:
                for t in range(first, tiles_at):
                    j, k = y_tile + maps[t, q], z_tile + maps[t, r]
                    total = 0.0
                    for s in range(states):
                        total += y[j + s] * z[k + s]
                    x[x_tile + maps[t, p]] = total
            elif y_step == ZERO:
                for t in range(first, tiles_at):
                    scale = y[y_tile + maps[t, q]]
                    if scale != 0:
                        i, k = x_tile + maps[t, p], z_tile + maps[t, r]
                        for s in range(states):
                            x[i + s] += scale * z[k + s]
            else:
                for t in range(first, tiles_at):
                    i, j, k = x_tile + maps[t, p], y_tile + maps[t, q], z_tile + maps[t, r]
                    for s in range(states):
                        x[i + s] += y[j + s] * z[k + s]
            continue
        for t in range(first, tiles_at):
            i = (x_tile + maps[t, p]) * lanes
            j = (y_tile + maps[t, q]) * lanes
            k = (z_tile + maps[t, r]) * lanes
            for _ in range(states):
                if in_logs:
                    for lane in range(lanes):
                        x[i + lane] = _log_add(x[i + lane], y[j + lane] + z[k + lane], maximised)
                elif maximised:
                    for lane in range(lanes):  # `max` would compile to a masked store, which is slow on Zen 3
                        x[i + lane] = np.fmax(y[j + lane] * z[k + lane], x[i + lane])
                else:
                    for lane in range(lanes):
                        x[i + lane] += y[j + lane] * z[k + lane]
                i += x_step
                j += y_step
                k += lanes


@leaf
def _log_add(a: float, b: float, maximised: bool) -> float:
    high, low = (a, b) if a > b else (b, a)
    if maximised or low == -np.inf:
        return high
    return high + np.log1p(np.exp(low - high))
