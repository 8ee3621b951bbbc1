"""A raw column as its distinct values, so that each rule runs once for a value, not once for a row."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bncore.data import BLANK, code_type
from bncore.io.table_files.labels import as_text

FEW_NUMBERS = 12  # so many distinct numbers are states as they are
SAMPLE_ROWS = 100_000  # columns are compared on at most so many rows
COARSE_BINS = 10
COARSE_LABELS = 40
# A leading zero marks a code, such as 0486, and so do more digits than a float can hold.
NUMBER = r"[+-]?((0|[1-9]\d{0,14})(\.\d*)?|\.\d+)([eE][+-]?\d+)?"


def split_values(name: str, array: Any) -> tuple[np.ndarray, pd.Index]:
    """Each row's place among the distinct values, -1 for a blank; and those values, in order."""
    if isinstance(array, pd.Categorical):
        places, values = array.codes, array.categories
        kept = np.flatnonzero(np.bincount(places + np.int32(1), minlength=len(values) + 1)[1:])
        if values.dtype.kind in "iuf":
            kept = kept[values[kept].argsort()]
    else:
        try:
            places, found = pd.factorize(array)
        except TypeError:
            raise ValueError(f"column {name!r} holds lists or other values that cannot be states") from None
        values = pd.Index(found, tupleize_cols=False).infer_objects()
        if values.inferred_type in ("mixed-integer-float", "decimal"):
            values = values.astype(float)
        kept = np.argsort(values.map(as_text)) if values.dtype == object else values.argsort()
    renumbered = np.full(len(values) + 1, BLANK, code_type(len(values)))
    renumbered[kept] = np.arange(len(kept))
    return renumbered.take(places), values.take(kept)


@dataclass
class Column:
    """A column's distinct `values`, and each row's place among them. Statistics see only the `learning` rows."""

    name: str
    places: np.ndarray
    values: pd.Index
    learning: np.ndarray | slice

    @cached_property
    def counts(self) -> np.ndarray:
        """The learning rows that hold each value."""
        return np.bincount(self.places[self.learning] + np.int32(1), minlength=len(self.values) + 1)[1:]

    @cached_property
    def filled(self) -> int:
        return int(self.counts.sum())

    @cached_property
    def distinct(self) -> int:
        return int(np.count_nonzero(self.counts))

    @cached_property
    def blanks(self) -> int:
        return len(self.places[self.learning]) - self.filled

    @cached_property
    def sample(self) -> np.ndarray:
        """The places of evenly spaced learning rows: the same rows in every column."""
        places = self.places[self.learning]
        return places[:: 1 + len(places) // SAMPLE_ROWS].astype(np.int64)

    @cached_property
    def texts(self) -> list[str]:
        return [as_text(value) for value in self.values.tolist()]

    @cached_property
    def spells_number(self) -> np.ndarray:
        """Which values are numbers, or text that spells one."""
        if self.values.dtype.kind in "iuf":
            return np.ones(len(self.values), bool)
        return np.asarray(self.values.astype("str").str.fullmatch(NUMBER), bool)

    @cached_property
    def numbers(self) -> np.ndarray | None:
        """The values as numbers, if they all are. Text in which two spell one number, as 720.1 and 720.10, is not."""
        if self.values.dtype.kind in "iuf":
            return self.values.to_numpy(float)
        if not len(self.values) or not self.spells_number.all():
            return None
        numbers = np.array(self.texts, float)
        return numbers if len(np.unique(numbers)) == len(numbers) else None

    @cached_property
    def ascending(self) -> np.ndarray:
        """The places of the numbers that the learning rows hold, from the least up."""
        assert self.numbers is not None
        met = np.flatnonzero(self.counts)
        return met[np.argsort(self.numbers[met], kind="stable")]

    @cached_property
    def coarse(self) -> np.ndarray:
        """The sample in a few groups from 1 up, with 0 for a blank: tenths of numbers, or the commonest labels."""
        groups = np.zeros(len(self.values) + 1, np.int64)
        if self.numbers is not None and self.distinct > FEW_NUMBERS:
            counts = self.counts[self.ascending]
            middles = (counts.cumsum() - counts / 2) / self.filled
            groups[self.ascending] = 1 + (middles * COARSE_BINS).astype(np.int64)
        else:
            commonest_first = np.argsort(-self.counts, kind="stable")
            groups[commonest_first] = 1 + np.minimum(np.arange(len(self.values)), COARSE_LABELS)
        return groups[self.sample]
