"""Saved states of dreams."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from eendream.models.protocol import State, take_rows


@dataclass(frozen=True)
class Snapshot:
    """Give it to `reset(options={"state": ...})`. Index it to pick or repeat dreams of a batch."""

    state: State
    positions: np.ndarray  # in the recording, for encoded z

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, which: Any) -> "Snapshot":
        numbers = np.atleast_1d(np.arange(len(self))[which])
        return Snapshot(take_rows(self.state, numbers), self.positions[numbers])
