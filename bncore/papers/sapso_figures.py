"""The figures of notebook 3."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from bncore import plot
from bncore.graph import DAG, PDAG
from bncore.papers.sapso_paper import curves

MOST_NODES_DRAWN = 40


def flowchart() -> Figure:
    steps = {
        "start": "TREE START\nDirect the spanning tree at random and add strong pairs",
        "behind": "Is the particle below its own best, or else the swarm's?",
        "guided": "GUIDED UPDATE\nAdd, cut or replace one arc, to be more like that graph",
        "random": "Add, delete or reverse one arc at random",
        "stalled": "All have moved. Three iterations with no better swarm best?",
        "awaken": "AWAKENING\nReplace the worst particle by the best, with one arc changed",
        "last": "Last iteration?",
        "end": "Return the swarm's best",
    }
    arrows: list[Any] = [("start", "behind"), ("behind", "guided", "yes"), ("behind", "random", "no")]
    arrows += [("guided", "stalled"), ("random", "stalled"), ("stalled", "awaken", "yes"), ("stalled", "last", "no")]
    arrows += [("awaken", "last"), ("last", "end", "yes"), ("last", "behind", "no")]
    return plot.flowchart(steps, arrows)


def start_figure(tree: DAG, particles: Sequence[DAG], alphas: Sequence[float]) -> Figure:
    """The spanning tree, and a starting particle for each α."""
    figure, axes = plt.subplots(1, 1 + len(alphas), figsize=(10, 4))
    plot.graph(PDAG(tree.nodes, edges=tree.arcs), axes[0], among=particles, title="spanning tree")
    colour = plot.colour("sapso")
    for ax, alpha, dag in zip(axes[1:], alphas, particles, strict=True):
        added = [arc for arc in dag.arcs if tuple(sorted(arc)) not in tree.skeleton]
        styles, colours = dict.fromkeys(added, "dashed"), dict.fromkeys(added, colour)
        plot.graph(dag, ax, among=particles, title=f"particle for α = {alpha}", styles=styles, colours=colours)
    key = plt.Line2D([], [], color=colour, linestyle="--", label="arc added to the tree")
    figure.legend(handles=[key], loc="outside lower center")
    return figure


def update_figure(moves: pd.DataFrame) -> Figure:
    """The plane of Fig. 4 as four labelled regions with their shares of a run's moves; and the moves' targets."""
    figure, (plane, targets) = plt.subplots(1, 2, figsize=(10, 3.8), width_ratios=[3, 2])
    guided = moves.direction != "random"
    actions = ["CUT\nthe surplus arc\nof least MI", "REPLACE\ncut one, then\nadd one"]
    actions += ["ADD\nthe missing arc\nof most MI"]
    regions = [(action, x, 1, 1, 2, guided & (np.sign(moves.arc_gap) == x - 1)) for x, action in enumerate(actions)]
    regions += [("RANDOM: add, delete or reverse any arc", 0, 0, 3, 1, ~guided)]
    for action, x, y, width, height, chosen in regions:
        plane.add_patch(plt.Rectangle((x, y), width, height, facecolor="#EEF2F7", edgecolor="white", linewidth=4))
        plane.text(x + width / 2, y + height / 2, f"{action}\n\n{chosen.mean():.0%} of moves", ha="center", va="center")
    plane.set_xticks([0.5, 1.5, 2.5], ["fewer arcs", "as many arcs", "more arcs"])
    plane.set_yticks([0.5, 2], ["no higher", "higher"])
    plane.set(xlim=(0, 3), ylim=(0, 3), xlabel="the target has", ylabel="the target scores")
    plane.set_title("What a particle does")
    plane.grid(visible=False)
    shares = 100 * pd.crosstab(moves.iteration, moves.direction, normalize="index").rolling(6, min_periods=1).mean()
    targets.stackplot(shares.index, shares.T, labels=shares.columns)
    targets.set(xlabel="iteration", ylabel="% of particles", title="Where it is heading", xmargin=0, ylim=(0, 100))
    targets.legend(loc="lower center", frameon=True, framealpha=0.9)
    return figure


def shortfall_figure(runs: pd.DataFrame) -> Figure:
    """A panel of dots for each data set. Where many runs reach the yardstick, its scale is logarithmic above 1."""
    label = "shortfall in BIC (less is better)"
    size = (5, 0.9 + 0.28 * runs.method.nunique())
    figure = plot.panels(plot.dots, runs.rename(columns={"shortfall": label}), label, each="data", size=size)
    for ax, (_, own) in zip(figure.axes, runs.groupby("data", sort=False), strict=True):
        if own.shortfall.quantile(0.05) < 1:
            ax.set_xscale("symlog", linthresh=1)
            ax.set_xlim(1.4 * min(own.shortfall.min(), 0) - 0.3, 1.4 * own.shortfall.max() + 1)
            ax.xaxis.set_major_formatter("{x:,.0f}")
    return figure


def race_figure(runs: pd.DataFrame, design: str) -> Figure:
    """The swarms' mean BIC by iteration; and their shortfall, which magnifies the top."""
    own = runs[runs.data == design]
    progress = curves(own)
    figure, (whole, top) = plt.subplots(1, 2, figsize=(10, 3.8))
    plot.bands(progress, "iteration", "BIC", ax=whole, band=None, labels="none")
    whole.axhline((own.bic + own.shortfall).mean(), color="black", linewidth=1, label="yardstick")
    whole.set(title=f"{design}: the whole climb", ylabel="the swarm's best BIC")
    whole.legend(loc="lower right")
    plot.bands(progress, "iteration", "shortfall", ax=top, band="interval", labels="none")
    for method in ("HC", "Tabu"):
        shortfall = own.shortfall[own.method == method].mean()
        top.axhline(shortfall, color=plot.colour(method), linewidth=1.2, linestyle="--", label=method)
    top.set_yscale("symlog", linthresh=1)
    top.set_ylim(max(own.groupby("method").shortfall.mean().min() / 2 - 1, 0), 1.3 * progress.shortfall.max() + 1)
    top.yaxis.set_major_formatter("{x:,.0f}")
    top.set(title="The gap to the yardstick, magnified", ylabel="shortfall (less is better)")
    top.legend(loc="upper right", ncols=2)
    return figure


