"""Probabilities for a population whose classes are more or less common than in training."""

from typing import Any

import numpy as np

from linbayes.core.arrays import to_host
from linbayes.core.errors import InputError, listed
from linbayes.core.typing import Array, Data
from linbayes.decision.classes import by_class, read_probabilities


def shift_prior(probabilities: Data, trained: Any, in_use: Any, *, classes: Data = None) -> Array:
    """p′(k | x) ∝ p(k | x) in_use[k] / trained[k], which is exact if p(x | k) has not changed.

    Each prior is a mapping by class or a sequence in the order of `classes`, of shares or counts.

    >>> shift_prior([[0.5, 0.5], [0.1, 0.9]], trained=[0.5, 0.5], in_use=[0.9, 0.1])
    array([[0.9, 0.1],
           [0.5, 0.5]])
    """
    p, classes = read_probabilities(probabilities, classes)
    old, new = _shares(trained, classes, "The training prior"), _shares(in_use, classes, "The class prior")
    if absent := [name for name, was, now in zip(classes, old, new, strict=True) if now and not was]:
        raise InputError(f"Training gave no share to {listed(absent)}, so the class prior cannot give it one.")
    shifted = p * np.divide(new, old, out=np.zeros_like(new), where=old > 0)
    shifted[~shifted.any(axis=1)] = new  # a row that is sure of a class now absent says nothing of the rest
    shifted /= shifted.sum(axis=1, keepdims=True)
    return shifted[:, 1] if np.ndim(probabilities) == 1 else shifted


def probabilities_in_use(model: Any, X: Data, class_prior: Any = None) -> Array:
    """A classifier's probabilities in this process's memory, under `class_prior` if there is one."""
    p = np.asarray(to_host(model.predict_proba(X)))
    if class_prior is None:
        return p
    if not hasattr(model, "class_prior_"):
        raise InputError(f"{type(model).__name__} does not say what class prior it has. Use lb.shift_prior.")
    return shift_prior(p, model.class_prior_, class_prior, classes=model.classes_)


def _shares(prior: Any, classes: list[Any], what: str) -> Array:
    shares = by_class(prior, classes, what)
    if np.isscalar(prior) or (shares < 0).any() or not shares.any():
        raise InputError(f"{what} needs a share of 0 or more for each of {listed(classes)}; got {prior!r}.")
    return shares / shares.sum()
