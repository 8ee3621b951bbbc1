"""Named arrays and numbers that kernels receive as one pointer.

A named tuple would do, but numba passes each of its arrays as seven or more arguments and counts references to them.
In a search that makes millions of small calls, that costs more than the counting, and slows compilation too.
"""

import ctypes
import zlib
from array import array as packed_words
from functools import cache
from itertools import batched
from struct import pack, unpack
from typing import Any

import numpy as np
from numba import from_dtype, types
from numba.core.imputils import lower_getattr_generic, lower_setattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import NativeValue, models, register_model, unbox

from bncore._runtime.codegen.aggregates import DATA, ENDLESS, WORD, ZERO, reshaped

LINE_WORDS = 8
_PADDING = [0] * LINE_WORDS  # on either side of a Struct's words, as in `own_words`
_AFTER_HEAD = ctypes.cast(object.__basicsize__, ctypes.POINTER(ctypes.c_uint64))
"""At an object's address, counted in words, this has the first word after its head."""
_TYPES: dict[str, Any] = {"float64": types.float64, "int64": types.int64}  # names are quicker to hash than types


def address(array: np.ndarray) -> int:
    """As `array.ctypes.data`, which is slow. In numpy's C structure the address comes first after Python's own head."""
    return _AFTER_HEAD[id(array) // 8]


def own_words(count: int) -> np.ndarray:
    """Room for a few words on cache lines of their own: a thread that writes them then slows no other."""
    return np.empty(count + 2 * LINE_WORDS, np.int64)[LINE_WORDS:-LINE_WORDS]


class Struct:
    """Subclasses annotate their fields, and pass them to `__init__`: C-ordered arrays, ints, floats or Structs.

    Kernels may assign to a number field; Python then reads it with `current`. Other attributes are Python's alone.
    """

    _address: int
    _numba_type_: StructType

    def __init__(self, **fields: Any) -> None:
        words: list[int] = [*_PADDING]
        kinds: list[Any] = []  # three items a field, since a flat tuple is quicker to look up than a nested one
        for value in fields.values():
            if isinstance(value, np.ndarray):
                words.append(address(value))
                words += value.shape
                kinds += value.dtype, value.ndim, value.flags.c_contiguous
            elif isinstance(value, Struct):
                words.append(value._address)
                kinds += value._numba_type_.name, None, True
            elif isinstance(value, float):
                words += unpack("q", pack("d", value))
                kinds += "float64", None, True
            else:
                words.append(int(value))
                kinds += "int64", None, True
        self._numba_type_ = _struct_type(type(self).__name__, tuple(fields), tuple(kinds))
        vars(self).update(fields)
        self._owners = fields  # keeps the memory alive, whatever is later assigned to the attributes
        self._words = packed_words("q", words + _PADDING)
        self._address = self._words.buffer_info()[0] + 8 * LINE_WORDS

    def current(self, name: str) -> Any:
        """A number field as the kernels left it."""
        offset, kind = self._numba_type_.fields[name]
        word = self._words[LINE_WORDS + offset]
        return unpack("d", pack("q", word))[0] if kind is types.float64 else word

    def assign(self, name: str, number: int) -> None:
        """Change a whole-number field for the kernels."""
        self._words[LINE_WORDS + self._numba_type_.fields[name][0]] = number

    def __reduce__(self) -> Any:
        raise TypeError("a Struct holds addresses, so it cannot be copied or leave its process")


class StructType(types.Type):
    def __init__(self, name: str, fields: dict[str, tuple[int, Any]]) -> None:
        self.fields, self.label = fields, name
        super().__init__(f"{name}({', '.join(f'{field}: {kind}' for field, (_, kind) in fields.items())})")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return f"{self.label}{zlib.crc32(self.name.encode()):x}", ()  # short, yet distinct for each set of fields


@cache
def _struct_type(name: str, names: tuple[str, ...], kinds: tuple[Any, ...]) -> StructType:
    fields, offset = {}, 0
    for field, (kind, axes, is_contiguous) in zip(names, batched(kinds, 3, strict=True), strict=True):
        if not is_contiguous:
            raise TypeError("a Struct's arrays must be C-contiguous")
        fields[field] = offset, _TYPES[kind] if axes is None else types.Array(from_dtype(kind), axes, "C")
        offset += 1 + (axes or 0)
    struct = StructType(name, fields)
    return _TYPES.setdefault(struct.name, struct)


register_model(StructType)(models.OpaqueModel)


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        return struct.fields[name][1] if name in struct.fields else None


def _slot(builder: Any, pointer: Any, offset: int, kind: Any) -> Any:
    return builder.bitcast(builder.gep(builder.bitcast(pointer, WORD.as_pointer()), [WORD(offset)]), kind.as_pointer())


@lower_getattr_generic(StructType)
def _read(context: Any, builder: Any, struct: StructType, pointer: Any, name: str) -> Any:
    offset, kind = struct.fields[name]
    if not isinstance(kind, types.Array):
        return builder.load(_slot(builder, pointer, offset, context.get_value_type(kind)))
    array = context.get_value_type(kind)(None)
    data = builder.load(_slot(builder, pointer, offset, array.type.elements[DATA]))
    shape = [builder.load(_slot(builder, pointer, offset + 1 + axis, WORD)) for axis in range(kind.ndim)]
    for length in shape:
        length.set_metadata("range", builder.module.add_metadata([ZERO, ENDLESS]))
    return reshaped(builder, array, data, shape, context.get_abi_sizeof(context.get_data_type(kind.dtype)))


@lower_setattr_generic(StructType)
def _write(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    offset, kind = signature.args[0].fields[name]
    value = context.cast(builder, arguments[1], signature.args[1], kind)
    builder.store(value, _slot(builder, arguments[0], offset, value.type))


@unbox(StructType)
def _unbox(struct: StructType, boxed: Any, c: Any) -> NativeValue:
    number = c.pyapi.object_getattr_string(boxed, "_address")
    pointer = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return NativeValue(pointer)
