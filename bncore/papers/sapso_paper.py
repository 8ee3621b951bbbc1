"""The swarm notebook's runs and tables. A table of `runs` has a row for each data set, method and repeat."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bncore import datasets, plot
from bncore._runtime.checks import check_count
from bncore._runtime.cluster import repeat as in_parallel
from bncore.evaluation.distance import hamming, shd
from bncore.evaluation.measures import paired_interval
from bncore.graph import DAG
from bncore.learners.registry import learn
from bncore.scores import score

Entrants = Mapping[str, tuple[str, dict[str, Any]]]  # label: (method, options)
Claim = tuple[str, str, str]  # claim, evidence, verdict

SWARMS = ["SAPSO", "BNC-PSO", "BPSO"]
MEASURES = {"bic": "BIC", "hamming": "Hamming distance", "shd": "SHD"}
DECIMALS = 6  # equivalent graphs' scores agree to this many
TIMING_NOISE = math.log(1.1)  # times within a tenth of each other are level


class Contest:
    """The data sets, named as "ASIA-1000", and the settings that each method has on each network."""

    def __init__(self, networks: Any, sizes: Any, seed: int, particles: int, iterations: int) -> None:
        names = networks.replace(",", " ").split() if isinstance(networks, str) else list(networks)
        sizes = sorted({check_count("each size", size) for size in (sizes if np.iterable(sizes) else [sizes])})
        if not names or not sizes:
            raise ValueError("networks and sizes must each hold at least one value, such as ['asia'] and [1000]")
        self.networks = {str(name).upper(): datasets.network(name) for name in names}
        self.designs = {f"{name}-{size}": (name, size) for name in self.networks for size in sizes}
        self.first, self.last = next(iter(self.designs)), next(reversed(self.designs))
        self.seed = check_count("seed", seed, 0)
        self.scale = {"particles": particles, "iterations": iterations}
        self.settings: dict[tuple[str, str], dict[str, Any]] = {}  # by network and method

    def sizes_of(self, network: str) -> list[str]:
        return [design for design, (name, _) in self.designs.items() if name == network]

    def truth(self, design: str) -> DAG:
        return self.networks[self.designs[design][0]].dag

    def sample(self, design: str, draw: int = 0, pilot: bool = False) -> pd.DataFrame:
        """Rows that are independent of those of any other size or draw, and the pilot's of the experiment's."""
        network, size = self.designs[design]
        seed = np.random.SeedSequence([self.seed, size, draw, int(pilot)]).generate_state(1)[0]
        return self.networks[network].sample(size, seed=int(seed))

    def run(self, entrants: Entrants, repeats: int, designs: Iterable[str] = (), **protocol: bool) -> pd.DataFrame:
        """Every entrant on the same fresh samples, of all designs by default. `protocol` is that of `_trial`."""
        repeats = check_count("repeats", repeats, 2)
        jobs = [(design, repeat) for design in dict.fromkeys(designs or self.designs) for repeat in range(repeats)]
        trials = in_parallel(lambda contest, job: contest._trial(entrants, *job, **protocol), jobs, self, "samples")
        return pd.DataFrame([run for trial in trials for run in trial])

    def _trial(
        self,
        entrants: Entrants,
        design: str,
        repeat: int,
        pilot: bool = False,
        fresh: bool = True,
        shuffled: bool = True,
    ) -> list[dict[str, Any]]:
        rows = self.sample(design, repeat if fresh else 0, pilot)
        truth = self.truth(design)
        true_bic = score(truth, rows, "bic")
        aliases = datasets.aliases(truth.nodes, [self.seed, repeat]) if shuffled else {}
        real_names = {alias: name for name, alias in aliases.items()}
        rows = rows.rename(columns=aliases)
        runs = []
        for label, (method, own) in entrants.items():
            options = {"score": "bic"} | (self.scale if plot.label(method) in SWARMS else {})
            options |= self.settings.get((self.designs[design][0], method), {}) | own
            began = time.thread_time()
            learned = learn(rows, method, seed=1000 * self.seed + repeat, **options)
            seconds = time.thread_time() - began
            dag = learned.dag.renamed(real_names)
            run = {"data": design, "method": label, "repeat": repeat, "true_bic": true_bic}
            run["bic"] = learned.score if options["score"] == "bic" else math.nan
            run |= {"hamming": hamming(dag, truth), "shd": shd(dag, truth), "arcs": len(dag.arcs)}
            run |= {key: learned.details.get(key) for key in ("initial_score", "best_iteration", "proven")}
            run |= {"seconds": seconds, "dag": dag, "history": learned.history}
            runs.append(run | {"awakenings": learned.details.get("awakenings")})
        return runs

    def tune(self, candidates: Mapping[str, Mapping[str, dict[str, Any]]], repeats: int) -> pd.DataFrame:
        """From {method: {label: options}}, keep each method's best-scoring options on each network, and show all."""
        self.settings = {}
        designs = {network: self.sizes_of(network)[-1] for network in self.networks}
        chosen = {}
        tables = {}
        for method, settings in candidates.items():
            entrants = {label: (method, options) for label, options in settings.items()}
            runs = self.run(entrants, repeats, designs.values(), pilot=True)
            columns = {}
            for network, design in designs.items():
                own = runs[runs.data == design]
                best = str(own.groupby("method", sort=False).bic.mean().round(DECIMALS).idxmax())
                chosen[network, method] = settings[best]
                columns[design] = changes(own, "bic", best)[design].reindex(list(settings)).fillna("USED")
            tables[plot.label(method)] = pd.DataFrame(columns)
        self.settings = chosen
        return pd.concat(tables, names=["method", "setting"])


