"""Saving, restoring and branching dreams, and setting them from real frames."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import LEFT, RIGHT

from eendream import InputError
from eendream.models import load_model
from eendream.models.rollouts import observed_state, real_state

DREAM = "EENDream-Breakout-v0"


def play(env, actions):
    return np.stack([env.step(action)[0] for action in actions])


@pytest.mark.parametrize("env_id", [DREAM, "CraneDream-v0", "CraneDream-Reach-v0"])
def test_a_restored_state_and_a_seed_repeat_a_future(env_id):
    env = gym.make(env_id)
    env.reset(seed=0)
    shown = play(env, [2, 2, 3])[-1]
    saved, futures = env.unwrapped.snapshot(), []
    for again in env, env, gym.make(env_id):
        assert np.array_equal(again.reset(seed=1, options={"state": saved})[0], shown)
        futures.append(play(again, [1, 0, 3, 3]))
    assert np.array_equal(futures[0], futures[1]) and np.array_equal(futures[0], futures[2])


def test_one_state_branches_into_a_batch(tiled):
    env, envs = gym.make("EENDream-v0", model=tiled), gym.make_vec("EENDream-v0", 40, model=tiled)
    env.reset(seed=0)
    envs.reset(seed=0, options={"state": env.unwrapped.snapshot()})
    frames = envs.step(np.ones(40, int))[0][:, -1:]
    for side in LEFT, RIGHT:
        assert (np.abs(frames.astype(int) - side).max((1, 2, 3)) < 60).sum() >= 8
    observation, _ = env.reset(options={"state": envs.snapshot()[7]})
    assert np.array_equal(observation[-1:], frames[7])


def test_a_state_of_another_kind_or_size_is_refused():
    crane, envs = gym.make("CraneDream-v0"), gym.make_vec(DREAM, 3)
    crane.reset()
    envs.reset()
    for wrong in crane.unwrapped.snapshot(), {}, envs.snapshot()[:2]:
        with pytest.raises(InputError, match=r"options\['state'\]"):
            envs.reset(options={"state": wrong})


@pytest.mark.parametrize("steps", [0, 2, 30])
def test_observations_give_the_state_that_training_saw(steps, breakout_data):
    data, model = breakout_data, load_model("breakout")
    first = data.starts[np.argmax(data.stops - data.starts)]
    positions = first + np.arange(steps + 1)
    observations = data.recipe.observation(data.past(positions, 4).frames)
    state = observed_state(model, observations, data.rows["action"][positions[1:]])
    for name, wanted in real_state(model, data, positions[-1:]).items():
        assert torch.equal(state[name], wanted)


def test_a_dream_goes_on_from_a_real_picture():
    real, dream = gym.make("Crane-v0"), gym.make("CraneDream-v0")
    real.reset()
    dream.reset(options={"observations": play(real, [0, 0, 0, 2, 2])[-1:]})
    assert np.abs(play(dream, [3, 1]).astype(int) - play(real, [3, 1])).mean() < 1.5
    with pytest.raises(InputError, match=r"shape \(48, 64, 3\)"):
        dream.reset(options={"observations": real.reset()[0]})
