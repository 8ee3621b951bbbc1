"""What is timed, and the files that every contestant reads."""

import json
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

import bncore as bn

SIX = ["Community Area", "Location Description", "Primary Type", "Arrest", "Domestic", "Part"]
STANDARD = "child insurance water mildew alarm barley hailfinder hepar2 win95pts pathfinder munin1 andes pigs link"
TESTING = "pc gs iamb fast-iamb inter-iamb mmpc hiton-pc mmhc hiton-hc h2pc"
SCORES = "loglik aic bic k2 bdeu bds"


class Case(NamedTuple):
    group: str
    task: str
    data: str  # a standard network, or chicago6, chicago12 or chicago13
    rows: int
    form: str = "categories"  # or "text", or "blanks" for a fifth of the cells
    option: str = ""


def _each(group: str, tasks: str, *inputs: tuple) -> list[Case]:
    return [Case(group, task, *source) for source in inputs for task in tasks.split()]


CHICAGO = [("chicago6", 0), ("chicago12", 0), ("chicago13", 0)]
MODELS = ["alarm", "hepar2", "andes"]
LARGE = "munin munin1 link diabetes barley mildew water"
WITH_LEAVES = "alarm insurance hailfinder hepar2 win95pts andes water"
CASES = [
    *_each("HC and Tabu, standard networks", "hc tabu", *((name, 5000) for name in STANDARD.split())),
    *_each("HC and Tabu, standard networks", "hc tabu", ("alarm", 100_000), ("insurance", 20_000), ("hepar2", 20_000)),
    *_each("HC and Tabu, standard networks", "hc tabu", ("barley", 12_000)),
    *_each("HC and Tabu, random networks", "hc tabu", ("random40", 10_000), ("random150", 3000)),
    *_each("HC and Tabu, Chicago", "hc tabu", *CHICAGO),
    *_each("HC and Tabu, other shapes", "hc tabu", ("asia", 200), ("asia", 8_000_000), ("alarm", 200)),
    *_each("HC and Tabu, text columns", "hc tabu", ("alarm", 5000, "text"), ("chicago6", 0, "text")),
    *_each("Constraint-based and hybrid", TESTING, ("alarm", 5000), ("insurance", 20_000), ("win95pts", 5000)),
    *_each("Constraint-based and hybrid", TESTING, ("chicago6", 0)),
    *_each("Constraint-based and hybrid", "pc iamb mmhc", ("hailfinder", 20_000), ("andes", 5000)),
    *_each("K2 and Chow-Liu", "k2 chow-liu", ("alarm", 5000), ("hepar2", 20_000), ("chicago6", 0)),
    *_each("Scores", "score", *((*d, "categories", s) for d in [("alarm", 5000), CHICAGO[0]] for s in SCORES.split())),
    *_each("Tests", "test", *((*d, "categories", t) for d in [("alarm", 5000), CHICAGO[0]] for t in ("g2", "x2"))),
    *_each("Fitting and likelihood", "fit likelihood", ("alarm", 5000), ("alarm", 1_000_000), ("andes", 5000)),
    *_each("Fitting and likelihood", "fit", CHICAGO[0]),
    *_each("Cross-validation", "folds", CHICAGO[0], ("alarm", 5000)),
    *_each("Bootstrap", "bootstrap", ("alarm", 5000)),
    *_each("Sampling", "sample", ("alarm", 1_000_000), ("alarm", 5000), ("andes", 100_000), ("barley", 50_000)),
    *_each("Likelihood weighting", "weigh", ("alarm", 1_000_000), ("hepar2", 100_000), ("andes", 100_000)),
    *_each("Single queries", "query", *((name, 100) for name in MODELS)),
    *_each("Batch inference", "batch", ("alarm", 10_000), ("hepar2", 10_000), ("andes", 2000)),
    *_each("Batch inference, leaves observed", "leaves", *((name, 500) for name in WITH_LEAVES.split())),
    *_each("All marginals, large networks", "marginals", *((name, 4) for name in LARGE.split())),
    *_each("Joint queries", "joint", *((name, 100) for name in MODELS)),
    *_each("Likelihood evidence", "soft", *((name, 100) for name in MODELS)),
    *_each("Explanations", "explain", ("alarm", 20)),
    *_each("Explanations", "explain-some", *((name, 100) for name in MODELS)),
    *_each("Explanations", "explain-batch", ("alarm", 2000), ("hepar2", 2000)),
    *_each("Interventions", "do", *((name, 20) for name in MODELS)),
    *_each("Drivers", "drivers", ("alarm", 20), ("hepar2", 20), ("andes", 2)),
    *_each("Sampling given evidence", "sample-given", ("alarm", 20_000), ("hepar2", 20_000)),
    *_each("EM", "em structural-em", ("alarm", 5000, "blanks")),
    *_each("SAPSO beside one hill climb", "sapso", ("alarm", 5000)),
    *_each("Reading a BIF file", "bif", ("alarm", 100)),
    *_each("Reading a CSV", "read", ("alarm", 5000), ("chicago13", 0)),
]


