"""The loops for large blocks. Each has a plain NumPy counterpart beside its caller."""

import numpy as np

from linbayes.core.hints import prefetch
from linbayes.core.jit import kernel
from linbayes.core.typing import Array

_TILE = 256  # rows whose cells and scores stay in the nearest caches


@kernel
def add_moments(x: Array, target: Array, weight: Array, origin: Array, first: Array, second: Array) -> None:
    """Σ w d and Σ w d² of each class, with d = x − the class's origin."""
    for i in range(x.shape[0]):
        k, w = np.uint32(target[i]), weight[i]
        for j in range(x.shape[1]):
            d = x[i, j] - origin[k, j]
            first[k, j] += w * d
            second[k, j] += w * d * d


@kernel
def heaviest_rows(target: Array, weight: Array, rows: Array, total: Array) -> None:
    """Each class's heaviest row, and its total weight."""
    most = np.zeros(len(rows))
    for i in range(len(target)):
        k = np.uint32(target[i])
        total[k] += weight[i]
        if weight[i] > most[k]:
            most[k], rows[k] = weight[i], i


@kernel
def normal_scores_by_row(x: Array, mean: Array, scale: Array, peak: Array, scores: Array) -> None:
    """Σ peak − ((x − mean) scale)² over the cells present, for rows long enough to fill vectors."""
    for i in range(len(x)):
        for k in range(len(mean)):
            total = 0.0
            for j in range(x.shape[1]):
                z = (x[i, j] - mean[k, j]) * scale[k, j]
                total += peak[k, j] - z * z if x[i, j] == x[i, j] else 0.0
            scores[k, i] = total


@kernel
def normal_scores(x: Array, mean: Array, scale: Array, peak: Array, scores: Array) -> None:
    """The same, with vectors down the columns."""
    cells, sums = np.empty(_TILE), np.empty((len(mean), _TILE))
    for start in range(0, x.shape[0], _TILE):
        tile = x[start : start + _TILE]
        sums[:] = 0
        for j in range(x.shape[1]):
            for i in range(len(tile)):
                cells[i] = tile[i, j]
            for k in range(len(mean)):
                centre, factor, top = mean[k, j], scale[k, j], peak[k, j]
                for i in range(len(tile)):
                    z = (cells[i] - centre) * factor
                    sums[k, i] += top - z * z if cells[i] == cells[i] else 0.0
        for k in range(len(mean)):
            out = scores[k, start:]
            for i in range(len(tile)):
                out[i] = sums[k, i]


@kernel(inline=True)
def _slot(cell: float, size: int) -> int:
    """A whole number below `size` is its own slot; a missing cell has slot `size`, and all else the next."""
    if 0 <= cell < size and int(cell) == cell:
        return int(cell)
    return size if cell != cell else size + 1


@kernel
def count_slots(x: Array, target: Array, weight: Array, counts: Array) -> None:
    size = counts.shape[2] - 2
    for i in range(x.shape[0]):
        k, w = np.uint32(target[i]), weight[i]
        for j in range(x.shape[1]):
            counts[k, j, np.uint64(_slot(x[i, j], size))] += w


@kernel
def has_unknown_slot(x: Array, known: Array) -> bool:
    size, all_known = known.shape[1] - 2, True
    for i in range(x.shape[0]):
        for j in range(x.shape[1]):
            all_known &= known[j, np.uint64(_slot(x[i, j], size))]
    return not all_known


@kernel
def slot_scores(x: Array, table: Array, scores: Array) -> None:
    """`table` is (columns, slots, classes); both it and `scores` have a multiple of four classes."""
    width, slots, classes = table.shape
    entries, starts = table.reshape(-1), np.empty(width, np.uint64)
    for i in range(x.shape[0]):
        for j in range(width):
            starts[j] = (j * slots + _slot(x[i, j], slots - 2)) * classes
        for k in range(0, classes, 4):
            a = b = c = d = 0.0
            for j in range(width):
                at = starts[j] + np.uint64(k)
                a += entries[at]
                b += entries[at + np.uint64(1)]
                c += entries[at + np.uint64(2)]
                d += entries[at + np.uint64(3)]
            scores[k, i], scores[k + 1, i], scores[k + 2, i], scores[k + 3, i] = a, b, c, d


@kernel
def add_sparse_rows(data: Array, indices: Array, indptr: Array, rows: Array, weight: Array, sums: Array) -> None:
    for place, i in enumerate(rows):
        w, later = weight[i], rows[min(place + 4, len(rows) - 1)]
        for at in range(indptr[later], min(indptr[later + 1], indptr[later] + 256), 8):
            prefetch(data, (at,))
            prefetch(indices, (at,))
        for at in range(np.uint64(indptr[i]), np.uint64(indptr[i + 1])):
            sums[np.uint64(indices[at])] += w * data[at]


@kernel
def are_counts(data: Array, whole: bool) -> bool:
    """Whether all cells are finite, at least zero and, if asked, whole."""
    odd = 0
    for at in range(len(data)):
        cell = np.float64(data[at])
        odd += (not cell >= 0) | (cell == np.inf) | (whole & (np.floor(cell) != cell))
    return odd == 0


@kernel
def sparse_scores(data: Array, indices: Array, indptr: Array, table: Array, scores: Array) -> None:
    """The product with `table`, four of its rows at a time so that their trips to memory overlap."""
    sums = np.empty(table.shape[1])
    for i in range(len(indptr) - 1):
        x, columns = data[indptr[i] : indptr[i + 1]], indices[indptr[i] : indptr[i + 1]]
        sums[:] = 0
        for at in range(0, len(x) - 3, 4):
            a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
            p, q, r, s = x[at], x[at + 1], x[at + 2], x[at + 3]
            for k in range(len(sums)):
                sums[k] += p * table[a, k] + q * table[b, k] + r * table[c, k] + s * table[d, k]
        for at in range(len(x) - len(x) % 4, len(x)):
            for k in range(len(sums)):
                sums[k] += x[at] * table[columns[at], k]
        for k in range(len(sums)):
            scores[k, i] = sums[k]
