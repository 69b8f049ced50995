import json
import resource

import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image
from toys import LEFT, MIDDLE, contents

from eendream import InputError
from eendream.evaluation import metrics, pictures


def test_psnr_of_known_frames():
    black = np.zeros((1, 10, 10), np.uint8)
    speck = black.copy()
    speck[0, 0, 0] = 255
    frames = np.stack([black + 255, speck, black])
    assert metrics.psnr(frames, black) == pytest.approx([0, 20, metrics.PSNR_CAP])
    assert metrics.pooled_psnr(frames[1:], 0 * frames[1:]) == pytest.approx(23.0103)


def test_detection_of_known_events():
    figures = metrics.detection(np.array([1, 1, 0, 0, 0], bool), np.array([1, 0, 1, 1, 1], bool))
    assert figures == {"events": 4, "precision": 0.5, "recall": 0.25, "f1": 1 / 3}


def test_psnr_writes_its_curves_and_never_replaces_a_plot(tiled, fork, tmp_path, run):
    (tmp_path / "out.png").write_text("mine")
    run("evaluate", "psnr", tiled, fork.folder, "--k", 6, "--json", tmp_path / "out.json")
    figures = json.loads((tmp_path / "out.json").read_text())
    assert figures["k"] == [1, 2, 4, 6]
    jumps = fork.rows["action"][fork.positions("test") + 1].mean()
    copying = jumps * metrics.psnr(MIDDLE, LEFT) + (1 - jumps) * metrics.PSNR_CAP
    assert figures["psnr"]["copy_last"] == pytest.approx([copying] * 4)
    assert figures["psnr"]["een"][-1] > figures["psnr"]["deterministic"][-1]
    assert (tmp_path / "out.png").read_text() == "mine"
    assert Image.open(tmp_path / "out-2.png").width > 100


def test_rollout_reports_what_psnr_hides(tiled, fork, tmp_path, run):
    options = "--horizon", 1, "--latent", "encoded", "--json", tmp_path / "out.json"
    run("evaluate", "rollout", tiled, fork.folder, *options)
    figures = json.loads((tmp_path / "out.json").read_text())
    assert figures["horizon"] == [1]
    assert figures["changed_pixel_error"]["copy_last"] == [200]
    assert figures["changed_pixel_error"]["een"][0] < 10
    assert figures["reward"]["f1"] == figures["end"]["f1"] == 1
    assert figures["action_psnr"]["recorded"] > figures["action_psnr"]["other"] + 10


def test_a_gif_loops_and_moves(tmp_path, run):
    run("render", "breakout", "--out", tmp_path / "a.GIF", "--steps", 20)
    gif = Image.open(tmp_path / "a.GIF")
    assert gif.info["loop"] == 0 and gif.n_frames > 10


def test_an_mp4_has_every_step_unstretched(tmp_path, run):
    run("render", "crane", "--out", tmp_path / "a.mp4", "--steps", 5, "--scale", 1)
    frames = imageio.mimread(tmp_path / "a.mp4")
    assert [frame.shape for frame in frames] == [(48 + pictures.CAPTION_HEIGHT, 64, 3)] * 6


def test_a_sheet_shows_the_real_frames_above_the_dream(breakout_data, tmp_path, run):
    data, path = breakout_data, tmp_path / "a.png"
    run("render", "breakout", "--out", path, "--data", data.folder, "--scale", 1, "--steps", 3)
    top, left = pictures.CAPTION_HEIGHT, 3 * (84 + pictures.GAP)
    last = imageio.imread(path)[:, left:, 0]
    real, dream = last[top : top + 84], last[-84:]
    assert any(np.array_equal(real, frame[0]) for frame in data.frames(data.starts[2::17] + 3))
    assert np.abs(real.astype(int) - dream).mean() < 1


def test_the_real_twin_plays_beside_the_dream(tmp_path, run):
    run("render", "crane", "--real", "--out", tmp_path / "a.png", "--scale", 1, "--steps", 3)
    sheet, top = imageio.imread(tmp_path / "a.png").astype(int), pictures.CAPTION_HEIGHT
    real, dream = sheet[top : top + 48], sheet[-48:]
    assert 0 < np.abs(real - dream).mean() < 1.5 < np.abs(real[:, :64] - real[:, -64:]).mean()


@pytest.mark.parametrize(
    "predicted, true, f1",
    [
        ([0, 0, -1, 1], [0, 0, 1, -1], 0),
        ([0, 0, 1, 1], [0, 0, 1, 4], 0.5),
        ([-1, -1, -1, -1], [-1, -1, -1, 9], 0),
        ([2, 2, 2], [1, 1, 1], 0),
        (range(40), range(1, 41), None),
    ],
)
def test_a_reward_counts_only_with_its_value(predicted, true, f1):
    assert metrics.reward_scores(np.float32(predicted), np.float32(true))["f1"] == f1


def test_overwrite_replaces_the_usual_plot(tiled, fork, tmp_path, run, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for _ in range(2):
        run("evaluate", "rollout", tiled, fork.folder, "--horizon", 1, "--overwrite")
    assert [path.name for path in tmp_path.iterdir()] == ["rollout.png"]


def test_an_mp4_that_cannot_be_written_replaces_nothing(tmp_path):
    (path := tmp_path / "a.mp4").write_text("mine")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500, limits[1]))
    try:
        with pytest.raises(InputError, match="Cannot write"), pictures.film(path, 15) as append:
            append(np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == {path: b"mine"}
