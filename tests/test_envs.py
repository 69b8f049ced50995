"""What every registered id must do."""

import pickle
import random
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3

from eendream import InputError
from eendream.envs.make import is_ours

IDS = [name for name, x in gym.registry.items() if is_ours(x)]
DREAMS = [name for name in IDS if "Dream" in name]


def arguments(env_id):
    return {"model": "breakout"} if env_id == "EENDream-v0" else {}


def make(env_id, **options):
    return gym.make(env_id, **arguments(env_id), **options)


def play(env, steps=40):
    results = [env.step(1 if step % 3 == 0 else step % 4) for step in range(steps)]
    return [(x.tobytes(), reward, ended) for x, reward, ended, _, _ in results]


@pytest.mark.parametrize("env_id", IDS)
def test_both_checkers_pass_without_a_warning(env_id):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(env_id).unwrapped)
        check_sb3(make(env_id), skip_render_check=False)


@pytest.mark.parametrize("env_id", IDS)
def test_a_seed_repeats_also_in_a_pickled_copy(env_id):
    env = make(env_id)
    env.reset(seed=3)
    first = play(env)
    copy = pickle.loads(pickle.dumps(env))
    for again in (env, copy):
        again.reset(seed=3)
        assert play(again) == first


@pytest.mark.parametrize("env_id", DREAMS)
def test_a_dream_pickles_in_mid_play_with_its_window_open(env_id):
    env = make(env_id, render_mode="human")
    env.reset(seed=0)
    play(env, 2)
    assert play(pickle.loads(pickle.dumps(env)), 3) == play(env, 3)
    env.close()


@pytest.mark.parametrize("env_id", IDS)
def test_global_state_is_left_alone(env_id):
    def snapshot():
        generators = random.getstate(), pickle.dumps(np.random.get_state())
        flags = torch.get_num_threads(), torch.is_grad_enabled(), torch.get_default_dtype()
        return generators, torch.get_rng_state().tolist(), flags

    before = snapshot()
    env = make(env_id)
    env.reset()
    play(env, 5)
    assert snapshot() == before


@pytest.mark.parametrize("env_id", IDS)
def test_rendering_shows_the_newest_frame(env_id):
    env = make(env_id, render_mode="rgb_array")
    env.reset(seed=0)
    observation = env.step(3)[0]
    newest = observation[..., -3:] if "Crane" in env_id else observation[-1, ..., None]
    assert (env.render() == newest).all()
    large = make(env_id, render_mode="rgb_array", render_size=(100, 130))
    large.reset(seed=0)
    assert large.render().shape == (100, 130, 3)


@pytest.mark.parametrize("env_id", IDS)
def test_wrong_actions_are_refused_and_change_nothing(env_id):
    env, fresh = make(env_id).unwrapped, make(env_id)
    env.reset(seed=0)
    fresh.reset(seed=0)
    for action in (4, -1, 1.5, "left", None, [1, 2], True):
        with pytest.raises(InputError, match="Wrong action"):
            env.step(action)
    assert play(env, 3) == play(fresh, 3)


@pytest.mark.parametrize("env_id", DREAMS)
def test_a_batch_of_one_is_the_single_dream(env_id):
    env, envs = make(env_id), gym.make_vec(env_id, 1, **arguments(env_id))
    assert np.array_equal(envs.reset(seed=5)[0][0], env.reset(seed=5)[0])
    for action in [1, 2, 3, 0] * 4:
        assert np.array_equal(envs.step(np.array([action]))[0][0], env.step(action)[0])


def test_a_batch_resets_ended_dreams_on_their_next_step(tiled):
    envs = gym.make_vec("EENDream-v0", 3, model=tiled, max_episode_steps=2)
    start, _ = envs.reset(seed=0)
    _, _, terminated, truncated, _ = envs.step(np.array([1, 0, 0]))
    assert (terminated.tolist(), truncated.any()) == ([True, False, False], False)
    stacks, rewards, terminated, truncated, info = envs.step(np.array([1, 0, 0]))
    assert np.array_equal(stacks[0], start[0])
    assert not (rewards.any() or terminated.any())
    assert truncated.tolist() == info["_z"].tolist() == [False, True, True]


def test_encoded_z_replays_a_recorded_episode_and_stops_with_it(breakout_data):
    data = breakout_data
    env = gym.make("EENDream-Breakout-v0", latent="encoded", data=data.folder)
    env.reset(options={"start": 2})
    numbers = np.arange(data.starts[2] + 1, data.stops[2])
    steps = [env.step(action) for action in data.rows["action"][numbers]]
    assert [step[3] for step in steps] == [False] * (len(steps) - 1) + [True]
    errors = np.stack([step[0][-1:] for step in steps]).astype(int) - data.frames(numbers)
    assert np.abs(errors).mean() < 0.3


def test_importing_loads_no_torch():
    code = "import sys, eendream; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
