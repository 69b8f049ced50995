"""The batched dream as a Stable-Baselines3 `VecEnv`."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env.base_vec_env import VecEnv, VecEnvIndices, VecEnvStepReturn

from eendream.envs.make import find_spec, is_dream
from eendream.errors import InputError


class DreamVecEnv(VecEnv):
    """Takes a dream's id or a model, and the arguments of `gym.make_vec`.

    At the dream's horizon it gives `terminal_observation` and `TimeLimit.truncated`, so that the
    learner bootstraps. Like SB3's `Monitor`, it reports each finished `episode`.
    """

    def __init__(self, env_id: Any, num_envs: int = 32, **options: Any) -> None:
        if not isinstance(env_id, str):
            env_id, options["model"] = "EENDream-v0", env_id
        if not is_dream(env_id):
            raise InputError(f"{env_id} is no dream. Use Stable-Baselines3's make_vec_env for it.")
        mode = AutoresetMode(options.pop("autoreset_mode", "SameStep"))
        if options.get("tensors") or mode is not AutoresetMode.SAME_STEP:
            raise InputError("Stable-Baselines3 needs arrays, and resets in the same step.")
        self.batch = gym.make_vec(find_spec(env_id).id, num_envs, autoreset_mode=mode, **options)
        self.returns, self.lengths = np.zeros(num_envs), np.zeros(num_envs, np.int64)
        spaces = self.batch.single_observation_space, self.batch.single_action_space
        super().__init__(num_envs, *spaces)

    def reset(self) -> np.ndarray:
        observations, _ = self.batch.reset(seed=self._seeds[0], options=self._options[0])
        self._reset_seeds()
        self._reset_options()
        self.returns[:], self.lengths[:] = 0, 0
        return observations

    def step_async(self, actions: np.ndarray) -> None:
        self.actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self.batch.step(self.actions)
        self.returns += rewards
        self.lengths += 1
        dones, cut = terminated | truncated, (truncated & ~terminated).tolist()
        infos: list[dict[str, Any]] = [{"TimeLimit.truncated": x} for x in cut]
        for number, own in enumerate(infos):
            given = info["final_info"] if dones[number] else info
            own |= {x: given[x][number] for x in given if not x.startswith(("_", "final_"))}
        for number in np.flatnonzero(dones).tolist():
            episode = {"r": float(self.returns[number]), "l": int(self.lengths[number])}
            infos[number] |= {"terminal_observation": info["final_obs"][number], "episode": episode}
        self.returns[dones], self.lengths[dones] = 0, 0
        return observations, rewards.astype(np.float32), dones, infos

    def get_images(self) -> Sequence[Any]:
        return self.batch.render() or [None] * self.num_envs

    def close(self) -> None:
        self.batch.close()

    # The dreams are one object, so whatever is asked of some of them is asked of the batch.
    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self.batch, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self.batch, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        result = getattr(self.batch, method_name)(*args, **kwargs)
        return [result for _ in self._get_indices(indices)]

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        return [wrapper_class is Monitor for _ in self._get_indices(indices)]
