"""What every EEN has, whatever its backbone."""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.protocol import Latent, Prediction, State
from eendream.recipe import Recipe

Loss = Literal["l1", "l2"]


@dataclass(frozen=True)
class Truth:
    """What really followed a batch of states."""

    last: Tensor  # uint8 (B, C, H, W), the real frame before, of which a state may hold a copy
    actions: Tensor  # (B,)
    frames: Tensor  # uint8 (B, predicted, C, H, W)
    rewards: Tensor  # (B,)
    terminated: Tensor  # (B,)


@dataclass(frozen=True)
class Lesson:
    """What a model makes of one training batch."""

    losses: dict[str, Tensor]  # their sum is minimised
    counts: dict[str, float]  # other figures to log
    frame: Tensor  # the model's own next frame, uint8 (B, C, H, W)
    difficulty: Tensor  # the deterministic loss of each sample, (B,)


def pixel_loss(error: Tensor, loss: Loss) -> Tensor:
    return error.abs() if loss == "l1" else error.square()


class OutcomeHead(nn.Module):
    """Predicts the end of the episode, and the reward as one of the values in the data."""

    values: Tensor

    def __init__(self, width: int, reward_values: tuple[float, ...]) -> None:
        super().__init__()
        self.register_buffer("values", torch.tensor(reward_values), persistent=False)
        self.layers = nn.Sequential(
            nn.Linear(width, 128), nn.SiLU(), nn.Linear(128, 1 + len(reward_values))
        )

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.layers(features)
        return self.values[logits[:, 1:].argmax(1)], logits[:, 0] > 0

    def adopt(self, values: Tensor) -> None:
        """Switch to other reward values. A new one starts as a less likely twin of its nearest."""
        gaps, nearest = (values[:, None] - self.values).abs().min(1)
        last, rows = self.layers[-1], F.pad(1 + nearest, (1, 0))
        assert isinstance(last, nn.Linear)
        last.weight = nn.Parameter(last.weight[rows])
        last.bias = nn.Parameter(last.bias[rows] - 2.0 * F.pad(gaps > 0, (1, 0)))
        self.values = values

    def loss(self, features: Tensor, truth: Truth) -> Tensor:
        """One loss a sample, (B,)."""
        logits = self.layers(features)
        nearest = (truth.rewards[:, None] - self.values).abs().argmin(1)
        ended = truth.terminated.float()
        ending = F.binary_cross_entropy_with_logits(logits[:, 0], ended, reduction="none")
        return ending + F.cross_entropy(logits[:, 1:], nearest, reduction="none")


class EEN(nn.Module):
    """A `WorldModel` that can be trained. It carries its latents and its start states."""

    recipe: Recipe
    history: int
    predicted: int
    latent_size: int
    noise_size: int
    latents: Tensor
    start_frames: Tensor  # the distinct frames of all start states, (F, C, H, W)
    start_indices: Tensor  # which of them make up each state, (N, history)
    start_actions: Tensor  # (N, history)

    STORED = ("latents", "start_frames", "start_indices", "start_actions")

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        for name in self.STORED:
            self.register_buffer(name, torch.empty(0), persistent=False)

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

    def loss(self, state: State, truth: Truth, conditional: bool) -> Lesson:
        """The losses of stage one, or with `conditional` of stage two."""
        raise NotImplementedError

    def prepare(self, frames: Tensor) -> None:
        """Called before training, with a sample of its frames (N, C, H, W)."""

    def begin_stage_two(self) -> None:
        """Called once, between the stages."""


class ActionEmbedding(nn.Module):
    """One vector for the action to take and those that led to the newer context frames."""

    def __init__(self, recipe: Recipe, width: int) -> None:
        super().__init__()
        self.action_count = len(recipe.actions)
        self.linear = nn.Linear(recipe.context * self.action_count, width)

    def forward(self, recent: Tensor) -> Tensor:
        return self.linear(F.one_hot(recent, self.action_count).flatten(1).float())


def recent_actions(state: State, actions: Tensor) -> Tensor:
    """(B, context), ending with the action to take."""
    return torch.cat([state["actions"][:, 1:], actions[:, None]], dim=1)
