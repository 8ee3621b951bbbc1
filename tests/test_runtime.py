"""All that leans on the internals of numba, LLVM or pandas."""

import gc
import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import cloudpickle
import numba
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bncore as bn
from bncore._runtime import vectors
from bncore._runtime.arrays import TILE, mirror, place_among, transposed
from bncore._runtime.codegen import kernel_cache
from bncore._runtime.compiler import kernel, leaf
from bncore._runtime.frames import categorical_frame, column_arrays, labels_of, no_collection, plain_series
from bncore._runtime.interfaces import Callback, Interface, call_back
from bncore._runtime.random_numbers import splitmix64
from bncore._runtime.simd import (
    GROUP,
    MOST_GROUPS,
    PLACES_IN_BYTE,
    aligned_bytes,
    count_bits,
    four_overlaps,
    intersect,
    list_bits,
    lowest_bit,
    matches,
    popcount,
)
from bncore._runtime.structs import Struct, address
from bncore.counts.contingency import Counter, begin, tabulate
from bncore.counts.rows import NOTHING, rows_of
from bncore.data import code_type

CALLER = """
from bncore._runtime import compiler
from bncore._runtime.codegen import kernel_cache
from bncore._runtime.compiler import kernel
from package import callee

translated, translate = [], compiler.translate
compiler.translate = lambda *arguments: translated.append(1) or translate(*arguments)

@kernel
def caller():
    return callee()

answer = caller()
print(answer, not translated)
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


LARGE_CALLEE = """
import sys
from bncore._runtime.codegen import translation
from bncore._runtime.codegen import kernel_cache
from bncore._runtime.compiler import kernel

translation.MOST_INLINED = 0
{}

@kernel
def callee(n):
    return max(n, 3)

@kernel
def first(n):
    return callee(n) + 1

@kernel
def second(n):
    return callee(n) + first(n)

