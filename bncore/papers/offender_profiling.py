"""The splits and tables of notebook 2, on Baumgartner, Ferrari and Salfati (2005). Accuracies are per cent."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bncore import datasets
from bncore._runtime.checks import check_count, check_known
from bncore.evaluation import measures
from bncore.graph import DAG, Arc
from bncore.io.table_files.reader import read_table
from bncore.network import Network

LEARNERS = ["K2", "K2′"]
METHODS = ["K2", "K2′", "K2 + prior", "K2′ + prior", "baseline"]
MAX_LABELS = 50  # in a column of the user's table
FEW_ZMP = 1.0  # per cent of the cases

# Runs of homicide columns that exclude one another, by their first and last. (Only arson adds to a weapon.)
EXCLUSIVE_TRAITS = {"age": ("offender_under_18", "offender_50_plus"), "relationship": ("spouse", "stranger")}
EXCLUSIVE_CLUES = {
    "victim_age": ("victim_under_5", "victim_65_plus"),
    "weapon": ("handgun", "poisoned"),
    "circumstance": ("robbery", "circumstance_unknown"),
    "season": ("winter", "autumn"),
}

Names = str | Sequence[str] | None


@dataclass(frozen=True, eq=False)
class Design:
    """Everything that is chosen before an experiment. `even_rows` gives even odds to a table's row that has no case."""

    cases: pd.DataFrame
    traits: list[str]
    scene: list[str]
    training: int
    validation: int
    max_parents: int
    seed: int
    shuffled: bool = False
    even_rows: bool = False

    def __post_init__(self) -> None:
        needed = check_count("training_cases", self.training) + check_count("validation_cases", self.validation)
        if needed > len(self.cases):
            raise ValueError(
                f"a split takes {needed:,} cases, and the table has {len(self.cases):,} complete rows; "
                "lower training_cases or validation_cases"
            )

    @cached_property
    def _used(self) -> pd.DataFrame:
        return self.cases[self.traits + self.scene]

    def split(self, number: int) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Training and validation cases, drawn at random with none in common. More training keeps the earlier cases."""
        rows = np.random.default_rng([self.seed, number]).permutation(len(self.cases))
        return self._used.take(rows[self.validation :][: self.training]), self._used.take(rows[: self.validation])

    def order(self, number: int) -> list[str]:
        """K2's order on that split: the traits and then the scene, each as listed or else shuffled."""
        if not self.shuffled:
            return self.traits + self.scene
        random = np.random.default_rng([self.seed, number, 1])
        return random.permutation(self.traits).tolist() + random.permutation(self.scene).tolist()


class Run(NamedTuple):
    """One split's graph for each learner, and `measures.outcomes` for each method."""

    dags: dict[str, DAG]
    outcomes: dict[str, pd.DataFrame]


# The cases


def homicide_columns(role: str) -> list[str]:
    """The homicide table's "offender" or "scene" variables."""
    variables = datasets.homicide_variables()
    return variables.variable[variables.role == role].tolist()


def with_traits(cases: pd.DataFrame, rules: Mapping[str, str]) -> pd.DataFrame:
    """The cases with one more yes-or-no column for each rule."""
    facts = cases.astype(bool)
    return cases.assign(**{name: pd.Categorical(facts.eval(rule), [False, True]) for name, rule in rules.items()})


def roles(columns: Iterable[str], hidden: Names, evidence: Names) -> tuple[list[str], list[str]]:
    """The hidden and the evidence columns, from lists or names between commas. By default all others are evidence."""
    columns, traits = list(columns), _names(hidden)
    scene = [name for name in columns if name not in traits] if evidence is None else _names(evidence)
    if not traits or not scene:
        raise ValueError(f"name at least one `hidden` and one `evidence` column, from: {', '.join(columns)}")
    check_known(traits, columns, "hidden")
    check_known(scene, columns, "evidence")
    if twice := [name for name, count in Counter(traits + scene).items() if count > 1]:
        raise ValueError(f"{twice[0]!r} is named twice in `hidden` and `evidence`; a column has one role")
    return traits, scene


def _names(given: Names) -> list[str]:
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    return [str(name) for name in given or ()]


