"""What the filters converge to, and the steps at which they do."""

import numpy as np
from scipy.linalg import eigh

from linbayes.core.errors import InputError
from linbayes.core.typing import Array, Data
from linbayes.filters.settings import any_taps, count
from linbayes.filters.signals import as_samples, check_shapes, check_values

_wiener_taps = count(8192, "The cost grows with taps³; use FrequencyDomainLMS for a longer response.")


def wiener(x: Data, d: Data, taps: int) -> Array:
    """The fixed weights with the least Σ|d − output|², from an empty delay line as in the filters.

    `x` is a signal or one regressor a row. With `d` of shape (n, c) there are c channels. Where the input
    leaves weights undetermined, as a tone does, the smallest are returned.

    >>> wiener([1, 2, 0, -1], [1, 1, -2, -1], taps=2).round(9)
    array([ 1., -1.])
    """
    x, d, taps = as_samples(x, "x"), as_samples(d, "d"), _wiener_taps("taps", taps)
    check_shapes(x, d, taps, d.shape[1] if d.ndim == 2 else None)
    check_values(x=x, d=d)
    if len(d) == 0:
        raise InputError("x and d are empty; wiener needs at least one sample.")
    if d.ndim == 2:
        return np.array([wiener(x[:, c], d[:, c], taps) for c in range(d.shape[1])])
    dtype = complex if "c" in (x.dtype.kind, d.dtype.kind) else float
    x, d = np.ascontiguousarray(x, dtype), np.ascontiguousarray(d, dtype)
    return _wiener_signal(x, d, taps) if x.ndim == 1 else _wiener_rows(x, d)


def stable_step(x: Data, taps: int) -> float:
    """LMS is stable on input like `x` for steps from 0 to this: 2 / (3 E‖regressor‖²).

    The mean is weighted by the energy itself, so that pauses do not hide how loud the rest is. For a
    steady signal and many taps it is trace(R) = taps × power. `x` is a signal or one regressor a row.

    >>> round(stable_step([1, -1] * 500, taps=4), 3)
    0.167
    """
    x, taps = as_samples(x, "x"), any_taps("taps", taps)
    check_shapes(x, np.empty(x.shape[:1]), taps, None)
    check_values(x=x)
    if not x.any():
        raise InputError("x is empty or all zeros, so it says nothing of the step. Pass some real signal.")
    size = np.abs(x.astype(complex if x.dtype.kind == "c" else float))
    power = (size / size.max()) ** 2
    if x.ndim == 2:
        energy = power.sum(axis=1)
    else:
        window = min(taps, len(x))
        total = np.concatenate([[0], power.cumsum()])
        energy = (total[window:] - total[:-window]) * taps / window
    return float(2 / 3 * energy.sum() / (energy @ energy) / size.max() ** 2)


def _wiener_rows(x: Array, d: Array) -> Array:
    scale = np.linalg.norm(x, axis=0)
    scale[scale == 0] = 1
    return np.linalg.lstsq(x / scale, d)[0] / scale


def _wiener_signal(x: Array, d: Array, taps: int) -> Array:
    """Solve the normal equations, then once more on the residual to recover the digits that they lose."""
    from scipy.signal import convolve

    values, vectors = eigh(_gram(x, taps), overwrite_a=True, check_finite=False, driver="evd")
    excited = values > 1e-14 * values[-1]
    values, vectors = values[excited], vectors[:, excited]

    def solve(target: Array) -> Array:
        return vectors @ (_correlations(x, target, taps) @ vectors.conj() / values)

    weights = solve(d)
    return weights + solve(d - convolve(x, weights)[: len(x)])


def _gram(x: Array, taps: int) -> Array:
    """The lower triangle of XᴴX. Each step down a diagonal drops one product from the signal's end."""
    last = np.concatenate([x[::-1][:taps], np.zeros(taps)])[: taps - 1]
    gram = np.zeros((taps, taps), x.dtype, order="F")
    gram[:, 0] = _correlations(x, x, taps)
    for k in range(1, taps):
        gram[k:, k] = gram[k - 1 : -1, k - 1] - last[k - 1 :].conj() * last[k - 1]
    return gram


def _correlations(x: Array, target: Array, taps: int) -> Array:
    """Σ conj(x[n − k]) target[n] for each lag k."""
    return np.array([np.vdot(x[: max(len(x) - k, 0)], target[k:]) for k in range(taps)])
