"""What the policies for pictures see."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from eendream.agents.cnns import FOVEA_CELLS, FovealCNN
from eendream.training.devices import seeded


def network(*shape, channels=1):
    with seeded(0):
        return FovealCNN(gym.spaces.Box(0, 255, shape, np.uint8), channels)


@torch.no_grad()
def test_the_fovea_sees_the_same_wherever_two_things_are():
    eye = network(1, 42, 42)
    eye.first.weight[0] = 0  # so that the first feature is one pixel, and the brightest draws it
    eye.first.weight[0, 0, 0, 0], eye.attention.weight[:] = 1, 0
    eye.attention.weight[0, 0] = 10

    def cells(row, column, gap):
        frame = torch.zeros(1, 1, 42, 42, dtype=torch.uint8)
        frame[..., row, column], frame[..., row - 6, column + gap] = 255, 80
        return eye.glimpse(frame)[0, : FOVEA_CELLS**2 * eye.first.out_channels]

    assert torch.allclose(cells(30, 10, 4), cells(14, 24, 4), atol=1e-4)
    assert (cells(30, 10, 4) - cells(30, 10, -4)).abs().max() > 0.1


@pytest.mark.parametrize("shape", [(3, 1, 1), (3, 8, 40), (9, 64, 36), (3, 42, 42)])
def test_no_pixel_is_hidden_from_it(shape):
    eye = network(*shape, channels=shape[0] // 3)
    with seeded(0):
        frames = (255 * torch.rand(4, *shape)).requires_grad_()
    eye(frames).square().sum().backward()
    assert frames.grad.abs().sum((0, 1)).min() > 0
