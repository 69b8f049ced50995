"""An EEN's training loop: stage one with z = 0, then stage two with z encoded from the error."""

import math
import time
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from eendream import checkpoint, storage
from eendream.budget import Budget
from eendream.curves import Curves
from eendream.devices import seeded
from eendream.een.base import EEN, Lesson, Truth
from eendream.een.conv import ConvModel
from eendream.een.keepsakes import store_latents, store_starts
from eendream.een.presets import Preset
from eendream.een.streams import Streams
from eendream.een.validation import dream_faults, validation_losses
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.models import save_weights
from eendream.muon import Muon
from eendream.protocol import State
from eendream.team import Team

WARM_UP_STEPS = 30
STEPS_BETWEEN_LOGS = 20
SELF_FEEDING_STEPS = 400  # the earliest step at which it begins
MEASUREMENTS = 20  # of the validation loss, in one budget
CONTEST = 0.75  # from this share of the budget on, new weights must beat the stored ones


@dataclass
class Progress:
    """What a checkpoint must hold besides tensors."""

    conditional: bool = False  # whether stage two has begun
    best: float | None = None  # the summed faults of the stored weights
    seconds: float = 0.0  # of learning alone, without validation
    losses: list[dict[str, float]] = field(default_factory=list)  # on validation, with seconds


class Teaching(nn.Module):
    """DistributedDataParallel watches only `forward`, so the loss must be called as that."""

    def __init__(self, model: EEN) -> None:
        super().__init__()
        self.model = model

    def forward(self, state: State, truth: Truth, conditional: bool) -> Tensor:
        self.lesson = self.model.loss(state, truth, conditional)
        return torch.stack(list(self.lesson.losses.values())).sum()


