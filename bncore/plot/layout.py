"""Sugiyama's layered layout: rank the nodes, order each layer for few crossings, then straighten the links.

Lengths are in points; x runs along a layer and y down the layers. A link that passes a layer holds a slot of its own
there, so it cannot run through a node.
"""

import random
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse

from bncore.graph import Arc, reachable

Point = tuple[float, float]
Neighbours = Mapping[Hashable, list[Hashable]]
Lengths = Mapping[Hashable, float]

NODE_GAP, LINK_GAP, MARGIN = 11.0, 6.0, 4.0
MAX_STARTS, SLOTS_IN_ALL_STARTS = 20, 1500  # a large graph gets fewer starts
SWEEPS, STRAIGHTENING_ROUNDS = 8, 20


class Layers(NamedTuple):
    """The slots of each layer in order, and the slots that each link passes from its tail to its head."""

    rows: list[list[Hashable]]
    chains: list[list[Hashable]]
    above: Neighbours
    below: Neighbours


class Layout(NamedTuple):
    """Each node's (centre x, centre y, width, height), each link's corners from tail to head, and the whole size."""

    boxes: dict[str, tuple[float, float, float, float]]
    routes: list[list[Point]]
    size: Point

    def transposed(self) -> Layout:
        """The same drawing with its layers running from left to right."""
        boxes = {node: (y, x, height, width) for node, (x, y, width, height) in self.boxes.items()}
        return Layout(boxes, [[(y, x) for x, y in route] for route in self.routes], self.size[::-1])


def ranks(links: Sequence[Arc]) -> dict[str, int]:
    """The layers that make the links shortest in all. A link that would close a cycle points upward."""
    if not links:
        return {}
    index = {node: i for i, node in enumerate(sorted({node for link in links for node in link}))}
    children: dict[str, list[str]] = defaultdict(list)
    drops = sparse.lil_array((len(links), len(index)))
    for i, (top, bottom) in enumerate(links):
        if top in reachable([bottom], children):
            top, bottom = bottom, top
        children[top].append(bottom)
        drops[i, index[top]], drops[i, index[bottom]] = -1, 1
    # The matrix is totally unimodular, so the optimum is whole. The small extra cost lifts a node that is free to move.
    found = optimize.linprog(drops.sum(axis=0) + 1e-4, A_ub=-drops, b_ub=-np.ones(len(links)))
    return {node: round(found.x[i]) for node, i in index.items()}


def crossings(rows: list[list[Hashable]], below: Neighbours) -> int:
    """How many pairs of links cross."""
    total = 0
    for upper, lower in pairwise(rows):
        place = {slot: i for i, slot in enumerate(lower)}
        seen: list[int] = []
        for end in (end for slot in upper for end in sorted(place[other] for other in below[slot])):
            total += len(seen) - bisect_right(seen, end)
            insort(seen, end)
    return total


def _sweep(rows: list[list[Hashable]], behind: Neighbours, ahead: Neighbours) -> None:
    """Sort each layer by the mean place of its neighbours in the last, then swap slots wherever that uncrosses."""
    place = {slot: i / len(row) for row in rows for i, slot in enumerate(row)}
    for row in rows:
        row.sort(key=lambda slot: fmean([place[other] for other in behind[slot] or [slot]]))
        place.update((slot, i / len(row)) for i, slot in enumerate(row))
    for row in rows + rows[::-1]:
        for i in [*range(len(row) - 1), *range(len(row) - 3, -1, -1)]:
            left, right = row[i : i + 2]
            ends = [place[a] - place[b] for side in (behind, ahead) for a in side[left] for b in side[right]]
            if sum((gap > 0) - (gap < 0) for gap in ends) > 0:
                row[i : i + 2] = right, left
                place[left], place[right] = place[right], place[left]