@cache
def chicago() -> pd.DataFrame:
    return bn.datasets.chicago()


def random_network(nodes: int, seed: int) -> bn.Network:
    """A synthetic network: two to four states, up to three random earlier parents, and uniformly random tables."""
    rng, names = np.random.default_rng([seed, nodes]), [f"n{i:04}" for i in range(nodes)]
    arcs = [(names[j], name) for i, name in enumerate(names) for j in rng.permutation(i)[: rng.integers(4)]]
    dag, sizes = bn.DAG(names, arcs), dict(zip(names, rng.integers(2, 5, nodes), strict=True))
    tables = {name: rng.dirichlet(np.ones(sizes[name]), [sizes[p] for p in dag.parents[name]]) for name in names}
    return bn.Network(dag, {name: range(size) for name, size in sizes.items()}, tables)


def about_network(net: bn.Network, rows: pd.DataFrame, seed: int) -> dict:
    """Its leaves, and for each of the first few rows, evidence on a random fifth of the nodes."""
    rng, nodes = np.random.default_rng([seed, 1]), net.dag.nodes
    fifths = [row[rng.permutation(nodes)[: len(nodes) // 5]].to_dict() for _, row in rows.head(4).iterrows()]
    return {"leaves": [node for node in nodes if not net.dag.children[node]], "fifths": fifths}


def prepare(case: Case, root: Path, seed: int = 0) -> tuple[Path, pd.DataFrame]:
    """Write a case's rows, graph, network and questions to a folder, once. Columns are in name order."""
    folder = root / f"{case.data}-{case.rows}-{case.form}-{seed}"
    if folder.exists():
        return folder, pd.read_parquet(folder / "rows.parquet")
    folder.mkdir()
    rng = np.random.default_rng(seed)
    if case.data.startswith("chicago"):
        columns = {"6": SIX, "12": chicago().columns.drop("Block"), "13": chicago().columns}[case.data[7:]]
        rows = chicago()[sorted(columns)].rename(columns=lambda name: name.replace(" ", ""))
        rows = rows.apply(
            lambda column: column.cat.rename_categories(lambda label: re.sub('[",]', "", str(label)))
        )  # for pyAgrum
        dag, facts = bn.learn(rows, "hc").dag, {}
    else:
        source = random_network(int(case.data[6:]), seed) if case.data.startswith("random") else case.data
        net = bn.datasets.disguised(source, seed)
        rows, dag = net.sample(case.rows, seed=seed), net.dag
        net.save(folder / "net.bn")
        net.write_bif(folder / "net.bif")
        facts = about_network(net, rows, seed)
    # Observed values never rule each other out, since they come from sampled rows.
    questions = []
    for _, row in rows.head(100).iterrows():
        target, *others = rng.permutation(dag.nodes).tolist()
        questions.append(
            {"target": target, "evidence": {node: row[node] for node in others[:5]}, "others": others[5:8]}
        )
        for node in others[5:6]:  # what a noisy sign of it says
            questions[-1]["likelihoods"] = {s: 0.9 if s == row[node] else 0.2 for s in rows[node].cat.categories}
    shuffled = rng.permutation(dag.nodes).tolist()
    facts |= {"nodes": dag.nodes, "arcs": dag.arcs, "order": dag.order, "questions": questions}
    facts |= {"targets": shuffled[:12], "observed": shuffled[12 : 12 + len(shuffled) * 25 // 37]}
    if case.form == "blanks":
        rows = rows.mask(rng.random(rows.shape) < 0.2)
    else:  # some peers cannot be told of states that no row has
        rows = rows.apply(lambda column: column.cat.remove_unused_categories() if column.nunique() > 1 else column)
    if case.data in MODELS:  # rejection sampling needs to know how many rows to draw
        facts["share"] = np.exp(net.log_probability(questions[0]["evidence"]))
    (folder / "facts.json").write_text(json.dumps(facts))
    rows.to_parquet(folder / "rows.parquet")
    unquoted = csv.WriteOptions(quoting_style="none", quoting_header="none")  # as pandas writes it, only far sooner
    csv.write_csv(pa.Table.from_pandas(rows, preserve_index=False), folder / "rows.csv", unquoted)
    (folder / "states.json").write_text(json.dumps({name: rows[name].cat.categories.tolist() for name in rows}))
    return folder, rows
