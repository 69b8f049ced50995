"""Files that earlier code stored, and what that code computed from them. Never make these anew."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from toys import CUE, FORK, LEFT, MIDDLE, RIGHT, cue_picture

from eendream.agents.agent import load_agent
from eendream.episodes import Episodes
from eendream.models import load_model
from eendream.shards import write_episodes
from eendream.unroll import follow

STORED = Path(__file__).parent / "stored"
pytestmark = pytest.mark.parametrize("folder", [STORED / f"format-{x + 1}" for x in range(2)])


def expected(folder, name):
    return np.array(json.loads((folder / "expected.json").read_text())[name])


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


@pytest.mark.parametrize("name", ["conv", "tiled"])
def test_models_predict_as_they_did(folder, name):
    data = Episodes(folder / "episodes")
    step = next(follow(load_model(folder / name), data, data.positions(None), 1, "encoded", None))
    assert step.frames.float().mean((1, 2, 3, 4)) == pytest.approx(expected(folder, name), abs=0.05)
    start, _ = gym.make("EENDream-v0", model=folder / name).reset(seed=0)
    assert (start == MIDDLE).all()


def test_agents_act_as_they_did(folder):
    logits = load_agent(folder / "agent", CUE).logits(np.stack([cue_picture(0), cue_picture(1)]))
    assert logits == pytest.approx(expected(folder, "agent"), abs=0.002)
