"""Columns that say when: how one is recognised and read, and the parts into which it is split."""

from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bncore.io.table_files.labels import as_text
from bncore.io.table_files.times import PART_OF_HOUR, day_comes_first, to_times

NO_DAY = pd.Timestamp("1900-01-01")  # a time of day alone falls on this day
SERIAL_EPOCH = "1899-12-30"
SERIAL_DAYS = (18_264, 73_051)  # 1950 to 2100, as a spreadsheet counts days
COMPACT_DAYS = (19_000_101, 21_001_231)  # as YYYYMMDD
PERIOD = "period"
FORMS = ("text", "serial", "hhmm")
ENOUGH_TO_TELL = 20  # so many distinct numbers are not all valid times or days by chance


class Part(NamedTuple):
    """A time's `number` is its place in `names`. The part is used if the table spans `least_days`."""

    names: list[str]
    number: Callable[[pd.DatetimeIndex], np.ndarray]
    least_days: int  # a part that the table covers only once would stand for the date itself


DAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]
SEASONS = ["December to February", "March to May", "June to August", "September to November"]
PARTS = {
    "part of day": Part(PART_OF_HOUR, lambda times: times.hour.to_numpy(), 0),
    "weekday": Part(DAYS, lambda times: times.day_of_week.to_numpy(), 14),
    "season": Part(SEASONS, lambda times: times.month.to_numpy() % 12 // 3, 540),
}


class Clock(NamedTuple):
    """How to read a column as times. `form` says what a bare number means, and `dayfirst` is None if never settled."""

    form: str
    dayfirst: bool | None = None

    def read(self, name: str, values: pd.Index) -> pd.DatetimeIndex:
        """The time on the local clock of each of these values, none of which is blank."""
        if not len(values):
            return pd.DatetimeIndex([])
        if values.dtype.kind == "M":
            return pd.DatetimeIndex(values).tz_localize(None)
        if self.form != "text" and (numbers := _numbers(values)) is not None:
            return _from_hhmm(name, numbers) if self.form == "hhmm" else _from_serial(name, numbers)
        return to_times(name, _texts(values), self.dayfirst)


def find_clock(name: str, values: pd.Index, dayfirst: bool | None, asked: bool) -> Clock | None:
    """The Clock for a column's distinct values, if they are times or were `asked` to be."""
    if values.dtype.kind == "M":
        return Clock("text", dayfirst)
    if values.dtype.kind == "b" or not len(values):
        if asked:
            raise ValueError(f"column {name!r} holds no dates")
        return None
    if (numbers := _numbers(values)) is not None:
        if _are_hhmm(numbers, asked):
            return Clock("hhmm", dayfirst)
        # Nothing in the values tells such days from salaries.
        if (asked or "date" in name.lower()) and _lie_in(numbers, SERIAL_DAYS):
            return Clock("serial", dayfirst)
        if not asked and not (len(numbers) >= ENOUGH_TO_TELL and _are_compact_days(numbers)):
            return None
    if not asked:
        try:
            to_times(name, _texts(values[:1]), any_order=True)
        except ValueError:
            return None
    if dayfirst is None:
        with suppress(ValueError):  # reading the column will raise it again
            dayfirst = day_comes_first(name, _texts(values))
    return Clock("text", dayfirst)


def _texts(values: pd.Index) -> pa.Array:
    words = values.map(as_text) if values.dtype.kind == "f" else values.astype("str")
    texts = pa.array(words).cast(pa.string())
    if isinstance(texts, pa.ChunkedArray):
        texts = texts.combine_chunks()
    texts = pc.replace_substring_regex(texts, r"^(\d\d?:\d\d)", rf"{NO_DAY.date()} \1")
    return pc.replace_substring_regex(texts, r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3")


def _numbers(values: pd.Index) -> np.ndarray | None:
    if values.dtype.kind in "iuf":
        return values.to_numpy(float)
    try:
        return np.array([float(value) for value in values])
    except ValueError, TypeError:
        return None


def _lie_in(numbers: np.ndarray, bounds: tuple[int, int]) -> bool:
    return bool(bounds[0] <= numbers.min() and numbers.max() <= bounds[1])


def _are_compact_days(numbers: np.ndarray) -> bool:
    if not _lie_in(numbers, COMPACT_DAYS) or (numbers % 1).any():
        return False
    return not pd.to_datetime(numbers.astype(np.int64).astype(str), format="%Y%m%d", errors="coerce").hasnans


def _are_hhmm(numbers: np.ndarray, asked: bool) -> bool:
    if not _lie_in(numbers, (0, 2400)) or (numbers % 1).any() or (numbers % 100).max() >= 60:
        return False
    if asked:
        return True
    # Prices in fifties and district numbers pass so far. Times go round the clock, and fall on the hour and half hour.
    hours, minutes = np.divmod(numbers, 100)
    round_the_clock = len(np.unique(hours)) >= 8 and hours.max() >= 13
    on_the_hour = 0 in minutes and 30 in minutes and (minutes % 10).any()
    return bool(len(numbers) >= ENOUGH_TO_TELL and round_the_clock and on_the_hour)


def _from_hhmm(name: str, numbers: np.ndarray) -> pd.DatetimeIndex:
    hours, minutes = np.divmod(numbers, 100)
    if (wrong := ~((numbers >= 0) & (numbers <= 2400) & (minutes < 60))).any():
        raise ValueError(f"column {name!r} holds {as_text(float(numbers[wrong][0]))}, which is no time as HHMM")
    return NO_DAY + pd.to_timedelta(hours % 24 * 60 + minutes, "min")


def _from_serial(name: str, numbers: np.ndarray) -> pd.DatetimeIndex:
    if not _lie_in(numbers, SERIAL_DAYS):
        raise ValueError(f"column {name!r} holds numbers that are not days from 1950 to 2100, as a spreadsheet counts")
    return pd.to_datetime(numbers, unit="D", origin=SERIAL_EPOCH).round("s")
