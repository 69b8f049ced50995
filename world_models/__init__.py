"""Learned simulators as Gymnasium environments. Importing this registers their ids."""

from importlib import import_module
from typing import Any

import gymnasium as gym

from eendream.errors import InputError

# The main calls, by their modules. They load on first use, as most of them need torch.
_MODULES = {
    "agents.agent": ["load_agent"],
    "agents.clone": ["train_clone"],
    "agents.collect": ["record"],
    "agents.compare": ["evaluate_twin"],
    "agents.evaluate": ["score_agent"],
    "agents.loop": ["train_loop"],
    "agents.planner": ["Planner"],
    "agents.rank": ["rank_agents"],
    "agents.train": ["train_agent"],
    "budget": ["Budget"],
    "crane.train": ["train_crane"],
    "een.presets": ["preset_for"],
    "een.train": ["train_een"],
    "envs.sb3": ["DreamVecEnv"],
    "episodes": ["Episodes"],
    "evaluation.scores": ["evaluate_psnr", "evaluate_rollout"],
    "models": ["Prediction", "WorldModel", "load_model", "register_model", "save_model"],
    "recipe": ["Recipe"],
    "recordings.convert": ["convert"],
    "recordings.minari": ["export_minari"],
    "shards": ["write_episodes"],
    "tools.play": ["play"],
    "tools.render": ["render"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = ["InputError"] + list(_HOMES)  # noqa: RUF005


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eendream' has no attribute '{name}'")
    return getattr(import_module(f"eendream.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


EEN_HORIZON = 1000  # steps after which an EEN dream is truncated
ATARI_HORIZON = 27_000  # the usual 30 minutes, which lets a whole game end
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


def _register(name: str, twin: str, horizon: int | None, dream_horizon: int | None = None) -> None:
    entry_point, options = f"eendream.envs.real.{twin}", {"source": name.lower()}
    gym.register(f"EENReal-{name}-v0", entry_point, max_episode_steps=horizon, kwargs=options)
    if dream_horizon:
        _register_dream(f"EENDream-{name}-v0", dream_horizon, imitates=name.lower())


_register_dream("EENDream-v0", EEN_HORIZON)
gym.register("EENReal-v0", "eendream.envs.make:twin_of_model")
for _game in "Breakout", "Seaquest", "Pong", "Boxing":
    _register(_game, "atari:AtariEnv", None, ATARI_HORIZON)
_register("FlappyBird", "flappy:FlappyEnv", None, EEN_HORIZON)
_register("PushT", "pusht:PushTEnv", 100, 100)
_register("CarRacing", "racing:RacingEnv", 250, 250)
_register("Flapping", "flappy:FlappingEnv", None)
_register("Poke", "pusht:PokeEnv", 20)
_register("Driving", "racing:RacingEnv", 250)
_register_dream("CraneDream-v0", None, imitates="crane")
gym.register("Crane-v0", "eendream.envs.real.crane:CraneEnv")
_register_dream("CraneDream-Reach-v0", REACH_HORIZON, imitates="crane-reach")
gym.register("Crane-Reach-v0", "eendream.envs.real.reach:ReachEnv", max_episode_steps=REACH_HORIZON)
