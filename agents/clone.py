"""Behaviour cloning: a policy that takes the actions of recorded episodes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eendream import checkpoint, storage
from eendream.agents.agent import write_policy
from eendream.agents.network import new_policy, policy_for
from eendream.budget import Budget
from eendream.devices import pick_device
from eendream.episodes import Episodes, spread
from eendream.errors import InputError, require_range, require_seed
from eendream.labels import labelled_positions
from eendream.muon import Muon
from eendream.recipe import NO_ACTIONS

BATCH, RATE = 128, 1e-3


def train_clone(
    data: Episodes,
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
    out, recipe, positions = Path(out), data.recipe, data.positions("train")
    if recipe.actions == NO_ACTIONS:
        raise InputError(f"{data.name} has no actions. `eendream label` can give it some.")
    if labelled is not None:
        require_range("labelled", labelled, 1, len(positions))
        positions = labelled_positions(data, labelled)
    policy: Any = new_policy(recipe, *policy_for(recipe), seed).to(pick_device(device))

    def seen(numbers: np.ndarray) -> torch.Tensor:
        frames = data.past(numbers, recipe.context).frames
        return torch.tensor(replace(recipe, channels_last=False).observation(frames)).to(
            policy.device
        )

    policy.features_extractor.fit(seen(spread(positions, 256)))
    optimizer = Muon(policy, RATE)
    settings = {"algorithm": "cloning", "data": data.describe(), "labelled": labelled, "seed": seed}
    with storage.claim(out, "agent", settings):
        checkpoint.restore(out, policy, optimizer, budget)
        if budget.spent:
            return
        config = {"recipe": asdict(recipe), "command": command, "settings": settings}
        storage.write_config(out, "agent", config)
        checkpoint.save(out, policy, optimizer, budget)
        with budget.spending("clone"):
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
                    write_policy(out, policy, budget)
                    checkpoint.save(out, policy, optimizer, budget)