def read_cases(path: str, hidden: Names, evidence: Names) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The complete rows of a user's table, with its hidden and its evidence columns."""
    table = read_table(path)
    traits, scene = roles(table.columns, hidden, evidence)
    cases = table[traits + scene].dropna()
    if len(cases) < len(table):
        print(f"K2 needs complete rows, so {len(table) - len(cases):,} of {len(table):,} are left out.")
    for name, labels in cases.nunique().items():
        if labels > MAX_LABELS:
            raise ValueError(
                f"{name!r} has {labels:,} different values, and the limit is {MAX_LABELS}; leave it out of `hidden` "
                "and `evidence`, or cut it into bands first, as bncore.prepare does"
            )
    return cases.astype(object).astype("category").reset_index(drop=True), traits, scene


def describe(design: Design, names: list[str]) -> pd.DataFrame:
    """Each variable's commonest value, and how common that is."""
    shares = [design.cases[name].value_counts(normalize=True) for name in names]
    rows = [(str(share.idxmax()), 100 * share.max()) for share in shares]
    return pd.DataFrame(rows, pd.Index(names, name="variable"), ["commonest value", "% of cases"])


def _which(cases: pd.DataFrame, first: str, last: str) -> pd.Series:
    """The first true one of a run of columns."""
    facts = cases.loc[:, first:last].astype(bool)
    return facts.idxmax(axis=1).where(facts.any(axis=1), "other")


def with_merged_clues(design: Design) -> Design:
    """The same design, with each run of scene variables that exclude one another as one many-valued variable."""
    merged = {name: _which(design.cases, *ends).astype("category") for name, ends in EXCLUSIVE_CLUES.items()}
    return replace(design, cases=design.cases.assign(**merged), scene=[*_scene_without(design, merged), *merged])


def without_circumstances(design: Design) -> Design:
    """The same design without the circumstances, which the police may have learned only by solving the case."""
    return replace(design, scene=_scene_without(design, ["circumstance"]))


def _scene_without(design: Design, groups: Iterable[str]) -> list[str]:
    dropped = {name for group in groups for name in design.cases.loc[:, slice(*EXCLUSIVE_CLUES[group])]}
    return [name for name in design.scene if name not in dropped]


def curve_designs(design: Design, sizes: Iterable[int], validation: int) -> dict[int, Design]:
    """A design for each training size that the table can supply, the usual one among them."""
    validation = min(validation, len(design.cases) - design.training)
    possible = sorted({design.training, *(size for size in sizes if size + validation <= len(design.cases))})
    return {size: replace(design, training=size, validation=validation) for size in possible}


# Tables


def scores(runs: Iterable[Run]) -> pd.DataFrame:
    """A row for each split and method: its accuracy, the per cent of its cases with ZMP, and its log loss."""
    rows = [
        (number, method, 100 * measures.accuracy(found), 100 * found["zmp"].mean(), measures.log_loss(found))
        for number, run in enumerate(runs)
        for method, found in run.outcomes.items()
    ]
    return pd.DataFrame(rows, columns=["split", "method", "accuracy", "zmp", "log loss"])


def by_method(table: pd.DataFrame, measure: str) -> pd.DataFrame:
    """One measure from `scores`, with a row for each split and a column for each method."""
    return table.pivot(index="split", columns="method", values=measure)[METHODS]


def plus_minus(values: ArrayLike, digits: int = 1) -> str:
    """A mean, and half the width of its 95% interval."""
    if pd.isna(values).all():
        return "unknown"
    found = measures.paired_interval(values)
    if np.isinf(found.mean):
        return "infinite"
    return f"{found.mean:z,.{digits}f} ± {found.margin:,.{digits}f}".replace("-", "−")


def above_zero(values: ArrayLike) -> bool:
    """Whether the whole 95% interval of the mean is."""
    return not pd.isna(values).all() and measures.paired_interval(values).low > 0


def means(table: pd.DataFrame, by: str | list[str], digits: int = 1) -> pd.DataFrame:
    """`plus_minus` of every other column, for each group of rows."""
    return table.groupby(by, sort=False).agg(lambda values: plus_minus(values, digits))


def summary(table: pd.DataFrame) -> pd.DataFrame:
    """The means of `scores`."""
    shown = pd.DataFrame({"accuracy, %": table.accuracy, "cases with ZMP, %": table.zmp, "method": table.method})
    shown["splits with any ZMP, %"] = 100.0 * (table.zmp > 0)
    return means(shown, "method").join(means(table[["method", "log loss"]], "method", 3))


