"""One column's kind and rules, with the reasons in words."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bncore.data import BLANK
from bncore.io.preparation.binning import choose_cuts, equal_counts
from bncore.io.preparation.choices import Choices
from bncore.io.preparation.clocks import NO_DAY, PARTS, PERIOD, Clock, find_clock
from bncore.io.preparation.columns import FEW_NUMBERS, Column, split_values
from bncore.io.preparation.kinds import is_identifier, is_whole, why_codes
from bncore.io.preparation.rules import OTHER_STATE, Bins, DatePart, Labels, Rule, State

RARE_ROWS = 10
LONG_BEFORE = 5 * 365  # days; a date so far before another is a birth or the like, not the event
LEAST_SPAN = 60  # days, for a date to be cut into periods
MOSTLY_NUMBERS = 0.9


@dataclass
class Draft:
    """What a column becomes: its `rules`, and under each the `codes` of its distinct values."""

    column: Column
    kind: str
    rules: list[Rule]
    codes: list[np.ndarray]
    notes: list[str]

    @classmethod
    def set_aside(cls, column: Column, reason: str) -> Draft:
        return cls(column, "ignore", [], [], [reason])

    def samples(self, without: str | None = None) -> list[np.ndarray]:
        """The codes of the sample under each rule. The state `without` counts as a blank."""
        samples = []
        for rule, codes in zip(self.rules, self.codes, strict=True):
            if without in rule.code_of:
                codes = np.where(codes == rule.code_of[str(without)], BLANK, codes)
            samples.append(np.append(codes, BLANK)[self.column.sample])
        return samples

    def drop(self, rule: Rule, reason: str) -> None:
        del self.codes[self.rules.index(rule)]
        self.rules.remove(rule)
        self.notes.append(reason)


class Dates(NamedTuple):
    """A column that says when: the `times` of its distinct values, or the `problem` that keeps them from being read."""

    column: Column
    clock: Clock
    times: pd.DatetimeIndex
    problem: str = ""

    @property
    def name(self) -> str:
        return self.column.name

    @property
    def has_days(self) -> bool:
        return not self.problem and self.times.max().normalize() != NO_DAY

    def of_rows(self) -> pd.DatetimeIndex:
        return self.times.take(self.column.places, allow_fill=True, fill_value=pd.NaT)

    def days(self, places: np.ndarray) -> np.ndarray:
        """The times at these places as days since 1970, and NaN for a blank."""
        return np.append(self.times.as_unit("s").asi8 / 86_400, np.nan)[places]


def find_dates(columns: Iterable[Column], choices: Choices) -> dict[str, Dates]:
    """The columns that hold dates or times of day."""
    dates = {}
    for column in columns:
        name = column.name
        asked = name == choices.date or choices.kinds.get(name) == "date"
        if asked and name == choices.target:
            raise ValueError(f"{name!r} cannot be both the target and a date")
        if not asked and (name == choices.target or name in choices.kinds or name in choices.codes):
            continue
        if (clock := find_clock(name, column.values, choices.dayfirst, asked)) is None:
            continue
        try:
            dates[name] = Dates(column, clock, clock.read(name, column.values))
        except ValueError as error:
            if asked:
                raise
            dates[name] = Dates(column, clock, pd.DatetimeIndex([]), str(error))
    return dates


def choose_event_date(dates: dict[str, Dates], choices: Choices) -> Dates | None:
    """The date of the event itself: as asked, or else the earliest, since reports and closures come after it."""
    dated = [found for found in dates.values() if found.has_days]
    asked = [found for found in dated if found.name == choices.date]
    dated = asked or [found for found in dated if found.name in choices.kinds] or dated
    if len(dated) < 2:
        return dated[0] if dated else None
    most = max(found.column.filled for found in dated)
    dated = [found for found in dated if found.column.filled >= 0.9 * most]
    days = {found.name: np.floor(found.days(found.column.sample)) for found in dated}
    latest = max(np.nanmedian(days[found.name]) for found in dated)
    event, *later = [found for found in dated if np.nanmedian(days[found.name]) > latest - LONG_BEFORE]
    for found in later:
        lag = days[found.name] - days[event.name]
        if np.count_nonzero(lag < 0) > 10 * np.count_nonzero(lag > 0):
            event = found
    return event


def draft_date(column: Column, dates: Dates, event: Dates | None, choices: Choices) -> Draft:
    """A date becomes those of its parts that vary, and that come round more than once."""
    if dates.problem:
        return Draft.set_aside(column, dates.problem)
    if dates.has_days and event is not None and dates.name != event.name and not choices.is_kept(column.name):
        return Draft.set_aside(column, f"a second date beside {event.name}, which may be set after the event")
    met = dates.times[column.counts > 0]
    span = (met.max() - met.min()).days if len(met) else 0
    rules = []
    for name, part in PARTS.items():
        states = tuple(dict.fromkeys(part.names[number] for number in np.unique(part.number(met))))
        if span >= part.least_days and len(states) > 1:
            rules.append(DatePart(column.name, states, name, *dates.clock))
    if event is not None and dates.name == event.name and choices.periods > 1 and span >= LEAST_SPAN:
        rules.append(_periods(dates, met, column.counts[column.counts > 0], choices.periods))
    what = "a date" if dates.has_days else "a time of day"
    if dates.clock.form == "hhmm":
        what += " as HHMM"
    parts = ", ".join(rule.part for rule in rules)
    note = f"{what}, split into {parts}" if rules else f"{what}, with too few hours and days to split"
    codes = [np.maximum(rule.encode_times(dates.times), BLANK) for rule in rules]
    return Draft(column, "date", list(rules), codes, [note])


def _periods(dates: Dates, times: pd.DatetimeIndex, counts: np.ndarray, periods: int) -> DatePart:
    """Stretches of whole days with about equal rows. Later dates fall in the last, so get the latest level."""
    days, day_of = np.unique(times.to_numpy().astype("datetime64[D]"), return_inverse=True)
    starts = days[equal_counts(np.bincount(day_of, counts), periods) + 1].astype(str).tolist()
    states = (f"before {starts[0]}", *(f"from {start}" for start in starts))
    return DatePart(dates.name, states, PERIOD, dates.clock.form, dates.clock.dayfirst, tuple(starts))


def draft_values(
    column: Column, others: Sequence[Column], answers: np.ndarray | None, days: np.ndarray | None, choices: Choices
) -> Draft:
    """Any other column. `answers` are the target's codes in the learning rows, and `days` the sample's dates."""
    name = column.name
    kind = choices.kinds.get(name)
    if kind == "ignore":
        return Draft.set_aside(column, "as asked")
    if kind == "weight":
        return Draft(column, "weight", [], [], ["each row counts in proportion to it"])
    if not column.filled:
        return Draft.set_aside(column, "it is blank")
    if column.distinct == 1 and not column.blanks and not choices.is_kept(name):
        return Draft.set_aside(column, "it never varies")
    if kind == "amount":
        return _draft_amount(column, answers, choices)
    if kind == "label" or name in choices.codes or column.numbers is None or column.distinct <= FEW_NUMBERS:
        return _draft_labels(column, choices)
    if is_whole(column):
        if not choices.is_kept(name) and is_identifier(column, days):
            return Draft.set_aside(column, "it looks like an identifier")
        # Where most values are rare, as coordinates are, rows that share one are alike for another reason.
        common = np.sort(column.counts[column.counts >= _rare_rows(column)])[-choices.max_states :]
        if common.sum() >= 0.75 * column.filled and (reason := why_codes(column, others)):
            draft = _draft_labels(column, choices)
            draft.notes.insert(0, f"the numbers are codes, since {reason}")
            return draft
    return _draft_amount(column, answers, choices)


def _draft_amount(column: Column, answers: np.ndarray | None, choices: Choices) -> Draft:
    if column.numbers is None:
        numbers = pd.to_numeric(np.array(column.texts, object), errors="coerce").astype(float)
        if np.isnan(numbers).any():
            text = column.texts[np.isnan(numbers).argmax()]
            raise ValueError(f"{column.name!r} cannot be an amount, since it holds {text!r}; blank or mend such cells")
        places, values = split_values(column.name, np.append(numbers, np.nan)[column.places])
        column = Column(column.name, places, values, column.learning)
    if column.name in choices.cuts:
        cuts = choices.cuts[column.name]
    else:
        cuts = choose_cuts(column, choices.bins, answers if choices.follow_target else None)
    rule = Bins.cut_at(column.name, cuts)
    return Draft(column, "amount", [rule], [np.searchsorted(cuts, np.asarray(column.numbers))], [rule.describe()])


def _rare_rows(column: Column) -> int:
    return min(RARE_ROWS, max(2, column.filled // 100))


def _draft_labels(column: Column, choices: Choices) -> Draft:
    is_target = column.name == choices.target
    # Values with one text, as 1 and "1", are one label. The target's states cover the held-out rows too.
    number_of: dict[str, int] = {}
    label = np.array([number_of.setdefault(text, len(number_of)) for text in column.texts])
    texts = list(number_of)
    counts = np.bincount(label[column.places]) if is_target else np.bincount(label, column.counts).astype(np.int64)
    common = _commonest(counts, _rare_rows(column), choices.max_states)
    mixed = _mixture(column, choices)
    if counts[common].sum() < counts.sum() / 2:
        if not choices.is_kept(column.name):
            return Draft.set_aside(column, mixed or "it looks like an identifier, an address or free text")
        common = _commonest(counts, 1, choices.max_states)
    if choices.for_classifier:
        common = counts > 0 if is_target else _commonest(counts, 1, choices.max_states)

    values = column.values.tolist()
    originals = {text: _plain(value, text) for value, text in zip(values, column.texts, strict=True)}
    states = [originals[text] if choices.for_classifier else text for text in np.array(texts, object)[common]]
    pooled = tuple(np.array(texts, object)[(counts > 0) & ~common])
    if pooled and OTHER_STATE not in states:
        states.append(OTHER_STATE)
    rule = Labels(column.name, tuple(states), pooled, numeric=column.values.dtype.kind in "iuf")
    codes = np.where(common, common.cumsum() - 1, rule.code_of.get(OTHER_STATE, BLANK))[label]
    if len(unmet := np.flatnonzero(counts[label] == 0)):  # held-out rows are treated as any later ones will be
        found = rule.encode(column.values[unmet])
        codes[unmet] = np.where(found < 0, codes[unmet], found)

    notes = [rule.describe()]
    if pooled:
        notes[0] += f" ({counts[~common].sum() / counts.sum():.1%} of rows)"
    if mixed:
        notes.append(f"they are {mixed}")
    if alike := _look_alike(texts):
        notes.append(f"{alike[0]!r} and {alike[1]!r} look alike, but count as different")
    return Draft(column, "label", [rule], [codes], notes)


def _commonest(counts: np.ndarray, least: int, max_states: int) -> np.ndarray:
    """Which labels keep states of their own: those with `least` rows, as far as there is room."""
    common = np.zeros(len(counts), bool)
    common[np.argsort(-counts, kind="stable")[: max_states - 1]] = True
    common &= counts >= least
    met = counts > 0
    if met.sum() <= 2 or common.sum() == met.sum() - 1:
        return met  # a pool of one label would only hide its name
    return common


def _plain(value: object, text: str) -> State:
    """A label in its own type, if JSON has that. pandas stores whole numbers with blanks as floats."""
    if isinstance(value, float):
        return int(value) if value.is_integer() and abs(value) < 2**53 else value if np.isfinite(value) else text
    return value if isinstance(value, int | str) else text


def _mixture(column: Column, choices: Choices) -> str:
    if column.name in choices.codes or column.name in choices.kinds or len(column.values) <= FEW_NUMBERS:
        return ""
    if not MOSTLY_NUMBERS < column.spells_number.mean() < 1:
        return ""
    return f"numbers mixed with text such as {column.texts[column.spells_number.argmin()]!r}"


def _look_alike(texts: list[str]) -> tuple[str, str] | None:
    first_spelling: dict[str, str] = {}
    for text in texts:
        plain = unicodedata.normalize("NFKC", text).casefold().rstrip(".")
        if first_spelling.setdefault(plain, text) != text:
            return first_spelling[plain], text
    return None
