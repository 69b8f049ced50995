"""Training a crane model: first states and pictures, then transitions."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from eendream import checkpoint, storage
from eendream.budget import MOST_MINUTES, Budget
from eendream.crane.assignment import Assignment
from eendream.crane.descent import Descent
from eendream.crane.model import CraneConfig
from eendream.crane.results import write_results
from eendream.crane.transition import fit_transition
from eendream.crane.walk import read_walk
from eendream.episodes import Episodes
from eendream.errors import InputError, require_seed
from eendream.models import build_model, save_weights


@dataclass(frozen=True)
class CranePreset:
    model: CraneConfig
    steps: int


PRESETS = {
    "default": CranePreset(CraneConfig(), steps=3_000),
    # 10 epochs of 10 steps, each of a million samples.
    "assignment": CranePreset(CraneConfig(hidden=(12, 12), transition_hidden=6, plain=True), 100),
}


def train_crane(
    data: Episodes,
    out: Path,
    preset: str = "default",
    *,
    dimensions: int = 2,
    steps: int | None = None,
    seed: int = 0,
    command: str = "",
) -> dict[str, float]:
    """Train into `out`, or go on from the checkpoint there. Returns the results' figures."""
    require_seed(seed)
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
    sizes = replace(PRESETS[preset].model, dimensions=dimensions)
    budget = Budget(minutes=MOST_MINUTES, steps=PRESETS[preset].steps if steps is None else steps)
    settings = {"model": asdict(sizes), "seed": seed, "data": data.describe()}
    config = {"model": asdict(sizes), "recipe": asdict(data.recipe), "command": command}
    walk = read_walk(data, merge_equal=not sizes.plain)
    model = build_model(config, seed)
    learner = (Assignment if sizes.plain else Descent)(model, walk, seed)

    with storage.claim(out, "model", settings):
        checkpoint.restore(out, learner, learner.optimizer, budget)
        if budget.spent and _stored_steps(out) >= budget.steps_done:
            return {
                x: n
                for x, n in storage.read_tensors(out / storage.WEIGHTS)[1].items()
                if x != "steps"
            }
        storage.write_config(out, "model", config | {"settings": settings})
        with budget.spending("train"):
            while budget.running:
                error = learner.learn(budget.steps_done, budget.fraction)
                if not math.isfinite(error):
                    raise InputError(f"Training diverged at step {budget.steps_done}.")
                budget.show(error=error)
                budget.advance()
                if budget.save_due():
                    checkpoint.save(out, learner, learner.optimizer, budget)
        states = learner.states.detach()
        model.path = states[torch.from_numpy(walk.shown)]
        model.training_spans = torch.from_numpy(data.training_spans())
        fit_transition(model.transition, states, walk.moves)
        figures = write_results(model.requires_grad_(False), walk, states, out)
        save_weights(model, out, figures | {"steps": budget.steps_done})
    return figures


def _stored_steps(out: Path) -> int:
    """Those of the weights, which a kill may have left behind the checkpoint."""
    path = out / storage.WEIGHTS
    return storage.read_tensors(path)[1].get("steps", 0) if path.exists() else 0
