import numpy as np
import pytest

from linkmine.text.embedding import _pool_tokens, _read_pooling_modes

# Two texts of 2 and 3 tokens. The padding has the largest value.
STATES = np.array([[[3.0], [-6.0], [99.0]], [[1.0], [7.0], [1.0]]])
MASK = np.array([[1, 1, 0], [1, 1, 1]])


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({}, [[-1.5], [3]]),
        ({"pooling_mode": "cls"}, [[3], [1]]),
        ({"pooling_mode": "lasttoken"}, [[-6], [1]]),
        ({"pooling_mode_lasttoken": True, "pooling_mode_mean_tokens": False}, [[-6], [1]]),
        ({"pooling_mode": "weightedmean"}, [[-3], [3]]),
        ({"pooling_mode_mean_sqrt_len_tokens": True}, [[-3 / 2**0.5], [9 / 3**0.5]]),
        ({"pooling_mode_mean_tokens": True, "pooling_mode_max_tokens": True}, [[3, -1.5], [7, 3]]),
        ({"pooling_mode": ["mean", "max"]}, [[-1.5, 3], [3, 7]]),
    ],
)
def test_declared_pooling(config, expected):
    pooled = [_pool_tokens(STATES, MASK, mode) for mode in _read_pooling_modes(config)]
    np.testing.assert_allclose(np.hstack(pooled), expected)


def test_an_unknown_pooling_mode_raises():
    with pytest.raises(ValueError, match="'attention' is not supported"):
        _read_pooling_modes({"pooling_mode": "attention"})
