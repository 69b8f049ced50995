"""The shipped dreams other than Breakout, against their simulators."""

import gymnasium as gym
import numpy as np
import pytest

from eendream.agents import scripted
from eendream.agents.agent import load_agent
from eendream.agents.collect import record
from eendream.envs.sources import SOURCES
from eendream.evaluation import metrics
from eendream.models import load_model
from eendream.models.rollouts import follow
from eendream.models.wrappers import Pessimistic


def both(name, lead, actions, seed=0):
    """The last frames of the twin and of the dream, which takes over after the `lead` actions."""
    real, dream = gym.make(f"EENReal-{name}-v0"), gym.make(f"EENDream-{name}-v0")
    seen = [real.reset(seed=seed)[0], *(real.step(action)[0] for action in lead)]
    dream.reset(seed=0, options={"observations": seen, "actions": lead or None})
    ends = [[env.step(action)[0] for action in actions][-1] for env in (real, dream)]
    return [real.unwrapped.recipe.newest_frame(x).astype(int) for x in ends]


@pytest.mark.parametrize("name", ["seaquest", "pong", "flappybird", "pusht", "carracing"])
def test_it_beats_copying_at_1_and_10_steps(name, tmp_path):
    data = record(name, tmp_path, 400, seed=77)
    scores = metrics.rollout_errors(load_model(name), data, None, 24, 10, "sampled", 0)["psnr"]
    assert all(scores["een"][at] > scores["copy_last"][at] + 1 for at in (0, 9))


def test_both_boxers_stay_whole():
    envs, rng = gym.make_vec("EENDream-Boxing-v0", 8), np.random.default_rng(0)
    real = [x.shape[1] for x in scripted.boxers(envs.reset(seed=0)[0][0, -1:])]
    stacks = [envs.step(rng.integers(18, size=8))[0] for _ in range(200)][-1]
    shares = (
        np.array([[x.shape[1] for x in scripted.boxers(stack[-1:])] for stack in stacks]) / real
    )
    assert np.mean((shares > 0.5) & (shares < 1.7)) > 0.85


def test_pongs_ball_lasts_in_rallies_that_it_has_not_seen(tmp_path):
    data = record("pong", tmp_path, 1500, seed=77, explore=False)
    positions = data.positions(None, 4)

    def has_ball(frames):
        return (frames[..., 15:76, 12:72] > 115).any((-3, -2, -1))

    positions = positions[np.all([has_ball(data.frames(positions + x)) for x in (0, 4)], 0)][::5]
    *_, last = follow(load_model("pong"), data, positions, 4, "sampled", np.random.default_rng(0))
    assert has_ball(last.frames.numpy()).mean() > 0.93


def test_pongs_ball_is_seldom_lost_in_mid_field():
    envs, rng = gym.make_vec("EENDream-Pong-v0", 16), np.random.default_rng(0)
    player, stacks, seen = load_agent("scripted", SOURCES["pong"].recipe), envs.reset(seed=0)[0], []
    for _ in range(400):
        stacks = envs.step(player.act(stacks, rng))[0]
        seen.append((stacks[:, -1, 14:77, 12:73] > 110).any(1))
    anywhere, middle = np.any(seen, 2), np.array(seen)[..., 8:53].any(2)
    gone = ~np.any([anywhere[x : x - 5] for x in range(1, 5)], 0)
    crossings = (middle[1:] & ~middle[:-1]).sum()
    assert crossings > 150 and (middle[:-5] & gone).sum() < 0.03 * crossings


def test_pessimism_makes_no_step_in_pong_cost_anything():
    def play(model):
        envs = gym.make_vec("EENDream-v0", 8, model=model)
        envs.reset(seed=0)
        return np.array([envs.step(np.arange(8) % 6)[1:3] for _ in range(120)])

    plain, pessimistic = play(model := load_model("pong")), play(Pessimistic(model, 0.99))
    assert plain.min() == -1 and np.array_equal(plain.clip(max=0), pessimistic.clip(max=0))
    assert not pessimistic[:, 1].any()


