"""What an automatic step learns from a second, quick filter.

The main filter takes Kalman steps, sized by the variance of its weights against the power of its error. That
variance only falls, so the filter cannot notice by itself that it is wrong. The quick filter always takes large
steps, and its weights are tried on samples that they have not seen. With e the main filter's error and u the quick
filter's output less the main one's, a wanted signal leaves e and u unrelated, while a response that is still to be
learnt makes them agree. The main filter then moves toward the quick one, and its variance rises.

The variance starts at zero, so nothing is subtracted until the input has been shown to explain something.
"""

from typing import Any

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import TINY, error_power, power, prior_variance

Trial = tuple[float, float, float, float]

SUMS = 4  # of a trial: Σ e u, Σ u², Σ e² and Σ ‖x‖², each term weighted as in `terms`
AGREEMENT, _GAP, _ERROR, _ENERGY = range(SUMS)
EVIDENCE = 5  # the first three of those over recent trials, then Σ scatter and Σ scatter ln(variance)
_SCATTER, _LOG_VARIANCE = range(3, EVIDENCE)

_KEPT = 1 - 1 / 32  # of the evidence, per trial
SIGNIFICANT = 3.5  # standard errors
_UNSEEN = 4  # the variance over what the error shows: a coloured input leaves most of a change unheard at first


@kernel(inline=True)
def terms(error: Any, gap: Any, energy: float, noise: float) -> Trial:
    """What one sample or one frequency adds to a trial's sums. It counts for less where either filter errs loudly."""
    weight = 1 / (noise + power(gap))
    return (error * np.conj(gap)).real * weight, power(gap) * weight, power(error) * weight, energy * weight


@kernel
def weigh(evidence: Array, trial: Any, scatter: float, prior: float, significance: float) -> tuple[float, float]:
    """Take in a trial's sums. Returns the share of the way to the quick weights to go, and their variance.

    The share is the slope of e against u, if that is significant. `scatter` is the variance that chance gives the
    trial's agreement. The variance is what the errors show, and at most `prior`.
    """
    if not trial[_GAP] > TINY:
        return 0.0, 0.0
    latest = (trial[_ERROR] + trial[_GAP]) / (trial[_ENERGY] + TINY)
    for k in range(_SCATTER):
        evidence[k] = _KEPT * evidence[k] + trial[k]
    evidence[_SCATTER] = _KEPT**2 * evidence[_SCATTER] + scatter
    evidence[_LOG_VARIANCE] = _KEPT**2 * evidence[_LOG_VARIANCE] + scatter * np.log(latest)
    agreement = evidence[AGREEMENT]
    gap = evidence[_GAP]
    slope = agreement / gap
    unexplained = max(1 - slope * agreement / (evidence[_ERROR] + TINY), 0.0)
    if not agreement > significance * np.sqrt(evidence[_SCATTER] * unexplained) or evidence[_SCATTER] < TINY:
        return 0.0, 0.0
    variance = np.exp(evidence[_LOG_VARIANCE] / evidence[_SCATTER])
    # If the errors are louder now than in the trials that gave the evidence, the excess is a wanted signal.
    share = min(slope, 1.0) * min(variance / latest, 1.0)
    # The sums as they would have been after the move, e − share u and (1 − share) u, so that no evidence counts twice.
    evidence[_ERROR] = max(evidence[_ERROR] - share * (2 * agreement - share * gap), 0.0)
    evidence[AGREEMENT] = (1 - share) * (agreement - share * gap)
    for k in (_GAP, _SCATTER, _LOG_VARIANCE):
        evidence[k] *= (1 - share) ** 2
    return share, min(_UNSEEN * variance, prior)


@kernel
def is_astray(evidence: Array) -> bool:
    """Whether the quick filter has four times the error, and should start again from the main one."""
    excess = evidence[_GAP] - 2 * evidence[AGREEMENT]
    return not excess <= 3 * evidence[_ERROR]


@kernel(inline=True)
def raised(variance: float, share: float, quick_variance: float) -> float:
    """A weight's variance after it has gone `share` of the way to the quick filter's."""
    return variance + share * max(quick_variance - variance, 0.0)


@kernel
def quick_regulariser(levels: Array) -> float:
    """The quick filter's δ: enough to stop it while the input pauses, and too little to slow it otherwise."""
    return error_power(levels) / (16 * prior_variance(levels))


@kernel
def move_toward(target: Array, share: float, weights: Array) -> None:
    for k in range(len(weights)):
        weights[k] += share * (target[k] - weights[k])
