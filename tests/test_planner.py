"""The planner, and the crane's reaching task."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import MIDDLE

from eendream.agents.evaluate import score_agent
from eendream.agents.planner import Planner
from eendream.models import load_model

REAL, DREAM = "Crane-Reach-v0", "CraneDream-Reach-v0"


def test_the_real_task_pays_for_progress_and_ends_at_the_goal():
    env = gym.make(REAL).unwrapped
    observation, info = env.reset(seed=0)
    rewards, ended = [], False
    while not ended:
        assert not np.array_equal(observation[..., :3], observation[..., 3:])
        across, up = env.goal - env.cell
        action = int(across > 0) if across else 2 if up > 0 else 3
        observation, reward, ended, _, last = env.step(action)
        rewards.append(reward)
    assert rewards == [1] * info["distance"] and last["is_success"]
    assert np.array_equal(observation[..., :3], observation[..., 3:])


@pytest.mark.parametrize("seed", range(3))
def test_the_dream_pays_as_the_real_task_does(seed):
    real, dream = gym.make(REAL), gym.make(DREAM)
    dream.reset(options={"observations": [real.reset(seed=seed)[0]]})
    for action in np.random.default_rng(seed).integers(4, size=12):
        (_, reward, ended, *_), (_, dreamed, dream_ended, *_) = (
            env.step(action) for env in (real, dream)
        )
        assert dreamed == pytest.approx(reward, abs=0.3) and dream_ended == ended


@pytest.mark.parametrize("agent", ["planner", "crane-reach"])
def test_real_goals_are_reached_by_short_ways(agent, run, tmp_path):
    path = tmp_path / "score.json"
    run("evaluate", "agent", agent, REAL, "--episodes", 3, "--json", path)
    figures = json.loads(path.read_text())
    assert figures["reached"] == 1 and figures["moves_over_shortest"] <= 1.2
    assert figures["random"]["moves_over_shortest"] > 2


def test_plans_are_valued_over_several_futures(tiled):
    model = load_model(tiled)
    state = model.stored_start(torch.tensor([0]))
    planner, rng = Planner(model, 3, discount=0.5, futures=300), np.random.default_rng(0)
    # GO pays 3 half of the time, and nothing counts after the end.
    values = planner.values(state, np.array([[1, 1, 1], [0, 1, 1], [0, 0, 0]]), rng)
    assert values == pytest.approx([1.5, 0.75, 0], abs=0.45)
    assert planner.act(np.stack([np.concatenate([MIDDLE] * 2)] * 2), rng).tolist() == [1, 1]


def test_the_planner_is_told_of_each_reset_and_then_plans_anew(monkeypatch):
    env, planned = gym.make("EENReal-PushT-v0", max_episode_steps=1), []
    planner = Planner(load_model("pusht"), horizon=40)
    monkeypatch.setattr(planner, "values", lambda *given: planned.append(1) or np.zeros(1))
    score_agent(planner, env, 3, 0)
    assert len(planned) == 3
