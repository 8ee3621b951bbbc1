"""The figures of notebook 2."""

from collections.abc import Mapping, Sequence

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from bncore import plot
from bncore.evaluation import measures
from bncore.graph import DAG
from bncore.papers.offender_profiling import LEARNERS, METHODS, Design, Run, arc_shares, pooled, printed_arcs
from bncore.plot.style import BLUE

RECURRING = 0.1  # the share of splits in which an arc must appear, to be drawn
SMALLEST_BIN = 0.005  # the share of the predictions that a bin of confidence must hold, to be drawn


def draw_printed_network(variables: pd.DataFrame, table4: pd.DataFrame) -> Figure:
    """All of Table IV."""
    arcs = printed_arcs(variables, table4).set_index(["parent", "child"]).doubtful
    dag = DAG(sorted({name for arc in arcs.index for name in arc}), list(arcs.index))
    scene = set(variables["name"][variables.role == "scene"]) & set(dag.nodes)
    styles = dict.fromkeys(arcs.index[arcs], "dotted")
    return plot.graph(
        dag, styles=styles, highlight=scene, title="The paper's network (dotted: our reading is in doubt)"
    )


def draw_shared_arcs(variables: pd.DataFrame, table4: pd.DataFrame, runs: Sequence[Run]) -> Figure:
    """The paper's arcs beside our recurring ones, among the variables that both have."""
    shared = variables.dropna(subset="our_counterpart").set_index("our_counterpart").role
    theirs = DAG(shared.index, printed_arcs(variables, table4, "our_counterpart")[["parent", "child"]].to_numpy())
    shares = {arc: share for arc, share in arc_shares(runs).items() if set(arc) <= set(shared.index)}
    ours = DAG(shared.index, sorted(arc for arc, share in shares.items() if share >= RECURRING))
    colours = dict.fromkeys(set(theirs.arcs) & set(ours.arcs), BLUE)
    scene, among = shared.index[shared == "scene"], [theirs, ours]
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4.8))
    plot.graph(theirs, left, colours=colours, highlight=scene, among=among, title="The paper's arcs (blue: in both)")
    title = "Ours (thicker: learned on more splits)"
    plot.graph(ours, right, colours=colours, widths=shares, highlight=scene, among=among, title=title)
    return figure


def draw_pair(graphs: Mapping[str, DAG], observed: Sequence[str], same_places: bool = False) -> Figure:
    """Two small graphs under their titles."""
    figure, axes = plt.subplots(1, 2, figsize=(7, 2.6))
    among = list(graphs.values()) if same_places else []
    for ax, (title, dag) in zip(axes, graphs.items(), strict=True):
        plot.graph(dag, ax, highlight=observed, title=title, among=among)
    return figure


def draw_layers(design: Design, dag: DAG) -> Figure:
    """Fig. 2: the arcs into the five scene variables with the most parents, before and after learning."""
    lower = sorted(design.scene, key=lambda name: -len(dag.parents[name]))[:5]
    upper = [name for name in design.traits if set(dag.children[name]) & set(lower)]
    layers = DAG(upper + lower, [arc for arc in dag.arcs if arc[1] in lower])
    figure, (above, below) = plt.subplots(2, 1, figsize=(7, 4))
    plot.graph(DAG(layers.nodes), above, among=[layers], highlight=lower, title="(a) Before learning")
    plot.graph(layers, below, highlight=lower, title="(b) After K2′")
    return figure


def draw_slice(design: Design, dag: DAG, node: str) -> Figure:
    """Fig. 3: the traits, and one scene variable."""
    return plot.graph(dag.subgraph([*design.traits, node]), highlight=[node])


def draw_splits(table: pd.DataFrame) -> Figure:
    """Every split's accuracy."""
    figure = plot.dots(table, "accuracy", order=METHODS)
    figure.axes[0].set_xlabel("accuracy on each split, and its mean (%)")
    return figure


def draw_by_trait(runs: Sequence[Run]) -> Figure:
    """How far each trait's accuracy is above the baseline's."""
    network = 100 * pd.DataFrame([measures.accuracy_by_node(run.outcomes["K2′"]) for run in runs])
    baseline = 100 * pd.DataFrame([measures.accuracy_by_node(run.outcomes["baseline"]) for run in runs])
    gains = pd.DataFrame({name: measures.paired_interval(network[name], baseline[name])._asdict() for name in network})
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 1.2 + 0.35 * len(gains.columns)), sharey=True)
    names, look = [str(name) for name in gains], plot.line("K2′") | {"linestyle": "none"}
    left.barh(names, baseline.mean(), height=0.65, color="0.85", label="baseline")
    left.plot(network.mean(), names, **look)
    left.set(xlim=(0, 100), xlabel="accuracy (%)")
    left.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)
    left.invert_yaxis()
    right.errorbar(gains.loc["mean"], names, xerr=gains.loc["high"] - gains.loc["mean"], **look)
    right.axvline(0, color="0.4", linewidth=0.9)
    right.set_xlabel("K2′ − baseline (points, with 95% interval)")
    return figure


def draw_calibration(runs: Sequence[Run]) -> Figure:
    """Accuracy against confidence."""
    found = pooled(runs)
    bins = pd.concat({name: measures.calibration(found[name], bins=20) for name in METHODS[:-1]}, names=["method"])
    bins = bins[bins["count"] >= SMALLEST_BIN * len(found["K2"])].reset_index("method")
    figure = plot.calibration(bins, by="method", order=METHODS)
    lowest = min(bins.predicted.min(), bins.observed.min()) - 0.03
    figure.axes[0].set(xlim=(lowest, 1.01), ylim=(lowest, 1.01), xlabel="confidence", ylabel="share that were right")
    return figure


def draw_curve(curve: pd.DataFrame) -> Figure:
    """Accuracy, ZMP and log loss as the training set grows."""
    smoothed = curve[~curve.method.isin(LEARNERS)]
    baseline = curve.accuracy.where(curve.method == "baseline").groupby([curve["size"], curve.split]).transform("max")
    views = [
        (curve, "accuracy", "accuracy (%)"),
        (curve[curve.method.isin(LEARNERS)], "zmp", "cases with ZMP (%)"),
        (smoothed.assign(gain=curve.accuracy - baseline), "gain", "accuracy above the baseline (points)"),
        (smoothed, "log loss", "log loss (lower is better)"),
    ]
    figure, axes = plt.subplots(2, 2, figsize=(9, 6.4))
    for ax, (rows, column, label) in zip(axes.flat, views, strict=True):
        plot.bands(rows, "size", column, ax=ax, band="interval", order=METHODS)
        ax.set(xscale="log", xlabel="training cases", ylabel=label)
        ax.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return figure


def draw_clues(chances: pd.DataFrame) -> Figure:
    """Each trait's probability as the clues arrive, from a row for each clue."""
    tidy = chances.melt(var_name="trait", value_name="probability", ignore_index=False).reset_index(names="clue")
    figure, ax = plt.subplots(figsize=(7.5, 4))
    plot.bands(tidy, "clue", "probability", "trait", ax, band=None, labels="ends")
    ax.set(ylim=(0, 1), xlabel="the evidence so far")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    return figure
