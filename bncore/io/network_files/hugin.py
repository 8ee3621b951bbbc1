"""Hugin's NET language, for discrete chance nodes."""

import re
from itertools import pairwise

import numpy as np

from bncore.io.network_files.blocks import Block, excerpt, located, plain_text, split_blocks, words
from bncore.io.network_files.declared_nodes import Node, by_name, join, numbers, positions, spelled_rows
from bncore.io.network_files.spelling import Alphabet, matcher

KEYWORDS = "net node potential data class discrete continuous decision utility function instance temporal"
LABEL_WORD = r"[A-Za-z0-9_<>=+*/.,:'&!?#$@\[\]-]+"
ALPHABET = Alphabet(matcher(r"[A-Za-z_][A-Za-z0-9_]*", KEYWORDS), matcher(f"{LABEL_WORD}(?: {LABEL_WORD})*"))

COMMENT = r"%[^\n]*"
FAMILY = re.compile(r"\s*\(([^()|]+)\|?([^()|]*)\)\s*")
WITHOUT_BRACKETS = str.maketrans("()", "  ")


def parse(content: bytes, encoding: str) -> list[Node]:
    """The nodes of a file."""
    text = plain_text(content, encoding, COMMENT)
    states = []
    tables = []
    for block in split_blocks(text):
        with located(text, block):
            head = [block.keyword, *words(block.head)]
            if head[:-1] in (["node"], ["discrete", "node"]):
                states.append((head[-1], _states(head[-1], block)))
            elif block.keyword == "potential":
                tables.append(_potential(block))
            elif head != ["net"]:
                raise ValueError(f"{' '.join(head)[:60]!r} is not a discrete chance node or its potential")
    return join(by_name(states, "the node"), by_name(tables, "the potential of"))


def _attributes(name: str, block: Block) -> dict[str, str]:
    pairs = []
    for statement in filter(str.strip, block.body.split(";")):
        attribute, equals, value = statement.partition("=")
        if not equals or not attribute.strip().isidentifier():
            raise ValueError(f"{excerpt(statement)}, in the block of {name!r}, is not of the form 'name = value;'")
        pairs.append((attribute.strip(), value))
    return by_name(pairs, f"for {name!r}, the attribute")


def _states(name: str, block: Block) -> list[str]:
    attributes = _attributes(name, block)
    labels = words(attributes.get("states", "").translate(WITHOUT_BRACKETS))
    values = words(attributes.get("state_values", "").translate(WITHOUT_BRACKETS))
    if not labels:
        raise ValueError(f"the node {name!r} lists no states")
    if any(labels) or not values:
        return labels
    # A numbered node leaves its labels empty, and so does an interval node, whose values are the intervals' ends.
    return values if len(values) == len(labels) else [f"{low} to {high}" for low, high in pairwise(values)]


def _potential(block: Block) -> tuple[str, tuple[list[str], np.ndarray]]:
    """A node's name, with its parents and cells."""
    family = FAMILY.fullmatch(block.head)
    if not family or len(words(family[1])) != 1:
        raise ValueError(f"{excerpt(block.head)} is not a node and its parents, such as ( C | A B )")
    (name,) = words(family[1])
    data = _attributes(name, block).get("data")
    if data is None:
        raise ValueError(f"the potential of {name!r} has no data")
    if data.count("(") != data.count(")"):
        raise ValueError(f"the brackets in the potential of {name!r} do not match")
    return name, (words(family[2]), numbers(name, data.translate(WITHOUT_BRACKETS).split()))


def compose(nodes: list[Node], comments: list[str]) -> str:
    """The text of a file, laid out line by line as bnlearn's reader needs it."""
    sizes = {node.name: len(node.states) for node in nodes}
    places = positions(nodes)
    bottom = max(down for _, down in places.values())
    lines = ["net", "{", "}", *(f"% {comment}" for comment in comments)]
    for node in nodes:
        across, down = places[node.name]
        labels = " ".join(f'"{label}"' for label in node.states)
        position = f"  position = ( {across} {bottom - down} );"  # Hugin measures upwards
        lines += [f"node {node.name}", "{", f"  states = ( {labels} );", position, "}"]
    for node in nodes:
        groups = [f"({row})" for row in spelled_rows(node)]
        for parent in reversed(node.parents):
            size = sizes[parent]
            groups = ["(" + "\n    ".join(groups[start : start + size]) + ")" for start in range(0, len(groups), size)]
        family = f"{node.name} | {' '.join(node.parents)}" if node.parents else node.name
        lines += [f"potential ( {family} )", "{", f"  data = {groups[0]};", "}"]
    return "\n".join(lines) + "\n"
