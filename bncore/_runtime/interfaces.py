"""Calling a kernel that is chosen at run time.

Through an `Interface`, a caller is compiled once and serves every implementation.
"""

import ctypes
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any

from llvmlite import ir
from numba import extending, typeof, types
from numba.core import cgutils

from bncore._runtime.structs import Struct

intrinsic: Any = extending.intrinsic  # kernels call these without the first argument

WORD = ir.IntType(64)


def _emit_call(context: Any, builder: Any, code: Any, signature: Any, arguments: list[Any]) -> Any:
    convention, returned, parameters = context.call_conv, signature.return_type, signature.args
    function = builder.inttoptr(code, convention.get_function_type(returned, parameters).as_pointer())
    status, result = convention.call_function(builder, function, returned, parameters, arguments)
    with cgutils.if_unlikely(builder, status.is_error):
        convention.return_status_propagate(builder, status)
    return result


class Interface:
    """Kernels of the form `implementation(state, *arguments)`, with arguments like `examples` and such a `result`.

    A kernel runs one by `call(code, state, arguments)`, with the two addresses that `bind` gave and a tuple.
    """

    def __init__(self, *examples: Any, result: Any = 0) -> None:
        self._kinds = kinds = tuple(map(typeof, examples))
        self._returned = returned = typeof(result)
        self._code: dict[tuple[Any, Any], int] = {}

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            arguments = [builder.inttoptr(values[1], cgutils.voidptr_t), *cgutils.unpack_tuple(builder, values[2])]
            return _emit_call(context, builder, values[0], returned(types.voidptr, *kinds), arguments)

        @intrinsic
        def call(typing: Any, code: Any, state: Any, arguments: Any) -> Any:
            return returned(types.int64, types.int64, types.Tuple(kinds)), emit

        self.call = call

    def bind(self, implementation: Any, state: Struct) -> tuple[int, int]:
        """The addresses of the compiled code and of `state`, which the caller must keep alive."""
        key = implementation, state._numba_type_
        if key not in self._code:
            code, returned = implementation.locate((state._numba_type_, *self._kinds))
            if returned != self._returned:
                raise TypeError(f"{implementation.__name__} returns {returned}, not {self._returned}")
            self._code[key] = code
        return self._code[key], state._address


class Link:
    """Lets a kernel run the code that Python runs when it calls `function`, so that the code is compiled only once.

    The kernel says `call(address, arguments)`, with a tuple like these `examples`, and gets something like `result`.
    """

    def __init__(self, function: Any, *examples: Any, result: Any = None) -> None:
        self._function = function
        self._signature = signature = typeof(result)(*map(typeof, examples))

        def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return _emit_call(context, builder, values[0], signature, cgutils.unpack_tuple(builder, values[1]))

        def call(typing: Any, code: Any, arguments: Any) -> Any:
            return signature.return_type(types.int64, types.Tuple(signature.args)), emit

        call.__name__ = f"call_{zlib.crc32(str(signature).encode()):x}"  # the kernel cache knows it by its name
        self._is_compiled = hasattr(function, "locate")
        self.call = intrinsic(call) if self._is_compiled else lambda _, arguments: function(*arguments)

    @cached_property
    def address(self) -> int:
        """Where the code is, once it is compiled or loaded."""
        if not self._is_compiled:
            return 0
        code, returned = self._function.locate(self._signature.args)
        if returned != self._signature.return_type:
            raise TypeError(f"{self._function.__name__} returns {returned}, not {self._signature.return_type}")
        return int(code)


class Callback:
    """A Python function of one int, which a kernel runs by `call_back(address, number)`. It must raise nothing."""

    def __init__(self, function: Callable[[int], None]) -> None:
        self._wrapper = ctypes.CFUNCTYPE(None, ctypes.c_int64)(function)  # takes the GIL for the call
        self.address = ctypes.cast(self._wrapper, ctypes.c_void_p).value


@intrinsic
def call_back(typing: Any, address: Any, number: Any) -> Any:
    """Run the `Callback` at this address."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.call(builder.inttoptr(values[0], ir.FunctionType(ir.VoidType(), [WORD]).as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, types.int64), emit
