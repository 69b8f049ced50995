"""Learned simulators as Gymnasium environments. Importing this registers their ids."""

from typing import Any

import gymnasium as gym

from eendream.errors import InputError

__all__ = ["InputError"]

EEN_HORIZON = 1000  # steps after which an EEN dream is truncated
REACH_HORIZON = 100  # no goal is more than 44 moves away


def _register_dream(env_id: str, horizon: int | None, **defaults: Any) -> None:
    # Entry points are strings, so that torch loads only when an environment is made.
    gym.register(
        env_id,
        entry_point="eendream.envs.dream:DreamEnv",
        vector_entry_point="eendream.envs.vector:DreamVectorEnv",
        max_episode_steps=horizon,
        kwargs=defaults,
    )


_register_dream("EENDream-v0", EEN_HORIZON)
_register_dream("EENDream-Breakout-v0", EEN_HORIZON, model="breakout", imitates="breakout")
gym.register("EENReal-Breakout-v0", "eendream.envs.atari:AtariEnv", kwargs={"source": "breakout"})
_register_dream("CraneDream-v0", None, model="crane", imitates="crane")
gym.register("Crane-v0", "eendream.envs.crane:CraneEnv")
_register_dream("CraneDream-Reach-v0", REACH_HORIZON, model="crane", imitates="crane-reach")
gym.register("Crane-Reach-v0", "eendream.envs.reach:ReachEnv", max_episode_steps=REACH_HORIZON)
