"""Agents that learn inside dreams."""

import json
import re
import shlex
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import SEED, TINY_TILED, CueEnv

from eendream import InputError, Recipe, storage
from eendream.agents import loop, train
from eendream.agents.agent import PolicyAgent, load_agent
from eendream.agents.evaluate import score_agent
from eendream.agents.network import inherit, new_policy, policy_for
from eendream.budget import Budget
from eendream.envs.sources import SOURCES
from eendream.episodes import Episodes


def test_the_loop_learns_from_counted_real_steps_across_a_stop(tmp_path, monkeypatch):
    taken, step, train_agent = [], CueEnv.step, loop.train_agent
    monkeypatch.setattr(CueEnv, "step", lambda env, action: taken.append(1) or step(env, action))
    budgets = iter([250, 8300, 50, 1, 50, 8300])  # in steps, so that a slow machine learns too
    monkeypatch.setattr(loop, "Budget", lambda _: Budget(60, next(budgets)))

    def stop_in_round_two(*arguments, start_from, **options):
        if start_from is not None:
            raise KeyboardInterrupt
        train_agent(*arguments, start_from=start_from, **options)

    def go():
        preset = replace(TINY_TILED, model=replace(TINY_TILED.model, tile=12))
        loop.train_loop(CueEnv, tmp_path, 1000, rounds=2, preset=preset, seed=SEED, device="cpu")

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "train_agent", stop_in_round_two)
        go()
    go()
    assert len(taken) == Episodes(tmp_path / "data").step_count == 1000
    assert score_agent(tmp_path, CueEnv, 100, 0)["mean"] > 0.9


@pytest.mark.parametrize("algorithm", ["a2c", "ppo"])
def test_training_in_a_dream_plots_both_returns(algorithm, run, tmp_path):
    options = ["--algorithm", algorithm, "--steps", 2600, "--out", tmp_path]
    run("train", "agent", "EENDream-Breakout-v0", *options)
    curves = json.loads((tmp_path / "returns.json").read_text())
    assert len(curves["steps"]) == len(curves["dream"]) == len(curves["real"]) > 1
    assert curves["steps"][-1] == storage.read_tensors(tmp_path / storage.WEIGHTS)[1]["steps"]
    assert (tmp_path / "returns.png").exists()


def test_both_trials_are_whole_games(monkeypatch, tmp_path):
    monkeypatch.setattr(train, "Callback", callback := Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        train.train_agent("EENDream-Breakout-v0", tmp_path, Budget(1))
    for env in map(callback.call_args.args[-1].get, ("dream", "real")):
        lives, ended = [env.reset(seed=0)[1]["lives"]], False
        while not (ended or len(lives) > 3000):
            _, _, ended, _, info = env.step(1)
            lives.append(info["lives"])
        assert sorted(set(lives)) == [0, 1, 2, 3, 4, 5]


def test_the_shipped_dream_trained_agent_plays_the_real_game():
    agent = load_agent("breakout-dream-trained", SOURCES["breakout"].recipe)
    assert score_agent(agent, gym.make("EENReal-Breakout-v0"), 3, 0)["mean"] >= 30.5


def test_the_tutorial_runs(run, tmp_path, monkeypatch):
    text = (Path(__file__).parents[1] / "docs/tutorial.md").read_text()
    monkeypatch.chdir(tmp_path)
    tiny = {r"--minutes \d+": "--minutes 0.02", "5_000": "1", r"--episodes \d+": "--episodes 1"}
    for usual, small in tiny.items():
        text = re.sub(usual, small, text)
    names = {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, names)
        for command in re.findall(r"^eendream (.*)", code, re.MULTILINE):
            run(*shlex.split(command))
    assert np.isfinite(names["score"]) and Path("agent.gif").exists()


def test_the_loop_sizes_its_batch_to_the_data_and_waits_for_a_reward(tmp_path, monkeypatch):
    batches = []
    monkeypatch.setattr(loop, "train_een", lambda _, __, x, *a, **k: batches.append(x.batch))
    monkeypatch.setattr(loop, "load_model", Mock())
    monkeypatch.setattr(loop, "fit_statistics", Mock())
    monkeypatch.setattr(loop, "train_agent", Mock(side_effect=loop.NoRewards("none")))
    with pytest.raises(loop.NoRewards):
        loop.train_loop("flappybird", tmp_path, 1000, rounds=2)
    assert batches == [12, 12]


def test_a_loop_of_steps_repeats_exactly_and_plots_both_returns(run, tmp_path):
    for name in "ab":
        options = "--real-steps", 1800, "--rounds", 2, "--steps", 18, "--out", tmp_path / name
        run("train", "loop", "InvertedPendulum-v5", *options)
    first, second = (storage.read_tensors(tmp_path / x / storage.WEIGHTS)[0] for x in "ab")
    assert all(torch.equal(first[name], second[name]) for name in first)
    curves = json.loads((tmp_path / "a/returns.json").read_text())
    assert curves["steps"] == [1200, 1800]
    assert min(curves["dream"]) > 0 < curves["real"][0] and curves["real"][1] is None
    assert "(real)" in run("info", tmp_path / "a")


def test_dreams_start_where_they_are_told(breakout_data):
    starts = breakout_data.positions("train")[[50, 90]]
    seen, _ = gym.make_vec("EENDream-Breakout-v0", 16, data=breakout_data, starts=starts).reset(
        seed=0
    )
    wanted = breakout_data.past(starts, 4).frames[:, :, 0]
    assert np.array_equal(np.unique(seen, axis=0), np.unique(wanted, axis=0))
    with pytest.raises(InputError, match="positions"):
        gym.make("EENDream-Breakout-v0", data=breakout_data, starts=breakout_data.stops - 1)


def test_an_heir_acts_alike_on_scales_of_its_own():
    recipe = Recipe("point", "none", (3,), 1, ("PUSH",), bounds=((-1, 1),))
    old, new = (new_policy(recipe, *policy_for(recipe), seed) for seed in (0, 1))
    seen = torch.randn(50, 3, generator=torch.Generator().manual_seed(0))
    old.features_extractor.fit(seen / 2)
    new.features_extractor.fit(3 * seen + 5)
    inherit(new, old.state_dict())
    assert new.features_extractor.mean.min() > 3
    logits = [PolicyAgent(recipe, x).logits(seen.numpy()) for x in (old, new)]
    assert logits[0] == pytest.approx(logits[1], abs=1e-5)


def test_a_round_inherits_the_hard_frames_and_the_count_of_updates(tmp_path):
    preset = replace(TINY_TILED, model=replace(TINY_TILED.model, tile=12), stream_length=4)
    loop.train_loop(CueEnv, tmp_path, 1000, steps=6, rounds=1, preset=preset, device="cpu")
    folders = tmp_path / "round-1/model", tmp_path / "next"
    options = {"start_from": folders[0], "follows": folders[0]}
    loop.train_een(tmp_path / "data", folders[1], preset, Budget(steps=1), **options)
    (old, _), (new, progress) = (storage.read_tensors(x / loop.CHECKPOINT) for x in folders)
    old, new = old["module/sampler.priority"], new["module/sampler.priority"]
    assert (old != new).sum() <= preset.batch < (old != 1).sum()
    assert progress["notes"]["earlier_steps"] == 6
