"""The training batches of the tile model."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from eendream import Episodes, Recipe, write_episodes
from eendream.een.sampler import Sampler
from eendream.een.tiled.model import DREAM, TiledEEN

WAIT, PUSH = 0, 1


def test_past_actions_vary_only_where_a_still_context_wakes_up(tmp_path):
    recipe = Recipe("lamp", "none", (1, 12, 12), 4, ("WAIT", "PUSH"))
    with write_episodes(tmp_path, recipe) as writer:
        for level in range(30):  # the lamp answers only the second push
            dark = np.full(recipe.frame_shape, level, np.uint8)
            writer.begin(dark)
            for action in [WAIT] * 4 + [PUSH]:
                writer.add(action, dark, 0.0, False)
            writer.add(PUSH, dark + 200, 0.0, True)
    model, preset = TiledEEN(recipe, DREAM.model, (0.0,)), replace(DREAM, noise_augmentation=0)
    state, truth = Sampler(model, Episodes(tmp_path), preset).draw(model, np.random.default_rng(0))
    pushes, wakes = state["actions"].sum(1), truth.terminated
    assert (pushes[~wakes] == 0).all() and (pushes[wakes] > 1).any()


@pytest.mark.parametrize("side, share", [(2, 1.0), (10, 0.0)])
def test_only_a_small_thing_loses_pixels_in_the_models_own_frames(side, share, tmp_path):
    recipe, rng = Recipe("ball", "none", (1, 24, 120), 4, ("WAIT",)), np.random.default_rng(0)
    frames = np.zeros((12, *recipe.frame_shape), np.uint8)
    for step, frame in enumerate(frames):
        frame[:, 5 : 5 + side, side * step : side * (step + 1)] = 200
    with write_episodes(tmp_path, recipe) as writer:
        for _ in range(12):
            writer.begin(frames[0])
            for frame in frames[1:]:
                writer.add(WAIT, frame, 0.0, False)
    preset = replace(DREAM, noise_augmentation=0, shift_augmentation=0, dropout_augmentation=1)
    model = TiledEEN(recipe, DREAM.model, (0.0,))
    sampler = Sampler(model, Episodes(tmp_path), preset)
    _, truth = sampler.draw(model, rng)
    true = truth.frames[:, 0].clone()
    sampler.advance(model, truth, true, torch.ones(len(true)), 1.0, rng)
    fed = sampler.frames[:, -1]
    assert ((fed == true) | (fed == truth.last)).all() and truth.frames[:, 0].equal(true)
    own, replayed = (fed != true).flatten(1).any(1).float().chunk(2)
    assert own.mean().item() == pytest.approx(share, abs=0.3) and not replayed.any()
