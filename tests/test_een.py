"""The idea of the EEN, on a world with two outcomes."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import FORK, LEFT, MIDDLE, RIGHT, SEED, TINY_CONV, TINY_TILED, write_door

from eendream.budget import Budget
from eendream.een.base import pixel_loss
from eendream.een.conv.model import ConvConfig, ConvEEN
from eendream.een.tiled.fast.model import FastTiledEEN
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.model import TiledEEN
from eendream.een.tiled.prediction import DARKER, MAPS
from eendream.een.tiled.predictor import PRIOR_BIAS_GAIN
from eendream.een.train import train_een
from eendream.envs.sources import SOURCES
from eendream.evaluation import metrics
from eendream.models import load_model
from eendream.models.protocol import Encoded, Given, Sampled
from eendream.models.rollouts import real_batch, real_state
from eendream.training.muon import Muon


def futures(model, action, latent="sampled", count=200):
    envs = gym.make_vec("EENDream-v0", count, model=model, latent=latent)
    envs.reset(seed=0, options={"start": 0})
    stacks, rewards, ends, _, info = envs.step(np.full(count, action))
    return stacks[:, -1:], rewards, ends, info["z"]


def shows(frames, outcome):
    return np.abs(frames.astype(int) - outcome).max((1, 2, 3)) < 50


def test_the_deterministic_model_blurs_the_outcomes(conv):
    frame = futures(conv, 1, "zero", 1)[0][0]
    for outcome in (LEFT, RIGHT):
        assert frame[outcome > 0].mean() == pytest.approx(100, abs=35)


def test_the_een_gives_both_outcomes_sharply(conv):
    frames = futures(conv, 1)[0]
    assert shows(frames, LEFT).mean() > 0.2
    assert shows(frames, RIGHT).mean() > 0.2


def test_best_of_k_rises_and_passes_the_deterministic_model(conv, fork):
    curves = metrics.best_of_k(load_model(conv), fork, 64, 16, "uniform", 0)["psnr"]
    assert curves["een"] == sorted(curves["een"])
    assert curves["een"][-1] > max(curves["een"][0], curves["deterministic"][0]) + 3


def test_the_learned_prior_gives_only_valid_outcomes_with_their_rewards(tiled):
    frames, rewards, ends, _ = futures(tiled, 1)
    left, right = shows(frames, LEFT), shows(frames, RIGHT)
    assert min(left.mean(), right.mean()) > 0.2
    assert (left | right).mean() > 0.95
    assert set(rewards[left]) == {0} and set(rewards[right]) == {3}
    assert ends.all()


def test_the_learned_prior_leaves_a_certain_step_alone(tiled):
    frames, rewards, ends, z = futures(tiled, 0)
    assert (frames == MIDDLE).all()
    assert not (z.any() or rewards.any() or ends.any())


def test_replaying_a_chance_event_does_not_make_it_common(tmp_path):
    data = write_door(tmp_path / "data", np.random.default_rng(0), chance=0.15)
    train_een(data, tmp_path / "model", TINY_TILED, Budget(steps=300), seed=SEED)
    frames = futures(tmp_path / "model", 0, count=1000)[0]
    assert frames.any((1, 2, 3)).mean() == pytest.approx(0.15, abs=0.08)


@pytest.mark.parametrize("step", [TiledEEN.step, FastTiledEEN.step], ids=["plain", "fast"])
@pytest.mark.parametrize(
    "rare_cutoff, motion_history, share", [(0.09, 0, 0.1), (0.09, 255, 0), (0.11, 0, 0)]
)
def test_a_rare_mark_comes_at_its_odds_where_nothing_moves(
    step, rare_cutoff, motion_history, share
):
    model = FastTiledEEN(FORK, replace(TINY_TILED.model, rare_cutoff=rare_cutoff), (0.0,))
    predictor, count = model.requires_grad_(False).predictor, 200
    predictor.gate.near.bias += 5
    predictor.maps.bias.view(MAPS, -1)[DARKER:] = -20
    predictor.prior_bias[1, 1, 6] = (
        20 + np.log(1 / 9)
    ) / PRIOR_BIAS_GAIN  # 1 to 9 at row 1, column 6
    actions = torch.zeros(count, 2, dtype=torch.int64)
    state = model.start(torch.zeros(count, 2, 1, 16, 16, dtype=torch.uint8), actions)
    state["motion_history"][..., 0, 4] = motion_history
    noise = ((torch.arange(count) + 0.5) / count)[:, None].repeat(1, model.noise_size)
    marks = step(model, state, actions[:, 0], Sampled(noise)).z[:, :4].tolist()
    assert marks.count([1, 0, 1, 6]) == share * count
    assert marks.count([0, 0, 0, 0]) == (1 - share) * count


def check_that_z_alone_carries_the_outcome(folder, data):
    model, positions = load_model(folder), data.positions("test")
    state, truth = real_state(model, data, positions), real_batch(model, data, positions)
    encoded = model.step(state, truth.actions, Encoded(truth.frames))
    assert (encoded.frames.int() - truth.frames).abs().max() < 50
    assert torch.equal(model.step(state, truth.actions, Given(encoded.z)).frames, encoded.frames)


def test_z_alone_carries_the_outcome_in_the_conv_model(conv, fork):
    check_that_z_alone_carries_the_outcome(conv, fork)


def test_z_alone_carries_the_outcome_in_the_tile_model(tiled, fork):
    check_that_z_alone_carries_the_outcome(tiled, fork)


def test_stage_two_trains_f_and_phi_and_leaves_the_frozen_copy(fork):
    model = ConvEEN(FORK, TINY_CONV.model, (0.0, 3.0))
    model.latents = torch.zeros(1, 2)
    positions = fork.positions("train")[:16]
    state, truth = real_state(model, fork, positions), real_batch(model, fork, positions)
    model.begin_stage_two()
    before = {name: value.clone() for name, value in model.state_dict().items()}
    optimizer = torch.optim.Adam(model.train().parameters())
    for _ in range(2):
        sum(model.loss(state, truth, conditional=True).losses.values()).backward()
        optimizer.step()
    changed = {name for name, x in model.state_dict().items() if not torch.equal(x, before[name])}
    assert {name.split(".")[0] for name in changed} == {"f", "phi", "outcome"}


def test_the_paper_preset_has_the_papers_sizes():
    model = ConvEEN(SOURCES["breakout"].recipe, ConvConfig(), (0.0,))
    layers = [x.weight.shape for x in [*model.f.encoder, *model.f.decoder] if hasattr(x, "stride")]
    assert [shape[-1] for shape in layers] == [7, 5, 5, 3, 4, 4]
    assert {shape[0] for shape in layers} == {64}
    assert (model.latent_size, model.predicted, model.f.actions) == (2, 4, None)


def test_losses():
    error = torch.tensor([-3.0, 2.0])
    assert pixel_loss(error, "l1").tolist() == [3, 2]
    assert pixel_loss(error, "l2").tolist() == [9, 4]


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.tuples(st.integers(1, 3), st.integers(1, 20), st.integers(1, 20)), st.integers(1, 7))
def test_tiles_lose_nothing_and_know_their_pixels(shape, side):
    grid = Grid(shape, side)
    image = torch.arange(np.prod(shape)).view(1, *shape)
    assert torch.equal(grid.join(grid.cut(image)), image)
    pixels = (image[0] >= 0).nonzero().unbind(1)
    assert torch.equal(grid.cut(image)[0][grid.locate(*pixels)], image.flatten())
    assert all(map(torch.equal, grid.pixel(*grid.locate(*pixels)), pixels))


@pytest.mark.parametrize("context", [1, 3])
def test_both_backbones_keep_odd_colour_shapes(context):
    recipe = replace(FORK, frame_shape=(3, 13, 22), context=context)
    four = replace(TINY_CONV.model, predicted=4, loss="l1")
    for model in TiledEEN(recipe, TINY_TILED.model, (0.0,)), ConvEEN(recipe, four, (0.0,)):
        frames = torch.full((2, model.history, 3, 13, 22), 9, dtype=torch.uint8)
        state = model.start(frames, torch.zeros(2, model.history, dtype=torch.long))
        truth = frames[:, :1].repeat(1, model.predicted, 1, 1, 1)
        with torch.no_grad():
            prediction = model.eval().step(state, torch.tensor([0, 1]), Encoded(truth))
        assert torch.equal(prediction.frames, truth)  # untrained, each copies the last frame


def test_muon_evens_out_the_directions_of_a_gradient():
    layer = torch.nn.Linear(64, 32, bias=False)
    torch.nn.init.zeros_(layer.weight)
    layer.weight.grad = torch.eye(32, 64) * torch.logspace(0, -1, 32)[:, None]
    Muon(layer, rate=1.0).step()
    steps = -layer.weight.detach().diagonal()
    assert 0 < steps.max() < 2 * steps.min()
