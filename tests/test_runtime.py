"""All that leans on the internals of numba, LLVM or pandas."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bncore._runtime import vectors
from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.frames import categorical_frame, column_arrays, plain_series
from bncore._runtime.interfaces import Callback, Interface, call_back
from bncore._runtime.random_numbers import splitmix64
from bncore._runtime.simd import aligned_bytes, four_overlaps, intersect, lowest_bit, matches, popcount
from bncore._runtime.structs import Struct, address

CALLER = """
import sys
from bncore._runtime.compiler import kernel
from package import callee

@kernel
def caller():
    return callee()

answer = caller()
print(answer, "numba.cpython.charseq" not in sys.modules)  # which numba imports before it compiles
"""
CALLEE = "from bncore._runtime.compiler import leaf\nN = {}\n@leaf\ndef callee():\n    return {}\n"
SCALE = Interface(0, np.empty(0))
call_scale = SCALE.call


def test_an_edit_reaches_a_caller_in_another_file_and_a_bad_cache_does_no_harm(tmp_path):
    (tmp_path / "caller.py").write_text(CALLER)
    (tmp_path / "package").mkdir()
    (tmp_path / "package" / "__init__.py").write_text("from package.inner import callee\n")

    def run(constant, body, cache="cache"):
        (tmp_path / "package" / "inner.py").write_text(CALLEE.format(constant, body))
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / cache)}
        return subprocess.check_output([sys.executable, "-B", "caller.py"], cwd=tmp_path, env=environment, text=True)

    assert run(1, "N") == "1 False\n"
    assert run(1, "N  # a comment") == "1 True\n"
    assert run(2, "N") == "2 False\n"
    assert run(2, "N + 1") == "3 False\n"
    for i, path in enumerate((tmp_path / "cache").rglob("*.bin")):
        path.write_bytes(path.read_bytes()[: 100 * (i % 2)])
    assert run(1, "N") == "1 False\n"
    assert run(1, "N", cache="caller.py/not a folder") == "1 False\n"


@leaf
def use_struct(outer):
    outer.count += 2
    outer.table[1, 2] = outer.inner.rate * outer.table.shape[0]


def test_kernels_read_and_write_a_structs_fields():
    outer = Struct(count=5, table=np.zeros((2, 3)), inner=Struct(rate=1.5))
    use_struct(outer)
    assert outer.current("count") == 7
    assert outer.table.tolist() == [[0, 0, 0], [0, 0, 3]]
    with pytest.raises(TypeError, match="contiguous"):
        Struct(table=outer.table.T)


@leaf
def multiply(state, count, numbers):
    if count < 0:
        raise ValueError("negative")
    for i in range(count):
        numbers[i] *= state.factor
    return count


@kernel
def through_interface(code, state, count, numbers, callback):
    call_back(callback, call_scale(code, state, (count, numbers)))


def test_a_kernel_calls_another_and_python_by_address():
    state, numbers, heard = Struct(factor=3.0), np.ones(3), []
    callback = Callback(heard.append)
    through_interface(*SCALE.bind(multiply, state), 2, numbers, callback.address)
    assert (numbers.tolist(), heard) == ([3, 3, 1], [2])
    with pytest.raises(ValueError, match="negative"):
        through_interface(*SCALE.bind(multiply, state), -1, numbers, callback.address)


@leaf
def vector_formulas(numbers, logs, mixed):
    for first in range(0, len(numbers), vectors.WIDTH):
        x = vectors.load(numbers[first:])
        vectors.store(logs[first:], vectors.log(x))
        vectors.store(mixed[first:], (2 - x) / (x + vectors.spread(1)) * 0.5)


def test_vectors_do_numpys_arithmetic():
    numbers = np.concatenate([np.geomspace(1e-300, 1e300, 4000), np.linspace(0.5, 2, 4000)])
    logs, mixed = np.empty((2, len(numbers)))
    vector_formulas(numbers, logs, mixed)
    assert_allclose(logs, np.log(numbers), rtol=1e-15, atol=5e-13)
    assert (mixed == (2 - numbers) / (numbers + 1) * 0.5).all()


@leaf
def bit_operations(start, size):
    other, target = start + 4 * size, start + 5 * size
    return (
        four_overlaps(start, other, size),
        intersect(target, start, other, size),
        matches(start, 7),
        popcount(-8),
        lowest_bit(-8),
    )


def test_bit_operations_agree_with_numpy():
    sets = aligned_bytes(6 * 128).reshape(6, 128)
    sets[:] = np.random.default_rng(0).integers(16, size=sets.shape)
    four, one, sevens, count, lowest = bit_operations(address(sets), 128)
    overlaps = np.bitwise_count(sets[:4] & sets[4]).sum(axis=1)
    assert [four >> 16 * i & 0xFFFF for i in range(4)] == overlaps.tolist()
    assert one == overlaps[0]
    assert (sets[5] == sets[0] & sets[4]).all()
    assert [sevens >> i & 1 for i in range(64)] == (sets[0, :64] == 7).tolist()
    assert (count, lowest) == (61, 3)


def test_splitmix_gives_the_published_sequence():
    words = [splitmix64(np.uint64(1234567), index) for index in (1, 2, 3)]
    assert words == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_short_cuts_through_pandas_equal_the_long_way():
    columns = {"b": pd.Categorical(["x", None]), "a": pd.Categorical([1, 2])}
    pd.testing.assert_frame_equal(categorical_frame(columns), pd.DataFrame(columns))
    mixed = pd.DataFrame({"n": [1.5, 2], "s": ["x", "y"], "m": [3.0, 4]})
    assert [list(array) for array in column_arrays(mixed)] == [mixed[name].tolist() for name in mixed]
    index = pd.Index(["x", "y"])
    pd.testing.assert_series_equal(plain_series(np.ones(2), index, "p"), pd.Series(np.ones(2), index, name="p"))