def budget_figure(spent: pd.DataFrame, design: str) -> Figure:
    """Mean shortfall against median time, from a row for each method and number of iterations."""
    figure, ax = plt.subplots(figsize=(7.5, 4))
    plot.bands(spent, "milliseconds", "shortfall", ax=ax, band=None)
    ax.set(xscale="log", ylabel="shortfall in BIC", title=f"{design}: lower left is better")
    ax.set_yscale("symlog", linthresh=1)
    ax.set_ylim(max(spent.shortfall.min() / 2 - 1, 0), 1.5 * spent.shortfall.max() + 1)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_formatter("{x:,g}")
    return figure


def awakening_figure(runs: pd.DataFrame, design: str) -> Figure:
    """Of SAPSO's runs that end nearest the yardstick, the one that waited longest for its last gain."""
    own = runs[(runs.data == design) & (runs.method == "SAPSO")]
    run = own.sort_values(["shortfall", "best_iteration"], ascending=[True, False], kind="stable").iloc[0]
    history = run.history[: int(1.3 * run.best_iteration + 10)]
    woke = run.awakenings[run.awakenings < len(history)]
    figure, ax = plt.subplots(figsize=(7.5, 3.6))
    ax.step(range(len(history)), history, where="post", color=plot.colour("sapso"), label="swarm's best")
    ax.axhline(run.bic + run.shortfall, color="black", linewidth=1, linestyle="--", zorder=1, label="yardstick")
    label = "iterations that end in an awakening"
    ax.broken_barh(
        [(t - 0.5, 1) for t in woke], (0.02, 0.03), color="0.5", transform=ax.get_xaxis_transform(), label=label
    )
    ax.set(xlabel="iteration", ylabel="BIC", title=f"One SAPSO run on {design}", ymargin=0.12)
    figure.legend(loc="outside lower center", ncols=3)
    return figure


def distance_figure(runs: pd.DataFrame, design: str, labels: Mapping[str, str]) -> Figure:
    """The SHD of the methods that `labels` renames, in its order."""
    heading = f"SHD on {design} (less is better)"
    own = runs[runs.data == design].rename(columns={"shd": heading})
    return plot.dots(own.assign(method=own.method.map(labels)), heading, interval=True, order=labels.values())


def errors_figure(runs: pd.DataFrame, design: str, truth: DAG) -> Figure:
    """SAPSO's median run against the true graph; of a large network, only the first nodes."""
    own = runs[(runs.data == design) & (runs.method == "SAPSO")].sort_values("hamming", kind="stable")
    nodes = truth.order[:MOST_NODES_DRAWN]
    part = "" if len(nodes) == len(truth.nodes) else f", first {len(nodes)} variables"
    found = own.dag.iloc[len(own) // 2].subgraph(nodes)
    return plot.compare(found, truth.subgraph(nodes), title=f"SAPSO's median run on {design}{part}")
