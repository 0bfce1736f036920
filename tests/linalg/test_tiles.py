import numpy as np
import pytest
from numpy.testing import assert_allclose

from linbayes.linalg import tiles


@pytest.mark.parametrize(("rows", "width"), [(1, 1), (63, 7), (64, 8), (65, 9), (200, 51)])
def test_tiles_equal_plain_products(rows, width):
    random = np.random.default_rng(0)
    x, centres, weights = (random.normal(size=shape) for shape in [(rows, width), (2, width), (3, rows)])
    order, lower = random.permutation(rows), np.tril(random.normal(size=(2, width, width)))
    gaps = np.column_stack([x[order] - centres[0], np.ones(rows)])
    assert_allclose(tiles.grams(x, weights), np.einsum("ki,ia,ib->kab", weights, x, x), atol=1e-12)
    assert_allclose(
        tiles.grams(x, weights, order, centres[0]), np.einsum("ki,ia,ib->kab", weights, gaps, gaps), atol=1e-12
    )
    assert_allclose(tiles.norms(x, centres, lower), (((x - centres[:, None]) @ lower) ** 2).sum(axis=2))
