"""The contestants, each a process that times tasks on request."""

import json
import os
import resource
import select
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cases import TESTING, Case

from bncore._runtime.compiler import has_vector_popcount

HERE = Path(__file__).parent
R_HOME = Path(os.environ.get("BNLEARN_PREFIX") or HERE.parent / "out" / "bnlearn")
MEMORY = 16 * 2**30
SETUP_SECONDS = 300
# PyBNesian has no build for the project's Python, and so gets an environment of its own.
PYBNESIAN = ["uv", "run", "--quiet", "--no-project", "--no-config", "--isolated", "--python", ">=3.11,<3.14"]
PYBNESIAN += ["--with", "pybnesian==0.5.1", "--with", "pandas==3.1.2", "python"]


def install_bnlearn() -> None:
    if (R_HOME / "bin" / "Rscript").exists():
        return
    conda = next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)
    if conda is None:
        sys.exit("bnlearn comes from conda-forge: install micromamba, mamba or conda first")
    packages = ["r-bnlearn=5.1", "r-jsonlite"]
    subprocess.run(
        [conda, "create", "-qy", "-p", R_HOME, "--override-channels", "-c", "conda-forge", *packages], check=True
    )


def install_pybnesian() -> None:
    subprocess.run([*PYBNESIAN, "-c", "import pybnesian"], check=True)


@dataclass
class Contestant:
    name: str
    command: list
    enters: Callable[[Case], bool]
    environment: dict = field(default_factory=dict)
    request: dict = field(default_factory=dict)
    process: subprocess.Popen | None = None

    def time(self, case: Case, folder: Path, limit: float) -> dict:
        """`seconds` and `answer`; or a `note` if it failed, or if one run took longer than `limit`."""
        if self.process is None:
            self.process = subprocess.Popen(
                self.command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=None if os.environ.get("PEER_ERRORS") else subprocess.DEVNULL,
                env=os.environ | {"BNCORE_PROGRESS": "0"} | self.environment,
                bufsize=0,
                start_new_session=True,
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
            )
        self.process.stdin.write(json.dumps(case._asdict() | self.request | {"folder": str(folder)}).encode() + b"\n")
        for stage, patience in ("setup", SETUP_SECONDS), ("first run", limit), ("other runs", SETUP_SECONDS):
            in_time = select.select([self.process.stdout], [], [], patience)[0]
            if not in_time or not (line := self.process.stdout.readline()):
                self.stop()
                if stage == "first run" and not in_time:
                    return {"note": "stopped", "at_least": limit}
                return {"note": "failed"}
        return json.loads(line)

    def stop(self) -> None:
        if self.process is not None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
            self.process = None


def _python(module: str, interpreter: Sequence[str] = (sys.executable,)) -> list:
    return [*interpreter, HERE / "contestants" / "serve.py", f"with_{module}"]


def _r(workers: int) -> list:
    return [R_HOME / "bin" / "Rscript", HERE / "contestants" / "with_bnlearn.R", str(workers)]


def _tasks(names: str) -> Callable[[Case], bool]:
    return lambda case: case.task in names.split()


EXACT = "query soft joint explain explain-some explain-batch do drivers marginals batch leaves"  # bnlearn only samples
OURS = [
    Contestant("bncore", _python("bncore"), lambda _: True, {"BNCORE_THREADS": "2"}),
    Contestant("bncore, one thread", _python("bncore"), lambda _: True, {"BNCORE_THREADS": "1"}),
    Contestant(
        "bncore, no AVX-512",
        _python("bncore"),
        lambda _: has_vector_popcount(),
        {"BNCORE_THREADS": "2", "NUMBA_CPU_NAME": "x86-64-v3", "NUMBA_CPU_FEATURES": ""},
    ),
]
BNLEARN = Contestant("bnlearn", _r(1), lambda case: case.task not in ("k2", "em", *EXACT.split()))
PEERS = [  # likely winners first, since the rest are stopped once they are beaten
    Contestant("pandas, pyarrow engine", _python("pgmpy"), _tasks("read"), request={"option": "pyarrow"}),
    Contestant(
        "PyBNesian",
        _python("pybnesian", PYBNESIAN),
        lambda case: _tasks("hc pc mmhc test fit likelihood sample")(case) or case.option in ("bic", "bdeu"),
    ),
    Contestant("bnlearn, two workers", _r(2), _tasks(f"{TESTING} folds bootstrap weigh sample-given")),
    BNLEARN,
    Contestant("pyAgrum", _python("pyagrum"), _tasks(f"hc tabu k2 fit em sample sample-given bif {EXACT}")),
    Contestant("pyAgrum, two threads", _python("pyagrum"), _tasks("marginals"), request={"option": "two threads"}),
    Contestant("pandas", _python("pgmpy"), _tasks("read"), request={"option": "c"}),
    Contestant(
        "pgmpy",
        _python("pgmpy"),
        lambda case: _tasks("hc pc chow-liu query joint explain explain-some")(case) and case.data == "alarm",
    ),
]
