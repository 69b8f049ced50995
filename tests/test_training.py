import json
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toys import FORK, LEFT, MIDDLE, RIGHT, TINY_CONV, TINY_TILED, contents

from eendream import InputError, storage
from eendream.budget import Budget
from eendream.een import train
from eendream.een.train import train_een
from eendream.episodes import Episodes
from eendream.models import load_model
from eendream.shards import write_episodes
from eendream.unroll import follow


class CtrlC(Budget):
    at = 0

    def advance(self, steps=1):
        super().advance(steps)
        if self.steps_done == self.at:
            signal.raise_signal(signal.SIGINT)


def interrupt(data, out, preset, steps, at):
    budget = CtrlC(60, steps)
    budget.at = at
    with pytest.raises(KeyboardInterrupt):
        train_een(data, out, preset, budget, device="cpu")


@pytest.mark.parametrize("preset", [TINY_CONV, TINY_TILED], ids=["conv", "tiled"])
def test_a_run_stopped_in_each_stage_ends_exactly_as_an_unbroken_one(
    preset, fork, tmp_path, monkeypatch
):
    monkeypatch.setattr(train, "SELF_FEEDING_STEPS", 4)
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
    monkeypatch.setattr("eendream.een.conv.OUTCOME_WEIGHT", float("nan"))
    with pytest.raises(InputError, match="diverged"):
        train_een(fork, tmp_path, TINY_CONV, Budget(60, 20))
    assert (tmp_path / storage.WEIGHTS).read_bytes() == before


def test_training_writes_falling_curves(tiled):
    events = EventAccumulator(str(tiled / "tensorboard")).Reload()
    losses = [point.value for point in events.Scalars("train/gate")]
    assert losses[-1] < losses[0] / 2
    assert events.Scalars("faults/end")[-1].value == 0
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
