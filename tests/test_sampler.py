"""The training batches of the tile model."""

from dataclasses import replace

import numpy as np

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
