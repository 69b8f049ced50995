"""An EEN's training loop: stage one with z = 0, then stage two with z encoded from the error."""

import math
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eendream import storage
from eendream.budget import Budget
from eendream.een.base import EEN, LossOutput
from eendream.een.latent_bank import calibrate, store_latents, store_novelty, store_starts
from eendream.een.presets import Preset
from eendream.een.sampler import Sampler
from eendream.een.validation import validation_errors, validation_losses
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.models.protocol import State
from eendream.models.rollouts import Batch
from eendream.training.devices import seeded
from eendream.training.distributed import ProcessGroup
from eendream.training.logger import Logger
from eendream.training.muon import Muon
from eendream.training.run_folder import CHECKPOINT, RunFolder

WARM_UP_STEPS = 30
STEPS_BETWEEN_LOGS = 20
SCHEDULED_SAMPLING_STEPS = 400  # the earliest step at which it begins
MEASUREMENTS = 20  # of the validation loss, in one budget
KEEP_BEST_FROM = 0.75  # from this share of the budget on, worse weights do not replace the stored
UNSEEN_PRIORITY = 2.0  # of the steps that are new since an earlier run
CLEARLY_WORSE = 0.25  # rare events make the errors noisy, and a falling rate favours later weights


@dataclass
class Progress:
    """What a checkpoint must hold besides tensors."""

    conditional: bool = False  # whether stage two has begun
    best: float | None = None  # the summed validation errors of the stored weights
    earlier_steps: int = 0  # of the runs that this one follows
    seconds: float = 0.0  # of learning alone, without validation
    losses: list[dict[str, float]] = field(default_factory=list)  # on validation, with seconds


class DDPWrapper(nn.Module):
    """DistributedDataParallel watches only `forward`, so the loss must be called as that."""

    def __init__(self, model: EEN) -> None:
        super().__init__()
        self.model = model

    def forward(self, state: State, truth: Batch, conditional: bool) -> Tensor:
        self.output = self.model.loss(state, truth, conditional)
        return torch.stack(list(self.output.losses.values())).sum()


