import numpy as np
import pytest

from streamml.core.jit import kernel
from streamml.core.lanes import add_scaled, dot, padded


@kernel
def dot_then_add(matrix):
    product = dot(matrix, 0, matrix, 2)
    add_scaled(matrix, 1, -0.5, matrix, 2)
    return product


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 16, 100])
def test_rows_agree_with_numpy(dtype, width):
    matrix = padded(3, width, dtype)
    matrix[:, :width] = np.random.default_rng(width).integers(-9, 9, (3, width))
    expected = matrix.copy()
    expected[1] -= 0.5 * expected[2]
    assert dot_then_add(matrix) == expected[0] @ expected[2]
    np.testing.assert_array_equal(matrix, expected)
