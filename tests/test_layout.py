"""The shape of the package, as docs/architecture.md promises it."""

import re
from collections import Counter
from pathlib import Path

import bncore as bn

PACKAGE = Path(bn.__file__).parent
MODULES = [path for path in PACKAGE.rglob("*.py") if path.stem != "__init__"]


def test_folders_are_small_and_no_two_modules_share_a_name():
    assert {folder.name: n for folder, n in Counter(path.parent for path in MODULES).items() if n > 14} == {}
    assert [name for name, n in Counter(path.stem for path in MODULES).items() if n > 1] == []


def test_only_the_runtime_leans_on_internals():
    internals = re.compile(r"^\s*(from|import) (numba|llvmlite|pandas\.core|pandas\.api\.internals)", re.MULTILINE)
    assert [p.name for p in MODULES if "_runtime" not in p.parts and internals.search(p.read_text("utf-8"))] == []


def test_every_public_name_loads():
    assert len(bn.__all__) > 25
    assert [name for name in bn.__all__ if getattr(bn, name) is None] == []
