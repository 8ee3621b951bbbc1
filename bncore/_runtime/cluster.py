"""Independent pieces of work, on this machine's threads or on a Dask cluster."""

import math
import os
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from itertools import batched
from typing import Any

from bncore._runtime.threads import is_worker, new_signal, progress_bar, thread_map, working_for

FIRST_WORKER_SECONDS = 10
TASKS_PER_THREAD = 64  # enough to even out the load; each costs Dask some milliseconds


def repeat[T](
    function: Callable[[Any, Any], T], items: Iterable[Any], shared: Any = None, label: str = "repeats"
) -> list[T]:
    """`[function(shared, item) for item in items]`, in parallel.

    The work goes to a Dask cluster when BNCORE_SCHEDULER holds a scheduler's address, or inside
    `joblib.parallel_config(backend="dask")`. Each worker is then sent `shared` once.
    """
    items = list(items)
    with ExitStack() as stack:
        client = None if is_worker() or not items else _client(stack)
        if client is None:
            return thread_map(lambda item: function(shared, item), items, label=label)
        return _on_cluster(client, _Parcel((function, shared)), items, label)


class _Parcel:
    """Keeps Dask from taking its contents apart, as it does with a list, a tuple or a dict."""

    def __init__(self, contents: tuple[Any, ...]) -> None:
        self.contents = contents


def _on_cluster(client: Any, job: _Parcel, items: list[Any], label: str) -> list[Any]:
    """Not through joblib.Parallel, which waits for ever on a task that Dask itself fails."""
    from distributed import KilledWorker, as_completed

    tasks = _submit(client, job, items)
    results = {}
    try:
        with progress_bar(label, len(items)) as bar:
            for task in as_completed(tasks, loop=client.loop):
                results[task] = task.result()
                bar.update(len(results[task]))
    except KilledWorker as error:
        raise RuntimeError(
            f"each Dask worker that took one piece of the work ({label}) died; "
            "if their logs say that memory ran out, give each worker more memory or fewer threads"
        ) from error
    finally:
        for task in tasks:  # a traceback would keep them, and the cluster would go on working
            task.release()
    return [result for task in tasks for result in results[task]]


def _submit(client: Any, job: _Parcel, items: list[Any]) -> list[Any]:
    """A future for each batch of items."""
    try:
        # As a task's result, and not scattered data, the job can be made again if its only worker dies.
        delivered = client.submit(_deliver, job, pure=False)
        size = math.ceil(len(items) / (TASKS_PER_THREAD * _thread_count(client)))
        batches = [_Parcel(batch) for batch in batched(items, size, strict=False)]
        return client.map(_work, batches, job=delivered, pure=False)
    except TypeError as error:
        raise TypeError(
            "to run on a cluster, the function, the items and the shared data must be picklable; "
            "make any lock, connection or open file inside the function"
        ) from error


def _deliver(parcel: _Parcel) -> _Parcel:
    return parcel


def _work(batch: _Parcel, job: _Parcel) -> list[Any]:
    function, shared = job.contents
    with working_for(new_signal()):
        return [function(shared, item) for item in batch.contents]


def _thread_count(client: Any) -> int:
    try:
        client.wait_for_workers(1, timeout=FIRST_WORKER_SECONDS)
    except TimeoutError as error:
        address = client.scheduler.address
        raise TimeoutError(f"the Dask scheduler has no workers; start one with `dask worker {address}`") from error
    return max(1, sum(client.nthreads().values()))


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
