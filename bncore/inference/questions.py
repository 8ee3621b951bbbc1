"""The questions about one case that are more than a marginal posterior, each put to the same junction tree."""

import math
from typing import NamedTuple

import numpy as np

from bncore._runtime.limits import MAX_TABLE_CELLS
from bncore.inference import batch
from bncore.inference.backtracking import choose_states
from bncore.inference.changes import with_child_of
from bncore.inference.model import Layout
from bncore.inference.propagation import Answers
from bncore.inference.scope import NO_NODES, Question
from bncore.inference.simulation import sampling

MAX_JOINT_STATES = MAX_TABLE_CELLS // 10
NO_INFORMATION = 1e-14  # bits; less is rounding


class Evidence(NamedTuple):
    """One case, put to a network. Likelihoods are multiplied into their nodes' tables, scaled to at most 1."""

    layout: Layout
    cells: np.ndarray
    case: np.ndarray  # one column of states
    weighted: np.ndarray = NO_NODES  # the nodes that have likelihoods
    log_scale: float = 0.0  # what that scaling took from ln P(e)

    def answer(self, targets: np.ndarray = NO_NODES, maximised: np.ndarray = NO_NODES) -> Answers:
        """The probability of the evidence, with the posteriors of `targets` or the best states of `maximised`."""
        question = Question(targets, False, False, self.weighted, maximised)
        return batch.answer_one(self.layout, self.cells, question, self.case)


def joint_posterior(evidence: Evidence, targets: np.ndarray) -> np.ndarray:
    """P(targets | e), the last changing fastest; NaN if e is impossible."""
    if len(targets) == 1:
        return evidence.answer(targets).posteriors[:, 0]
    check_joint_size(evidence.layout, targets)
    layout, cells, case = with_child_of(evidence.layout, evidence.cells, evidence.case, targets)
    child = np.array([len(evidence.case)])
    answers = batch.answer_one(layout, cells, Question(NO_NODES, child, False, evidence.weighted), case)
    joint = np.minimum(answers.counts[len(evidence.cells) :], 1.0)
    return joint if answers.log_evidence[0] > -np.inf else np.full_like(joint, np.nan)


def check_joint_size(layout: Layout, targets: np.ndarray) -> None:
    if len(targets) > 1 and (size := math.prod(layout.sizes_of(targets))) > MAX_JOINT_STATES:
        raise ValueError(
            f"those nodes have {size:,} combinations of states; the limit is {MAX_JOINT_STATES:,}. "
            "Ask about fewer, or use explain for the most probable one"
        )


def sample_given(evidence: Evidence, rows: int, streams: np.ndarray) -> np.ndarray | None:
    """Exact samples from the posterior, as [node, sample]; None if the evidence is impossible.

    One forward pass serves them all. The evidence's ancestors are drawn from it, and the rest from their own tables.
    """
    layout, cells, case = evidence[:3]
    question = Question(weighted=evidence.weighted)
    tree, work = batch.plan(layout, cells, question, case, batch.FIRST_CASE)
    answers, workspace = batch.new_answers(layout, question, case), batch.new_workspace(tree, 1)
    in_logs = batch.pass_one(layout, cells, tree, work, case, workspace, answers)
    if answers.log_evidence[0] == -np.inf:
        return None

    def fill(codes: np.ndarray, start: int, end: int) -> None:
        codes[:, start:end] = case
        for first in range(start, end, sampling.BLOCK):
            block = np.arange(first, min(first + sampling.BLOCK, end))
            choose_states(tree, workspace[0], 1, in_logs, streams, block, codes)

    return sampling.sample(layout, cells, rows, streams, np.ascontiguousarray(tree.nodes["kept"]), fill)


def joints_with(evidence: Evidence, target: int, others: np.ndarray) -> np.ndarray:
    """P(target's state, other's state | e), as [the others' states end to end, target's state]; NaN if impossible.

    Each state of the target is one case of a batch, which gives P(other | state, e) and P(state, e).
    """
    size = evidence.layout.sizes[target]
    cases = evidence.case.repeat(size, axis=1)
    cases[target] = np.arange(size)
    answers = batch.answer_many(evidence.layout, evidence.cells, Question(others, weighted=evidence.weighted), cases)
    top = answers.log_evidence.max()
    if top == -np.inf:
        return answers.posteriors
    shares = np.exp(answers.log_evidence - top)
    return np.where(shares > 0, answers.posteriors, 0.0) * (shares / shares.sum())


def information(joints: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, float]:
    """Each other variable's mutual information with the target, and the target's entropy, in bits.

    `joints` is from `joints_with`, and `starts` says where each variable's states begin in it.
    """
    posterior = joints.sum(axis=0) / len(starts)
    with np.errstate(divide="ignore", invalid="ignore"):
        terms = joints * np.log2(joints / joints.sum(axis=1, keepdims=True) / posterior)
    bits = np.add.reduceat(np.where(joints > 0, terms, 0.0).sum(axis=1), starts)
    possible = posterior[posterior > 0]
    return np.where(bits > NO_INFORMATION, bits, 0.0), float(-(possible * np.log2(possible)).sum())
