"""The scikit-learn estimator."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d, validate_data

from bncore._runtime.checks import check_choice
from bncore.classifier.training import train
from bncore.data import BLANK, column_names
from bncore.fitting.estimate import fit
from bncore.graph import DAG
from bncore.inference.batch import most_probable
from bncore.io.preparation import Preparation, Prepared
from bncore.io.preparation.choices import Choices, column_choices
from bncore.io.preparation.phases import prepare_as_chosen
from bncore.learners.registry import learn
from bncore.network import ImpossibleEvidence, Network

FINEST_BINS = 64
LEARNERS_BINS = 5
MAX_STATES = 1000
PERIODS = 10


class Classifier(ClassifierMixin, BaseEstimator):
    """Predicts a class from raw numbers, labels, dates and blanks, by the exact posterior of a network.

    By default the network is a tree-augmented one, trained for its target. `method` may instead be a learner, with its
    `options`, or a fixed DAG; `prior` and `iss` are then those of `fit`. `kinds`, `cuts`, `blanks` and `dayfirst` are
    as for `prepare`. A label that training never met is unobserved, unless `unknown` is "error".

    Columns of an array are named x0, x1 and so on; the class takes the name of `y`, or else "class". The fitted network
    is `network_`, which carries its preparation, and `steps_` says what was done to each column.
    """

    def __init__(
        self,
        method: str | Callable[..., Any] | DAG | None = None,
        *,
        options: Mapping[str, Any] | None = None,
        prior: str | None = None,
        iss: float | None = None,
        unknown: str = "blank",
        kinds: Mapping[str, str] | None = None,
        cuts: Mapping[str, Sequence[float]] | None = None,
        blanks: str | Mapping[str, str] | None = None,
        dayfirst: bool | None = None,
    ) -> None:
        self.method = method
        self.options = options
        self.prior = prior
        self.iss = iss
        self.unknown = unknown
        self.kinds = kinds
        self.cuts = cuts
        self.blanks = blanks
        self.dayfirst = dayfirst

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any) -> Classifier:
        """Prepare the columns, and learn the network."""
        check_choice("value of unknown", self.unknown, ("blank", "error"))
        features, labels = self._features(X, reset=True), column_or_1d(y, warn=True)
        check_consistent_length(features, labels)
        codes, found = pd.factorize(labels, sort=True)
        if (codes == BLANK).any():
            raise ValueError("y has blank cells (NaN); drop those rows, or use bncore.learn, which accepts them")
        check_classification_targets(found)
        name = getattr(y, "name", None)
        self.target_ = "class" if name is None else str(name)
        if self.target_ in features.columns:
            raise ValueError(f"X has a column {self.target_!r}, the name of the class; drop it, or rename y")
        self.classes_ = np.asarray(found, labels.dtype)

        prepared = prepare_as_chosen(features.assign(**{self.target_: codes}), self._choices(features))
        table = prepared.table.assign(**{self.target_: pd.Categorical.from_codes(codes, self.classes_)})
        rules = tuple(rule for rule in prepared.preparation.rules if rule.name != self.target_)
        prepared = replace(prepared, table=table, preparation=replace(prepared.preparation, rules=rules))
        network = train(prepared) if self._is_trained_for_target() else self._learn(prepared)
        self.network_ = network.with_preparation(prepared.preparation.select(network.dag.nodes))
        self.steps_ = prepared.steps
        return self

    def _is_trained_for_target(self) -> bool:
        return all(setting is None for setting in (self.method, self.options, self.prior, self.iss))

    def _choices(self, features: pd.DataFrame) -> Choices:
        names = column_names(features)
        choices = Choices(self.target_, **column_choices(names, self.kinds, self.cuts, self.blanks))
        choices.kinds[self.target_] = "label"
        choices = replace(choices, dayfirst=self.dayfirst, max_states=MAX_STATES, periods=PERIODS, for_classifier=True)
        if self._is_trained_for_target():  # its effects are smooth, so finer bins cost little
            bins = int(np.clip(2 * len(features) ** (1 / 3), LEARNERS_BINS, FINEST_BINS))
            return replace(choices, bins=bins, follow_target=False)
        # A graph or a constraint may name any column.
        return replace(choices, bins=LEARNERS_BINS, keep=set(names))

    def _learn(self, prepared: Prepared) -> Network:
        data = prepared.data()
        if isinstance(self.method, DAG):
            dag = self.method
        else:
            dag = learn(data, self.method or "auto", **(self.options or {})).dag
        if self.target_ not in dag.nodes:
            raise ValueError(f"the graph has no node {self.target_!r} for the class; give y the name of its node")
        settings: dict[str, Any] = {"prior": self.prior, "iss": self.iss}
        return fit(dag, data, **{name: value for name, value in settings.items() if value is not None})

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each of `classes_`, with a row for each case."""
        check_is_fitted(self)
        cases = self._features(X, reset=False)
        preparation = self.network_.preparation
        assert isinstance(preparation, Preparation)
        if not preparation.rules:
            return np.tile(self.network_.query(self.target_).to_numpy(), (len(cases), 1))
        if check_choice("value of unknown", self.unknown, ("blank", "error")) == "error":
            cases = preparation.apply_to_cases(cases, unknown="error")
        posteriors = self.network_.predict_proba(cases, self.target_).to_numpy(copy=True)
        if len(impossible := np.flatnonzero(np.isnan(posteriors[:, 0]))):
            raise ImpossibleEvidence(f'row {impossible[0]} has probability zero; fit with a prior other than "none"')
        return posteriors

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each case."""
        likeliest = most_probable(self.predict_proba(X).T)
        return self.classes_[likeliest]

    def _features(self, X: Any, reset: bool) -> pd.DataFrame:
        if isinstance(X, pd.DataFrame):  # turning it into one array would lose the columns' types
            validate_data(self, X, reset=reset, skip_check_array=True)
        else:
            cells = np.array(X, object) if isinstance(X, list) else X
            X = pd.DataFrame(validate_data(self, cells, reset=reset, dtype=None, ensure_all_finite=False))
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)])
        return X.set_axis(list(names), axis=1)
