import json
import resource
import shutil
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import FORK, LEFT, MIDDLE, RIGHT, TINY_CONV, TINY_TILED, CtrlC, contents

from eendream import InputError, storage
from eendream.budget import Budget
from eendream.een.train import train_een
from eendream.een.trainer import Trainer
from eendream.een.validation import report
from eendream.episodes import Episodes
from eendream.models import load_model
from eendream.models.rollouts import follow
from eendream.shards import write_episodes
from eendream.training.distributed import join_group
from eendream.training.run_folder import CHECKPOINT


def interrupt(data, out, preset, steps, at):
    budget = CtrlC(60, steps)
    budget.at = at
    with pytest.raises(KeyboardInterrupt):
        train_een(data, out, preset, budget, device="cpu")


TINY_GAN = replace(TINY_CONV, model=replace(TINY_CONV.model, method="gan"))


@pytest.mark.parametrize("preset", [TINY_CONV, TINY_GAN, TINY_TILED], ids=["conv", "gan", "tiled"])
def test_a_run_stopped_in_each_stage_ends_exactly_as_an_unbroken_one(
    preset, fork, tmp_path, monkeypatch
):
    monkeypatch.setattr("eendream.een.trainer.SCHEDULED_SAMPLING_STEPS", 4)
    train_een(fork, tmp_path / "whole", preset, Budget(60, 24), device="cpu")
    for at in (3, 18):
        interrupt(fork, tmp_path / "broken", preset, 24, at)
        assert load_model(tmp_path / "broken").start_count > 0
    train_een(fork, tmp_path / "broken", preset, Budget(60, 24), device="cpu")
    whole, broken = (
        storage.read_tensors(tmp_path / name / storage.WEIGHTS)[0] for name in ("whole", "broken")
    )
    assert [name for name in whole if not torch.equal(whole[name], broken[name])] == []


def test_a_finished_run_is_left_alone_until_its_budget_grows(fork, tmp_path):
    train_een(fork, tmp_path, TINY_CONV, Budget(60, 4))
    before = contents(tmp_path)
    train_een(fork, tmp_path, TINY_CONV, Budget(60, 4))
    with pytest.raises(InputError, match="made with seed 0 and not 1"):
        train_een(fork, tmp_path, TINY_CONV, Budget(60, 9), seed=1)
    assert contents(tmp_path) == before
    train_een(fork, tmp_path, TINY_CONV, budget := Budget(60, 9))
    assert budget.steps_done == 9


def test_divergence_keeps_the_last_good_model(fork, tmp_path, monkeypatch):
    interrupt(fork, tmp_path, TINY_CONV, 20, 2)
    before = (tmp_path / storage.WEIGHTS).read_bytes()
    monkeypatch.setattr("eendream.een.conv.model.OUTCOME_WEIGHT", float("nan"))
    with pytest.raises(InputError, match="diverged"):
        train_een(fork, tmp_path, TINY_CONV, Budget(60, 20))
    assert (tmp_path / storage.WEIGHTS).read_bytes() == before


def test_weights_that_are_not_finite_replace_no_file(tmp_path):
    storage.write_tensors(path := tmp_path / "weights", {"x": torch.ones(2)})
    with pytest.raises(InputError, match="diverged"):
        storage.write_tensors(path, {"x": torch.tensor([1, torch.nan])})
    assert storage.read_tensors(path)[0]["x"].tolist() == [1, 1]


