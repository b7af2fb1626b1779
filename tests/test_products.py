"""The sparse products against SciPy's, at widths around the borders of lanes and strips."""

import numpy as np
import pytest
from scipy import sparse

from dcosim._kernels.product import panel_of, times, transposed_times


@pytest.mark.parametrize("width", [1, 15, 16, 17, 32, 33, 48, 49, 64, 80, 97])
@pytest.mark.parametrize("shape", [(1, 3), (37, 50)])
def test_both_products_agree_with_scipy(shape, width):
    random = np.random.default_rng(width)
    block = sparse.csr_array(random.poisson(0.7, shape).astype(np.float32))
    by_row, by_column = (random.random((width, size), np.float32) for size in shape)
    np.testing.assert_allclose(transposed_times(block, by_row), by_row @ block, rtol=1e-5)
    found = times(block, panel_of(by_column), width)
    np.testing.assert_allclose(found, by_column @ block.T, rtol=1e-5)
