"""Indexing, loops and calls, as bncore compiles them, against Python running the same function."""

import weakref
from itertools import product

import numpy as np
import pytest

from bncore._runtime.compiler import kernel, leaf

BOUNDS = [-9, -5, -4, -1, 0, 1, 4, 5, 9]


@kernel
def views(cube, a, b, i):
    line = cube[i, i]
    return line[a:b], line[a:], line[:b], line[:], line[1:-1], cube[i], cube[a:b], cube[i, a:b], cube[i, i, a:b]


@kernel
def views_that_numba_makes(cube, a, b, i):
    return (cube[a:b, i], cube[:, :, a:b], cube[i, i, a:b:2], cube[i, i, b:a:-1], cube.T[i])


@pytest.mark.parametrize("function", [views, views_that_numba_makes])
@pytest.mark.parametrize("kind", [np.int8, np.float64, bool])
def test_views_are_numpys(function, kind):
    cube = (np.arange(60) % 7).astype(kind).reshape(3, 4, 5)
    for a, b, i in product(BOUNDS, BOUNDS, [-3, -1, 0, 2]):
        for ours, theirs in zip(function(cube, a, b, i), function.py_func(cube, a, b, i), strict=True):
            assert (ours.shape, ours.tolist()) == (theirs.shape, theirs.tolist())
            assert not ours.size or (ours.ctypes.data, ours.strides) == (theirs.ctypes.data, theirs.strides)


@leaf
def write_through(square, a, b):
    rest = square[-1][a:b]
    for i in range(len(rest)):
        rest[-1 - i] = 100 + i
    square[0, -1] = rest.size + square[1:].size + square[np.uint64(1), np.uint8(2)]


def test_a_view_is_written_through():
    for a, b in product(BOUNDS, BOUNDS):
        ours, theirs = np.arange(15).reshape(3, 5), np.arange(15).reshape(3, 5)
        write_through(ours, a, b)
        write_through.py_func(theirs, a, b)
        assert ours.tolist() == theirs.tolist()


@leaf
def loops(a, b):
    digest, last = 0, -99
    for i in range(a, b):
        for j in range(i):
            if j == 2:
                continue
            if j > 5:
                break
            digest = (31 * digest + np.int64(j)) % 1009
        last = np.int64(i)
        b = a  # the range was fixed at the start
    steps = range(a)
    for place, i in enumerate(steps):
        digest += place * np.int64(i)
    for i in steps:
        digest += np.int64(i)
    for i in range(9, np.int64(a), -2):
        digest += i
    return digest, last, len(steps)


@pytest.mark.parametrize("kind", [np.int64, np.int32, np.uint64])
def test_loops_run_as_in_python(kind):
    for a, b in product(np.array(BOUNDS)[-5 if kind is np.uint64 else 0 :].astype(kind), repeat=2):
        assert loops(a, b) == loops.py_func(a, b)


@leaf
def halved(n, by=2):
    if n % by:
        raise ValueError("a remainder")
    return n // by


@leaf
def quartered(n):
    if n > 0:
        half = halved(n)  # assigned once, but not on every path
    return halved(half, by=2) if n > 0 else halved(n)


@kernel
def quartered_or_less(n):
    try:
        return quartered(n)
    except Exception:
        return -1


def test_an_error_passes_through_its_callers_until_one_catches_it():
    assert [quartered(n) for n in (8, -8)] == [2, -4]
    for n in 3, 6, -3:
        with pytest.raises(ValueError, match="a remainder"):
            quartered(n)
    assert [quartered_or_less(n) for n in (8, 6, 3)] == [2, -1, -1]


@kernel
def tail(array):
    return array[1:]


@kernel
def third_on(array):
    for _ in range(2):
        array = tail(array)[:]
    return array


def test_a_view_keeps_its_array_alive_and_no_longer_than_itself():
    array = np.arange(5)
    watch, view = weakref.ref(array), third_on(array)
    del array
    assert watch() is not None
    assert view.tolist() == [2, 3, 4]
    del view
    assert watch() is None
