"""Products of many rows with few columns, in tiles that stay in registers.

BLAS spends half of such a product on packing, and wants its input centred and weighted beforehand. These loops
do both on a few rows at a time, in the first-level cache. Beyond `MOST_COLUMNS`, BLAS is quicker.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from linbayes.core.hints import prefetch
from linbayes.core.jit import is_jit_enabled, kernel
from linbayes.core.typing import Array

_HEIGHT = 8  # vector sums in flight: enough to hide the latency of two multiply-add units
_LANES = 8 if binding.get_host_cpu_features().get("avx512f") else 4
_CHUNK = 64  # rows

MOST_COLUMNS = 32 * _LANES


@intrinsic
def _add_tile(_: Any, left: Any, a: Any, right: Any, b: Any, weight: Any, first: Any, last: Any, out: Any) -> Any:
    """out[a + r, b + l] += Σ over first ≤ i < last of left[i, a + r] · weight[i] · right[i, b + l]."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, fast = ir.VectorType(ir.DoubleType(), _LANES), ("contract",)
        _, a, _, b, _, first, last, _ = arguments

        def address(argument: int, *index: Any) -> Any:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, arguments[argument])
            return cgutils.get_item_pointer(context, builder, kind, array, index)

        def lanes(argument: int, *index: Any) -> Any:
            return builder.bitcast(address(argument, *index), vector.as_pointer())

        def repeated(argument: int, *index: Any) -> Any:
            one = builder.insert_element(vector(None), builder.load(address(argument, *index)), ir.IntType(32)(0))
            return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), _LANES)(None))

        rows = [builder.add(a, a.type(r)) for r in range(_HEIGHT)]
        sums = [cgutils.alloca_once_value(builder, builder.load(lanes(7, row, b), align=8)) for row in rows]
        with cgutils.for_range(builder, last, start=first) as loop:
            shared = builder.fmul(builder.load(lanes(2, loop.index, b), align=8), repeated(4, loop.index))
            for row, total in zip(rows, sums, strict=True):
                term = builder.fmul(repeated(0, loop.index, row), shared, flags=fast)
                builder.store(builder.fadd(builder.load(total), term, flags=fast), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), lanes(7, row, b), align=8)

    return types.void(left, types.intp, right, types.intp, weight, types.intp, types.intp, out), generate


def _add_tile_in_numpy(
    left: Array, a: int, right: Array, b: int, weight: Array, first: int, last: int, out: Array
) -> None:
    weighted = weight[first:last, None] * right[first:last, b : b + _LANES]
    out[a : a + _HEIGHT, b : b + _LANES] += left[first:last, a : a + _HEIGHT].T @ weighted


add_tile: Any = _add_tile if is_jit_enabled() else _add_tile_in_numpy


@kernel
def _add_grams(x: Array, rows: Array, centre: Array, weights: Array, chunk: Array, out: Array) -> None:
    for start in range(0, len(rows), _CHUNK):
        count = min(_CHUNK, len(rows) - start)
        for i in range(count):
            row = np.uintp(rows[start + i])
            for j in range(0, x.shape[1] * (start + i + _CHUNK < len(rows)), 8):
                prefetch(x, (rows[start + i + _CHUNK], j))
            for j in range(x.shape[1]):
                chunk[i, j] = x[row, j] - centre[j]
        for k in range(len(weights)):
            weight, gram = weights[k, start:], out[k]
            for a in range(0, chunk.shape[1], _HEIGHT):
                for b in range(0, a + _HEIGHT, _LANES):
                    add_tile(chunk, a, chunk, b, weight, 0, count, gram)


@kernel
def _norms(x: Array, centres: Array, factors: Array, chunk: Array, white: Array, out: Array) -> None:
    width = factors.shape[1]
    ones = np.ones(width)
    for start in range(0, len(x), _CHUNK):
        count = min(_CHUNK, len(x) - start)
        for k in range(len(factors)):
            factor, across = factors[k], chunk.T
            for i in range(count):
                for j in range(x.shape[1]):
                    chunk[i, j] = x[np.uintp(start + i), j] - centres[k, j]
                for j in range(white.shape[1]):
                    white[i, j] = 0
            for b in range(0, width, _LANES):
                for a in range(0, count, _HEIGHT):
                    add_tile(across, a, factor, b, ones, b, width, white)
            for i in range(count):
                total = 0.0
                for j in range(width):
                    total += white[i, j] ** 2
                out[k, start + i] = total


def grams(x: Array, weights: Array, rows: Array | None = None, centre: Array | None = None) -> Array:
    """Σ w d dᵀ over x[rows] for each row w of `weights`. d is a row less `centre` and then 1; or the row itself."""
    size = x.shape[1] + (centre is not None)
    chunk = _aligned(_CHUNK, size)
    chunk[:, x.shape[1] : size] = 1
    out = _aligned(len(weights), chunk.shape[1], size)
    rows, centre = np.arange(len(x)) if rows is None else rows, np.zeros(size) if centre is None else centre
    _add_grams(x, rows, centre, np.ascontiguousarray(weights), chunk, out)
    out = out[:, :size, :size]
    return np.where(np.tri(size, dtype=bool), out, out.mT)


def norms(x: Array, centres: Array, lower: Array) -> Array:
    """‖d · lower[k]‖² for each lower triangular matrix and each row: (k, rows).

    d is the row less centres[k], and then 1 if the matrices have room for it.
    """
    width, out = lower.shape[1], np.empty((len(lower), len(x)))
    factors, chunk = _aligned(*lower.shape), _aligned(_CHUNK, width)
    factors[..., :width], chunk[:, x.shape[1] : width] = lower, 1
    _norms(x, np.ascontiguousarray(centres), factors, chunk, _aligned(_CHUNK, width), out)
    return out


def _aligned(*shape: int) -> Array:
    """Zeros whose rows are padded to whole cache lines, and start on one."""
    shape = (*shape[:-1], -(-shape[-1] // 8) * 8)
    memory = np.zeros(int(np.prod(shape)) + 7)
    return memory[-memory.ctypes.data % 64 // 8 :][: len(memory) - 7].reshape(shape)
