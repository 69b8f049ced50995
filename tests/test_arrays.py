"""Arrays in .npz files."""

import numpy as np
import pytest
from samples import picture, shown, taken

from eendream import InputError
from eendream.recordings.convert import convert


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x[..., 0],
        lambda x: np.where(x == 128, 1.0001, x / 255),
        lambda x: np.where(x == 128, 65_535, 257 * x.astype(np.uint16)),
        lambda x: np.concatenate([x[np.maximum(np.arange(6) - age, 0)] for age in (1, 0)], 3),
        lambda x: np.stack([x[np.maximum(np.arange(6) - age, 0)] for age in (2, 1, 0)], 1),
        lambda x: np.stack([x[np.maximum(np.arange(6) - age, 0), ..., 0] for age in (0, 1, 2)], 3),
        lambda x: np.moveaxis(x, 3, 1).astype(np.int64),
        lambda x: np.stack(
            [x[np.maximum(np.arange(6) - age, 0), ..., 0] for age in (3, 2, 1, 0)], 1
        ),
    ],
)
def test_arrays_in_any_layout(stored, tmp_path):
    np.savez(tmp_path / "a.npz", Frames=stored(np.stack([picture(x) for x in range(6)])))
    assert shown(convert(tmp_path / "a.npz", tmp_path / "out")) == list(range(6))


def test_arrays_of_vectors_and_of_pickles(tmp_path):
    vectors = np.arange(8.0).reshape(4, 2)
    np.savez(tmp_path / "a.npz", observations=vectors, actions=[0, 1, 0], dones=[0, 0, 1])
    data = convert(tmp_path / "a.npz", tmp_path / "out")
    assert np.array_equal(data.frames(np.arange(len(data.rows))), vectors)
    assert data.rows["terminated"].tolist() == [False, False, False, True]
    np.savez(tmp_path / "b.npz", frames=np.array([{}, {}]))
    with pytest.raises(InputError, match=r"b\.npz"):
        convert(tmp_path / "b.npz", tmp_path / "other")


def converted(folder, options=None, **arrays):
    np.savez(folder / "a.npz", **arrays)
    return convert(folder / "a.npz", folder / "out", **options or {})


def everything(data):
    return data.frames(np.arange(len(data.rows)))


def test_a_stack_with_an_early_reset_gives_its_newest_frames(tmp_path):
    ages = np.array([0, 1, 0, 1, 2, 3, 4])
    numbers = np.arange(7)[:, None] - np.minimum(ages[:, None], [3, 2, 1, 0])
    stacks = np.stack([picture(x)[..., 0] for x in range(7)])[numbers]
    data = converted(tmp_path, obs=stacks, episode_starts=ages == 0)
    assert (data.recipe.frame_shape, shown(data)) == ((1, 16, 32), list(range(7)))
    assert np.flatnonzero(data.rows["first"]).tolist() == [0, 2]


def test_bytes_of_0_and_1_are_black_and_white(tmp_path):
    masks = np.eye(16, dtype=np.uint8)[None].repeat(3, 0)
    assert np.array_equal(everything(converted(tmp_path, frames=masks))[:, 0], 255 * masks)


NOISE = np.random.default_rng(0).random((3, 40, 6), np.float32)


@pytest.mark.parametrize(
    "arrays, cause, told, shape",
    [
        ({"obs": NOISE}, "--layout: hw for pictures.* td", {"layout": "td"}, (6,)),
        (
            {"obs": NOISE.round().astype(np.uint8), "acts": np.zeros((3, 40))},
            "--layout: td",
            {"layout": "td"},
            (6,),
        ),
        ({"obs": NOISE.reshape(3, 4, 10, 6)}, "--layout: chw.* shw", {"layout": "shw"}, (1, 10, 6)),
        ({"frames": 2 * NOISE - 1}, "--pixel-range", {"pixel_range": (-1, 1)}, (1, 40, 6)),
        ({"frames": 5 * NOISE}, "--pixel-range", {"pixel_range": (0, 5)}, (1, 40, 6)),
    ],
)
def test_what_is_ambiguous_is_refused_until_it_is_told(arrays, cause, told, shape, tmp_path):
    with pytest.raises(InputError, match=cause):
        converted(tmp_path, **arrays)
    assert not (tmp_path / "out").exists()
    data = converted(tmp_path, told, **arrays)
    assert data.recipe.frame_shape == shape
    if "pixel_range" in told:
        assert np.abs(everything(data)[:, 0] - 255 * NOISE).max() < 0.51
    elif len(shape) == 1:
        assert np.array_equal(everything(data), arrays["obs"].reshape(-1, 6))
        assert np.flatnonzero(data.rows["first"]).tolist() == [0, 40, 80]


def test_other_spellings_are_read_and_other_arrays_named(tmp_path, capsys):
    data = converted(
        tmp_path,
        images=np.stack([picture(x) for x in range(3)]),
        states=np.ones((3, 2)),
        action_heater=[0.5, 1.0],
        action_valve=[0.0, 2.0],
        rews=[0, 4],
        infos=np.array([{}, {}]),
    )
    assert (taken(data), data.rows["reward"].tolist()) == ([[0.5, 0], [1, 2]], [0, 0, 4])
    assert "unread   array 'states', array 'infos'" in capsys.readouterr().out


def test_the_next_observations_end_each_episode(tmp_path):
    seen = np.array([[0.0], [1], [10], [20], [21]])
    data = converted(
        tmp_path,
        observations=seen,
        next_observations=seen + 1,
        actions=[0, 1, 2, 3, 4],
        terminals=[0, 1, 1, 0, 0],
    )
    assert everything(data).ravel().tolist() == [0, 1, 2, 10, 11, 20, 21, 22]
    assert (taken(data), np.flatnonzero(data.rows["terminated"]).tolist()) == (
        [0, 1, 2, 3, 4],
        [2, 4],
    )


def test_rlds_flags_tell_of_their_own_frames(tmp_path):
    flags = {"is_first": [1, 0, 0, 1, 0], "is_terminal": [0, 0, 1, 0, 1]}
    data = converted(tmp_path, obs=np.arange(5.0), **flags)
    assert everything(data).ravel().tolist() == [0, 1, 2, 3, 4]
    assert data.rows["terminated"].tolist() == flags["is_terminal"]


def test_a_table_beside_the_arrays_adds_to_them_but_replaces_none(tmp_path):
    (tmp_path / "a.csv").write_text("temperature\n20.5\n21\n22\n")
    with pytest.raises(InputError, match="both have actions"):
        converted(tmp_path, obs=np.arange(3.0), actions=[0, 1, 0])
    data = converted(tmp_path, obs=np.arange(3.0), rewards=[1, 2, 0])
    assert (taken(data), data.rows["reward"].tolist()) == ([[20.5], [21]], [0, 1, 2])


def test_an_edited_file_does_not_pass_for_the_converted_one(tmp_path):
    converted(tmp_path, obs=np.arange(9.0))
    with pytest.raises(InputError, match="frame 6 is not this input's"):
        converted(tmp_path, obs=np.arange(9.0) * (np.arange(9) != 5))
    assert everything(converted(tmp_path, obs=np.arange(9.0))).ravel().tolist() == list(range(9))
