"""Knowing what the data does not show; tasks of one's own; and ranking."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import MIDDLE, SEED

import eendream
from eendream import Budget, InputError, Recipe
from eendream.models.rollouts import real_state

LINE = Recipe("line", "none", (1,), 1, ("PUSH",), bounds=((-1, 1),))


@pytest.fixture(scope="module")
def line(tmp_path_factory):
    """A point that is only ever pushed gently, and jitters where it is right of 0."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("line")
    with eendream.write_episodes(folder / "data", LINE) as writer:
        for _ in range(200):
            writer.begin(place := rng.uniform(-1, 1, 1))
            for push in rng.uniform(-0.4, 0.4, (15, 1)):
                place = 0.9 * place + 0.2 * push + (place > 0) * rng.normal(0, 0.02)
                writer.add(push, place, 0.0, False)
    preset = eendream.preset_for(folder / "data", batch=64, history=2, horizon=4)
    eendream.train_een(folder / "data", folder / "model", preset, Budget(steps=300), seed=SEED)
    return eendream.Episodes(folder / "data"), eendream.load_model(folder / "model")


def uncertainty(model, place, push):
    env = gym.make("EENDream-v0", model=model)
    env.reset(seed=0, options={"observations": [np.float32([place])]})
    return env.step([push])[4]["uncertainty"]


def test_nearly_all_held_out_steps_are_under_one(line):
    data, model = line
    positions = data.positions("test")
    values = model.uncertainty(
        real_state(model, data, positions), torch.tensor(data.actions(positions + 1))
    )
    assert (values < 1).float().mean() > 0.95 and values.min() >= 0


def test_new_states_and_actions_are_flagged_and_chance_is_not(line):
    model = line[1]
    assert uncertainty(model, 0.3, 0.1) < 1 and uncertainty(model, -0.3, 0.1) < 1
    assert uncertainty(model, 5, 0.1) > 2 and uncertainty(model, 0.3, 1) > 2


def test_a_picture_unlike_any_is_flagged(tiled):
    envs, values = gym.make_vec("EENDream-v0", 2, model=tiled), []
    for frame in MIDDLE, np.roll(MIDDLE, 5, axis=1):
        envs.reset(seed=0, options={"observations": [np.concatenate([frame] * 2)]})
        values.append(envs.step(np.arange(2))[4]["uncertainty"])
    assert values[0].max() < 1 and values[1].min() > 2


def rightwards(observations, actions, following):
    return following[:, 0] - observations[:, 0]


def test_a_task_reaches_single_and_batched_dreams(line):
    task = {"model": line[1], "reward_fn": rightwards, "terminated_fn": lambda _, a, __: a > 0}
    env, envs = gym.make("EENDream-v0", **task), gym.make_vec("EENDream-v0", 2, **task)
    before, (after, reward, ended, _, _) = env.reset(seed=0)[0], env.step([0.2])
    assert (reward, ended) == (pytest.approx(after[0] - before[0]), True)
    envs.reset(seed=0)
    assert envs.step(np.array([[0.2], [-0.2]]))[2].tolist() == [True, False]
    envs = gym.make_vec("EENDream-v0", 2, model=line[1], reward_fn=lambda *_: 1.0)
    envs.reset(seed=0)
    with pytest.raises(InputError, match="reward_fn must return 2 finite values"):
        envs.step(np.zeros((2, 1)))


def test_a_pessimistic_planner_stays_within_the_data(line):
    def push(pessimistic):
        options = {"plans": 200, "reward_fn": lambda _, a, __: 1 + a, "pessimistic": pessimistic}
        planner = eendream.Planner(line[1], horizon=1, **options)
        return planner.act(np.zeros((1, 1), "f4"), np.random.default_rng(0), True).item()

    assert 0.2 < push(True) < 0.7 and push(False) > 0.9


def test_an_agent_hears_how_much_of_its_time_is_beyond_the_data(line, tmp_path, capsys):
    eendream.train_agent(
        "EENDream-v0", tmp_path, Budget(steps=640), model=line[1], reward_fn=rightwards
    )
    share = float(capsys.readouterr().out.partition("% of the agent's steps")[0])
    assert 40 < share < 90  # its first pushes are normal, and most of those are not gentle


def test_policies_are_ranked_with_their_uncertainty(line):
    policies = [lambda _: [0.0], lambda _: [0.9], lambda _: [-0.3]]
    task = {"reward_fn": rightwards, "max_episode_steps": 10}
    ranking = eendream.rank_agents(policies, episodes=8, model=line[1], env_kwargs=task)
    means = [x["mean"] for x in ranking]
    assert means[1] - means[2] == pytest.approx(0.6 * (1 - 0.9**10), rel=0.3)
    assert ranking[0]["beyond_data"] == 1 and ranking[1]["beyond_data"] < 0.2


def test_an_agent_finds_its_way_in_a_wide_range_of_actions(tmp_path):
    wide = replace(LINE, bounds=((200, 1000),))
    with eendream.write_episodes(tmp_path / "data", wide) as writer:
        for push in np.random.default_rng(0).uniform(200, 1000, (300, 1)):
            writer.begin(np.zeros(1))
            writer.add(push, push, 0.0, True)
    eendream.train_een(tmp_path / "data", tmp_path / "model", budget=Budget(steps=1))
    task = {"model": tmp_path / "model", "reward_fn": lambda _, a, __: -abs(a - 750)}
    options = task | {"pessimistic": False, "compare": False, "seed": SEED}
    eendream.train_agent("EENDream-v0", tmp_path / "a", Budget(steps=300_000), **options)
    eendream.train_agent(
        "EENDream-v0", tmp_path / "b", Budget(steps=1), start_from=tmp_path / "a", **options
    )
    for name in "ab":
        agent = eendream.load_agent(tmp_path / name, wide)
        actions = agent.act(np.zeros((50, 1), "f4"), np.random.default_rng(0))
        assert actions == pytest.approx(750, abs=70)
