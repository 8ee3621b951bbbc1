"""Evidence and tables of cases, in a network's own state codes."""

import re
import sys
from collections.abc import Callable, Mapping
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd

from bncore._runtime.checks import check_between, check_choice, check_known
from bncore._runtime.frames import column_arrays, labels_of
from bncore.data import BLANK, Data, Table, renumber
from bncore.inference.changes import WEIGH
from bncore.inference.model import TOLERANCE

UNKNOWN = -2  # a value that is no state
DOUBTFUL = -3  # and one that is so like a state that it must not be passed over
SHOWN_STATES = 12
MAX_SEARCHED_STATES = 100_000  # for the nearest spellings, which take about a second among so many
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?")
SOFT = (dict, set, frozenset, Mapping, pd.Series)
NOT_GIVEN = -1.0
LARGEST = sys.float_info.max


class _ByNode(dict[str, Any]):
    """What is made of each node's states, on first use; and only once for the many nodes that share theirs."""

    def __init__(self, states: Mapping[str, pd.Index], make: Callable[[str], Any]) -> None:
        self._states, self._make = states, make
        self._made: dict[int, Any] = {}

    def __missing__(self, node: str) -> Any:
        key = id(self._states[node])
        if key not in self._made:
            self._made[key] = self._make(node)
        made = self[node] = self._made[key]
        return made


