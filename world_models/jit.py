"""What our numba code shares."""

from typing import Any

import numba
import numpy as np

compiled = numba.njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
f32 = np.float32


@compiled
def rational_tanh(x: Any) -> Any:
    """Lambert's continued fraction, within 1e-4 of tanh. Unlike libm's, it vectorises."""
    x = min(max(x, f32(-4.97)), f32(4.97))
    square = x * x
    above = x * (f32(135135) + square * (f32(17325) + square * (f32(378) + square)))
    return above / (f32(135135) + square * (f32(62370) + square * (f32(3150) + square * f32(28))))
