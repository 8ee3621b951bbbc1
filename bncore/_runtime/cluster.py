"""Independent pieces of work, on this machine's threads or through joblib on a Dask cluster."""

import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from bncore._runtime.threads import is_worker, new_signal, progress_bar, thread_map, working_for


def repeat[T](
    function: Callable[[Any, Any], T], items: Iterable[Any], shared: Any = None, label: str = "repeats"
) -> list[T]:
    """`[function(shared, item) for item in items]`, in parallel.

    The work goes to a Dask cluster when BNCORE_SCHEDULER holds a scheduler's address, or inside
    `joblib.parallel_config(backend="dask")`. Each worker is then sent `shared` once.
    """
    items = list(items)
    with ExitStack() as stack:
        client = None if is_worker() else _client(stack)
        if client is None:
            return thread_map(lambda item: function(shared, item), items, label=label)
        import joblib

        # As a task's result, and not scattered data, the parcel can be made again if its only worker dies.
        parcel = client.submit(_deliver, _Parcel(shared), pure=False)
        stack.enter_context(joblib.parallel_config(backend="dask", client=client))
        run = joblib.Parallel(n_jobs=-1, return_as="generator")
        results = run(joblib.delayed(_work)(function, parcel, item) for item in items)
        return list(progress_bar(label, len(items), iterable=results))


class _Parcel:
    """Keeps Dask from taking `shared` apart when it is a list or a dict."""

    def __init__(self, shared: Any) -> None:
        self.shared = shared


def _deliver(parcel: _Parcel) -> _Parcel:
    return parcel


def _work[T](function: Callable[[Any, Any], T], parcel: _Parcel, item: Any) -> T:
    with working_for(new_signal()):
        return function(parcel.shared, item)


def _client(stack: ExitStack) -> Any:
    address = os.environ.get("BNCORE_SCHEDULER")
    if not address:
        if "distributed" not in sys.modules or "joblib" not in sys.modules:
            return None
        return getattr(sys.modules["joblib"].parallel.get_active_backend()[0], "client", None)
    try:
        from distributed import Client
    except ImportError as error:
        raise ValueError("BNCORE_SCHEDULER is set, but Dask is missing; install bncore's `cluster` extra") from error
    try:
        return stack.enter_context(Client(address, set_as_default=False))
    except OSError as error:
        raise ValueError(f"no Dask scheduler answers at {address}") from error