def test_a_full_disk_is_named_and_the_run_goes_on_later(fork, tmp_path):
    interrupt(fork, tmp_path, TINY_CONV, 20, 2)
    before = contents(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
    try:
        with pytest.raises(InputError, match=r"Cannot write .*weights\.safetensors"):
            train_een(fork, tmp_path, TINY_CONV, Budget(60, 20))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert before.items() <= contents(tmp_path).items()
    train_een(fork, tmp_path, TINY_CONV, budget := Budget(60, 20))
    assert budget.steps_done == 20


def test_two_processes_match_one_and_resume(fork, tmp_path):
    script = Path(__file__).with_name("torchrun_job.py")
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    command += ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
    subprocess.run([*command, script, fork.folder, tmp_path / "two"], check=True, timeout=300)
    train_een(fork, tmp_path / "one", TINY_TILED, Budget(60, 12), device="cpu")
    (one, _), (two, notes) = (
        storage.read_tensors(tmp_path / x / CHECKPOINT) for x in ("one", "two")
    )
    assert notes["steps"] == 12
    assert one["module/model.predictor.gate.near.weight"].abs().max() > 0.01
    assert [x for x in one if not torch.allclose(one[x], two[x], rtol=0.02, atol=1e-4)] == []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_training_writes_falling_curves(tiled):
    events = EventAccumulator(str(tiled / "tensorboard")).Reload()
    losses = [point.value for point in events.Scalars("train/gate")]
    assert losses[-1] < losses[0] / 2
    assert events.Scalars("errors/end")[-1].value == 0
    assert events.Scalars("validation/deterministic")


def test_a_budget_ends_at_its_minutes_or_its_steps():
    assert replace(Budget(2), seconds_done=30).fraction == 0.25
    assert replace(Budget(2), seconds_done=120).spent
    assert replace(Budget(2, steps=10), steps_done=5, seconds_done=1).fraction == 0.5
    assert replace(Budget(2, steps=10), steps_done=5, seconds_done=120).spent


def test_the_command_trains_the_papers_variants(fork, tmp_path, run):
    options = "--preset paper --predicted 1 --features 4 --loss l1 --joint --batch 8 --steps 4"
    run("train", "een", fork.folder, "--out", tmp_path, *options.split())
    model = load_model(tmp_path)
    assert (model.frozen, model.config.loss, model.predicted) == (None, "l1", 1)
    assert model.latents.abs().max() > 0
    assert json.loads((tmp_path / "config.json").read_text())["command"].endswith(options)


def test_a_run_starts_from_a_model_that_knew_other_rewards(tiled, tmp_path):
    with write_episodes(tmp_path / "data", FORK, {}) as writer:
        for reward in [0.0, 3.0, -1.0] * 4:
            writer.begin(MIDDLE)
            writer.add(1, RIGHT if reward else LEFT, reward, True)
    data = Episodes(tmp_path / "data")
    train_een(data, tmp_path / "new", TINY_TILED, Budget(60, 1), start_from=tiled)
    model = load_model(tmp_path / "new")
    assert model.outcome.values.tolist() == [-1, 0, 3]
    step = next(follow(model, data, data.starts[:2], 1, "encoded", np.random.default_rng(0)))
    assert step.rewards.tolist() == [0, 3] and step.terminated.all()
    with pytest.raises(InputError, match="other settings"):
        train_een(data, tmp_path / "conv", TINY_CONV, Budget(60, 1), start_from=tiled)


def test_a_late_stop_adds_no_rival_to_the_last_weights(fork, tmp_path, monkeypatch):
    errors = iter([{"end": 0.0}, {"end": 1.0}])
    monkeypatch.setattr("eendream.een.trainer.validation_errors", lambda *_: next(errors))
    interrupt(fork, tmp_path, TINY_TILED, 10, 9)
    train_een(fork, tmp_path, TINY_TILED, Budget(steps=10))
    assert storage.read_tensors(tmp_path / storage.WEIGHTS)[1]["steps"] == 10


@pytest.mark.parametrize("last_error, kept", [(0.1, 10), (0.5, 9)])
def test_only_a_clear_lead_keeps_earlier_weights(last_error, kept, fork, tmp_path, monkeypatch):
    errors, start = iter([{"end": 0.0}] * 9 + [{"end": last_error}]), Trainer.__init__

    def validating_often(trainer, *arguments):
        start(trainer, *arguments)
        trainer.validations = 10

    monkeypatch.setattr(Trainer, "__init__", validating_often)
    monkeypatch.setattr("eendream.een.trainer.validation_errors", lambda *_: next(errors))
    train_een(fork, tmp_path, TINY_TILED, Budget(steps=10))
    assert storage.read_tensors(tmp_path / storage.WEIGHTS)[1]["steps"] == kept


def test_training_ends_with_an_honest_report(tiled, fork, tmp_path, run):
    printed = run("train", "een", fork.folder, "--out", tmp_path, "--steps", 1, "--batch", 4)
    assert "copying the last frame gets" in printed and "not yet usable" in printed
    assert "holds 1 of your frames" in printed
    assert "not yet usable" not in report(load_model(tiled), fork, 256)


def test_no_stored_file_holds_an_absolute_path(tmp_path, run):
    agent = shutil.copytree(storage.find("crane-reach", "agent"), tmp_path / "my agent")
    data, model = tmp_path / "data", tmp_path / "model"
    for steps in 40, 60:
        run("collect", "crane-reach", "--agent", agent, "--steps", steps, "--out", data)
    run("train", "een", data, f"--out={model}", "--steps", 1, "--batch", 2)
    assert not [x for x, held in contents(tmp_path).items() if tmp_path.name.encode() in held]


def test_a_users_folder_comes_before_a_shipped_name(tiled, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(tiled, tmp_path / "pusht").parent)
    assert gym.make("EENDream-v0", model="pusht").unwrapped.recipe == FORK
    assert gym.make("EENDream-PushT-v0").unwrapped.recipe.source == "PushT"


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "a")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(InputError, match="a GPU of its own"):
        join_group(torch.device("cuda")).__enter__()


def test_training_goes_on_from_a_model_with_other_settings_than_the_default(fork, tmp_path):
    old = Path(__file__).parent / "stored" / "format-2" / "tiled"
    train_een(fork, tmp_path, budget=Budget(steps=2), start_from=old)
    assert load_model(tmp_path).config == load_model(old).config
    assert load_model(tmp_path).start_lives.all()
