"""The real twin, and the shipped Breakout dream."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy import ndimage

from eendream.evaluation import metrics
from eendream.models import load_model
from eendream.models.rollouts import draw_latent

NOOP, FIRE, RIGHT, LEFT = range(4)
DREAM, REAL = "EENDream-Breakout-v0", "EENReal-Breakout-v0"


def paddles(stacks):
    rows = stacks[:, -1, 76, 5:79].astype(float)
    return rows @ np.arange(74) / rows.sum(1)


def balls(stack):
    return ndimage.label(stack[-1, 38:74, 5:79] > 20, np.ones((3, 3)))[1]


def hold(envs, action, steps):
    return [envs.step(np.full(envs.num_envs, action)) for _ in range(steps)]


def test_the_twin_has_gymnasiums_pixels_and_one_life_an_episode():
    twin = gym.make(REAL)
    game = gym.make("ALE/Breakout-v5", frameskip=1, repeat_action_probability=0.0)
    game = gym.wrappers.FrameStackObservation(gym.wrappers.AtariPreprocessing(game), 4)
    assert np.array_equal(twin.reset(seed=1)[0], game.reset(seed=1)[0])
    lives, over = [], False
    while not over:
        stack, reward, ended, _, info = twin.step(FIRE)
        real_stack, real_reward, over, _, _ = game.step(FIRE)
        assert np.array_equal(stack[-1], real_stack[-1]) and reward == real_reward
        assert info["game_over"] == over
        if ended:
            lives.append(info["lives"])
            twin.reset()
    assert lives == [4, 3, 2, 1, 0]


def test_dream_and_twin_have_the_same_spaces():
    dream, twin = gym.make(DREAM), gym.make(REAL)
    assert dream.observation_space == twin.observation_space
    assert dream.action_space == twin.action_space


@pytest.mark.parametrize("first, second, sign", [(LEFT, RIGHT, 1), (RIGHT, LEFT, -1)])
def test_the_paddle_follows_the_actions(first, second, sign):
    envs = gym.make_vec(DREAM, 100)
    envs.reset(seed=0)
    before = paddles(hold(envs, first, 8)[-1][0])
    moves = sign * (paddles(hold(envs, second, 6)[-1][0]) - before)
    assert moves.min() > 10


def test_it_is_still_breakout_after_200_steps():
    envs, rng = gym.make_vec(DREAM, 8), np.random.default_rng(0)
    start = envs.reset(seed=0, options={"start": 0})[0][0, -1].astype(int)
    # This start has no ball yet. Without FIRE no life is lost, so this is one unbroken dream.
    steps = [envs.step(rng.choice([NOOP, LEFT, RIGHT], 8)) for _ in range(200)]
    assert not any(step[2].any() for step in steps)
    for stack in steps[-1][0]:
        assert np.abs(stack[-1, 7:74, :4] - start[7:74, :4]).max() < 8
        assert balls(stack) == 0
        assert 3 <= (stack[-1, 76, 5:79] > 50).sum() <= 14  # the right wall hides all but 3


def test_z_picks_the_serve_and_leaves_free_flight_alone():
    envs = gym.make_vec(DREAM, 32)
    envs.reset(seed=0, options={"start": 0})
    stacks = hold(envs, FIRE, 4)[-1][0]
    assert np.mean([balls(stack) == 1 for stack in stacks]) > 0.9
    columns = stacks[:, -1, 38:74, 5:79].max(1).argmax(1)
    assert len(set(columns // 8)) >= 3
    assert np.mean([step[4]["z"].any(1) for step in hold(envs, NOOP, 4)]) < 0.1


def test_a_held_fire_gives_one_ball():
    model = load_model("breakout")
    state = model.stored_start(torch.arange(model.start_count))
    state["actions"][:] = FIRE
    latent = draw_latent(model, "sampled", model.start_count, np.random.default_rng(0))
    frames = model.step(state, state["actions"][:, 0], latent).frames.numpy()
    assert np.mean([balls(frame[0]) == 1 for frame in frames]) > 0.95


def test_a_whole_game_runs_to_its_last_life():
    env = gym.make(DREAM, whole_game=True)
    lives, ended, truncated = [env.reset(seed=0)[1]["lives"]], False, False
    for _ in range(1100):  # longer than the other dreams' horizon
        truncated |= env.step(NOOP)[3]
    env.reset(seed=0)
    while not ended and len(lives) < 3000:
        *_, ended, _, info = env.step(FIRE)
        lives.append(info["lives"])
    assert not truncated and sorted(set(lives)) == [0, 1, 2, 3, 4, 5]


def test_a_missed_ball_ends_the_episode():
    envs = gym.make_vec(DREAM, 32)
    envs.reset(seed=0)
    hold(envs, LEFT, 16)
    hold(envs, FIRE, 1)
    assert np.any([step[2] for step in hold(envs, NOOP, 100)], axis=0).mean() > 0.8


def test_the_shipped_model_beats_copying(breakout_data):
    figures = metrics.rollout_errors(
        load_model("breakout"), breakout_data, "test", 128, 10, "sampled", 0
    )
    gain = np.subtract(figures["psnr"]["een"], figures["psnr"]["copy_last"])
    assert gain[0] >= 8 and gain[9] >= 3
