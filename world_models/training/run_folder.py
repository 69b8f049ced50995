"""The folder of a training run: claimed, restored from its checkpoint, and saved to."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from eendream import storage
from eendream.budget import Budget
from eendream.errors import InputError

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class RunFolder:
    """Its checkpoint has all that a run needs to go on, in one atomically written file."""

    path: Path
    module: torch.nn.Module
    optimizer: torch.optim.Optimizer
    budget: Budget
    notes: Any = None  # the run's own progress, as JSON can hold it

    @contextmanager
    def open(self, kind: str, config: dict[str, Any], writes: bool = True) -> Iterator[None]:
        """Begin a run, or resume one with the same `config["settings"]`.

        Of several processes only one `writes`. A finished run's files stay as they are.
        """
        with storage.claim(self.path, kind, config["settings"]) if writes else nullcontext():
            if (self.path / CHECKPOINT).exists():
                self._restore()
            elif (self.path / storage.WEIGHTS).exists():
                raise InputError(
                    f"{self.path} holds weights but no {CHECKPOINT}. Choose another folder."
                )
            else:  # the budget may have served another run
                self.budget.seconds_done, self.budget.steps_done = 0.0, 0
            if writes and not self.budget.spent:
                storage.write_config(self.path, kind, config)
                if not (self.path / CHECKPOINT).exists():
                    self.save()
            yield

    def save(self, weights: dict[str, torch.Tensor] | None = None, **figures: Any) -> None:
        """The weights come first, so that a run that its checkpoint calls finished has them."""
        budget = self.budget
        if weights is not None:
            storage.write_tensors(self.path / storage.WEIGHTS, weights, budget.used() | figures)
        tensors = {f"module/{name}": value for name, value in self.module.state_dict().items()}
        for index, state in self.optimizer.state_dict()["state"].items():
            tensors |= {f"optimizer/{index}/{name}": value for name, value in state.items()}
        progress = {"seconds": budget.seconds_done, "steps": budget.steps_done, "notes": self.notes}
        storage.write_tensors(self.path / CHECKPOINT, tensors, progress)

    def _restore(self) -> None:
        tensors, progress = storage.read_tensors(self.path / CHECKPOINT)
        with storage.reading(self.path / CHECKPOINT):
            weights, states = {}, dict[int, dict[str, torch.Tensor]]()
            for key, value in tensors.items():
                owner, *rest = key.split("/")
                if owner == "module":
                    weights[rest[0]] = value
                else:
                    states.setdefault(int(rest[0]), {})[rest[1]] = value
            self.module.load_state_dict(weights)
            self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": states})
            self.budget.seconds_done = progress["seconds"]
            self.budget.steps_done = progress["steps"]
            self.notes = progress["notes"]
