"""Immutable directed acyclic graphs, and the partly directed graphs that stand for their equivalence classes."""

import heapq
import re
import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain, combinations
from types import MappingProxyType
from typing import Any, Self

from bncore._runtime.checks import check_known

Arc = tuple[str, str]


def as_arcs(arcs: Iterable[Sequence[str]], nodes: Iterable[str], where: str) -> tuple[Arc, ...]:
    """Distinct (parent, child) pairs of known nodes, sorted."""
    pairs = set()
    for arc in arcs:
        if isinstance(arc, str) or not hasattr(arc, "__len__") or len(arc) != 2:
            raise ValueError(f"{where} must be a list of (parent, child) pairs, but holds {arc!r}")
        parent, child = map(str, arc)
        if parent == child:
            raise ValueError(f"{where} joins {parent!r} to itself")
        pairs.add((parent, child))
    ordered = tuple(sorted(pairs))
    if ordered:
        check_known(chain.from_iterable(ordered), nodes, where)
    return ordered


def reachable(starts: Iterable[str], following: Mapping[str, Iterable[str]]) -> set[str]:
    """`starts` and every node that can be reached from them."""
    seen = set(starts)
    stack = list(seen)
    while stack:
        fresh = set(following[stack.pop()]) - seen
        seen |= fresh
        stack.extend(fresh)
    return seen


def _links_within(nodes: Any) -> tuple[list[Arc], list[Arc]] | None:
    """The arcs and edges of what was passed as `nodes`, if that is a graph. In networkx, opposite arcs are an edge."""
    if isinstance(nodes, PDAG):
        return list(nodes.arcs), list(nodes.edges)
    networkx = sys.modules.get("networkx")  # slow to import, and already imported by whoever has one of its graphs
    if networkx is None or not isinstance(nodes, networkx.Graph):
        return None
    arcs = [(a, b) for a, b in nodes.edges() if a == b or not nodes.has_edge(b, a)]
    edges = [(a, b) for a, b in nodes.edges() if a != b and nodes.has_edge(b, a)]
    return arcs, edges


def _refuse_arcs_among(nodes: Any) -> None:
    """Other libraries build a graph from a list of arcs or a dict of neighbours, which here would lose every arc."""
    misread = any(isinstance(node, tuple | list) for node in nodes)
    if isinstance(nodes, Mapping):
        groups = [group for group in nodes.values() if isinstance(group, list | tuple | set | frozenset | dict)]
        misread |= any(isinstance(member, str) and member in nodes for group in groups for member in group)
    if misread:
        raise ValueError("a graph takes its nodes first and then its arcs, as in DAG(['A', 'B'], [('A', 'B')])")


