"""The EEN of Henaff, Zhao and LeCun: f(x, z) = f2(f1(x) + Wz), with z = phi(residual)."""

import copy
from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import EEN, Loss, LossOutput, pixel_loss
from eendream.een.conv.forward import ForwardModel, Painter, cells, halvings, stacked
from eendream.een.heads import OutcomeHead
from eendream.een.presets import Preset
from eendream.episodes import Episodes
from eendream.errors import require_range
from eendream.models.protocol import Encoded, Given, Latent, Prediction, Sampled, State
from eendream.models.rollouts import Batch
from eendream.recipe import NO_ACTIONS, Recipe

OUTCOME_WEIGHT = 1e-4  # the pixel loss is a mean over mostly still pixels, so it is tiny
LATENT_NOISE, LARGEST_SHIFT = 0.4, 4
NOISE_RAMP = 0.3, 0.7  # shares of the budget
FIRST_WEIGHTS = 0.3  # large, so that the noise of early steps does not drown them
SOFT_SHARE = 0.9  # of the budget, over which l1 hardens from l2

Method = Literal["een", "deterministic", "gan", "alternating"]


@dataclass(frozen=True)
class ConvConfig:
    """The defaults are the paper's sizes for Breakout."""

    backbone: Literal["conv"] = "conv"
    method: Method = "een"  # or one of the paper's baselines
    loss: Loss = "l2"
    predicted: int = 4  # frames
    latent_size: int = 2
    features: int = 64
    hidden: int = 1000  # units in each of phi's two linear layers
    actions: bool = False  # whether the model is told the actions
    joint: bool = False  # keep training z = 0, in place of the frozen copy
    relative: bool = False  # make z tell how things move, and not where to
    background: bool = False  # paint over a learned still picture, where most things move

    def __post_init__(self) -> None:
        limits = {"predicted": 16, "latent_size": 1024, "features": 1024, "hidden": 8192}
        for name, most in limits.items():
            require_range(name, getattr(self, name), 1, most)


def _paper(**sizes: Any) -> Preset:
    """The paper's models are compared at equal budgets, so they keep their last weights."""
    return Preset(ConvConfig(**sizes), "adam", rate=5e-4, decay=0.2, keep_best=False)


PRESETS = {
    "moves": Preset(
        ConvConfig(predicted=1, latent_size=4, features=32, hidden=128, relative=True),
        batch=32,
        minutes=10,
        keep_best=False,
    ),
    # The paper's five domains. Their frame sizes and contexts are in their sources' recipes.
    "paper": _paper(),
    "paper-seaquest": _paper(latent_size=8),
    "paper-flappybird": _paper(latent_size=8, background=True),
    "paper-poke": _paper(latent_size=8, predicted=1, loss="l1"),
    "paper-driving": _paper(latent_size=32),
}


def normal_like(z: Tensor) -> Tensor:
    return torch.randn(z.shape).to(z)  # from the CPU's generator, which the trainer seeds


