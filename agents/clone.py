"""Behaviour cloning: a policy that takes the actions of recorded episodes."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eendream.agents.network import new_policy, policy_for, stored_weights
from eendream.budget import Budget
from eendream.episodes import Data, evenly_spaced, open_data
from eendream.errors import InputError, require_range, require_seed
from eendream.latent_actions.labels import labelled_positions
from eendream.recipe import NO_ACTIONS
from eendream.training.devices import pick_device
from eendream.training.muon import Muon
from eendream.training.run_folder import RunFolder

BATCH, RATE = 128, 1e-3


def train_clone(
    data: Data,
    out: str | Path,
    budget: Budget,
    *,
    labelled: int | None = None,
    seed: int = 0,
    device: str = "auto",
    command: str = "",
) -> None:
    """With `labelled`, it learns only from the steps that `label` would take as its examples."""
    require_seed(seed)
    data = open_data(data)
    out, recipe, positions = Path(out), data.recipe, data.positions("train")
    if recipe.actions == NO_ACTIONS:
        raise InputError(f"{data.name} has no actions. `eendream label` can give it some.")
    if labelled is not None:
        require_range("labelled", labelled, 1, len(positions))
        positions = labelled_positions(data, labelled)
    policy: Any = new_policy(recipe, *policy_for(recipe), seed).to(pick_device(device))

    def seen(numbers: np.ndarray) -> torch.Tensor:
        frames = data.past(numbers, recipe.context).frames
        return torch.tensor(frames.reshape(len(frames), -1, *frames.shape[3:])).to(policy.device)

    policy.features_extractor.fit(seen(evenly_spaced(positions, 256)))
    optimizer = Muon(policy, RATE)
    settings = {"algorithm": "cloning", "data": data.describe(), "labelled": labelled, "seed": seed}
    folder = RunFolder(out, policy, optimizer, budget)
    config = {
        "recipe": asdict(recipe),
        "network": "large",
        "command": command,
        "settings": settings,
    }
    with folder.open("agent", config), budget.spending("clone"):
        while budget.running:
            batch = np.random.default_rng([seed, budget.steps_done]).choice(positions, BATCH)
            actions = torch.tensor(data.actions(batch + 1), device=policy.device)
            loss = -policy.evaluate_actions(seen(batch), actions)[1].mean()
            for group in optimizer.param_groups:
                group["lr"] = RATE * (1 - budget.fraction)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            budget.show(loss=loss.item())
            budget.advance()
            if budget.save_due():
                folder.save(stored_weights(policy.state_dict()))
