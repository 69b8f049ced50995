"""The paper's baselines. They have the EEN's f(x, z), and so share its trainer and evaluation."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.een.base import LossOutput
from eendream.een.conv.forward import cells, halvings, stacked
from eendream.een.conv.model import ConvConfig, ConvEEN, ConvModel, normal_like
from eendream.models.protocol import State
from eendream.models.rollouts import Batch
from eendream.recipe import Recipe

INNER_STEPS, INNER_RATE = 5, 5.0  # K and alpha of the paper's Algorithm 1
# As Mathieu, Couprie and LeCun (2016) have it: 0.05, against the error summed over 32 x 32 colours.
ADVERSARIAL_WEIGHT = 0.05 / (32 * 32 * 3)
DISCRIMINATOR_WEIGHT = 0.01  # or its gradient would get those of both players clipped


class Deterministic(ConvModel):
    """f(x, 0) alone."""

    def infer(self, state: State, actions: Tensor, truth: Tensor) -> Tensor:
        return self.zeros(actions)

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        pixels, features = self.f(state, truth.actions, self.zeros(truth.actions))
        losses = {"deterministic": self.error(pixels, truth.frames)}
        return self.loss_output(losses, pixels, features, truth)


class GAN(ConvModel):
    """f generates from normal noise, and learns from its error and from a discriminator."""

    def __init__(self, recipe: Recipe, config: ConvConfig, rewards: tuple[float, ...]) -> None:
        super().__init__(recipe, config, rewards)
        channels = (recipe.context + config.predicted) * recipe.frame_shape[0]
        self.discriminator = nn.Sequential(
            halvings(channels, config.features, (7, 5, 5, 5)),
            nn.Flatten(),
            nn.Linear(config.features * cells(recipe), 1),
        )

    def infer(self, state: State, actions: Tensor, truth: Tensor) -> Tensor:
        return normal_like(self.zeros(actions))

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        def logit(future: Tensor) -> Tensor:
            return self.discriminator(stacked(torch.cat([state["frames"] / 255, future], 1)))[:, 0]

        pixels, features = self.f(state, truth.actions, normal_like(self.zeros(truth.actions)))
        # One optimiser steps both players, so each loss must reach only its own player's weights.
        self.discriminator.requires_grad_(False)
        losses = {"conditional": self.error(pixels, truth.frames)}
        losses["generator"] = ADVERSARIAL_WEIGHT * F.softplus(-logit(pixels))
        self.discriminator.requires_grad_(True)
        real, fake = logit(truth.frames / 255), logit(pixels.detach())
        losses["discriminator"] = DISCRIMINATOR_WEIGHT * (F.softplus(-real) + F.softplus(fake))
        return self.loss_output(losses, pixels, features.detach(), truth)


class Alternating(ConvModel):
    """The paper's Algorithm 1: z descends from normal noise, and then the weights take a step."""

    def infer(self, state: State, actions: Tensor, truth: Tensor) -> Tensor:
        return self._descend(state, self.f.encode(state, actions), truth)

    def loss(self, state: State, truth: Batch, conditional: bool) -> LossOutput:
        code = self.f.encode(state, truth.actions)
        pixels, features = self.f.decode(state, code, self._descend(state, code, truth.frames))
        losses = {"conditional": self.error(pixels, truth.frames)}
        return self.loss_output(losses, pixels, features, truth)

    @torch.enable_grad()
    def _descend(self, state: State, code: Tensor, truth: Tensor) -> Tensor:
        z = normal_like(self.zeros(code))
        for _ in range(INNER_STEPS):
            pixels, _ = self.f.decode(state, code.detach(), z.requires_grad_())
            # On the logarithm, so that one rate suits losses of any size.
            (slope,) = torch.autograd.grad((self.error(pixels, truth) + 1e-7).log().sum(), z)
            z = z.detach() - INNER_RATE * slope
        return z


METHODS: dict[str, type[ConvModel]] = {
    "een": ConvEEN,
    "deterministic": Deterministic,
    "gan": GAN,
    "alternating": Alternating,
}
