"""Users' own environments, policies and models, wherever a name is taken."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pygame
import pytest
import torch
from stable_baselines3 import DQN, SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from toys import FORK, LEFT, MIDDLE, SEED, SMALL

import eendream
from eendream import Budget, InputError, record, score_agent
from eendream.envs.make import find_source, has_twin, make_twin


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The names that the manual's example leaves."""
    text, names = (Path(__file__).parents[1] / "docs/own-model.md").read_text(), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder := tmp_path_factory.mktemp("page"))
        for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
            exec(code, names)
    return SimpleNamespace(folder=folder, **names)


def test_the_manuals_model_learns_and_is_stored(page):
    scores = page.figures["psnr"]
    assert scores["een"][-1] > scores["copy_last"][-1] + 5
    frames = []
    for model in page.model, page.loaded:
        env = gym.make("EENDream-v0", model=model)
        frames.append([env.reset(seed=0)[0], env.step([1.0])[0]])
    assert np.array_equal(*frames) and frames[0][1][1] == pytest.approx(0.0015, abs=0.0008)


def test_the_manuals_backbone_learns_and_a_slip_in_it_is_named(page, tmp_path, monkeypatch):
    lake = eendream.Episodes(page.folder / "data/lake")
    scores = eendream.evaluate_psnr(page.folder / "runs/mlp", lake, k=8)["psnr"]
    assert scores["een"][-1] > 20
    monkeypatch.setattr(page.MLP, "step", lambda _, state, *rest: eendream.Prediction(state))
    with pytest.raises(InputError, match="step must return z"):
        eendream.train_een(lake, tmp_path, "mlp", Budget(steps=1))


def test_a_budget_serves_a_second_run(tmp_path):
    budget = Budget(steps=32)
    for name in "ab":
        eendream.train_agent(Dial, tmp_path / name, budget)
        assert (tmp_path / name / "weights.safetensors").exists()


def test_different_objects_do_not_pass_for_one(tmp_path):
    record("CartPole-v1", tmp_path, 5, lambda _: 0)
    with pytest.raises(InputError, match="other work"):
        record("CartPole-v1", tmp_path, 5, lambda _: 1)
    dial, short = Dial(), gym.make("CartPole-v1", max_episode_steps=5)
    with pytest.raises(InputError, match="must make a new"):
        score_agent("random", lambda: dial)
    assert not has_twin(find_source(short).recipe)
    assert has_twin(
        find_source(gym.wrappers.RecordEpisodeStatistics(gym.make("CartPole-v1"))).recipe
    )


def test_a_trained_off_policy_model_plays():
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=50).learn(20)
    assert (
        score_agent(model, "CartPole-v1", 2)["scores"]
        == score_agent(model.predict, "CartPole-v1", 2)["scores"]
    )


def test_a_stored_model_imports_nothing(page):
    code = f"import eendream; eendream.load_model({str(page.folder / 'runs/linear')!r})"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "Import the module that registers it" in done.stderr


class Jumper:
    """Derives from nothing. GO moves the block, pays and ends."""

    recipe = FORK

    def stored_start(self, indices):
        return {"frames": torch.tensor(MIDDLE).expand(len(indices), 2, -1, -1, -1)}

    def step(self, state, actions, latent):
        frame = torch.tensor(np.stack([MIDDLE, LEFT]))[actions, None]
        frames = torch.cat([state["frames"][:, 1:], frame], dim=1)
        return eendream.Prediction({"frames": frames}, 2.0 * actions, actions == 1)


def test_a_bare_model_serves_every_front(fork, tmp_path, monkeypatch):
    model, rng = Jumper(), np.random.default_rng(0)
    envs = gym.make_vec("EENDream-v0", 2, model=model)
    start, _ = envs.reset(seed=0)
    assert [x.tolist() for x in envs.step([0, 1])[1:3]] == [[0, 2], [False, True]]
    adapter = eendream.DreamVecEnv("EENDream-v0", 2, model=model)
    adapter.reset()
    assert adapter.step(np.array([0, 1]))[3][1]["episode"] == {"r": 2, "l": 1}
    assert eendream.Planner(model, 3).act(start, rng).tolist() == [1, 1]
    assert score_agent("planner", "EENDream-v0", 2, model=model)["mean"] == 2
    assert eendream.evaluate_rollout(model, fork, horizon=1)["end"]["f1"] == 1
    assert len(set(eendream.evaluate_psnr(model, fork, k=2, latent="uniform")["psnr"]["een"])) == 1
    eendream.train_agent("EENDream-v0", tmp_path / "agent", Budget(steps=64), model=model)
    eendream.render(model, tmp_path / "a.png", agent=lambda _: 1)
    keys = iter([[], [pygame.Event(pygame.QUIT)]])
    monkeypatch.setattr(pygame.event, "get", lambda: next(keys))
    eendream.play(model, agent=tmp_path / "agent")
    assert next(keys, None) is None and (tmp_path / "a.png").exists()


def test_a_wrong_model_is_named():
    with pytest.raises(InputError, match="it has no recipe"):
        gym.make("EENDream-v0", model=torch.nn.Linear(1, 1))
    (model := Jumper()).stored_start = lambda _: {"frames": torch.zeros(1, 2, 1, 16, 16)}
    with pytest.raises(InputError, match=r"must be torch\.uint8"):
        gym.make("EENDream-v0", model=model).reset()