def arrange(links: Sequence[Arc]) -> Layers:
    """Layers for the linked nodes, in the least tangled order found from several seeded starts."""
    rank = ranks(links)
    layer: dict[Hashable, int] = dict(rank.items())
    above: Neighbours = defaultdict(list)
    below: Neighbours = defaultdict(list)
    chains: list[list[Hashable]] = []
    for i, (tail, head) in enumerate(links):
        passed = range(rank[tail], rank[head], 1 if rank[tail] < rank[head] else -1)[1:]
        layer.update(((i, level), level) for level in passed)
        chains.append([tail, *((i, level) for level in passed), head])
        for top, bottom in pairwise(sorted(chains[-1], key=layer.__getitem__)):
            below[top].append(bottom)
            above[bottom].append(top)
    shuffler, best, fewest = random.Random(0), [], float("inf")
    for _ in range(max(1, min(MAX_STARTS, SLOTS_IN_ALL_STARTS // (len(layer) + 1)))):
        # A depth-first start keeps unconnected parts apart and draws any tree without a crossing.
        rows: list[list[Hashable]] = [[] for _ in set(layer.values())]
        stack, seen = shuffler.sample(list(layer), len(layer)), set()
        while stack:
            if (slot := stack.pop()) not in seen:
                seen.add(slot)
                rows[layer[slot]].append(slot)
                stack += shuffler.sample(above[slot] + below[slot], len(above[slot] + below[slot]))
        for turn in range(SWEEPS):
            if turn % 2:
                _sweep(rows[::-1], below, above)
            else:
                _sweep(rows, above, below)
            if (count := crossings(rows, below)) < fewest:
                best, fewest = [row.copy() for row in rows], count
        if not fewest:
            break
    return Layers(best, chains, above, below)


def _spread(layers: Layers, widths: Lengths) -> dict[Hashable, float]:
    """Each slot's x: as near its neighbours as order and spacing allow, which is an isotonic regression."""
    x: dict[Hashable, float] = {}
    packed = []
    for row in layers.rows:
        room = np.array([widths[slot] + NODE_GAP if slot in widths else LINK_GAP for slot in row])
        packed.append(room.cumsum() - room / 2 - room.sum() / 2)
        x.update(zip(row, packed[-1].tolist(), strict=True))
    downwards = list(zip(layers.rows, packed, strict=True))
    for row, tight in (downwards + downwards[::-1]) * STRAIGHTENING_ROUNDS:
        wishes, weights = [], []
        for slot in row:
            others = layers.above[slot] + layers.below[slot]
            # Within a long link the pull is strong, and stronger still once it is nearly straight.
            pulls = [
                1.0 if slot in widths or other in widths else 2 + 120 / (2 + abs(x[slot] - x[other]))
                for other in others
            ]
            weights.append(sum(pulls) + 0.02)  # and a faint pull to the middle holds unconnected parts together
            wishes.append(sum(pull * x[other] for pull, other in zip(pulls, others, strict=True)) / weights[-1])
        fitted = optimize.isotonic_regression(wishes - tight, weights=weights).x + tight
        x.update(zip(row, fitted.tolist(), strict=True))
    left = min((x[slot] - widths.get(slot, 0) / 2 for slot in x), default=0)
    return {slot: value - left + MARGIN for slot, value in x.items()}


def place(layers: Layers, sizes: Mapping[str, Point], gap: float = 24.0) -> Layout:
    """Coordinates for nodes of these (width, height), with layers at least `gap` apart. Lone nodes go last."""
    widths: dict[Hashable, float] = {node: size[0] for node, size in sizes.items()}
    heights: dict[Hashable, float] = {node: size[1] for node, size in sizes.items()}
    x = _spread(layers, widths)
    rows = layers.rows + _shelve(sorted(node for node in sizes if node not in x), widths, heights, x)
    band, bottom = _stack(rows, layers.below, x, heights, gap)
    boxes = {node: (x[node], fmean(band[node]), widths[node], band[node][1] - band[node][0]) for node in sizes}
    right = max((x[slot] + widths.get(slot, 0) / 2 for slot in x), default=0)
    return Layout(boxes, _route(layers.chains, x, band, widths), (right + MARGIN, bottom + MARGIN))


def _shelve(lone: list[str], widths: Lengths, heights: Lengths, x: dict[Hashable, float]) -> list[list[Hashable]]:
    """Rows of the nodes that have no link, as wide as the graph or about square. Their places are added to `x`."""
    rows: list[list[Hashable]] = []
    square = 1.3 * sum((widths[node] + NODE_GAP) * (heights[node] + NODE_GAP) for node in lone) ** 0.5
    limit, used = max([square, *(x[slot] + widths.get(slot, 0) / 2 for slot in x)]), float("inf")
    for node in lone:
        if used + widths[node] > limit:
            rows.append([])
            used = MARGIN
        rows[-1].append(node)
        x[node] = used + widths[node] / 2
        used = used + widths[node] + NODE_GAP
    return rows


def _stack(
    rows: list[list[Hashable]], below: Neighbours, x: Lengths, heights: Lengths, gap: float
) -> tuple[dict[Hashable, Point], float]:
    """The top and bottom of each slot's row, and the bottom of the last. Slanting links get more room."""
    band: dict[Hashable, Point] = {}
    top = bottom = MARGIN
    for row in rows:
        bottom = top + max(heights.get(slot, 0) for slot in row)
        band.update(dict.fromkeys(row, (top, bottom)))
        slants = [abs(x[slot] - x[other]) for slot in row for other in below[slot]]
        top = bottom + (min(gap + 0.13 * max(slants), 4 * gap) if slants else NODE_GAP + 3)
    return band, bottom


def _route(
    chains: list[list[Hashable]], x: Lengths, band: Mapping[Hashable, Point], widths: Lengths
) -> list[list[Point]]:
    """Each link's corners: its own port on each of its nodes, and a straight run through each layer between."""
    ends = defaultdict(list)  # the links at the top or bottom of each node, which share that side out
    for i, chain in enumerate(chains):
        for end, other in (chain[:2], chain[:-3:-1]):
            ends[end, band[other] > band[end]].append((x[other], i))
    port = {}
    for (end, lower), links in ends.items():
        step = min(11.0, 0.85 * widths[end] / len(links))
        for k, (_, i) in enumerate(sorted(links)):
            port[end, i] = (x[end] + step * (k - (len(links) - 1) / 2), band[end][lower])
    routes = []
    for i, (tail, *passed, head) in enumerate(chains):
        corners = [(x[slot], y) for slot in passed for y in sorted(band[slot], reverse=band[tail] > band[head])]
        routes.append([port[tail, i], *corners, port[head, i]])
    return routes
