"""DAGs inside kernels, and the moves between them.

A graph is an int64 array [node, word]: row v is the bit set of v's parents.
"""

import numpy as np

from bncore._runtime.arrays import list_members, transposed
from bncore._runtime.compiler import leaf
from bncore._runtime.random_numbers import splitmix64, unit_interval
from bncore._runtime.simd import lowest_bit, popcount
from bncore._runtime.structs import Struct
from bncore.learners.problem import Problem
from bncore.scores import Scorer, family_score

ADD, DELETE, REVERSE, NO_MOVE = range(4)
MOVE_DRAWS = 50


def pack(matrix: np.ndarray) -> np.ndarray:
    """A boolean matrix [parent, child] as a graph."""
    words = np.zeros((-(-len(matrix) // 64), len(matrix)), np.int64)
    _gather_bits(matrix, words)
    return np.ascontiguousarray(words.T)


@leaf
def _gather_bits(matrix: np.ndarray, words: np.ndarray) -> None:
    """Into [word, child], so that both arrays are read in the order of memory."""
    for parent in range(len(matrix)):
        for child in range(len(matrix)):
            words[parent >> 6, child] |= np.int64(matrix[parent, child]) << (parent & 63)


def unpack(graph: np.ndarray) -> np.ndarray:
    """A graph as a boolean matrix [parent, child]."""
    return transposed(np.unpackbits(graph.view(np.uint8), axis=1, count=len(graph), bitorder="little").view(bool))


class Rules(Struct):
    """A problem's constraints, with one thread's random numbers and scratch space."""

    allowed: np.ndarray  # both as graphs
    required: np.ndarray
    max_parents: int
    stream: int
    draws: int
    listed: np.ndarray
    stack: np.ndarray
    seen: np.ndarray

    def __init__(self, problem: Problem, stream: int = 0) -> None:
        allowed, (listed, stack) = pack(problem.allowed), np.empty((2, problem.n + 1), np.int64)
        super().__init__(
            allowed=allowed,
            required=pack(problem.required),
            max_parents=problem.max_parents,
            draws=0,
            stream=(problem.seed * 0x2545F4914F6CDD1D + stream * 0x5851F42D4C957F2D) % 2**63,
            listed=listed,
            stack=stack,
            seen=np.empty(allowed.shape[1], np.int64),
        )


@leaf
def random_bits(rules: Rules) -> np.uint64:
    """The next 64 random bits. Each search has its own stream, so threads cannot change a result."""
    rules.draws += 1
    return splitmix64(np.uint64(rules.stream), rules.draws)


@leaf
def uniform(rules: Rules) -> float:
    return unit_interval(random_bits(rules))


@leaf
def random_below(rules: Rules, bound: int) -> int:
    return int(uniform(rules) * bound)


@leaf
def has_arc(graph: np.ndarray, parent: int, child: int) -> bool:
    return (graph[np.uint64(child), np.uint64(parent >> 6)] >> (parent & 63)) & 1 == 1


@leaf
def toggle(graph: np.ndarray, parent: int, child: int) -> None:
    graph[np.uint64(child), np.uint64(parent >> 6)] ^= 1 << (parent & 63)


@leaf
def count_members(bits: np.ndarray) -> int:
    count = 0
    for word in bits:
        count += popcount(word)
    return count


@leaf
def copy_graph(source: np.ndarray, target: np.ndarray) -> None:
    for node in range(len(source)):
        for word in range(source.shape[1]):
            target[node, word] = source[node, word]


@leaf
def node_score(rules: Rules, scorer: Scorer, graph: np.ndarray, node: int) -> float:
    return family_score(scorer, node, rules.listed[: list_members(graph[node], rules.listed)])


@leaf
def is_ancestor(rules: Rules, graph: np.ndarray, ancestor: int, node: int) -> bool:
    """Whether a directed path leads from `ancestor` to `node`."""
    seen, stack, height = rules.seen, rules.stack, 1
    for i in range(len(seen)):
        seen[i] = 0
    stack[0] = node
    while height:
        height -= 1
        current = stack[height]
        if has_arc(graph, ancestor, current):
            return True
        for i in range(len(seen)):
            fresh = graph[current, i] & ~seen[i]
            seen[i] |= fresh
            while fresh:
                stack[height] = 64 * i + lowest_bit(fresh)
                fresh &= fresh - 1
                height += 1
    return False


@leaf
def is_legal(rules: Rules, graph: np.ndarray, move: int, parent: int, child: int) -> bool:
    """Whether this move of the arc parent → child gives another DAG within the constraints."""
    if has_arc(graph, parent, child) == (move == ADD) or has_arc(rules.required, parent, child):
        return False
    if move == DELETE:
        return True
    tail, head = (parent, child) if move == ADD else (child, parent)
    if not has_arc(rules.allowed, tail, head) or count_members(graph[head]) >= rules.max_parents:
        return False
    if move == ADD:
        return not is_ancestor(rules, graph, head, tail)
    toggle(graph, parent, child)
    closes_cycle = is_ancestor(rules, graph, head, tail)
    toggle(graph, parent, child)
    return not closes_cycle


@leaf
def apply_move(graph: np.ndarray, move: int, parent: int, child: int) -> None:
    """Make the move; calling this again with the same arguments undoes it."""
    toggle(graph, parent, child)
    if move == REVERSE:
        toggle(graph, child, parent)


@leaf
def random_move(rules: Rules, graph: np.ndarray, move: int) -> tuple[int, int]:
    """A random (parent, child) for which `move` is legal, or (-1, -1) if MOVE_DRAWS draws find none."""
    n = len(graph)
    arcs = 0
    if move != ADD:
        for node in range(n):
            arcs += count_members(graph[node])
        if arcs == 0:
            return -1, -1
    for _ in range(MOVE_DRAWS):
        if move == ADD:
            parent, child = random_below(rules, n), random_below(rules, n)
        else:
            rank, child = random_below(rules, arcs), 0
            while rank >= count_members(graph[child]):
                rank -= count_members(graph[child])
                child += 1
            list_members(graph[child], rules.listed)
            parent = rules.listed[rank]
        if is_legal(rules, graph, move, parent, child):
            return parent, child
    return -1, -1
