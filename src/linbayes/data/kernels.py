"""Compiled loops that measure the columns of large blocks. Small blocks, and those on a device, never come here."""

import numpy as np

from linbayes.core.jit import kernel
from linbayes.core.typing import Array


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
def lower_and_raise(numbers: Array, low: Array, high: Array) -> None:
    """To each column's least and greatest value, NaN aside. The rows come in fours, for a quarter of the stores."""
    for four in range(len(numbers) // 4):
        for j in range(numbers.shape[1]):
            least = low[j]
            greatest = high[j]
            for i in range(4):
                x = np.float64(numbers[4 * four + i, j])
                least = x if x < least else least
                greatest = x if x > greatest else greatest
            low[j] = least
            high[j] = greatest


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
