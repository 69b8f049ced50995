"""The EEN of Henaff, Zhao and LeCun: f(x, z) = f2(f1(x) + Wz), with z = phi(residual)."""

import copy
import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, Self

import torch
from torch import Tensor, nn

from eendream.een.base import (
    EEN,
    ActionEmbedding,
    Lesson,
    Loss,
    OutcomeHead,
    Truth,
    pixel_loss,
    recent_actions,
)
from eendream.errors import require_range
from eendream.protocol import Encoded, Given, Latent, Prediction, Sampled, State
from eendream.recipe import Recipe

OUTCOME_WEIGHT = 1e-4  # the pixel loss is a mean over mostly still pixels, so it is tiny


@dataclass(frozen=True)
class ConvConfig:
    """The defaults are the paper's sizes for Breakout."""

    backbone: Literal["conv"] = "conv"
    loss: Loss = "l2"
    predicted: int = 4  # frames
    latent_size: int = 2
    features: int = 64
    hidden: int = 1000  # units in each of phi's two linear layers
    actions: bool = False  # whether the model is told the actions
    joint: bool = False  # keep training z = 0, in place of the frozen copy

    def __post_init__(self) -> None:
        limits = {"predicted": 16, "latent_size": 1024, "features": 1024, "hidden": 8192}
        for name, most in limits.items():
            require_range(name, getattr(self, name), 1, most)


def _halvings(channels: int, features: int, kernels: tuple[int, ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    sizes = pairwise([channels] + [features] * len(kernels))
    for (inputs, outputs), kernel in zip(sizes, kernels, strict=True):
        convolution = nn.Conv2d(inputs, outputs, kernel, stride=2, padding=kernel // 2)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


class ForwardModel(nn.Module):
    """f(x, z). It predicts the difference from the last frame, in pixels from 0 to 1."""

    def __init__(self, recipe: Recipe, config: ConvConfig) -> None:
        super().__init__()
        channels, features = recipe.frame_shape[0], config.features
        self.encoder = _halvings(recipe.context * channels, features, (7, 5, 5))  # f1
        self.latent = nn.Linear(config.latent_size, features, bias=False)  # W
        self.actions = ActionEmbedding(recipe, features) if config.actions else None
        self.decoder = nn.Sequential(  # f2
            nn.ConvTranspose2d(features, features, 3, stride=2, padding=1, output_padding=1),
            nn.BatchNorm2d(features),
            nn.ReLU(),
            nn.ConvTranspose2d(features, features, 4, stride=2, padding=1),
            nn.BatchNorm2d(features),
            nn.ReLU(),
            last := nn.ConvTranspose2d(features, config.predicted * channels, 4, 2, padding=1),
        )
        for parameter in last.parameters():
            nn.init.zeros_(parameter)  # so training starts from copying the last frame

    def forward(self, state: State, actions: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """The frames (B, predicted, C, H, W), and the features that they were decoded from."""
        context = state["frames"] / 255
        shift = self.latent(z)
        if self.actions is not None:
            shift = shift + self.actions(recent_actions(state, actions))
        code = self.encoder(context.flatten(1, 2)) + shift[:, :, None, None]
        channels, height, width = context.shape[2:]
        change = self.decoder(code)[..., :height, :width].unflatten(1, (-1, channels))
        features = torch.cat([code.mean((2, 3)), code.amax((2, 3))], dim=1)
        return context[:, -1:] + change, features


class ConvEEN(EEN):
    def __init__(self, recipe: Recipe, config: ConvConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe)
        self.config = config
        self.history, self.predicted = recipe.context, config.predicted
        self.latent_size, self.noise_size = config.latent_size, 1
        channels, height, width = recipe.frame_shape
        self.f = ForwardModel(recipe, config)
        self.frozen = None if config.joint else copy.deepcopy(self.f).requires_grad_(False)
        cells = math.ceil(height / 16) * math.ceil(width / 16)
        self.phi = nn.Sequential(
            _halvings(config.predicted * channels, config.features, (7, 5, 5, 5)),
            nn.Flatten(),
            nn.Linear(config.features * cells, config.hidden),
            nn.BatchNorm1d(config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, config.hidden),
            nn.BatchNorm1d(config.hidden),
            nn.ReLU(),
            nn.Linear(config.hidden, config.latent_size),
            nn.Tanh(),
        )
        self.outcome = OutcomeHead(2 * config.features, rewards)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        if self.frozen is not None:
            self.frozen.eval()  # its batch statistics are frozen too
        return self

    def begin_stage_two(self) -> None:
        if self.frozen is not None:
            self.frozen.load_state_dict(self.f.state_dict())

    def step(self, state: State, actions: Tensor, latent: Latent) -> Prediction:
        match latent:
            case Given(z):
                pass
            case Sampled(noise):
                z = self.latents[(noise[:, 0].double() * len(self.latents)).long()]
            case Encoded(truth):
                z = self._encode(truth, self._deterministic(state, actions)[0])
        # Stage two never shows f a zero, so the frozen copy answers for it.
        pixels, features = self.f(state, actions, z)
        zero = (z == 0).all(1)
        if zero.any():
            pixels[zero] = self._deterministic(state, actions)[0][zero]
        frames = _rounded(pixels)
        rewards, terminated = self.outcome(features)
        state = self.advance(state, actions, frames[:, 0])
        return Prediction(state, frames, rewards, terminated, z)

    def loss(self, state: State, truth: Truth, conditional: bool) -> Lesson:
        def error(pixels: Tensor) -> Tensor:
            return pixel_loss(pixels - truth.frames / 255, self.config.loss).flatten(1).mean(1)

        if conditional:
            first, _ = self._deterministic(state, truth.actions)
            pixels, features = self.f(state, truth.actions, self._encode(truth.frames, first))
            losses = {"deterministic": error(first), "conditional": error(pixels)}
        else:
            pixels, features = self.f(state, truth.actions, self._zeros(truth.actions))
            losses = {"deterministic": error(pixels)}
        losses["outcome"] = OUTCOME_WEIGHT * self.outcome.loss(features, truth)
        means = {name: loss.mean() for name, loss in losses.items()}
        return Lesson(means, {}, _rounded(pixels[:, 0].detach()), losses["deterministic"].detach())

    def _zeros(self, actions: Tensor) -> Tensor:
        return torch.zeros(len(actions), self.latent_size, device=actions.device)

    def _deterministic(self, state: State, actions: Tensor) -> tuple[Tensor, Tensor]:
        return (self.frozen or self.f)(state, actions, self._zeros(actions))

    def _encode(self, truth: Tensor, prediction: Tensor) -> Tensor:
        return self.phi((truth / 255 - prediction.detach()).flatten(1, 2))


def _rounded(pixels: Tensor) -> Tensor:
    return (255 * pixels).round().clamp(0, 255).byte()
