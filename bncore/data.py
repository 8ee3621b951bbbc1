"""Labels to codes, once."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bncore._runtime.checks import check_known
from bncore._runtime.frames import (
    codes_and_categories,
    column_arrays,
    factorize_text,
    is_arrow_text,
    labels_of,
    text_index,
)
from bncore._runtime.limits import MAX_COLUMNS, MAX_ROWS, MAX_STATES
from bncore._runtime.threads import thread_map

BLANK = -1
MAX_FRACTIONAL_STATES = 50
# A column with fewer states than these has codes of one byte, or of two. pandas does the same, which saves a copy.
ONE_BYTE_STATES = 127
TWO_BYTE_STATES = 32_767
WEIGHT_STEPS = 4096  # to one row's worth


class Data:
    """A table of discrete columns, encoded for counting. It goes wherever a DataFrame does.

    A column's states are those given in `states`, else its categories, else its distinct values in order. None, NaN
    and pd.NA are blanks, never states. `names` is sorted, and `codes`, `states` and `sizes` follow it, so that the
    frame's own order, kept in `columns`, cannot sway a result.

    `counts` says how many rows each row stands for. `weights` are survey weights: only their ratios matter, and they
    are scaled to sum to Kish's effective sample size. Each is the name of a column, which is then no variable, or a
    number for each row.
    """

    columns: tuple[str, ...]
    names: tuple[str, ...]
    codes: list[np.ndarray]
    states: list[pd.Index]
    counts: np.ndarray | None = None
    weights: np.ndarray | None = None

    def __init__(
        self,
        frame: pd.DataFrame,
        states: Mapping[str, Iterable[Any]] | None = None,
        *,
        counts: Any = None,
        weights: Any = None,
    ) -> None:
        if counts is not None and weights is not None:
            raise ValueError("give counts or weights, not both; for both, repeat each row as often as its count")
        if counts is not None:
            frame, numbers = _split_off(frame, counts, "counts")
            self.counts = _as_counts(numbers)
        if weights is not None:
            frame, numbers = _split_off(frame, weights, "weights")
            self.weights = _as_weights(numbers)
        self._read(frame, states)
        self.codes = [codes.copy() for codes in self.codes]  # a later edit to the frame must not reach them

    def _read(
        self, frame: pd.DataFrame, states: Mapping[str, Iterable[Any]] | None, places: list[int] | None = None
    ) -> None:
        columns = column_names(frame, places)
        declared = {str(name): labels for name, labels in (states or {}).items()}
        check_known(declared, columns, "states")
        arrays = column_arrays(frame, places)
        encoded = thread_map(
            lambda i: _encode(columns[i], arrays[i], declared.get(columns[i])),
            sorted(range(len(columns)), key=columns.__getitem__),
            heavy=len(frame) > 20_000 and not all(isinstance(array, pd.Categorical) for array in arrays),
            label="encoding",
        )
        self._fill(columns, [codes for codes, _ in encoded], [labels for _, labels in encoded])
        for name, size in zip(self.names, self.sizes.tolist(), strict=True):
            if not size:
                raise ValueError(f"column {name!r} is blank in every row")
            if size > MAX_STATES:
                raise ValueError(f"column {name!r} has {size:,} states; the limit is {MAX_STATES:,}")

    def _fill(self, columns: tuple[str, ...], codes: list[np.ndarray], states: list[pd.Index]) -> None:
        self.columns, self.names, self.codes, self.states = columns, tuple(sorted(columns)), codes, states
        self.sizes = np.array([len(labels) for labels in states], np.int64)
        self.position = {name: i for i, name in enumerate(self.names)}
        self.derived: dict[str, Any] = {}  # what the counting layer builds from the codes, kept for the next call

    @classmethod
    def from_codes(
        cls,
        columns: Sequence[str],
        codes: list[np.ndarray],
        states: list[pd.Index],
        counts: np.ndarray | None = None,
        weights: np.ndarray | None = None,
    ) -> Data:
        """Wrap codes and states that are already in the sorted order of `columns`, and checked counts or weights."""
        data = cls.__new__(cls)
        data._fill(tuple(columns), codes, states)
        data.counts = counts
        data.weights = weights
        return data

    def __len__(self) -> int:
        return len(self.codes[0])

    def __repr__(self) -> str:
        return f"Data({len(self):,} rows, {len(self.names)} columns)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Data.from_codes, (self.columns, self.codes, self.states, self.counts, self.weights)

    @property
    def row_weights(self) -> np.ndarray | None:
        """How many rows of evidence each row is worth; None if each is worth one."""
        return self.weights if self.counts is None else self.counts.astype(float)

    @property
    def sample_size(self) -> int:
        """How many rows were observed: the sum of the counts, where there are any."""
        return len(self) if self.counts is None else int(self.counts.sum())

    def expanded(self) -> Data:
        """Each row as often as its count."""
        if self.counts is None:
            return self
        return Data.from_codes(self.columns, [codes.repeat(self.counts) for codes in self.codes], self.states)

    def blank_columns(self) -> list[str]:
        """The columns that have a blank cell."""
        return [name for name, codes in zip(self.names, self.codes, strict=True) if codes.min() < 0]

    def select(self, columns: Iterable[str]) -> Data:
        """The same rows with only these columns."""
        columns = tuple(dict.fromkeys(columns))
        check_known(columns, self.names, "the graph or column list")
        if len(columns) == len(self.names):
            return self
        kept = sorted(self.position[name] for name in columns)
        codes = [self.codes[i] for i in kept]
        return Data.from_codes(columns, codes, [self.states[i] for i in kept], self.counts, self.weights)

    def take(self, rows: np.ndarray) -> Data:
        """The rows at these positions, with every state kept."""
        counts, weights = (None if worth is None else worth.take(rows) for worth in (self.counts, self.weights))
        return Data.from_codes(self.columns, [codes.take(rows) for codes in self.codes], self.states, counts, weights)

    def sorted_rows(self, places: Iterable[int]) -> np.ndarray:
        """The rows' positions, in an order that depends only on their weights and their codes in these columns."""
        codes = [self.codes[place] for place in places]
        return np.lexsort(codes if self.weights is None else [self.weights, *codes])

    def to_frame(self) -> pd.DataFrame:
        """The labels again, as categorical columns."""
        places = {name: self.position[name] for name in self.columns}
        return pd.DataFrame({n: pd.Categorical.from_codes(self.codes[i], self.states[i]) for n, i in places.items()})


