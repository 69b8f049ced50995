"""The policy network of the agents that we train."""

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

MOTION_GAIN = 4.0  # small moving things would be lost beside the background


class MotionCNN(BaseFeaturesExtractor):
    """Sees the newest frame and the differences between frames, at a third of NatureCNN's cost."""

    def __init__(self, observation_space: spaces.Box, frame_channels: int = 1) -> None:
        super().__init__(observation_space, features_dim=256)
        self.frame_channels = frame_channels
        self.convolutions = nn.Sequential(
            nn.Conv2d(observation_space.shape[0], 16, 8, stride=4),
            nn.ReLU(),
            nn.Conv2d(16, 32, 4, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )
        width = self.convolutions(torch.zeros(1, *observation_space.shape)).shape[1]
        self.linear = nn.Sequential(nn.Linear(width, self.features_dim), nn.ReLU())

    def forward(self, stack: torch.Tensor) -> torch.Tensor:
        channels = self.frame_channels
        motion = MOTION_GAIN * (stack[:, channels:] - stack[:, :-channels])
        return self.linear(self.convolutions(torch.cat([motion, stack[:, -channels:]], dim=1)))