class PDAG:
    """A partly directed acyclic graph: `arcs` are (parent, child) pairs and `edges` have no direction.

    In place of `nodes` it takes another graph, also one of networkx or pgmpy, and keeps that graph's arcs.
    """

    nodes: tuple[str, ...]
    arcs: tuple[Arc, ...]
    edges: tuple[Arc, ...]

    def __init__(
        self, nodes: Iterable[str] | PDAG, arcs: Iterable[Sequence[str]] = (), edges: Iterable[Sequence[str]] = ()
    ) -> None:
        arcs, edges = list(arcs), list(edges)
        if links := _links_within(nodes):
            arcs += links[0]
            edges += links[1]
        if isinstance(nodes, PDAG):
            nodes = nodes.nodes
        if not arcs and not edges:
            nodes = nodes if isinstance(nodes, Mapping) else list(nodes)
            _refuse_arcs_among(nodes)
        names = tuple(map(str, nodes))
        if len(set(names)) < len(names):
            raise ValueError(f"node {Counter(names).most_common(1)[0][0]!r} appears more than once")
        undirected = {(min(edge), max(edge)) for edge in as_arcs(edges, names, "edges")}
        vars(self).update(nodes=names, arcs=as_arcs(arcs, names, "arcs"), edges=tuple(sorted(undirected)))
        if undirected:
            for arc in self.arcs:
                if arc in undirected or arc[::-1] in undirected:
                    raise ValueError(f"{arc} is both an arc and an undirected edge")
        _ = self.order  # refuses a cycle

    @classmethod
    def _unchecked(cls, nodes: tuple[str, ...], arcs: Iterable[Arc], edges: Iterable[Arc] = ()) -> Self:
        """For sorted arcs and edges that are known to be sound: checking them takes as long as a small search."""
        graph = cls.__new__(cls)
        vars(graph).update(nodes=nodes, arcs=tuple(arcs), edges=tuple(edges))
        return graph

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a {type(self).__name__} cannot be changed; build a new one")

    def __delattr__(self, name: str) -> None:
        self.__setattr__(name, None)

    def __getstate__(self) -> dict[str, Any]:
        return {"nodes": self.nodes, "arcs": self.arcs, "edges": self.edges}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PDAG) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def _key(self) -> tuple[Any, ...]:
        return frozenset(self.nodes), self.arcs, self.edges

    def __repr__(self) -> str:
        edges = f", {len(self.edges)} edges" if self.edges else ""
        return f"{type(self).__name__}({len(self.nodes)} nodes, {len(self.arcs)} arcs{edges})"

    def _group(self, pairs: Iterable[Arc]) -> Mapping[str, tuple[str, ...]]:
        groups: dict[str, list[str]] = {node: [] for node in self.nodes}
        for key, member in pairs:
            groups[key].append(member)
        return MappingProxyType({node: tuple(members) for node, members in groups.items()})

    @cached_property
    def parents(self) -> Mapping[str, tuple[str, ...]]:
        """Each node's parents, in name order."""
        return self._group((child, parent) for parent, child in self.arcs)

    @cached_property
    def children(self) -> Mapping[str, tuple[str, ...]]:
        """Each node's children, in name order."""
        return self._group(self.arcs)

    @cached_property
    def order(self) -> tuple[str, ...]:
        """The nodes with parents before children, and otherwise by name."""
        waiting = {node: len(parents) for node, parents in self.parents.items()}
        ready = sorted(node for node, count in waiting.items() if not count)
        order = []
        while ready:
            order.append(heapq.heappop(ready))
            for child in self.children[order[-1]]:
                waiting[child] -= 1
                if not waiting[child]:
                    heapq.heappush(ready, child)
        if len(order) < len(waiting):
            path = [min(node for node, count in waiting.items() if count)]
            while path[0] not in path[1:]:
                path.insert(0, next(parent for parent in self.parents[path[0]] if waiting[parent]))
            raise ValueError("the arcs form a cycle: " + " → ".join(path[: path.index(path[0], 1) + 1]))
        return tuple(order)

    @cached_property
    def skeleton(self) -> frozenset[Arc]:
        """Every joined pair, in name order, whatever its direction."""
        return frozenset((min(pair), max(pair)) for pair in self.arcs + self.edges)

    def colliders(self) -> list[tuple[str, str, str]]:
        """Each a → c ← b whose ends are not joined, as (a, c, b)."""
        pairs = ((a, child, b) for child, parents in self.parents.items() for a, b in combinations(parents, 2))
        return sorted((a, child, b) for a, child, b in pairs if (a, b) not in self.skeleton)

    def subgraph(self, nodes: str | Iterable[str]) -> Self:
        """The graph on these nodes alone, with the arcs and edges between them."""
        kept = self._known(nodes)
        return self._mapped({node: node for node in self.nodes if node in kept})

    def renamed(self, mapping: Mapping[str, str]) -> Self:
        """The same graph under new names. A node that `mapping` leaves out keeps its name."""
        check_known(mapping, self.nodes, "the mapping")
        return self._mapped({node: mapping.get(node, node) for node in self.nodes})

    def _mapped(self, names: Mapping[str, str]) -> Self:
        arcs = [(names[a], names[b]) for a, b in self.arcs if a in names and b in names]
        edges = [(names[a], names[b]) for a, b in self.edges if a in names and b in names]
        return type(self)(PDAG(names.values(), arcs, edges))

    def _known(self, nodes: str | Iterable[str]) -> set[str]:
        names = [nodes] if isinstance(nodes, str) else list(nodes)
        check_known(names, self.nodes, "the question")
        return set(names)

    def to_dag(self) -> DAG:
        """Direct every edge without a cycle and, wherever that is possible, without a new collider."""
        graph = Orientation(self.nodes, self.arcs + self.edges)
        for parent, child in self.arcs:
            graph.direct(parent, child)
        return DAG(self.nodes, graph.extend_to_dag())

    def to_networkx(self) -> Any:
        """A networkx DiGraph, in which an undirected edge is a pair of opposite arcs."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from(self.nodes)
        graph.add_edges_from([*self.arcs, *self.edges, *(edge[::-1] for edge in self.edges)])
        return graph


class DAG(PDAG):
    """A directed acyclic graph. Two are equal when they have the same nodes and arcs."""

    def __init__(self, nodes: Iterable[str] | PDAG, arcs: Iterable[Sequence[str]] = ()) -> None:
        super().__init__(nodes, arcs)
        if self.edges:
            a, b = self.edges[0]
            raise ValueError(f"the edge {a!r} – {b!r} has no direction; PDAG(graph).to_dag() gives each edge one")

    @classmethod
    def from_string(cls, model: str) -> DAG:
        """Read bnlearn's notation, such as "[A][B|A][C|A:B]"."""
        if not re.fullmatch(r"(\[[^][]+])+", model):
            raise ValueError(f"{model!r} is not a model string such as '[A][B|A][C|A:B]'")
        families = [family.partition("|") for family in model[1:-1].split("][")]
        arcs = [(parent, child) for child, _, parents in families for parent in parents.split(":") if parent]
        return cls([child for child, _, _ in families], arcs)

    def to_string(self) -> str:
        """The graph in bnlearn's notation, parents first, as its `model2network` reads it."""
        for node in self.nodes:
            if not re.fullmatch(r"[^][|:]+", node):
                raise ValueError(f"a model string cannot hold the name {node!r}; use `renamed` to remove [, ], | and :")
        families = (f"{node}|{':'.join(self.parents[node])}" if self.parents[node] else node for node in self.order)
        return "".join(f"[{family}]" for family in families)

    def ancestors(self, nodes: Iterable[str]) -> set[str]:
        """`nodes` and all their ancestors."""
        return reachable(self._known(nodes), self.parents)

    def markov_blanket(self, node: str) -> tuple[str, ...]:
        """A node's parents, children and children's other parents, in name order."""
        self._known(node)
        spouses = (parent for child in self.children[node] for parent in self.parents[child])
        return tuple(sorted({*self.parents[node], *self.children[node], *spouses} - {node}))

    def d_separated(self, a: str | Iterable[str], b: str | Iterable[str], given: str | Iterable[str] = ()) -> bool:
        """Whether the graph makes `a` independent of `b` once `given` is observed. Each is a node or several."""
        import networkx

        sets = [self._known(nodes) for nodes in (a, b, given)]
        for first, second in combinations(sets, 2):
            if first & second:
                raise ValueError(f"{min(first & second)!r} appears twice in the question")
        return bool(networkx.is_d_separator(self.to_networkx(), *sets))

    def cpdag(self, fixed: Iterable[Sequence[str]] = ()) -> PDAG:
        """The equivalence class: an arc stays directed only if every DAG with the same independences has it.

        `fixed` arcs are known to point as they do here. They narrow the class to the DAGs that have them, so they stay
        directed, and so does all that follows from them by Meek's rules.
        """
        arcs = self._compelled_arcs()
        known = set(as_arcs(fixed, self.nodes, "fixed"))
        if absent := known.difference(self.arcs):
            raise ValueError("the fixed arc {!r} → {!r} is not in the graph".format(*min(absent)))
        if known.issubset(arcs):
            return PDAG(self.nodes, arcs, set(self.arcs).difference(arcs))
        graph = Orientation(self.nodes, self.arcs)
        for parent, child in known.union(arcs):
            graph.direct(parent, child)
        graph.apply_meek_rules()
        return graph.to_pdag()

    def _compelled_arcs(self) -> list[Arc]:
        """Chickering's (1995) labelling, one child at a time from the latest of its parents."""
        rank = {node: i for i, node in enumerate(self.order)}
        compelled: dict[str, set[str]] = {}
        for child in self.order:
            parents = compelled[child] = set(self.parents[child])
            if parents:
                last = max(parents, key=rank.__getitem__)
                if compelled[last] <= parents and parents <= {last, *self.parents[last]}:
                    compelled[child] = compelled[last]
        return [(parent, child) for parent, child in self.arcs if parent in compelled[child]]