def test_a_parked_car_is_not_paid():
    envs = gym.make_vec("EENDream-CarRacing-v0", 8)
    envs.reset(seed=0)
    rewards = [envs.step(np.tile([0.0, -1.0], (8, 1)))[1] for _ in range(40)]
    assert np.mean(rewards[5:]) < 0


def submarines(action):
    """Its row and column in the twin and in the dream, after four steps."""
    frames = both("Seaquest", [5] * 44, [action] * 4)
    return np.array([np.argwhere(frame[0, 22:62, 10:74] > 130).mean(0) for frame in frames])


def birds(actions):
    return np.array([scripted.bird_row(frame) for frame in both("FlappyBird", [0] * 6, actions)])


def test_enemies_enter_an_empty_sea():
    envs = gym.make_vec("EENDream-Seaquest-v0", 6)
    envs.reset(seed=0, options={"start": 0})
    frames = np.stack([envs.step(np.full(6, 5))[0][:, -1] for _ in range(150)])
    upper_lanes = frames[..., 25:50, :] > 70  # the submarine dives through them, to the floor
    assert not upper_lanes[0].any()
    assert upper_lanes[100:].any((0, 2, 3)).sum() >= 4


def test_a_flap_lifts_the_bird():
    real, dream = birds([0, 0, 0, 0]) - birds([1, 0, 0, 0])
    assert real > 10 and dream == pytest.approx(real, rel=0.25)


def test_the_submarine_is_within_2_pixels_of_the_real_one():
    assert max(np.abs(np.diff(submarines(action), axis=0)).max() for action in (2, 3, 4, 5)) < 2


def test_the_bird_is_within_2_pixels_of_the_real_one():
    plans = [0, 0, 0, 0], [1, 0, 0, 0], [0, 0, 1, 1]
    assert max(np.ptp(birds(actions)) for actions in plans) <= 2


@pytest.mark.parametrize("action", [[1, 0], [-1, 0], [0, 0.6], [0.4, -1]])
def test_the_pusher_moves_as_the_real_one_does(action):
    real, dream = map(scripted.pusher_and_block, both("PushT", [], [action] * 2))
    assert abs(real[0].mean() - dream[0].mean()) < 1.5 / 72


def test_the_block_gives_way_to_the_pusher():
    env = gym.make("EENReal-PushT-v0")
    start, info = env.reset(seed=0)
    way = (info["block"] - info["pusher"]) * (1, -1)
    steps = round(np.linalg.norm(way) / 40)
    frames = start.astype(int), *both("PushT", [], [way / np.linalg.norm(way)] * (steps + 1))
    before, real, dream = (scripted.pusher_and_block(x)[1].mean() for x in frames)
    assert abs(dream - real) < abs(before - real) / 2


@pytest.mark.parametrize("steering", [-1, 1])
def test_steering_swings_the_road_the_other_way(steering):
    for frame in both("CarRacing", [[0, 0]] * 10, [[steering, 0]] * 4):
        columns = np.nonzero(scripted.road_mask(frame)[20:45])[1]
        assert steering * (35.5 - columns.mean()) > 5


def test_the_car_moves_only_when_it_is_told_to():
    start = gym.make("EENReal-CarRacing-v0").reset(seed=0)[0][-3:]
    parked, driven = (both("CarRacing", [], [[0, speed]] * 10)[1] for speed in (-1, 1))
    assert np.abs(parked - start).mean() < np.abs(driven - start).mean() / 2


def test_the_shipped_seaquest_agent_scores_500(run):
    printed = run("evaluate", "agent", "seaquest-a2c", "EENReal-Seaquest-v0", "--episodes", 2)
    assert float(printed.split("seaquest-a2c: ")[1].split()[0]) >= 500
