import json
import pickle
import signal
import subprocess
import sys
import time
import tracemalloc
from contextlib import suppress
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import FORK, MIDDLE

from eendream import InputError, shards
from eendream.agents.collect import Worker
from eendream.envs.sources import SOURCES
from eendream.episodes import Episodes
from eendream.recipe import Recipe
from eendream.shards import write_episodes

COUNTER = Recipe("counter", "none", (1, 1, 2), context=3, actions=("A", "B"))


def write_counter(folder, lengths):
    """Each frame shows its episode and its step."""
    with write_episodes(folder, COUNTER, {"lengths": lengths}) as writer:
        for episode, length in enumerate(lengths):
            writer.begin(np.array([episode, 0]))
            for step in range(1, length + 1):
                writer.add(step % 2, np.array([episode, step]), step / 2, step == length)
    return Episodes(folder)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(0, 9), max_size=8), st.integers(1, 4))
def test_windows_stay_in_their_episode_across_shards(tmp_path_factory, lengths, ahead):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "SHARD_BYTES", 14)
        data = write_counter(tmp_path_factory.mktemp("data"), [*lengths, 5])
    positions = data.positions(None, ahead)
    assert len(positions) == sum(max(length - ahead + 1, 0) for length in [*lengths, 5])
    episode, step = data.frames(positions)[:, 0, 0].astype(int).T[..., None]
    past, future = data.past(positions, 3), data.future(positions, ahead)
    for window, steps in (
        (past, (step + np.arange(-2, 1)).clip(0)),
        (future, step + 1 + np.r_[:ahead]),
    ):
        assert (window.frames[:, :, 0, 0, 0] == episode).all()
        assert (window.frames[:, :, 0, 0, 1] == steps).all()
        assert (window.actions == steps % 2).all()
        assert (window.rewards == steps / 2).all()


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.lists(st.integers(1, 30), max_size=3), st.integers(1, 4))
def test_a_format_2_tail_shares_no_frame_with_training(tmp_path_factory, lengths, ahead):
    folder = write_counter(tmp_path_factory.mktemp("data"), [*lengths, 100]).folder
    config = json.loads((folder / "config.json").read_text())
    del config["checksum"], config["complete"]
    (folder / "config.json").write_text(json.dumps(config | {"format": 2, "held_out": "tail"}))
    data = Episodes(folder)
    seen = []
    for split in "train", "validation", "test":
        positions = data.positions(split, ahead)
        windows = np.hstack([data.past(positions, 17).frames, data.future(positions, ahead).frames])
        seen.append(sorted({tuple(frame) for frame in windows.reshape(-1, 2).tolist()}))
    assert seen[0][-1] < seen[1][0] and seen[1][-1] < seen[2][0]
    assert len(seen[2]) == pytest.approx(len(data.rows) / 10, abs=1)
    assert data.step_count == sum(lengths) + 100


def test_several_folders_are_one_data_set_with_the_splits_of_each(tmp_path):
    one, other = (
        write_counter(tmp_path / "a", [2, 3, 4, 5]),
        write_counter(tmp_path / "b", [6, 7, 8]),
    )
    both = pickle.loads(pickle.dumps(Episodes(one.folder, other.folder)))
    for split in "train", "validation", "test":
        frames = [data.future(data.positions(split, 2), 2).frames for data in (one, other, both)]
        assert np.array_equal(np.concatenate(frames[:2]), frames[2])
    with pytest.raises(InputError, match="--seed of its own"):
        Episodes(one.folder, one.folder)


def test_splits_share_no_episode(fork):
    splits = [set(fork.episode_of(fork.positions(x))) for x in ("train", "validation", "test")]
    assert sum(map(len, splits)) == len(set.union(*splits)) == 200


def test_too_few_episodes_are_named_as_the_cause(tmp_path):
    with pytest.raises(InputError, match=r"no test episode .* among its 2 episodes"):
        write_counter(tmp_path, [3, 3]).positions("test")


