"""A block that a hidden hand moves left, right, up or down."""

from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from toys import SEED

from eendream.budget import Budget
from eendream.een.presets import find_preset
from eendream.een.train import train_een
from eendream.episodes import Episodes
from eendream.recipe import NO_ACTIONS, Recipe
from eendream.shards import write_episodes
from eendream.tools.viewer.session import Session

MOVES = [(0, -2), (0, 2), (-2, 0), (2, 0)]
LABELLED = Recipe("block", "none", (1, 24, 24), 1, ("LEFT", "RIGHT", "UP", "DOWN"))


def picture(row, column):
    frame = np.zeros(LABELLED.frame_shape, np.uint8)
    frame[:, row : row + 5, column : column + 5] = 200
    return frame


def write(folder, recipe):
    rng = np.random.default_rng(0)
    with write_episodes(folder, recipe, {}) as writer:
        for place, action in zip(
            rng.integers(2, 18, (400, 2)), rng.integers(4, size=400), strict=True
        ):
            writer.begin(picture(*place))
            writer.add(action % len(recipe.actions), picture(*place + MOVES[action]), 0.0, False)
    return Episodes(folder)


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write(tmp_path_factory.mktemp("video"), replace(LABELLED, actions=NO_ACTIONS))


@pytest.fixture(scope="module")
def model(video, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    preset = find_preset(None, video.recipe, hidden=32)
    train_een(video, folder, preset, Budget(steps=500), seed=SEED, device="cpu")
    return folder


def move_of(env, action):
    env.reset(options={"observations": [picture(9, 9)]})
    shift = np.argwhere(env.step(action)[0][0] > 100).mean(0) - 11
    return MOVES[np.argmax(MOVES @ shift)]


def test_clustered_moves_are_the_hidden_actions(model):
    env = gym.make("EENDream-v0", model=model, latent="action", moves=4)
    assert {move_of(env, action) for action in range(env.action_space.n)} == set(MOVES)


def test_an_agent_can_pick_z_itself(model):
    moves = gym.make("EENDream-v0", model=model, latent="action", moves=4)
    free = gym.make("EENDream-v0", model=model, latent="action")
    assert free.action_space == gym.spaces.Box(-1, 1, (4,))
    moves.reset(seed=0)
    assert move_of(free, moves.step(2)[4]["z"]) == move_of(moves, 2)


def test_the_viewer_plays_moves(model):
    session = Session(model, latent="action", moves=4)
    before = session.observation
    assert not session.step(None) and session.step(3)
    assert np.abs(session.observation.astype(int) - before).max() > 100


def test_clusters_label_the_video(model, video, tmp_path, run):
    run("label", model, video.folder, "--moves", 4, "--out", tmp_path / "out")
    moves, true = (
        Episodes(tmp_path / "out").rows[1::2],
        write(tmp_path / "true", LABELLED).rows[1::2],
    )
    table = np.histogram2d(moves["action"], true["action"], 4)[0]
    assert table.max(0).sum() == table.max(1).sum() > 0.95 * len(true)


def test_a_few_labels_label_the_video(model, video, tmp_path, run):
    true, out = write(tmp_path / "true", LABELLED), tmp_path / "out"
    printed = run(
        "label", model, video.folder, "--examples", true.folder, "--labelled", 40, "--out", out
    )
    assert "100.0% right" in printed
    labelled = Episodes(out)
    assert labelled.recipe == LABELLED and np.array_equal(labelled.splits, video.splits)
    assert (labelled.rows == true.rows).mean() > 0.98
