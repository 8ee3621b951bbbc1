"""The search for a set of variables that makes two others independent.

A test gives a log p-value, or NaN for no verdict. NaN fails every comparison, so such a test is neither `> log_alpha`
(independent) nor `<= log_alpha` (dependent). A caller that asks only which it is gives `log_alpha` as the `floor`,
under which a log p-value may be overstated; one that ranks them gives EXACT.
"""

import numpy as np

from bncore._runtime.arrays import holds
from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.interfaces import Interface
from bncore._runtime.simd import take_ticket
from bncore._runtime.structs import Struct
from bncore._runtime.threads import STOP
from bncore.counts.cache import KEYS
from bncore.independence.verdicts import EXACT, Judge, give_verdicts, is_determined
from bncore.learners.constraint.node_lists import NOBODY, members, minus, ranked

PAIR_BUDGET = 200
SUBSET_BUDGET = 50
"""Under the safe rule, the most conditioning sets of one size that are drawn from one pool: of up to two members, which
do most of the separating, and of more."""

OVERRULING = 10
"""A test that overrules one without a verdict must pass alpha over this, since the edge may be very strong."""

_VERDICTS = Interface(0, np.empty(0, np.int64), np.empty(0, np.int64), 0.0, np.empty(0))
_call_judge = _VERDICTS.call  # by address, or every search would compile its own copy of counting and testing


class Search(Struct):
    """What one thread needs. The matrices are [variable, variable] and symmetric."""

    judge_code: int
    judge_state: int
    sizes: np.ndarray  # each variable's number of states
    row_count: float
    keys: np.ndarray
    log_alpha: float
    safe: int
    max_given: int
    joinable: np.ndarray  # pairs that may have an edge
    fixed: np.ndarray  # pairs that must
    marginal: np.ndarray  # every pair's test given nothing
    pools: np.ndarray  # [variable, member]: sets that an earlier round found, from which to draw conditioning sets
    signal: np.ndarray
    taken: np.ndarray  # [1]: how many of the round's items the threads have taken
    effort: np.ndarray  # [variable]: about how long one of its tests takes; 0 if they are another's, and so cached
    under_way: np.ndarray  # [variable]: whether some thread is at it
    has_helper: np.ndarray  # [variable]
    variable: int  # that this thread is at
    is_helping: int
    at_size: np.ndarray  # [variable]: what `try_subsets` found
    at_any_size: np.ndarray  # [variable]: what `try_all_subsets` found
    answers: np.ndarray  # the rest is scratch
    asked: np.ndarray
    open: np.ndarray
    picks: np.ndarray
    given: np.ndarray
    one: np.ndarray
    swapped: np.ndarray
    answer: np.ndarray

    def __init__(self, judge: Judge, **settings: object) -> None:
        self.judge = judge
        code, state = _VERDICTS.bind(give_verdicts, judge)
        room = len(judge.found.marginal) + 2
        floats = zip(("at_size", "at_any_size", "answers", "answer"), np.empty((4, room)), strict=True)
        lists = zip(("asked", "open", "picks", "given", "one", "swapped"), np.empty((6, room), np.int64), strict=True)
        super().__init__(
            judge_code=code,
            judge_state=state,
            keys=KEYS,
            log_alpha=judge.log_alpha,
            marginal=judge.found.marginal,
            variable=NOBODY,
            is_helping=0,
            **settings,
            **dict(floats),
            **dict(lists),
        )


@leaf
def _is_called_off(search: Search) -> bool:
    """By Ctrl-C; or, for a helper, because the thread that it helps has finished."""
    return search.signal[STOP] != 0 or (search.is_helping != 0 and not search.under_way[search.variable])


@leaf
def _run_tests(search: Search, x: int, ys: np.ndarray, given: np.ndarray, floor: float, answers: np.ndarray) -> None:
    """Once a search is called off no test has a verdict, which winds it down."""
    if len(given) > search.max_given or _is_called_off(search):
        for j in range(len(ys)):
            answers[j] = np.nan
    elif len(ys):
        _call_judge(search.judge_code, search.judge_state, (x, ys, given, floor, answers))


