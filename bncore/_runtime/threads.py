"""Threads for kernels that release the GIL, with a progress bar and a prompt stop on Ctrl-C."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from bncore._runtime.notices import notice_stream

STOP, DONE = 0, 1
"""The slots of a signal: kernels return early once STOP is set, and may count their finished steps in DONE."""

BAR_SECONDS = 0.25  # between updates of a progress bar

_inside = threading.local()


def is_worker() -> bool:
    """Whether this thread is doing one piece of a job that is already shared out."""
    return getattr(_inside, "signal", None) is not None


def new_signal() -> np.ndarray:
    """The signal of the job that this thread works for, or a fresh one."""
    signal = getattr(_inside, "signal", None)
    return np.zeros(2, np.int64) if signal is None else signal


def thread_count() -> int:
    """As many as are allowed; but one inside work that is already shared out."""
    return 1 if is_worker() else allowed_threads()


def allowed_threads() -> int:
    """BNCORE_THREADS, or every core."""
    setting = os.environ.get("BNCORE_THREADS")
    if not setting:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"BNCORE_THREADS must be a whole number from 1 up, not {setting!r}")
    return int(setting)


@contextmanager
def working_for(signal: np.ndarray) -> Iterator[None]:
    """Mark this thread as one worker of a larger job: it starts no threads, shows no bar and obeys that job's stop."""
    outer = getattr(_inside, "signal", None)
    _inside.signal = signal
    try:
        yield
    finally:
        _inside.signal = outer


def progress_bar(label: str, total: int | None = None, delay: float = 2.0, **options: Any) -> Any:
    """A bar that appears only when work turns out long, and leaves nothing behind. BNCORE_PROGRESS=0 hides it."""
    from tqdm import tqdm

    hidden = os.environ.get("BNCORE_PROGRESS") == "0" or is_worker()
    return tqdm(desc=label, total=total, delay=delay, leave=False, file=notice_stream(), disable=hidden, **options)


def thread_map[T](
    function: Callable[[Any], T],
    items: Iterable[Any],
    *,
    heavy: bool = True,
    brief: bool = False,
    label: str = "working",
    signal: np.ndarray | None = None,
    total: int | None = None,
) -> list[T]:
    """`function` of each item, in order.

    Work that is not `heavy` (a few milliseconds in all) stays on this thread. Otherwise this thread only waits, so
    that it can show progress and hear Ctrl-C: it then drops the items not yet begun and sets `signal[STOP]`.
    If heavy work is too `brief` to need either, this thread takes its share, which saves waking another.
    The bar counts items or, given a signal, `signal[DONE]` out of `total`.
    """
    if not heavy or is_worker():
        return [function(item) for item in items]
    job = _Job(function, list(items), new_signal() if signal is None else signal)
    bar = None
    try:
        threads = thread_count()
        for _ in range(min(threads, len(job.items)) - int(brief)):
            _pool(os.getpid(), threads).put(job)
        if brief:
            job.work()
        while len(job.results) < len(job.items) and not job.failures:
            if job.is_quiet_for(BAR_SECONDS):
                if bar is None:
                    bar = progress_bar(label, len(job.items) if signal is None else total)
                done = len(job.results) if signal is None else int(signal[DONE])
                bar.update(min(done, bar.total or done) - bar.n)
        if job.failures:
            raise job.failures[0]
        return [job.results[place] for place in range(len(job.items))]
    except BaseException:
        job.abandon()
        raise
    finally:
        if bar is not None:
            bar.close()


class _Job:
    """Items that threads take in turn.

    It holds no lock that is written in Python, as a Future does: Ctrl-C can land while such a lock is held, and the
    threads then wait for it for ever. Each step on its containers is atomic.
    """

    def __init__(self, function: Callable[[Any], Any], items: list[Any], signal: np.ndarray) -> None:
        self.function = function
        self.items = items
        self.signal = signal
        self.waiting = deque(range(len(items)))
        self.results: dict[int, Any] = {}
        self.failures: list[BaseException] = []
        self.busy: set[int] = set()
        self.news: SimpleQueue[None] = SimpleQueue()

    def work(self) -> None:
        self.busy.add(threading.get_ident())
        try:
            with working_for(self.signal):
                while (place := self._next()) is not None:
                    self.results[place] = self.function(self.items[place])
        except BaseException as error:
            self.failures.append(error)
        self.busy.discard(threading.get_ident())
        self.news.put(None)

    def _next(self) -> int | None:
        try:
            return self.waiting.popleft()
        except IndexError:
            return None

    def is_quiet_for(self, seconds: float) -> bool:
        """Wait until a thread finishes; true if none did in that time."""
        try:
            self.news.get(timeout=seconds)
        except Empty:
            return True
        return False

    def abandon(self) -> None:
        """Drop the items not yet begun, and wait for the others to obey the stop."""
        self.waiting.clear()
        self.signal[STOP] = 1
        while self.busy:
            self.is_quiet_for(BAR_SECONDS)


class Lane(NamedTuple):
    """One of `total` equal shares of a job, each done by one thread with its own scratch space."""

    number: int
    total: int

    def share_of[T](self, items: Sequence[T]) -> Iterator[T]:
        """Every `total`-th item, until the job is told to stop."""
        signal = new_signal()
        for item in items[self.number :: self.total]:
            if signal[STOP]:
                return
            yield item


def lane_count(heavy: bool) -> int:
    """How many lanes `in_lanes` will use."""
    return thread_count() if heavy else 1


def in_lanes[T](work: Callable[[Lane], T], *, heavy: bool, brief: bool = False, label: str = "working") -> list[T]:
    """`work` on each lane of a job: one lane for each thread if it is `heavy`, and else one in all."""
    lanes = lane_count(heavy)
    return thread_map(work, [Lane(number, lanes) for number in range(lanes)], heavy=heavy, brief=brief, label=label)


@cache
def _pool(process: int, threads: int) -> SimpleQueue[_Job]:
    """The queue of some threads that are kept between jobs. They do not survive a fork, so each process has its own."""
    jobs: SimpleQueue[_Job] = SimpleQueue()

    def serve() -> None:
        while True:
            jobs.get().work()

    for _ in range(threads):
        threading.Thread(target=serve, name="bncore", daemon=True).start()
    return jobs
