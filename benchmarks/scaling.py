"""bncore alone: start-up, growth with rows and columns, threads, memory, and counting against the machine's limits."""

import argparse
import os
import subprocess
import sys
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numba
import numpy as np
import pandas as pd
import pyarrow as pa
from cases import SIX, TESTING, chicago, random_network
from pyarrow import csv

import bncore as bn
from bncore._runtime.simd import aligned_bytes, four_overlaps
from bncore.counts import spares
from bncore.counts.contingency import Counter, begin
from bncore.counts.histograms import Scratch, histogram
from bncore.counts.rows import rows_of

Measures = Iterator[tuple[str, float, str]]
PEAK = "; print(next(int(l.split()[1]) for l in open('/proc/self/status') if 'VmHWM' in l) / 2**20)"


def best(run: Callable[[], object], times: int = 3) -> float:
    run()
    return min(timeit.repeat(run, number=1, repeat=times))


def fresh(setup: str, code: str, **environment: str) -> tuple[float, float]:
    """The seconds that `code` takes in a new process after `setup`, and that process's peak memory in GB."""
    program = f"import time; {setup}; start = time.perf_counter(); {code}; print(time.perf_counter() - start){PEAK}"
    printed = subprocess.check_output(
        [sys.executable, "-c", program], env=os.environ | environment, stderr=subprocess.DEVNULL
    )
    seconds, memory = map(float, printed.split()[-2:])
    return seconds, memory


def start_up() -> Measures:
    ours, theirs = (
        min(fresh("0", code)[0] for _ in range(5)) for code in ("import bncore; bncore.learn", "import pandas, numba")
    )
    yield "import bncore and its learn, over importing pandas and numba", ours / theirs, "times"
    setup = "import bncore as bn, pandas as pd, numpy as np; bn.learn"
    setup += "; rows = pd.DataFrame(np.random.default_rng(0).integers(2, size=(5000, 30)))"
    for method in "auto", "hc", "pc":
        first_call = partial(fresh, setup, f"bn.learn(rows, {method!r})")
        ever, later = [], []
        for _ in range(3):
            with tempfile.TemporaryDirectory() as cache:
                ever.append(first_call(NUMBA_CACHE_DIR=cache)[0])
                later.append(first_call(NUMBA_CACHE_DIR=cache)[0])
        yield f"first {method} ever, best of three", min(ever), "s"
        yield f"first {method} ever, worst of three", max(ever), "s"
        yield f"first {method} in a later process, best of three", min(later), "s"


def growth() -> Measures:
    alarm = bn.datasets.network("alarm")
    rows = alarm.sample(5_000_000)
    jobs = {
        "HC": lambda frame: bn.learn(frame, "hc"),
        "PC": lambda frame: bn.learn(frame, "pc"),
        "fit": lambda frame: bn.fit(alarm.dag, frame),
        "sample": lambda frame: alarm.sample(len(frame)),
        "batch inference": lambda frame: alarm.predict_proba(frame.iloc[:, :25], list(frame.columns[25:28])),
    }
    for name, job in jobs.items():
        costs = []
        for size in 50_000, 500_000, 5_000_000:
            run = partial(job, rows.head(size))
            seconds = best(run)
            tracemalloc.start()
            # Or else small jobs would have one thread's scratch space, and that from an earlier run.
            with mock.patch.dict(os.environ, BNCORE_THREADS="1"), mock.patch.dict(spares._kept, clear=True):
                run()
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        for column, what in enumerate(["time", "memory"]):
            steps = np.array(costs)[1:, column] / np.array(costs)[:-1, column]
            yield f"{name} on ALARM: {what} for ten times the rows, worst of two steps", steps.max(), "times"


def columns() -> Measures:
    tables = {count: random_network(count, 0).sample(200) for count in (1250, 5000)}
    for method in "auto", "pc", "mmhc":
        bn.learn(tables[1250].iloc[:, :300], method)
        small, large = (timeit.Timer(partial(bn.learn, rows, method)) for rows in tables.values())
        # The machine's speed drifts, so the small table is timed for about as long as the large one.
        first, many = small.timeit(1), large.timeit(1)
        few = np.mean([first, *small.repeat(int(many / first), 1)])
        yield f"{method} on 5,000 synthetic columns by 200 rows", many, "s"
        yield "the same, over 1,250 columns, which have a sixteenth of the pairs", many / few, "times"


def threads() -> Measures:
    network = bn.datasets.network
    link, alarm, andes = network("link").sample(50_000), network("alarm").sample(20_000), network("andes")
    cases = andes.sample(600_000).iloc[:, ::2]
    jobs = {
        "HC, LINK with 50,000 rows": lambda: bn.learn(link, "hc"),
        "default learner, ANDES with 5,000 rows": partial(bn.learn, andes.sample(5000)),
        "MMHC, LINK with 5,000 rows": partial(bn.learn, link.head(5000), "mmhc"),
        "exact, CHILD with 5,000 rows": partial(bn.learn, network("child").sample(5000), "exact"),
        "1,000 bootstrap replicates, ALARM with 20,000 rows": lambda: bn.bootstrap(alarm, "hc", 1000),
        "25 folds, 12 Chicago columns": partial(bn.cross_validate, chicago().drop(columns="Block"), "hc", 25),
        "600,000 cases on ANDES": lambda: andes.predict_proba(cases),
    }
    for name, job in jobs.items():
        seconds = []
        for count in "12":
            os.environ["BNCORE_THREADS"] = count
            seconds.append(best(job, 2))
        yield f"two threads over one ({seconds[0]:.1f} s): {name}", seconds[0] / seconds[1], "times"