@leaf
def next_item(search: Search, items: int) -> int:
    """One of the round's so many items that no thread has taken, or NOBODY."""
    item = take_ticket(np.int64(search.taken.ctypes.data))
    return item if item < items and not search.signal[STOP] else int(NOBODY)


@leaf
def fill_marginal(search: Search) -> None:
    """Test each variable against every later one, into the upper triangle of `marginal`."""
    while True:
        x = next_item(search, len(search.marginal))
        if x == NOBODY:
            break
        later = search.asked[: len(search.marginal) - x - 1]
        for j in range(len(later)):
            later[j] = x + 1 + j
        _run_tests(search, x, later, later[:0], EXACT, search.marginal[x, x + 1 :])


@leaf
def ask_each(search: Search, x: int, ys: np.ndarray, given: np.ndarray, floor: float) -> None:
    """Test x against each of `ys`, into `search.answers`. The tests share most of their counting."""
    answers = search.answers
    if not len(given):
        for j in range(len(ys)):
            answers[j] = search.marginal[x, ys[j]]
        return
    _run_tests(search, x, ys, given, floor, answers)
    for j in range(len(ys)):
        if is_determined(answers[j]) and _tell_more(search, given, x, ys[j]):
            answers[j] = 0.0


@leaf
def _tell_more(search: Search, given: np.ndarray, x: int, y: int) -> bool:
    """Whether each of `given` tells something about x and about y that the other, in its place, does not.

    Where they leave x or y no freedom, the table says nothing. But x may be as good as one of them, as a copy is, or a
    total in place of one of its terms; and then each would remove the other's edge.
    """
    swapped = search.swapped[: len(given)]
    for place in range(len(given)):
        for one, other in ((x, y), (y, x)):
            for i in range(len(given)):
                swapped[i] = other if i == place else given[i]
            _run_tests(search, one, given[place : place + 1], swapped, EXACT, search.answer)
            if not search.answer[0] <= search.log_alpha - np.log(OVERRULING):
                return False
    return True


@leaf
def ask(search: Search, x: int, y: int, given: np.ndarray) -> float:
    """One test."""
    search.one[0] = y
    ask_each(search, x, search.one[:1], given, EXACT)
    return search.answers[0]


@kernel
def ask_all(search: Search, x: int, ys: np.ndarray, given: np.ndarray) -> np.ndarray:
    """As `ask_each`, but in a new array that is indexed by variable."""
    ask_each(search, x, ys, given, EXACT)
    logs = np.empty(len(search.marginal))
    for j in range(len(ys)):
        logs[ys[j]] = search.answers[j]
    return logs


@leaf
def _budgeted_width(pool_size: int, size: int, budget: int) -> int:
    """How much of the front of a pool has no more subsets of this size than the budget."""
    width = size
    subsets = 1
    while width < pool_size and subsets * (width + 1) <= budget * (width + 1 - size):
        width += 1
        subsets = subsets * width // (width - size)
    return width


@leaf
def _next_subset(picks: np.ndarray, width: int) -> bool:
    """Step to the next rising list of numbers below `width`, if there is one."""
    moving = len(picks) - 1
    while moving >= 0 and picks[moving] == width - len(picks) + moving:
        moving -= 1
    if moving < 0:
        return False
    picks[moving] += 1
    for i in range(moving + 1, len(picks)):
        picks[i] = picks[i - 1] + 1
    return True


