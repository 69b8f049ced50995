"""The reaching task on the real crane."""

from typing import Any

import numpy as np

from eendream.envs.base import FrameEnv, Size
from eendream.envs.real.crane import CELLS, moved, picture_at
from eendream.envs.sources import SOURCES


class ReachEnv(FrameEnv):
    """Bring the ray-traced crane to a goal picture.

    Observation: `uint8 (48, 64, 6)`, the goal's picture and then the crane's.
    Actions: 0 left, 1 right, 2 up, 3 down. Reward: 1 for a move nearer, -1 for a move away.
    Start: two different cells, at random. End: at the goal, with `info["is_success"]`.
    `info["distance"]` is the fewest moves that are left.
    """

    def __init__(self, render_mode: str | None = None, render_size: Size | None = None) -> None:
        super().__init__(SOURCES["crane-reach"].recipe, render_mode, render_size)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        numbers = self.np_random.choice(CELLS[0] * CELLS[1], 2, replace=False)
        self.goal, self.cell = np.transpose(np.unravel_index(numbers, CELLS))
        return self._observation(), {"distance": self._distance()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        before = self._distance()
        self.cell = moved(self.cell, self.recipe.checked_actions(action))
        after = self._distance()
        info = {"distance": after, "is_success": after == 0}
        return self._observation(), float(before - after), after == 0, False, info

    def _distance(self) -> int:
        return int(np.abs(self.goal - self.cell).sum())

    def _observation(self) -> np.ndarray:
        size = self.recipe.frame_shape[1:]
        pictures = [picture_at(*cell.tolist(), size) for cell in (self.goal, self.cell)]
        return self._observed(np.concatenate(pictures, axis=2))
