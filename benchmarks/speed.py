"""Time bncore beside its peers, check that the answers agree, and write a CSV, a summary and a figure."""

import argparse
import os
import platform
import re
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cases import CASES, TESTING, Case, prepare
from entrants import OURS, PEERS, install_bnlearn, install_pybnesian
from scipy.stats import gmean

import bncore as bn
from bncore._runtime.compiler import has_vector_popcount
from bncore.plot.style import BLUE, GREY, INK, new_axes, png

OUR_PATIENCE = 120  # seconds for one run
PEER_PATIENCE = 5
FAR_BEHIND = 110  # a peer also gets so many times bncore's time, so that a lower bound can pass a goal
MOST_PATIENCE = 40
RESTART = 1.5  # a peer is not stopped sooner than this, since starting it again takes as long
PASSES = 3  # a busy spell on the machine can outlast all of a short case's runs, so those are timed again later
SHORT = 1  # seconds for the fastest peer
CLOSE = 1.5  # a peer within so many times the fastest is timed again too
GOALS = {10: "goals: 10 times, and 80 at searching", 80: None}
KEY = list(Case._fields)
# How far a peer's answer may be from ours. Searches break ties differently, and sampling and folds are random.
TOLERANCES = {"score": 1e-9, "likelihood": 1e-9, "read": 0, "bif": 0, "query": 1e-6, "batch": 1e-6}
TOLERANCES |= dict.fromkeys(["sample", "weigh", "bootstrap", "sapso"], 0.03)
TOLERANCES |= dict.fromkeys(["soft", "joint", "do", "drivers", "marginals", "leaves"], 1e-5) | {"sample-given": 0.03}
TOLERANCES |= dict.fromkeys(["explain", "explain-some", "explain-batch"], 0.05)  # ANDES has ties
USUAL_TOLERANCE = 0.01
# By default our test is calibrated and our tables are shrunken, and the peers' are not. So for these tasks a peer's
# difference is recorded, but it neither agrees nor disagrees.
UNLIKE = {"test", "fit", "folds", "em", *TESTING.split()}


def difference(case: Case, rows: pd.DataFrame, ours: list, theirs: list) -> float:
    """For a search, how much better the peer's score is; for skeletons, the share of edges not shared; else the gap."""
    if case.task in ("hc", "tabu", "k2", "sapso", "structural-em"):
        graphs = [bn.DAG(rows.columns, arcs) for arcs in (ours, theirs)]
        if case.form == "blanks":
            a, b = (bn.fit(dag, rows).log_likelihood(rows) for dag in graphs)
        else:
            a, b = (bn.score(dag, rows, "k2" if case.task == "k2" else "bic") for dag in graphs)
        return (b - a) / abs(a)
    if case.task in (*TESTING.split(), "chow-liu"):
        a, b = ({frozenset(arc) for arc in arcs} for arcs in (ours, theirs))
        return len(a ^ b) / max(len(a | b), 1)
    if case.task.startswith("explain"):  # the share that differ, which only ties should
        return float(np.mean([a != b for a, b in zip(ours, theirs, strict=True)]))
    return float(np.max(np.abs(np.subtract(ours, theirs)) / np.maximum(np.abs(ours), 1)))


def race(case: Case, root: Path, patience: float) -> list[dict]:
    """A row for each contestant. A peer is stopped once another peer has beaten it, or it is far behind bncore."""
    folder, rows = prepare(case, root)
    results, ours, fastest = [], None, patience
    for contestant in (c for c in OURS + PEERS if c.enters(case)):
        result = contestant.time(case, folder, OUR_PATIENCE if contestant in OURS else max(RESTART, fastest))
        answer = result.pop("answer", None)
        ours = answer if contestant is OURS[0] else ours
        if ours is None:
            raise RuntimeError(f"bncore failed on {case}")
        if answer is not None:
            result["difference"] = gap = difference(case, rows, ours, answer)
            if contestant in OURS:  # neither threads nor the instruction set may change a result
                result["agrees"] = abs(gap) <= 1e-9
            elif case.task not in UNLIKE:
                result["agrees"] = gap <= TOLERANCES.get(case.task, USUAL_TOLERANCE)
            if contestant is OURS[0]:
                fastest = max(patience, min(FAR_BEHIND * result["seconds"], MOST_PATIENCE))
            elif contestant not in OURS:
                fastest = min(fastest, result["seconds"])
        results.append(
            case._asdict() | {"rows": len(rows), "columns": rows.shape[1], "library": contestant.name} | result
        )
    return results


def race_again(case: Case, root: Path, results: list[dict]) -> None:
    """Time bncore and its closest peers on a short case once more. Each keeps its best, and its first pass's."""
    finished = {result["library"]: result for result in results if "seconds" in result}
    fastest = min((finished[peer.name]["seconds"] for peer in PEERS if peer.name in finished), default=np.inf)
    if fastest > SHORT:
        return
    folder, _ = prepare(case, root)
    for contestant in OURS + PEERS:
        result = finished.get(contestant.name)
        if result and (contestant in OURS or result["seconds"] <= CLOSE * fastest):
            result.setdefault("first_pass", result["seconds"])
            again = contestant.time(case, folder, OUR_PATIENCE)
            result["seconds"] = min(result["seconds"], again.get("seconds", np.inf))


