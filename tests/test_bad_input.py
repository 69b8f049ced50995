"""Each mistake gets one message that names its cause, and nothing is lost."""

import json
import shutil
import sys

import gymnasium as gym
import pytest
from toys import FORK, contents

from eendream import InputError, storage
from eendream.recipe import RENDERED
from eendream.shards import write_episodes


@pytest.mark.parametrize("damage", ["missing", "cut", "empty", "flipped"])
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
    whole = path.read_bytes()
    flipped = whole[:-9] + bytes([whole[-9] ^ 0x81]) + whole[-8:]
    path.write_bytes({"cut": whole[:-9], "flipped": flipped}.get(damage, b""))
    if damage == "missing":
        path.unlink()
    assert str(path) in refusal("evaluate", "psnr", model, data)


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda config: config["model"].update(width=64), "another shape"),
        (lambda config: config["model"].update(width=4096, radius=32, depth=64), "of weights"),
        (lambda config: config["model"].update(depth=10**9), "config.json: depth must be"),
        (lambda config: config["recipe"].update(frame_shape=[1, 10**6, 10**6]), "side must be"),
        (lambda config: config.update(format=99), "Upgrade eendream"),
    ],
)
def test_a_config_that_does_not_fit(change, cause, tiled, tmp_path):
    path = shutil.copytree(tiled, tmp_path / "model") / "config.json"
    change(config := json.loads(path.read_text()))
    del config["checksum"]
    path.write_text(json.dumps(config))
    with pytest.raises(InputError, match=cause):
        gym.make("EENDream-v0", model=path.parent)


@pytest.mark.parametrize(
    "env_id, options, cause",
    [
        ("EENDream-v0", {}, "which model"),
        ("EENDream-v0", {"model": "nowhere"}, "no model at 'nowhere'.*breakout, .*crane"),
        ("EENDream-Breakout-v0", {"model": "crane"}, "does not fit EENReal-Breakout"),
        ("CraneDream-v0", {"model": "breakout"}, "does not fit Crane-v0"),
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
        ("train agent CraneDream-v0 --out out", "never gives a reward"),
        ("train een DATA --out out --device mps", "not available to eendream"),
        ("collect tennis", "no source 'tennis'"),
        ("collect Nothing-v0", "no environment 'Nothing-v0'"),
        ("collect breakout --grey", "are fixed"),
        ("collect CartPole-v1 --frame-size 9000x9", "side must be"),
        ("collect CartPole-v1 --agent scripted", "have scripted players"),
        ("train een DATA --out out --preset vector", "does not take frames"),
        ("label breakout DATA --out out", "is told the actions"),
        ("reproduce poke --minutes 0", "minutes must be from"),
        ("convert nothing.mp4 --out out", "no file"),
        ("export DATA no//id", "no Minari id"),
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


@pytest.mark.parametrize("name", ["frames-00000.npy", "config.json", ".partial-config.json"])
def test_a_strangers_folder_cannot_reach_outside_itself(name, fork, tmp_path):
    data = shutil.copytree(fork.folder, tmp_path / "data")
    (data / name).unlink(missing_ok=True)
    (data / name).symlink_to(fork.folder / name.removeprefix(".partial-"))
    with pytest.raises(InputError, match="link out of its folder"):
        write_episodes(data, FORK, {}).__enter__()


def test_a_strangers_model_cannot_import_a_module(tiled, tmp_path, monkeypatch, refusal):
    (tmp_path / "trap.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    monkeypatch.syspath_prepend(tmp_path)
    path = shutil.copytree(tiled, tmp_path / "model") / "config.json"
    config = json.loads(path.read_text())
    del config["checksum"]
    config["recipe"].update(source="trap:CartPole-v1", preprocessing=RENDERED)
    path.write_text(json.dumps(config))
    assert "no real twin" in refusal("render", path.parent, "--real", "--out", tmp_path / "a.png")
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["start_indices", "start_actions"])
def test_stored_indices_cannot_point_elsewhere(name, tiled, tmp_path):
    path = shutil.copytree(tiled, tmp_path / "model") / storage.WEIGHTS
    tensors, notes = storage.read_tensors(path)
    storage.write_tensors(path, tensors | {name: tensors[name] + 10**6}, notes)
    with pytest.raises(InputError, match="another shape"):
        gym.make("EENDream-v0", model=path.parent)


def test_a_missing_simulator_gets_its_install_command(tmp_path, monkeypatch, refusal):
    monkeypatch.setitem(sys.modules, "gym_pusht.envs", None)
    message = refusal("collect", "pusht", "--out", tmp_path / "out")
    assert "pip install --no-deps gym-pusht" in message
    assert not (tmp_path / "out").exists()


def test_two_runs_cannot_share_a_folder(tmp_path):
    second = write_episodes(tmp_path, FORK, {})
    with write_episodes(tmp_path, FORK, {}), pytest.raises(InputError, match="Another run"):
        second.__enter__()
