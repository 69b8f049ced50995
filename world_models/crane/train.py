"""Training a crane model: first states and pictures, then transitions."""

import math
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch

from eendream import storage
from eendream.budget import Budget
from eendream.crane.assignment import Assignment
from eendream.crane.descent import Descent
from eendream.crane.model import CraneConfig
from eendream.crane.results import write_results
from eendream.crane.transition import fit_transition
from eendream.crane.walk import read_walk
from eendream.episodes import Data, open_data
from eendream.errors import InputError, require_seed
from eendream.models.stored import build_model
from eendream.training.run_folder import RunFolder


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
    data: Data,
    out: str | Path,
    preset: str = "default",
    *,
    dimensions: int = 2,
    steps: int | None = None,
    seed: int = 0,
    command: str = "",
) -> dict[str, float]:
    """Train into `out`, or go on from the checkpoint there. Returns the results' figures."""
    require_seed(seed)
    data, out = open_data(data), Path(out).expanduser()
    if preset not in PRESETS:
        raise InputError(f"There is no preset '{preset}'. Choose from {', '.join(PRESETS)}.")
    sizes = replace(PRESETS[preset].model, dimensions=dimensions)
    budget = Budget(steps=PRESETS[preset].steps if steps is None else steps)
    settings = {"model": asdict(sizes), "seed": seed, "data": data.describe()}
    config = {"model": asdict(sizes), "recipe": asdict(data.recipe), "command": command}
    walk = read_walk(data, merge_equal=not sizes.plain)
    model = build_model(config, seed)
    learner = (Assignment if sizes.plain else Descent)(model, walk, seed)

    folder = RunFolder(out, learner, learner.optimizer, budget)
    with folder.open("model", config | {"settings": settings}):
        stored = storage.read_tensors(path)[1] if (path := out / storage.WEIGHTS).exists() else {}
        if budget.spent and stored.get("steps") == budget.steps_done:
            return stored["psnr"]
        with budget.spending("train"):
            while budget.running:
                error = learner.learn(budget.steps_done, budget.fraction)
                if not math.isfinite(error):
                    raise InputError(f"Training diverged at step {budget.steps_done}.")
                budget.show(error=error)
                budget.advance()
                if budget.save_due():
                    folder.save()
        states = learner.states.detach()
        model.path = states[torch.from_numpy(walk.shown)]
        model.training_spans = torch.from_numpy(data.training_spans())
        fit_transition(model.transition, states, walk.moves)
        figures = write_results(model.requires_grad_(False), walk, states, out)
        folder.save(model.to_tensors(), psnr=figures)
    return figures
