"""What is held out stays held out."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import TINY_VECTOR

from eendream.budget import Budget
from eendream.een.train import train_een
from eendream.episodes import Episodes
from eendream.recordings.convert import convert
from eendream.splits import LONG_EPISODE, Episode, choose_splits


def write_clips(folder, numbers, length=6):
    """Each frame is its clip's number and its own."""
    folder.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        frames = np.c_[np.full(length, number), np.arange(length)]
        np.savez(folder / f"clip{number}.npz", obs=frames, actions=np.arange(length) % 2)
    return folder


def frames_of(data, split):
    return {tuple(frame) for frame in data.frames(data.positions(split) + 1).tolist()}


@pytest.mark.parametrize("count, length", [(50, 6), (1, LONG_EPISODE)])
def test_an_added_recording_moves_no_other(count, length, tmp_path):
    before = convert(write_clips(tmp_path / "in", range(1, count + 1), length), tmp_path / "a")
    after = convert(write_clips(tmp_path / "in", [0], length), tmp_path / "b")
    warm_start = convert(write_clips(tmp_path / "in", [99], length), tmp_path / "b")
    for split in "train", "validation", "test":
        assert frames_of(before, split) == {x for x in frames_of(after, split) if x[0]}
        assert frames_of(after, split) == {x for x in frames_of(warm_start, split) if x[0] < 99}


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(20, 700), st.integers(0, 999), st.booleans()), min_size=2))
def test_no_split_is_empty_and_training_frames_stay_so(described):
    episodes = [Episode(None, *each) for each in described]
    before, after = choose_splits(episodes[:-1]), choose_splits(episodes)
    assert set(before) == set(after) == {0, 1, 2}
    if any(x.length >= LONG_EPISODE or x.checksum % 17 not in (1, 2) for x in episodes[:-1]):
        assert not after[: len(before)][before == 0].any()


@pytest.mark.parametrize(
    "train, test", [("training", "test"), ("Train_set", "Testing"), ("a", "test")]
)
def test_a_test_folder_is_never_trained_on(train, test, tmp_path):
    write_clips(tmp_path / "in" / train, range(9))
    write_clips(tmp_path / "in" / test, [20, 21])
    data = convert(tmp_path / "in", tmp_path / "out")
    assert {clip for clip, _ in frames_of(data, "test")} == {20, 21}
    assert {clip for clip, _ in frames_of(data, "train") | frames_of(data, "validation")} == {
        *range(9)
    }


@pytest.fixture
def crossed(tmp_path):
    """Two data sets. The second tests on what the first trains on."""
    for name, trained, tested in ("a", range(8), [8]), ("b", range(1, 9), [0]):
        write_clips(tmp_path / name / "train", trained)
        write_clips(tmp_path / name / "valid", [9])
        write_clips(tmp_path / name / "test", tested)
        convert(tmp_path / name, tmp_path / f"{name}-data")
    return tmp_path / "a-data", tmp_path / "b-data"


def test_a_copy_in_another_folder_is_held_out_too(crossed):
    assert {clip for clip, _ in frames_of(Episodes(*crossed), "train")} == {*range(1, 8)}


def test_a_score_on_training_frames_says_so(crossed, tmp_path, run):
    def printed(model, data):
        options = "--horizon", 2, "--plot", tmp_path / "a.png", "--overwrite"
        return run("evaluate", "rollout", tmp_path / model, data, *options)

    train_een(Episodes(crossed[0]), tmp_path / "old", TINY_VECTOR, Budget(steps=2))
    train_een(
        Episodes(crossed[1]),
        tmp_path / "new",
        TINY_VECTOR,
        Budget(steps=2),
        start_from=tmp_path / "old",
    )
    assert "Not held out" not in printed("old", crossed[0])
    for model in "old", "new":
        assert "has trained on 100% of these test frames" in printed(model, crossed[1])
