"""Each mistake gets one message that names its cause, and nothing is lost."""

import json
import shutil

import gymnasium as gym
import pytest
from toys import FORK, contents

from eendream import InputError
from eendream.shards import write_episodes


@pytest.mark.parametrize("damage", ["missing", "cut", "empty"])
@pytest.mark.parametrize(
    "name",
    [
        "model/config.json",
        "model/weights.safetensors",
        "data/config.json",
        "data/frames-00000.npy",
        "data/steps-00000.npy",
    ],
)
def test_a_damaged_file_is_named(name, damage, tiled, fork, tmp_path, refusal):
    model = shutil.copytree(tiled, tmp_path / "model")
    data = shutil.copytree(fork.folder, tmp_path / "data")
    path = tmp_path / name
    path.write_bytes(path.read_bytes()[:-9] if damage == "cut" else b"")
    if damage == "missing":
        path.unlink()
    assert str(path) in refusal("evaluate", "psnr", model, data)


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda config: config["model"].update(width=64), "another shape"),
        (lambda config: config.update(format=99), "Upgrade eendream"),
    ],
)
def test_a_config_that_does_not_fit(change, cause, tiled, tmp_path):
    path = shutil.copytree(tiled, tmp_path / "model") / "config.json"
    change(config := json.loads(path.read_text()))
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match=cause):
        gym.make("EENDream-v0", model=path.parent)


@pytest.mark.parametrize(
    "env_id, options, cause",
    [
        ("EENDream-v0", {}, "which model"),
        ("EENDream-v0", {"model": "nowhere"}, "no model at 'nowhere'.*breakout, crane"),
        ("EENDream-Breakout-v0", {"model": "crane"}, "does not fit breakout"),
        ("CraneDream-v0", {"model": "breakout"}, "does not fit crane"),
        ("EENDream-Breakout-v0", {"latent": "best"}, "latent must be one of"),
        ("EENDream-Breakout-v0", {"latent": "encoded"}, "needs data"),
        ("EENDream-Breakout-v0", {"device": "abacus"}, "not available"),
    ],
)
def test_wrong_arguments_of_a_dream(env_id, options, cause):
    with pytest.raises(InputError, match=cause):
        gym.make(env_id, **options)


@pytest.mark.parametrize(
    "command, cause",
    [
        ("evaluate psnr breakout DATA", "frame_shape (1, 84, 84) against (1, 16, 16)"),
        ("evaluate rollout DATA DATA", "holds episodes files, not model files"),
        ("evaluate agent random Nothing-v0", "no environment 'Nothing-v0'"),
        ("train een nowhere --out out", "no episodes folder at nowhere"),
        ("train een DATA --out out --minutes -1", "minutes must be from"),
        ("train een DATA --out out --joint", "no setting 'joint'"),
        ("train crane DATA --out out", "try `train een`"),
        ("train loop breakout --out out --real-steps 10", "real-steps must be from"),
        ("train agent EENDream-v0 --out out", "Say which model"),
        ("train agent CraneDream-v0 --out out --start-from breakout-a2c", "does not fit"),
        ("evaluate agent planner Crane-Reach-v0 --model breakout", "does not fit"),
        ("collect pong", "no source 'pong'"),
        ("collect --steps 0", "steps must be from 1"),
        ("collect --agent nobody", "no agent at 'nobody'"),
        ("render breakout --out film.avi", "must end in"),
        ("render breakout --out a.gif --steps 99999", "steps must be from"),
        ("play crane --actions aax", "Unknown action in 'aax'"),
    ],
)
def test_a_wrong_command_writes_nothing(command, cause, fork, tmp_path, monkeypatch, refusal):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal(*(fork.folder if word == "DATA" else word for word in command.split()))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("holding", ["notes", "model", "data"])
@pytest.mark.parametrize(
    "command", ["collect --agent random", "train een DATA", "train agent EENDream-v0 --model crane"]
)
def test_a_folder_with_other_work_is_left_alone(command, holding, fork, tiled, tmp_path, refusal):
    (tmp_path / "notes.txt").write_text("mine")
    out = {"notes": tmp_path, "model": tiled, "data": fork.folder}[holding]
    before = contents(out)
    words = (fork.folder if word == "DATA" else word for word in command.split())
    assert str(out) in refusal(*words, "--out", out)
    assert contents(out) == before


def test_an_output_file_is_replaced_only_on_request(tiled, tmp_path, run, refusal):
    (path := tmp_path / "sheet.png").write_text("mine")
    assert "already exists" in refusal("render", tiled, "--out", path)
    assert path.read_text() == "mine"
    run("render", tiled, "--out", path, "--overwrite")
    assert path.read_bytes().startswith(b"\x89PNG")


def test_two_runs_cannot_share_a_folder(tmp_path):
    second = write_episodes(tmp_path, FORK, {})
    with write_episodes(tmp_path, FORK, {}), pytest.raises(InputError, match="Another run"):
        second.__enter__()
