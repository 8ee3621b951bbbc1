"""What the user said about each column, checked, and put under the columns' own names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bncore._runtime.checks import check_choice
from bncore.io.table_files.sheet import find_column

KINDS = ("amount", "label", "date", "weight", "ignore")
BLANK_POLICIES = ("state", "unobserved")


@dataclass
class Choices:
    """The arguments of `prepare`, and the few ways in which a classifier's preparation differs."""

    target: str | None = None
    date: str | None = None
    dayfirst: bool | None = None
    kinds: dict[str, str] = field(default_factory=dict)
    cuts: dict[str, list[float]] = field(default_factory=dict)
    blanks: dict[str, str] = field(default_factory=dict)
    keep: set[str] = field(default_factory=set)
    codes: set[str] = field(default_factory=set)
    bins: int = 5
    max_states: int = 300
    periods: int = 1
    held_out: float = 0.0
    seed: int = 0
    for_classifier: bool = False  # labels keep their types and are not pooled, and any column may restate the target
    follow_target: bool = True

    def is_kept(self, name: str) -> bool:
        """Whether the user has vouched for this column, so that it is not set aside."""
        return name in self.keep or name in self.kinds


def find_one(name: Any, names: Sequence[str]) -> str | None:
    """The column that `name` means, if it is not None. A name may be a whole number, 0 included."""
    return None if name is None else find_column(str(name), names)


def find_all(given: Any, names: Sequence[str]) -> set[str]:
    """The columns that one name or several mean."""
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return {find_column(str(name), names) for name in listed if name is not None}


def by_column(option: str, given: Any, names: Sequence[str], example: str) -> dict[str, Any]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f'{option} must map columns to values, as in {{"{names[0]}": {example}}}, not {given!r}')
    return {find_column(str(name), names): value for name, value in given.items()}


def column_choices(names: Sequence[str], kinds: Any, cuts: Any, blanks: Any) -> dict[str, Any]:
    """The `kinds`, `cuts` and `blanks` of Choices. A column that has cuts is an amount."""
    kinds = by_column("kinds", kinds, names, '"label"')
    cuts = {name: _checked_cuts(name, at) for name, at in by_column("cuts", cuts, names, "[25, 30]").items()}
    blanks = dict.fromkeys(names, blanks) if isinstance(blanks, str) else by_column("blanks", blanks, names, '"state"')
    for kind in kinds.values():
        check_choice("kind", kind, KINDS)
    for policy in blanks.values():
        check_choice("meaning of blanks", policy, BLANK_POLICIES)
    for name in cuts:
        if kinds.setdefault(name, "amount") != "amount":
            raise ValueError(f"{name!r} has cuts, so it cannot be of the kind {kinds[name]!r}")
    if len(weights := [name for name, kind in kinds.items() if kind == "weight"]) > 1:
        raise ValueError(f'only one column can be the weight, not {weights}; make the others "ignore"')
    return {"kinds": kinds, "cuts": cuts, "blanks": blanks}


def _checked_cuts(name: str, given: Any) -> list[float]:
    try:
        cuts = np.array(given, float)
    except ValueError, TypeError:
        cuts = np.array(np.nan)
    if cuts.ndim != 1 or not len(cuts) or not np.isfinite(cuts).all() or (np.diff(cuts) <= 0).any():
        raise ValueError(f"the cuts of {name!r} must be a list of rising numbers, as in [25, 30], not {given!r}")
    return cuts.tolist()
