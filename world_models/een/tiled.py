"""The tile model: an EEN whose z marks where its deterministic prediction goes wrong."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import EEN, Lesson, Loss, Truth
from eendream.een.corrector import Corrector, settled
from eendream.een.gate import SUMMARY_WIDTH
from eendream.een.grid import Grid
from eendream.een.heads import OutcomeHead
from eendream.een.layers import frame_max
from eendream.een.predictor import KEY_WIDTH, Forecast, Predictor
from eendream.een.sketch import (
    FAINT,
    LEVEL_UNIT,
    MARK_SIZE,
    MOTION_GAIN,
    TOLERANCE,
    TRAIL_FADE,
    Sketch,
)
from eendream.errors import require_range
from eendream.protocol import Encoded, Given, Latent, Prediction, Sampled, State
from eendream.recipe import Recipe

GATE_WEIGHT, PRIOR_WEIGHT, OUTCOME_WEIGHT = 2.0, 2.0, 40.0  # against a loss over many pixels

USUAL_MARKS = 2.0  # a frame, at most


@dataclass(frozen=True)
class TiledConfig:
    backbone: Literal["tiled"] = "tiled"
    loss: Loss = "l1"
    tile: int = 6  # pixels a side
    reach: int = 2  # a tile sees this many tiles in each direction
    embedding: int = 48
    width: int = 224
    depth: int = 3
    marks: int = 4  # the most in one z
    radius: int = 10  # of the patch that a mark redraws
    threshold: int = 48  # in grey levels; a smaller error never gets a mark
    gate_odds: float = 0.02  # a tile with lower odds of changing is copied
    doubt: float = 0.25  # these three shape only the sampling; see `Sketch.sample`
    focus: float = 0.0
    arrival: float = 1.0

    def __post_init__(self) -> None:
        limits = {"tile": 32, "reach": 8, "embedding": 1024, "width": 4096, "depth": 64}
        for name, most in (limits | {"marks": 64, "radius": 32, "threshold": 255}).items():
            require_range(name, getattr(self, name), 1, most)
        require_range("gate_odds", self.gate_odds, 1e-6, 1)

    @property
    def tails(self) -> tuple[float, float, float]:
        return float(self.doubt), float(self.focus), float(self.arrival)


class TiledEEN(EEN):
    """Besides frames and actions, its state has a trail: how lately each pixel changed."""

    leeway: Tensor  # grey levels on top of the threshold

    def __init__(self, recipe: Recipe, config: TiledConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe)
        self.config = config
        self.gate_level = math.log(config.gate_odds)
        self.history, self.predicted = max(recipe.context, 256 // TRAIL_FADE + 1), 1
        self.latent_size, self.noise_size = MARK_SIZE * config.marks, 3 * config.marks
        self.register_buffer("leeway", torch.zeros(()))
        self.grid = Grid(recipe.frame_shape, config.tile)
        self.predictor = Predictor(
            recipe, self.grid, config.embedding, config.reach, config.width, config.depth
        )
        self.corrector = Corrector(self.grid, config.radius, config.width)
        self.witness = nn.Linear(KEY_WIDTH + self.grid.values, KEY_WIDTH)
        self.outcome = OutcomeHead(KEY_WIDTH + SUMMARY_WIDTH, rewards)

    def prepare(self, sample: Truth) -> None:
        self.predictor.background[:] = self.grid.cut(sample.last).median(0).values

    def adapt(self, counts: dict[str, float]) -> None:
        """Where small errors are everywhere, keep the marks for the few that stand out."""
        self.leeway = (self.leeway + counts["marks"] - USUAL_MARKS).clamp(min=0)
        self.predictor.haunts.data.clamp_(min=0)  # a place that had no mark yet may still get one

    def start(self, frames: Tensor, actions: Tensor) -> State:
        trail = torch.zeros_like(frames[:, 0])
        for step in range(1, frames.shape[1]):
            trail = _faded(trail, frames[:, step - 1], frames[:, step])
        return super().start(frames, actions) | {"trail": trail}

    def advance(self, state: State, actions: Tensor, frame: Tensor) -> State:
        trail = _faded(state["trail"], state["frames"][:, -1], frame)
        return super().advance(state, actions, frame) | {"trail": trail}

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        forecast = self.predictor(state, actions, self.gate_level)
        tiles = forecast.last_tiles.clone()
        z = torch.zeros(len(actions), self.config.marks, MARK_SIZE, device=actions.device)
        for number, (sketch, marks) in enumerate(self._revisions(forecast, state, latent)):
            tiles[sketch.frames, sketch.tiles] = sketch.picture().byte()
            if marks is not None:
                z[:, number] = marks
        frame = self.grid.join(tiles)
        rewards, terminated = self.outcome(self._outcome_features(forecast, tiles))
        state = self.advance(state, actions, frame)
        return Prediction(state, frame[:, None], rewards, terminated, z.flatten(1))

    def loss(self, state: State, truth: Truth, conditional: bool) -> Lesson:
        images = torch.stack([truth.frames[:, 0], truth.last, state["frames"][:, -1]], dim=1)
        true_tiles, real_tiles, tiles = self.grid.cut(images.flatten(1, 2)).chunk(3, dim=2)
        # Faint faults in our own last frame need no work, where nothing really moves.
        difference = _difference(true_tiles, tiles)
        moved = _difference(true_tiles, real_tiles)
        changed = (difference.amax(2) > FAINT) | (moved.amax(2) > TOLERANCE)
        # A young gate lets most tiles through, which would waste the first minutes.
        most_tiles = (6 if conditional else 3) * int(changed.sum()) + 8 * len(tiles)
        forecast = self.predictor(state, truth.actions, self.gate_level, most_tiles)
        gate = F.binary_cross_entropy_with_logits(forecast.gate_logits, changed.float())
        tiles = tiles.clone()

        def outcome_loss() -> Tensor:
            features = self._outcome_features(forecast, tiles)
            return self.outcome.loss(features, truth.rewards, truth.terminated)

        pictures, outcomes, prior, marked = [], list[Tensor](), gate.new_zeros(()), 0
        for sketch, marks in self._revisions(forecast, state, Encoded(truth.frames)):
            true = sketch.pick(true_tiles).float()
            faint = (sketch.pick(moved) == 0) & (sketch.pick(difference) <= FAINT)
            target = torch.where(faint & (true != sketch.background), sketch.before, true)
            pictures.append(sketch.picture_loss(target, self.config.loss))
            tiles[sketch.frames, sketch.tiles] = sketch.picture().byte()
            if not outcomes:  # or reward and end would only ever be read off what z gave away
                outcomes.append(outcome_loss())
            if marks is None or not conditional:
                break
            prior = prior + sketch.prior_loss(marks)
            marked += int(marks[:, 0].count_nonzero())
        outcomes.append(outcome_loss())
        ended = truth.terminated.float()
        outcomes.append(
            F.binary_cross_entropy_with_logits(forecast.ending, ended, reduction="none")
        )
        outcome = OUTCOME_WEIGHT * torch.stack(outcomes).sum(0)
        losses = {
            "gate": GATE_WEIGHT * self.grid.tiles * gate,
            "conditional": torch.stack(pictures)[1:].sum(0).mean(),
            # Chance events are hard, so drilling shows them too often. Their odds must stay true.
            "deterministic": (pictures[0] / truth.oversampling).mean(),
            "prior": PRIOR_WEIGHT * (prior / truth.oversampling).mean(),
            "outcome": outcome.mean(),
        }
        counts = {"marks": marked / len(tiles), "tiles": len(forecast.sketch.tiles) / len(tiles)}
        difficulty = torch.stack([pictures[0], outcome], dim=1).detach()
        return Lesson(losses, counts, self.grid.join(tiles), difficulty)

    def _revisions(
        self, forecast: Forecast, state: State, latent: Latent
    ) -> Iterator[tuple[Sketch, Tensor | None]]:
        """Each version of the prediction, with the marks that lead on from it.

        A version holds only the frames that were marked, so calm frames cost one pass.
        """
        sketch = forecast.sketch
        recent = state["frames"][:, [-min(2, self.recipe.context), -1]]
        true_tiles = self.grid.cut(latent.truth[:, 0]) if isinstance(latent, Encoded) else None
        for number in range(self.config.marks):
            match latent:
                case Given(z):
                    marks = self.given_marks(z)[:, number]
                case Sampled(noise):
                    marks = self._sample(sketch, state, noise.view(len(noise), -1, 3)[:, number])
                case _:
                    assert true_tiles is not None
                    marks = sketch.encode(
                        sketch.pick(true_tiles), self.config.threshold + self.leeway
                    )
            yield sketch, marks
            if not marks.any():
                return
            sketch = sketch.of_frames(marks[:, 0] != 0)
            sketch = self.corrector(settled(sketch) if number == 0 else sketch, marks, recent)
        yield sketch, None

    def given_marks(self, z: Tensor) -> Tensor:
        """Any z as marks, (B, marks, MARK_SIZE): within the frame, and up to the first blank."""
        marks, largest = (
            z.view(len(z), -1, MARK_SIZE).long(),
            [x - 1 for x in self.recipe.frame_shape],
        )
        marks = marks.clamp(marks.new_tensor([-1, 0, 0, 0]), marks.new_tensor([1, *largest]))
        return marks * marks[..., :1].abs().cumprod(1)

    def _sample(self, sketch: Sketch, state: State, noise: Tensor) -> Tensor:
        still = sketch.pick(self.grid.cut(state["trail"])).amax(1, keepdim=True) == 0
        return sketch.sample(noise, still, *self.config.tails)

    def _outcome_features(self, forecast: Forecast, tiles: Tensor) -> Tensor:
        sketch = forecast.sketch
        changes = sketch.pick(tiles) - sketch.before
        return self._evidence(changes, sketch.keys, sketch.frames, forecast.summary)

    def _evidence(self, changes: Tensor, keys: Tensor, frames: Tensor, summary: Tensor) -> Tensor:
        """Reward and end are read from the frame as drawn, so that they agree with it."""
        evidence = self.witness(torch.cat([keys, changes * (MOTION_GAIN / LEVEL_UNIT)], dim=1))
        return torch.cat([frame_max(evidence, frames, len(summary)), summary], dim=1)


def _difference(one: Tensor, other: Tensor) -> Tensor:
    return torch.maximum(one, other) - torch.minimum(one, other)  # uint8 has no negatives


def _faded(trail: Tensor, before: Tensor, after: Tensor) -> Tensor:
    moved = _difference(before, after).clamp(FAINT, FAINT + 1) - FAINT  # 0 or 1
    return torch.maximum(trail.clamp(min=TRAIL_FADE) - TRAIL_FADE, 255 * moved)
