"""Trained torch layers as compiled functions of numpy arrays."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray
from torch import nn

from eendream.een.layers import GatedBlock
from eendream.een.tiled.fast.matmul import LANES, multiply, pack
from eendream.jit import compiled, f32, rational_tanh

Layer = Callable[[ndarray], ndarray]


class Linear:
    def __init__(self, *layers: nn.Linear) -> None:
        """Several layers give the sum of their results, from their inputs side by side."""
        bias = np.sum([layer.bias.numpy() for layer in layers], axis=0)
        self.panels = pack(np.hstack([layer.weight.numpy() for layer in layers]), bias)
        self.outputs = len(bias)

    def __call__(self, *inputs: ndarray) -> ndarray:
        x = inputs[0] if len(inputs) == 1 else np.concatenate(inputs, axis=1)
        out = np.empty((len(x), len(self.panels) * LANES), f32)
        multiply(x, self.panels, out)
        return np.ascontiguousarray(out[:, : self.outputs])


class Norm:
    def __init__(self, norm: nn.LayerNorm) -> None:
        self.weight, self.bias, self.eps = norm.weight.numpy(), norm.bias.numpy(), norm.eps

    def __call__(self, x: ndarray) -> ndarray:
        return _normalise(x, self.weight, self.bias, self.eps)


class Block:
    def __init__(self, block: GatedBlock) -> None:
        self.norm = Norm(block.norm)
        self.expand, self.project = Linear(block.expand), Linear(block.project)

    def __call__(self, x: ndarray) -> ndarray:
        out = self.project(_gated(self.expand(self.norm(x))))
        out += x
        return out


def silu(x: ndarray) -> ndarray:
    return x * (0.5 + 0.5 * np.tanh(x / 2))


class Chain:
    def __init__(self, *modules: nn.Module) -> None:
        kinds: dict[type, Callable[..., Layer]] = {nn.SiLU: lambda _: silu}
        kinds |= {nn.Linear: Linear, nn.LayerNorm: Norm, GatedBlock: Block}
        self.layers: list[Layer] = [kinds[type(module)](module) for module in modules]

    def __call__(self, x: ndarray) -> ndarray:
        for layer in self.layers:
            x = layer(x)
        return x


def pack_convolution(layer: nn.Conv2d) -> ndarray:
    assert layer.bias is not None
    return pack(layer.weight.permute(0, 2, 3, 1).flatten(1).numpy(), layer.bias.numpy())


@compiled
def convolve(images: ndarray, columns: int, panels: ndarray, shift: ndarray) -> ndarray:
    """relu(a padded 3 x 3 convolution + shift) of (B, tiles, LANES), with shift (B, LANES)."""
    batch, tiles, _ = images.shape
    line = (columns + 2) * LANES
    padded = np.zeros((tiles // columns + 2) * line, f32)
    patches, out = np.empty((tiles, 9 * LANES), f32), np.empty_like(images)
    for b in range(batch):
        for row in range(tiles // columns):
            source = images[b].ravel()[row * columns * LANES :]
            target = padded[(row + 1) * line + LANES :]
            for i in range(columns * LANES):
                target[i] = source[i]
        for tile in range(tiles):
            corner = tile // columns * line + tile % columns * LANES
            for down in range(3):
                source, target = padded[corner + down * line :], patches[tile, 3 * LANES * down :]
                for i in range(panels.shape[1] // 3):
                    target[i] = source[i]
        multiply(patches, panels, out[b])
        for tile in range(tiles):
            for i in range(images.shape[2]):
                out[b, tile, i] = max(out[b, tile, i] + shift[b, i], f32(0))
    return out


@compiled
def frame_max(features: ndarray, first: ndarray) -> ndarray:
    """The largest features, or zero, of the rows from `first[b]` to `first[b + 1]`."""
    out = np.zeros((len(first) - 1, features.shape[1]), f32)
    for b in range(len(out)):
        for row in range(first[b], first[b + 1]):
            best, values = out[b], features[row]
            for i in range(len(best)):
                best[i] = max(best[i], values[i])
    return out


@compiled
def _normalise(x: ndarray, weight: ndarray, bias: ndarray, eps: float) -> ndarray:
    out, width = np.empty_like(x), x.shape[1]
    for row in range(len(x)):
        mean = variance = f32(0)
        for i in range(width):
            mean += x[row, i]
        mean /= f32(width)
        for i in range(width):
            variance += (x[row, i] - mean) * (x[row, i] - mean)
        scale = f32(1 / math.sqrt(variance / width + eps))
        for i in range(width):
            out[row, i] = (x[row, i] - mean) * scale * weight[i] + bias[i]
    return out


@compiled
def _gated(x: ndarray) -> ndarray:
    """silu(first half) * second half."""
    width = x.shape[1] // 2
    out = np.empty((len(x), width), f32)
    for row in range(len(x)):
        values = x[row, width:]
        for i in range(width):
            half = f32(0.5) * x[row, i]
            out[row, i] = (half + half * rational_tanh(half)) * values[i]
    return out
