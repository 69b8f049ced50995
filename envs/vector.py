"""Many dreams in one batch, as `gym.make_vec` gives them."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from eendream.envs.base import RENDER_FPS, RENDER_MODES, Size, checked_render_mode
from eendream.envs.core import Dreams
from eendream.envs.window import Window

Info = dict[str, Any]


class DreamVectorEnv(VectorEnv):
    """Takes the arguments of `DreamEnv`. A dream that has ended resets on its next step."""

    metadata = {  # noqa: RUF012
        "render_modes": RENDER_MODES,
        "render_fps": RENDER_FPS,
        "autoreset_mode": AutoresetMode.NEXT_STEP,
    }

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        render_size: Size | None = None,
        **dream: Any,
    ) -> None:
        self.dreams = Dreams(num_envs, **dream)
        self.recipe = self.dreams.recipe
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.render_mode, self.render_size = checked_render_mode(render_mode), render_size
        self.single_observation_space = self.recipe.observation_space()
        self.single_action_space = self.recipe.action_space()
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._window = Window(self.recipe.source, RENDER_FPS)
        self._steps = np.zeros(num_envs, np.int64)
        self._ended = np.zeros(num_envs, bool)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, Info]:
        super().reset(seed=seed)
        mask = (options or {}).get("reset_mask") if self.dreams.state else None
        which = None if mask is None else np.flatnonzero(mask)
        self.dreams.reset(self.np_random, which, options)
        chosen = slice(None) if which is None else which
        self._steps[chosen], self._ended[chosen] = 0, False
        return self._observed(), self._info()

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        actions = self.recipe.checked_actions(actions, (self.num_envs,))
        outcome = self.dreams.step(actions, self.np_random)
        if self._ended.any():
            self.dreams.reset(self.np_random, np.flatnonzero(self._ended))
        live = ~self._ended
        self._steps = (self._steps + 1) * live
        too_long = self._steps >= (self.max_episode_steps or np.inf)
        terminated, truncated = outcome.terminated & live, (outcome.truncated | too_long) & live
        self._ended = terminated | truncated
        info = self._info() | {"z": outcome.z * live[:, None], "_z": live}
        return self._observed(), np.where(live, outcome.rewards, 0.0), terminated, truncated, info

    def render(self) -> Any:
        """Each dream's newest frame. The window shows the first dream."""
        if self.render_mode is None:
            return None
        pictures = self.dreams.pictures(self.render_size)
        if self.render_mode == "human":
            return self._window.show(pictures[0])
        return tuple(pictures)

    def close_extras(self, **kwargs: Any) -> None:
        self._window.close()

    def _observed(self) -> np.ndarray:
        if self.render_mode == "human":
            self.render()
        return self.dreams.observations()

    def _info(self) -> Info:
        infos = self.dreams.infos()
        return infos | {f"_{name}": np.ones(self.num_envs, bool) for name in infos}
