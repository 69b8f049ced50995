"""Fitting the transition function to the learned states."""

from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from eendream.crane.model import TransitionFunction

ITERATIONS = 300
# A correction must earn its keep: its small errors would add up over a long walk.
CORRECTION_DECAY, GATE_DECAY = 1e-3, 1e-6


def fit_transition(transition: TransitionFunction, states: Tensor, moves: np.ndarray) -> None:
    """`moves` has rows of (picture, action, next picture), and `states` a row a picture."""
    before, actions, after = torch.from_numpy(np.unique(moves, axis=0)).unbind(1)
    transition.mean[:] = states.mean(0)
    transition.deviation[:] = states.std(0, correction=0).clamp(min=1e-6)
    changes = (states[after] - states[before]) / transition.deviation
    moved = before != after
    scale = changes.square().mean().clamp(min=1e-12)

    def change_loss() -> Tensor:
        predicted, _ = transition.parts(states[before], actions)
        error = ((predicted - changes).square().mean(1) * moved).mean() / scale
        return error if transition.plain else error + CORRECTION_DECAY * _size(transition.change)

    def gate_loss() -> Tensor:
        _, logits = transition.parts(states[before], actions)
        error = F.binary_cross_entropy_with_logits(logits, moved.float())
        return error + GATE_DECAY * _size(transition.gate)

    if not transition.plain:
        with torch.no_grad():
            for weights in transition.change[-1].parameters():
                weights.zero_()
            for action in actions[moved].unique():
                transition.mean_moves[action] = changes[moved & (actions == action)].mean(0)
        _minimise(transition, gate_loss)
    _minimise(transition, change_loss)


def _size(module: torch.nn.Module) -> Tensor:
    return torch.stack([weights.square().sum() for weights in module.parameters()]).sum()


def _minimise(module: torch.nn.Module, loss: Callable[[], Tensor]) -> None:
    optimizer = torch.optim.LBFGS(
        module.parameters(), max_iter=ITERATIONS, history_size=20, line_search_fn="strong_wolfe"
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        return value

    optimizer.step(closure)
