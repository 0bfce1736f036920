"""Compiled loops over large blocks. Small blocks, and those on a device, never come here."""

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array


@kernel
def centre_rows(numbers: Array, centre: Array, tail: Array, out: Array) -> bool:
    """Each row of `out` becomes numbers − centre and then `tail`. Returns whether all are finite."""
    width, finite = numbers.shape[1], True
    for i in range(len(numbers)):
        for j in range(width):
            out[i, j] = numbers[i, j] - centre[j]
            finite &= abs(out[i, j]) < np.inf
        for j in range(len(tail)):
            out[i, width + j] = tail[j]
    return finite


@kernel
def centred_scores(numbers: Array, centre: Array, coef: Array) -> Array:
    """The last coefficient is the constant's."""
    scores = np.empty(len(numbers))
    for i in range(len(numbers)):
        total = 0.0
        for j in range(numbers.shape[1]):
            total += (numbers[i, j] - centre[j]) * coef[j]
        scores[i] = total + coef[-1]
    return scores


@kernel
def centred_gradient(numbers: Array, centre: Array, slopes: Array) -> Array:
    """Four rows at a time, so that the sums go to memory a quarter as often."""
    rows, width = numbers.shape
    gradient = np.zeros(width + 1)
    for four in range(rows // 4):
        for j in range(width):
            total = 0.0
            for i in range(4):
                total += (numbers[4 * four + i, j] - centre[j]) * slopes[4 * four + i]
            gradient[j] += total
    for i in range(rows // 4 * 4, rows):
        for j in range(width):
            gradient[j] += (numbers[i, j] - centre[j]) * slopes[i]
    gradient[-1] = slopes.sum()
    return gradient


@kernel
def dense_sums(numbers: Array, weight: Array, shift: Array) -> tuple[Array, ...]:
    """For each column: the missing weight, Σw(x − shift), Σw(x − shift)², min, max and the non-zero weight."""
    width = numbers.shape[1]
    missing, first, second, nonzero = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width)
    low, high = np.full(width, np.inf), np.full(width, -np.inf)
    for i in range(len(numbers)):
        w = weight[i]
        if w > 0:
            for j in range(width):
                x = np.float64(numbers[i, j])
                gap = x - shift[j] if x == x else 0.0
                missing[j] += 0.0 if x == x else w
                first[j] += w * gap
                second[j] += w * gap * gap
                low[j] = x if x < low[j] else low[j]
                high[j] = x if x > high[j] else high[j]
                nonzero[j] += w if abs(x) > 0 else 0.0
    return missing, first, second, low, high, nonzero


@kernel
def column_ends(numbers: Array) -> tuple[Array, Array]:
    """Each column's least and greatest value, NaN aside. Several rows are read as one, so that the loop is long."""
    width = numbers.shape[1]
    span = width * max(1, 256 // width)
    cells = numbers.reshape(-1)
    low, high = np.full(span, np.inf), np.full(span, -np.inf)
    for first in range(0, len(cells), span):
        run = cells[first : first + span]
        for j in range(len(run)):
            x = np.float64(run[j])
            low[j] = x if x < low[j] else low[j]
            high[j] = x if x > high[j] else high[j]
    for j in range(width, span):
        low[j % width] = min(low[j % width], low[j])
        high[j % width] = max(high[j % width], high[j])
    return low[:width], high[:width]


@kernel
def sparse_sums(starts: Array, columns: Array, values: Array, weight: Array, sums: Array) -> None:
    """As `dense_sums` over the non-zeros alone, each column's shift being its first: a row of `sums` a column."""
    for i in range(len(starts) - 1):
        w = weight[i]
        for cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1] if w > 0 else starts[i])):
            x, j = np.float64(values[cell]), np.uintp(columns[cell])
            if x != x:
                sums[j, 0] += w
            elif x != 0:
                if sums[j, 5] == 0:
                    sums[j, 3] = sums[j, 4] = sums[j, 6] = x
                gap = x - sums[j, 6]
                sums[j, 1] += w * gap
                sums[j, 2] += w * gap * gap
                sums[j, 3], sums[j, 4] = min(sums[j, 3], x), max(sums[j, 4], x)
                sums[j, 5] += w


@kernel(exact=True)  # keeps the loop scalar: vector gathers gain nothing on long rows, and lose on short ones
def add_products(starts: Array, columns: Array, values: Array, coef: Array, squared: bool, out: Array) -> None:
    """out += coef Xᵀ, or coef (X²)ᵀ."""
    for k in range(len(coef)):
        for i in range(len(starts) - 1):
            total = 0.0
            for cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                x = np.float64(values[cell])
                total += (x * x if squared else x) * coef[k, np.uintp(columns[cell])]
            out[k, i] += total


@kernel
def add_gradients(starts: Array, columns: Array, values: Array, slopes: Array, out: Array) -> None:
    """out += slopes X."""
    for k in range(len(slopes)):
        for i in range(len(starts) - 1):
            slope = slopes[k, i]
            for cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                out[k, np.uintp(columns[cell])] += slope * values[cell]


@kernel
def add_diagonals(
    starts: Array, columns: Array, values: Array, weights: Array, totals: Array, variance: Array, out: Array
) -> None:
    """out[j] += Σᵢ w x² / (1 + w (total − x² variance[j])): see `Rows.diagonal`."""
    for k in range(len(weights)):
        for i in range(len(starts) - 1):
            w, total = weights[k, i], totals[k, i]
            for cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                square, j = np.float64(values[cell]) ** 2, np.uintp(columns[cell])
                out[k, j] += w * square / (1 + w * max(total - square * variance[k, j], 0.0))


@kernel
def add_half_gram(starts: Array, columns: Array, values: Array, weight: Array, out: Array) -> None:
    """Afterwards out + outᵀ has gained Xᵀ diag(weight) X."""
    for i in range(len(starts) - 1):
        for a in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            scaled, j = weight[i] * values[a], np.uintp(columns[a])
            out[j, j] += 0.5 * scaled * values[a]
            for b in range(np.uintp(starts[i]), a):
                out[j, np.uintp(columns[b])] += scaled * values[b]


@kernel
def add_forms(starts: Array, columns: Array, values: Array, matrix: Array, out: Array) -> None:
    """out[i] += xᵢᵀ matrix xᵢ, for a symmetric matrix."""
    for i in range(len(starts) - 1):
        total = 0.0
        for a in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            j = np.uintp(columns[a])
            inner = 0.5 * matrix[j, j] * values[a]
            for b in range(np.uintp(starts[i]), a):
                inner += matrix[j, np.uintp(columns[b])] * values[b]
            total += inner * values[a]
        out[i] += 2 * total
