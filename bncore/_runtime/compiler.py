"""The decorators that make a function a kernel."""

import gc
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from numba import extending, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.imputils import lower_constant
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import make_concrete_template

from bncore._runtime.codegen import kernel_cache
from bncore._runtime.codegen.translation import Body, Entry, translate, wrap
from bncore._runtime.frames import no_collection
from bncore._runtime.notices import notice_stream

numba: Any = import_module("numba")  # its type stubs lack what is used here


class _KernelType(types.Dispatcher):
    """numba's own type would write the address of the Python object into each caller."""


extending.register_model(_KernelType)(extending.models.OpaqueModel)
lower_constant(_KernelType)(lambda context, *_: context.get_dummy_value())


class Kernel(CPUDispatcher):
    """A function that is compiled, or loaded, for each list of argument types that it meets."""

    _insert: Any  # numba's, and written in C

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._bodies: dict[tuple[Any, ...], Body] = {}
        self._entries: dict[tuple[Any, ...], tuple[Entry, Any]] = {}

    @property
    def _numba_type_(self) -> Any:
        return _KernelType(self)

    def locate(self, arguments: tuple[Any, ...]) -> tuple[int, Any]:
        """The address of the code for these types, and the type that it returns."""
        with global_compiler_lock:
            self.compile(arguments)
            entry, _ = self._entries[arguments]
            return entry.library.address_of(entry.descriptor.llvm_func_name), entry.signature.return_type

    def compile(self, sig: Any) -> Any:
        """numba asks for this when Python calls with new types."""
        arguments = tuple(sig)
        with global_compiler_lock:
            if arguments not in self._entries:
                entry = self._cached("entry", arguments, lambda: wrap(self.body_for(arguments), self.targetoptions))
                function = _python_function(entry)
                self._insert([kind._code for kind in arguments], function, False)
                self._entries[arguments] = entry, function
                kernel_cache.flush()
            return self._entries[arguments][1]

    def get_call_template(self, args: Any, kws: Any) -> Any:
        """And for this when another kernel calls. A constant argument, such as 0 or True, gets no copy of its own."""
        parameters, args = self.fold_argument_types(args, kws)
        arguments = tuple(map(types.unliteral, args))
        template = make_concrete_template(self.py_func.__name__, self, [self.body_for(arguments).signature])
        return template, parameters, arguments, {}

    def get_overload(self, sig: Any) -> Any:
        return self._bodies[tuple(sig)].descriptor

    def body_for(self, arguments: tuple[Any, ...]) -> Body:
        """The code that other kernels call with these types."""
        if arguments not in self._bodies:
            body = self._cached("body", arguments, lambda: translate(self.py_func, arguments, self.targetoptions))
            self.targetctx.insert_user_function(body.descriptor, body.descriptor, [body.library])
            self._bodies[arguments] = body
        return self._bodies[arguments]

    def _cached(self, kind: str, arguments: tuple[Any, ...], make: Callable[[], Any]) -> Any:
        path = kernel_cache.path_of(self.py_func, kind, arguments, self.targetoptions)
        made = kernel_cache.load(path)
        if made is None:
            if self.py_func.__module__.startswith("bncore."):
                _tell_why_it_is_slow()
            with no_collection():  # numba makes millions of small objects
                made = make()
                gc.collect(0)  # at a fraction of the cost, while they are still in the cache
            kernel_cache.save_later(path, made)
        return made


def _python_function(entry: Entry) -> Any:
    descriptor, context = entry.descriptor, cpu_target.target_context
    address = entry.library.address_of(descriptor.llvm_cpython_wrapper_name)
    context.codegen().set_env(context.get_env_name(descriptor), entry.environment)
    name = descriptor.qualname.rpartition(".")[2]
    return numba._dynfunc.make_function(descriptor.lookup_module(), name, "", address, entry.environment, ())


@cache
def _tell_why_it_is_slow() -> None:
    print("bncore: compiling kernels for this machine; later runs reuse them.", file=notice_stream(), flush=True)


def _compiler(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    options |= {"nopython": True, "error_model": "numpy"}
    return lambda function: function if numba.config.DISABLE_JIT else Kernel(function, targetoptions=options)


kernel = _compiler(_nrt=True)
"""Compile a serial function that releases the GIL."""

leaf = _compiler(_nrt=False)
"""As `kernel`, for a hot function that neither allocates nor returns an array, and so need not count references."""

inlined = _compiler(_nrt=False, forceinline=True)
"""As `leaf`, for the body of a hot loop. However long it is, what does not vary can then be moved out of the loop."""


@cache
def has_vector_popcount() -> bool:
    """Whether one instruction counts the bits of a whole 512-bit vector on this processor."""
    return "+avx512vpopcntdq" in cpu_target.target_context.codegen().magic_tuple()[2]
