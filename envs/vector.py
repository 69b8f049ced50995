"""Many dreams in one batch, as `gym.make_vec` gives them."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from eendream.envs.base import RENDER_FPS, RENDER_MODES, Size, checked_render_mode
from eendream.envs.core import Dreams
from eendream.envs.snapshot import Snapshot
from eendream.envs.window import Window
from eendream.errors import InputError, require_range
from eendream.models.rollouts import on_device
from eendream.recipe import as_array

Info = dict[str, Any]
COPIES = 5  # of a batch's observations that a step may hold at once, with the caller's


class Generators:
    """One for each dream of a batch, in place of one for all."""

    def __init__(self, each: Sequence[np.random.Generator]) -> None:
        self.each = each

    def integers(self, high: int, size: int) -> np.ndarray:
        return np.array([rng.integers(high) for rng in self.each])

    def random(self, size: tuple[int, int], dtype: Any) -> np.ndarray:
        return np.stack([rng.random(size[1], dtype) for rng in self.each])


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
        flat: bool = False,
        **dream: Any,
    ) -> None:
        if max_episode_steps not in (None, -1):  # Gymnasium's two ways to set no limit
            require_range("max_episode_steps", max_episode_steps, 1, 10**18)
        self.autoreset_mode, self.tensors = AutoresetMode(autoreset_mode), tensors
        self.metadata = self.metadata | {"autoreset_mode": self.autoreset_mode}
        self.dreams = Dreams(num_envs, **dream)
        self.recipe = self.dreams.recipe
        self.num_envs = num_envs
        self.max_episode_steps = None if max_episode_steps == -1 else max_episode_steps
        self.render_mode, self.render_size = checked_render_mode(render_mode), render_size
        self.single_observation_space: Any = self.recipe.observation_space()
        self.single_action_space = self.recipe.action_space()
        self.observation_space = _batched(self.single_observation_space, num_envs)
        self._nested = bool(self.recipe.keys) and not flat
        if self._nested:
            self.single_observation_space = self.recipe.nested_space()
            self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._window = Window(self.recipe.source, RENDER_FPS)
        self._steps = np.zeros(num_envs, np.int64)
        self._waiting = np.zeros(num_envs, bool)  # for their reset on the next step
        self._generators: list[np.random.Generator] = []  # after a list of seeds

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Any, Info]:
        """With a list of seeds, each dream's chance comes from its own seed alone."""
        mask = as_array((options or {}).get("reset_mask", np.ones(self.num_envs, bool)))
        if mask.shape != (self.num_envs,) or mask.dtype != bool:
            raise InputError(f"reset_mask must be {self.num_envs} booleans, not {mask!r}.")
        if not (mask.all() or self.dreams.state):
            raise InputError("The first reset must be of all dreams, without a reset_mask.")
        self._seed(seed, mask)
        self._restart(None if mask.all() else np.flatnonzero(mask), options)
        return self._observed(), self._info(mask)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, Info]:
        actions = self.recipe.checked_actions(actions, (self.num_envs,))
        outcome = self.dreams.step(actions, self._chance())
        live = ~self._waiting
        self._steps += 1
        if not live.all():
            self._restart(np.flatnonzero(~live))
        too_long = self._steps >= (self.max_episode_steps or np.inf)
        terminated, truncated = outcome.terminated & live, (outcome.truncated | too_long) & live
        ended, info = terminated | truncated, Info()
        if self.autoreset_mode is AutoresetMode.NEXT_STEP:
            self._waiting = ended
        elif self.autoreset_mode is AutoresetMode.SAME_STEP and ended.any():
            info = self._final(ended, outcome.info)
            self._restart(np.flatnonzero(ended))
        info |= _masked(outcome.info, live & ~info.get("_final_obs", False & live))
        results: Any = [np.where(live, outcome.rewards, 0.0), terminated, truncated]
        if self.tensors:
            results[0] = results[0].astype(np.float32)
            results = [on_device(self.dreams.model, result) for result in results]
        rewards, terminated, truncated = results
        info |= self._info(np.ones(self.num_envs, bool))
        return self._observed(), rewards, terminated, truncated, info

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

    def _seed(self, seed: Any, mask: np.ndarray) -> None:
        if np.ndim(seed) == 0:
            super().reset(seed=None if seed is None else int(seed))
            self._generators = self._generators if seed is None else []
            return
        if len(seed) != self.num_envs:
            raise InputError(f"Give one seed, or {self.num_envs}, and not {len(seed)}.")
        old = self._generators or self.np_random.spawn(self.num_envs)
        self._generators = [
            np.random.default_rng(x) if chosen and x is not None else rng
            for x, chosen, rng in zip(seed, mask, old, strict=True)
        ]

    def _chance(self, which: np.ndarray | None = None) -> Any:
        each = self._generators
        if not each:
            return self.np_random
        return Generators(each if which is None else [each[x] for x in which])

    def _restart(self, which: np.ndarray | None, options: dict[str, Any] | None = None) -> None:
        self.dreams.reset(self._chance(which), which, options)
        chosen = slice(None) if which is None else which
        self._steps[chosen], self._waiting[chosen] = 0, False

    def _final(self, ended: np.ndarray, of_step: Info) -> Info:
        last = np.full(self.num_envs, None)
        for number in np.flatnonzero(ended):
            last[number] = self._observations(number)
        final = {"final_obs": last, "final_info": self._info(ended) | _masked(of_step, ended)}
        return final | {f"_{name}": ended for name in final}

    def _observed(self) -> Any:
        if self.render_mode == "human":
            self.render()
        return self._observations(slice(None))

    def _observations(self, which: Any) -> Any:
        observations = self.dreams.observations(which, self.tensors)
        return self.recipe.nested(observations) if self._nested else observations

    def _info(self, mask: np.ndarray) -> Info:
        return _masked(self.dreams.infos(), mask)


def _masked(infos: Info, mask: np.ndarray) -> Info:
    """In Gymnasium's form, where "_name" tells which dreams have a "name"."""
    values = {name: (x.T * mask).T for name, x in infos.items()}
    return values | {f"_{name}": mask.copy() for name in infos}


def _batched(single: Box, count: int) -> Box:
    """As `batch_space`, whose four arrays of bounds would each be as large as a batch."""
    size = count * single.low.nbytes
    try:
        np.empty(COPIES * size, np.uint8)
    except MemoryError as error:
        needed = f"{count:,} of these dreams need about {COPIES * size / 2**30:.1f} GiB"
        raise InputError(f"{needed}, which is more than there is. Lower num_envs.") from error
    batch = copy.copy(single)
    batch._shape = (count, *single.shape)
    for name in "low", "high", "bounded_below", "bounded_above":
        setattr(batch, name, np.broadcast_to(getattr(single, name), batch.shape))
    return batch
