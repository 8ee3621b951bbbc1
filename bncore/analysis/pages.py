"""The report for a reader who has never heard of a Bayesian network, section by section."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bncore import plot
from bncore.analysis import drawings, findings, places
from bncore.analysis.findings import BASELINE, FLAGGED, NETWORK, RIVAL, RIVAL_ROWS, Trial
from bncore.analysis.question import LEVEL, Question, share_interval
from bncore.analysis.ranking import Ranking
from bncore.analysis.scoring import as_spreadsheet, score
from bncore.data import BLANK
from bncore.graph import DAG
from bncore.io.preparation.association import explained
from bncore.io.storage import write_atomically
from bncore.io.table_files.sheet import find_column
from bncore.network import Network
from bncore.notebook.report import Report

LEAST_ROWS = 50
PANELS = 6
LISTED = 6
WEAK_AUC = 0.65
SECTIONS = ("table", "drivers", "where_and_when", "cases", "prediction", "disagreements", "picture")


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.095 or share > 0.995 else f"{share:.0%}"


def _range(low: float, high: float) -> str:
    return "" if np.isnan(low) else f"{100 * low:z.1f} to {100 * high:z.1f}"


def _case(case: Mapping[str, Any]) -> str:
    def words(state: Any) -> str:
        return " or ".join(sorted(map(str, state))) if isinstance(state, set) else str(state)

    return "; ".join(f"{name}: {words(state)}" for name, state in case.items()) or "all rows"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def _extremes(name: str, groups: pd.DataFrame) -> str:
    """The groups whose share is most clearly high and low, unless chance explains the gap among so many."""
    low, high = share_interval(groups["value"], groups["effective"], 1 - (1 - LEVEL) / len(groups))
    if low.max() <= high.min():
        return f"{name}: the differences could be chance."
    top, bottom = groups.iloc[low.argmax()], groups.iloc[high.argmin()]
    return f"{name}: high at {top.name} ({percent(top['value'])}), low at {bottom.name} ({percent(bottom['value'])})."


class Pages:
    """Writes a `question`'s findings into a `report`. The page and the models are written only when all are in."""

    def __init__(self, report: Report, name: str, raw: pd.DataFrame, question: Question) -> None:
        if len(question.table) < LEAST_ROWS:
            raise ValueError(
                f"{len(question.table)} rows are too few both to learn from and to check on; {LEAST_ROWS} are needed"
            )
        self.report, self.name, self.question = report, name, question
        self.notes = raw.attrs.get("notes", [])
        self.raw = raw.loc[question.table.index]
        self.done: dict[str, str] = {}  # each finished section, with what it says in the summary
        self.models: dict[str, Network] = {}

    def for_inputs(self, choices: Mapping[str, Any]) -> dict[str, Any]:
        """Choices for `prepare`, without what they say about the target, which a classifier gets prepared already."""

        def about_inputs(choice: Any) -> Any:
            if not isinstance(choice, Mapping):
                return choice
            names = self.raw.columns
            return {key: value for key, value in choice.items() if find_column(str(key), names) != self.question.target}

        return {option: about_inputs(choice) for option, choice in choices.items()}

    def table(self) -> None:
        """What was done to each column, and how often each outcome occurs."""
        question, report = self.question, self.report
        report.section("The table", "What was done to each column before any model saw it.", appendix=True)
        for note in self.notes:
            report.say(f"In reading the file: {note.rstrip('.')}.")
        report.table(question.prepared.steps, "preparation")
        report.table((100 * question.mix).head(20).rename("% of rows"), "target", 1)
        weighted = "" if question.prepared.weights is None else f", weighted by {question.prepared.weights.name}"
        summary = f"Of {len(question.table):,} rows{weighted}, {percent(question.mix[question.outcome])} have "
        summary += f"{question.words}."
        if len(question.mix) > 2:
            others = question.mix.drop(question.outcome)
            summary += f" This report follows that outcome; the commonest of the {len(others)} others is "
            summary += f"{others.index[0]} ({percent(others.iloc[0])})."
        self.done["table"] = summary

    def drivers(self, ranking: Ranking) -> None:
        """The columns that tell most, with the size of each one's effect."""
        question, report = self.question, self.report
        ends = findings.effects(question, ranking.drivers)
        report.section(f"What drives {question.target}")
        if ends.empty:
            self.done["drivers"] = (
                f"These rows are not enough to show that any one column tells about {question.target}."
            )
            report.say(self.done["drivers"])
        else:
            self._ranked(ranking, ends)
        report.section("The other columns", appendix=True)
        report.say(
            "A column that adds little may still matter: those ranked above may carry the same information, or there "
            f"may be too few rows to show it. Each figure is a percentage of the uncertainty about {question.target}."
        )
        others = (100 * ranking.gains.drop(ranking.drivers)[["alone", "adds"]]).clip(lower=0).rename_axis("column")
        if len(others):
            report.table(others.set_axis(["removes alone, %", "adds to the drivers, %"], axis=1), "other_columns", 1)
        if twins := [f"{name} stands for {_listed(alike)}" for name, alike in ranking.twins.items() if alike]:
            report.say(f"Columns that restate each other are shown once: {'; '.join(twins)}.")

    def _ranked(self, ranking: Ranking, ends: pd.DataFrame) -> None:
        question, report, gains = self.question, self.report, ranking.gains.loc[ends.index]
        report.say(
            f"Each column is ranked by the share of the uncertainty about {question.target} that it removes, beyond "
            f"those above it. Its effect is the gap between its two ends in the share of rows with "
            f"{question.words}, with nothing else held equal. Very rare values do not count as ends. "
            "Ranges are 95% intervals."
        )
        table = {
            "adds, %": 100 * gains["adds"],
            "lowest at": ends["lowest"] + ends["at lowest"].map(lambda share: f": {percent(share)}"),
            "highest at": ends["highest"] + ends["at highest"].map(lambda share: f": {percent(share)}"),
            "effect, points": 100 * (ends["at highest"] - ends["at lowest"]),
            "its range": list(map(_range, ends["low"], ends["high"], strict=True)),
        }
        report.table(pd.DataFrame(table, ends.index.rename("column")), "drivers", 1)
        drawn = {name: question.groups(name).rename(columns={"share": "value"}) for name in ends.index[:PANELS]}
        report.figure(drawings.panels(question, drawn, set(filter(question.is_ordered, drawn))), "drivers")
        words = "The dotted line is the share in all rows."
        if gappy := [name for name in drawn if question.is_filled(name).mean() < 0.9]:
            words += f" It includes the many rows with no value for {_listed(gappy)}, which may differ from the rest."
        if len(question.mix) > 2:
            moved = {name: findings.most_moved(question, name) for name in ends.index}
            if others := [f"{name} about {outcome}" for name, outcome in moved.items() if outcome != question.outcome]:
                words += (
                    f" The ranking counts every outcome, and some columns tell more about another: {'; '.join(others)}."
                )
        report.say(words)
        first, top = ends.index[0], ends.iloc[0]
        summary = f"{first} tells most about it: the share runs from {percent(top['at lowest'])} ({top['lowest']}) "
        summary += f"to {percent(top['at highest'])} ({top['highest']})."
        if len(ends) > 1:
            summary += f" Beyond that, most is added by {_listed(ends.index[1:4].tolist())}."
        self.done["drivers"] = summary

    def where_and_when(self, ranking: Ranking, where: Iterable[str] = ()) -> None:
        """The rows' own shares by place and time. Places are the columns `where`, or else those that a map settles."""
        question, report = self.question, self.report
        districts = [find_column(name, question.table.columns) for name in where]
        coordinates = places.find_coordinates(question, self.raw)
        cycles, dates = places.calendar(question)
        self.done["where_and_when"] = ""
        if not (districts or coordinates or cycles or dates is not None):
            print("No column was recognised as a place or a time; `where` names places.")
            return
        report.section("Where and when", "These shares are counted straight from the rows, with 95% intervals.")
        if coordinates:
            square, *edges = places.squares(self.raw, coordinates)
            districts = districts or places.find_districts(question, square, list(ranking.twins))[:2]
            shares = self._enough(pd.Series(square, question.table.index)).drop(BLANK, errors="ignore")
            if len(shares) >= 10:
                report.figure(drawings.area_map(question, shares, *edges), "map")
                report.say(f"A square with fewer than {question.enough_rows} rows is left white.")
        groups = {name: question.groups(name) for name in districts}
        groups |= {name.capitalize(): self._enough(by) for name, by in cycles.items()}
        groups = {name: found.rename(columns={"share": "value"}) for name, found in groups.items() if len(found) > 1}
        if groups:
            report.figure(drawings.panels(question, groups, set(groups) - set(districts)), "where_and_when")
            report.say(" ".join(_extremes(name, found) for name, found in groups.items()))
        if dates is not None and len(shares := self._enough(dates)) > 2:
            report.figure(drawings.trend(question, shares), "trend")

    def _enough(self, by: pd.Series) -> pd.DataFrame:
        shares = self.question.shares([by])
        return shares[shares["rows"] >= self.question.enough_rows]

    def cases(self, many: Any, cases: Sequence[Mapping[str, Any]], queries: Sequence[Mapping[str, Any]] = ()) -> None:
        """An ensemble's answers in the telling `cases`, and to the user's own `queries`."""
        question, report = self.question, self.report
        self.described = findings.checked_groups(question, many)
        report.section("Telling cases")
        if cases:
            report.say(
                f"Where {question.words} is most clearly common, and most clearly rare. In each case, the two values "
                "together say more than either does alone. Being the extremes of many, the rows' shares flatter them."
            )
            report.table(self._beside_rows(findings.answers(question, many, cases)), "cases", 1)
        else:
            report.say("No two values together were shown to say more than either does alone.")
        if queries:
            report.say(f"Your questions: the chance of {question.words}.")
            report.table(self._beside_rows(findings.answers(question, many, queries)), "queries", 1)
        self.done["cases"] = ""

    def _beside_rows(self, found: pd.DataFrame) -> pd.DataFrame:
        table = {"case": found["case"].map(_case), "model, %": 100 * found["probability"]}
        if "from" in found:
            table["model's range"] = list(map(_range, found["from"], found["to"], strict=True))
        table |= {"rows": found["rows"], "in the rows, %": 100 * found["share"]}
        table["rows' range"] = list(map(_range, found["low"], found["high"], strict=True))
        return pd.DataFrame(table).reset_index(drop=True)

    def prediction(self, network: Network, seed: int = 0) -> None:
        """How a network that has seen only the learning rows does on the others."""
        question, report, held_out = self.question, self.report, self.question.prepared.held_out
        self.trial = trial = Trial(question, self.raw, network, seed)
        self.models["model.bn"] = network
        which = "a random" if question.prepared.times is None else "the latest"
        report.section("How well it predicts")
        report.say(
            f"The network learned from {(~held_out).sum():,} rows, and was then tried on {which} {held_out.sum():,}. "
            "Beside it are a logistic regression on the same columns, and a guess that ignores them all."
        )
        if (~held_out).sum() > RIVAL_ROWS:
            report.say(f"The regression learned from a random {RIVAL_ROWS:,} of those rows.")
        if unmet := held_out.sum() - trial.rows.sum():
            report.say(f"Rows with an outcome that never occurs in the learning rows are not scored: {unmet:,}.")
        scores = trial.scores()
        report.table(scores, "held_out", 3)
        meaning = "Log loss is the surprise at what happened; lower is better. Accuracy is how often the likeliest "
        meaning += "outcome came true, which says little where one outcome is common."
        summary = ""
        if "AUC" in scores:
            meaning += f" AUC is how often a row with {question.words} is ranked above one without; 0.5 is chance."
            meaning += f" Recall is the share of such rows that are among the {FLAGGED:.0%} ranked highest."
            summary = f"The {FLAGGED:.0%} that it ranks highest hold {percent(scores.loc[NETWORK, 'recall'])} of those "
            summary += f"with that outcome (AUC {scores.loc[NETWORK, 'AUC']:.2f})."
            if scores.loc[NETWORK, "AUC"] < WEAK_AUC:
                summary += " That is weak: these columns say little about any one row."
        report.say(meaning)
        verdicts = []
        for other, words in (BASELINE, "a guess from the overall shares"), (RIVAL, "a logistic regression"):
            verdict, gain = trial.verdict(other)
            verdicts.append(f"{verdict} {words}")
            report.say(f"By log loss it is {verdicts[-1]}: it gains {gain.mean:z.3f} ± {gain.margin:.3f} (95%).")
        bins = trial.calibration().query("rows >= 10").rename(columns={"share": "observed"})
        if len(bins) > 1:
            report.figure(plot.calibration(bins, size="rows"), "calibration")
            report.say(
                f"When the network gives {question.words} a probability, does it come true that often? On the "
                "diagonal it does. Larger points stand for more rows."
            )
        tried = f"On {which} {held_out.sum():,} rows, which it had not seen, the model is {' and '.join(verdicts)}."
        self.done["prediction"] = f"{tried} {summary}".strip()

    def disagreements(self, ranking: Ranking) -> None:
        """The groups of rows whose share either model misses."""
        question, report = self.question, self.report
        report.section(
            "Where the model disagrees with the rows",
            f"A group is listed if the model misses its share of {question.words} by two points or more, and by more "
            "than chance would explain among so many groups.",
        )
        checks = {
            "predictions": (
                "The predictions",
                "groups of held-out rows",
                self.trial.groups(question.timeless(ranking.columns()[1:])),
            ),
            "cases": ("The cases' probabilities", "groups with one or two values in common", self.described),
        }
        self.done["disagreements"] = ""
        for name, (subject, things, groups) in checks.items():
            missed = findings.disagreements(groups)
            words = f"{subject} were checked in {len(groups):,} {things}, and miss {len(missed) or 'none'}."
            report.say(words + (" The clearest misses:" if len(missed) > LISTED else ""))
            if len(missed):
                report.table(self._beside_rows(missed.head(LISTED)), f"missed_{name}", 1)
            for overall in (row for row in missed.itertuples() if not row.case):
                expected, found = percent(overall.probability), percent(overall.share)
                self.done["disagreements"] = f"But it expected the outcome in {expected} of rows; {found} had it."

    def picture(self, dag: DAG) -> None:
        """The network's drawing."""
        question, report = self.question, self.report
        widths = {}
        for arc in dag.arcs:
            both = question.is_filled(arc[0]) & question.is_filled(arc[1])
            first, second = (question.table[name].array.codes[both] for name in arc)
            widths[arc] = min(1.0, max(0.0, *explained(first, second)) ** 0.5) if both.any() else 0.0
        report.section("How the columns hang together")
        report.figure(plot.graph(dag, widths=widths, highlight=[question.target]), "network")
        words = "This is a Bayesian network. An arrow says that one column helps to predict the other, and is wider "
        words += "where they are more closely tied. It need not be a cause, and many could point either way. A column "
        words += f"with no arrow to {question.target} may still tell about it, through others or by a weaker tie."
        if len(dag.nodes) < question.table.shape[1]:
            words += f" Of {question.table.shape[1]} columns, only {len(dag.nodes)} are drawn."
        report.say(words)
        report.save(pd.DataFrame(dag.arcs, columns=["from", "to"]), "arcs")
        self.done["picture"] = ""

    def write(self) -> None:
        """Write report.html, the models, and the held-out rows' probabilities; and show the summary and a link."""
        question, report = self.question, self.report
        if missing := [section for section in SECTIONS if section not in self.done]:
            raise ValueError(f"the report lacks its section {missing[0]!r}, so nothing was written; run all the cells")
        if not report.stand_in:
            model: Any = self.models["model.bn"]
            held_out = self.raw[question.prepared.held_out]
            scored = score(model, held_out, model.preparation, question.target).assign(row=held_out.index + 1)
            write_atomically(report.results / "probabilities.csv", as_spreadsheet(scored))
        for name, network in self.models.items():
            network.save(report.results / name)
        report.section("Limits")
        report.say(
            "All this describes what was recorded, with whatever went unreported or was enforced unevenly. A column "
            "that tells about the outcome need not cause it, and may have been filled in afterwards. No probability "
            "here is evidence about any person."
        )
        summary = [self.done["table"], self.done["drivers"], f"{self.done['prediction']} {self.done['disagreements']}"]
        report.write(f"{question.target} in {self.name}", [text.strip() for text in summary])
        print(*summary, sep="\n")
        report.link()
