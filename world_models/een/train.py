"""Training an EEN: stage one with z = 0, then stage two with z encoded from the error."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.tensorboard import SummaryWriter

from eendream import checkpoint, storage
from eendream.budget import Budget
from eendream.devices import pick_device
from eendream.een.base import EEN
from eendream.een.keepsakes import store_latents, store_starts
from eendream.een.presets import Preset
from eendream.een.streams import Streams
from eendream.een.validation import dream_faults, validation_losses
from eendream.episodes import Episodes, spread
from eendream.errors import InputError, require_seed
from eendream.models import build_model, load_model, save_weights
from eendream.muon import Muon
from eendream.replay import on_device

MOST_REWARD_VALUES = 32
WARM_UP_STEPS = 30
STEPS_BETWEEN_LOGS = 20
SECONDS_BETWEEN_SAVES = 60
SELF_FEEDING_STEPS = 400  # the earliest step at which it begins
CONTEST = 0.75  # from this share of the budget on, new weights must beat the stored ones


@dataclass
class Progress:
    """What a checkpoint must hold besides tensors."""

    conditional: bool = False  # whether stage two has begun
    best: float | None = None  # the summed faults of the stored weights


def train_een(
    data: Episodes,
    out: Path,
    preset: Preset,
    budget: Budget,
    *,
    start_from: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> None:
    """Train into `out`, or go on from the checkpoint there."""
    require_seed(seed)
    settings = {"preset": asdict(preset), "seed": seed, "data": data.describe()}
    settings["start_from"] = storage.digest(start_from, "model")
    config = {
        "model": asdict(preset.model),
        "recipe": asdict(data.recipe),
        "rewards": _reward_values(data),
        "command": command,
        "settings": settings,
    }
    model = build_model(config, seed).to(pick_device(device))
    model.prepare(on_device(model, data.frames(spread(data.positions("train"), 255))))
    if start_from is not None:
        _inherit(model, start_from)
    run = Run(model, data, out, preset, budget, seed, grown=start_from is not None)
    with storage.claim(out, "model", settings):
        run.restore()
        if budget.spent:
            return
        storage.write_config(out, "model", config)
        with budget.spending("train"), SummaryWriter(str(out / "tensorboard")) as curves:
            run.train(curves)


class Run:
    def __init__(
        self,
        model: EEN,
        data: Episodes,
        out: Path,
        preset: Preset,
        budget: Budget,
        seed: int,
        grown: bool,
    ) -> None:
        """A `grown` model has been trained before, so it skips stage one."""
        self.model, self.data, self.out = model, data, out
        self.preset, self.budget, self.seed = preset, budget, seed
        data.positions("validation", model.predicted)  # too little data should stop us now
        store_starts(model, data)
        model.latents = torch.zeros(1, model.latent_size, device=model.latents.device)
        self.streams = Streams(model, data, preset.batch, preset.stream_length)
        self.saved = torch.nn.ModuleDict({"model": model, "streams": self.streams})
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = (
            Muon(model, preset.rate)
            if preset.optimizer == "muon"
            else torch.optim.Adam(trainable, preset.rate)
        )
        self.progress, self.grown = Progress(conditional=grown), grown
        # Validation takes a few percent of the budget, whatever its size.
        wanted = 256 * budget.minutes if budget.steps is None else budget.steps * preset.batch / 100
        self.samples = int(np.clip(wanted, 64, 16_384))
        self.validations = int(np.clip(wanted / 1000, 1, 10))

    def restore(self) -> None:
        notes = checkpoint.restore(self.out, self.saved, self.optimizer, self.budget)
        self.progress = self.progress if notes is None else Progress(**notes)

    def train(self, curves: SummaryWriter) -> None:
        budget, saved_at = self.budget, self.budget.seconds_done
        while budget.running:
            period = int(self.validations * budget.fraction)
            figures = self._learn()
            budget.advance()
            if budget.steps_done % STEPS_BETWEEN_LOGS == 1:
                budget.show(stage=1 + self.progress.conditional, loss=figures["deterministic"])
                for name, value in figures.items():
                    curves.add_scalar(f"train/{name}", value, budget.steps_done)
            due = int(self.validations * budget.fraction) > period or budget.spent
            if due or (budget.interrupted and not (self.out / storage.WEIGHTS).exists()):
                self._validate_and_store(curves)
            elif budget.interrupted or budget.seconds_done > saved_at + SECONDS_BETWEEN_SAVES:
                self._save_checkpoint()
                saved_at = budget.seconds_done
        self._save_checkpoint()

    def _learn(self) -> dict[str, float]:
        model, preset = self.model, self.preset
        step, fraction = self.budget.steps_done, self.budget.fraction
        if fraction >= preset.stage_one and not self.progress.conditional:
            model.begin_stage_two()
            self.progress.conditional = True
        decay = (1 - fraction) / preset.decay if preset.decay else 1.0
        rate = preset.rate * min(1.0, (step + 1) / WARM_UP_STEPS, decay)
        for group in self.optimizer.param_groups:
            group["lr"] = rate

        state, truth = self.streams.draw(model, np.random.default_rng([self.seed, step]))
        lesson = model.loss(state, truth, self.progress.conditional)
        self.optimizer.zero_grad()
        torch.stack(list(lesson.losses.values())).sum().backward()
        if not math.isfinite(torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)):
            raise InputError(f"Training diverged at step {step}. {self.out} keeps its last save.")
        self.optimizer.step()
        # A young model's frames are too poor to learn from, so self-feeding fades in.
        ripeness = min(fraction / preset.stage_one - 1.5, step / SELF_FEEDING_STEPS - 1)
        self.streams.advance(model, truth, lesson, min(max(ripeness, self.grown), 1))
        losses = {name: loss.item() for name, loss in lesson.losses.items()}
        return losses | lesson.counts | {"rate": rate}

    def _validate_and_store(self, curves: SummaryWriter) -> None:
        model, budget, progress = self.model.eval(), self.budget, self.progress
        if progress.conditional:
            store_latents(model, self.data, max(self.samples // 4, 64))
        else:
            model.begin_stage_two()  # so that the stored model's frozen copy is the trained one
        losses = validation_losses(model, self.data, self.samples // 8, progress.conditional)
        faults = dream_faults(model, self.data, self.samples)
        model.train()
        for group, figures in (("validation", losses), ("faults", faults)):
            for name, value in figures.items():
                curves.add_scalar(f"{group}/{name}", value, budget.steps_done)
        score, contest = sum(faults.values()), budget.fraction >= CONTEST
        stored = not contest or progress.best is None or score <= progress.best
        if stored:
            progress.best = score if contest else None
        self._save_checkpoint()
        if stored:
            trained = {"steps": budget.steps_done, "seconds": round(budget.seconds_done)}
            save_weights(model, self.out, trained | {"faults": faults})

    def _save_checkpoint(self) -> None:
        checkpoint.save(self.out, self.saved, self.optimizer, self.budget, asdict(self.progress))


def _inherit(model: Any, name: str | Path) -> None:
    """Take over a trained model's weights. Its data may have had other reward values."""
    old: Any = load_model(name, model.latents.device, fast=False)
    old.recipe.require_same(model.recipe, f"Model {name}", "this data")
    if old.config != model.config:
        raise InputError(f"Model {name} has other settings than this preset: {old.config}.")
    old.outcome.adopt(model.outcome.values)
    model.load_state_dict(old.state_dict())


def _reward_values(data: Episodes) -> list[float]:
    rewards = data.rows["reward"][data.positions("train") + 1]
    values = np.unique(rewards)
    if len(values) > MOST_REWARD_VALUES:
        values = np.unique(np.quantile(rewards, np.linspace(0, 1, MOST_REWARD_VALUES)))
    return values.tolist()
