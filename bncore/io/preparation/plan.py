"""A preparation: the rules for a whole table, which go with a network and turn raw rows and evidence into states."""

import logging
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bncore._runtime.checks import check_choice
from bncore.data import BLANK, code_type
from bncore.io.preparation.clocks import FORMS, PARTS, PERIOD
from bncore.io.preparation.columns import split_values
from bncore.io.preparation.rules import BLANK_STATE, OTHER_STATE, RULES, UNSEEN, Bins, DatePart, Labels, Rule
from bncore.io.table_files.labels import as_text
from bncore.io.table_files.sheet import fold

log = logging.getLogger("bncore")


@dataclass(frozen=True, repr=False)
class Preparation:
    """A rule for each prepared column, the `target` if there is one, and the raw columns that were `set_aside`.

    Values that are states already pass through unchanged. A label that training never met becomes "(other)" if its
    column has that state, and is otherwise unobserved.
    """

    rules: tuple[Rule, ...]
    target: str | None = None
    set_aside: tuple[str, ...] = ()

    def __repr__(self) -> str:
        lines = []
        for rule in self.rules:
            blanks = "" if rule.blank_code == BLANK else f"; a blank is the state {BLANK_STATE}"
            role = "target" if rule.name == self.target else rule.kind
            lines.append(f"  {rule.name} ({role}): {rule.describe()}{blanks}")
        if self.set_aside:
            lines.append(f"  set aside: {', '.join(self.set_aside)}")
        return "\n".join([f"Preparation of {len(self.rules)} columns", *lines])

    @cached_property
    def rule_of(self) -> dict[str, Rule]:
        """Each prepared column's rule."""
        return {rule.name: rule for rule in self.rules}

    @property
    def kinds(self) -> dict[str, str]:
        """The kind of each raw column, as `prepare` takes them."""
        return {rule.column: rule.kind for rule in self.rules} | dict.fromkeys(self.set_aside, "ignore")

    @property
    def cuts(self) -> dict[str, list[float]]:
        """Where each amount is cut."""
        return {rule.column: list(rule.cuts) for rule in self.rules if isinstance(rule, Bins)}

    @property
    def pools(self) -> dict[str, list[str]]:
        """The labels that each column pools as "(other)"."""
        return {rule.column: list(rule.pooled) for rule in self.rules if isinstance(rule, Labels) and rule.pooled}

    def select(self, names: Iterable[str]) -> Preparation:
        """The preparation for a network that has only these of the prepared columns."""
        names = set(names)
        rules = tuple(rule for rule in self.rules if rule.name in names)
        used = {rule.column for rule in rules}
        dropped = [rule.name if rule.column in used else rule.column for rule in self.rules if rule.name not in names]
        return replace(self, rules=rules, set_aside=tuple(dict.fromkeys([*self.set_aside, *dropped])))

    def match(self, given: Iterable[Any]) -> dict[str, Any]:
        """Which of the `given` names stands for each column that is known here, whatever its case and spaces."""
        given = list(given)
        texts = [str(name) for name in given]
        known = dict.fromkeys([*(rule.column for rule in self.rules), *self.rule_of, *self.set_aside])
        for text, count in Counter(texts).items():
            if count > 1 and text in known:
                raise ValueError(f"column {text!r} appears more than once")
        found = {text: name for text, name in zip(texts, given, strict=True) if text in known}
        if len(found) == len(given):
            return found
        strangers: dict[str, list[Any]] = {}
        for text, name in zip(texts, given, strict=True):
            if text not in known:
                strangers.setdefault(fold(text), []).append(name)
        absent = [name for name in known if name not in found]
        rivals = Counter(map(fold, absent))
        for name in absent:
            alike = strangers.get(fold(name), [])
            if alike and (len(alike) > 1 or rivals[fold(name)] > 1) and name not in self.set_aside:
                raise ValueError(f"it is unclear which of {alike} is the column {name!r}; give it that exact name")
            if alike:
                found[name] = alike[0]
        return found

    def apply_to_cases(self, frame: pd.DataFrame, unknown: str = "other") -> pd.DataFrame:
        """The frame with its raw columns prepared. Those that were set aside go, and any others stay as they are.

        With `unknown="error"`, a label that training never met is refused.
        """
        check_choice("value of unknown", unknown, ("other", "error"))
        found = self.match(frame.columns.tolist())
        columns: dict[Any, Any] = {}
        times: dict[str, tuple[np.ndarray, pd.Index]] = {}  # a date is read once for all its parts
        for rule in self.rules:
            if rule.name in found:
                columns[rule.name] = self._states(_for_own_column(rule), frame[found[rule.name]].array, unknown)
            elif rule.column in found and isinstance(rule, DatePart):
                if rule.column not in times:
                    places, values = split_values(rule.column, frame[found[rule.column]].array)
                    times[rule.column] = places, rule.clock.read(rule.column, values)
                places, values = times[rule.column]
                columns[rule.name] = as_categorical(rule, np.maximum(rule.encode_times(values), BLANK), places)
        used = set(found.values())
        if not columns and used:
            return frame  # so that a network can say that none of its nodes is here
        prepared = pd.DataFrame(columns, frame.index, copy=False)
        others = [name not in used for name in frame.columns.tolist()]
        return pd.concat([prepared, frame.loc[:, others]], axis=1) if any(others) else prepared

    def _states(self, rule: Rule, array: Any, unknown: str) -> pd.Categorical:
        has_the_states = isinstance(array, pd.Categorical) and array.categories.equals(rule.dtype.categories)
        if has_the_states and rule.blank_code != BLANK:
            return array  # prepared already, so its blanks are labels never seen, and stay unobserved
        places, values = split_values(rule.name, array)
        return as_categorical(rule, self._encode(rule, values, unknown), places)

    def _encode(self, rule: Rule, values: pd.Index, unknown: str) -> np.ndarray:
        codes = rule.encode(values)
        unseen = np.flatnonzero(codes == UNSEEN)
        if not len(unseen):
            return codes
        value = values[unseen[:1]].tolist()[0]
        if unknown == "error":
            states = rule.shown_states()
            raise ValueError(f"a case gives {rule.name!r} the value {value!r}, which is none of its states ({states})")
        codes[unseen] = rule.code_of.get(OTHER_STATE, BLANK)
        if len(unseen) == len(values):  # a few new labels are to be expected, but this may be a slip
            taken = OTHER_STATE if OTHER_STATE in rule.code_of else "unobserved"
            log.warning(f"training never met {value!r}, or any value given for {rule.name!r}; it counts as {taken}")
        return codes

    def apply_to_evidence(self, evidence: Mapping[str, Any], unknown: str = "other") -> dict[str, Any]:
        """The evidence with raw values as states: an age of 37 becomes its bin, and a date its parts."""
        found = self.match(evidence)
        states = {name: value for name, value in evidence.items() if name not in found.values()}
        for rule in self.rules:
            if rule.name in found:
                state = self._finding(_for_own_column(rule), evidence[found[rule.name]], unknown)
            elif rule.column in found:
                state = self._finding(rule, evidence[found[rule.column]], unknown)
            else:
                continue
            if state is not None:
                states[rule.name] = state
        return states

    def _finding(self, rule: Rule, value: Any, unknown: str) -> Any:
        """One value, a set of them or a likelihood for each, as states. None if nothing is observed."""
        if isinstance(value, Mapping | pd.Series):
            likelihoods: dict[Any, Any] = {}
            for raw, likelihood in value.items():
                state = self._listed_state(rule, raw)
                if likelihoods.setdefault(state, likelihood) != likelihood:
                    raise ValueError(f"the evidence gives the state {state!r} of {rule.name!r} two likelihoods")
            return likelihoods
        if isinstance(value, set | frozenset | list):
            return {self._listed_state(rule, raw) for raw in value}
        if pd.isna(value) is True:
            code = rule.blank_code
        else:
            code = self._encode(rule, pd.Index([value], tupleize_cols=False), unknown)[0]
        return None if code == BLANK else rule.states[code]

    def _listed_state(self, rule: Rule, value: Any) -> Any:
        """Among several values, one that has no state cannot be passed over: that would change what the others say."""
        state = self._finding(rule, value, "other" if OTHER_STATE in rule.code_of else "error")
        if state is None:
            raise ValueError(f"the evidence lists a blank among the values of {rule.name!r}")
        return state

    def to_dict(self) -> dict[str, Any]:
        """The preparation as JSON holds it; docs/format.md has the fields."""
        rules = [{"kind": rule.kind, **asdict(rule)} for rule in self.rules]
        return {"target": self.target, "set_aside": self.set_aside, "rules": rules}

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> Preparation:
        """The reverse of `to_dict`."""
        rules = []
        for entry in saved["rules"]:
            fields: Any = {key: tuple(value) if isinstance(value, list) else value for key, value in entry.items()}
            rules.append(RULES[fields.pop("kind")](**fields))
            if not _is_sound(rules[-1]):
                raise ValueError(f"the preparation of {entry['column']!r} does not follow the format")
        return cls(tuple(rules), saved["target"], tuple(map(str, saved["set_aside"])))


