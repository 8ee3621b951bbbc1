"""What the text in a column means: blanks, booleans and numbers.

A column is an Arrow dictionary array, so that each rule runs once for each distinct label; or a plain array, if nearly
every row has a label of its own.
"""

import re
import unicodedata
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bncore.data import code_type
from bncore.io.table_files.reading_options import Ambiguous, Notes, Options

type Column = pa.Array

BLANKS = {"", "NaN", "nan", "NULL", "<NA>", "NaT", "#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "#NAME?"}
BLANK_WORDS = {"?", "*", "N/A", "n/a"}
BLANK_NUMBERS = BLANK_WORDS | {"NA", "na", "null", "None", "-", "–", "—", "."}  # but among words, NA may be Namibia
PADDING = " \t\r\n\0"
FEW_NUMBERS = 12  # so many distinct numbers are states as they are
MAX_CATEGORIES = 50_000
EXACT_WHOLE = 2**53  # past this a float would merge neighbouring identifiers, so those stay text
GLANCE = 50  # so many labels are tried first, since most columns are ruled out at once

_WHOLE = r"(0|[1-9]\d*|[1-9]\d{{0,2}}({group}\d{{3}})+)"
_NUMBER = "^[+-]?((" + _WHOLE + r"({point}\d*)?|{point}\d+)([eE][+-]?\d+)?|[iI]nf(inity)?)$"
NUMBERS = {".": _NUMBER.format(group="[, ]", point=r"\."), ",": _NUMBER.format(group="[. ]", point=",")}


class Dialect(NamedTuple):
    """What a file's format shows about its labels."""

    na_is_label: bool = False  # blanks have been told from the text "NA" already
    comma_is_usual: bool = False  # as the decimal mark
    point_is_shown: bool = False  # by numbers such as 40.69, so that 1,234 is in the thousands


def as_text(value: Any) -> str:
    """A value as a person would type it: 4, not 4.0."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def labels_of(column: Column) -> pa.Array:
    """The distinct labels, or every row of a plain column."""
    return getattr(column, "dictionary", column)


def _normalized(labels: pa.Array, form: Literal["NFC", "NFKC"]) -> pa.Array:
    # Arrow's own utf8_normalize takes é apart, whatever the form, in version 25.
    foreign = pc.invert(pc.string_is_ascii(labels))
    changed = [unicodedata.normalize(form, text) for text in labels.filter(foreign).to_pylist()]
    return pc.replace_with_mask(labels, foreign, pa.array(changed, pa.string())) if changed else labels


def relabel(column: Column, labels: pa.Array) -> Column:
    """The column with each label replaced by the one at its place in `labels`. Equal ones merge; null is blank."""
    if not isinstance(column, pa.DictionaryArray):
        return labels
    merged = labels.dictionary_encode()
    return pa.DictionaryArray.from_arrays(merged.indices.take(column.indices), merged.dictionary, safe=False)


def blanked(labels: pa.Array, blanks: set[str]) -> pa.Array:
    """`labels` with null in place of each of `blanks`."""
    blank = pc.is_in(labels, pa.array(blanks, pa.string()))
    return pc.if_else(blank, pa.scalar(None, labels.type), labels) if blank.true_count else labels


def _blanked_aloud(labels: pa.Array, blanks: set[str], remarks: list[str]) -> pa.Array:
    found = labels.filter(pc.is_in(labels, pa.array(blanks, pa.string()))).unique().to_pylist()
    remarks += [f"read {label!r} as a blank" for label in found if label]
    return blanked(labels, set(found)) if found else labels


def tidy(name: str, column: Column, notes: Notes) -> Column:
    """Text without blanks, and without what nobody can see: outer and no-break spaces, and the two ways to store é."""
    written = labels_of(column)
    if written.type == pa.string() and len(written) <= GLANCE and all(map(_is_tidy, written.to_pylist())):
        return column
    labels = text = written.cast(pa.string())
    if not bytes(labels.buffers()[2] or b"").isascii():
        labels = pc.replace_substring_regex(_normalized(labels, "NFC"), "[\u00a0\u202f]", " ")
    labels = pc.ascii_trim(labels, PADDING)
    remarks = [] if labels.equals(text) else ["trimmed spaces or composed accents"]
    labels = _blanked_aloud(labels, BLANKS, remarks)
    for remark in remarks:
        notes.add(remark, name)
    return column if labels.equals(written) else relabel(column, labels)


def _is_tidy(label: str | None) -> bool:
    return label is not None and label.isascii() and label not in BLANKS and label == label.strip(PADDING)


def is_number(labels: pa.Array, point: str = ".") -> pa.Array:
    """Which labels spell a number with this decimal mark. A leading zero marks a code, such as 0486."""
    return pc.match_substring_regex(labels, NUMBERS[point])


def _numbers(labels: pa.Array, point: str) -> pa.Array | None:
    if not all(pc.all(is_number(some, point), min_count=0).as_py() for some in (labels[:GLANCE], labels)):
        return None
    labels = pc.replace_substring_regex(labels, "[ +,]" if point == "." else "[ +.]", "")
    return _narrowed(pc.replace_substring(labels, ",", ".").cast(pa.float64()))


def _plain_numbers(labels: pa.Array) -> pa.Array | None:
    """What `_numbers` gives when no label needs its patterns, far sooner."""
    try:
        labels[:GLANCE].cast(pa.float64())
        numbers = labels.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    doubtful = labels.filter(pc.or_(pc.starts_with(labels, "0"), pc.is_nan(numbers)))
    return None if len(doubtful) and is_number(doubtful).false_count else _narrowed(numbers)


def _narrowed(numbers: pa.Array) -> pa.Array | None:
    if not pc.all(pc.and_(pc.equal(pc.floor(numbers), numbers), pc.is_finite(numbers)), min_count=0).as_py():
        return numbers
    return numbers.cast(pa.int64()) if (pc.max(pc.abs(numbers)).as_py() or 0) < EXACT_WHOLE else None


def _as_plain_amounts(labels: pa.Array, remarks: list[str]) -> pa.Array:
    """Without one currency sign, and with −5, (5) and 5- as -5. Among a few labels these may be codes, and stay."""
    glance = "\n".join(labels[:GLANCE].drop_null().to_pylist())
    if re.search(r", |\d-\d", glance) or not pc.any(pc.match_substring_regex(labels, r"[^\d.,-]|-$")).as_py():
        return labels
    labels = pc.replace_substring(_normalized(labels, "NFKC"), "−", "-")
    if len(labels.unique()) <= FEW_NUMBERS:
        return labels
    if sign := re.search("[$€£¥]", glance):
        labels = pc.replace_substring_regex(labels, f" ?[{sign[0]}] ?", "")
        remarks.append(f"left out the sign {sign[0]}")
    return pc.replace_substring_regex(labels, r"^\((.+)\)$|^(.+)-$", r"-\1\2")


def _twin_spellings(labels: pa.Array, numbers: pa.Array) -> list[str]:
    """Two labels for one number that differ by more than 4 and 4.0 do, such as 720.1 and 720.10; or none."""
    padded = pc.and_(pc.ends_with(labels, "0"), pc.not_equal(numbers, pc.floor(numbers)))
    unusual = pc.or_(padded, pc.or_(pc.match_substring(labels, "e"), pc.match_substring(labels, "E")))
    if not unusual.true_count:
        return []
    alike = pc.is_in(numbers, numbers.filter(unusual))
    spellings = pa.table({"label": labels, "number": numbers}).filter(alike)
    # One thread keeps the groups, and so the message, in the file's order.
    groups = spellings.group_by("number", use_threads=False).aggregate([("label", "distinct")])["label_distinct"]
    for group in groups.filter(pc.greater(pc.list_value_length(groups), 1)).to_pylist():
        by_digits = {re.sub(r"[^\deE]", "", label): label for label in group}  # 1,250.50 and 1250.50 are one
        if len(by_digits) > 1:
            return list(by_digits.values())[:2]
    return []


def _codes(column: Column) -> np.ndarray:
    """Each row's place among the labels; a blank's is one past the last."""
    return (column.indices.fill_null(len(column.dictionary)) if column.null_count else column.indices).to_numpy()


def to_categorical(column: Column) -> pd.Categorical:
    """The column for pandas, with the labels that occur as its sorted categories."""
    codes = _codes(column)
    used = np.zeros(len(column.dictionary) + 1, np.bool_)
    used[codes] = True
    order = pc.sort_indices(column.dictionary).to_numpy()
    order = order[used[order]]
    places = np.full(len(used), -1, code_type(len(order)))
    places[order] = np.arange(len(order))
    labels = column.dictionary.take(order)
    index = pd.Index(pd.array(labels, "str") if labels.type == pa.string() else labels.to_numpy(zero_copy_only=False))
    return pd.Categorical.from_codes(places.take(codes), dtype=pd.CategoricalDtype(index), validate=False)


def _to_pandas(column: Column) -> Any:
    kind = labels_of(column).type
    states = not pa.types.is_floating(kind) and not pa.types.is_temporal(kind)
    if states and len(labels_of(column)[: 2 * MAX_CATEGORIES].unique()) <= MAX_CATEGORIES:
        column = column.dictionary_encode()
        if len(column.dictionary) <= MAX_CATEGORIES:
            return to_categorical(column)
    return (column if column is labels_of(column) else column.dictionary_decode()).to_pandas(date_as_object=False)


class Converter:
    """Makes pandas columns: categorical, unless the labels are fractions or times, or too many to be states."""

    def __init__(self, options: Options, dialect: Dialect, verbatim: set[str], notes: Notes) -> None:
        self.options = options
        self.dialect = dialect
        self.verbatim = verbatim
        self.notes = notes
        self.met: dict[tuple[str, ...], tuple[Any, list[str]]] = {}  # the columns of a wide table share their labels

    def __call__(self, name: str, column: Column) -> Any:
        if labels_of(column).type != pa.string() or name in self.verbatim:
            return _to_pandas(column)
        if isinstance(column, pa.DictionaryArray) and len(column.dictionary) <= GLANCE:
            values, remarks = self._convert_few(name, column)
        else:
            values, remarks = self._convert(name, column)
        for remark in remarks:
            self.notes.add(remark, name)
        return values

    def _convert_few(self, name: str, column: Column) -> tuple[Any, list[str]]:
        labels = column.dictionary.to_pylist()
        key = tuple(sorted(labels))
        if key not in self.met:
            self.met[key] = self._convert(name, pa.array([*key, None], pa.string()).dictionary_encode())
        meanings, remarks = self.met[key]
        places = [*map(key.index, labels), len(key)]
        if not isinstance(meanings, pd.Categorical):
            return meanings.to_numpy()[places].take(_codes(column)), remarks
        codes = meanings.codes[places].take(_codes(column))
        return pd.Categorical.from_codes(codes, dtype=meanings.dtype, validate=False), remarks

    def _convert(self, name: str, column: Column) -> tuple[Any, list[str]]:
        """The column for pandas, and remarks on what was changed."""
        remarks: list[str] = []
        labels = labels_of(column)
        if self.options.blanks:
            labels = _blanked_aloud(labels, set(self.options.blanks), remarks)
        typed_remarks: list[str] = []
        values = self._typed(name, labels, typed_remarks)
        if values is None:
            values = self._words(name, labels, remarks)
        else:
            remarks += typed_remarks
        if values is labels_of(column):
            return _to_pandas(column), remarks
        converted = relabel(column, values)
        if len(labels_of(converted)) < len(values) - values.null_count:
            remarks.append("joined different spellings of one value")
        return _to_pandas(converted), remarks

    def _typed(self, name: str, labels: pa.Array, remarks: list[str]) -> pa.Array | None:
        """The labels as booleans or numbers, if every one of them is."""
        glance = set(labels[:GLANCE].to_pylist()) - BLANK_NUMBERS - {None}
        if {text.lower() for text in glance} <= {"true", "false"}:
            lower = pc.utf8_lower(_blanked_aloud(labels, BLANK_NUMBERS, remarks))
            if lower.null_count == len(lower):
                return None
            if set(lower.unique().to_pylist()) <= {"true", "false", None}:
                return pc.equal(lower, "true")
        if any(re.search(r"(?i)[a-df-z:/]", re.sub(r"(?i)inf(inity)?$", "", text)) for text in glance):
            return None
        numbers = self._amounts(name, labels, remarks)
        if numbers is not None and self.options.decimal is None and (twins := _twin_spellings(labels, numbers)):
            mark = "," if "," in twins[0] and "." not in twins[0] else "."
            choices = {"if they are codes": {"codes": [*self.options.codes, name]}, "if amounts": {"decimal": mark}}
            raise Ambiguous(f"{twins[0]!r} and {twins[1]!r} in column {name!r} are the same number", choices)
        return numbers

    def _amounts(self, name: str, labels: pa.Array, remarks: list[str]) -> pa.Array | None:
        decimal = self.options.decimal
        point_is_likely = decimal == "." or (decimal is None and not self.dialect.comma_is_usual)
        if point_is_likely and (numbers := _plain_numbers(labels)) is not None:
            return numbers
        labels = _as_plain_amounts(_blanked_aloud(labels, BLANK_NUMBERS, remarks), remarks)
        if decimal is not None:
            return _numbers(labels, decimal)
        by_point = _numbers(labels, ".")
        if by_point is not None and point_is_likely and not pc.any(pc.match_substring(labels, ",")).as_py():
            return by_point
        by_comma = _numbers(labels, ",")
        if by_point is None:
            remarks.append("read the comma as the decimal mark")
            return by_comma
        if by_comma is None or by_point.equals(by_comma):
            return by_point
        if not self.dialect.point_is_shown:
            value = labels.filter(pc.not_equal(by_point, by_comma))[0].as_py()
            choices = {"if a point marks decimals": {"decimal": "."}, "if a comma does": {"decimal": ","}}
            raise Ambiguous(f"{value!r} in column {name!r} may be thousands or decimals", choices)
        remarks.append("since other numbers have a decimal point, read the comma as a thousands mark")
        return by_point

    def _words(self, name: str, labels: pa.Array, remarks: list[str]) -> pa.Array:
        """The labels without the marks that stand for a blank. Among other marks, such as * and **, they are labels."""
        marks = pc.is_in(labels, pa.array([*BLANK_WORDS, "NA"]))
        if self.options.blanks is not None or not marks.true_count:
            return labels
        words = blanked(labels, BLANK_NUMBERS).drop_null()
        if not pc.any(pc.match_substring_regex(words, r"[\pL\pN]")).as_py():
            return labels
        if not self.dialect.na_is_label and "NA" in labels.filter(marks).unique().to_pylist():
            if pc.match_substring_regex(words, "^[A-Z]{2}$").false_count:
                choices = {
                    "if it means a blank": {"blanks": ["NA", *sorted(BLANK_WORDS)]},
                    "if it is a label": {"blanks": sorted(BLANK_WORDS)},
                }
                raise Ambiguous(f"NA in column {name!r} may be a blank or a label, such as North America", choices)
            remarks.append("kept NA as a label among two-letter codes")
        return _blanked_aloud(labels, BLANK_WORDS, remarks)
