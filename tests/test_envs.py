"""What every registered id must do."""

import pickle
import random
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from gymnasium.utils.play import play as play_by_keys
from hypothesis import given, settings
from hypothesis import strategies as st
from stable_baselines3.common.env_checker import check_env as check_sb3

from eendream import InputError
from eendream.envs.make import find_source, is_ours, make_twin, recipe_of

IDS = [name for name, x in gym.registry.items() if is_ours(x)]
DREAMS = [name for name in IDS if "Dream" in name]


def arguments(env_id):
    return {"model": "breakout"} if env_id in ("EENDream-v0", "EENReal-v0") else {}


def make(env_id, **options):
    return gym.make(env_id, **arguments(env_id), **options)


def some_actions(env, steps):
    return recipe_of(env).random_actions(np.random.default_rng(0), steps)


def play(env, steps=20):
    results = [env.step(action) for action in some_actions(env, steps)]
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
    observation = env.step(some_actions(env, 1)[0])[0]
    channels = recipe_of(env).frame_shape[0]
    newest = (observation if "Crane" in env_id else np.moveaxis(observation, 0, 2))[..., -channels:]
    assert (env.render() == newest).all()
    large = make(env_id, render_mode="rgb_array", render_size=(100, 130))
    large.reset(seed=0)
    assert large.render().shape == (100, 130, 3)


@pytest.mark.parametrize("env_id", IDS)
def test_wrong_actions_are_refused_and_change_nothing(env_id):
    env, fresh = make(env_id).unwrapped, make(env_id)
    env.reset(seed=0)
    fresh.reset(seed=0)
    count = len(env.recipe.actions)
    wrong = [np.nan] * count if env.recipe.continuous else [1, 2]
    for action in (count, -1, 1.5, "left", None, wrong, True):
        with pytest.raises(InputError, match="Wrong action"):
            env.step(action)
    assert play(env, 3) == play(fresh, 3)


@pytest.mark.parametrize("env_id", DREAMS)
def test_a_batch_of_one_is_the_single_dream(env_id):
    env, envs = make(env_id), gym.make_vec(env_id, 1, **arguments(env_id))
    assert np.array_equal(envs.reset(seed=5)[0][0], env.reset(seed=5)[0])
    for action in some_actions(env, 12):
        assert np.array_equal(envs.step(np.array([action]))[0][0], env.step(action)[0])


@settings(derandomize=True, deadline=None, max_examples=10)
@given(st.sampled_from(DREAMS), st.integers(0, 2**31), st.integers(2, 5))
def test_each_dream_of_a_batch_steps_as_a_single_one(env_id, seed, count):
    env = make(env_id, latent="zero")
    envs = gym.make_vec(
        env_id, count, latent="zero", autoreset_mode="Disabled", **arguments(env_id)
    )
    envs.reset(seed=seed)
    for actions in recipe_of(env).random_actions(np.random.default_rng(seed), 3, count):
        before = envs.unwrapped.snapshot()
        frames, rewards, ends, *_ = envs.step(actions)
        for number, action in enumerate(actions):
            env.reset(options={"state": before[number]})
            frame, reward, ended, *_ = env.step(action)
            assert np.abs(frame.astype(int) - frames[number]).max() <= 1
            assert (reward, ended) == (pytest.approx(rewards[number], abs=1e-4), ends[number])


WORKERS = """
import sys, gymnasium as gym, numpy as np, torch, eendream
torch.set_num_threads(2)
env = gym.make("EENDream-Breakout-v0")  # so a fork inherits a process that has used its threads
env.reset(seed=1)
wanted = [env.step(1)[0] for _ in range(10)][-1]
options = {"vectorization_mode": "async", "vector_kwargs": {"context": sys.argv[1]}}
envs = gym.make_vec("EENDream-Breakout-v0", 2, **options)
envs.reset(seed=0)
for _ in range(10):
    envs.step_async(np.ones(2, int))
    stacks = envs.step_wait(timeout=60)[0]
assert np.array_equal(stacks[1], wanted)
envs.close()
"""


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_dreams_run_in_worker_processes(context):
    subprocess.run([sys.executable, "-c", WORKERS, context], check=True, timeout=180)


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


def test_compiled_code_needs_no_folder_to_write_to():
    code = "from numba.core.caching import CacheImpl; CacheImpl._locator_classes = []\n"
    code += "from eendream.jit import rational_tanh; assert rational_tanh(0.0) == 0"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_window_outlives_another_environments_close():
    env = gym.make("CraneDream-v0", render_mode="human")
    env.reset(seed=0)
    pygame.quit()
    env.step(0)
    assert pygame.display.get_init()
    pygame.quit()
    env.close()


@pytest.mark.parametrize("source", ["ALE/KungFuMaster-v5", "ALE/Skiing-v5", "seaquest", "pusht"])
def test_each_action_has_keys_that_gymnasiums_play_takes(source):
    env = make_twin(find_source(source).recipe, render_mode="rgb_array")
    keys, recipe = env.get_wrapper_attr("get_keys_to_action")(), recipe_of(env)
    assert recipe.continuous or {0, *keys.values()} == set(range(len(recipe.actions)))
    play_by_keys(
        env,
        noop=recipe.blank_actions()[()],
        callback=lambda *_: pygame.event.post(pygame.Event(pygame.QUIT)),
    )
