"""Compiled kernels on disk, filed under a digest of all that went into them.

numba's own cache looks only at a kernel's file, so it misses an edit to a kernel or a constant that lies in another.
This one follows the names that a kernel uses. It is only ever a short cut: a file that is cut short is compiled again,
and a folder that cannot be written is done without.
"""

import hashlib
import pickle
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import config, extending, serialize
from numba.core.registry import cpu_target

FOLDER = Path(getattr(config, "CACHE_DIR", "") or platformdirs.user_cache_dir("bncore")) / "kernels"
HERE = Path(__file__).parent
# These shape a kernel's code without being named in it.
CODE_GENERATORS = (
    "../compiler.py",
    "../structs.py",
    "../vectors.py",
    "translation.py",
    "short_cuts.py",
    "lowering.py",
    "aggregates.py",
    "linking.py",
    "machine_code.py",
)

_unsaved: list[tuple[Path, Any]] = []


def path_of(function: Any, *particulars: Any) -> Path:
    """The file for one kernel, and whatever else tells its forms apart."""
    machine = cpu_target.target_context.codegen().magic_tuple()
    key = repr((fingerprint(function), particulars, machine, _toolchain()))
    return FOLDER / f"{function.__name__}-{hashlib.sha256(key.encode()).hexdigest()[:24]}.bin"


def load(path: Path) -> Any:
    """What was saved there, or None."""
    try:
        return pickle.loads(zlib.decompress(path.read_bytes()))
    except OSError, zlib.error, ImportError:  # a kernel that was sent from another process has no module
        return None


def save_later(path: Path, compiled: Any) -> None:
    """Saving waits for machine code, so it is put off until `flush`."""
    _unsaved.append((path, compiled))


def flush() -> None:
    while _unsaved:
        path, compiled = _unsaved.pop()
        draft = path.with_suffix(f".{uuid.uuid4().hex}.part")
        with suppress(OSError):
            FOLDER.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_bytes(zlib.compress(serialize.dumps(compiled), 1))  # zlib adds a checksum
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)


@cache
def _toolchain() -> tuple[Any, ...]:
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [getattr(config, name) for name in ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")]
    return *versions, *settings, *(_file_digest(HERE / name) for name in CODE_GENERATORS)


@cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


@cache
def fingerprint(function: FunctionType) -> str:
    """A digest of a kernel's bytecode and of every kernel and constant that it names, however far down."""
    codes = list(_nested(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    parts: list[Any] = [function.__module__, function.__qualname__, function.__defaults__]
    for code in codes:
        constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
        parts += code.co_code, code.co_names, code.co_varnames, constants
    values = [function.__globals__.get(name) for name in names]
    values += [cell.cell_contents for cell in function.__closure__ or ()]
    for module in [value for value in values if isinstance(value, ModuleType)]:
        values += [vars(module).get(name) for name in names]
    parts += [_describe(value) for value in values]
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _describe(value: Any) -> Any:
    """What a global is to the compiler, in a form that is the same in every process."""
    if hasattr(type(value), "get_call_template"):
        return fingerprint(value.py_func), sorted(value.targetoptions.items())
    if isinstance(value, extending._Intrinsic):
        return value._name, _file_digest(Path(value._defn.__code__.co_filename))
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, tuple):
        return [_describe(item) for item in value]
    if isinstance(value, int | float | str | bytes | np.generic):
        return value
    return getattr(value, "__name__", None), getattr(value, "_fields", None)
