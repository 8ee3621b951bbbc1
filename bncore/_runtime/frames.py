"""Short cuts through pandas' internals. The ordinary ways take longer than a small search or sample."""

import gc
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas._libs.arrays import NDArrayBacked
from pandas._libs.internals import BlockPlacement
from pandas.core.indexes.frozen import FrozenList
from pandas.core.internals import BlockManager, SingleBlockManager
from pandas.core.internals.blocks import ExtensionBlock, NumpyBlock

_NO_TEXT: Any = pd.array([], "str")
_TEXT = pa.large_string()


@contextmanager
def no_collection() -> Iterator[None]:
    """For making very many objects that will live on. Each full search for garbage would also pass all of pandas'."""
    if not gc.isenabled():  # whoever turned it off, perhaps in another thread, will turn it on
        yield
        return
    try:
        gc.disable()
        yield
    finally:
        gc.enable()


def column_arrays(frame: pd.DataFrame, places: list[int] | None = None) -> list[Any]:
    """The array of each column, or of those at these places, without the Series that `frame.items()` builds."""
    manager = frame._mgr
    blocks = [block.values for block in manager.blocks]
    chosen = slice(None) if places is None else places
    located = zip(manager.blknos[chosen].tolist(), manager.blklocs[chosen].tolist(), strict=True)
    return [blocks[block] if blocks[block].ndim == 1 else blocks[block][row] for block, row in located]


def labels_of(index: pd.Index) -> list[Any]:
    """As `index.tolist()`."""
    values: Any = getattr(index, "_data", None)
    if isinstance(values, pd.arrays.ArrowStringArray) and not values._pa_array.null_count:
        return values._pa_array.to_pylist()
    return index.tolist()


def is_arrow_text(values: Any) -> bool:
    """Whether this is pandas' usual kind of text column."""
    return isinstance(values, pd.arrays.ArrowStringArray) and values.dtype == _NO_TEXT.dtype


def factorize_text(values: Any) -> tuple[np.ndarray, list[str]]:
    """As `pd.factorize`, if `is_arrow_text`."""
    encoded = values._pa_array.dictionary_encode().combine_chunks()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return codes.to_numpy(), encoded.dictionary.to_pylist()


def codes_and_categories(column: Any) -> tuple[np.ndarray, pd.Index]:
    """Of a Categorical. The codes are its own, and must not be written to."""
    return column._ndarray, column._dtype._categories


def categorical_frame(
    names: Sequence[str], codes: Iterable[np.ndarray], states: Mapping[str, pd.Index]
) -> pd.DataFrame:
    """A column for each of one or more names, as `pd.Categorical.from_codes` makes it, but with nothing checked.

    Codes of one byte are not copied, and so must be for no more states than pandas would give that width.
    """
    blocks: list[Any] = []
    dtypes: dict[int, pd.CategoricalDtype] = {}  # many columns share their states
    for name, own_codes in zip(names, codes, strict=True):
        labels = states[name]
        dtype = dtypes.get(id(labels))
        if dtype is None:
            dtype = dtypes[id(labels)] = object.__new__(pd.CategoricalDtype)
            vars(dtype).update(_categories=labels, _ordered=False)
        if own_codes.itemsize == 1:
            column = NDArrayBacked.__new__(pd.Categorical)
            NDArrayBacked.__init__(column, own_codes, dtype)
        else:
            column = pd.Categorical.from_codes(own_codes, dtype=dtype, validate=False)
        blocks.append(ExtensionBlock(column, BlockPlacement(len(blocks)), 2))
    axes = [text_index(list(names)), pd.RangeIndex._simple_new(range(len(own_codes)))]
    return pd.DataFrame._from_mgr(BlockManager(tuple(blocks), axes, verify_integrity=False), axes)


def plain_series(values: np.ndarray, index: pd.Index, name: str, kind: Any = pd.Series) -> Any:
    """As `kind(values, index, name=name, copy=False)`, for an array of floats or objects that is kept as it is."""
    series = object.__new__(kind)
    manager = SingleBlockManager(NumpyBlock(values, BlockPlacement(slice(0, len(values))), 1), index)
    vars(series).update(_mgr=manager, _attrs={}, _flags=pd.Flags(series, allows_duplicate_labels=True), _name=name)
    return series


def text_index(names: list[str]) -> pd.Index:
    """As `pd.Index(names, dtype="str")`."""
    if not isinstance(_NO_TEXT, pd.arrays.ArrowStringArray):  # the user has told pandas to hold text otherwise
        return pd.Index(names, dtype="str")
    return pd.Index._simple_new(_NO_TEXT._from_pyarrow_array(pa.array(names, _TEXT, from_pandas=False)))


def multi_index(levels: Iterable[pd.Index], codes: Iterable[np.ndarray], names: Sequence[Hashable]) -> pd.MultiIndex:
    """As `pd.MultiIndex(levels, codes, names=names)`, for sound, read-only codes of the width that pandas gives."""
    index = object.__new__(pd.MultiIndex)
    vars(index).update(
        _levels=FrozenList([level._view() for level in levels]),
        _codes=FrozenList(codes),
        _names=list(names),
        _cache={},
        _id=object(),
        _references=None,
        sortorder=None,
    )
    return index
