"""What all our single environments share: spaces from a recipe, and rendering."""

from typing import Any

import gymnasium as gym
import numpy as np

from eendream.envs.keys import key_map
from eendream.envs.window import Window
from eendream.errors import InputError, require_range
from eendream.evaluation.pictures import resized, to_rgb
from eendream.recipe import Recipe

RENDER_MODES = ["rgb_array", "human"]
RENDER_FPS = 15

Size = tuple[int, int]  # height, width


def checked_render_mode(render_mode: str | None) -> str | None:
    if render_mode not in (None, *RENDER_MODES):
        raise InputError(f"render_mode must be one of {RENDER_MODES}, not {render_mode!r}.")
    return render_mode


class FrameEnv(gym.Env[Any, Any]):
    metadata = {"render_modes": RENDER_MODES, "render_fps": RENDER_FPS}  # noqa: RUF012

    def __init__(self, recipe: Recipe, render_mode: str | None, render_size: Size | None) -> None:
        for side in render_size or ():
            require_range("render_size", side, 1, 4096)
        self.render_size = None if render_size is None else (render_size[0], render_size[1])
        self.recipe, self._nested = recipe, False
        self.observation_space = recipe.observation_space()
        self.action_space = recipe.action_space()
        self.render_mode = checked_render_mode(render_mode)
        self._window = Window(recipe.source, RENDER_FPS)
        self._frame = np.zeros(recipe.frame_shape, recipe.dtype)

    def nest(self, wanted: bool) -> None:
        """Give a `Dict` of vectors as that, as users expect. Our own agents take one vector."""
        self._nested = wanted
        if wanted:
            self.observation_space = self.recipe.nested_space()

    def get_action_meanings(self) -> list[str]:
        return list(self.recipe.actions)

    def get_keys_to_action(self) -> dict[tuple[int, ...], Any]:
        return key_map(self.recipe)

    def origins(self) -> dict[str, str]:
        """For `Episodes.summary`."""
        return {"frames": f"{self.recipe.source} ({self.recipe.preprocessing})"}

    def picture(self, size: Size | None = None) -> np.ndarray:
        """The newest frame as RGB, (height, width, 3)."""
        return resized(to_rgb(self._frame), size)

    def render(self) -> Any:
        if self.render_mode == "human":
            self._window.show(self.picture(self.render_size))
        return self.picture(self.render_size) if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        self._window.close()

    def _observed(self, observation: np.ndarray) -> Any:
        """Keep the newest frame for rendering, and return a copy that the caller may change."""
        self._frame = self.recipe.newest_frame(observation)
        if self.render_mode == "human":
            self.render()
        return self.recipe.nested(observation.copy()) if self._nested else observation.copy()