def ratios(times: pd.DataFrame) -> pd.DataFrame:
    """A row a case: the fastest peer, and its time over each of ours. If all were stopped, it is a `lower_bound`."""
    is_ours = times["library"].str.startswith("bncore")
    peers = times[~is_ours].assign(lower_bound=times["seconds"].isna())
    peers = peers.assign(seconds=peers["seconds"].fillna(peers.get("at_least", np.nan))).dropna(subset="seconds")
    fastest = peers.sort_values(["seconds", "lower_bound"]).drop_duplicates(KEY).set_index(KEY).sort_index()
    ours = times[is_ours].pivot(index=KEY, columns="library", values="seconds").reindex(fastest.index)
    table = fastest.reindex(columns=["library", "seconds", "lower_bound", "difference", "agrees"])
    table = table.rename(columns={"library": "peer", "seconds": "peer seconds"})
    table = table.assign(seconds=ours["bncore"]).join(ours.rdiv(fastest["seconds"], axis=0)).reset_index()
    rank = {group: i for i, group in enumerate(dict.fromkeys(times["group"]))}
    return table.sort_values("group", key=lambda groups: groups.map(rank), kind="stable")


def summary(table: pd.DataFrame) -> pd.DataFrame:
    groups = table.groupby("group", sort=False)
    means = groups[[c.name for c in OURS if c.name in table]].agg(gmean)
    return means.assign(least=groups["bncore"].min(), most=groups["bncore"].max(), cases=groups.size()).round(1)


def figure(table: pd.DataFrame) -> bytes:
    groups = table.groupby("group", sort=False)["bncore"]
    ax, places = new_axes(7.2, 1.5 + 0.24 * len(groups)), groups.ngroup()
    for is_bound, cases in table.groupby("lower_bound"):
        marker, label = (">", "at least: every peer was stopped") if is_bound else ("o", "one case")
        ax.plot(cases["bncore"], places[cases.index], marker, color=BLUE, alpha=0.4, mew=0, label=label)
    ax.plot(groups.agg(gmean), range(len(groups)), "|", color=INK, ms=13, mew=2, label="geometric mean")
    ax.axvline(1, color=GREY)
    for goal, label in GOALS.items():
        ax.axvline(goal, color=GREY, linestyle=":", label=label)
    ax.set(xscale="log", xlabel="Times as fast as the fastest peer", title="bncore beside its peers, on two cores")
    ax.set_yticks(range(len(groups)), [name for name, _ in groups])
    ax.invert_yaxis()
    ax.figure.legend(loc="outside lower center", ncols=2)
    return png(ax.figure)


def hardware() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    vectors = "with" if has_vector_popcount() else "without"
    return f"{model[1] if model else platform.machine()}, two cores, {vectors} AVX-512 popcount"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only cases that match, such as 'hc alarm'")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"))
    parser.add_argument("--patience", type=float, default=PEER_PATIENCE, help="a peer's least seconds for one run")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    install_bnlearn()
    install_pybnesian()
    results: dict[Case, list[dict]] = {}
    with tempfile.TemporaryDirectory() as root:
        try:
            for case in (case for case in CASES if re.search(arguments.pattern, " ".join(map(str, case)))):
                try:
                    results[case] = raced = race(case, Path(root), arguments.patience)
                except bn.datasets.Unavailable as error:
                    print("skipped", *case[1:3], error)
                    continue
                shown = (f"{r['library']} {r.get('note') or format(r['seconds'], '.2g')}" for r in raced)
                print(*case[1:], "|", "; ".join(shown), flush=True)
            for number in range(2, PASSES + 1):
                print(f"Timing the short cases again, pass {number} of {PASSES}.", flush=True)
                for case, raced in results.items():
                    race_again(case, Path(root), raced)
        except KeyboardInterrupt:
            print("Stopped; the results are those of the cases above.")
        finally:
            for contestant in OURS + PEERS:
                contestant.stop()
    times = pd.DataFrame([result for raced in results.values() for result in raced]).assign(hardware=hardware())
    table = ratios(times)
    arguments.out.mkdir(parents=True, exist_ok=True)
    times.to_csv(arguments.out / "times.csv", index=False, float_format="%.4g")
    table.to_csv(arguments.out / "ratios.csv", index=False, float_format="%.4g")
    (arguments.out / "ratios.png").write_bytes(figure(table))
    print(summary(table).to_string())
    if len(differing := times[times["agrees"].eq(False)]):
        print("These answers differ from ours:", differing[[*KEY[1:], "library", "difference"]].to_string(), sep="\n")


if __name__ == "__main__":
    main()
