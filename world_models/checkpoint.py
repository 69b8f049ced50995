"""Everything that a training run needs to go on, in one atomically written file."""

from pathlib import Path
from typing import Any

import torch

from eendream import storage
from eendream.budget import Budget
from eendream.errors import InputError

CHECKPOINT = "checkpoint.safetensors"


def save(
    folder: Path,
    module: torch.nn.Module,
    optimizer: torch.optim.Optimizer,
    budget: Budget,
    notes: Any = None,
) -> None:
    tensors = {f"module/{name}": value for name, value in module.state_dict().items()}
    for index, state in optimizer.state_dict()["state"].items():
        tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
    progress = {"seconds": budget.seconds_done, "steps": budget.steps_done, "notes": notes}
    storage.write_tensors(folder / CHECKPOINT, tensors, progress)


def restore(
    folder: Path, module: torch.nn.Module, optimizer: torch.optim.Optimizer, budget: Budget
) -> Any:
    """Load the folder's checkpoint in place and return its notes, or None for a new run."""
    path = folder / CHECKPOINT
    if not path.exists():
        if (folder / storage.WEIGHTS).exists():
            raise InputError(f"{folder} holds weights but no {CHECKPOINT}. Choose another folder.")
        return None
    tensors, progress = storage.read_tensors(path)
    with storage.reading(path):
        weights, states = {}, dict[int, dict[str, torch.Tensor]]()
        for key, value in tensors.items():
            owner, *rest = key.split("/")
            if owner == "module":
                weights[rest[0]] = value
            else:
                states.setdefault(int(rest[0]), {})[rest[1]] = value
        module.load_state_dict(weights)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": states})
        budget.seconds_done, budget.steps_done = progress["seconds"], progress["steps"]
        return progress["notes"]
