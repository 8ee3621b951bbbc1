"""The rules that turn a raw column into states. Each is plain data: text, numbers and tuples of them."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from bncore.data import BLANK
from bncore.io.preparation.clocks import PARTS, PERIOD, Clock
from bncore.io.table_files.labels import as_text

BLANK_STATE = "(blank)"
OTHER_STATE = "(other)"
UNSEEN = -2  # the code of a value for which a rule has no state
SHOWN_STATES = 15

State = str | int | float | bool


@dataclass(frozen=True)
class Rule:
    """How the raw `column` becomes one with these `states`. A blank is unobserved unless "(blank)" is among them."""

    kind: ClassVar[str]
    column: str
    states: tuple[State, ...]

    @property
    def name(self) -> str:
        """The name of the prepared column."""
        return self.column

    @cached_property
    def code_of(self) -> dict[str, int]:
        """The place of each state, by its text."""
        return {as_text(state): code for code, state in enumerate(self.states)}

    @cached_property
    def dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(list(self.states))

    @property
    def blank_code(self) -> int:
        return self.code_of.get(BLANK_STATE, BLANK)

    def encode(self, values: pd.Index) -> np.ndarray:
        """The code of each of these raw values, none of which is blank; UNSEEN where there is none."""
        raise NotImplementedError

    def describe(self) -> str:
        """What the rule does, in words."""
        raise NotImplementedError

    def shown_states(self) -> str:
        shown = ", ".join(map(repr, self.states[:SHOWN_STATES]))
        return shown + ", ..." if len(self.states) > SHOWN_STATES else shown


@dataclass(frozen=True)
class Labels(Rule):
    """Each label is a state, but for the `pooled` ones, which are "(other)"."""

    kind: ClassVar[str] = "label"
    pooled: tuple[str, ...] = ()
    numeric: bool = False  # whether the labels were numbers in training, so that the text "4.0" means 4

    @cached_property
    def _known(self) -> dict[str, int]:
        return dict.fromkeys(self.pooled, self.code_of.get(OTHER_STATE, UNSEEN)) | self.code_of

    @cached_property
    def _spellings(self) -> dict[str | float, list[str]]:
        """The known labels, by their text without case or padding, and by the number that they spell."""
        spellings: dict[str | float, list[str]] = defaultdict(list)
        for text in self._known:
            spellings[text.strip().casefold()].append(text)
            if (number := _number_in(text)) is not None:
                spellings[number].append(text)
        return dict(spellings)

    def encode(self, values: pd.Index) -> np.ndarray:
        return np.array([self._code(value) for value in values.tolist()], np.int64)

    def _code(self, value: Any) -> int:
        # One file's reader may take 0486 for text and the next one's for 486; so too with TRUE.
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        text = as_text(value)
        if text in self._known and (self.numeric or not is_number):
            return self._known[text]
        number = _number_in(text) if is_number or self.numeric else None
        alike = self._spellings.get(text.strip().casefold() if number is None else number, [])
        if len(alike) == 1:
            return self._known[alike[0]]
        if alike and is_number:
            if text in self._known and (not isinstance(value, float) or value in self.states):
                return self._known[text]
            raise ValueError(
                f"the number {value!r} in column {self.column!r} could be any of the labels {alike}; give the column "
                f"as text, as read_table does with codes=[{self.column!r}]"
            )
        return self._known.get(text, UNSEEN)

    def describe(self) -> str:
        named = len(self.code_of.keys() - {BLANK_STATE, OTHER_STATE})
        described = f"{named:,} labels" if named != 1 else "1 label"
        if self.pooled:
            described += f", and {len(self.pooled):,} rare ones pooled as {OTHER_STATE}"
        return described


def _number_in(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None


@dataclass(frozen=True)
class Bins(Rule):
    """Amounts, cut into bins. An amount that equals one of the `cuts` is in the bin below it."""

    kind: ClassVar[str] = "amount"
    cuts: tuple[float, ...] = ()

    @classmethod
    def cut_at(cls, column: str, cuts: list[float]) -> Bins:
        if not cuts:
            return cls(column, ("any",), ())
        shown = [as_text(cut) for cut in cuts]
        states = (f"up to {shown[0]}", *(f"over {a} to {b}" for a, b in pairwise(shown)), f"over {shown[-1]}")
        return cls(column, states, tuple(cuts))

    def encode(self, values: pd.Index) -> np.ndarray:
        if values.dtype.kind in "iuf":
            return np.searchsorted(self.cuts, values.to_numpy(float))
        texts = [as_text(value) for value in values.tolist()]
        amounts = pd.to_numeric(np.array(texts, object), errors="coerce").astype(float)
        codes = np.searchsorted(self.cuts, amounts)
        for place in np.flatnonzero(np.isnan(amounts)):
            if texts[place] not in self.code_of:
                raise ValueError(
                    f"{self.column!r} takes a number or one of {self.shown_states()}, not {texts[place]!r}"
                )
            codes[place] = self.code_of[texts[place]]
        return codes

    def describe(self) -> str:
        return f"{len(self.cuts) + 1} bins, cut at {', '.join(map(as_text, self.cuts))}" if self.cuts else "1 bin"


@dataclass(frozen=True)
class DatePart(Rule):
    """The part of day, weekday, season or period of a date. `form` and `dayfirst` are those of its Clock.

    `starts` are the first days of the periods after the first. The last period has no end.
    """

    kind: ClassVar[str] = "date"
    part: str = "weekday"
    form: str = "text"
    dayfirst: bool | None = None
    starts: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.column} {self.part}"

    @property
    def clock(self) -> Clock:
        return Clock(self.form, self.dayfirst)

    def encode(self, values: pd.Index) -> np.ndarray:
        return self.encode_times(self.clock.read(self.column, values))

    def encode_times(self, times: pd.DatetimeIndex) -> np.ndarray:
        if self.part == PERIOD:
            return np.searchsorted(np.array(self.starts, "datetime64[D]"), times.to_numpy(), "right")
        part = PARTS[self.part]
        return np.array([self.code_of.get(name, UNSEEN) for name in part.names])[part.number(times)]

    def describe(self) -> str:
        return f"the {self.part} of {self.column}"


RULES: dict[str, type[Rule]] = {rule.kind: rule for rule in (Labels, Bins, DatePart)}