@pytest.mark.parametrize("name", ["breakout", "crane", "breakout-paper"])
def test_a_loaded_or_saved_model_dreams_as_its_name_does(name, tmp_path):
    def dreamed(model):
        env = gym.make("EENDream-v0", model=model)
        env.reset(seed=0)
        return [env.step(1)[0] for _ in range(3)]

    eendream.save_model(model := eendream.load_model(name), tmp_path)
    assert np.array_equal(dreamed(model), dreamed(name))
    assert np.array_equal(dreamed(tmp_path), dreamed(name))


class Dial(gym.Env):
    """It has no id, and spaces that we renumber. It pays its action."""

    observation_space = gym.spaces.Box(0, 255, (8, 8, 3), np.uint8)
    action_space = gym.spaces.Discrete(3, start=-1)
    closed = False

    def __init__(self, length=5):
        self.length = length

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.full((8, 8, 3), 50, np.uint8), {}

    def step(self, action):
        self.time += 1
        return (
            np.full((8, 8, 3), 50 + self.time, np.uint8),
            action,
            False,
            self.time == self.length,
            {},
        )

    def close(self):
        self.closed = True


def test_a_function_has_the_environments_own_spaces(tmp_path):
    def policy(observation):
        assert observation.shape == (8, 8, 3)
        return -1

    env = gym.wrappers.TransformReward(dial := Dial(), lambda reward: 10 * reward)
    data = record(env, tmp_path, 10, policy, explore=False)
    assert data.rows[1:6].tolist() == [(False, 0, -10, False)] * 5
    assert score_agent(policy, env, 2)["scores"] == [-50, -50]
    assert score_agent(policy, Dial, 1, env_kwargs={"length": 2})["scores"] == [-2]
    assert not dial.closed and not has_twin(data.recipe)


def test_a_policy_is_told_of_each_reset(tmp_path):
    class Opener:
        def reset(self):
            self.moves = iter([1, 0, 0, 0, 0])

        def __call__(self, observation):
            return next(self.moves)

    assert record(Dial, tmp_path, 20, Opener(), explore=False).rows["reward"].sum() == 4


@pytest.mark.parametrize("env", [Dial, Dial()], ids=["factory", "object"])
def test_an_agent_learns_in_a_users_environment(env, tmp_path):
    options = {"discount": 0.5, "learner_kwargs": {"n_steps": 128 if env is not Dial else 8}}
    eendream.train_agent(env, tmp_path, Budget(steps=4000), rate=3e-3, seed=SEED, **options)
    assert score_agent(tmp_path, env, 10)["mean"] > 4


def test_only_what_an_id_makes_again_gets_a_twin(tmp_path, run):
    run(
        "collect",
        "Pendulum-v1",
        "--env-kwargs",
        '{"g": 1.62}',
        "--steps",
        5,
        "--out",
        tmp_path / "a",
    )
    moon = gym.make("Pendulum-v1", g=1.62)
    recipe = record(moon, tmp_path / "b", 5).recipe
    assert recipe == eendream.Episodes(tmp_path / "a").recipe
    assert make_twin(recipe).game.unwrapped.g == 1.62
    assert not has_twin(record(gym.wrappers.ClipReward(moon, -1, 0), tmp_path / "c", 5).recipe)


@pytest.mark.parametrize("kind, env_id", [(SAC, "Pendulum-v1"), (DQN, "CartPole-v1")])
def test_any_sb3_model_plays_as_it_would_itself(kind, env_id, tmp_path):
    normaliser = VecNormalize(make_vec_env(env_id))
    normaliser.obs_rms.mean += 0.1
    normaliser.obs_rms.var /= 50
    model = kind("MlpPolicy", normaliser, buffer_size=10, seed=0)
    data = record(gym.make(env_id), tmp_path, 30, model, explore=False)
    at = data.positions(None)
    wanted, _ = model.predict(normaliser.normalize_obs(data.frames(at)), deterministic=True)
    assert data.actions(at + 1) == pytest.approx(wanted, abs=1e-5)


def test_a_command_takes_a_function_by_its_module(tmp_path, run, monkeypatch):
    (tmp_path / "mine.py").write_text("def lean(seen): return int(seen[2] + seen[3] > 0)")
    monkeypatch.syspath_prepend(tmp_path)
    run("evaluate", "agent", "mine:lean", "CartPole-v1", "--episodes", 2, "--json", tmp_path / "a")
    assert json.loads((tmp_path / "a").read_text())["mean"] > 150


def test_each_special_measure_can_be_turned_off(fork, tmp_path, run, refusal):
    off = {"clock": False, "action_augmentation": 0, "noise_augmentation": 0}
    command = "train", "een", fork.folder, "--out", tmp_path, "--steps", 2, "--settings"
    assert "no setting 'clocks'" in refusal(*command, '{"clocks": false}')
    run(*command, json.dumps(off | SMALL))
    assert not [name for name in eendream.load_model(tmp_path).state_dict() if "clock" in name]
    env = gym.make("EENDream-v0", model=tmp_path)
    env.reset(seed=0)
    assert env.step(0)[0].shape == (2, 16, 16)


def test_every_main_call_imports_from_the_package():
    assert all(callable(getattr(eendream, name)) for name in eendream.__all__)


def test_the_manuals_python_page_runs(tmp_path, monkeypatch):
    text, names = (Path(__file__).parents[1] / "docs/python.md").read_text(), {}
    monkeypatch.chdir(tmp_path)
    for code in re.findall(r"```python\n(.*?)```", text, re.DOTALL):
        exec(code.replace("minutes=0.5", "steps=2"), names)
    assert names["env"].action_space.contains(names["action"])
