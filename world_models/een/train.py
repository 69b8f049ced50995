"""Setting up an EEN's training in a folder, or going on with the one that is there."""

import math
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from eendream import storage
from eendream.budget import Budget
from eendream.devices import pick_device
from eendream.een.base import EEN
from eendream.een.heads import reward_values
from eendream.een.presets import Preset, preset_for
from eendream.een.run import Run
from eendream.een.validation import report
from eendream.episodes import Episodes, spread
from eendream.errors import InputError, require_seed
from eendream.models import build_model, load_model
from eendream.replay import on_device, real_truth
from eendream.team import join_team

SAMPLE_VALUES = 2**21  # in the frames that a new model gets to see first


def train_een(
    data: Episodes,
    out: str | Path,
    preset: Preset | None = None,
    budget: Budget | None = None,
    *,
    start_from: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> None:
    """Train into `out`, or go on from the checkpoint there. Under `torchrun`, all share it.

    It ends by printing how good the stored model is.
    """
    require_seed(seed)
    out, preset = Path(out), preset or preset_for(data)
    budget = budget or Budget(preset.minutes)
    settings = {"preset": asdict(preset), "seed": seed, "data": data.describe()}
    settings["start_from"] = storage.digest(start_from, "model")
    positions = data.positions("train")
    config = {
        "model": asdict(preset.model),
        "recipe": asdict(data.recipe),
        "rewards": reward_values(data.rows["reward"][positions + 1]),
        "command": command,
        "settings": settings,
    }
    count = np.clip(SAMPLE_VALUES // math.prod(data.recipe.frame_shape), 63, 65_535)
    with join_team(pick_device(device)) as team:
        model = build_model(config, seed).to(team.device)
        sample = real_truth(model, data, spread(data.positions("train", model.predicted), count))
        model.prepare(sample)
        model.training_spans = on_device(model, data.training_spans())
        if start_from is not None:
            _inherit(model, start_from)
        model.meet(sample)
        run = Run(model, data, out, preset, budget, team, seed, grown=start_from is not None)
        with storage.claim(out, "model", settings) if team.leads else nullcontext():
            run.restore()
            if not budget.spent:
                if team.leads:
                    storage.write_config(out, "model", config)
                run.train()
        if team.leads:
            print(report(load_model(out, team.device, fast=False), data, run.samples))


def _inherit(model: EEN, name: str | Path) -> None:
    """Take over a trained model's weights. Its data may have had other reward values."""
    old = load_model(name, model.latents.device, fast=False)
    if not isinstance(old, EEN):
        raise InputError(f"Model {name} is no EEN.")
    old.recipe.require_same(model.recipe, f"Model {name}", "this data")
    old.outcome.adopt(model.outcome.values)
    shapes = [{key: x.shape for key, x in each.state_dict().items()} for each in (old, model)]
    if shapes[0] != shapes[1]:
        raise InputError(f"Model {name} has other settings than this preset: {old.config}.")
    model.load_state_dict(old.state_dict())
    model.training_spans = torch.cat([model.training_spans, old.training_spans]).unique(dim=0)
