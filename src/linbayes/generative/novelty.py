"""Novelty: where a row's surprise, −ln p(x), falls among those of training rows scored as if unseen."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.generative.densities.base import Evidence, ratio
from linbayes.generative.mixture import log_total

MOST_SCORES = 2_000
_BAND = 200  # the fewest scores for one band of document lengths
_MOST_BANDS = 8
_TOPIC = 30  # beyond this many tokens, a document's topic sways its surprise more than chance does


@record("score_sample")
class ScoreSample:
    """Scores of a bounded sample of rows, one row a column. It holds no cell of any row."""

    scores: Array
    weight: Array

    def __post_init__(self) -> None:
        check_shapes(weight=(self.weight, self.scores.shape[1:]))

    def joined(self, other: ScoreSample | None, most: int) -> ScoreSample:
        """Beyond `most` rows, the heaviest stay and the rest are drawn in proportion to their weights."""
        if other is None:
            return self
        scores, weight = np.hstack([other.scores, self.scores]), np.append(other.weight, self.weight)
        if len(weight) <= most:
            return ScoreSample(scores, weight)
        lightest = np.sort(weight)
        # The level at which the chances min(1, weight / level) add up to `most`.
        levels = np.cumsum(lightest)[-most:] / np.arange(1, most + 1)
        level = levels.min()
        offset = np.random.default_rng(weight.sum().view(np.uint64)).random()
        kept = np.diff(np.floor(np.cumsum(np.minimum(weight / level, 1)) + offset), prepend=0) > 0
        return ScoreSample(scores[:, kept], np.maximum(weight[kept], level))


def surprises(evidence: Evidence, prior: Array) -> Array:
    """For each row: its surprise beyond that of a typical row with the same cells present, tokens aside;
    the variance of that typical surprise; and its number of tokens. A blank row has no surprise at all.
    """
    assert isinstance(evidence.mean, np.ndarray) and isinstance(evidence.variance, np.ndarray)  # a whole mixture's
    shares = prior[prior > 0]
    log_prior = np.log(shares)[:, None]
    log, typical = evidence.log[prior > 0] + log_prior, evidence.mean[prior > 0] - log_prior
    mean = shares @ typical
    variance = shares @ (evidence.variance[prior > 0] + (typical - mean) ** 2)
    is_blank = (evidence.length == 0) & (evidence.unseen == 0) & ~evidence.mean.any(axis=0)
    excess = np.where(is_blank, -np.inf, evidence.unseen - log_total(log) - mean)
    return np.array([excess, variance, evidence.length])


class Novelty:
    """Surprise grows with the cells present and with a document's length. So it is first put on one scale,
    and then ranked among training rows of a like length.
    """

    def __init__(self, sample: ScoreSample) -> None:
        usable = np.isfinite(sample.scores[0]) | np.isneginf(sample.scores[0]).all()
        self.scores, self.weight = sample.scores[:, usable], sample.weight[usable]
        self.rate = self.scatter = 0.0  # the surprise of a typical token, and its variance
        if (has_tokens := self.scores[2] > 0).any():
            excess, _, length = self.scores[:, has_tokens]
            weight, room = self.weight[has_tokens], _room(length)
            self.rate = _median(excess / length, weight * length)
            self.scatter = _median((excess - self.rate * length) ** 2 / room, weight) / 0.455  # χ²'s median

    def __call__(self, scores: Array) -> Array:
        starts, bands = self._bands
        standard, band = self._standard(scores), np.searchsorted(starts, scores[2], "right")
        novelty = np.zeros(len(standard))
        for at, (quantiles, shares) in enumerate(bands):
            novelty[band == at] = shares[np.searchsorted(quantiles, standard[band == at] - 1e-9)]
        return novelty

    def _standard(self, scores: Array) -> Array:
        """Gaussian cells' surprise is half a χ², which Wilson and Hilferty's cube root makes normal."""
        excess, variance, length = scores
        shape = np.maximum(variance + self.scatter * _room(length), 0.25)
        return 3 * np.sqrt(shape) * (np.cbrt(1 + (excess - self.rate * length) / shape) - 1 + 1 / (9 * shape))

    @cached_property
    def _bands(self) -> tuple[Array, list[tuple[Array, Array]]]:
        """The lengths at which bands start; each band's sorted scores, and its share below each."""
        lengths, starts = np.sort(self.scores[2]), [0]
        least = max(_BAND, len(lengths) // _MOST_BANDS)
        while starts[-1] + least <= len(lengths):
            following = int(np.searchsorted(lengths, lengths[starts[-1] + least - 1], "right"))
            if len(lengths) - following < _BAND:
                break
            starts.append(following)
        edges, standard = lengths[starts[1:]], self._standard(self.scores)
        order = np.argsort(standard)
        band = np.searchsorted(edges, self.scores[2, order], "right")
        members = (order[band == at] for at in range(len(starts)))
        return edges, [(standard[rows], _shares_below(self.weight[rows])) for rows in members]


def _room(length: Array) -> Array:
    return length * (1 + length / _TOPIC)


def _shares_below(weight: Array) -> Array:
    below = np.append(0, np.cumsum(weight))
    return ratio(below, below[-1])


def _median(values: Array, weight: Array) -> float:
    return float(np.quantile(values, 0.5, weights=weight, method="inverted_cdf"))