type Table = pd.DataFrame | Data


def as_data(table: Table, columns: Sequence[str] | None = None) -> Data:
    """`table` as Data for one call, sharing its memory. Given `columns`, the others are not even encoded."""
    if isinstance(table, Data):
        return table if columns is None else table.select(columns)
    places = None
    if columns is not None and isinstance(table, pd.DataFrame):
        names, wanted = [str(name) for name in labels_of(table.columns)], set(columns)
        check_known(columns, names, "the graph or column list")
        places = [place for place, name in enumerate(names) if name in wanted]
    data = Data.__new__(Data)
    data._read(table, None, places)
    return data


def column_names(frame: pd.DataFrame, places: list[int] | None = None) -> tuple[str, ...]:
    """The names of a frame's columns, or of those at these places, once they are known to be fit for Data."""
    if not isinstance(frame, pd.DataFrame):
        raise ValueError(f"the data must be a pandas DataFrame or a bncore Data, not {type(frame).__name__}")
    labels = labels_of(frame.columns)
    names = tuple(map(str, labels if places is None else [labels[place] for place in places]))
    rows, width = len(frame), len(names)
    if not rows or not width:
        raise ValueError(f"the data is empty: {rows} rows and {width} columns")
    if width > MAX_COLUMNS or rows > MAX_ROWS:
        raise ValueError(
            f"the data is {rows:,} rows by {width:,} columns; the limit is {MAX_ROWS:,} by {MAX_COLUMNS:,}"
        )
    if len(set(names)) < width:
        raise ValueError(f"column {Counter(names).most_common(1)[0][0]!r} appears more than once")
    return names


def _split_off(frame: pd.DataFrame, given: Any, what: str) -> tuple[pd.DataFrame, np.ndarray]:
    """The frame without its column of counts or weights, and those as floats. Rows whose number is 0 are left out."""
    names = column_names(frame)
    if np.ndim(given) == 0:
        check_known([str(given)], names, what)
        column = frame.columns[names.index(str(given))]
        frame, given = frame.drop(columns=column), frame[column]
    elif isinstance(given, pd.Series) and not given.index.equals(frame.index):
        raise ValueError(f"the {what} have another index than the frame; align them, or pass {what}.to_numpy()")
    if np.shape(given) != (len(frame),):
        raise ValueError(f"{what} must be a column's name, or one number for each of the {len(frame):,} rows")
    values = pd.Series(np.asarray(given))
    numbers = pd.to_numeric(values, errors="coerce").to_numpy(float)
    for row in np.flatnonzero(~(np.isfinite(numbers) & (numbers >= 0))):
        raise ValueError(f"{what} must be numbers from 0 up, but row {row} has {values.tolist()[row]!r}")
    if not numbers.any():
        raise ValueError(f"the {what} are all 0")
    return frame[numbers > 0], numbers[numbers > 0]


