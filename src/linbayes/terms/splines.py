"""Bases for smooth curves. In each, independent coefficients of one sd give curves that bend alike everywhere, and that
stray from a straight line by about that sd.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline

from linbayes.core.jit import SMALL, is_jit_enabled
from linbayes.core.records import check_shapes, record
from linbayes.core.typing import Array
from linbayes.linalg.features import Features

BINS = 4096
_FADING = 0.1  # of the range: how far beyond it a bend goes on


@record("spline")
class Spline:
    """The natural cubic splines on some knots, less their straight lines, the smoothest first.

    Beyond the knots each levels off. Two more features, which are zero between the knots, stand for what the curve may
    do out there.
    """

    knots: Array
    pieces: Array  # (intervals, powers of the distance from the interval's start in ranges, bends)

    def __post_init__(self) -> None:
        check_shapes(pieces=(self.pieces, (len(self.knots) - 1, 4, len(self.knots) - 2)))

    @classmethod
    def of(cls, histogram: Array, ends: Array, k: int) -> Spline | None:
        """From a histogram's weights and sums of places, which run from 0 to 1. None for fewer than three values."""
        counts, sums = histogram
        low, high = ends
        places = sums[counts > 0] / counts[counts > 0]
        shares = counts[counts > 0] / counts.sum()
        if len(places) < 3:
            return None
        ranks = np.cumsum(shares) - shares / 2 + np.linspace(0, 1, len(places))  # half by rows, half by distinct values
        knots = places.copy() if len(places) <= k else np.interp(np.linspace(ranks[0], ranks[-1], k), ranks, places)
        knots[[0, -1]] = 0, 1
        cardinal = CubicSpline(knots, np.eye(len(knots)), bc_type="natural")
        at_places = cardinal(places)
        line = np.column_stack([np.ones(len(places)), places]) * np.sqrt(shares[:, None])
        trend = np.linalg.lstsq(line, at_places * np.sqrt(shares[:, None]))[0]
        values = (np.eye(len(knots)) - trend[0] - np.outer(knots, trend[1])) @ _bends(knots, cardinal(knots, 2))
        spread = (at_places @ values).T * shares @ (at_places @ values)
        variances, axes = np.linalg.eigh(spread)
        values = values @ axes[:, ::-1] / np.sqrt(variances.sum())
        values *= np.where(values[-1] < 0, -1, 1)
        pieces = (cardinal.c @ values)[::-1].swapaxes(0, 1)
        return cls(low + (high - low) * knots, np.ascontiguousarray(pieces))

    @property
    def fading(self) -> float:
        """How far beyond the range a bend goes on, in ranges."""
        return _FADING

    @property
    def size(self) -> int:
        return len(self.knots)

    @cached_property
    def padded(self) -> Array:
        """`pieces`, of all the features."""
        return np.pad(self.pieces, ((0, 0), (0, 0), (0, 2)))

    def place(self, x: Array) -> Array:
        return (x - self.knots[0]) / (self.knots[-1] - self.knots[0])

    def fill(self, x: Array, out: Array) -> None:
        """`out` is (rows, size). A missing value has no bend."""
        place = self.place(x)
        knots = self.place(self.knots)
        if out.size > SMALL and is_jit_enabled():
            from linbayes.linalg.kernels import cubic_pieces

            if cubic_pieces(knots, self.pieces, place, out):
                return
        inside = np.nan_to_num(place).clip(0, 1)
        interval = np.searchsorted(knots[1:-1], inside, "right")
        gap = inside - knots[interval]
        out[:, :-2] = np.einsum("np,npb->nb", gap[:, None] ** np.arange(4), self.pieces[interval])
        out[:, -2:] = 0
        if len(at := np.flatnonzero(place != inside)):
            beyond = (place - inside)[at, None]
            slopes = np.einsum(
                "np,npb->nb", np.arange(1, 4) * gap[at, None] ** np.arange(3), self.pieces[interval[at], 1:]
            )
            out[at, :-2] += slopes * _FADING * np.tanh(beyond / _FADING)
            out[at, -2:] = beyond**2 / (abs(beyond) + _FADING) * (beyond * [-1, 1] > 0)
            out[np.isnan(place)] = 0


def compact_features(numbers: Array, centre: Array, splines: Sequence[Spline]) -> Features:
    """Of plain numbers and then one for each spline, all present and within the knots, with a constant."""
    from linbayes.linalg.piecewise import PiecewiseFeatures

    width = numbers.shape[1] - len(splines)
    plain = numbers[:, :width] - centre[:width]

    def made() -> Array:
        parts = [np.empty((len(numbers), spline.size)) for spline in splines]
        for spline, x, part in zip(splines, numbers.T[width:], parts, strict=True):
            spline.fill(x, part)
        return np.hstack([plain, *parts, np.ones((len(numbers), 1))]).T

    places = np.array([spline.place(x) for spline, x in zip(splines, numbers.T[width:], strict=True)])
    knots = [spline.place(spline.knots) for spline in splines]
    return PiecewiseFeatures(plain, places, knots, [spline.padded for spline in splines], made)


def _bends(knots: Array, curvatures: Array) -> Array:
    """Values at the knots, one curve a column, under which ∫ f″² is the sum of the squared coefficients."""
    gaps = np.diff(knots)
    mass = np.diag((gaps[:-1] + gaps[1:]) / 3) + np.diag(gaps[1:-1] / 6, 1) + np.diag(gaps[1:-1] / 6, -1)
    return np.linalg.pinv(np.linalg.cholesky(mass).T @ curvatures[1:-1], rcond=1e-14)


def harmonics(x: Array, period: float, k: int) -> Array:
    """(rows, 2 · (k // 2)): Fourier's basis under the same penalty."""
    order = np.arange(1, k // 2 + 1)
    angles = 2 * np.pi * np.outer(x / period % 1, order)
    sd = order**-2.0 / np.linalg.norm(order**-2.0)
    return np.nan_to_num(np.hstack([sd * np.sin(angles), sd * np.cos(angles)]))
