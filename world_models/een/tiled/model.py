"""The tile model: an EEN whose z tells how things move, and marks the errors that remain."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits as bce

from eendream.een.base import EEN, LossOutput
from eendream.een.heads import OutcomeHead
from eendream.een.layers import frame_max
from eendream.een.presets import Preset
from eendream.een.tiled.config import TiledConfig
from eendream.een.tiled.corrector import Corrector, with_fixed_picture
from eendream.een.tiled.gate import SUMMARY_WIDTH
from eendream.een.tiled.grid import Grid
from eendream.een.tiled.prediction import (
    FAINT,
    HISTORY_FADE,
    LEVEL_UNIT,
    MARK_SIZE,
    MOTION_GAIN,
    TOLERANCE,
    TilePrediction,
)
from eendream.een.tiled.predictor import KEY_WIDTH, Predictor, PredictorOutput
from eendream.episodes import Episodes, evenly_spaced
from eendream.models.protocol import Encoded, Given, Latent, Prediction, Sampled, State
from eendream.models.rollouts import Batch
from eendream.recipe import Recipe

GATE_WEIGHT, PRIOR_WEIGHT, OUTCOME_WEIGHT = 2.0, 6.0, 40.0  # against a loss over many pixels
MOTION_WEIGHT = 4.0  # likewise
# For the gate. A change far from all motion is rare, and must still get through. Faults of our own
# can lie anywhere, and must not open every tile.
ARRIVAL_WEIGHT, MENDING_WEIGHT = 5.0, 0.5
BETA_RAMP = 0.5, 0.7  # shares of the budget, between which importance weights fade in
USUAL_MARKS = 2.0  # a frame, at most
BATCH_TILES, SMALLEST_BATCH = 720, 8  # moving tiles in one batch; frames in it
FRAME_COST = 8  # what a frame's gate costs, in tiles
COLOUR_RADIUS = 6  # so that a colour patch has about as many values as a grey one


DREAM = Preset(
    TiledConfig(),
    rate=4e-3,
    batch=96,
    stage_one=0.25,
    stream_length=16,
    decay=0.75,
    action_augmentation=0.5,
    noise_augmentation=0.5,
    shift_augmentation=0.4,
    dropout_augmentation=0.4,
    openings=0.2,
)


def usual_rate(width: int) -> float:
    """Muon moves each weight alike, so a wider layer's output moves further."""
    return DREAM.rate * (DREAM.model.width / width) ** 0.5


