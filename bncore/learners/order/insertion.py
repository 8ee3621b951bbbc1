"""The kernels of search over node orders. Its one move takes a node out of the order and inserts it elsewhere."""

import math

import numpy as np

from bncore._runtime.arrays import list_members
from bncore._runtime.compiler import leaf
from bncore._runtime.structs import Struct
from bncore.learners.bit_graphs import copy_graph, has_arc, random_below, toggle, uniform
from bncore.learners.order.candidate_parents import (
    COUNT,
    PARENTS,
    Explorer,
    best_explored,
    best_listed,
    best_widened,
    can_explore,
    pool_family,
)

NODE_COST = 4  # about nanoseconds for each node that a step passes
STEP_COST = 150
MOST_THROWN = 6  # nodes in one perturbation
ANNEALING_SWEEPS = 20
TOLERATED_LOSS = 1.0  # nats: a trial that loses Δ is kept with probability exp(−Δ / this)


class Arrangement(Struct):
    """A DAG, the score of each family, and an order in which parents come first."""

    graph: np.ndarray
    scores: np.ndarray
    order: np.ndarray
    place: np.ndarray  # of each node in the order

    def __init__(self, graph: np.ndarray, order: np.ndarray) -> None:
        scores = np.full(len(order), -np.inf)
        super().__init__(graph=graph.copy(), scores=scores, order=order.copy(), place=np.argsort(order))


class Chain(Struct):
    """One iterated local search. It perturbs the `kept` arrangement into `now`, and remembers the `best`."""

    explorer: Explorer
    now: Arrangement
    kept: Arrangement
    best: Arrangement
    failures: int  # trials since `kept` last rose above its record
    record: float
    is_cut_short: int  # whether the work ran out before the record was fully widened
    gains: np.ndarray  # of each place, for the node being moved
    queue: np.ndarray  # nodes whose best place may have changed
    queued: int
    is_queued: np.ndarray
    marks: np.ndarray  # scratch: a bit set, and two lists of nodes
    nodes: np.ndarray

    def __init__(self, explorer: Explorer, graph: np.ndarray, order: np.ndarray) -> None:
        n = len(order)
        super().__init__(
            explorer=explorer,
            now=Arrangement(graph, order),
            kept=Arrangement(graph, order),
            best=Arrangement(graph, order),
            failures=0,
            record=-np.inf,
            is_cut_short=0,
            gains=np.empty(n),
            queue=np.empty(n, np.int64),
            queued=0,
            is_queued=np.zeros(n, np.uint8),
            marks=np.zeros(graph.shape[1], np.int64),
            nodes=np.empty((2, n), np.int64),
        )


@leaf
def _enqueue(chain: Chain, node: int) -> None:
    if not chain.is_queued[node]:
        chain.is_queued[node] = 1
        chain.queue[chain.queued] = node
        chain.queued += 1


@leaf
def _set_parents(chain: Chain, node: int, rank: int, requeue: bool) -> None:
    """Give `node` a listed set of parents. To `requeue` is to queue it, and its old and new parents, if they differ."""
    lists, now = chain.explorer.lists, chain.now
    listed, touched, parents = lists.sets[node, rank], chain.marks, now.graph[node]
    for word in range(len(parents)):
        touched[word], parents[word] = parents[word], 0
    for parent in listed[PARENTS : PARENTS + listed[COUNT]]:
        toggle(now.graph, np.int64(parent), node)
    if requeue and lists.scores[node, rank] != now.scores[node]:
        for word in range(len(parents)):
            touched[word] |= parents[word]
        _enqueue(chain, node)
        for other in chain.nodes[1, : list_members(touched, chain.nodes[1])]:
            _enqueue(chain, other)
    now.scores[node] = lists.scores[node, rank]


@leaf
def _choose_parents(chain: Chain, node: int, requeue: bool) -> None:
    _set_parents(chain, node, best_explored(chain.explorer, node, chain.now.place, chain.now.place[node]), requeue)


