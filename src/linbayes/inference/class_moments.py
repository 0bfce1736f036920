"""A second summary of the rows, from which their likelihood is redrawn if the classes' shares drift.

Poisson's rows are all one class, and what drifts is their mean count.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.summary import add
from linbayes.core.typing import Array
from linbayes.data.block import Block
from linbayes.data.moments import Survey
from linbayes.inference.expansion import Expansion
from linbayes.inference.problem import Problem
from linbayes.inference.surrogate import GaussianRows, Surrogate
from linbayes.solvers.choice import MOST_ENTRIES, SMALL
from linbayes.solvers.curvature import Curvature, Form, finished
from linbayes.solvers.gram import BorderedGram, Gram
from linbayes.terms.design import Design, Rows

MOST_DRIFT = 0.5  # logits, over which a parabola is still a fair likelihood
_MOST_CLASSES = 64
_REACH = 2.5  # typical steps


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """`shares` sums (1, c, c · c) over the rows, where c is the logits of the classes' shares as they were when the
    row's parabola was made. `anchor` is the parabola of any rows that came before the moments were kept, and
    of the linear part of Poisson's loss.
    """

    grams: tuple[Gram, ...]  # Σ w x xᵀ for each class
    shares: Array
    anchor: Expansion | None

    @classmethod
    def of(cls, problem: Problem) -> ClassMoments | None:
        """Of the problem's own rows; None if they would take too much room."""
        shape = problem.shape
        is_counts = problem.survey.census.classes is None
        classes = 1 if is_counts else len(problem.survey.class_counts)
        form: Form = "sparse" if shape.size > SMALL and shape.summary_form == "sparse" else "dense"
        entries = shape.entries if form == "sparse" else shape.size**2
        if (
            classes > _MOST_CLASSES
            or classes * entries > MOST_ENTRIES
            or (form == "dense" and shape.coefficients > 2500)
        ):
            return None
        clipped = problem.blocks.map(partial(_winsorised, problem.design, problem.survey)).map(problem.design.rows)
        sums, weight = (problem.rows if is_counts else clipped).fold(partial(_by_class, classes, form))
        grams = tuple(Gram(finished(each)) for each in sums)
        if not is_counts:
            return cls(grams, weight * _powers(problem), None)
        # Beside Σ e^η, the loss is linear. So that part is whatever is left of it at any one point.
        origin = np.zeros(problem.design.size)
        value, gradient = replace(problem, history=None).first_order(origin)
        [rates] = grams[0].times(1.0 - problem.design.is_slope[None])
        line = Expansion(origin, value - rates[problem.design.constant], gradient - rates, Curvature(grams) * 0)
        return cls(grams, weight * _powers(problem), line)

    def __add__(self, other: ClassMoments) -> ClassMoments:
        grams = tuple(ours + theirs for ours, theirs in zip(self.grams, other.grams, strict=True))
        return ClassMoments(grams, self.shares + other.shares, add(self.anchor, other.anchor))

    def transferred(self, old: Design, new: Design, kept: float) -> ClassMoments:
        transfer = old.transfer_to(new)
        anchor = self.anchor and self.anchor.transferred(old, new) * kept
        return ClassMoments(tuple(gram.moved(transfer) * kept for gram in self.grams), kept * self.shares, anchor)

    def drift(self, problem: Problem) -> float:
        """How far the classes' shares have moved since the rows' parabolas were made: a root mean square of logits."""
        now = problem.family.start(problem.survey)
        rows = self.shares[0]
        squares = self.shares[-1] - 2 * now @ self.shares[1:-1] + rows * now @ now
        return float(np.sqrt(max(squares, 0) / max(rows, 1e-300)))

    def redrawn(self, problem: Problem, point: Array) -> tuple[ClassMoments, Surrogate]:
        constant = problem.design.constant
        parts = [
            GaussianRows(Curvature((gram,)), target)
            for target, gram in enumerate(self.grams)
            if gram.matrix[constant, constant] > 1e-100
        ]
        surrogate = Surrogate(parts, self.anchor, problem.family, constant, point, problem.solver)
        return ClassMoments(self.grams, self.shares[0] * _powers(problem), self.anchor), surrogate


def _powers(problem: Problem) -> Array:
    logits = problem.family.start(problem.survey)
    return np.concatenate([[1], logits, [logits @ logits]])


def _winsorised(design: Design, survey: Survey, block: Block) -> Block:
    """A Gaussian as wide as a long tail would put rows far on the wrong side, where there are none."""
    centre = design.linear.centre
    reach = _REACH * design.linear.steps(survey)[: len(centre)]
    if not block.is_sparse:
        return replace(block, numbers=np.clip(to_host(block.numbers), centre - reach, centre + reach))
    numbers = block.csr.astype(float)
    numbers.data = np.clip(numbers.data, (centre - reach)[numbers.indices], (centre + reach)[numbers.indices])
    return replace(block, numbers=numbers)


def _by_class(classes: int, form: Form, rows: Rows) -> tuple[tuple[Array | BorderedGram, ...], float]:
    """And the rows' weight. Counts are weighted by their exposure."""
    block = rows.block
    members = np.ones((1, len(block))) if classes == 1 else to_host(block.target) == np.arange(classes)[:, None]
    weights = members * block.weights() * (1 if block.offset is None else np.exp(to_host(block.offset).clip(-300, 300)))
    grams = (
        rows.features.gram(weights) if form == "dense" else (BorderedGram.of(rows.features, each) for each in weights)
    )
    return tuple(grams), float(block.weights().sum())