class TiledEEN(EEN):
    """Besides frames and actions, its state has a motion history: how lately each pixel changed."""

    Config, PRESETS = TiledConfig, {"dream": DREAM}
    NOISY_FROM = 5000  # its batches are small, so at the full rate the loss then stalls
    threshold_offset: Tensor  # grey levels on top of the threshold

    def __init__(self, recipe: Recipe, config: TiledConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe, config, rewards)
        self.beta = 1.0
        self.history = max(recipe.context, 256 // HISTORY_FADE + 1)
        self.register_buffer("threshold_offset", torch.zeros(()))
        self.grid = Grid(recipe.frame_shape, config.tile)
        self.predictor = Predictor(recipe, self.grid, config)
        self.corrector = Corrector(self.grid, config)
        self.latent_size, self.noise_size = MARK_SIZE * config.marks, 3 * config.marks
        self.noise_size += 2 * (config.outcome_cutoff < 1)
        if motion := self.predictor.motion:
            self.latent_size += self.grid.tiles
            self.noise_size += motion.count
        self.outcome_features = nn.Linear(KEY_WIDTH + self.grid.values, KEY_WIDTH)
        self.outcome = OutcomeHead(KEY_WIDTH + SUMMARY_WIDTH, rewards)

    @classmethod
    def default_preset(cls, recipe: Recipe) -> str | None:
        return None if recipe.vector else "dream"

    @classmethod
    def configure(cls, config: Any, recipe: Recipe, changes: dict[str, Any]) -> Any:
        colour = {"radius": COLOUR_RADIUS} if recipe.frame_shape[0] == 3 else {}
        return replace(config, **colour | changes)

    @classmethod
    def fit_preset(
        cls, preset: Preset, data: Episodes, batch: int | None, rate: float | None
    ) -> Preset:
        """Fewer frames a batch, where much moves. Learning follows the count of updates."""
        grid = Grid(data.recipe.frame_shape, preset.model.tile)
        positions = evenly_spaced(data.positions("train"), 64)
        changes = np.abs(data.frames(positions + 1).astype(np.int16) - data.frames(positions))
        moving = (grid.cut(torch.from_numpy(changes)).amax(2) > TOLERANCE).sum() / len(positions)
        affordable = 4 * round(BATCH_TILES / (FRAME_COST + float(moving)) / 4)
        batch = batch or max(affordable, SMALLEST_BATCH)
        return replace(preset, batch=batch, rate=rate or usual_rate(preset.model.width))

    @classmethod
    def variant(cls, config: Any, fast: bool) -> type[EEN]:
        from eendream.een.tiled.fast.model import FastTiledEEN

        return FastTiledEEN if fast else TiledEEN

    def marks(self, z: np.ndarray) -> list[tuple[str, int, int]]:
        marks = z[: MARK_SIZE * self.config.marks].reshape(-1, MARK_SIZE).astype(int).tolist()
        return [("brighter" if sign > 0 else "darker", y, x) for sign, _, y, x in marks if sign]

    def init_statistics(self, data: Episodes, positions: np.ndarray) -> None:
        frames = torch.from_numpy(data.frames(positions))
        self.predictor.background[:] = self.grid.cut(frames).median(0).values

    def set_progress(self, fraction: float) -> None:
        """As in prioritised replay, f(x, 0) first dwells on rare frames, and is unbiased later."""
        self.beta = min(max((fraction - BETA_RAMP[0]) / (BETA_RAMP[1] - BETA_RAMP[0]), 0), 1)

    def after_step(self, metrics: dict[str, float]) -> None:
        """Where small errors are everywhere, keep the marks for the few that stand out."""
        self.threshold_offset.add_(metrics["marks"] - USUAL_MARKS).clamp_(0, 255)
        self.predictor.prior_bias.data.relu_()  # a place that had no mark yet may still get one

    def start(self, frames: Tensor, actions: Tensor) -> State:
        motion_history = torch.zeros_like(frames[:, 0])
        for step in range(1, frames.shape[1]):
            motion_history = _faded(motion_history, frames[:, step - 1], frames[:, step])
        state = super().start(frames, actions) | {"motion_history": motion_history}
        if self.config.timers:
            state["timers"] = frames.new_zeros(len(frames), 2, dtype=torch.int64)
        return state

    def advance(self, state: State, actions: Tensor, frame: Tensor, rewards: Any = None) -> State:
        motion_history = _faded(state["motion_history"], state["frames"][:, -1], frame)
        return super().advance(state, actions, frame, rewards) | {"motion_history": motion_history}

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        base = self.predictor(state, actions, latent, self.config)
        tiles = base.last_tiles.clone()
        z = torch.zeros(len(actions), self.config.marks, MARK_SIZE, device=actions.device)
        for number, (prediction, marks) in enumerate(self._revisions(base, state, latent)):
            tiles[prediction.frames, prediction.tiles] = prediction.picture().byte()
            if marks is not None:
                z[:, number] = marks
        frame = self.grid.join(tiles)
        noise = self.outcome_noise(latent.noise) if isinstance(latent, Sampled) else []
        rewards, terminated = self.outcomes(*base.drawn(tiles), *noise)
        state = self.advance(state, actions, frame, rewards)
        if base.vectors:
            vectors = z.new_zeros(len(z), self.grid.tiles)
            vectors[base.prediction.frames, base.prediction.tiles] = base.vectors.z.float()
            z = torch.cat([z.flatten(1), vectors], dim=1)
        return Prediction(state, rewards, terminated, z.flatten(1))

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        images = torch.stack([truth.frames[:, 0], truth.last, state["frames"][:, -1]], dim=1)
        true_tiles, real_tiles, tiles = self.grid.cut(images.flatten(1, 2)).chunk(3, dim=2)
        # Faint faults in our own last frame need no work, where nothing really moves.
        difference = _difference(true_tiles, tiles)
        moved = _difference(true_tiles, real_tiles)
        changed = (difference.amax(2) > FAINT) | (moved.amax(2) > TOLERANCE)
        # A young gate lets most tiles through, which would waste the first minutes.
        most_tiles = 3 * int(changed.sum()) + 8 * len(tiles)
        base = self.predictor(state, truth.actions, Encoded(truth.frames), self.config, most_tiles)
        stirred = self.grid.cut(state["motion_history"]).amax(2) > 0
        stirred = _dilated(stirred.unflatten(1, (self.grid.rows, -1))).flatten(1)
        weights = torch.where(~stirred & (moved.amax(2) > FAINT), ARRIVAL_WEIGHT, 1)
        weights = weights.where(moved.amax(2) > TOLERANCE, MENDING_WEIGHT)
        gate = bce(base.gate_logits, changed.float(), pos_weight=weights)
        tiles = tiles.clone()

        def outcome_loss() -> Tensor:
            features = self._outcome_input(*base.drawn(tiles))
            return self.outcome.loss(features, truth.rewards, truth.terminated)

        faint = (moved == 0) & (difference <= FAINT) & (true_tiles != self.predictor.background)
        targets = true_tiles + faint * (tiles - true_tiles)
        # First with nothing drawn, or reward and end would only be read off what z gave away.
        pictures, outcomes, prior, marked = list[Tensor](), [outcome_loss()], gate.new_zeros(()), 0
        for prediction, marks in self._revisions(base, state, Encoded(truth.frames)):
            # Of the revisions only each frame's last is seen, so only that has a picture loss.
            seen = prediction
            if pictures and marks is not None:
                seen = prediction.of_frames(marks[:, 0] == 0)
            pictures.append(seen.picture_loss(seen.pick(targets).float(), self.config.loss))
            tiles[seen.frames, seen.tiles] = seen.picture().byte()
            if marks is None or not conditional:
                break
            prior = prior + prediction.prior_loss(marks)
            marked += int(marks[:, 0].count_nonzero())
        outcomes.append(outcome_loss())
        ended = truth.terminated.float()
        if base.ending is not None:
            outcomes.append(bce(base.ending, ended, reduction="none"))
        outcome = OUTCOME_WEIGHT * torch.stack(outcomes).sum(0)
        losses = {
            "gate": GATE_WEIGHT * self.grid.tiles * gate,
            "conditional": torch.stack(pictures)[1:].sum(0).mean(),
            # Chance events are hard, so replay shows them too often. Their odds must stay true.
            "deterministic": (pictures[0] / truth.oversampling**self.beta).mean(),
            "prior": PRIOR_WEIGHT * (prior / truth.oversampling).mean(),
            "outcome": (outcome / truth.oversampling**self.beta).mean(),
        }
        if base.vectors and base.vectors.loss is not None:
            motion = base.prediction.frame_sums(base.vectors.loss)
            losses["motion"] = MOTION_WEIGHT * (motion / truth.oversampling**self.beta).mean()
        metrics = {"marks": marked / len(tiles), "tiles": len(base.prediction.tiles) / len(tiles)}
        priority = torch.stack([pictures[0], outcome], dim=1).detach()
        return LossOutput(losses, metrics, self.grid.join(tiles), priority)

    def _revisions(
        self, base: PredictorOutput, state: State, latent: Latent
    ) -> Iterator[tuple[TilePrediction, Tensor | None]]:
        """Each version of the prediction, with the marks that lead on from it.

        A version holds only the frames that were marked, so calm frames cost one pass.
        """
        prediction = base.prediction
        recent = state["frames"][:, [-min(2, self.recipe.context), -1]]
        if isinstance(latent, Encoded):
            true_tiles = self.grid.cut(latent.truth[:, 0])
            thresholds = self._thresholds(base, latent.truth[:, 0])
        for number in range(self.config.marks):
            match latent:
                case Given(z):
                    marks = self.given_marks(z)[:, number]
                case Sampled(noise):
                    marks = self._sample(prediction, state, noise[:, 3 * number : 3 * number + 3])
                case _:
                    marks = prediction.encode(*map(prediction.pick, (true_tiles, thresholds)))
            yield prediction, marks
            if not marks.any():
                return
            prediction = prediction.of_frames(marks[:, 0] != 0)
            prediction = self.corrector(
                with_fixed_picture(prediction) if number == 0 else prediction, marks, recent
            )
        yield prediction, None

    def _thresholds(self, base: PredictorOutput, truth: Tensor) -> Tensor:
        """Each value's, (B, tiles, values). A thing that is missing or surplus gets no offset."""
        ours, tiles = base.prediction, base.last_tiles.clone()
        tiles[ours.frames, ours.tiles] = ours.picture().byte()
        background = self.grid.join(self.predictor.background[None]).byte()
        drawn, true = (
            _difference(x, background).amax(1, keepdim=True) > FAINT
            for x in (self.grid.join(tiles), truth)
        )
        stray = (drawn & ~_dilated(true)) | (true & ~_dilated(drawn))
        offsets = self.threshold_offset * self.grid.cut(~stray.expand_as(truth))
        return self.config.threshold + offsets

    def given_marks(self, z: Tensor) -> Tensor:
        """Any z as marks, (B, marks, MARK_SIZE): within the frame, and up to the first blank."""
        marks = z[:, : MARK_SIZE * self.config.marks].reshape(len(z), -1, MARK_SIZE).long()
        largest = [x - 1 for x in self.recipe.frame_shape]
        marks = marks.clamp(marks.new_tensor([-1, 0, 0, 0]), marks.new_tensor([1, *largest]))
        return marks * marks[..., :1].abs().cumprod(1)

    def _sample(self, prediction: TilePrediction, state: State, noise: Tensor) -> Tensor:
        still = prediction.pick(self.grid.cut(state["motion_history"])).amax(1, keepdim=True) == 0
        return prediction.sample(noise, still, *self.config.cutoffs)

    def outcome_noise(self, noise: Any) -> list[Any]:
        """Their part of the noise, if reward and end are drawn. For a tensor or an array."""
        first = 3 * self.config.marks
        return [noise[:, first : first + 2]] if self.config.outcome_cutoff < 1 else []

    def outcomes(
        self, keys: Tensor, changes: Tensor, frames: Tensor, summary: Tensor, noise: Any = None
    ) -> tuple[Tensor, Tensor]:
        features = self._outcome_input(keys, changes, frames, summary)
        return self.outcome(features, noise, self.config.outcome_cutoff)

    def _outcome_input(
        self, keys: Tensor, changes: Tensor, frames: Tensor, summary: Tensor
    ) -> Tensor:
        """Reward and end are read from the frame as drawn, so that they agree with it."""
        seen = torch.cat([keys, changes * (MOTION_GAIN / LEVEL_UNIT)], dim=1)
        return torch.cat([frame_max(self.outcome_features(seen), frames, summary), summary], dim=1)


def _difference(one: Tensor, other: Tensor) -> Tensor:
    return torch.maximum(one, other) - torch.minimum(one, other)  # uint8 has no negatives


def _dilated(mask: Tensor) -> Tensor:
    mask = F.pad(mask, (1, 1, 1, 1))
    mask = mask[..., 2:] | mask[..., 1:-1] | mask[..., :-2]
    return mask[..., 2:, :] | mask[..., 1:-1, :] | mask[..., :-2, :]


def _faded(motion_history: Tensor, before: Tensor, after: Tensor) -> Tensor:
    moved = _difference(before, after).clamp(FAINT, FAINT + 1) - FAINT  # 0 or 1
    return torch.maximum(motion_history.clamp(min=HISTORY_FADE) - HISTORY_FADE, 255 * moved)
