"""What the policies for pictures see with. Each gets a stack of frames in grey levels."""

import torch
import torch.nn.functional as F
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from eendream.training.devices import bfloat16_pays

MOTION_GAIN = 4.0  # small moving things would be lost beside the background
FOVEA_CELLS, FOVEA_REACH = 11, 0.75  # a side; the share of a side from its middle to its last cell
FOVEA_CHANNELS, ATTENTION_CHANNELS = 32, 8
INPUT_GAIN, ATTENTION_GAIN = 3.0, 12.0


class MotionFeatures(BaseFeaturesExtractor):
    """Its first layer sees the newest frame and the differences between frames."""

    mean: Tensor  # a usual observation. Taken off, it leaves what matters, which speeds learning

    def __init__(self, space: spaces.Box, frame_channels: int, features: int) -> None:
        super().__init__(space, features)
        self.frame_channels = frame_channels
        self.register_buffer("mean", torch.zeros(1, *space.shape))

    def fit(self, observations: Tensor) -> None:
        self.mean[:] = observations.float().mean(0)

    def first_layer(self, stride: int, features: int = 16, channels: int = 0) -> nn.Conv2d:
        stacked, *sides = self.mean.shape[1:]
        padding = max(5 * stride + 1 - min(sides), 0) // 2
        return nn.Conv2d(channels or stacked, features, 2 * stride, stride, padding)

    def look(self, first: nn.Conv2d, stack: Tensor, gain: float = 1) -> Tensor:
        # Passes over the pixels are the main cost, so the weights are differenced and scaled.
        channels = self.frame_channels
        motion, newest = MOTION_GAIN * first.weight[:, :-channels], first.weight[:, -channels:]
        later = F.pad(motion, (0, 0, 0, 0, channels, 0))
        weight = (later + torch.cat([-motion, newest], dim=1)) * (gain / 255)
        pixels, usual = (
            x.contiguous(memory_format=torch.channels_last) for x in (stack, self.mean)
        )
        return F.conv2d(pixels - usual, weight, first.bias, first.stride, first.padding)


class MotionCNN(MotionFeatures):
    """Two convolutions, at a third of NatureCNN's cost."""

    def __init__(self, space: spaces.Box, frame_channels: int, small: bool) -> None:
        super().__init__(space, frame_channels, 128 if small else 256)
        self.convolutions = nn.Sequential(
            self.first_layer(2 if small else 4),
            nn.ReLU(inplace=True),
            nn.Conv2d(16, 16 if small else 32, 4, stride=2),
            nn.ReLU(inplace=True),
            nn.Flatten(),
        )
        width = self.convolutions(self.mean).shape[1]
        norm = [nn.LayerNorm(self.features_dim)] * small
        self.linear = nn.Sequential(nn.Linear(width, self.features_dim), *norm, nn.ReLU())

    def forward(self, stack: Tensor) -> Tensor:
        first, *rest = self.convolutions
        assert isinstance(first, nn.Conv2d)
        features = self.look(first, stack)
        for layer in (*rest, self.linear):
            features = layer(features)
        return features


class FovealCNN(MotionFeatures):
    """Picks a place by attention, and sees finely around it and coarsely far from it.

    `warm_up` teaches it to look at what it steers. A ball just left of the paddle is then one
    input, wherever the two are, so each lesson holds for the whole frame.
    """

    row_cells: Tensor
    column_cells: Tensor

    def __init__(self, space: spaces.Box, frame_channels: int) -> None:
        super().__init__(space, frame_channels, width := 128)
        self.first = self.first_layer(2, FOVEA_CHANNELS)
        _, channels, rows, columns = self.first(self.mean).shape
        self.register_buffer("row_cells", _cells(rows), persistent=False)
        self.register_buffer("column_cells", _cells(columns), persistent=False)
        self.attention = nn.Sequential(
            self.first_layer(2, ATTENTION_CHANNELS, frame_channels),
            nn.ReLU(inplace=True),
            nn.Conv2d(ATTENTION_CHANNELS, 1, 1, bias=False),
            nn.AvgPool2d(3, 1, 1),  # so that it picks a thing's middle, and not either edge
        )
        self.place_bias = nn.Parameter(torch.zeros(rows, columns))
        self.wide = nn.Linear(FOVEA_CELLS**2 * channels + rows + columns, width)
        self.norm = nn.LayerNorm(width)
        self.residual = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, width))
        with torch.no_grad():
            for name in "first.bias", "attention.0.bias", "attention.2.weight":
                self.get_parameter(name).zero_()
            self.residual.get_parameter("2.weight").mul_(0.1)

    def fit(self, observations: Tensor) -> None:
        self.mean[:] = observations.median(0).values  # a mean has ghosts of what moves

    def forward(self, stack: Tensor) -> Tensor:
        reduced = torch.is_grad_enabled() and bfloat16_pays(stack.device, self.wide.weight.numel())
        with torch.autocast(stack.device.type, torch.bfloat16, enabled=reduced):
            features = self.wide(self.glimpse(stack))
        features = self.norm(features.float()).relu()
        return features + self.residual(features)

    def image(self, stack: Tensor) -> Tensor:
        """(B, rows, columns, channels)."""
        return self.look(self.first, stack, INPUT_GAIN).relu_().permute(0, 2, 3, 1)

    def attend(self, stack: Tensor) -> Tensor:
        """The odds of each place. It gets only the newest frame, or it would look at trails."""
        newest, usual = (x[:, -self.frame_channels :] for x in (stack, self.mean))
        pixels = ((newest - usual) * (INPUT_GAIN / 255)).contiguous(
            memory_format=torch.channels_last
        )
        logits = ATTENTION_GAIN * self.attention(pixels)[:, 0] + self.place_bias
        return logits.flatten(1).softmax(1).view_as(logits)

    def glimpse(self, stack: Tensor) -> Tensor:
        """The cells around the place that it looks at, and that place's row and column."""
        with torch.no_grad():  # trained by the reward, it would flit between things
            odds = self.attend(stack)
        image = self.image(stack)
        row, column = odds.sum(2), odds.sum(1)
        for place, cells in (row, self.row_cells), (column, self.column_cells):
            pooled = (place @ cells).unflatten(1, (FOVEA_CELLS, -1)) @ image.flatten(2)
            image = pooled.unflatten(2, image.shape[2:]).transpose(1, 2)
        return torch.cat([image.flatten(1), row, column], dim=1)


def _cells(side: int) -> Tensor:
    """How much each cell takes of each line, for each place looked at: (side, cells * side)."""
    steps, middle = torch.linspace(-1, 1, FOVEA_CELLS), FOVEA_CELLS / 2
    offsets = middle * steps + max(FOVEA_REACH * side - middle, 0) * steps**3
    widths, lines = torch.gradient(offsets)[0][:, None], torch.arange(side)
    distances = (lines - lines[:, None, None] - offsets[:, None]).abs()
    return ((1 - distances / widths).relu() / widths.sqrt()).flatten(1)
