"""Small networks that learn the same thing. Where they disagree, the data has not settled it."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

WIDTH = 64


class Ensemble(nn.Module):
    def __init__(self, members: int, inputs: int, outputs: int) -> None:
        super().__init__()
        sizes = list(pairwise([inputs, WIDTH, WIDTH, outputs]))
        self.weights = nn.ParameterList(torch.randn(members, *x) / x[0] ** 0.5 for x in sizes)
        self.biases = nn.ParameterList(torch.zeros(members, 1, size) for _, size in sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        """From (B, inputs) to (members, B, outputs)."""
        values = inputs.expand(len(self.weights[0]), -1, -1)
        for number, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = torch.baddbmm(bias, F.silu(values) if number else values, weights)
        return values

    def disagreement(self, inputs: Tensor) -> Tensor:
        """Each learns the mean outcome, so chance does not raise this."""
        guesses = self(inputs)
        return (guesses - guesses.mean(0)).square().mean(0).mean(1).sqrt()
