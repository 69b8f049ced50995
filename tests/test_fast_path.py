"""The compiled step against the plain one."""

import os
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import FORK, TINY_TILED

from eendream.een.tiled.fast.model import FastTiledEEN
from eendream.een.tiled.model import TiledEEN
from eendream.episodes import evenly_spaced
from eendream.models import load_model
from eendream.models.rollouts import draw_latent, real_state
from eendream.runtime import Traced
from eendream.training.devices import seeded


def agreement(fast, state, actions, mode):
    """The share of samples with the same results, and the share that had marks."""
    latent = draw_latent(fast, mode, len(actions), np.random.default_rng(0))
    ours, plain = fast.step(state, actions, latent), TiledEEN.step(fast, state, actions, latent)
    rounding = 0 if fast.outcome.exact else 1e-3  # a continuous reward is a weighted mean
    same = (ours.z == plain.z).all(1) & ((ours.rewards - plain.rewards).abs() <= rounding)
    same &= ours.terminated == plain.terminated
    for name, value in plain.state.items():
        same &= (ours.state[name].float() - value).abs().flatten(1).amax(1) <= (name == "frames")
    return same.float().mean(), ours.z.any(1).float().mean()


@pytest.mark.parametrize("mode", ["sampled", "uniform", "zero"])
def test_on_breakout(mode, breakout_data):
    model, positions = load_model("breakout"), evenly_spaced(breakout_data.positions(None), 300)
    actions = torch.tensor(breakout_data.rows["action"][positions + 1].astype(int))
    same, marked = agreement(model, real_state(model, breakout_data, positions), actions, mode)
    assert same > 0.98  # rounding can tip a pixel that is on the edge
    assert (marked > 0) == (mode != "zero")


@pytest.mark.parametrize("mode", ["sampled", "uniform"])
@pytest.mark.parametrize("context, bounds", [(1, None), (3, None), (3, ((-1, 1), (0, 5)))])
def test_on_random_weights_and_padded_colour_frames(context, bounds, mode):
    with seeded(0):
        recipe = replace(FORK, frame_shape=(3, 10, 19), context=context, bounds=bounds)
        model = FastTiledEEN(recipe, TINY_TILED.model, (0.0, 1.0)).requires_grad_(False)
        for weights in model.parameters():
            weights += 0.1 * torch.randn_like(weights)
        frames = torch.randint(256, (100, model.history, 3, 10, 19), dtype=torch.uint8)
        model.latents = 15 * torch.randn(100, model.latent_size)  # also far outside the frame
        actions = torch.tensor(recipe.random_actions(np.random.default_rng(0), 100, model.history))
    model.predictor.maps.bias += 2  # so that marks come
    model.predictor.gate.near.bias += 1
    model.predictor.background[:] = model.grid.cut(frames[:, 0]).median(0).values
    same, marked = agreement(model, model.start(frames, actions), actions[:, 0], mode)
    assert same > 0.95 and marked > 0.1


@pytest.mark.parametrize(
    "name", ["breakout", "seaquest", "pong", "boxing", "flappybird", "pusht", "carracing"]
)
def test_on_each_shipped_model(name):
    model, rng = load_model(name), np.random.default_rng(0)
    state = model.stored_start(torch.arange(32))
    for _ in range(5):
        actions = torch.tensor(model.recipe.random_actions(rng, 32))
        state = model.step(state, actions, draw_latent(model, "sampled", 32, rng)).state
    assert agreement(model, state, actions, "sampled")[0] > 0.85


def test_changed_weights_are_never_stale(tiled):
    model, actions = load_model(tiled), torch.ones(50, dtype=torch.int64)
    state = model.stored_start(0 * actions)
    latent = draw_latent(model, "sampled", 50, np.random.default_rng(0))
    assert model.step(state, actions, latent).terminated.all()
    model.outcome.layers[-1].bias[0] -= 1000
    assert not model.step(state, actions, latent).terminated.any()


def test_tracing_refuses_what_it_would_get_wrong():
    rows = np.ones((3, 2), np.float32)
    assert Traced(lambda x: [x.flatten(1) * 2 - 5])(rows)[0].tolist() == [[-3, -3]] * 3
    for function in lambda x: [x / len(x)], lambda x: [x.cos()], lambda x: [x.relu_()]:
        with pytest.raises(NotImplementedError):
            Traced(function)(rows)


def test_the_runtime_reports_to_nobody():
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_threads_change_no_result(monkeypatch):
    def play(threads):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        envs = gym.make_vec("EENDream-Breakout-v0", 50)
        envs.reset(seed=0)
        return [envs.step(np.ones(50, int)) for _ in range(30)][-1][0]

    assert np.array_equal(play(1), play(4))
