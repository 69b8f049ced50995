"""The convolutional f(x, z) that the paper's EEN and its baselines share."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from eendream.een.base import recent_actions
from eendream.een.heads import ActionEmbedding
from eendream.models.protocol import State
from eendream.recipe import Recipe

COVER_GAIN, COVER_BIAS = 4, -1
LEAST_COVER = 0.2  # with none, a place that was given up to the background gets no gradient again


def halvings(channels: int, features: int, kernels: tuple[int, ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    sizes = pairwise([channels] + [features] * len(kernels))
    for (inputs, outputs), kernel in zip(sizes, kernels, strict=True):
        convolution = nn.Conv2d(inputs, outputs, kernel, stride=2, padding=kernel // 2)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers)


def stacked(frames: Tensor) -> Tensor:
    """Frames (B, T, C, H, W) as one image, laid out as convolutions like it."""
    return frames.flatten(1, 2).contiguous(memory_format=torch.channels_last)


def cells(recipe: Recipe, stride: int = 16) -> int:
    """The places that are left after halvings, by default four."""
    return math.prod(math.ceil(side / stride) for side in recipe.frame_shape[1:])


class ForwardModel(nn.Module):
    """f(x, z). It predicts the difference from the last frame, in pixels from 0 to 1."""

    EXTRA_CHANNELS = 0

    def __init__(
        self, recipe: Recipe, predicted: int, latent_size: int, features: int, actions: bool
    ) -> None:
        super().__init__()
        channels, self.predicted = recipe.frame_shape[0], predicted
        painted = predicted * (channels + self.EXTRA_CHANNELS)
        self.encoder = halvings(recipe.context * channels, features, (7, 5, 5))  # f1
        self.latent = nn.Linear(latent_size, features, bias=False)  # W
        self.actions = ActionEmbedding(recipe, features) if actions else None
        self.decoder = nn.Sequential(  # f2
            nn.ConvTranspose2d(features, features, 3, stride=2, padding=1, output_padding=1),
            nn.BatchNorm2d(features),
            nn.ReLU(),
            nn.ConvTranspose2d(features, features, 4, stride=2, padding=1),
            nn.BatchNorm2d(features),
            nn.ReLU(),
            last := nn.ConvTranspose2d(features, painted, 4, stride=2, padding=1),
        )
        for parameter in last.parameters():
            nn.init.zeros_(parameter)  # so the first prediction is a still picture

    def forward(self, state: State, actions: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        """The frames (B, predicted, C, H, W), and the features that they were decoded from."""
        return self.decode(state, self.encode(state, actions), z)

    def encode(self, state: State, actions: Tensor) -> Tensor:
        code = self.encoder(stacked(state["frames"]) / 255)
        if self.actions is None:
            return code
        return code + self.actions(recent_actions(state, actions))[:, :, None, None]

    def decode(self, state: State, code: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        code = code + self.latent(z)[:, :, None, None]
        height, width = state["frames"].shape[3:]
        drawn = self.decoder(code)[..., :height, :width].unflatten(1, (self.predicted, -1))
        return self.finish(state, drawn), torch.cat([code.mean((2, 3)), code.amax((2, 3))], dim=1)

    def finish(self, state: State, drawn: Tensor) -> Tensor:
        return state["frames"][:, -1:] / 255 + drawn


class Painter(ForwardModel):
    """An f(x, z) that paints over a learned still picture: a colour and a cover for each pixel.

    A difference from the last frame must undo each moving thing exactly, or it leaves a ghost.
    """

    EXTRA_CHANNELS = 1  # the cover

    def __init__(
        self, recipe: Recipe, predicted: int, latent_size: int, features: int, actions: bool
    ) -> None:
        super().__init__(recipe, predicted, latent_size, features, actions)
        self.background = nn.Parameter(torch.zeros(recipe.frame_shape))
        # One row of a plain sky looks like the next, so a shared W cannot say where a thing enters.
        self.places = nn.Linear(latent_size, cells(recipe, 8) * features)

    def decode(self, state: State, code: Tensor, z: Tensor) -> tuple[Tensor, Tensor]:
        places = self.places(z).unflatten(1, (*code.shape[2:], -1)).permute(0, 3, 1, 2)
        return super().decode(state, code + places, z)

    def finish(self, state: State, drawn: Tensor) -> Tensor:
        colour, cover = drawn[:, :, :-1] + 0.5, COVER_GAIN * drawn[:, :, -1:] + COVER_BIAS
        return self.background.lerp(colour, LEAST_COVER + (1 - LEAST_COVER) * cover.sigmoid())