def test_frames_stay_on_disk(tmp_path):
    tracemalloc.start()
    with write_episodes(tmp_path, FORK, {}) as writer:
        writer.begin(MIDDLE)
        for _ in range(100_000):
            writer.add(0, MIDDLE, 0.0, False)
    assert Episodes(tmp_path).step_count == 100_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000 * MIDDLE.size / 3


def test_a_killed_collection_keeps_its_shards_and_resumes(tmp_path, run):
    arguments = ["collect", "--agent", "random", "--out", str(tmp_path), "--steps"]
    script = "from eendream import shards; shards.SHARD_BYTES = 2**20\n"
    script += f"from eendream.tools.cli import main; main({[*arguments, '100000']})"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.DEVNULL) as process:
        while not (tmp_path / "steps-00002.npy").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGKILL)
    kept = Episodes(tmp_path)
    assert len(kept.parts[0].lengths) >= 2
    frames = kept.frames(np.arange(len(kept.rows)))
    run(*arguments, kept.step_count + 50)
    resumed = Episodes(tmp_path)
    assert resumed.step_count == kept.step_count + 50
    assert np.array_equal(resumed.frames(np.arange(len(frames))), frames)
    assert resumed.rows["first"][len(frames)]


def test_collected_breakout_has_misses_rewards_and_every_action(breakout_data):
    steps = breakout_data.rows[~breakout_data.rows["first"]]
    assert len(steps) == 5000
    assert np.bincount(steps["action"]).min() > 250
    assert steps["terminated"].sum() > 10 and steps["reward"].sum() > 50
    assert set(np.flatnonzero(breakout_data.rows["terminated"]) + 1) <= set(breakout_data.stops)


@pytest.mark.parametrize(
    "action, frame, cause",
    [
        (0, MIDDLE / 255, "from 0 to 255"),
        (0, MIDDLE > 0, "from 0 to 255"),
        (0, MIDDLE.astype(int) + 100, "from 0 to 255"),
        (0, MIDDLE[0, 0], "has shape"),
        (2, MIDDLE, "Wrong action"),
        (0.5, MIDDLE, "Wrong action"),
    ],
)
def test_the_writer_refuses_what_it_cannot_store(action, frame, cause, tmp_path):
    with write_episodes(str(tmp_path), FORK, {}) as writer:
        with pytest.raises(InputError, match="begin"):
            writer.add(0, MIDDLE, 0.0, False)
        writer.begin(MIDDLE)
        with pytest.raises(InputError, match=cause):
            writer.add(action, frame, 0.0, False)
        writer.add(1, MIDDLE.astype(float), 0.0, False)
    assert (Episodes(tmp_path).frames(np.arange(2)) == MIDDLE).all()


def test_a_file_managers_litter_is_no_other_work(tmp_path):
    for name in ".DS_Store", "Thumbs.db", ".gitkeep":
        (tmp_path / name).touch()
    assert write_counter(tmp_path, [3]).step_count == 3


def test_a_flipped_bit_in_the_config_changes_nothing_unnoticed(tmp_path):
    path = write_counter(tmp_path, [1, 2, 3]).folder / "config.json"
    whole, wanted = path.read_bytes(), vars(Episodes(tmp_path).parts[0])
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with suppress(InputError):
            found = vars(Episodes(tmp_path).parts[0])
            assert all(found[x] == wanted[x] for x in ("recipe", "held_out", "settings", "lengths"))


def test_some_episodes_begin_with_play_that_leaves_actions_out():
    worker = Worker(SOURCES["boxing"], True, np.random.default_rng(0))
    worker.env, kinds = Mock(reset=lambda seed: (worker.observation, {})), []
    for _ in range(2000):
        worker._begin()
        kinds.append(len(worker.held) if worker.held_steps else 0)
    assert np.bincount(kinds) / 2000 == pytest.approx([0.45, 0.35, 0, 0.2], abs=0.04)
