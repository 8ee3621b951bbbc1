"""Checks on what a user passes. Each error names the option and says what it may be."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np


def check_known(names: Iterable[str], known: Iterable[str], where: str) -> None:
    """Refuse a name that is not among `known`, and suggest the nearest."""
    known = set(known)
    for name in names:
        if name not in known:
            from difflib import get_close_matches

            by_folded = {str(other).casefold(): other for other in sorted(known)}
            near = get_close_matches(str(name).casefold(), by_folded, n=1)
            hint = f"; did you mean {by_folded[near[0]]!r}?" if near else ""
            raise ValueError(f"{where} names {name!r}, which is not a known variable{hint}")


def check_count(name: str, value: Any, least: int = 1) -> int:
    """`value` if it is a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)) or value < least:
        raise ValueError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def check_positive(name: str, value: Any, most: float = math.inf) -> float:
    """`value` if it is a number above 0, and at `most` that."""
    if not _is_number(value) or not 0 < value <= most:
        limit = "" if most == math.inf else f" and at most {most:,.10g}"
        raise ValueError(f"{name} must be a number above 0{limit}, not {value!r}")
    return float(value)


def check_between(name: str, value: Any, low: float, high: float) -> float:
    """`value` if it is a number from `low` to `high`."""
    if not _is_number(value) or not low <= value <= high:
        raise ValueError(f"{name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """`value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return value


def _is_number(value: Any) -> bool:
    return isinstance(value, (int, float, np.integer, np.floating)) and not isinstance(value, bool)
