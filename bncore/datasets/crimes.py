"""Chicago's reported crimes, cleaned into the 13 columns that the Chicago paper uses."""

import glob
import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bncore._runtime.threads import progress_bar, thread_map
from bncore.datasets.exclusions import Exclusions
from bncore.datasets.pinned import locate
from bncore.datasets.sources import REAL_DATA, SHIPPED
from bncore.io.table_files.labels import BLANK_NUMBERS, Column, blanked, relabel, to_categorical
from bncore.io.table_files.reader import SUFFIXES, read_columns, row_count
from bncore.io.table_files.sheet import find_column, fold
from bncore.io.table_files.times import PART_OF_HOUR, to_times

FILE = REAL_DATA["chicago"].file
HEAVY_ROWS = 20_000  # from which cleaning is worth sharing among threads

WORDS = {"Primary Type", "Location Description"}  # cleaned columns in which "None" or "-" is a label, not a blank
TRUTH = {"true": True, "t": True, "yes": True, "y": True, "1": True}
TRUTH |= {"false": False, "f": False, "no": False, "n": False, "0": False}


def _whole(text: str) -> int:
    """4, 004 and 4.0 are one number, and so are 1033 and 1,033."""
    return int(re.sub(r"[.,]0{1,2}$|[., ](?=\d{3}\b)", "", text))


def _code(digits: int) -> Callable[[str], str]:
    """Puts back the zeros that a spreadsheet strips from a code such as 0486."""
    return lambda text: str(_whole(text)).zfill(digits) if text[-1].isdigit() else text.upper()


@cache
def _respellings(column: str) -> dict[str, str]:
    """{the portal's newer spelling: that of 2018}"""
    table = pd.read_csv(SHIPPED / "chicago_respellings.csv")
    return table[table["column"] == column].set_index("newer")["label"].to_dict()


def _respelled(column: str) -> Callable[[str], str]:
    """Gives a label its spelling of 2018, lest one kind of place or crime count as two."""
    return lambda text: _respellings(column).get(text, text)


CLEANERS: dict[str, Callable[[str], Any] | None] = {
    "Part": None,
    "Block": None,
    "IUCR": _code(4),
    "Primary Type": _respelled("Primary Type"),
    "Description": None,
    "Location Description": _respelled("Location Description"),
    "Arrest": lambda text: TRUTH[text.lower()],
    "Domestic": lambda text: TRUTH[text.lower()],
    "Beat": _whole,
    "District": _whole,
    "Ward": _whole,
    "Community Area": _whole,
    "FBI Code": _code(2),
}


def chicago(
    source: str | os.PathLike[str] | None = None,
    *,
    columns: Iterable[str] | None = None,
    years: Iterable[int] | None = None,
) -> pd.DataFrame:
    """Reported crimes as categorical columns: `columns`, or as many of the paper's 13 as the source has.

    Without a `source`, these are 2015-2017 as they stood in November 2018, from BNCORE_DATA or downloaded once.
    "portal" is the same years as the city has them today. Any other `source` is a file, folder or glob of exports, of
    which every year is kept unless `years` says otherwise. Rows with a blank are dropped; how many and why is logged,
    and kept in `attrs["rows_read"]` and `attrs["dropped"]`.
    """
    if isinstance(columns, str):
        columns = [columns]
    wanted = None if columns is None else [find_column(name, list(CLEANERS)) for name in columns]
    kept_years = None if years is None else np.ravel(years if isinstance(years, int) else list(years)).astype(int)
    files = _files(source)
    each = progress_bar("reading files", len(files), iterable=files) if len(files) > 1 else files
    parts = [_read(path, wanted, dated=years is not None, identified=len(files) > 1) for path in each]
    names = [name for name in wanted or CLEANERS if any(name in part for part in parts)]
    for path, part in zip(files, parts, strict=True):
        if lacking := [name for name in names if name not in part]:
            raise ValueError(f"{path.name} lacks {lacking}, which the other files have; choose columns= that all share")
    table = _join(parts)
    if not names:
        raise ValueError("of the Chicago columns, the source has only a Date with no time of day")

    excluded = Exclusions("chicago", len(table[names[0]]))
    if "ID" in table:
        identifiers = table["ID"].indices.to_pandas()
        excluded.add("ID repeated in a later file", identifiers.duplicated(keep="last") & identifiers.notna())
    if kept_years is not None:
        excluded.add("other years", ~np.isin(table["Year"].dictionary_decode().fill_null(0), kept_years))
    for name in names:
        excluded.add(f"blank {name}", table[name].is_null().to_numpy(zero_copy_only=False))
    rows = pa.array(excluded.keep)
    crimes = pd.DataFrame({name: to_categorical(table.pop(name).filter(rows)) for name in names}, copy=False)
    return excluded.report(crimes)


