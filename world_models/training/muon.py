"""The Muon optimiser. Torch's own always computes in bfloat16, which most CPUs emulate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from eendream.training.devices import bfloat16_pays

MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
WEIGHT_DECAY = 0.05
SMALLEST_MATRIX = 32
NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 4


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for the linear layers' matrices, and Adam for all else.

    With `convolutions`, their kernels count as matrices too.
    """

    def __init__(self, model: nn.Module, rate: float, convolutions: bool = False) -> None:
        kinds: Any = (nn.Linear, nn.Conv2d, nn.ConvTranspose2d) if convolutions else nn.Linear
        weights: list[Any] = [x.weight for x in model.modules() if isinstance(x, kinds)]
        matrices = {x: None for x in weights if min(x.flatten(1).shape) >= SMALLEST_MATRIX}
        rest = [parameter for parameter in model.parameters() if parameter not in matrices]
        groups = [{"params": list(matrices), "matrix": True}, {"params": rest, "matrix": False}]
        super().__init__(groups, {"lr": rate})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            update = self._muon if group["matrix"] else self._adam
            update([x for x in group["params"] if x.grad is not None], group["lr"])

    def _muon(self, matrices: list[Any], rate: float) -> None:
        # A GPU waits for each call, so matrices of one shape go through together.
        by_shape = defaultdict(list)
        for matrix in matrices:
            if not (state := self.state[matrix]):
                state["mean"] = torch.zeros_like(matrix)
            update = matrix.grad.lerp(state["mean"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            by_shape[matrix.shape].append((matrix, update.flatten(1)))
        for pairs in by_shape.values():
            steps = _orthogonalised(torch.stack([update for _, update in pairs]))
            size = 0.2 * max(steps.shape[1:]) ** 0.5  # about that of Adam's steps
            for (matrix, _), step in zip(pairs, steps.float().contiguous(), strict=True):
                matrix.mul_(1 - rate * WEIGHT_DECAY).add_(step.view_as(matrix), alpha=-rate * size)

    def _adam(self, parameters: list[Any], rate: float) -> None:
        for x in parameters:
            if not (state := self.state[x]):
                state.update(mean=x * 0, square=x * 0, step=torch.zeros(()))
        means, squares, steps = (
            [self.state[x][name] for x in parameters] for name in ("mean", "square", "step")
        )
        gradients = [x.grad for x in parameters]
        adam(
            *(parameters, gradients, means, squares, [], steps),
            foreach=True,
            amsgrad=False,
            beta1=MOMENTUM,
            beta2=SQUARES_MOMENTUM,
            lr=rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz iterations, which take each matrix's singular values to about 1."""
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    tall, (a, b, c) = x.shape[1] > x.shape[2], NEWTON_SCHULZ
    x = x.mT if tall else x
    if bfloat16_pays(x.device, x[0].numel()):
        x = x.bfloat16()
        for _ in range(ITERATIONS):
            gram = x @ x.mT
            x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    else:  # precise enough to iterate on the small square alone, which saves most of the work
        gram, identity = x @ x.mT, torch.eye(x.shape[1], device=x.device)
        total: Any = None
        for remaining in reversed(range(ITERATIONS)):
            factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(identity, alpha=a)
            total = factor if total is None else factor @ total
            gram = factor @ gram @ factor if remaining else gram
        x = total @ x
    return x.mT if tall else x
