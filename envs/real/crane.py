"""The real crane."""

from functools import lru_cache
from typing import Any

import numpy as np

from eendream.envs.base import FrameEnv, Size
from eendream.envs.real.raytrace import scene, trace
from eendream.envs.sources import SOURCES

CELLS = (25, 21)  # of yaw, and of the ball's height
CENTRE = (12, 10)
CELL_SIZE = 0.0625  # in radians of yaw, and in height
MOVES = np.array([(-1, 0), (1, 0), (0, 1), (0, -1)])


@lru_cache(CELLS[0] * CELLS[1])
def picture_at(yaw_cell: int, height_cell: int, size: Size) -> np.ndarray:
    return trace(scene((yaw_cell - CENTRE[0]) * CELL_SIZE, height_cell * CELL_SIZE), *size)


def moved(cell: np.ndarray, action: np.ndarray) -> np.ndarray:
    return (cell + MOVES[action]).clip(0, np.array(CELLS) - 1)


class CraneEnv(FrameEnv):
    """A ray-traced crane on a grid of 25 x 21 cells. It stops at the edges.

    Observation: `uint8 (48, 64, 3)`. Actions: 0 left, 1 right, 2 up, 3 down.
    Start: the centre. It has no reward and no end. `info["cell"]` is (yaw, height).
    """

    def __init__(self, render_mode: str | None = None, render_size: Size | None = None) -> None:
        super().__init__(SOURCES["crane"].recipe, render_mode, render_size)
        self.cell = np.array(CENTRE)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = np.array(CENTRE)
        return self._observed(self.picture()), {"cell": self.cell.copy()}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self.cell = moved(self.cell, self.recipe.checked_actions(action))
        return self._observed(self.picture()), 0.0, False, False, {"cell": self.cell.copy()}

    def picture(self, size: Size | None = None) -> np.ndarray:
        return picture_at(*self.cell.tolist(), size or self.recipe.frame_shape[1:]).copy()
