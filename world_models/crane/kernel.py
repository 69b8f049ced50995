"""The assignment's training loop, compiled by numba.

Every array has the samples of one step along its last axis, so that each inner loop is one
vector instruction. With one lane and exact tanh, this is the assignment's loop to the letter.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from eendream.jit import rational_tanh

HIDDEN = 12


def build_kernel(dimensions: int, channels: int, lanes: int, exact: bool) -> Callable[..., None]:
    """Sizes are constants of the compiled code, which lets the compiler unroll its loops."""
    real = np.float64 if exact else np.float32
    inputs = 2 + dimensions
    jit = numba.njit(fastmath=not exact, error_model="numpy")

    def layer(below: int, above: int) -> tuple[Any, Any]:
        @jit
        def forward(weight: Any, bias: Any, x: Any, y: Any) -> None:
            for i in range(above):
                for lane in range(lanes):
                    total = bias[i]
                    for j in range(below):
                        total += weight[i * below + j] * x[j * lanes + lane]
                    y[i * lanes + lane] = total
            for lane in range(above * lanes):
                y[lane] = math.tanh(y[lane]) if exact else rational_tanh(y[lane])

        @jit
        def backward(
            weight: Any, bias: Any, x: Any, y: Any, x_error: Any, y_error: Any, rate: Any
        ) -> None:
            for lane in range(above * lanes):
                y_error[lane] *= real(1) - y[lane] * y[lane]
            for j in range(below):
                for lane in range(lanes):
                    total = real(0)
                    for i in range(above):
                        total += weight[i * below + j] * y_error[i * lanes + lane]
                    x_error[j * lanes + lane] = total
            for i in range(above):
                for j in range(below):
                    total = real(0)
                    for lane in range(lanes):
                        total += y_error[i * lanes + lane] * x[j * lanes + lane]
                    weight[i * below + j] += rate * total
                total = real(0)
                for lane in range(lanes):
                    total += y_error[i * lanes + lane]
                bias[i] += rate * total

        return forward, backward

    forward1, backward1 = layer(inputs, HIDDEN)
    forward2, backward2 = layer(HIDDEN, HIDDEN)
    forward3, backward3 = layer(HIDDEN, channels)

    @jit
    def learn(
        parameters: Any,
        states: Any,
        pictures: Any,
        places: Any,
        frames: Any,
        pixels: Any,
        weight_rate: Any,
        state_rate: Any,
        y: Any,
    ) -> None:
        """Learn from the samples (frames[n], pixels[n]) in place. `y` gets the last prediction."""
        w1, b1, w2, b2, w3, b3 = parameters
        x, x_error = np.empty(inputs * lanes, real), np.empty(inputs * lanes, real)
        h1, h1_error = np.empty(HIDDEN * lanes, real), np.empty(HIDDEN * lanes, real)
        h2, h2_error = np.empty(HIDDEN * lanes, real), np.empty(HIDDEN * lanes, real)
        y_error = np.empty(channels * lanes, real)
        for first in range(0, len(frames) - lanes + 1, lanes):
            for lane in range(lanes):
                frame, pixel = frames[first + lane], pixels[first + lane]
                x[lane], x[lanes + lane] = places[pixel, 0], places[pixel, 1]
                for k in range(dimensions):
                    x[(2 + k) * lanes + lane] = states[frame, k]
                for c in range(channels):
                    y_error[c * lanes + lane] = pictures[frame, pixel, c]
            forward1(w1, b1, x, h1)
            forward2(w2, b2, h1, h2)
            forward3(w3, b3, h2, y)
            for lane in range(channels * lanes):
                y_error[lane] = y_error[lane] / real(255) - y[lane]
            backward3(w3, b3, h2, y, h2_error, y_error, weight_rate)
            backward2(w2, b2, h1, h2, h1_error, h2_error, weight_rate)
            backward1(w1, b1, x, h1, x_error, h1_error, weight_rate)
            for lane in range(lanes):
                for k in range(dimensions):
                    states[frames[first + lane], k] += state_rate * x_error[(2 + k) * lanes + lane]

    return learn
