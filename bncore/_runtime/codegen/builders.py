"""Processes that make machine code while this one translates. Where they cannot, it is made here."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any

from bncore._runtime.codegen import machine_code
from bncore._runtime.threads import allowed_threads

BUILDERS = 2  # one translator cannot keep more at work
IDLE_SECONDS = 10  # after which a process ends


class Build:
    """An object file that may still be in the making. The `job` is the arguments of `machine_code.build`."""

    def __init__(self, *job: Any) -> None:
        self.job = job
        self._made: bytes | None = None
        self._replies: SimpleQueue[bytes | None] = SimpleQueue()
        self._awaited_in = os.getpid() if _builders() else None  # a fork leaves the builders behind
        if self._awaited_in:
            _waiting(os.getpid(), _builders()).put(self)

    def result(self) -> bytes:
        if self._awaited_in == os.getpid():
            self._awaited_in = None
            self._made = self._replies.get()
        if self._made is None:
            self._made = machine_code.build(*self.job)
        return self._made


def wake() -> None:
    """Start the processes, so that they are ready by the time there is work."""
    _waiting(os.getpid(), _builders())


def _builders() -> int:
    is_frozen = getattr(sys, "frozen", False)  # in a bundled program, sys.executable is no Python
    return 0 if is_frozen or allowed_threads() == 1 else BUILDERS


@cache
def _waiting(process: int, builders: int) -> SimpleQueue[Build]:
    """The queue of some threads. Each starts a process at once, and another whenever there is work for it."""
    builds: SimpleQueue[Build] = SimpleQueue()

    def serve() -> None:
        _hand_over(None, builds)
        while True:
            _hand_over(builds.get(), builds)

    for _ in range(builders):
        threading.Thread(target=serve, name="bncore builder", daemon=True).start()
    return builds


def _hand_over(build: Build | None, builds: SimpleQueue[Build]) -> None:
    """Give a new process this build, and then others, until it fails or none comes."""
    with suppress(Exception), _start_builder() as builder:  # a real fault is met again, and raised, in `result`
        try:
            while True:
                build = build or builds.get(timeout=IDLE_SECONDS)
                pickle.dump(build.job, builder.stdin)
                builder.stdin.flush()
                build._replies.put(pickle.load(builder.stdout))
                build = None
        finally:
            builder.kill()
    if build:
        build._replies.put(None)


def _start_builder() -> Any:
    return subprocess.Popen(
        [sys.executable, "-P", machine_code.__file__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for this process to hear
    )
