"""The rounding of integer products, against the real numbers that they stand for."""

import numpy as np
import pytest

from lstmc.ops.encodings.integers import real_weights
from lstmc.ops.fixed_point import Multiplier, Requantizer, requantized_matrix
from lstmc.ops.quantization import Scale

# A result keeps 8 bits below its last one until it is rounded.
GUARD_STEP = 2**-8


def test_a_value_within_half_a_guard_step_of_a_tie_rounds_like_the_tie():
    requantizer = Requantizer.of(Scale(dtype="int8", scale=1, zero_point=0), 8)
    to_guard_steps = Multiplier.of(1e-4 / GUARD_STEP)
    steps = requantizer(to_guard_steps(np.array([-195_020, -195_017, 194_980, 194_983])))
    assert steps.tolist() == [-20, -19, 19, 20]


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("seed", range(4))
def test_a_product_is_within_its_bound(dtype, seed):
    random, limits = np.random.default_rng(seed), np.iinfo(dtype)
    levels = random.integers(-127, 128, (64, 40))
    levels[:, 0] = 127
    weights = real_weights(levels.astype(np.int8), 2.0 ** random.integers(-10, -7, (64, 1)), 0)
    bias = random.uniform(-1, 1, 64)
    given = Scale(dtype=dtype, scale=1.3 / limits.max, zero_point=5 if dtype == "int8" else 0)
    result = Scale(dtype=dtype, scale=9.7 / limits.max, zero_point=0)
    x = random.integers(limits.min, limits.max + 1, (2000, 40))
    real = (x - given.zero_point) * given.scale @ weights.T + bias
    exact = np.clip(real / result.scale, limits.min, limits.max)

    unlimited = (-np.inf, np.inf)
    matrix, requantizer = requantized_matrix(weights, bias, given, result, unlimited)
    assert requantizer.shift == 8
    assert np.abs(requantizer(matrix(x)) - exact).max() <= 0.51
