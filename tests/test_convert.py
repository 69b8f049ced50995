"""Recordings as people have them. The paper's data sets are stood in for by small files."""

import cv2
import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image
from samples import picture, shown, taken, write_images, write_video
from toys import contents

from eendream import InputError, shards
from eendream.episodes import Episodes
from eendream.recordings.convert import convert
from eendream.recordings.video import VIDEOS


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


@pytest.mark.parametrize("kind", ["mkv", "webm", "avi", "mov", "gif", "webp", "png", "tiff"])
def test_every_kind_of_film_is_read_whole_and_refused_when_cut(kind, tmp_path):
    noise = np.random.default_rng(0).integers(256, size=(20, 16, 32, 3), dtype=np.uint8)
    path, images = tmp_path / f"a.{kind}", [Image.fromarray(x) for x in noise]
    if f".{kind}" in VIDEOS:
        codec = "libvpx" if kind == "webm" else "libx264"
        imageio.mimwrite(path, list(noise), "ffmpeg", codec=codec)
    else:
        images[0].save(path, save_all=True, append_images=images[1:], duration=50)
    assert len(convert(path, tmp_path / "whole").rows) == 20
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(InputError, match="is cut off"):
        convert(path, tmp_path / "cut")


@pytest.mark.parametrize("kind", ["gif", "png", "webp"])
def test_equal_frames_that_a_writer_merged_come_back(kind, tmp_path):
    numbers = [0, 1, 1, 1, 2, 3, 3, 4, 5, 5]
    first, *rest = (Image.fromarray(picture(x)) for x in numbers)
    first.save(
        path := tmp_path / f"a.{kind}",
        save_all=True,
        append_images=rest,
        duration=1000 / 15,
        lossless=True,
    )
    assert shown(convert(path, tmp_path / "out")) == numbers


@pytest.mark.parametrize(
    "names, firsts",
    [
        ("9.9 12.033 12.1 12.25", [0]),
        ("1.1 1.2 1.9 1.10", [0]),
        ("ep1_f9 ep1_f10 ep2_f0 ep2_f1", [0, 2]),
    ],
)
def test_images_come_in_the_order_of_time(names, firsts, tmp_path):
    for number, name in enumerate(names.split()):
        Image.fromarray(picture(number)).save(tmp_path / f"{name}.png")
    data = convert(tmp_path, tmp_path / "out")
    assert (shown(data), np.flatnonzero(data.rows["first"]).tolist()) == ([0, 1, 2, 3], firsts)


@pytest.mark.parametrize(
    "name, cause", [("depth{}.png", "several series"), ("rgb{}.jpg", "same number")]
)
def test_two_series_of_images_are_not_mixed(name, cause, tmp_path):
    folder = write_images(tmp_path / "in", 3, "rgb{}.png")
    for number in range(3):
        Image.fromarray(picture(number)).save(folder / name.format(number))
    with pytest.raises(InputError, match=cause):
        convert(folder, tmp_path / "out")


@pytest.mark.parametrize(
    "kind, dtype, white, colours",
    [
        ("tiff", np.float32, 1, 1),
        ("tiff", np.int32, 255, 1),
        ("png", np.uint8, 1, 1),
        ("png", np.uint16, 4095, 1),
        ("png", np.uint16, 4095, 3),
    ],
)
def test_images_of_any_depth_are_scaled_or_refused(kind, dtype, white, colours, tmp_path):
    lit, told = np.eye(8)[..., None].repeat(colours, 2), {}
    for number in range(2):
        cv2.imwrite(tmp_path / f"{number}.{kind}", (white * lit).astype(dtype))
    if white == 4095:
        with pytest.raises(InputError, match=r"from 0 to 4095.*--pixel-range"):
            convert(tmp_path, tmp_path / "out")
        told = {"pixel_range": (0, 4095)}
    assert (
        convert(tmp_path, tmp_path / "out", **told).frames(np.arange(2)) == 255 * np.eye(8)
    ).all()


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
    assert shown(convert(input=path.parent, out=tmp_path / "out")) == list(range(9))
    before = contents(tmp_path / "out")
    path.write_bytes(whole[:100] + bytes(len(whole) - 100))
    with pytest.raises(InputError, match="other work"):
        convert(path.parent, tmp_path / "out")
    path.write_bytes(whole[:200])
    with pytest.raises(InputError, match="is cut off"):
        convert(path.parent, tmp_path / "out")
    assert contents(tmp_path / "out") == before


def test_a_stopped_conversion_resumes_and_takes_no_other_input(tmp_path, monkeypatch):
    def stopping(pixels, shape):
        if pixels[0, 0, 0] == 50:
            raise KeyboardInterrupt
        return pixels.transpose(2, 0, 1)

    folder, out = write_images(tmp_path / "in", 9), tmp_path / "out"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("eendream.recordings.plan.to_frame", stopping)
        convert(folder, out)
    with pytest.raises(InputError, match="is unfinished"):
        Episodes(out)
    assert shown(convert(folder, out)) == list(range(9))
    before = contents(out)
    with pytest.raises(InputError, match="other work"):
        convert(write_images(tmp_path / "other", 4), out)
    assert contents(out) == before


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
    for name, count in ("train/run_1", 5), ("train/run_2", 5), ("test/run_3", 3):
        folder = write_images(tmp_path / "in" / name, count, "img_{:04}.jpg", (256, 256))
        np.save(folder / "actions.npy", np.arange(5 * count - 5).reshape(-1, 5) / 2)
    data = convert(tmp_path / "in", tmp_path / "out")
    assert (data.recipe.frame_shape, data.recipe.context, lengths(data)) == (
        (3, 240, 240),
        1,
        [4, 4, 2],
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
