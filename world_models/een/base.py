"""What every EEN has, whatever its backbone."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from eendream.een.heads import OutcomeHead
from eendream.protocol import Encoded, Latent, Prediction, State
from eendream.recipe import Recipe

Loss = Literal["l1", "l2"]


@dataclass(frozen=True)
class Truth:
    """What really followed a batch of states."""

    last: Tensor  # uint8 (B, C, H, W), the real frame before, of which a state may hold a copy
    actions: Tensor  # (B,), or if continuous (B, parts)
    frames: Tensor  # uint8 (B, predicted, C, H, W)
    rewards: Tensor  # (B,)
    terminated: Tensor  # (B,)
    oversampling: Tensor  # (B,), how much more often each is drawn than by a uniform draw

    def rows(self, which: slice) -> "Truth":
        return Truth(*(tensor[which] for tensor in vars(self).values()))


@dataclass(frozen=True)
class Lesson:
    """What a model makes of one training batch."""

    losses: dict[str, Tensor]  # their sum is minimised
    counts: dict[str, float]  # other figures to log
    frame: Tensor  # the model's own next frame, uint8 (B, C, H, W)
    difficulty: Tensor  # losses of each sample that count alike, whatever their size: (B, kinds)


def pixel_loss(error: Tensor, loss: Loss) -> Tensor:
    return error.abs() if loss == "l1" else error.square()


class EEN(nn.Module):
    """A `WorldModel` that can be trained. It carries its latents and its start states."""

    recipe: Recipe
    history: int
    predicted: int
    latent_size: int
    noise_size: int
    outcome: OutcomeHead
    latents: Tensor
    start_frames: Tensor  # the distinct frames of all start states, (F, C, H, W)
    start_indices: Tensor  # which of them make up each state, (N, history)
    start_actions: Tensor  # (N, history)
    training_spans: Tensor  # see `Episodes.training_spans`

    STORED = ("latents", "start_frames", "start_indices", "start_actions", "training_spans")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        for name in self.STORED:
            self.register_buffer(name, torch.empty(0), persistent=False)

    @property
    def rewarding(self) -> bool:
        return bool(self.outcome.values.any())

    @property
    def start_count(self) -> int:
        return len(self.start_indices)

    def stored_start(self, indices: Tensor) -> State:
        frames = self.start_frames[self.start_indices[indices]]
        return self.start(frames, self.start_actions[indices])

    def start(self, frames: Tensor, actions: Tensor) -> State:
        context = self.recipe.context
        return {"frames": frames[:, -context:].clone(), "actions": actions[:, -context:].clone()}

    def advance(self, state: State, actions: Tensor, frame: Tensor) -> State:
        return {
            "frames": torch.cat([state["frames"][:, 1:], frame[:, None]], dim=1),
            "actions": recent_actions(state, actions),
        }

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        raise NotImplementedError

    def infer(self, state: State, actions: Tensor, truth: Tensor) -> Tensor:
        """The z that goes with the true frames."""
        return self.step(state, actions, Encoded(truth)).z

    def loss(self, state: State, truth: Truth, conditional: bool) -> Lesson:
        """The losses of stage one, or with `conditional` of stage two."""
        raise NotImplementedError

    def prepare(self, sample: Truth) -> None:
        """Called before a new model's training, with a sample of its steps."""

    def meet(self, sample: Truth) -> None:
        """Called before any training, also of a trained model on new data."""

    def pace(self, fraction: float) -> None:
        """Called before each step of training, with the share of the budget that is spent."""

    def adapt(self, counts: dict[str, float]) -> None:
        """Called after each step of training, with its lesson's counts."""

    def begin_stage_two(self) -> None:
        """Called once, between the stages."""


def recent_actions(state: State, actions: Tensor) -> Tensor:
    """(B, context), ending with the action to take."""
    return torch.cat([state["actions"][:, 1:], actions[:, None]], dim=1)
