import base64
import io
import json
import pickle
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import A2C
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from toys import CUE, SEED, CueEnv, cue_picture

from eendream import InputError, storage
from eendream.agents.agent import load_agent
from eendream.agents.train import train_agent
from eendream.budget import Budget
from eendream.envs.make import find_source, make_twin
from eendream.envs.sources import SOURCES

REAL, BREAKOUT = "EENReal-Breakout-v0", SOURCES["breakout"].recipe


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture(scope="module")
def sb3_zip(tmp_path_factory):
    path = tmp_path_factory.mktemp("zip") / "a2c.zip"
    model = A2C("CnnPolicy", gym.make(REAL), seed=0, device="cpu")
    model.save(path)
    return path, model


def rezip(source, target, **members):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, members.get(name.split(".")[0], old.read(name)))
    return target


def saved(content):
    torch.save(content, buffer := io.BytesIO())
    return buffer.getvalue()


@pytest.mark.parametrize("algorithm, steps", [("a2c", 8000), ("ppo", 14_400)])
def test_a_cue_is_learned_across_a_resume(algorithm, steps, tmp_path):
    train_agent(CueEnv, tmp_path, Budget(60, 3200), algorithm=algorithm, rate=3e-3, seed=SEED)
    train_agent(CueEnv, tmp_path, Budget(60, steps), algorithm=algorithm, rate=3e-3, seed=SEED)
    assert storage.read_tensors(tmp_path / storage.WEIGHTS)[1]["steps"] == steps
    cues = np.arange(100) % 2
    pictures = np.stack([cue_picture(cue) for cue in cues])
    assert (load_agent(tmp_path, CUE).act(pictures, np.random.default_rng(0)) == cues).mean() > 0.9


def test_the_shipped_agent_plays_whole_games_well(tmp_path, run):
    for agent, low, high in ("breakout-a2c", 30, 864), ("random", 0, 6):
        path = tmp_path / f"{agent}.json"
        run("evaluate", "agent", agent, REAL, "--episodes", 3, "--json", path)
        figures = json.loads(path.read_text())
        assert low <= figures["mean"] == np.mean(figures["scores"]) <= high


@pytest.mark.parametrize("old", [False, True], ids=["current", "before-1.7"])
def test_a_zip_acts_as_its_policy_does(sb3_zip, old, tmp_path):
    path, model = sb3_zip
    if old:
        weights = {k: x for k, x in model.policy.state_dict().items() if k[:3] not in "pi_ vf_"}
        path = rezip(path, tmp_path / "old.zip", policy=saved(weights))
    stacks = np.random.default_rng(0).integers(256, size=(3, 4, 84, 84), dtype=np.uint8)
    wanted = model.policy.get_distribution(torch.tensor(stacks)).distribution.logits
    logits = torch.tensor(load_agent(path, BREAKOUT).logits(stacks))
    assert torch.allclose(logits.log_softmax(1), wanted, atol=1e-6)


def test_a_zip_cannot_run_code(sb3_zip, tmp_path):
    trap = Trap(tmp_path / "sprung")
    data = json.dumps(
        {"policy_class": {":serialized:": base64.b64encode(pickle.dumps(trap)).decode()}}
    )
    load_agent(rezip(sb3_zip[0], tmp_path / "data.zip", data=data), BREAKOUT)
    with pytest.raises(InputError, match=r"weights\.zip"):
        load_agent(rezip(sb3_zip[0], tmp_path / "weights.zip", policy=saved(trap)), BREAKOUT)
    assert not trap.path.exists()


def test_an_agent_for_another_source_is_refused(sb3_zip):
    with pytest.raises(InputError, match=r"shape \(48, 64, 3\)"):
        load_agent(sb3_zip[0], SOURCES["crane"].recipe)
    with pytest.raises(InputError, match="does not fit"):
        load_agent("breakout-a2c", SOURCES["crane"].recipe)


class Switches(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (3,))

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        return np.ones(3, np.float32), {}

    def step(self, action):
        return np.ones(3, np.float32), 0.0, True, False, {"distance": 3}


def switches(monkeypatch, space):
    spec = gym.envs.registration.EnvSpec("Switches-v0", lambda: Switches(space))
    monkeypatch.setitem(gym.registry, spec.id, spec)
    return find_source(spec.id).recipe


@pytest.mark.parametrize("space", [gym.spaces.MultiDiscrete([2, 2]), gym.spaces.MultiBinary(2)])
def test_a_zip_with_several_parts_and_other_sizes_keeps_its_odds(space, tmp_path, monkeypatch):
    model = A2C("MlpPolicy", Switches(space), policy_kwargs={"net_arch": [24]}, seed=0)
    model.policy.action_net.weight.data *= 100
    model.save(tmp_path / "a.zip")
    agent = load_agent(tmp_path / "a.zip", switches(monkeypatch, space))
    combinations = torch.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    wanted = model.policy.get_distribution(torch.ones(4, 3)).log_prob(combinations)
    ours = torch.tensor(agent.logits(np.ones((1, 3), np.float32))[0])
    assert torch.allclose(ours.log_softmax(0), wanted, atol=1e-5)


def test_a_zip_that_needs_its_normaliser_is_refused(tmp_path):
    envs = VecNormalize(make_vec_env("CartPole-v1"))
    A2C("MlpPolicy", envs).learn(5).save(tmp_path / "a.zip")
    with pytest.raises(InputError, match="VecNormalize"):
        load_agent(tmp_path / "a.zip", find_source("CartPole-v1").recipe)


def test_an_agent_of_tiny_colour_frames_loads(tmp_path):
    recipe = find_source("Pendulum-v1", size=(10, 30)).recipe
    train_agent(make_twin(recipe), tmp_path, Budget(steps=16))
    assert load_agent(tmp_path, recipe).logits(np.zeros((1, 12, 10, 30), np.uint8)).shape == (1, 1)


def test_no_success_is_claimed_that_is_none(tmp_path, monkeypatch, run):
    switches(monkeypatch, gym.spaces.Discrete(2))
    monkeypatch.setattr(Switches, "reset", lambda *_, **__: (np.ones(3), {"distance": 3}))
    assert "reached" not in run("evaluate", "agent", "random", "Switches-v0", "--episodes", 1)
    printed = run("train", "agent", "Switches-v0", "--steps", 32, "--out", tmp_path)
    assert "nothing to learn from" in printed


@pytest.mark.parametrize("env_id, unit", [("EENDream-Breakout-v0", "lives"), (REAL, "games")])
def test_a_life_is_not_called_a_game(env_id, unit, run):
    assert f"over 1 {unit}" in run("evaluate", "agent", "random", env_id, "--episodes", 1)