def with_shortfall(runs: pd.DataFrame, yardsticks: pd.DataFrame) -> pd.DataFrame:
    """Add how far each run's BIC is below that of the yardstick on the same sample."""
    best = runs.join(yardsticks.set_index(["data", "repeat"]).bic.rename("best"), on=["data", "repeat"]).best
    return runs.assign(shortfall=(best - runs.bic).round(DECIMALS))


def plain(*tables: pd.DataFrame) -> pd.DataFrame:
    """Tables of runs as one, with the columns that are single numbers and do not depend on the clock."""
    return pd.concat(tables, ignore_index=True).drop(columns=["seconds", "dag", "history", "awakenings", "proven"])


def spending(by_iterations: Mapping[int, pd.DataFrame], yardsticks: pd.DataFrame) -> pd.DataFrame:
    """Each method's median time and mean shortfall, for each number of iterations."""
    runs = pd.concat([part.assign(iterations=n) for n, part in by_iterations.items()], ignore_index=True)
    groups = with_shortfall(runs, yardsticks).groupby(["method", "iterations"], sort=False)
    summary = {"milliseconds": 1000 * groups.seconds.median(), "shortfall": groups.shortfall.mean()}
    return pd.DataFrame(summary).reset_index()


def table1(contest: Contest, yardsticks: pd.DataFrame) -> pd.DataFrame:
    """Each data set, with means over its samples."""
    rows = {
        design: {
            "variables": len(contest.truth(design).nodes),
            "true arcs": len(contest.truth(design).arcs),
            "BIC of true graph": own.true_bic.mean(),
            "BIC of yardstick": own.bic.mean(),
            "proven best": f"{own.proven.eq(True).sum()} of {len(own)}",
            "yardstick's Hamming distance": own.hamming.mean(),
        }
        for design, own in yardsticks.groupby("data", sort=False)
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("data")


def _mean_and_margin(values: pd.Series) -> str:
    if values.isna().all():
        return ""
    found = paired_interval(values.astype(float))
    return _plus_minus(found.mean, found.margin)


def _plus_minus(mean: float, margin: float, sign: str = "") -> str:
    digits = 0 if margin >= 10 else 1 if margin >= 0.1 else 2
    return f"{mean:{sign}z,.{digits}f} ± {margin:,.{digits}f}"


def table2(runs: pd.DataFrame) -> pd.DataFrame:
    """The paper's measures and ours, each as a mean and its margin."""
    headings = {"bic": "BIC (ABB)", "shortfall": "shortfall", "hamming": "Hamming (AHD)", "shd": "SHD"}
    headings |= {"best_iteration": "iteration of best (AGB)", "initial_score": "starting BIC"}
    return runs.groupby(["data", "method"], sort=False)[list(headings)].agg(_mean_and_margin).rename(columns=headings)


def by_data(runs: pd.DataFrame, column: str, how: Any) -> pd.DataFrame:
    """A summary of one column, with a row a method and a column a data set."""
    return runs.pivot_table(column, "method", "data", how, sort=False)


def leads(runs: pd.DataFrame, measure: str, subject: str = "SAPSO", noise: float = 0.0) -> pd.DataFrame:
    """By how much `subject` is better than each other method, sample by sample. Only of scores is more better."""
    sign = 1 if measure in ("bic", "initial_score") else -1
    rows = []
    for design, own in runs.dropna(subset=measure).groupby("data", sort=False):
        wide = own.pivot_table(measure, "repeat", "method", sort=False).astype(float)
        for method in wide.columns.drop(subject):
            found = paired_interval((sign * (wide[subject] - wide[method])).round(DECIMALS))
            standing = "better" if found.low > noise else "worse" if found.high < -noise else "level"
            rows.append((design, method, found.mean, found.margin, standing))
    return pd.DataFrame(rows, columns=["data", "method", "lead", "margin", "standing"])


def _in_words(lead: Any, subject: str = "") -> str:
    if lead.standing == "level":
        return f"level ({_plus_minus(lead.lead, lead.margin, '+')})"
    return f"{subject}{lead.standing} by {_plus_minus(abs(lead.lead), lead.margin)}"


def _grid(found: pd.DataFrame, subject: str) -> pd.DataFrame:
    return by_data(found.assign(words=[_in_words(lead, subject) for lead in found.itertuples()]), "words", "first")


def against(runs: pd.DataFrame, measure: str) -> pd.DataFrame:
    """SAPSO against each other method, in words."""
    return _grid(leads(runs, measure), "SAPSO ").rename_axis(f"{MEASURES[measure]}, against")


def changes(runs: pd.DataFrame, measure: str, usual: str = "SAPSO") -> pd.DataFrame:
    """How each other method does, beside the `usual` one, in words."""
    found = leads(runs, measure, usual)
    turned = found.assign(lead=-found.lead, standing=found.standing.replace({"better": "worse", "worse": "better"}))
    return _grid(turned, "").rename_axis(MEASURES[measure])


def changes_on(runs: pd.DataFrame, design: str, measures: Sequence[str]) -> pd.DataFrame:
    """`changes` on one data set, with a column a measure."""
    own = runs[runs.data == design]
    return pd.DataFrame({MEASURES[measure]: changes(own, measure)[design] for measure in measures}).rename_axis(design)


def choices(
    runs: pd.DataFrame, others: Mapping[str, pd.DataFrame], findings: Sequence[tuple[str, str, str]]
) -> pd.DataFrame:
    """Each (data, measure, rival) finding, when the `others` runs take the place of their methods' usual ones."""
    table: dict[tuple[str, str], dict[str, str]] = {}
    for design, measure, rival in findings:
        column = table.setdefault((design, f"{MEASURES[measure].split()[0]}, against {rival}"), {})
        for choice, new in {"our choices": runs, **others}.items():
            both = pd.concat([new, runs[~runs.method.isin(new.method)]])
            both = both[(both.data == design) & both.method.isin(["SAPSO", rival])]
            is_touched = new.method.isin(["SAPSO", rival]).any()
            column[choice] = _in_words(leads(both, measure).iloc[0]) if is_touched else "·"
    return pd.DataFrame(table).rename_axis("SAPSO is, with")


def judged(claim: str, found: pd.DataFrame, methods: Sequence[str], designs: Iterable[str]) -> Claim:
    """A claim that SAPSO is better than these methods on these data sets, from its `leads`."""
    found = found[found.method.isin(methods) & found.data.isin(list(designs))]
    parts = []
    for standing, verb in {"better": "Better than", "level": "Level with", "worse": "Worse than"}.items():
        groups = found[found.standing == standing].groupby("method", sort=False).data
        if len(groups):
            parts.append(f"{verb} {'; '.join(method + _where(names, found) for method, names in groups)}.")
    return claim, " ".join(parts), _verdict(found.standing)


def _where(designs: pd.Series, found: pd.DataFrame) -> str:
    """Names the data sets, unless they are all that the claim is about."""
    return "" if len(designs) == found.data.nunique() else f" on {', '.join(designs)}"


def _verdict(standings: Iterable[str]) -> str:
    counts = Counter(standings)
    if 2 * counts["better"] >= counts.total():
        return "holds" if counts["better"] == counts.total() else "holds in part"
    return "does not hold" if counts["worse"] else "not confirmed"


def judged_gain(claim: str, what: str, gains: pd.Series) -> Claim:
    """A claim that these paired differences are above zero."""
    found = paired_interval(gains)
    standing = "better" if found.low > 0 else "worse" if found.high < 0 else "level"
    return claim, f"{what}: {_plus_minus(found.mean, found.margin, '+')}.", _verdict([standing])


def judged_optimal(claim: str, runs: pd.DataFrame, designs: Sequence[str]) -> Claim:
    """A claim that SAPSO reaches the yardstick: it holds if 95% of runs do, and in part if any does."""
    from scipy.stats import binomtest

    hits = runs[(runs.method == "SAPSO") & runs.data.isin(designs)].shortfall <= 0
    low, high = binomtest(int(hits.sum()), len(hits)).proportion_ci()
    verdict = "holds" if hits.mean() >= 0.95 else "holds in part" if hits.any() else "does not hold"
    return claim, f"In {hits.sum()} of {len(hits)} runs (95% interval {low:.0%} to {high:.0%}).", verdict


def values(runs: pd.DataFrame, design: str, method: str, column: str) -> pd.Series:
    """One method's results on one data set, by repeat."""
    return runs[(runs.data == design) & (runs.method == method)].set_index("repeat")[column].astype(float)


def curves(runs: pd.DataFrame) -> pd.DataFrame:
    """The swarms' best BIC and shortfall, at about a hundred of the iterations."""
    parts = []
    for run in runs[runs.method.isin(SWARMS)].itertuples():
        kept = np.unique(np.linspace(0, len(run.history) - 1, 101).round().astype(int))
        bic = run.history[kept]
        columns = {"iteration": kept, "BIC": bic, "shortfall": (run.shortfall + run.bic - bic).round(DECIMALS)}
        parts.append(pd.DataFrame({"data": run.data, "method": run.method} | columns))
    return pd.concat(parts, ignore_index=True)
