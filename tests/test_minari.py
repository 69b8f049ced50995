import json
from dataclasses import asdict

import gymnasium as gym
import h5py
import minari
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from minari.data_collector import EpisodeBuffer

from eendream import InputError
from eendream.envs.make import find_source, make_twin
from eendream.episodes import Episodes
from eendream.recipe import Recipe
from eendream.recordings.convert import convert
from eendream.recordings.minari import export_minari
from eendream.shards import write_episodes

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Minari asks for authors


@settings(derandomize=True, deadline=None, max_examples=15)
@given(
    st.sampled_from([(1, 40, 36), (3, 33, 40), (3, 2, 1), (5,)]),
    st.sampled_from([None, ((-1.0, 1.0), (0.0, 9.0))]),
    st.lists(st.integers(1, 6), min_size=1, max_size=5),
)
def test_a_round_trip_loses_nothing(tmp_path_factory, shape, bounds, lengths):
    folder, rng = tmp_path_factory.mktemp("trip"), np.random.default_rng(0)
    recipe = Recipe("noise", "none", shape, 1 if len(shape) == 1 else 3, ("A", "B"), bounds=bounds)
    with write_episodes(folder / "old", recipe, {}) as writer:
        for length in lengths:
            writer.begin(2 + 250 * rng.random(shape))
            for left in reversed(range(length)):
                ended = left == 0 and rng.random() < 0.5
                writer.add(
                    recipe.random_actions(rng), 2 + 250 * rng.random(shape), rng.normal(), ended
                )
    old = Episodes(folder / "old")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MINARI_DATASETS_PATH", str(folder))
        patch.setattr("eendream.recordings.minari.CHUNK_BYTES", 3000)
        export_minari(old, "mine/noise-v0")
        theirs = minari.load_dataset("mine/noise-v0")
        assert [len(episode) for episode in theirs] == lengths
        assert all(theirs.observation_space.contains(x) for x in theirs[0].observations)
        new = convert("mine/noise-v0", folder / "new")
    numbers = np.arange(len(old.rows))
    assert new.recipe == old.recipe and np.array_equal(new.rows, old.rows)
    assert np.array_equal(new.frames(numbers), old.frames(numbers))
    assert (new.starts.tolist(), new.splits.tolist()) == (old.starts.tolist(), old.splits.tolist())


@pytest.fixture
def cart_pole(tmp_path, monkeypatch):
    """A data set that Minari itself wrote."""
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    vectors = np.arange(12, dtype=np.float32).reshape(3, 4) / 100
    episode = EpisodeBuffer(
        None, None, None, vectors, [1, 0], [1.0, 2.0], [False, True], [False] * 2, {}
    )
    minari.create_dataset_from_buffers("pole-v0", [episode] * 2, env=gym.make("CartPole-v1"))
    return tmp_path / "pole-v0"


def test_a_data_set_of_an_environment_fits_that_environment(cart_pole, tmp_path):
    data = convert(cart_pole, tmp_path / "out")
    assert data.recipe == find_source("CartPole-v1").recipe
    assert data.rows[3:].tolist() == [
        (True, 0, 0, False),
        (False, 1, 1, False),
        (False, 0, 2, True),
    ]


def test_a_data_set_cannot_make_an_environment(cart_pole, tmp_path):
    path = cart_pole / "data" / "metadata.json"
    metadata = json.loads(path.read_text())
    del metadata["action_space"]
    path.write_text(json.dumps(metadata))
    with pytest.raises(InputError, match="does not state its spaces"):
        convert(cart_pole, tmp_path / "out")


@pytest.mark.parametrize(
    "change, cause",
    [
        (
            lambda file: file.__setitem__("x", h5py.ExternalLink("other.hdf5", "/")),
            "points elsewhere",
        ),
        (
            lambda file: file.create_dataset("x", (4,), "u1", external="mine.txt"),
            "points elsewhere",
        ),
        (lambda file: file.create_dataset("x", (10**12,), "u1", chunks=True), "bytes of 'x'"),
    ],
)
def test_a_data_set_stays_in_its_file_and_its_size(change, cause, cart_pole, tmp_path):
    with h5py.File(cart_pole / "data" / "main_data.hdf5", "a") as file:
        change(file)
    with pytest.raises(InputError, match=cause):
        convert(cart_pole, tmp_path / "out")


def one_episode(name, observations, actions, **where):
    flags = [False] * len(actions)
    episode = EpisodeBuffer(
        None, None, None, observations, actions, [0.0] * len(flags), flags, flags, {}
    )
    minari.create_dataset_from_buffers(name, [episode], **where)


def test_the_twin_has_the_data_sets_arguments(cart_pole, tmp_path):
    env = gym.make("Pendulum-v1", g=1.62)
    one_episode("moon-v0", np.zeros((3, 3), np.float32), np.zeros((2, 1), np.float32), env=env)
    assert make_twin(convert("moon-v0", tmp_path / "out").recipe).game.unwrapped.g == 1.62


def test_of_a_stack_the_newest_frame_is_kept_and_the_rest_is_named(cart_pole, tmp_path, capsys):
    stacks = 10 * (np.arange(5)[:, None] + np.arange(4))[..., None, None] + np.zeros((8, 8))
    space = {"pixels": gym.spaces.Box(0, 255, (4, 8, 8)), "goal": gym.spaces.Box(0, 1, (1,))}
    seen = {"pixels": stacks.astype(np.float32), "goal": np.zeros((5, 1), np.float32)}
    spaces = {"observation_space": gym.spaces.Dict(space), "action_space": gym.spaces.Discrete(2)}
    one_episode("stack-v0", seen, [0, 1, 0, 1], **spaces)
    frames = convert("stack-v0", tmp_path / "out").frames(np.arange(5))
    assert frames[:, :, 0, 0].tolist() == [[30], [40], [50], [60], [70]]
    assert "unread   observation 'goal'" in capsys.readouterr().out


def test_an_export_of_format_2_keeps_its_splits(cart_pole, tmp_path):
    path = cart_pole / "data" / "metadata.json"
    ours = {
        "recipe": asdict(find_source("CartPole-v1").recipe),
        "held_out": {"validation": [], "test": [0]},
    }
    path.write_text(json.dumps(json.loads(path.read_text()) | {"eendream": ours}))
    assert convert(cart_pole, tmp_path / "out").splits.tolist() == [2, 0]
