"""Scratch space that outlives its counter, for the next one on rows of the same shape.

Setting that space up, and having the system map its pages, takes as long as a small search. It carries no counts over.
"""

import weakref
from typing import Any

MOST_KEPT = 4

# An owner is watched, and does not hand its space back: Python would swallow a Ctrl-C that came during `__del__`.
# Each step on the dict is atomic, so threads need no lock.
_kept: dict[object, tuple[Any, weakref.ref[Any], dict[str, Any]]] = {}


def take_spare(shape: Any) -> dict[str, Any] | None:
    """Some space of this shape whose owner is gone, if there is any."""
    for ticket, (kept_shape, owner, space) in _kept.copy().items():
        if owner() is None and kept_shape == shape and _kept.pop(ticket, None):
            return space
    return None


def keep_after(owner: object, shape: Any, space: dict[str, Any]) -> None:
    """Offer this space once `owner` is gone, in place of the oldest on offer."""
    _kept[object()] = shape, weakref.ref(owner), space
    for ticket in list(_kept)[:-MOST_KEPT]:
        _kept.pop(ticket, None)