print(*(globals()[name](2) for name in sys.argv[1:]))
"""


@pytest.mark.parametrize("setting", ["", "sys.executable = 'absent'", "import os; os.environ['BNCORE_THREADS'] = '1'"])
def test_machine_code_from_different_runs_is_linked_by_name_with_or_without_builders(tmp_path, setting):
    (tmp_path / "program.py").write_text(LARGE_CALLEE.format(setting))

    def run(*names):
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.check_output([sys.executable, "program.py", *names], cwd=tmp_path, env=environment, text=True)

    assert run("first") == "4\n"
    for path in tmp_path.rglob("callee-*.bin"):  # so that it is compiled again, and then met twice
        path.unlink()
    assert run("second", "first") == "7 4\n"
    assert run("callee", "second") == "3 7\n"


def test_a_function_that_numba_compiles_in_its_own_way_can_call_kernels():
    rows = rows_of(bn.Data(pd.DataFrame({"a": [0, 1, 1]})))
    counter, nobody = Counter(rows), np.empty(0, np.int64)

    @numba.njit
    def count(counter, nobody, constant):
        begin(counter, nobody, 0, constant)
        tabulate(counter, 0)
        return counter.joint[1] + lowest_bit(4)

    assert count(counter, nobody, np.array([NOTHING])) == 2 + 2


def test_a_kernel_can_be_sent_to_another_process_again_and_again(tmp_path):
    sent = cloudpickle.dumps(leaf(lambda n: n + 1))
    program = "import pickle, sys; print(pickle.load(sys.stdin.buffer)(1))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for _ in range(2):  # the second meets what the first left in the cache
        assert subprocess.check_output([sys.executable, "-c", program], input=sent, env=environment) == b"2\n"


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
def lane_by_lane(numbers, found):
    x = vectors.load(numbers)
    vectors.store(found[0], vectors.sqrt(x))
    vectors.store(found[1], vectors.pick(x, (7, 0, 0, 2, 1, 6, 5, 3)))
    vectors.store(found[2], vectors.if_above(x, 3, 2 * x, -1))
    return vectors.any_positive(x - 6), vectors.any_positive(x - 7), vectors.total(x)


def test_vectors_choose_among_their_lanes_and_add_them_up():
    numbers, found = np.array([3.0, 0, 7, 1, 4, 4, 2, 5]), np.empty((3, 8))
    assert lane_by_lane(numbers, found) == (True, False, 26)
    picked = numbers[[7, 0, 0, 2, 1, 6, 5, 3]]
    assert (found == [np.sqrt(numbers), picked, np.where(numbers > 3, 2 * numbers, -1)]).all()


@leaf
def bit_operations(start, size, four):
    other, target = start + 4 * size, start + 5 * size
    return (
        four_overlaps(four.ctypes.data, other, size),
        intersect(target, start, other, size),
        matches(start, 7),
        popcount(-8),
        lowest_bit(-8),
    )


def test_bit_operations_agree_with_numpy():
    sets = aligned_bytes(6 * 128).reshape(6, 128)
    sets[:] = np.random.default_rng(0).integers(16, size=sets.shape)
    four, one, sevens, count, lowest = bit_operations(address(sets), 128, np.array([*map(address, sets)]))
    overlaps = np.bitwise_count(sets[:4] & sets[4]).sum(axis=1)
    assert [four >> 16 * i & 0xFFFF for i in range(4)] == overlaps.tolist()
    assert one == overlaps[0]
    assert (sets[5] == sets[0] & sets[4]).all()
    assert [sevens >> i & 1 for i in range(64)] == (sets[0, :64] == 7).tolist()
    assert (count, lowest) == (61, 3)


@leaf
def list_word(word, listed):
    list_bits(word, 640, listed.ctypes.data, PLACES_IN_BYTE.ctypes.data)


@pytest.mark.parametrize("word", [0, -1, 1, -(2**63), 0x0F00_A5FF_0001_8000])
def test_a_words_bits_are_listed_in_order(word):
    listed, expected = np.zeros(72, np.uint32), [640 + 32 * i for i in range(64) if word >> i & 1]
    list_word(word, listed)
    assert listed[: len(expected)].tolist() == expected


@pytest.mark.parametrize("size", [1, 2, 7, 8, 9])
def test_a_key_is_found_among_rising_ones_and_an_absent_one_gets_a_neighbour(size):
    rising = 2 * np.arange(size) - 5
    assert [place_among(rising, key) for key in rising] == [*range(size)]
    assert [place_among(rising, key) for key in [-6, *(rising + 1)]] == [0, *range(size)]


@pytest.mark.parametrize("size", [1, TILE, 2 * TILE + 3])
def test_a_matrix_is_transposed_and_mirrored_tile_by_tile(size):
    upper = np.triu(np.random.default_rng(0).random((size, size)), 1)
    assert np.array_equal(transposed(upper), upper.T)
    expected = upper + upper.T
    mirror(upper)
    assert np.array_equal(upper, expected)


@leaf
def add_up_bits(sets, listed, counts, width):
    count_bits(sets.ctypes.data, listed.ctypes.data, len(listed) // GROUP, counts.ctypes.data, width, True)


@pytest.mark.parametrize("groups", [0, 1, MOST_GROUPS])
@pytest.mark.parametrize("share", [0.1, 0.5, 1])
@pytest.mark.parametrize(("width", "written"), [(1, 32), (32, 32), (33, 64), (225, 256), (700, 256)])
def test_sets_are_added_up_bit_by_bit(groups, share, width, written):
    rng = np.random.default_rng(0)
    bits, listed = rng.random((300, 256)) < share, rng.integers(300, size=groups * GROUP, dtype=np.uint32)
    sets, counts = aligned_bytes(300 * 32).reshape(300, 32), np.full(256, 7, np.int32)
    sets[:] = np.packbits(bits, axis=1, bitorder="little")
    add_up_bits(sets, 32 * listed, counts, width)
    assert (counts == 7 + bits[listed].sum(axis=0) * (np.arange(256) < written)).all()


def test_splitmix_gives_the_published_sequence():
    words = [splitmix64(np.uint64(1234567), index) for index in (1, 2, 3)]
    assert words == [6457827717110365317, 3203168211198807973, 9817491932198370423]


def test_short_cuts_through_pandas_equal_the_long_way():
    columns = {"b": pd.Categorical(["x", None]), "a": pd.Categorical([1, 2]), "c": pd.Categorical([0, 126], range(127))}
    states = {name: column.categories for name, column in columns.items()}
    for width in code_type, lambda _: np.int64:
        codes = [column.codes.astype(width(len(column.categories))) for column in columns.values()]
        pd.testing.assert_frame_equal(categorical_frame(list(columns), codes, states), pd.DataFrame(columns))
    mixed = pd.DataFrame({"n": [1.5, 2], "s": ["x", "y"], "m": [3.0, 4]})
    assert [list(array) for array in column_arrays(mixed)] == [mixed[name].tolist() for name in mixed]
    for labels in mixed.columns, pd.Index([3, 1]), pd.Index([], dtype="str"), pd.MultiIndex.from_tuples([("a", 1)]):
        assert labels_of(labels) == labels.tolist()
    for array in np.empty(0), np.ones((3, 4))[1:, 2:], np.frombuffer(b"abc", np.uint8):
        assert address(array) == array.ctypes.data
    index = pd.Index(["x", "y"])
    pd.testing.assert_series_equal(plain_series(np.ones(2), index, "p"), pd.Series(np.ones(2), index, name="p"))


@pytest.mark.parametrize("was_on", [True, False])
def test_the_garbage_collector_is_left_as_it_was_found(was_on):
    try:
        gc.enable() if was_on else gc.disable()
        with suppress(KeyboardInterrupt), no_collection():
            assert not gc.isenabled()
            raise KeyboardInterrupt
        assert gc.isenabled() == was_on
    finally:
        gc.enable()


def test_every_module_that_teaches_numba_an_operation_is_part_of_the_cache_key():
    keyed = {(kernel_cache.HERE / name).resolve() for name in kernel_cache.CODE_GENERATORS}
    teaching = re.compile(r"lower_(builtin|getattr|setattr|cast|constant)|\boverload\(")
    teachers = {path for path in Path(bn.__file__).resolve().parent.rglob("*.py") if teaching.search(path.read_text())}
    assert len(teachers) >= 2
    assert teachers <= keyed


SCORES_TO_THE_LAST_BIT = """
import zlib
import bncore as bn
from bncore.counts.cache import n_log_n_table, units_per_nat

rows = bn.datasets.disguised("hailfinder", 0).sample(1000)  # it has many graphs whose scores tie
learned = bn.learn(rows)
print(learned.dag.arcs, [bn.score(bn.DAG([name]), rows, "hierarchical") for name in rows])
print(zlib.crc32(n_log_n_table(units_per_nat(50_000))))
"""


def test_the_routines_that_numpy_picks_for_a_processor_cannot_break_a_tie():
    newer = " ".join(np.show_config("dicts")["SIMD Extensions"].get("found", []))
    old_processor = {"OPENBLAS_CORETYPE": "Nehalem", "NPY_DISABLE_CPU_FEATURES": newer}
    here, there = (
        subprocess.check_output([sys.executable, "-c", SCORES_TO_THE_LAST_BIT], env=os.environ | settings)
        for settings in ({}, old_processor)
    )
    assert here == there
