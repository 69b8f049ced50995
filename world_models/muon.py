"""The Muon optimiser in float32. Torch's own computes in bfloat16, which most CPUs emulate."""

from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
WEIGHT_DECAY = 0.05
SMALLEST_MATRIX = 32
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for the linear layers' matrices, and Adam for all else."""

    def __init__(self, model: nn.Module, rate: float) -> None:
        matrices = {
            layer.weight: None
            for layer in model.modules()
            if isinstance(layer, nn.Linear) and min(layer.weight.shape) >= SMALLEST_MATRIX
        }
        rest = [parameter for parameter in model.parameters() if parameter not in matrices]
        groups = [{"params": list(matrices), "matrix": True}, {"params": rest, "matrix": False}]
        super().__init__(groups, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is None:
                    continue
                if group["matrix"]:
                    parameter.mul_(1 - group["lr"] * WEIGHT_DECAY)
                direction = self._orthogonal if group["matrix"] else self._adam
                parameter.add_(direction(parameter.grad, self.state[parameter]), alpha=-group["lr"])

    def _orthogonal(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        if not state:
            state["mean"] = torch.zeros_like(gradient)
        update = gradient.lerp(state["mean"].lerp_(gradient, 1 - MOMENTUM), MOMENTUM)
        tall = update.shape[0] > update.shape[1]
        wide = (update.T if tall else update) / (update.norm() + 1e-12)
        # Each iteration multiplies by a polynomial of the small square matrix, so the long side
        # is touched only twice.
        gram = wide @ wide.T
        identity = torch.eye(len(gram), device=gram.device)
        a, b, c = NEWTON_SCHULZ
        total = None
        for remaining in reversed(range(4)):
            factor = torch.addmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
            total = factor if total is None else factor @ total
            if remaining:
                gram = factor @ gram @ factor
        assert total is not None
        wide = total @ wide * (0.2 * wide.shape[1] ** 0.5)  # about the size of Adam's steps
        return wide.T if tall else wide

    def _adam(self, gradient: Tensor, state: dict[str, Tensor]) -> Tensor:
        if not state:
            state.update(mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
            state["step"] = torch.zeros(())
        step = state["step"].add_(1).item()
        mean = state["mean"].lerp_(gradient, 1 - MOMENTUM) / (1 - MOMENTUM**step)
        square = state["square"].lerp_(gradient.square(), 1 - SQUARES_MOMENTUM)
        return mean / ((square / (1 - SQUARES_MOMENTUM**step)).sqrt() + 1e-8)
