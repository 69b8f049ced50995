"""Recordings as people have them. The paper's data sets are stood in for by small files."""

import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image
from toys import contents

from eendream import InputError, shards
from eendream.episodes import Episodes
from eendream.recordings.convert import convert


def picture(number, size=(16, 32)):
    """Its red tells its number."""
    return np.full((*size, 3), (10 * number, 128, 64), np.uint8)


def shown(data):
    frames = data.frames(np.arange(len(data.rows)))
    return (frames[:, 0].mean((1, 2)) / 10).round().astype(int).tolist()


def write_video(path, count=12, size=(16, 32)):
    path.parent.mkdir(parents=True, exist_ok=True)
    imageio.mimwrite(path, [picture(number, size) for number in range(count)], path.suffix.lower())
    return path


def write_images(folder, count, name="{}.png", size=(16, 32)):
    folder.mkdir(parents=True)
    for number in range(count):
        Image.fromarray(picture(number, size)).save(folder / name.format(number))
    return folder


def taken(data):
    return data.rows["action"][~data.rows["first"]].tolist()


@pytest.mark.parametrize("name", ["a.mp4", "a.AVI", "-a b.gif"])
def test_a_video_keeps_each_frame_and_holds_out_its_tail(name, tmp_path, run):
    printed = run("convert", write_video(tmp_path / name, 20), "--out", tmp_path / "out")
    assert "19 steps in 1 episode, frames of shape (3, 16, 32), no actions" in printed
    data = Episodes(tmp_path / "out")
    assert shown(data) == list(range(20))
    assert [data.positions(x).tolist() for x in ("validation", "test")] == [[16], [18]]


def test_a_large_video_shrinks_in_proportion(tmp_path):
    data = convert(write_video(tmp_path / "a.mp4", 3, (144, 256)), tmp_path / "out", grey=True)
    assert data.recipe.frame_shape == (1, 63, 112)


def test_a_video_that_is_cut_or_a_playlist_is_refused(tmp_path):
    whole = write_video(tmp_path / "a.mp4").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "list.avi").write_text("ffconcat version 1.0\nfile a.mp4\n")
    for name in "cut.mp4", "list.avi":
        with pytest.raises(InputError, match=f"{name} is cut off, damaged"):
            convert(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_images_in_any_case_and_mode_among_stray_files(tmp_path):
    folder = write_images(tmp_path / "in", 9, "frame{}.png")
    Image.fromarray(picture(9)).convert("RGBA").save(folder / "Frame9.PNG")
    Image.fromarray(picture(10)).quantize().save(folder / "FRAME10.png")
    Image.fromarray(picture(11)).save(folder / "frame011.JPG")
    Image.fromarray(np.full((16, 32), 120 * 256, np.uint16)).save(folder / "frame12.png")
    Image.new("RGBA", (32, 16), (255, 255, 255, 130)).save(folder / "frame13.png")
    Image.new("RGB", (5, 5)).save(folder / "cover.png")
    for stray in "notes.txt", "Thumbs.db", "._frame3.png":
        (folder / stray).write_text("not a picture")
    assert shown(convert(folder, tmp_path / "out")) == list(range(14))


def test_a_damaged_image_is_named_and_can_be_mended(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "SHARD_BYTES", 4000)
    path = write_images(tmp_path / "in", 9, "{}.bmp") / "7.bmp"
    whole = path.read_bytes()
    path.write_bytes(whole[:200])
    with pytest.raises(InputError, match=r"7\.bmp is cut off"):
        convert(path.parent, tmp_path / "out")
    path.write_bytes(whole)
    assert shown(convert(path.parent, tmp_path / "out")) == list(range(9))


def test_a_stopped_conversion_resumes_and_takes_no_other_input(tmp_path, monkeypatch):
    def stopping(pixels, shape):
        if pixels[0, 0, 0] == 50:
            raise KeyboardInterrupt
        return pixels.transpose(2, 0, 1)

    folder, out = write_images(tmp_path / "in", 9), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("eendream.recordings.plan.to_frame", stopping)
        convert(folder, out)
    assert shown(Episodes(out)) == list(range(5))
    assert shown(convert(folder, out)) == list(range(9))
    before = contents(out)
    with pytest.raises(InputError, match="other work"):
        convert(write_images(tmp_path / "other", 4), out)
    assert contents(out) == before


TABLE = "frame,action,reward\n0,2,0\n1,0,0.5\n2,1,0\n"


def with_table(folder, text, **framing):
    (folder / "steps.csv").write_bytes(text.encode())
    return convert(write_images(folder / "in", 4), folder / "out", folder / "steps.csv", **framing)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text + "3,0,0\n",
        lambda text: "\ufeff" + text.upper().replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "sep=,\n" + text.replace("\n", ",\n").replace("reward,", "reward,notes"),
        lambda text: text.replace(",", " , ").replace("\n", "\n\n,,\n"),
        lambda text: "# a note\n" + text.replace("action", '"action"').replace(",2,", ',"2.0",'),
    ],
)
def test_a_table_however_it_was_saved(saved, tmp_path):
    data = with_table(tmp_path, saved(TABLE))
    assert (taken(data), data.rows["reward"].tolist()) == ([2, 0, 1], [0, 0, 0.5, 0])


