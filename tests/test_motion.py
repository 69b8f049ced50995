"""Motion vectors, timers and whole games."""

from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from toys import FORK, SEED, TINY_TILED, block

from eendream import Budget, Episodes, InputError, load_model, preset_for, train_een, write_episodes
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.matching import matching_costs
from eendream.models.rollouts import UNKNOWN_TIME, observed_state, real_state

LIVES, WAIT = 3, 24  # a life outlasts the motion history


@pytest.mark.parametrize("down, across", [(0, 0), (2, -1), (-3, 3)])
def test_matching_finds_where_a_tile_came_from(down, across):
    last = torch.tensor(np.random.default_rng(0).integers(256, size=(1, 3, 12, 13), dtype=np.uint8))
    truth = last.roll((down, across), (2, 3))
    costs = matching_costs(
        Grid((3, 12, 13), 4), last, truth, 0 * last[0], torch.ones(1, 12).bool(), 3
    )[0, 5]
    assert (costs == 0).nonzero().tolist() == [[(3 - down) * 7 + 3 - across]]


def test_a_large_thing_that_moves_by_chance_stays_whole(tmp_path):
    rng, recipe = np.random.default_rng(0), replace(FORK, frame_shape=(1, 40, 40))
    sprite = rng.integers(80, 256, (7, 7)).repeat(2, 0).repeat(2, 1)

    def scene(row, column):
        return np.pad(sprite, ((row, 26 - row), (column, 26 - column)))[None].astype(np.uint8)

    moves = np.array([(0, 2), (0, -2), (2, 0), (-2, 0)])
    with write_episodes(tmp_path / "data", recipe, {}) as writer:
        for _ in range(1000):
            writer.begin(scene(*(place := rng.integers(6, 21, 2))))
            for _ in range(3):
                writer.add(0, scene(*(place := place + rng.choice(moves))), 0.0, False)
    train_een(tmp_path / "data", tmp_path / "model", TINY_TILED, Budget(steps=300), seed=SEED)
    envs = gym.make_vec("EENDream-v0", 200, model=tmp_path / "model")
    envs.reset(seed=0, options={"observations": [np.concatenate([scene(9, 7), scene(9, 9)])]})
    frames = envs.step(np.zeros(200, int))[0][:, -1:].astype(int)
    wrong = np.array([(abs(frames - scene(*9 + x)) > 60).sum((1, 2, 3)) for x in moves])
    assert np.mean(wrong.min(0) < 10) > 0.9  # of its 196 pixels
    assert np.bincount(wrong.argmin(0), minlength=4).min() > 10


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    """Nothing happens for a long time. Then the block moves on, which pays and costs a life."""
    folder = tmp_path_factory.mktemp("games")
    with write_episodes(folder / "data", FORK, {}) as writer:
        for life in list(range(LIVES)) * 12:
            writer.begin(block(4 * life))
            for _ in range(WAIT):
                writer.add(0, block(4 * life), 0.0, False)
            writer.add(0, block(4 * life + 4), 1.0, True)
    train_een(folder / "data", folder / "model", TINY_TILED, Budget(steps=500), seed=SEED)
    return Episodes(folder / "data"), folder / "model"


def test_the_data_tells_times_and_lives(games):
    data = games[0]
    assert data.timers(np.array([0, 7, WAIT + 1, WAIT + 2])).tolist() == [
        [0, 0],
        [7, 7],
        [WAIT + 1, 0],
        [0, 0],
    ]
    assert data.lives(data.starts + 3).tolist() == [3, 2, 1] * 12


def test_a_past_that_is_not_given_has_unknown_times(games):
    data, model = games[0], load_model(games[1])
    still, moved = np.concatenate([block(0)] * 2), np.concatenate([block(0), block(4)])
    assert real_state(model, data, np.array([20]))["timers"].tolist() == [[20, 20]]
    assert observed_state(model, [still])["timers"].tolist() == [[0, 0]]
    assert observed_state(model, [moved])["timers"].tolist() == [[UNKNOWN_TIME] * 2]


def test_a_whole_game_loses_each_life_on_time(games):
    envs = gym.make_vec(
        "EENDream-v0", 20, model=games[1], whole_game=True, autoreset_mode="Disabled"
    )
    stacks, info = envs.reset(seed=0)
    assert (stacks == block(0)).all() and (info["lives"] == LIVES).all()
    steps = [envs.step(np.zeros(20, int)) for _ in range(LIVES * (WAIT + 4))]
    lives, ends = np.array([x[4]["lives"] for x in steps]), np.array([x[2] for x in steps])
    assert np.array_equal(ends, lives == 0)
    for left in range(1, LIVES + 1):
        assert np.median((lives == left).sum(0)) == pytest.approx(WAIT + 1, abs=2)


def test_a_model_without_a_record_of_lives_says_so():
    with pytest.raises(InputError, match="no record of its games' lives"):
        gym.make(
            "EENDream-v0", model=Path(__file__).parent / "stored/format-2/tiled", whole_game=True
        )


def test_the_twin_plays_a_whole_game():
    env = gym.make("EENReal-Breakout-v0", whole_game=True)
    lives, ended = [env.reset(seed=0)[1]["lives"]], False
    while not ended:
        *_, ended, _, info = env.step(1)
        lives.append(info["lives"])
    assert sorted(set(lives)) == [0, 1, 2, 3, 4, 5] and lives.count(0) == 1
    assert gym.make("EENReal-Pong-v0", whole_game=True).reset(seed=0)[1]["lives"] == 1


def test_the_default_sizes_learn_in_mixed_precision_where_there_is_any(fork, tmp_path):
    train_een(fork, tmp_path, preset_for(fork, batch=16), Budget(steps=60), seed=SEED)
    envs = gym.make_vec("EENDream-v0", 20, model=tmp_path, latent="zero")
    envs.reset(seed=0)
    assert envs.step(np.arange(20) % 2)[2].tolist() == [False, True] * 10