class Codebook:
    """Turns labels into codes. `number` gives each node's row in the result.

    A file keeps only spellings, so a value also finds the one state that it would be after a trip through a CSV file:
    True finds "TRUE", and 486 finds "0486".
    """

    def __init__(self, states: Mapping[str, pd.Index], number: Mapping[str, int]) -> None:
        self.states = states
        self.number = number
        self._blank_case = np.full((len(number), 1), BLANK, np.int32)
        labels = _ByNode(states, lambda node: labels_of(states[node]))
        self._codes = _ByNode(states, lambda node: {label: code for code, label in enumerate(labels[node])})
        self._readings = _ByNode(states, lambda node: _by_reading(labels[node]))
        # Each takes a node. They give its labels as plain Python values, and the code of each.
        self.labels: Callable[[str], list[Any]] = labels.__getitem__
        self.codes: Callable[[str], dict[Any, int]] = self._codes.__getitem__

    def code(self, node: str, label: Any, where: str = "the evidence") -> int:
        """The code of one label, which must be a state."""
        code = self._find(node, label)
        if code < 0:
            raise ValueError(f"{where} gives {self._not_a_state(node, label)}")
        return code

    def _find(self, node: str, label: Any) -> int:
        """The code of a label, or UNKNOWN, or DOUBTFUL."""
        codes = self.codes(node)
        try:
            if label in codes:
                return codes[label]
        except TypeError:  # it cannot be hashed
            return UNKNOWN
        alike = self._alike(node, label)
        if len(alike) != 1:
            return DOUBTFUL if alike else UNKNOWN
        if not (isinstance(label, str) and isinstance(alike[0], str)) or _reading(label) in ("true", "false"):
            return codes[alike[0]]
        return DOUBTFUL  # text that is spelt otherwise may be another label: 720.1 and 720.10 are two laws

    def _alike(self, node: str, label: Any) -> list[Any]:
        return self._readings[node].get(_reading(label), [])

    def _not_a_state(self, node: str, label: Any) -> str:
        labels = self.labels(node)
        shown = [*map(repr, labels[:SHOWN_STATES]), *(["..."] if len(labels) > SHOWN_STATES else [])]
        problem = f"{node!r} the value {label!r}, which is not one of its states ({', '.join(shown)})"
        if isinstance(label, list | np.ndarray):
            return f"{problem}; give a set for one of several states, or a dict of each state's likelihood"
        near = self._alike(node, label)
        if not near and isinstance(label, str) and len(labels) <= MAX_SEARCHED_STATES:
            spellings = {str(state).casefold(): state for state in labels}
            near = [spellings[spelling] for spelling in get_close_matches(label.casefold(), spellings)]
        return f"{problem}; did you mean {' or '.join(map(repr, near))}?" if near else problem

    def encode_one(self, evidence: Mapping[str, Any], changes: list[float] | None = None) -> np.ndarray:
        """A single column of codes. Evidence is always a label, never a position.

        A node that is given a set of states, or a likelihood for each, stays blank and is added to the `changes`.
        """
        case, number, codes = self._blank_case.copy(), self.number, self._codes
        for name, label in evidence.items():
            try:
                if type(label) is dict and changes is not None:  # spares the time of an exception
                    changes += WEIGH, number[name], *self.likelihood(name, label)
                else:
                    case[number[name], 0] = codes[name][label]
            except KeyError, TypeError:
                node = str(name)
                if node not in number:
                    check_known([node], number, "the evidence")
                if changes is not None and isinstance(label, SOFT):
                    changes += WEIGH, number[node], *self.likelihood(node, label)
                elif pd.isna(label) is not True:
                    case[number[node], 0] = self.code(node, label)
        return case

    def likelihood(self, node: str, given: Any, where: str = "the evidence") -> list[float]:
        """A number for each state, from a set of states or from {state: number}."""
        codes = self.codes(node)
        if isinstance(given, (set, frozenset)):
            numbers = [0.0] * len(codes)
            for label in given:
                numbers[codes[label] if label in codes else self.code(node, label, where)] = 1.0
        else:
            numbers = [NOT_GIVEN] * len(codes)
            for label, number in given.items():
                if type(number) is not float or not 0 <= number <= LARGEST:
                    number = check_between(f"in {where}, the number for {node!r} = {label!r}", number, 0, LARGEST)
                numbers[codes[label] if label in codes else self.code(node, label, where)] = number
            if NOT_GIVEN in numbers:
                missing = self.labels(node)[numbers.index(NOT_GIVEN)]
                raise ValueError(
                    f"{where} gives no number for {node!r} = {missing!r}; every state needs one, if only 0"
                )
        if not any(numbers):
            raise ValueError(f"{where} rules out every state of {node!r}")
        return numbers

    def distribution(self, node: str, given: Any, where: str) -> list[float]:
        """A probability for each state, from one state or from {state: probability}."""
        if isinstance(given, (set, frozenset, list)):
            raise ValueError(f"{where} must give {node!r} one state, or a probability for each; not {given!r}")
        if isinstance(given, str) or not isinstance(given, SOFT):
            chances = [0.0] * len(self.codes(node))
            chances[self.code(node, given, where)] = 1.0
            return chances
        chances = self.likelihood(node, given, where)
        total = sum(chances)
        if abs(total - 1) > TOLERANCE:
            raise ValueError(f"the probabilities that {where} gives {node!r} sum to {total:g}, not 1")
        return [chance / total for chance in chances]

    def encode(self, cases: Table, unknown: str) -> np.ndarray:
        """Codes with a row for each node and a column for each case. A node with no column is blank throughout."""
        columns = self.recode(cases, unknown)
        states = np.empty((len(self.number), len(cases)), np.int32)
        for node, row in self.number.items():
            states[row] = columns.get(node, BLANK)
        return states

    def recode(self, cases: Table, unknown: str) -> dict[str, np.ndarray]:
        """The codes of each node that has a column, copied only where the column numbers its labels differently."""
        check_choice("value of unknown", unknown, ("error", "blank"))
        columns = self._columns(cases).items()
        return {node: self._recode(node, codes, labels, unknown) for node, (codes, labels) in columns}

    def _recode(self, node: str, codes: np.ndarray, labels: Any, unknown: str) -> np.ndarray:
        if labels is self.states[node]:
            return codes
        known, listed = self.codes(node), labels.tolist()
        places = [known[label] if label in known else self._find(node, label) for label in listed]
        if places == list(range(len(places))):
            return codes
        if unknown == "blank":
            present = set(listed)
            for i in np.flatnonzero(np.less(places, 0)):
                # Beside the very state that it is like, text is plainly a label of its own.
                is_new = isinstance(listed[i], str) and present.issuperset(self._alike(node, listed[i]))
                if places[i] == UNKNOWN or is_new:
                    places[i] = BLANK
        recoded = renumber(codes, np.array(places, np.int64), len(known))
        if min(places) < BLANK and recoded.min(initial=0) < BLANK:
            row = recoded.argmin()
            problem = f"a case gives column {self._not_a_state(node, listed[codes[row]])}"
            if recoded[row] == DOUBTFUL:
                raise ValueError(f"{problem} Spell it as the state is spelt; read a file's codes with dtype=str")
            raise ValueError(
                f'{problem}{"" if problem.endswith("?") else "."} If it really is a new value, pass unknown="blank" to '
                "treat it as unobserved, or declare the state before fitting, with bncore.Data(frame, states)"
            )
        return recoded

    def _columns(self, cases: Table) -> dict[str, tuple[np.ndarray, Any]]:
        """The codes and labels of each column that is a node. Others, such as identifiers, are passed over."""
        if isinstance(cases, Data):
            self._check_names(list(cases.names))
            return {n: (cases.codes[i], cases.states[i]) for n, i in cases.position.items() if n in self.number}
        if not isinstance(cases, pd.DataFrame):
            raise ValueError(f"the cases must be a pandas DataFrame or a bncore Data, not {type(cases).__name__}")
        names = [str(name) for name in labels_of(cases.columns)]
        self._check_names(names)
        columns = {}
        for name, values in zip(names, column_arrays(cases), strict=True):
            if name in columns:
                raise ValueError(f"column {name!r} appears more than once")
            if name in self.number:
                columns[name] = split_column(name, values)
        return columns

    def _check_names(self, names: list[str]) -> None:
        """A column that was surely meant as evidence must not be passed over."""
        strangers = [name for name in names if name not in self.number]
        if not strangers:
            return
        absent = {_folded(node) for node in self.number.keys() - set(names)}
        suspects = strangers if len(strangers) == len(names) else [n for n in strangers if _folded(n) in absent]
        check_known(suspects, self.number, "the table of cases")


def _reading(label: Any) -> Any:
    """What is left of a label once it has been written to a file and read back, whatever its case and padding."""
    text = str(label).strip().casefold().removesuffix(" 00:00:00")
    return Decimal(text) if NUMBER.fullmatch(text) else text


def _by_reading(labels: list[Any]) -> dict[Any, list[Any]]:
    readings: dict[Any, list[Any]] = {}
    for label in labels:
        readings.setdefault(_reading(label), []).append(label)
    return readings


def _folded(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def split_column(name: str, values: Any) -> tuple[np.ndarray, Any]:
    """A column's codes and the labels that they stand for."""
    if isinstance(values, pd.Categorical):
        return values.codes, values.dtype.categories
    if values.dtype == bool:
        return np.asarray(values).view(np.int8), np.array([False, True])
    try:
        return pd.factorize(values)
    except TypeError as error:
        raise ValueError(f"column {name!r} holds values that cannot be states: {error}") from error
