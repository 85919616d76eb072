import numba
import numpy as np
import pytest
from scipy import stats

from streamml import InputError
from streamml.core.random import below, normal, random_bits, read_seed, uniform


def draws(seed, counter):
    return random_bits(seed, counter), uniform(seed, counter), below(seed, counter, 7), normal(seed, counter)


def test_kernels_and_python_agree():
    compiled = numba.njit(draws)
    for seed, counter in [(0, 0), (1, 2), (2**53 - 1, 2**62), (np.int64(5), np.int64(10**12))]:
        assert compiled(seed, counter) == pytest.approx(draws(seed, counter), rel=1e-15, abs=0)


def test_distributions():
    _, uniforms, integers, normals = np.array([draws(0, counter) for counter in range(4000)]).T
    across_seeds = [uniform(seed, 0) for seed in range(4000)]
    assert stats.kstest(uniforms, "uniform").pvalue > 0.001
    assert stats.kstest(across_seeds, "uniform").pvalue > 0.001
    assert stats.kstest(normals, "norm").pvalue > 0.001
    assert stats.chisquare(np.bincount(integers.astype(int), minlength=7)).pvalue > 0.001
    assert abs(np.corrcoef(uniforms[1:], uniforms[:-1])[0, 1]) < 0.05


def test_seeds():
    assert read_seed(np.int32(7)) == 7
    assert 0 <= read_seed(-1) < 2**53
    assert read_seed(None) != read_seed(None)
    with pytest.raises(InputError, match="whole number"):
        read_seed(1.5)
