"""The kernel of hill climbing and tabu search: keep the gain of every move, and rescore only what a move changed."""

import numpy as np

from bncore._runtime.arrays import list_members
from bncore._runtime.compiler import leaf
from bncore._runtime.simd import lowest_bit
from bncore._runtime.structs import Struct
from bncore.counts.cache import KEYS
from bncore.learners.bit_graphs import ADD, DELETE, NO_MOVE, REVERSE, Rules, apply_move, has_arc, toggle
from bncore.scores import Scorer, family_score, score_additions


class Climb(Struct):
    """A search in progress. With an empty `recent` it is a hill climb."""

    rules: Rules
    graph: np.ndarray
    best: np.ndarray
    best_score: float
    differs: np.ndarray  # families that may not be as in `best`
    children: np.ndarray  # these two are in the form of a graph
    below: np.ndarray  # each node's descendants
    scores: np.ndarray  # of each family
    gains: np.ndarray  # [child, parent]: of adding or removing an allowed arc; one below 0 may be only an upper bound
    ceiling: np.ndarray  # no legal addition to this child gains more, once its family is scored
    arc_ceiling: np.ndarray  # nor does deleting or reversing an arc into it
    stale: np.ndarray  # families whose gains are out of date
    order: np.ndarray  # in which they are scored
    keys: np.ndarray
    recent: np.ndarray  # keys of the last graphs, which may not be visited again
    key: int
    steps: int
    patience: int
    setbacks: int  # moves without gain since the best graph
    is_paused: int  # tells the threads that look ahead to stop
    lists: np.ndarray  # scratch for each thread: parents and candidates, and their scores
    found: np.ndarray

    def __init__(
        self, rules: Rules, start: np.ndarray, order: np.ndarray, tabu: int, patience: int, lanes: int
    ) -> None:
        n = len(start)
        super().__init__(
            rules=rules,
            graph=start.copy(),
            best=start.copy(),
            best_score=-np.inf,
            differs=np.zeros(n, np.uint8),
            children=np.zeros(start.shape, np.int64),
            below=np.zeros(start.shape, np.int64),
            scores=np.empty(n),
            gains=np.empty((n, n)),
            ceiling=np.empty(n),
            arc_ceiling=np.empty(n),
            stale=np.ones(n, np.uint8),
            order=order,
            keys=KEYS,
            recent=np.zeros(tabu, np.int64),
            key=0,
            steps=0,
            patience=patience,
            setbacks=0,
            is_paused=0,
            lists=np.empty((lanes, 2, n + 1), np.int64),
            found=np.empty((lanes, n)),
        )


@leaf
def list_candidates(allowed: np.ndarray, barred: np.ndarray, candidates: np.ndarray) -> int:
    """As `list_members`, for those in the first bit set that are not in the second."""
    count = 0
    for i in range(len(allowed)):
        word = allowed[i] & ~barred[i]
        while word:
            candidates[np.uint64(count)] = 64 * i + lowest_bit(word)
            word &= word - 1
            count += 1
    return count


@leaf
def rescore(climb: Climb, scorer: Scorer, child: int, lane: int) -> None:
    """Work out the gain of adding or removing each of a child's possible parents."""
    graph, gains = climb.graph, climb.gains[child]
    listed, candidates, found = climb.lists[lane, 0], climb.lists[lane, 1], climb.found[lane]
    parents = listed[: list_members(graph[child], listed)]
    current = climb.scores[child] = family_score(scorer, child, parents)
    count = list_candidates(climb.rules.allowed[child], graph[child], candidates)
    has_room, top = len(parents) < climb.rules.max_parents, -np.inf
    if has_room:
        score_additions(scorer, child, parents, candidates[:count], current - scorer.tolerance, found)
    for j in range(count):
        gain = gains[np.uint64(candidates[j])] = found[j] - current if has_room else -np.inf
        top = gain if gain > top else top
    for _ in range(len(parents)):
        parent = parents[0]
        for i in range(1, len(parents)):
            parents[i - 1] = parents[i]
        parents[-1] = parent
        is_required = has_arc(climb.rules.required, parent, child)
        gains[parent] = -np.inf if is_required else family_score(scorer, child, parents[:-1]) - current
    for other in listed[: list_members(climb.children[child], listed)]:  # a reversal changes both families
        climb.arc_ceiling[other] = np.inf
    climb.ceiling[child], climb.arc_ceiling[child], climb.stale[child] = top, np.inf, 0


