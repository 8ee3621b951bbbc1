"""A kernel's code, with all that it needs of other kernels', and the way that it is loaded."""

import hashlib
from functools import cache
from typing import Any

from llvmlite import binding as llvm
from numba.core import cgutils, config
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from bncore._runtime.codegen.builders import Build
from bncore._runtime.codegen.machine_code import link

_loaded: set[str] = set()


class Library:
    """What numba's lowering takes for a code library of its own.

    `sources` are modules of LLVM's language, which a caller takes in. `objects` are machine code, which it calls by
    name. Both are by a name that is the same in every process.
    """

    recorded_timings = None

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self.objects: dict[str, Build | bytes] = {}
        self._reload_init: set[Any] = set()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"objects": {name: _finished(made) for name, made in self.objects.items()}}

    @property
    def size(self) -> int:
        """The length of the sources."""
        return sum(map(len, self.sources.values()))

    def create_ir_module(self, name: str) -> Any:
        return _codegen()._create_empty_module(name)

    def add_ir_module(self, module: Any) -> None:
        source = cgutils.normalize_ir_text(str(module))
        if "numba.dynamic.globals" in source:
            raise TypeError(f"{module.name} names a global that has an address in this process only; pass it in")
        self.sources |= _named(source)

    def add_linking_library(self, library: Any) -> None:
        if isinstance(library, Library):
            self.sources |= library.sources
            self.objects |= library.objects
        elif library is not rtsys.library:  # which is loaded already
            self.sources |= _source_of(library)

    def built(self, *exported: str, level: int = 3) -> Library:
        """The same code with its sources turned into one object, which has these names."""
        if not self.sources:
            return self
        target: dict[str, Any] = {}
        _codegen()._customize_tm_options(target)
        library = Library()
        build = Build(list(self.sources.values()), exported, min(level, int(vars(config)["OPT"])), target)
        library.objects = self.objects | {exported[0]: build}
        return library

    def address_of(self, function: str) -> int:
        """Where a function of the objects is, once they are loaded."""
        self._ensure_finalized()
        return int(_codegen()._engine.get_function_address(function))

    # A function that numba compiles in its own way may call a kernel too, and then asks for these two.

    def _ensure_finalized(self) -> None:
        rtsys.initialize(cpu_target.target_context)
        engine = _codegen()._engine._ee
        for name, made in self.objects.items():
            if name not in _loaded:
                engine.add_object_file(llvm.ObjectFileRef.from_data(_finished(made)))
                _loaded.add(name)
        engine.finalize_object()

    def _get_module_for_linking(self) -> Any:
        return link([str(self.create_ir_module("kernels")), *self.sources.values()])


def _codegen() -> Any:
    return cpu_target.target_context.codegen()


def _finished(made: Build | bytes) -> bytes:
    return made.result() if isinstance(made, Build) else made


def _named(source: str) -> dict[str, str]:
    return {hashlib.sha256(source.encode()).hexdigest(): source}


@cache
def _source_of(library: Any) -> dict[str, str]:
    """Of one of numba's own libraries, such as that for `min`."""
    return _named(str(library._get_module_for_linking()))