class Run:
    def __init__(
        self,
        model: EEN,
        data: Episodes,
        out: Path,
        preset: Preset,
        budget: Budget,
        team: Team,
        seed: int,
        grown: bool,
    ) -> None:
        """A `grown` model has been trained before, so it skips stage one."""
        self.model, self.data, self.out = model, data, out
        self.preset, self.budget, self.team, self.seed = preset, budget, team, seed
        data.positions("validation", model.predicted)  # too little data should stop us now
        store_starts(model, data)
        model.latents = torch.zeros(1, model.latent_size, device=team.device)
        # Every process draws the whole batch and learns from its share, so they can be any number.
        self.streams = Streams(model, data, preset.batch, preset.stream_length)
        self.share, self.teaching = team.share(preset.batch), Teaching(model)
        self.learner = team.averaging(self.teaching)
        self.saved = nn.ModuleDict({"model": model, "streams": self.streams})
        trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self.optimizer = (
            Muon(model, preset.rate, convolutions=isinstance(model, ConvModel))
            if preset.optimizer == "muon"
            else torch.optim.Adam(trainable, preset.rate, foreach=True)
        )
        self.progress, self.grown = Progress(conditional=grown), grown
        # Validation takes a few percent of the budget, whatever its size.
        wanted = 256 * budget.minutes if budget.steps is None else budget.steps * preset.batch / 100
        self.samples = int(np.clip(wanted, 64, 16_384))
        self.validations = int(np.clip(wanted / 1000, 1, 10))
        self.measurements = int(np.clip(wanted / 32, 1, MEASUREMENTS))

    def restore(self) -> None:
        notes = checkpoint.restore(self.out, self.saved, self.optimizer, self.budget)
        self.progress = self.progress if notes is None else Progress(**notes)
        most, fewest = self.team.largest(self.budget.steps_done, -self.budget.steps_done)
        if most != -fewest:
            raise InputError(f"To resume, every machine needs the same checkpoint in {self.out}.")

    def train(self) -> None:
        budget, team, stopped = self.budget, self.team, 0.0
        self.curves = Curves(self.out)
        with budget.spending("train", shown=team.leads):
            if team.leads and budget.steps_done == 0:
                self._save_checkpoint()  # weights without one would count as a stranger's
            while not (budget.spent or stopped):
                before, started = budget.fraction, time.monotonic()
                lesson = self._learn()
                self.progress.seconds += time.monotonic() - started
                budget.advance()
                budget.seconds_done, stopped = team.largest(budget.seconds_done, budget.interrupted)
                if team.leads:
                    self._keep(lesson, before, bool(stopped))
            # This also holds everyone until the leader has saved.
            budget.interrupted = bool(team.largest(budget.interrupted)[0])

    def _learn(self) -> Lesson:
        model, preset, team = self.model, self.preset, self.team
        step, fraction = self.budget.steps_done, self.budget.fraction
        if fraction >= preset.stage_one and not self.progress.conditional:
            model.begin_stage_two()
            self.progress.conditional = True
        model.pace(fraction)
        rate = preset.rate * min(1.0, (step + 1) / WARM_UP_STEPS, (1 - fraction) / preset.decay)
        for group in self.optimizer.param_groups:
            group["lr"] = rate

        rng = np.random.default_rng([self.seed, step])
        state, truth = self.streams.draw(model, rng)
        ours = {name: value[self.share] for name, value in state.items()}, truth.rows(self.share)
        self.optimizer.zero_grad()
        with seeded(int(rng.integers(2**31)) + team.rank):
            self.learner(*ours, self.progress.conditional).backward()
        if not math.isfinite(nn.utils.clip_grad_norm_(model.parameters(), 1.0, foreach=True)):
            raise InputError(f"Training diverged at step {step}. {self.out} keeps its last save.")
        self.optimizer.step()

        lesson = self.teaching.lesson
        model.adapt(dict(zip(lesson.counts, team.mean(*lesson.counts.values()), strict=True)))
        frames, difficulty = team.gather(lesson.frame), team.gather(lesson.difficulty)
        # A young model's frames are too poor to learn from, so self-feeding fades in.
        ripeness = min(fraction / preset.stage_one - 1.5, step / SELF_FEEDING_STEPS - 1)
        self.streams.advance(model, truth, frames, difficulty, min(max(ripeness, self.grown), 1))
        return replace(lesson, counts=lesson.counts | {"rate": rate})

    def _keep(self, lesson: Lesson, before: float, stopped: bool) -> None:
        """Log, validate and save what is due, now that the budget has moved on from `before`."""
        budget = self.budget

        def due(times: int) -> bool:
            return budget.spent or int(times * budget.fraction) > int(times * before)

        if budget.steps_done % STEPS_BETWEEN_LOGS == 1:
            losses = {name: loss.item() for name, loss in lesson.losses.items()}
            budget.show(stage=1 + self.progress.conditional, loss=sum(losses.values()))
            self.curves.add(budget.steps_done, "train/", **losses, **lesson.counts)
        if due(self.measurements):
            self._measure()
        if due(self.validations) or (stopped and not (self.out / storage.WEIGHTS).exists()):
            # A stop must not add a rival, or the result would depend on it.
            self._validate_and_store(contest=due(self.validations) and budget.fraction >= CONTEST)
        elif stopped or budget.save_due():
            self._save_checkpoint()

    def _measure(self) -> None:
        samples, progress = max(self.samples // 16, min(self.samples, 128)), self.progress
        with seeded(0):
            losses = validation_losses(self.model.eval(), self.data, samples, progress.conditional)
        self.model.train()
        progress.losses.append(losses | {"seconds": progress.seconds})
        self.curves.add(self.budget.steps_done, "validation/", **losses)

    def _validate_and_store(self, contest: bool) -> None:
        model, budget, progress = self.model.eval(), self.budget, self.progress
        with seeded(0):
            if progress.conditional:
                store_latents(model, self.data, max(self.samples // 4, 64))
            else:
                model.begin_stage_two()  # so that the stored model's frozen copy is the trained one
        # The paper's models are compared at equal budgets, so they keep their last weights.
        faults = (
            {} if isinstance(model, ConvModel) else dream_faults(model, self.data, self.samples)
        )
        model.train()
        self.curves.add(budget.steps_done, "faults/", **faults)
        score = sum(faults.values())
        if not contest or progress.best is None or score <= progress.best:
            progress.best = score if contest else None
            notes = {**budget.used(), "faults": faults, "losses": progress.losses}
            save_weights(model, self.out, notes)
        self._save_checkpoint()  # last, so that a run that it calls finished has its weights

    def _save_checkpoint(self) -> None:
        checkpoint.save(self.out, self.saved, self.optimizer, self.budget, asdict(self.progress))
