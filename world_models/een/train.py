"""Setting up an EEN's training in a folder, or going on with the one that is there."""

import copy
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eendream.budget import Budget
from eendream.een.base import EEN
from eendream.een.heads import reward_values
from eendream.een.presets import Preset, preset_for
from eendream.een.trainer import Trainer
from eendream.een.validation import report
from eendream.episodes import Data, Episodes, evenly_spaced, open_data
from eendream.errors import InputError, require_seed
from eendream.models import load_model, open_model
from eendream.models.protocol import Encoded, require_frames
from eendream.models.rollouts import on_device, real_batch, real_state
from eendream.models.stored import ModelLike, build_model, model_digest, model_name
from eendream.training.devices import pick_device, seeded
from eendream.training.distributed import join_group

SAMPLE_VALUES = 2**21  # in the frames that a new model gets to see first


def train_een(
    data: Data,
    out: str | Path,
    preset: Preset | str | None = None,
    budget: Budget | None = None,
    *,
    start_from: ModelLike | None = None,
    follows: Path | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> None:
    """Train into `out`, or go on from the checkpoint there. Under `torchrun`, all share it.

    `follows` is a run on the first part of this data, whose replay priorities and rate go on.
    It ends by printing how good the stored model is.
    """
    require_seed(seed)
    data, out = open_data(data), Path(out).expanduser()
    preset = preset if isinstance(preset, Preset) else preset_for(data, preset)
    old = None if start_from is None else _trained(start_from, data)
    preset = preset if old is None else _continuing(preset, old, data)
    budget = budget or Budget(preset.minutes)
    settings = {"preset": asdict(preset), "seed": seed, "data": data.describe()}
    settings["start_from"] = model_digest(start_from)
    positions = data.positions("train")
    config: dict[str, Any] = {"model": asdict(preset.model), "recipe": asdict(data.recipe)}
    config |= {"rewards": reward_values(data.rows["reward"][positions + 1])}
    config |= {"command": command, "settings": settings}
    with join_group(pick_device(device)) as group:
        model = fit_statistics(build_model(config, seed).to(group.device), data)
        model.training_spans = on_device(model, data.training_spans())
        if start_from is not None and old is not None:
            _inherit(model, old.to(group.device), model_name(start_from))
        _check_outputs(model, data)
        trainer = Trainer(model, data, out, preset, budget, group, seed, start_from is not None)
        if follows is not None:
            trainer.follow(follows)
        trainer.train(config)
        if group.is_rank_0:
            print(report(load_model(out, group.device, fast=False), data, trainer.samples))


@torch.no_grad()
def fit_statistics(model: EEN, data: Episodes) -> EEN:
    count = np.clip(SAMPLE_VALUES // math.prod(data.recipe.frame_shape), 63, 65_535)
    model.init_statistics(data, evenly_spaced(data.positions("train", model.predicted), count))
    return model


@torch.no_grad()
def _check_outputs(model: EEN, data: Episodes) -> None:
    """A new backbone's slip should be named now, and not deep in its training."""
    positions = data.positions("train", model.predicted)[[0, -1]]
    state, truth = real_state(model, data, positions), real_batch(model, data, positions)
    with seeded(0):
        prediction = model.eval().step(state, truth.actions, Encoded(truth.frames))
        output = model.loss(state, truth, True)
    require_frames(model.train(), prediction.state, 2)
    rules = {
        "step must return z, (B, latent_size)": prediction.z.shape == (2, model.latent_size),
        "each of the losses must be a scalar": all(x.dim() == 0 for x in output.losses.values()),
        "the loss's frame must have the data's dtype": output.frame.dtype == truth.last.dtype,
    }
    if broken := [rule for rule, holds in rules.items() if not holds]:
        raise InputError(f"{type(model).__name__}: {broken[0]}.")


def _trained(start: ModelLike, data: Episodes) -> EEN:
    old = copy.deepcopy(open_model(start))
    if not isinstance(old, EEN):
        raise InputError(f"{model_name(start)} is no EEN.")
    old.recipe.require_same(data.recipe, model_name(start), "this data")
    return old


def _continuing(preset: Preset, old: EEN, data: Episodes) -> Preset:
    """A trained model keeps each of its settings that the preset leaves at the default."""
    if type(preset.model) is not type(old.config):
        return preset
    plain = replace(preset, model=old.configure(old.Config(), old.recipe, {}))
    usual = [vars(x.model) for x in (plain, old.fit_preset(plain, data, None, None))]
    chosen = {key: x for key, x in vars(preset.model).items() if all(x != y[key] for y in usual)}
    return replace(preset, model=replace(old.config, **chosen))


def _inherit(model: EEN, old: EEN, name: str) -> None:
    """Take over a trained model's weights. Its data may have had other reward values."""
    old.outcome.adopt(model.outcome.values)
    shapes = [{key: x.shape for key, x in each.state_dict().items()} for each in (old, model)]
    if shapes[0] != shapes[1]:
        raise InputError(f"{name} has other settings than this preset: {old.config}.")
    model.load_state_dict(old.state_dict())
    model.training_spans = torch.cat([model.training_spans, old.training_spans]).unique(dim=0)