@leaf
def try_subsets(
    search: Search,
    x: int,
    ys: np.ndarray,
    pool: np.ndarray,
    size: int,
    extra: int,
    floor: float,
    separators: np.ndarray,
) -> None:
    """Test x against each of `ys` given `extra` (or NOBODY) and each `size` others of `pool`, until a set parts them.

    Sets `search.at_size[y]` to the largest log p-value that was met, or NaN if no test had a verdict. If `separators`
    is not empty, it takes the set that separated each y, laid out [y, member].
    """
    largest = search.at_size
    for y in ys:
        largest[y] = np.nan
    picks = search.picks[:size]
    given = search.given[: size + (extra != NOBODY)]
    if size > len(pool) or len(given) > search.max_given:
        return
    budget = PAIR_BUDGET if len(given) <= 2 else SUBSET_BUDGET
    width = _budgeted_width(len(pool), size, budget) if search.safe else len(pool)
    for i in range(len(given)):
        given[i] = extra
    for i in range(size):
        picks[i] = i
    left = len(ys)
    while left and not _is_called_off(search):
        for i in range(size):  # a helper starts from the other end, so as not to run the same tests at the same time
            given[i] = pool[width - 1 - picks[i] if search.is_helping else picks[i]]
        count = 0
        for y in ys:
            if not largest[y] > search.log_alpha and not holds(given, y):
                search.asked[count] = y
                count += 1
        ask_each(search, x, search.asked[:count], given, floor)
        for j in range(count):
            y = search.asked[j]
            if search.answers[j] > largest[y] or np.isnan(largest[y]):
                largest[y] = search.answers[j]
            if largest[y] > search.log_alpha:
                left -= 1
                if len(separators):
                    for i in range(size):
                        separators[y * size + i] = given[i]
        if not _next_subset(picks, width):
            break


@leaf
def try_all_subsets(search: Search, x: int, ys: np.ndarray, pool: np.ndarray, extra: int, floor: float) -> None:
    """`try_subsets` at every size from none up, for each y while its tests have verdicts; into `search.at_any_size`."""
    largest = search.at_any_size
    still_open = search.open
    for j in range(len(ys)):
        largest[ys[j]] = np.nan
        still_open[j] = ys[j]
    count = len(ys)
    size = 0
    while count and size <= len(pool):
        tried = still_open[:count]
        try_subsets(search, x, tried, pool, size, extra, floor, tried[:0])
        count = 0
        for y in tried:
            found = search.at_size[y]
            if found > largest[y] or np.isnan(largest[y]):
                largest[y] = found
            if found <= search.log_alpha:
                still_open[count] = y
                count += 1
        size += 1


@leaf
def largest_log_p(search: Search, x: int, y: int, pool: np.ndarray, extra: int, floor: float) -> float:
    """`try_all_subsets` for one y: the weakest association of the two, or the first that is independence."""
    search.one[0] = y
    try_all_subsets(search, x, search.one[:1], pool, extra, floor)
    return search.at_any_size[y]


@leaf
def separates(search: Search, x: int, y: int, pool: np.ndarray) -> bool:
    """Whether some subset of the pool makes x and y independent."""
    return largest_log_p(search, x, y, pool, NOBODY, search.log_alpha) > search.log_alpha


@kernel
def unseparated(search: Search, x: int, ys: np.ndarray, pool: np.ndarray, extra: int, floor: float) -> np.ndarray:
    """Those of `ys` that are fixed to x, or that `try_all_subsets` does not separate from it."""
    kept = np.empty(len(ys), np.int64)
    count = 0
    for y in ys:
        kept[count] = y
        count += not search.fixed[x, y]
    try_all_subsets(search, x, kept[:count], pool, extra, floor)
    count = 0
    for y in ys:
        kept[count] = y
        count += search.fixed[x, y] or not search.at_any_size[y] > search.log_alpha
    return kept[:count]


@kernel
def pool_of(search: Search, x: int) -> np.ndarray:
    """The pool of x. The safe rule's budget favours the front of a pool, so there the closest variables go first."""
    nodes = members(search.pools[x])
    return ranked(nodes, search.marginal[x], 1.0) if search.safe else nodes


@kernel
def smaller_pool(search: Search, x: int, y: int, left_out: int) -> np.ndarray:
    """The pool of x or that of y, whichever is smaller without those two and `left_out`."""
    of_x = minus(minus(pool_of(search, x), y), left_out)
    of_y = minus(minus(pool_of(search, y), x), left_out)
    return of_x if len(of_x) < len(of_y) else of_y