class Orientation:
    """A skeleton whose edges get their directions one by one. `loose` holds each node's edges that have none yet."""

    def __init__(self, nodes: Iterable[str], edges: Iterable[Arc]) -> None:
        self.parents: dict[str, set[str]] = {node: set() for node in nodes}
        self.loose: dict[str, set[str]] = {node: set() for node in self.parents}
        for a, b in edges:
            self.loose[a].add(b)
            self.loose[b].add(a)
        self.joined = {node: set(ends) for node, ends in self.loose.items()}

    def edges(self) -> list[Arc]:
        return sorted((a, b) for a, ends in self.loose.items() for b in ends if a < b)

    def arcs(self) -> list[Arc]:
        return [(parent, child) for child, parents in self.parents.items() for parent in parents]

    def to_pdag(self) -> PDAG:
        return PDAG._unchecked(tuple(self.parents), sorted(self.arcs()), self.edges())

    def extend_to_dag(self) -> list[Arc]:
        """The arcs of a DAG with these directions. Finding them uses the graph up.

        Dor and Tarsi's method: take away, again and again, a node that can be a sink. When none fits, the graph
        is no equivalence class, and the childless node that makes the fewest new colliders goes.
        """
        loose = self.loose
        joined = self.joined
        rank = {node: -place for place, node in enumerate(sorted(joined))}  # a tie goes to the last name
        new_colliders: dict[str, int] = {}
        sinks: list[tuple[int, int, str]] = []

        def offer(node: str) -> None:
            if len(joined[node]) == len(loose[node]) + len(self.parents[node]):  # it has no children left
                new_colliders[node] = sum([len(joined[node] - joined[other]) - 1 for other in loose[node]])
                heapq.heappush(sinks, (new_colliders[node], rank[node], node))

        for node in joined:
            offer(node)
        arcs = self.arcs()
        while sinks:
            count, _, sink = heapq.heappop(sinks)
            if new_colliders.get(sink) != count:  # it is gone, or has been offered again since
                continue
            del new_colliders[sink]
            arcs += [(other, sink) for other in loose[sink]]
            for other in joined[sink]:
                joined[other].remove(sink)
                loose[other].discard(sink)
            for other in joined[sink]:
                offer(other)
        return arcs

    def direct(self, parent: str, child: str) -> None:
        self.loose[parent].discard(child)
        self.loose[child].discard(parent)
        self.parents[child].add(parent)

    def remove(self, a: str, b: str) -> None:
        """Take out the loose edge a – b."""
        for links in (self.loose, self.joined):
            links[a].discard(b)
            links[b].discard(a)

    def has_path(self, start: str, *ends: str) -> bool:
        """Whether arcs lead from `start` to one of `ends`, which are other nodes."""
        parents = self.parents
        if len(self.joined[start]) == len(self.loose[start]) + len(parents[start]):  # it has no children
            return False
        seen = set(ends)
        stack = list(ends)
        while stack:
            for parent in parents[stack.pop()]:
                if parent == start:
                    return True
                if parent not in seen:
                    seen.add(parent)
                    stack.append(parent)
        return False

    def apply_meek_rules(self) -> None:
        """Direct every edge that could point the other way only by making a cycle or a new collider."""
        changed = True
        while changed:
            changed = False
            for a, b in self.edges():
                forward = self._is_implied(a, b)
                if forward == self._is_implied(b, a):  # both hold where tests contradict each other
                    continue
                parent, child = (a, b) if forward else (b, a)
                if not self.has_path(child, parent):
                    self.direct(parent, child)
                    changed = True

    def _is_implied(self, a: str, b: str) -> bool:
        """Whether one of Meek's (1995) four rules directs the loose edge a – b towards b."""
        if not self.parents[a] <= self.joined[b] or self.has_path(a, b):
            return True
        between = self.parents[b] & self.joined[a]
        if not between:
            return False
        if any(d not in self.joined[c] for c, d in combinations(between & self.loose[a], 2)):
            return True
        return any((self.parents[c] & self.loose[a]) - self.joined[b] - {b} for c in between)