@leaf
def _find_descendants(climb: Climb, first: int, end: int) -> None:
    """Rebuild `below` for this range of nodes and for their ancestors, each after its children.

    One that is no longer below a node is freed to be its parent.
    """
    graph, below, listed, nodes = climb.graph, climb.below, climb.lists[0, 0], climb.lists[0, 1]
    waiting, fresh, count, done = climb.rules.stack, climb.rules.seen, end - first, 0
    for node in range(len(graph)):
        waiting[node], nodes[node] = 0, first + node
    while done < count:
        for parent in listed[: list_members(graph[nodes[done]], listed)]:
            nodes[count] = parent
            count += waiting[parent] == 0 and not first <= parent < end
            waiting[parent] += 1
        done += 1
    height = 0
    for node in range(first, end):
        nodes[height] = node
        height += waiting[node] == 0
    while height:
        height -= 1
        node = nodes[height]
        for word in range(len(fresh)):
            fresh[word] = climb.children[node, word]
        for child in listed[: list_members(fresh, listed)]:
            for word in range(len(fresh)):
                fresh[word] |= below[child, word]
        for freed in listed[: list_candidates(below[node], fresh, listed)]:
            if has_arc(climb.rules.allowed, freed, node) and climb.gains[node, freed] > climb.ceiling[node]:
                climb.ceiling[node] = climb.gains[node, freed]
        for word in range(len(fresh)):
            below[node, word] = fresh[word]
        for parent in listed[: list_members(graph[node], listed)]:
            waiting[parent] -= 1
            nodes[height] = parent
            height += waiting[parent] == 0


@leaf
def _add_descendants(climb: Climb, parent: int, child: int) -> None:
    """For a new arc. A node that already reaches the child needs nothing, and nor do its ancestors."""
    below, listed, nodes = climb.below, climb.lists[0, 0], climb.lists[0, 1]
    listed[0], count, height = parent, 1, 0
    while True:
        for node in listed[:count]:
            if not has_arc(below, child, node):
                toggle(below, child, node)
                nodes[height] = node
                height += 1
        if not height:
            return
        height -= 1
        node = nodes[height]
        for word in range(below.shape[1]):
            below[node, word] |= below[child, word]
        count = list_members(climb.graph[node], listed)


@leaf
def _key_after(climb: Climb, move: int, parent: int, child: int) -> int:
    keys = climb.keys
    reverse = keys[child] * (keys[parent] >> 31 | 1) if move == REVERSE else 0
    return climb.key ^ keys[parent] * (keys[child] >> 31 | 1) ^ reverse


@leaf
def _is_tabu(climb: Climb, move: int, parent: int, child: int) -> bool:
    key, found = _key_after(climb, move, parent, child), False
    for recent in climb.recent:
        found |= recent == key
    return found


