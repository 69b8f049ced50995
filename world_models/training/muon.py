"""The Muon optimiser in float32. Torch's own computes in bfloat16, which most CPUs emulate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

MOMENTUM, SQUARES_MOMENTUM = 0.9, 0.99
WEIGHT_DECAY = 0.05
SMALLEST_MATRIX = 32
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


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
        # A GPU waits for each call, so matrices with the same short side go through together.
        by_side = defaultdict(list)
        for matrix in matrices:
            if not (state := self.state[matrix]):
                state["mean"] = torch.zeros_like(matrix)
            update = matrix.grad.lerp(state["mean"].lerp_(matrix.grad, 1 - MOMENTUM), MOMENTUM)
            matrix, update = matrix.view(len(matrix), -1), update.flatten(1)
            tall = len(matrix) > matrix.shape[1]
            by_side[min(matrix.shape)].append((matrix.T, update.T) if tall else (matrix, update))
        for pairs in by_side.values():
            whiteners = _whiteners(torch.stack([wide @ wide.T for _, wide in pairs]))
            for (matrix, wide), whitener in zip(pairs, whiteners, strict=True):
                size = 0.2 * wide.shape[1] ** 0.5  # about that of Adam's steps
                matrix.addmm_(whitener, wide, beta=1 - rate * WEIGHT_DECAY, alpha=-rate * size)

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


def _whiteners(grams: Tensor) -> Tensor:
    """For each X X^T, the matrix that takes X to about orthonormal rows.

    Each iteration multiplies by a polynomial of the small square matrix, so X's long side is
    touched only twice.
    """
    squared_norms = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-24
    grams, identity = grams / squared_norms, torch.eye(grams.shape[1], device=grams.device)
    a, b, c = NEWTON_SCHULZ
    total = None
    for remaining in reversed(range(4)):
        factor = torch.baddbmm(grams, grams, grams, beta=b, alpha=c).add_(identity, alpha=a)
        total = factor if total is None else factor @ total
        if remaining:
            grams = factor @ grams @ factor
    assert total is not None
    return total * squared_norms.rsqrt()