def as_categorical(rule: Rule, codes: np.ndarray, places: np.ndarray) -> pd.Categorical:
    """The prepared column, from the `codes` of the distinct values and each row's place among them."""
    narrow = np.append(codes, rule.blank_code).astype(code_type(len(rule.states)))
    return pd.Categorical.from_codes(narrow.take(places), dtype=rule.dtype, validate=False)


def _for_own_column(rule: Rule) -> Rule:
    """The rule for a column that has the prepared name. For a part of a date, such a column holds its states."""
    return Labels(rule.name, rule.states) if isinstance(rule, DatePart) else rule


def _is_sound(rule: Rule) -> bool:
    if not isinstance(rule.column, str) or len(set(map(as_text, rule.states))) < len(rule.states):
        return False
    if isinstance(rule, Bins):
        are_numbers = isinstance(rule.cuts, tuple) and all(isinstance(cut, float | int) for cut in rule.cuts)
        return are_numbers and list(rule.cuts) == sorted(set(rule.cuts)) and len(rule.states) > len(rule.cuts)
    if isinstance(rule, DatePart):
        is_period = rule.part == PERIOD and len(np.array(rule.starts, "datetime64[D]")) < len(rule.states)
        return (is_period or rule.part in PARTS) and rule.form in FORMS
    return isinstance(rule, Labels) and all(isinstance(label, str) for label in rule.pooled)