def _files(source: str | os.PathLike[str] | None) -> list[Path]:
    if source is None:
        return [locate("chicago")]
    if source == "portal" and not Path(source).exists():
        from bncore.datasets.portal import todays_file

        return [todays_file(["id", "date", *(name.lower().replace(" ", "_") for name in CLEANERS if name != "Part")])]
    path = Path(source).expanduser()
    if path.is_file() or (path / FILE).is_file():
        return [path if path.is_file() else path / FILE]
    found = path.rglob("*") if path.is_dir() else map(Path, glob.glob(str(path), recursive=True))
    files = sorted(f for f in found if f.suffix.lower() in SUFFIXES and f.is_file() and f.name[0] not in ".~")
    if not files:
        raise ValueError(f"no table was found at {str(source)!r}")
    return files


def _join(parts: list[dict[str, Column]]) -> dict[str, Column]:
    """The rows of all `parts`, which are used up, in the columns that they share."""
    table = {}
    for name in [name for name in parts[0] if all(name in part for part in parts)]:
        columns = [part.pop(name) for part in parts]
        kind = max(columns, key=lambda column: len(column.dictionary)).type  # a blank column has no type of its own
        table[name] = pa.chunked_array([column.cast(kind) for column in columns]).combine_chunks()
    return table


def _read(path: Path, wanted: list[str] | None, dated: bool, identified: bool) -> dict[str, Column]:
    """One file's cleaned columns, with Year and ID if they are needed to choose rows."""

    def choose(names: list[str]) -> dict[str, str]:
        folded = {fold(name) for name in names}
        headings = ["Date" if name == "Part" and "date" in folded else name for name in wanted or CLEANERS]
        present = [name for name in headings if wanted or fold(name) in folded]
        if not present:
            raise ValueError(f"it has none of the Chicago columns, only {', '.join(names[:10])}")
        if dated:
            present.append("Date")
        if identified and "id" in folded:
            present.append("ID")
        return {name: find_column(name, names) for name in present}

    def clean(name: str, column: Column) -> dict[str, Column]:
        column = column.dictionary_encode()
        labels = column.dictionary.cast(pa.string())
        if name == "Date":
            return _year_and_part(column, labels, needs_part="Part" in (wanted or ()))
        if cleaner := _whole if name == "ID" else CLEANERS[name]:
            if name not in WORDS:
                labels = blanked(labels, BLANK_NUMBERS)
            labels = pa.array([_clean(name, cleaner, text) for text in labels.to_pylist()])
        return {name: relabel(column, labels.cast(pa.string()) if labels.type == pa.null() else labels)}

    def digest(raw: dict[str, Column]) -> dict[str, Column]:
        heavy = row_count(raw) > HEAVY_ROWS
        cleaned = thread_map(lambda name: clean(name, raw[name]), raw, heavy=heavy, label="cleaning")
        return {name: column for columns in cleaned for name, column in columns.items()}

    return _join(read_columns(path, choose, digest=digest).pieces)


def _clean(name: str, cleaner: Callable[[str], Any], text: str | None) -> Any:
    try:
        return None if text is None else cleaner(text)
    except ValueError, KeyError:
        raise ValueError(f"column {name!r} holds {text!r}, which is not one of the portal's values") from None


def _year_and_part(column: Column, labels: pa.Array, needs_part: bool) -> dict[str, Column]:
    times = to_times("Date", labels, any_order=True)
    found = {"Year": relabel(column, pa.array(times.year))}
    if pc.any(pc.match_substring(labels, ":")).as_py():
        found["Part"] = relabel(column, pa.array(PART_OF_HOUR).take(times.hour.to_numpy()))
    elif needs_part:
        raise ValueError("column 'Date' has no time of day, which Part needs")
    return found