class ConvModel(EEN):
    """What the EEN and its baselines share. Each has its own `infer` and `loss`."""

    Config, PRESETS, MUON_CONVOLUTIONS = ConvConfig, PRESETS, True

    def __init__(self, recipe: Recipe, config: ConvConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe, config, rewards)
        self.predicted, self.uses_actions = config.predicted, config.actions
        self.latent_size, self.noise_size = config.latent_size, 1
        kind = Painter if config.background else ForwardModel
        self.f = kind(recipe, config.predicted, config.latent_size, config.features, config.actions)
        self.outcome = OutcomeHead(2 * config.features, rewards)
        self.huber_delta, self.latent_noise = 0.0, LATENT_NOISE

    @classmethod
    def default_preset(cls, recipe: Recipe) -> str | None:
        return "moves" if recipe.actions == NO_ACTIONS else None

    @classmethod
    def configure(cls, config: Any, recipe: Recipe, changes: dict[str, Any]) -> Any:
        config = replace(config, **changes)
        wider = config.method in ("deterministic", "gan")  # as the paper has them
        return replace(config, features=2 * config.features) if wider else config

    @classmethod
    def variant(cls, config: Any, fast: bool) -> type[EEN]:
        from eendream.een.conv.baselines import METHODS

        return METHODS[config.method]

    def init_statistics(self, data: Episodes, positions: np.ndarray) -> None:
        if isinstance(self.f, Painter):
            self.f.background.data[:] = (
                torch.from_numpy(data.frames(positions)).median(0).values / 255
            )

    def set_progress(self, fraction: float) -> None:
        """Under plain l1 the many still pixels outvote the rest, and f never stops copying."""
        self.huber_delta = max(1 - fraction / SOFT_SHARE, 0) ** 2
        # Full noise from the start can merge two moves for good.
        first, last = NOISE_RAMP
        self.latent_noise = LATENT_NOISE * min(max((fraction - first) / (last - first), 0), 1)

    def predict(self, state: State, actions: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        return self.f(state, actions, z)

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        match latent:
            case Given(z):
                pass
            case Sampled(noise):
                z = self.latents[(noise[:, 0].double() * len(self.latents)).long()]
            case Encoded(truth):
                z = self.infer(state, actions, truth)
        pixels, features = self.predict(state, actions, z)
        frames = _rounded(pixels)
        rewards, terminated = self.outcome(features)
        state = self.advance(state, actions, frames[:, 0])
        return Prediction(state, rewards, terminated, z, frames)

    def error(self, pixels: Tensor, truth: Tensor) -> Tensor:
        """The loss of each sample, (B,)."""
        if self.config.loss == "l1" and self.training:
            errors = F.smooth_l1_loss(pixels, truth / 255, reduction="none", beta=self.huber_delta)
        else:
            errors = pixel_loss(pixels - truth / 255, self.config.loss)
        return errors.mean((1, 2, 3, 4))

    def loss_output(
        self, losses: dict[str, Tensor], pixels: Tensor, features: Tensor, truth: Batch
    ) -> LossOutput:
        """Adds the loss of reward and end to `losses`, of which the first tells the priority."""
        outcome = OUTCOME_WEIGHT * self.outcome.loss(features, truth.rewards, truth.terminated)
        means = {name: loss.mean() for name, loss in (losses | {"outcome": outcome}).items()}
        priority = next(iter(losses.values())).detach()[:, None]
        return LossOutput(means, {}, _rounded(pixels[:, 0].detach()), priority)

    def zeros(self, actions: Tensor) -> Tensor:
        return torch.zeros(len(actions), self.latent_size, device=actions.device)


class ConvEEN(ConvModel):
    def __init__(self, recipe: Recipe, config: ConvConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe, config, rewards)
        self.frozen = None if config.joint else copy.deepcopy(self.f).requires_grad_(False)
        self.freezes = not config.joint
        channels = (config.predicted + config.relative) * recipe.frame_shape[0]
        if config.relative:  # it also sees the last frame, and forgets where it saw what
            encoder, places = halvings(channels, config.features, (7, 5)), 1
            encoder.append(nn.AdaptiveMaxPool2d(1))
        else:
            encoder, places = halvings(channels, config.features, (7, 5, 5, 5)), cells(recipe)
        self.phi = nn.Sequential(
            encoder,
            nn.Flatten(),
            first := nn.Linear(config.features * places, config.hidden),
            nn.BatchNorm1d(config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, config.hidden),
            nn.BatchNorm1d(config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, config.latent_size),
            nn.Tanh(),
        )
        # Start them alike, or a short run learns how much moved but not which way.
        if places > 1 and not config.background:  # a painter's z tells where, too
            alike = FIRST_WEIGHTS * torch.randn(config.hidden, config.features)
            first.weight.data.copy_(alike.repeat_interleave(places, dim=1))

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen is not None:
            self.frozen.eval()  # its batch statistics are frozen too
        return self

    def begin_stage_two(self) -> None:
        if self.frozen is not None:
            self.frozen.load_state_dict(self.f.state_dict())

    def infer(self, state: State, actions: Tensor, truth: Tensor) -> Tensor:
        return self._encode(state, truth, self._deterministic(state, actions))

    def predict(self, state: State, actions: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        pixels, features = self.f(state, actions, z)
        zero = (z == 0).all(1)
        if zero.any():  # stage two never shows f a zero, so the frozen copy answers for it
            pixels[zero] = self._deterministic(state, actions)[zero]
        return pixels, features

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        augmented = self.config.relative and self.training
        if augmented:
            state, truth = _shifted(state, truth)
        if not conditional:
            pixels, features = self.f(state, truth.actions, self.zeros(truth.actions))
            losses = {"deterministic": self.error(pixels, truth.frames)}
            return self.loss_output(losses, pixels, features, truth)
        first = self._deterministic(state, truth.actions)
        losses = {"deterministic": self.error(first, truth.frames)}
        z = self._encode(state, truth.frames, first)
        if augmented:  # so z holds only a few distinct moves, and nothing of where they happen
            z, (state, truth) = z + self.latent_noise * normal_like(z), _shifted(state, truth)
        pixels, features = self.f(state, truth.actions, z)
        losses["conditional"] = self.error(pixels, truth.frames)
        return self.loss_output(losses, pixels, features, truth)

    def _deterministic(self, state: State, actions: Tensor) -> Tensor:
        return (self.frozen or self.f)(state, actions, self.zeros(actions))[0]

    def _encode(self, state: State, truth: Tensor, prediction: Tensor) -> Tensor:
        seen = truth / 255 - prediction.detach()
        if self.config.relative:
            seen = torch.cat([seen, state["frames"][:, -1:] / 255], dim=1)
        return self.phi(stacked(seen))


def _shifted(state: State, truth: Batch) -> tuple[State, Batch]:
    """Shift each sample by a few pixels, or f would learn by heart which move followed where."""
    frames, context = torch.cat([state["frames"], truth.frames], dim=1), state["frames"].shape[1]
    for axis in (3, 4):
        size, shape = frames.shape[axis], [len(frames), 1, 1, 1, 1]
        shifts = torch.randint(-LARGEST_SHIFT, LARGEST_SHIFT + 1, (len(frames), 1))
        shape[axis] = size
        places = (torch.arange(size) + shifts).clamp(0, size - 1).view(shape).to(frames.device)
        frames = frames.gather(axis, places.expand_as(frames))
    return state | {"frames": frames[:, :context]}, replace(truth, frames=frames[:, context:])


def _rounded(pixels: Tensor) -> Tensor:
    return (255 * pixels).round().clamp(0, 255).byte()