class Trainer:
    def __init__(
        self,
        model: EEN,
        data: Episodes,
        out: Path,
        preset: Preset,
        budget: Budget,
        group: ProcessGroup,
        seed: int,
        warm_start: bool,
    ) -> None:
        """With a `warm_start` the model has been trained before, so it skips stage one."""
        self.model, self.data, self.out = model, data, out
        self.preset, self.budget, self.group, self.seed = preset, budget, group, seed
        data.positions("validation", model.predicted)  # too little data should stop us now
        store_starts(model, data)
        model.latents = torch.zeros(1, model.latent_size, device=group.device)
        # Every process draws the whole batch and learns from its share, so they can be any number.
        self.sampler = Sampler(model, data, preset)
        self.share, self.wrapper = group.share(preset.batch), DDPWrapper(model)
        self.learner = group.averaging(self.wrapper)
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = (
            Muon(model, preset.rate, convolutions=model.MUON_CONVOLUTIONS)
            if preset.optimizer == "muon"
            else torch.optim.Adam(trainable, preset.rate, foreach=True)
        )
        self.warm_start = warm_start
        saved = nn.ModuleDict({"model": model, "sampler": self.sampler})
        self.folder = RunFolder(out, saved, self.optimizer, budget, vars(Progress(warm_start)))
        # Validation takes a few percent of the budget, whatever its size.
        wanted = 256 * budget.minutes if budget.steps is None else budget.steps * preset.batch / 100
        self.samples = int(np.clip(wanted, 64, 16_384))
        self.usual_samples = (
            16 * self.samples if data.recipe.vector else min(4 * self.samples, 4096)
        )
        self.validations = int(np.clip(wanted / 1000, 1, 10))
        self.measurements = int(np.clip(wanted / 32, 1, MEASUREMENTS))

    def follow(self, earlier: Path) -> None:
        """A short run would end before it had found the hard frames, so it inherits them."""
        tensors, progress = storage.read_tensors(earlier / CHECKPOINT)
        known = tensors["module/sampler.priority"]
        self.sampler.priority.fill_(UNSEEN_PRIORITY)[: len(known)] = known
        before = Progress(**progress["notes"]).earlier_steps
        self.folder.notes["earlier_steps"] = before + progress["steps"]

    def train(self, config: dict[str, Any]) -> None:
        """`config` is for the folder's `config.json`."""
        with self.folder.open("model", config, writes=self.group.is_rank_0):
            self.progress = Progress(**self.folder.notes)
            self.folder.notes = vars(self.progress)
            most, fewest = self.group.largest(self.budget.steps_done, -self.budget.steps_done)
            if most != -fewest:
                raise InputError(
                    f"To resume, every machine needs the same checkpoint in {self.out}."
                )
            if not self.budget.spent:
                self._loop()

    def _loop(self) -> None:
        budget, group, stopped = self.budget, self.group, 0.0
        self.logger = Logger(self.out)
        store_novelty(self.model, self.data, self.usual_samples)
        with budget.spending("train", shown=group.is_rank_0):
            while not (budget.spent or stopped):
                before, started = budget.fraction, time.monotonic()
                output = self._learn()
                self.progress.seconds += time.monotonic() - started
                budget.advance()
                budget.seconds_done, stopped = group.largest(
                    budget.seconds_done, budget.interrupted
                )
                if group.is_rank_0:
                    self._keep(output, before, bool(stopped))
            # This also holds everyone until rank 0 has saved.
            budget.interrupted = bool(group.largest(budget.interrupted)[0])

    def _learn(self) -> LossOutput:
        model, preset, group = self.model, self.preset, self.group
        step, fraction = self.budget.steps_done, self.budget.fraction
        if fraction >= preset.stage_one and not self.progress.conditional:
            model.begin_stage_two()
            self.progress.conditional = True
        model.set_progress(fraction)
        rate = preset.rate * min(1.0, (step + 1) / WARM_UP_STEPS, (1 - fraction) / preset.decay)
        rate *= min(1.0, model.NOISY_FROM / (self.progress.earlier_steps + step + 1)) ** 0.5
        if model.freezes and not self.progress.conditional:  # or the copy keeps a step's noise
            rate *= min(1.0, (1 - fraction / preset.stage_one) / preset.decay)
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = rate

        rng = np.random.default_rng([self.seed, step])
        state, truth = self.sampler.draw(model, rng)
        ours = {name: value[self.share] for name, value in state.items()}, truth.rows(self.share)
        self.optimizer.zero_grad()
        with seeded(int(rng.integers(2**31)) + group.rank):
            self.learner(*ours, self.progress.conditional).backward()
        if not math.isfinite(nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)):
            raise InputError(f"Training diverged at step {step}. {self.out} keeps its last save.")
        self.optimizer.step()

        output = self.wrapper.output
        means = group.mean(*output.metrics.values())
        model.after_step(dict(zip(output.metrics, means, strict=True)))
        frames, priority = group.gather(output.frame), group.gather(output.priority)
        # A young model's frames are too poor to learn from, so scheduled sampling fades in.
        ramp = min(fraction / preset.stage_one - 1.5, step / SCHEDULED_SAMPLING_STEPS - 1)
        self_fed = min(max(ramp, self.warm_start), 1)
        self.sampler.advance(model, truth, frames, priority, self_fed, rng)
        return replace(output, metrics=output.metrics | {"rate": rate})

    def _keep(self, output: LossOutput, before: float, stopped: bool) -> None:
        """Log, validate and save what is due, now that the budget has moved on from `before`."""
        budget = self.budget

        def due(times: int) -> bool:
            return budget.spent or int(times * budget.fraction) > int(times * before)

        if budget.steps_done % STEPS_BETWEEN_LOGS == 1:
            losses = {name: loss.item() for name, loss in output.losses.items()}
            budget.show(stage=1 + self.progress.conditional, loss=sum(losses.values()))
            self.logger.add(budget.steps_done, "train/", **losses, **output.metrics)
        if due(self.measurements):
            self._measure()
        if due(self.validations) or (stopped and not (self.out / storage.WEIGHTS).exists()):
            # Weights that Ctrl-C saves never count as the best, or the result would depend on it.
            self._validate_and_store(due(self.validations) and budget.fraction >= KEEP_BEST_FROM)
        elif stopped or budget.save_due():
            self.folder.save()

    def _measure(self) -> None:
        samples, progress = max(self.samples // 16, min(self.samples, 128)), self.progress
        with seeded(0):
            losses = validation_losses(self.model.eval(), self.data, samples, progress.conditional)
        self.model.train()
        progress.losses.append(losses | {"seconds": progress.seconds})
        self.logger.add(self.budget.steps_done, "validation/", **losses)

    def _validate_and_store(self, competing: bool) -> None:
        model, budget, progress = self.model.eval(), self.budget, self.progress
        with seeded(0):
            if progress.conditional:
                store_latents(model, self.data, max(self.samples // 4, 64))
            else:
                model.begin_stage_two()  # so that the stored model's frozen copy is the trained one
        calibrate(model, self.data, self.usual_samples)
        errors = validation_errors(model, self.data, self.samples) if self.preset.keep_best else {}
        model.train()
        self.logger.add(budget.steps_done, "errors/", **errors)
        score, weights = sum(errors.values()), None
        if not competing or progress.best is None or score <= progress.best + CLEARLY_WORSE:
            progress.best, weights = score if competing else None, model.to_tensors()
        self.folder.save(weights, errors=errors, losses=progress.losses)