def _as_counts(numbers: np.ndarray) -> np.ndarray:
    for number in numbers[numbers != numbers.round()]:
        raise ValueError(f"counts must be whole numbers, not {number:g}; pass survey weights as weights=")
    if numbers.sum() > MAX_ROWS:
        raise ValueError(f"the counts add up to {numbers.sum():,.0f} rows; the limit is {MAX_ROWS:,}")
    return numbers.astype(np.int64)


def _as_weights(numbers: np.ndarray) -> np.ndarray | None:
    """Weights that sum to (Σw)² / Σw². They are rounded, so that the unit in which they came leaves no trace."""
    shares = numbers / numbers.max()
    if shares.min() == 1:
        return None
    scaled = shares * (math.fsum(shares) / math.fsum(shares**2))
    return np.rint(scaled * WEIGHT_STEPS) / WEIGHT_STEPS


def _encode(name: str, values: Any, declared: Iterable[Any] | None) -> tuple[np.ndarray, pd.Index]:
    if isinstance(values, pd.Categorical):
        codes, labels = codes_and_categories(values)
    else:
        codes, labels = _factorize(name, values)
    if declared is not None:
        codes, labels = _recode(name, codes, labels, pd.Index(list(declared)))
    return codes, labels


def _factorize(name: str, values: Any) -> tuple[np.ndarray, pd.Index]:
    if is_arrow_text(values):
        codes, texts = factorize_text(values)
        ranks = {text: rank for rank, text in enumerate(sorted(texts))}
        return renumber(codes, np.array([ranks[text] for text in texts], int), len(texts)), text_index(list(ranks))
    try:
        codes, found = pd.factorize(values)
    except TypeError as error:
        raise ValueError(f"column {name!r} holds values that cannot be states: {error}") from error
    labels = pd.Index(found).infer_objects()
    if labels.dtype.kind == "f":
        numbers = labels.to_numpy(float)
        if ((numbers == np.round(numbers)) & (np.abs(numbers) < 2**53)).all():
            labels = labels.astype("int64")  # pandas stores whole numbers with blanks as floats
        elif len(labels) > MAX_FRACTIONAL_STATES:
            raise ValueError(
                f"column {name!r} looks continuous ({len(labels):,} distinct fractional values). "
                "Bin it with pandas.qcut, or make it categorical if each value really is a state"
            )
    if labels.dtype == object:
        order = np.array(sorted(range(len(labels)), key=lambda i: (type(labels[i]).__name__, str(labels[i]))), int)
    else:
        order = labels.argsort()
    return renumber(codes, np.argsort(order), len(labels)), labels[order]


def _recode(name: str, codes: np.ndarray, labels: pd.Index, states: pd.Index) -> tuple[np.ndarray, pd.Index]:
    if states.has_duplicates or states.hasnans:
        raise ValueError(f"the states declared for {name!r} must be distinct and not blank")
    places = states.astype(object).get_indexer(labels.astype(object))
    recoded = renumber(codes, places, len(states))
    lost = np.flatnonzero(recoded[codes != BLANK] == BLANK)
    if len(lost):
        value = labels.tolist()[codes[codes != BLANK][lost[0]]]
        raise ValueError(f"column {name!r} holds {value!r}, which is not one of its declared states")
    return recoded, states


def code_type(size: int) -> type[np.signedinteger]:
    """The integer type of the codes of so many states. It holds `size` too, and BLANK."""
    return np.int8 if size < ONE_BYTE_STATES else np.int16 if size < TWO_BYTE_STATES else np.int32


def renumber(codes: np.ndarray, places: np.ndarray, size: int) -> np.ndarray:
    """Code i becomes `places[i]`, as one of `size` states; blanks stay blank."""
    return np.append(places, BLANK).astype(code_type(size)).take(codes)
