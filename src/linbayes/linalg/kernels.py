"""Compiled products with large or sparse blocks of rows."""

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
def add_gradients(starts: Array, columns: Array, values: Array, slopes: Array, squared: bool, out: Array) -> None:
    """out += slopes X, or slopes X²."""
    for k in range(len(slopes)):
        for i in range(len(starts) - 1):
            slope = slopes[k, i]
            for cell in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                x = np.float64(values[cell])
                out[k, np.uintp(columns[cell])] += slope * (x * x if squared else x)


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


@kernel
def picked_products(starts: Array, columns: Array, values: Array, matrix: Array, rows: Array, picks: Array) -> Array:
    """For each i, row rows[i] of X times the sum of the rows picks[i] of the matrix."""
    out = np.zeros(len(rows))
    for i in range(len(rows)):
        for pick in picks[i]:
            for cell in range(np.uintp(starts[rows[i]]), np.uintp(starts[rows[i] + 1])):
                out[i] += values[cell] * matrix[np.uintp(pick), np.uintp(columns[cell])]
    return out


@kernel
def cubic_pieces(knots: Array, pieces: Array, places: Array, out: Array) -> bool:
    """Each row's cubics at its place, and zero in the further columns of `out`. False if any place is off the knots."""
    count = pieces.shape[2]
    are_inside = True
    for i in range(len(places)):
        place = places[i]
        are_inside &= knots[0] <= place <= knots[-1]
        interval = 0
        for k in range(1, len(knots) - 1):  # a count has no branch to mispredict, as a search has
            interval += place >= knots[k]
        gap = place - knots[interval]
        for j in range(count):
            high = pieces[interval, 2, j] + gap * pieces[interval, 3, j]
            out[i, j] = pieces[interval, 0, j] + gap * (pieces[interval, 1, j] + gap * high)
        for j in range(count, out.shape[1]):
            out[i, j] = 0
    return are_inside
