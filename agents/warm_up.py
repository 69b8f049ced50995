"""Random play before a new policy learns, which shows it what is usual and what it steers."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from eendream.agents.cnns import FOVEA_CHANNELS, FovealCNN
from eendream.agents.learners import TrainingEnvs
from eendream.budget import Budget
from eendream.een.heads import action_code, action_knots
from eendream.training.devices import seeded

VECTOR_STEPS = 50
HOLDS, HOLD = 21, 3  # in pictures; steps of each, so that a slow thing visibly moves
UPDATES, BATCH, RATE = 300, 64, 1e-2
AROUND = 5  # places a side, in which it looks for the action
LARGEST_DISTRACTOR = 6  # pixels a side
FULL_MINUTES, FULL_STEPS = 0.5, 40_000  # a smaller budget has less of the above


def warm_up(policy: Any, envs: TrainingEnvs, budget: Budget, seed: int) -> None:
    eye, recipe, rng = policy.features_extractor, envs.recipe, np.random.default_rng(seed)
    share = budget.minutes / FULL_MINUTES if budget.steps is None else budget.steps / FULL_STEPS
    share, foveal = min(share, 1), isinstance(eye, FovealCNN)
    draws = 1 + int(share * HOLDS) if foveal else VECTOR_STEPS * recipe.vector
    actions = recipe.random_actions(rng, draws, envs.num_envs).repeat(HOLD if foveal else 1, 0)
    given = (actions - envs.middle) / envs.reach if envs.rescales else actions
    seen = torch.as_tensor(np.concatenate([envs.reset(), *(envs.step(x)[0] for x in given)]))
    envs.episode_returns.clear()
    late = seen[len(seen) // 2 :: 7]  # by then, things have left the places where they start
    eye.fit((late if foveal else seen).to(policy.device))
    if foveal:
        knots = action_knots(recipe)
        codes = action_code(np.concatenate(actions), knots).reshape(-1, *knots.shape)
        with seeded(seed):
            aim(eye, seen[envs.num_envs :], torch.as_tensor(codes).float(), int(share * UPDATES))


def aim(eye: FovealCNN, stacks: Tensor, actions: Tensor, updates: int = UPDATES) -> None:
    """Teach it to look where the last action shows, by an inverse dynamics loss.

    `actions` has each part's nearness to its knots.
    """
    device, width = eye.mean.device, 2 * FOVEA_CHANNELS
    layers = nn.Linear(FOVEA_CHANNELS, width), nn.ReLU(), nn.Linear(width, actions[0].numel())
    head = nn.Sequential(*layers).to(device)
    groups: Any = [{"params": eye.parameters()}, {"params": head.parameters(), "lr": 0.3 * RATE}]
    optimizer = torch.optim.Adam(groups, RATE)
    for rows in torch.randint(len(stacks), (updates, BATCH)):
        batch = _with_distractors(stacks[rows], eye.frame_channels).to(device)
        around = AROUND * F.avg_pool2d(eye.attend(batch)[:, None], AROUND, 1, AROUND // 2)
        logits = head((around.flatten(2) @ eye.image(batch).flatten(1, 2))[:, 0])
        wanted = actions[rows].flatten(0, 1).to(device)
        F.cross_entropy(logits.view_as(wanted), wanted).backward()
        optimizer.step()
        optimizer.zero_grad()


def _with_distractors(stacks: Tensor, channels: int) -> Tensor:
    """Each gets a still box. Or a new thing, such as a second digit, would later draw the gaze."""
    count, stacked, *sides = stacks.shape
    offsets = (torch.arange(x) - torch.randint(x, (count, 1)) for x in sides)
    rows, columns = (
        (x >= 0) & (x <= torch.randint(LARGEST_DISTRACTOR, (count, 1))) for x in offsets
    )
    colours = torch.randint(256, (count, channels, 1, 1), dtype=stacks.dtype)
    box = rows[:, None, :, None] & columns[:, None, None]
    return colours.repeat(1, stacked // channels, 1, 1).where(box, stacks)
