"""Files that earlier code stored, and what that code computed from them. Never make these anew."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import CUE, FORK, LEFT, MIDDLE, RIGHT, cue_picture

from eendream import Budget, preset_for, storage, train_een
from eendream.agents.agent import load_agent
from eendream.episodes import Episodes
from eendream.models import load_model
from eendream.models.rollouts import follow
from eendream.shards import write_episodes
from eendream.storage.migrations import FORMAT

STORED = Path(__file__).parent / "stored"
FOLDERS = [STORED / f"format-{x + 1}" for x in range(FORMAT)]
each_format = pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name)


def named(path):
    return "/".join(path.parts[-3:-1])


def expected(folder, name):
    return np.array(json.loads((folder / "expected.json").read_text())[name])


@each_format
def test_episodes_open_whole_and_take_more(folder, tmp_path):
    with write_episodes(
        shutil.copytree(folder / "episodes", tmp_path / "data"), FORK, {}
    ) as writer:
        writer.begin(MIDDLE)
        writer.add(1, RIGHT, 3.0, True)
    data = Episodes(tmp_path / "data")
    assert (data.step_count, len(data.starts)) == (9, 7)
    assert (data.frames(data.starts) == MIDDLE).all()
    ends = [RIGHT if reward else LEFT for reward in data.rows["reward"][data.stops - 1]]
    assert np.array_equal(data.frames(data.stops - 1), ends)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*/frames.npy")), ids=named)
def test_models_dream_the_frames_that_they_did(path):
    env, wanted = gym.make("EENDream-v0", model=path.parent), np.load(path)
    frames = []
    for seed in range(4):
        frames += [env.reset(seed=seed)[0], env.step(0)[0], env.step(1)[0]]
    assert np.abs(np.array(frames, float) - wanted).max() <= (
        1 if wanted.dtype == np.uint8 else 1e-4
    )
    assert np.ptp(wanted, axis=0).max() > 0.1


@pytest.mark.parametrize("path", sorted(STORED.glob("*/*/encoded.npy")), ids=named)
def test_models_encode_as_they_did(path):
    folder, name = path.parents[1], path.parent.name
    data = Episodes(folder / "episodes")
    step = next(follow(load_model(folder / name), data, data.positions(None), 1, "encoded", None))
    assert (
        np.abs(step.frames.numpy().astype(int) - np.load(folder / name / "encoded.npy")).max() <= 1
    )


def test_a_run_of_format_2_goes_on(tmp_path):
    data = Episodes(STORED / "format-2" / "vector-episodes")
    out = shutil.copytree(STORED / "format-2" / "vector", tmp_path / "run")
    before = load_model(out).embed.weight
    then = {"features": 8, "head_features": 8, "history": 1, "lags": 1, "horizon": 0, "members": 0}
    train_een(data, out, preset_for(data, **then, weight_prior=0), Budget(steps=61))
    assert storage.read_tensors(out / "checkpoint.safetensors")[1]["steps"] == 61
    assert torch.allclose(load_model(out).embed.weight, before, atol=0.01)


@pytest.mark.parametrize("path", sorted(STORED.glob("*/agent/config.json")), ids=named)
def test_agents_act_as_they_did(path):
    folder = path.parents[1]
    logits = load_agent(folder / "agent", CUE).logits(np.stack([cue_picture(0), cue_picture(1)]))
    assert logits == pytest.approx(expected(folder, "agent"), abs=0.002)
