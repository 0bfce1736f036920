"""A Fourier transform that compiled loops can call, shaped for fast convolution.

A frame of N samples, N a power of two, is a polynomial, and its spectrum is its values at the roots of
z^N = −1: the frequencies (k + ½) / N. Products of spectra are convolutions whose wrapped part changes
sign, and overlap-save discards that part. A real frame needs only the roots of z^(N/2) = i, where it
equals its first half plus i times its second, so it is transformed as it lies, at half the size.

Arrays hold all the real parts, then all the imaginary parts. Bins are in no useful order. Every stage
has the same geometry, one long loop that vectorises.
"""

from functools import cache

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import at, no_overlap


@cache
def twiddles(bins: int, real: bool) -> Array:
    """One row a stage. A stage splits z^n − r into z^(n/2) − √r and z^(n/2) + √r."""
    roots, stages = np.array([1j if real else -1 + 0j]), []
    while len(roots) < bins:
        roots = np.sqrt(roots)
        row = np.tile(roots, bins // 2 // len(roots))
        stages.append(np.concatenate([row.real, row.imag]))
        roots = np.column_stack([roots, -roots]).ravel()
    return np.array(stages)


@kernel
def forward(values: Array, spare: Array, twiddles: Array) -> Array:
    """The spectrum of `values`. It is left in one of the two arrays, and both are overwritten."""
    bins = len(values) // 2
    real, imag, spare_real, spare_imag = values[:bins], values[bins:], spare[:bins], spare[bins:]
    for stage in range(len(twiddles)):
        if stage % 2:
            _split(spare, real, imag, twiddles[stage])
        else:
            _split(values, spare_real, spare_imag, twiddles[stage])
    return spare if len(twiddles) % 2 else values


@kernel
def backward(values: Array, spare: Array, twiddles: Array) -> Array:
    """The inverse of `forward`, times the number of bins."""
    bins = len(values) // 2
    real, imag, spare_real, spare_imag = values[:bins], values[bins:], spare[:bins], spare[bins:]
    for stage in range(len(twiddles)):
        if stage % 2:
            _join(spare, real, imag, twiddles[-1 - stage])
        else:
            _join(values, spare_real, spare_imag, twiddles[-1 - stage])
    return spare if len(twiddles) % 2 else values


@kernel
def _split(source: Array, real: Array, imag: Array, roots: Array) -> None:
    no_overlap()
    half = len(roots) // 2
    for k in range(half):
        a = complex(source[k], at(source, k + 2 * half))
        b = complex(at(source, k + half), at(source, k + 3 * half)) * complex(roots[k], at(roots, k + half))
        even, odd = np.uintp(2 * k), np.uintp(2 * k + 1)
        real[even], real[odd] = (a + b).real, (a - b).real
        imag[even], imag[odd] = (a + b).imag, (a - b).imag


@kernel
def _join(source: Array, real: Array, imag: Array, roots: Array) -> None:
    no_overlap()
    half = len(roots) // 2
    for k in range(half):
        plus = complex(at(source, 2 * k), at(source, 2 * k + 2 * half))
        minus = complex(at(source, 2 * k + 1), at(source, 2 * k + 2 * half + 1))
        a, b = plus + minus, (plus - minus) * complex(roots[k], -at(roots, k + half))
        real[k], real[np.uintp(k + half)] = a.real, b.real
        imag[k], imag[np.uintp(k + half)] = a.imag, b.imag