def table1(run: Run, paper: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table I, above ours for one split."""
    ours = pd.DataFrame({name: measures.summary(run.outcomes[name]) for name in [*LEARNERS, "baseline"]}).T
    ours["accuracy_percent"] = 100 * ours.accuracy
    both = pd.concat({"the paper": paper.set_index("method"), "ours": ours}, names=["source", "method"])
    both = both[["accuracy_percent", "predictions", "zmp"]].astype({"predictions": int, "zmp": int})
    return both.set_axis(["accuracy, %", "predictions", "of which ZMP"], axis=1)


def pooled(runs: Sequence[Run]) -> dict[str, pd.DataFrame]:
    """Each method's outcomes on all the splits."""
    return {name: pd.concat([run.outcomes[name] for run in runs], ignore_index=True) for name in METHODS}


def table2(runs: Sequence[Run], paper: pd.DataFrame) -> pd.DataFrame:
    """The paper's Table II beside ours, over all the splits."""
    theirs, parts = paper.set_index(["method", "confidence"]), {}
    total = theirs.predictions.max()
    for name in LEARNERS:
        found = pd.concat([run.outcomes[name] for run in runs], ignore_index=True)
        ours = measures.accuracy_by_confidence(found)
        columns = {
            ("accuracy, %", "the paper"): theirs.accuracy_percent[name],
            ("accuracy, %", "ours"): 100 * ours.accuracy,
            ("% of predictions", "the paper"): 100 * theirs.predictions[name] / total,
            ("% of predictions", "ours"): 100 * ours.predictions / len(found),
        }
        parts[name] = pd.DataFrame(columns).rename(index="≥ {:.0%}".format)
    return pd.concat(parts, names=["method", "confidence"])


def gain_where_both_answer(run: Run) -> float:
    """The accuracy of K2′ less that of K2, on the cases where neither has ZMP."""
    plain, prime = (run.outcomes[name] for name in LEARNERS)
    both = ~(plain["zmp"] | prime["zmp"])
    return 100 * (prime["correct"][both].mean() - plain["correct"][both].mean())


def confidence_gaps(runs: Iterable[Run], method: str) -> pd.DataFrame:
    """For each split: the `rise` in accuracy at 90% confidence, and the `excess` of confidence over accuracy."""
    rows = []
    for run in runs:
        answered = run.outcomes[method].loc[lambda found: ~found["zmp"]]
        correct, confidence = answered["correct"], answered["confidence"]
        rows.append((correct[confidence >= 0.9].mean() - correct.mean(), confidence.mean() - correct.mean()))
    return 100 * pd.DataFrame(rows, columns=["rise", "excess"])


def cases_needed(curve: pd.DataFrame, method: str) -> pd.Series:
    """For each repeat, the smallest training size at which ZMP is rare; or the largest size, if it never is."""
    own = curve[curve.method == method]
    return own["size"].where(own.zmp < FEW_ZMP, own["size"].max()).groupby(own.split).min()


def candidates_scored(design: Design, dag: DAG, method: str) -> int:
    """How many candidate parents the learner scored on its way to this graph."""
    total = 0
    for place, name in enumerate(design.traits + design.scene):
        candidates = min(place, len(design.traits)) if method == "K2′" else place
        rounds = min(len(dag.parents[name]) + 1, design.max_parents)
        total += sum(candidates - taken for taken in range(rounds))
    return total


def findings(runs: Sequence[Run]) -> dict[str, str]:
    """One row of the table of choices."""
    table = scores(runs)
    accuracy, zmp = by_method(table, "accuracy"), by_method(table, "zmp")
    return {
        "K2′ − K2": plus_minus(accuracy["K2′"] - accuracy["K2"]),
        "the same, with the prior": plus_minus(accuracy["K2′ + prior"] - accuracy["K2 + prior"]),
        "K2′ − baseline": plus_minus(accuracy["K2′"] - accuracy["baseline"]),
        "ZMP in K2, %": plus_minus(zmp["K2"]),
        "ZMP in K2′, %": plus_minus(zmp["K2′"]),
    }


def judge_profiles(
    design: Design, runs: Iterable[Run], profiles: Callable[[DAG, pd.DataFrame, pd.DataFrame], dict[str, pd.DataFrame]]
) -> pd.DataFrame:
    """A row for each split and way of giving a profile. `profiles` takes K2′'s graph, training cases and scenes."""
    known = set(map(tuple, design.cases[design.traits].drop_duplicates().to_numpy()))
    rows = []
    for number, run in enumerate(runs):
        train, test = design.split(number)
        truth = test[design.traits].to_numpy()
        for way, guess in profiles(run.dags["K2′"], train, test[design.scene]).items():
            guessed = guess.to_numpy()
            right = guessed == truth
            unheard_of = np.mean([tuple(profile) not in known for profile in guessed])
            rows.append((way, 100 * right.mean(), 100 * right.all(axis=1).mean(), 100 * unheard_of))
    return pd.DataFrame(rows, columns=["profile", "traits right, %", "all right, %", "fits nobody, %"])


def which_one(design: Design, runs: Iterable[Run]) -> pd.DataFrame:
    """How often the likeliest one-hot age band, and the likeliest relationship, is the true one. ZMP is wrong."""
    rows = []
    for number, run in enumerate(runs):
        train, test = design.split(number)
        posteriors = measures.strict_posteriors(run.dags["K2′"], train, test[design.scene], design.traits)
        chances = posteriors.xs(True, axis=1, level="state")
        for question, (first, last) in EXCLUSIVE_TRAITS.items():
            truth = _which(test, first, last)
            named = chances.loc[:, first:last].dropna().idxmax(axis=1).reindex(truth.index)
            network, baseline = (named == truth).mean(), (_which(train, first, last).mode()[0] == truth).mean()
            rows.append((f"Which {question}?", 100 * network, 100 * baseline, 100 * (network - baseline)))
    return means(pd.DataFrame(rows, columns=["question", "K2′, %", "baseline, %", "difference"]), "question")


def family_table(network: Network, train: pd.DataFrame, node: str) -> pd.DataFrame:
    """A node's table, with the number of cases behind each row. A row that has none is left blank."""
    table = network.table(node).rename(columns=lambda state: f"P({node} = {state})").rename_axis(columns=None)
    parents = list(network.dag.parents[node])
    counts = train.groupby(parents, observed=False).size().to_numpy() if parents else np.array([len(train)])
    table.loc[counts == 0] = np.nan
    return table.assign(cases=counts)


def profiles_in_words(network: Network, scenes: pd.DataFrame, traits: list[str]) -> pd.DataFrame:
    """The traits that each kind of profile says are present."""
    ways = {"trait by trait": network.predict(scenes, traits), "most probable whole": network.explain(scenes, traits)}
    return pd.DataFrame(
        {way: found.astype(bool).apply(lambda row: ", ".join(row.index[row]), axis=1) for way, found in ways.items()}
    )


# The paper's arcs


def printed_arcs(variables: pd.DataFrame, table4: pd.DataFrame, naming: str = "name") -> pd.DataFrame:
    """Table IV with names for numbers: the paper's, or with "our_counterpart" ours, for the arcs that have them."""
    names = variables.set_index(["role", "number"])[naming]
    parents = [names["offender", number] for number in table4.parent]
    children = [names[key] for key in zip(table4.child_role_as_we_read_it, table4.child, strict=True)]
    return pd.DataFrame({"parent": parents, "child": children, "doubtful": table4.doubtful}).dropna()


def arc_shares(runs: Sequence[Run]) -> dict[Arc, float]:
    """The share of the splits on which K2′ learned each arc."""
    counts = Counter(arc for run in runs for arc in run.dags["K2′"].arcs)
    return {arc: count / len(runs) for arc, count in counts.items()}


def shared_arcs(variables: pd.DataFrame, table4: pd.DataFrame, runs: Mapping[int, Sequence[Run]]) -> pd.DataFrame:
    """How often we learn each printed arc that our variables can express, by the number of training cases."""
    arcs = printed_arcs(variables, table4, "our_counterpart").set_index(["parent", "child"]).index
    shares = {size: arc_shares(found) for size, found in runs.items()}
    columns = {f"% of splits, {size:,} cases": [100.0 * shares[size].get(arc, 0) for arc in arcs] for size in runs}
    return pd.DataFrame(columns, pd.Index([" → ".join(arc) for arc in arcs], name="the paper's arc"))
