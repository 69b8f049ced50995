"""What our numba code shares."""

from contextlib import suppress
from typing import Any

import numba
import numpy as np

f32 = np.float32


def compiled(function: Any) -> Any:
    fast = numba.njit(fastmath=True, error_model="numpy", nogil=True)(function)
    with suppress(RuntimeError):  # where no folder can be written, each process compiles anew
        fast.enable_caching()
    return fast


@compiled
def quick_exp(x: Any) -> Any:
    """Within 1e-4 of exp, between -30 and 30 and clamped to those. Unlike libm's, it vectorises."""
    y, power = min(max(x, f32(-30)), f32(30)) / f32(64), f32(1)
    for order in range(7, 0, -1):
        power = f32(1) + power * y * f32(1 / order)
    for _ in range(6):
        power *= power
    return power


@compiled
def rational_tanh(x: Any) -> Any:
    """Lambert's continued fraction, within 1e-4 of tanh. Unlike libm's, it vectorises."""
    x = min(max(x, f32(-4.97)), f32(4.97))
    square = x * x
    above = x * (f32(135135) + square * (f32(17325) + square * (f32(378) + square)))
    return above / (f32(135135) + square * (f32(62370) + square * (f32(3150) + square * f32(28))))
