"""Many dreams in one batch, as `gym.make_vec` gives them."""

from typing import Any

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from eendream.envs.base import RENDER_FPS, RENDER_MODES, Size, checked_render_mode
from eendream.envs.core import Dreams
from eendream.envs.snapshot import Snapshot
from eendream.envs.window import Window
from eendream.replay import on_device

Info = dict[str, Any]


class DreamVectorEnv(VectorEnv):
    """Takes the arguments of `DreamEnv`, and these:

    autoreset_mode: Gymnasium's. By default a dream that has ended resets on its next step.
    tensors: return observations, rewards and ends as tensors. Frames then never leave `device`.
    """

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
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        tensors: bool = False,
        **dream: Any,
    ) -> None:
        self.autoreset_mode, self.tensors = AutoresetMode(autoreset_mode), tensors
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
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
        self._waiting = np.zeros(num_envs, bool)  # for their reset on the next step

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        super().reset(seed=seed)
        mask = (options or {}).get("reset_mask") if self.dreams.state else None
        self._restart(None if mask is None else np.flatnonzero(mask), options)
        return self._observed(), self._info()

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        actions = actions.cpu() if isinstance(actions, torch.Tensor) else actions
        actions = self.recipe.checked_actions(actions, (self.num_envs,))
        outcome = self.dreams.step(actions, self.np_random)
        live = ~self._waiting
        self._steps += 1
        if not live.all():
            self._restart(np.flatnonzero(~live))
        too_long = self._steps >= (self.max_episode_steps or np.inf)
        terminated, truncated = outcome.terminated & live, (outcome.truncated | too_long) & live
        info: Info = {"z": outcome.z * live[:, None], "_z": live}
        ended = terminated | truncated
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self._waiting = ended
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            info |= self._final(ended)
            self._restart(np.flatnonzero(ended))
        results: list[Any] = [np.where(live, outcome.rewards, 0.0), terminated, truncated]
        if self.tensors:
            results[0] = results[0].astype(np.float32)
            results = [on_device(self.dreams.model, result) for result in results]
        return self._observed(), results[0], results[1], results[2], info | self._info()

    def snapshot(self) -> Snapshot:
        return self.dreams.snapshot()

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

    def _restart(self, which: np.ndarray | None, options: dict[str, Any] | None = None) -> None:
        self.dreams.reset(self.np_random, which, options)
        chosen = slice(None) if which is None else which
        self._steps[chosen], self._waiting[chosen] = 0, False

    def _final(self, ended: np.ndarray) -> Info:
        last = np.full(self.num_envs, None)
        for number in np.flatnonzero(ended):
            last[number] = self.dreams.observations(number, self.tensors)
        final = {"final_obs": last, "final_info": self._info(ended)}
        return final | {f"_{name}": ended for name in final}

    def _observed(self) -> Any:
        if self.render_mode == "human":
            self.render()
        return self.dreams.observations(tensor=self.tensors)

    def _info(self, mask: np.ndarray | None = None) -> Info:
        infos = self.dreams.infos()
        mask = np.ones(self.num_envs, bool) if mask is None else mask
        return infos | {f"_{name}": mask for name in infos}
