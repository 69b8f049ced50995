"""What the policies for pictures see."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import SEED

from eendream.agents.cnns import FOVEA_CELLS, FovealCNN
from eendream.agents.learners import make_envs
from eendream.agents.network import new_policy, policy_for
from eendream.agents.warm_up import aim, warm_up
from eendream.budget import Budget
from eendream.training.devices import seeded


def network(*shape, channels=1):
    with seeded(0):
        return FovealCNN(gym.spaces.Box(0, 255, shape, np.uint8), channels)


@torch.no_grad()
def test_the_fovea_sees_the_same_wherever_two_things_are():
    eye = network(1, 42, 42)
    for layer in eye.first, eye.attention[0]:  # so that the first feature is one pixel
        layer.weight[0] = 0
        layer.weight[0, 0, 0, 0] = 1
    eye.attention[2].weight[0, 0] = 10  # and the brightest draws it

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


def test_it_learns_to_look_at_what_it_steers():
    """Two squares move, each in one of four ways, and the action tells that of the dark one."""
    rng, count = np.random.default_rng(SEED), 1200
    places, ways = rng.integers(6, 24, (count, 2, 2)), rng.integers(4, size=(count, 2))
    stacks = torch.full((count, 2, 32, 32), 128, dtype=torch.uint8)
    moves = np.array([(0, 2), (0, -2), (2, 0), (-2, 0)])[ways]
    for sample, thing, age in np.ndindex(count, 2, 2):
        row, column = places[sample, thing] - age * moves[sample, thing]
        stacks[sample, 1 - age, row : row + 3, column : column + 3] = (60, 255)[thing]
    with seeded(SEED):
        eye = FovealCNN(gym.spaces.Box(0, 255, (2, 32, 32), np.uint8), 1)
        eye.fit(stacks)
        aim(eye, stacks[:1000], torch.eye(4)[ways[:1000, :1]])
    odds = eye.attend(stacks[1000:]).detach()
    centres = 2 * torch.arange(odds.shape[1]) + 0.5  # as the corners of squares
    looks = torch.stack([odds.sum(2) @ centres, odds.sum(1) @ centres], dim=1).numpy()
    assert np.mean(abs(looks - places[1000:, 0]).max(1) < 5) > 0.9


def test_a_score_of_two_digits_does_not_draw_the_gaze():
    envs = make_envs("EENDream-Pong-v0", {}, "cpu", None, "foveal")
    envs.seed(SEED)
    policy = new_policy(envs.recipe, *policy_for(envs.recipe, "foveal"), SEED)
    warm_up(policy, envs, Budget(1), SEED)
    stacks = torch.as_tensor(envs.step(np.zeros(envs.num_envs, int))[0])
    stacks[..., :4, 27:29] = 147  # a 1, in the paddle's grey
    assert policy.features_extractor.attend(stacks)[..., 16:].sum((1, 2)).mean() > 0.7