@leaf
def _best_move(climb: Climb, tolerance: float) -> tuple[float, int, int, int]:
    """The legal move of highest gain. Ties go to additions, then deletions, then reversals, and then by name."""
    graph, below, gains, ceiling, listed = climb.graph, climb.below, climb.gains, climb.ceiling, climb.lists[0, 0]
    n, allowed, best, choice = len(graph), climb.rules.allowed, -1e300, (NO_MOVE, 0, 0)
    highest = 0
    for child in range(n):
        highest = child if ceiling[child] > ceiling[highest] else highest
    for turn in range(n):  # starting at the highest ceiling lets most other rows be skipped
        child = highest + turn - n * (highest + turn >= n)
        if ceiling[child] < best - tolerance:
            continue
        row, top = gains[child], -np.inf
        for word in range(graph.shape[1]):
            legal_parents = allowed[child, word] & ~graph[child, word] & ~below[child, word]
            while legal_parents:
                parent = 64 * word + lowest_bit(legal_parents)
                legal_parents &= legal_parents - 1
                gain = row[np.uint64(parent)]
                top = gain if gain > top else top
                wins = gain >= best - tolerance and (gain > best + tolerance or (ADD, parent, child) < choice)
                if wins and not _is_tabu(climb, ADD, parent, child):
                    best, choice = gain, (ADD, parent, child)
        ceiling[child] = top
    for child in range(n):
        if climb.arc_ceiling[child] < best - tolerance:
            continue
        parents, top = listed[: list_members(graph[child], listed)], -np.inf
        for parent in parents:
            turned = gains[parent, child] if has_arc(allowed, child, parent) else -np.inf
            for move in (DELETE, REVERSE):
                gain = gains[child, parent] + (turned if move == REVERSE else 0.0)
                top = max(top, gain)
                if gain > best + tolerance or (gain >= best - tolerance and (move, parent, child) < choice):
                    legal = not _is_tabu(climb, move, parent, child)
                    for other in parents:
                        legal &= move == DELETE or not has_arc(below, other, parent)
                    if legal:
                        best, choice = gain, (move, parent, child)
        climb.arc_ceiling[child] = top
    return best, choice[0], choice[1], choice[2]


@leaf
def advance(climb: Climb, scorer: Scorer, history: np.ndarray) -> tuple[int, bool]:
    """Record the score and make a move, until `history` is full. Return the scores recorded, and whether it is over."""
    graph, listed, tolerance = climb.graph, climb.lists[0, 0], scorer.tolerance
    if climb.steps == 0:
        for node in range(len(graph)):
            for parent in listed[: list_members(graph[node], listed)]:
                toggle(climb.children, node, parent)
        _find_descendants(climb, 0, len(graph))
    for step in range(len(history)):
        for node in climb.order:
            if climb.stale[np.uint64(node)]:
                rescore(climb, scorer, node, 0)
        total = 0.0
        for node in range(len(graph)):
            total += climb.scores[node]
        history[step] = total
        if total > climb.best_score + tolerance or not climb.patience:
            for node in range(len(graph)):
                if climb.differs[node]:
                    for word in range(graph.shape[1]):
                        climb.best[node, word] = graph[node, word]
                    climb.differs[node] = 0
            climb.best_score, climb.setbacks = total, 0
        if len(climb.recent):
            climb.recent[climb.steps % len(climb.recent)] = climb.key
        while True:
            gain, move, parent, child = _best_move(climb, tolerance)
            if move == NO_MOVE or (gain <= tolerance and climb.setbacks >= climb.patience):
                return step + 1, True
            tail, head = (child, parent) if move == REVERSE else (parent, child)
            if move == DELETE or climb.gains[head, tail] > 0:
                break
            # The added arc's gain may be only a bound: find the real one, and choose again if it differs.
            count = list_members(graph[head], listed)
            listed[count] = tail
            exact = family_score(scorer, head, listed[: count + 1]) - climb.scores[head]
            if exact >= climb.gains[head, tail] - tolerance:
                break
            climb.gains[head, tail] = exact
        climb.setbacks += gain <= tolerance
        climb.key = _key_after(climb, move, parent, child)
        climb.steps += 1
        apply_move(graph, move, parent, child)
        apply_move(climb.children, move, child, parent)
        climb.stale[child], climb.stale[parent] = 1, move == REVERSE
        climb.differs[child] = climb.differs[parent] = 1
        if move == ADD:
            _add_descendants(climb, parent, child)
        else:
            _find_descendants(climb, parent, parent + 1)
    return len(history), False