@leaf
def _loosen(chain: Chain, node: int, late: bool) -> None:
    """Without changing the DAG, put `node` after all but its descendants (`late`) or before all but its ancestors."""
    now, kin, held = chain.now, chain.marks, chain.nodes[1]
    order, place, graph = now.order, now.place, now.graph
    for word in range(len(kin)):
        kin[word] = 0
    kin[node >> 6] = 1 << (node & 63)
    step, end = (1, len(order)) if late else (-1, -1)
    free, count = place[node], 0
    for at in range(place[node], end, step):
        other = order[at]
        is_kin = (kin[other >> 6] >> (other & 63)) & 1
        if late:
            for word in range(len(kin)):
                is_kin |= kin[word] & graph[other, word]
        if is_kin:
            kin[other >> 6] |= 1 << (other & 63)
            if not late:
                for word in range(len(kin)):
                    kin[word] |= graph[other, word]
            held[count] = other
            count += 1
        else:
            order[free], place[other] = other, free
            free += step
    for other in held[:count]:
        order[free], place[other] = other, free
        free += step
    chain.explorer.scorer.work += len(order) * (2 + len(kin) // 4)


@leaf
def weigh_places(chain: Chain, node: int) -> None:
    """Fill `gains` with what moving `node` to each place adds, by the listed sets; −∞ past a required arc."""
    explorer, now, gains = chain.explorer, chain.now, chain.gains
    order, place, scores, listed_scores = now.order, now.place, now.scores, explorer.lists.scores
    n, home, best_with = len(order), place[node], explorer.lists.best_with[node]
    gains[home], total = 0.0, 0.0
    place[node] = -1
    for at in range(home - 1, -1, -1):  # nodes passed on the way left may take it as a parent
        other = order[at]
        if best_with[other] > scores[other]:
            rank = best_listed(explorer, other, place, at, scores[other], 0)
            if rank >= 0:
                total += listed_scores[other, rank] - scores[other]
        gains[at] = total
    place[node], total = n, 0.0
    for at in range(home + 1, n):  # children passed on the way right lose it
        other = order[at]
        if has_arc(explorer.rules.required, node, other):
            total = -np.inf
        elif has_arc(now.graph, node, other):
            total += listed_scores[other, best_explored(explorer, other, place, at)] - scores[other]
        gains[at] = total
    place[node] = home
    # Its own best parents change only where it passes the latest of them.
    latest, rank, at = n, 0, n - 1
    while at >= 0:
        rank = best_listed(explorer, node, place, latest, -np.inf, rank)
        own, latest = -np.inf, -1
        if rank >= 0:
            listed, own = explorer.lists.sets[node, rank], listed_scores[node, rank] - scores[node]
            for parent in listed[PARENTS : PARENTS + listed[COUNT]]:
                latest = max(latest, place[parent])
        while at >= latest + (latest < home) and at >= 0:
            gains[at] += own
            at -= 1
    explorer.scorer.work += NODE_COST * n + STEP_COST


@leaf
def insert(chain: Chain, node: int, target: int, requeue: bool) -> None:
    """Move `node` to a place, and choose parents again for the nodes that this affects."""
    now, best_with = chain.now, chain.explorer.lists.best_with[node]
    order, place, home = now.order, now.place, now.place[node]
    step = 1 if target > home else -1
    for at in range(home, target, step):
        order[at] = order[at + step]
        place[order[at]] = at
    order[target], place[node] = node, target
    for at in range(home, target, step):
        other = order[at]
        if has_arc(now.graph, node, other) or (step < 0 and best_with[other] > now.scores[other]):
            _choose_parents(chain, other, requeue)
    _choose_parents(chain, node, requeue)
    chain.explorer.scorer.work += NODE_COST * abs(target - home) + STEP_COST


@leaf
def _draw_place(chain: Chain, node: int, temperature: float) -> int:
    """A place for `node`, drawn in proportion to exp(gain / temperature); at 0, one of the best."""
    rules, gains = chain.explorer.rules, chain.gains
    if uniform(rules) < 0.5:
        _loosen(chain, node, uniform(rules) < 0.5)
    weigh_places(chain, node)
    best, drawn, first = -np.inf, chain.now.place[node], 0
    for at in range(1, len(gains) + 1):  # a run of places with one gain is one graph, and gets one chance
        if at == len(gains) or gains[at] != gains[first]:
            noise = -math.log(-math.log(uniform(rules) + 1e-300)) if temperature else uniform(rules)
            value = gains[first] + max(temperature, chain.explorer.scorer.tolerance) * noise
            if value > best:
                best, drawn = value, first + random_below(rules, at - first)
            first = at
    return drawn


@leaf
def _descend(chain: Chain) -> None:
    """Move queued nodes to their best places until none is queued. Ties are drawn, so that plateaus are crossed."""
    while chain.queued:
        drawn = random_below(chain.explorer.rules, chain.queued)
        chain.queued -= 1
        node, chain.queue[drawn] = chain.queue[drawn], chain.queue[chain.queued]
        target = _draw_place(chain, node, 0.0)
        insert(chain, node, target, chain.gains[target] > chain.explorer.scorer.tolerance)
        chain.is_queued[node] = 0


@leaf
def _widen_all(chain: Chain) -> None:
    """Descend, and widen the families in use, until that finds nothing new."""
    while True:
        for node in range(len(chain.gains)):
            rank = best_widened(chain.explorer, node, chain.now.place)
            pool_family(chain.explorer, node, rank)
            _set_parents(chain, node, rank, True)
        if not chain.queued:
            return
        _descend(chain)


@leaf
def _perturb(chain: Chain) -> None:
    """Throw a few nodes, met on a random walk along the arcs, past their neighbours or to random places."""
    rules, now, neighbours = chain.explorer.rules, chain.now, chain.nodes[0]
    n = len(now.order)
    node = random_below(rules, n)
    _enqueue(chain, node)
    for _ in range(1 + random_below(rules, MOST_THROWN)):
        if uniform(rules) < 0.5:
            _loosen(chain, node, uniform(rules) < 0.5)
        count, first, last = 0, 0, n - 1
        for other in range(n):
            if has_arc(now.graph, other, node) or has_arc(now.graph, node, other):
                neighbours[count] = other
                count += 1
                if has_arc(rules.required, other, node):
                    first = max(first, now.place[other] + 1)
                elif has_arc(rules.required, node, other):
                    last = min(last, now.place[other] - 1)
        following = neighbours[random_below(rules, count)] if count else random_below(rules, n)
        target = random_below(rules, n) if uniform(rules) < 0.5 else now.place[following]
        insert(chain, node, min(max(target, first), last), True)
        node = following
        chain.explorer.scorer.work += NODE_COST * n


@leaf
def _total(arrangement: Arrangement) -> float:
    total = 0.0
    for score in arrangement.scores:
        total += score
    return total


@leaf
def _copy(source: Arrangement, target: Arrangement) -> None:
    copy_graph(source.graph, target.graph)
    for i in range(len(source.order)):
        target.scores[i], target.order[i], target.place[i] = source.scores[i], source.order[i], source.place[i]


@leaf
def _anneal(chain: Chain, temperature: float) -> None:
    """Draw new places for random nodes as the temperature falls to 1. Only the sets already listed are used."""
    n = len(chain.gains)
    steps = ANNEALING_SWEEPS * n
    for step in range(steps):
        node = random_below(chain.explorer.rules, n)
        insert(chain, node, _draw_place(chain, node, temperature ** (1 - step / steps)), False)


@leaf
def iterate(chain: Chain, temperature: float, patience: int, work_limit: int) -> None:
    """Perturb and descend, until `patience` trials in a row set no record or the work reaches its limit.

    A `temperature` above 0 begins afresh from the best arrangement, which is annealed if it is above 1.
    """
    explorer, n = chain.explorer, len(chain.gains)
    margin = explorer.scorer.tolerance * n
    if temperature:
        _copy(chain.best, chain.now)
        if temperature > 1:
            explorer.work_limit = 0
            _anneal(chain, temperature)
        chain.record = -np.inf
        explorer.work_limit = work_limit
        for node in range(n):
            _choose_parents(chain, node, False)
            _enqueue(chain, node)
    explorer.work_limit = work_limit
    while True:
        _descend(chain)
        if chain.is_cut_short or _total(chain.now) > chain.record + margin:
            _widen_all(chain)
            chain.record, chain.failures, chain.is_cut_short = _total(chain.now), 0, not can_explore(explorer)
            if chain.record > _total(chain.best) + margin:
                _copy(chain.now, chain.best)
        loss = _total(chain.kept) - _total(chain.now)
        if chain.failures == 0 or loss <= margin - TOLERATED_LOSS * math.log(1 - uniform(explorer.rules)):
            _copy(chain.now, chain.kept)
        else:
            _copy(chain.kept, chain.now)
        explorer.scorer.work += chain.now.graph.size // 2 + NODE_COST * n
        if chain.failures >= patience or not can_explore(explorer):
            return
        chain.failures += 1
        _perturb(chain)
