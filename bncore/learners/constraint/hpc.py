"""HPC (Gasse, Aussem and Elghazel, 2014): each variable's parents and children, with fewer weak edges lost."""

import numpy as np

from bncore._runtime.arrays import holds
from bncore._runtime.compiler import kernel
from bncore.independence.verdicts import EXACT
from bncore.learners.constraint.markov_blankets import admits, could_be_spouse, has_room, is_new, outside
from bncore.learners.constraint.node_lists import NOBODY, minus, plus, ranked
from bncore.learners.constraint.parents_children import associated
from bncore.learners.constraint.separating_sets import Search, ask, ask_all, ask_each, separates, unseparated


@kernel
def superset(search: Search, target: int, separator: np.ndarray) -> np.ndarray:
    """The candidates that no one other separates from the target, strongest first. Notes each `separator`."""
    candidates = associated(search, target)
    logs = np.empty(len(separator))
    kept = ranked(candidates, search.marginal[target], 1.0)
    for node in ranked(candidates, search.marginal[target], -1.0):
        logs[node] = search.marginal[target, node]
        for i in range(len(kept)):
            found = np.nan if kept[i] == node else ask(search, target, node, kept[i : i + 1])
            if found > logs[node]:
                logs[node] = found
            if found > search.log_alpha:
                separator[node] = kept[i]
                kept = minus(kept, node)
                break
    return ranked(kept, logs, 1.0)


@kernel
def with_spouses(search: Search, target: int, near: np.ndarray, separator: np.ndarray) -> np.ndarray:
    """`near` and each variable that one of them makes dependent on the target again, as a common child would."""
    family = near
    others = outside(search, target, near)
    logs = np.empty(len(separator))
    apart = np.empty(len(others), np.int64)
    for i in range(len(near)):
        child = near[i : i + 1]
        count = 0
        for node in others:
            logs[node] = np.nan
            if separator[node] == near[i] or (search.safe and not could_be_spouse(search, target, child, node)):
                continue
            if separator[node] == NOBODY:
                apart[count] = node
                count += 1
            else:
                logs[node] = ask(search, target, node, plus(child, separator[node]))
        ask_each(search, target, apart[:count], child, EXACT)
        for j in range(count):
            logs[apart[j]] = search.answers[j]
        spouses = near[:0]
        for node in others:
            if logs[node] <= search.log_alpha:
                given = child if separator[node] == NOBODY else plus(child, separator[node])
                if admits(search, target, given, node, logs[node]):
                    spouses = plus(spouses, node)
        spouses = ranked(spouses, logs, -1.0)
        for node in spouses:
            for other in minus(spouses, node):
                if ask(search, target, node, plus(child, other)) > search.log_alpha:
                    spouses = minus(spouses, node)
                    break
        for node in spouses:
            if not holds(family, node):
                family = plus(family, node)
    return family


@kernel
def fdr_blanket(search: Search, target: int, others: np.ndarray, blanket: np.ndarray) -> np.ndarray:
    """Peña's IAMB-FDR among `others`, from the given start: its thresholds are Benjamini and Yekutieli's."""
    waiting = others[:0]
    harmonic = 0.0
    for i in range(len(others)):
        harmonic += 1 / (i + 1)
    fresh, history = is_new(search, blanket[:0], blanket)
    while fresh:
        rest = others
        for node in blanket:
            rest = minus(rest, node)
        logs = ask_all(search, target, rest, blanket)
        for node in blanket:
            logs[node] = ask(search, target, node, minus(blanket, node))
        order = ranked(others, logs, 1.0)
        passing = 0
        for i in range(len(order)):
            if logs[order[i]] <= search.log_alpha + np.log((i + 1) / len(order) / harmonic):
                passing = i + 1
        leaving = coming = NOBODY
        waiting = others[:0]
        for i, node in enumerate(order):
            rejected = i >= passing and not np.isnan(logs[node])
            if holds(blanket, node):
                leaving = node if rejected else leaving
            elif i < passing and (not search.safe or has_room(search, target, blanket, node)):
                coming = node if coming == NOBODY else coming
            elif not rejected:
                waiting = plus(waiting, node)
        if leaving != NOBODY:
            blanket = minus(blanket, leaving)
        elif coming != NOBODY:
            blanket = plus(blanket, coming)
        fresh, history = is_new(search, history, blanket)
    for node in waiting:  # too large a table to take in, or to judge: left for the tests on smaller sets
        blanket = plus(blanket, node)
    return blanket


@kernel
def hpc_neighbours(search: Search, target: int) -> np.ndarray:
    """HPC: narrow the field with tests on one or two variables, then keep a pair if either end chooses the other."""
    separator = np.empty(len(search.fixed), np.int64)
    for node in range(len(separator)):
        separator[node] = NOBODY
    near = superset(search, target, separator)
    family = near if len(near) < 2 else with_spouses(search, target, near, separator)
    if len(family) < 3:
        return near
    own_blanket = fdr_blanket(search, target, family, near[:2])
    chosen = unseparated(search, target, own_blanket, own_blanket, NOBODY, search.log_alpha)
    everyone = plus(family[:0], target)
    for node in family:
        everyone = plus(everyone, node)
    for node in near:
        if not holds(chosen, node):
            blanket = fdr_blanket(search, node, minus(everyone, node), minus(near[:2], node))
            rest = minus(blanket, target)
            if len(rest) < len(blanket) and not separates(search, node, target, rest):
                chosen = plus(chosen, node)
    return chosen