def memory() -> Measures:
    methods = ["hc", "tabu", "auto", *TESTING.split()]
    setup = "import bncore as bn; rows = bn.datasets.chicago()"
    yield (
        "peak memory of the paper's learners and more on 13 Chicago columns",
        fresh(setup, f"[bn.learn(rows, m) for m in {methods}]")[1],
        "GB",
    )
    with tempfile.TemporaryDirectory() as folder:
        taken = {}
        for copies in 1, 10:
            path = _portal_export(Path(folder) / "crimes.csv", copies)
            code = f"bn.learn(bn.datasets.chicago({str(path)!r}, columns={SIX}))"
            taken[copies], peak = min(fresh("import bncore as bn", code) for _ in range(2))
        yield "read and learn from a synthetic 22-column CSV of 8 million rows", taken[10], "s"
        yield "the same, over 800,000 rows", taken[10] / taken[1], "times"
        yield "the same, peak memory", peak, "GB"
        code = f"bn.read_table({str(path)!r}, columns={[name for name in SIX if name != 'Part'] + ['Date']})"
        yield "read_table on six of its columns, peak memory", fresh("import bncore as bn", code)[1], "GB"


def _portal_export(path: Path, copies: int) -> Path:
    """Rows of the stand-in in the portal's form, 800,000 for each copy, with random times and places."""
    rng, size = np.random.default_rng(0), 800_000
    rows = bn.datasets.stand_in("chicago", rows=size).drop(columns="Part")
    for copy in range(copies):
        minutes = pd.date_range(f"{2001 + 2 * copy}-01-01", periods=size // 2, freq="2min")
        dates = pd.Categorical.from_codes(
            rng.integers(len(minutes), size=size), minutes.strftime("%m/%d/%Y %I:%M:%S %p")
        )
        number = np.arange(size) + copy * size
        if not copy:
            north, west = (41.7 + rng.random(size) / 4).round(9), (-87.8 + rng.random(size) / 4).round(9)
            place = "(" + pd.Series(north).astype(str) + ", " + pd.Series(west).astype(str) + ")"
        front = pd.DataFrame({"ID": number, "Case Number": "HZ" + pd.Series(number).astype(str), "Date": dates})
        back = {"X Coordinate": 1154907, "Y Coordinate": 1893681, "Year": 2001 + 2 * copy, "Updated On": dates}
        export = front.join(rows).assign(**back, Latitude=north, Longitude=west, Location=place)
        with path.open("ab" if copy else "wb") as file:
            csv.write_csv(pa.Table.from_pandas(export), file, csv.WriteOptions(include_header=not copy))
    return path


@numba.njit
def _overlaps(four: np.ndarray, size: int, times: int) -> int:
    total = 0
    for i in range(times):
        total += four_overlaps(four.ctypes.data, four[0] + (4 + (i & 3)) * size, size)
    return total


def limits() -> Measures:
    sets = aligned_bytes(8 * 2048)
    peak = 4 * 2048 * 8 * 1e5 / best(lambda: _overlaps(sets.ctypes.data + 2048 * np.arange(4), 2048, 100_000))
    yield "AND and popcount in a bare loop, within the first cache", peak / 1e9, "Gbit/s"
    words = np.ones(50_000_000, np.int64)
    bandwidth = words.nbytes / best(words.max)
    yield "reading memory with one thread", bandwidth / 1e9, "GB/s"
    for size in 100_000, 8_000_000:
        frame = pd.DataFrame(np.random.default_rng(0).integers(3, size=(size, 40), dtype=np.int8)).astype("category")
        rows = rows_of(bn.Data(frame))
        counter = Counter(rows)
        seconds = best(partial(begin, counter, np.arange(2), 2, np.arange(3, 40)), 10)
        yield (
            f"37 tables of 81 cells by bit sets, {size:,} rows: share of the bare loop",
            100 * 27 * 2 * 37 * size / seconds / peak,
            "%",
        )
    yield (
        "the same with 8,000,000 rows: share of memory's speed",
        100 * (2 * 37 + 9) * size / 8 / seconds / bandwidth,
        "%",
    )
    seconds = best(partial(histogram, rows, np.arange(6), np.empty(3**6, np.int32), Scratch()))
    yield "a histogram of six columns, 8,000,000 rows", seconds / size * 1e9, "ns a row"
    yield "the same: share of memory's speed", 100 * 6 * size / seconds / bandwidth, "%"


def main() -> None:
    parts = {part.__name__: part for part in (start_up, growth, columns, threads, memory, limits)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"))
    arguments, measured = parser.parse_args(), []
    for name in arguments.parts:
        for what, value, unit in parts[name]():
            print(f"{what}: {value:.3g} {unit}", flush=True)
            measured.append((name, what, float(f"{value:.3g}"), unit))
    arguments.out.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(measured, columns=["part", "measure", "value", "unit"]).to_csv(
        arguments.out / "scaling.csv", index=False
    )


if __name__ == "__main__":
    main()