@pytest.mark.parametrize(
    "text, names, actions",
    [
        ("1\n0\n1\n", ("ACTION0", "ACTION1"), [1, 0, 1]),
        ("action\n-1\n1\n0\n", ("+0", "-1", "+1"), [1, 2, 0]),
        ("action\nleft\nNoop\nLEFT\n", ("NOOP", "LEFT"), [1, 0, 1]),
        ("up\ndown\nup\n", ("DOWN", "UP"), [1, 0, 1]),
        (
            "time,steer,gas\n0.1,-0.5,1\n0.2,0,1\n0.3,0.5,0\n",
            ("STEER", "GAS"),
            [[-0.5, 1], [0, 1], [0.5, 0]],
        ),
    ],
)
def test_the_kinds_of_actions(text, names, actions, tmp_path):
    data = with_table(tmp_path, text)
    assert (data.recipe.actions, taken(data)) == (names, actions)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("action\n1\n0\n", "has 4 frames, but .* has 2 rows"),
        (TABLE.replace("1,0,", "1,,"), "line 3: a value is missing"),
        (TABLE.replace("0.5", "much"), "line 3: 'much' is not a number"),
        (TABLE.replace("0.5", "nan"), "not finite"),
        (TABLE.replace("0.5", "0,5"), "line 3: 4 values"),
        (TABLE.replace("\n1,", "\n7,"), "line 3: frame 7 is not the next"),
        ("button\nup\ndown\nup\n", "a header or an action"),
    ],
)
def test_a_fault_in_a_table_is_named(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        with_table(tmp_path, text)
    assert not (tmp_path / "out").exists()


def test_ends_part_a_recording_into_episodes(tmp_path):
    data = with_table(tmp_path, "action,reward,done\n1,0,false\n0,5,TRUE\n1,0,false\n0,0,false\n")
    assert (shown(data), np.flatnonzero(data.rows["first"]).tolist()) == ([0, 1, 1, 2, 3], [0, 3])
    assert data.rows[2].tolist() == (False, 0, 5, True)


def test_skipped_frames_keep_their_rewards(tmp_path):
    data = with_table(tmp_path, TABLE, every=2)
    assert (shown(data), taken(data), data.rows["reward"].tolist()) == ([0, 2], [2], [0, 0.5])


@pytest.mark.parametrize(
    "stored",
    [
        lambda x: x,
        lambda x: x / 255,
        lambda x: x[..., 0],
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


def lengths(data):
    return [len(data.positions(split)) for split in ("train", "validation", "test")]


def test_the_papers_atari_layout(tmp_path):
    for name, count in ("train/1", 5), ("train/2", 6), ("valid/1", 4), ("test/1", 3):
        (path := tmp_path / "in" / f"{name}.npz").parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, states=np.zeros((count, 84, 84), np.uint8), actions=np.arange(count))
    data = convert(tmp_path / "in", tmp_path / "out")
    assert (data.recipe.frame_shape, data.recipe.context, lengths(data)) == (
        (1, 84, 84),
        4,
        [9, 3, 2],
    )
    assert data.actions(data.positions("validation") + 1).tolist() == [0, 1, 2]


def test_the_papers_poke_layout(tmp_path):
    for name, count in ("train/run_1", 5), ("train/run_2", 4), ("test/run_3", 3):
        folder = write_images(tmp_path / "in" / name, count, "img_{:04}.jpg", (256, 256))
        np.save(folder / "actions.npy", np.arange(5 * count - 5).reshape(-1, 5) / 2)
    data = convert(tmp_path / "in", tmp_path / "out")
    assert (data.recipe.frame_shape, data.recipe.context, lengths(data)) == (
        (3, 240, 240),
        1,
        [4, 3, 2],
    )
    assert data.actions(data.positions("test") + 1)[1].tolist() == [2.5, 3, 3.5, 4, 4.5]


def test_the_papers_flappy_bird_layout(tmp_path, run):
    for episode in "1", "2":
        write_images(tmp_path / "in" / episode, 10, size=(512, 288))
    run(
        "convert",
        tmp_path / "in",
        "--out",
        tmp_path / "out",
        "--every",
        4,
        "--frame-size",
        "72x128",
    )
    data = Episodes(tmp_path / "out")
    assert (data.recipe.frame_shape, shown(data)) == ((3, 128, 72), [0, 4, 8] * 2)


def test_the_papers_torcs_layout(tmp_path):
    (tmp_path / "in" / "labels").mkdir(parents=True)
    for number in 10, 2:
        write_video(tmp_path / "in" / "videos" / f"trace_{number}.avi", 3)
        (tmp_path / "in" / "labels" / f"trace_{number}.csv").write_text(
            "steer,brake\n" + f"{number},0.5\n" * 3
        )
    data = convert(tmp_path / "in", tmp_path / "out")
    assert (data.recipe.frame_shape, shown(data)) == ((3, 72, 160), [0, 1, 2] * 2)
    assert taken(data) == [[2, 0.5]] * 2 + [[10, 0.5]] * 2
