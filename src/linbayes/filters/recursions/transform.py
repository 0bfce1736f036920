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

from linbayes.core.hints import no_overlap
from linbayes.core.jit import kernel
from linbayes.core.typing import Array
from linbayes.filters.recursions.common import aligned, at, copy


@cache
def twiddles(bins: int, real: bool) -> Array:
    """One row a stage. A stage splits z^n − r into z^(n/2) − √r and z^(n/2) + √r.

    Stages run in pairs, to halve the traffic to memory. The second of a pair has its even roots first.
    """
    roots = np.array([1j if real else -1 + 0j])
    stages: list[Array] = []
    while len(roots) < bins:
        roots = np.sqrt(roots)
        row = np.tile(roots, bins // 2 // len(roots))
        row = np.concatenate([row[::2], row[1::2]]) if len(stages) % 2 else row
        stages.append(np.concatenate([row.real, row.imag]))
        roots = np.column_stack([roots, -roots]).ravel()
    table = aligned(len(stages) * bins, stages[0])
    return np.concatenate(stages, out=table).reshape(-1, bins)


@kernel
def forward(values: Array, spare: Array, twiddles: Array) -> None:
    """Replace `values` by their spectrum. `spare` is overwritten."""
    stages, source, target = len(twiddles), values, spare
    for stage in range(0, stages - 1, 2):
        _split_in_four(source, target, target, twiddles, stage)
        source, target = target, source
    if stages % 2:
        _split_in_two(source, target, target, twiddles)
    if (stages + 1) // 2 % 2:  # an odd number of passes
        copy(spare, values)


@kernel
def backward(values: Array, spare: Array, twiddles: Array) -> None:
    """The inverse of `forward`, times the number of bins."""
    stages, source, target = len(twiddles), values, spare
    if stages % 2:
        _join_two(source, target, target, twiddles)
        source, target = target, source
    for stage in range(stages // 2 * 2 - 2, -1, -2):
        _join_four(source, target, target, twiddles, stage)
        source, target = target, source
    if (stages + 1) // 2 % 2:
        copy(spare, values)


@kernel
def get(values: Array, k: int) -> complex:
    return complex(at(values, k), at(values, k + len(values) // 2))


@kernel
def put(real: Array, imag: Array, k: int, value: complex) -> None:
    """`real` and `imag` are one array, named twice so that `no_overlap` covers its two halves."""
    real[np.uintp(k)], imag[np.uintp(k + len(imag) // 2)] = value.real, value.imag


@kernel
def _split_in_two(source: Array, real: Array, imag: Array, twiddles: Array) -> None:
    no_overlap()
    half, roots = len(source) // 4, twiddles[-1]
    for k in range(half):
        a, b = _butterfly(get(source, k), get(source, k + half), get(roots, k))
        put(real, imag, 2 * k, a)
        put(real, imag, 2 * k + 1, b)


@kernel
def _split_in_four(source: Array, real: Array, imag: Array, twiddles: Array, stage: int) -> None:
    no_overlap()
    quarter, first, second = len(source) // 8, twiddles[stage], twiddles[stage + 1]
    for k in range(quarter):
        a, c = _butterfly(get(source, k), get(source, k + 2 * quarter), get(first, k))
        b, d = _butterfly(get(source, k + quarter), get(source, k + 3 * quarter), get(first, k))
        a, b = _butterfly(a, b, get(second, k))
        c, d = _butterfly(c, d, get(second, k + quarter))
        put(real, imag, 4 * k, a)
        put(real, imag, 4 * k + 1, b)
        put(real, imag, 4 * k + 2, c)
        put(real, imag, 4 * k + 3, d)


@kernel
def _join_two(source: Array, real: Array, imag: Array, twiddles: Array) -> None:
    no_overlap()
    half, roots = len(source) // 4, twiddles[-1]
    for k in range(half):
        a, b = _undo_butterfly(get(source, 2 * k), get(source, 2 * k + 1), get(roots, k))
        put(real, imag, k, a)
        put(real, imag, k + half, b)


@kernel
def _join_four(source: Array, real: Array, imag: Array, twiddles: Array, stage: int) -> None:
    no_overlap()
    quarter, first, second = len(source) // 8, twiddles[stage], twiddles[stage + 1]
    for k in range(quarter):
        a, b = _undo_butterfly(get(source, 4 * k), get(source, 4 * k + 1), get(second, k))
        c, d = _undo_butterfly(get(source, 4 * k + 2), get(source, 4 * k + 3), get(second, k + quarter))
        a, c = _undo_butterfly(a, c, get(first, k))
        b, d = _undo_butterfly(b, d, get(first, k))
        put(real, imag, k, a)
        put(real, imag, k + quarter, b)
        put(real, imag, k + 2 * quarter, c)
        put(real, imag, k + 3 * quarter, d)


@kernel
def _butterfly(low: complex, high: complex, root: complex) -> tuple[complex, complex]:
    return low + root * high, low - root * high


@kernel
def _undo_butterfly(plus: complex, minus: complex, root: complex) -> tuple[complex, complex]:
    return plus + minus, (plus - minus) * root.conjugate()
