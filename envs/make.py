"""Making one of our environments from what a user typed."""

from pathlib import Path

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from eendream.errors import InputError
from eendream.recipe import Recipe


def is_ours(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("eendream.")


def find_spec(env_id: str) -> EnvSpec:
    ours = {name: spec for name, spec in gym.registry.items() if is_ours(spec)}
    spec = ours.get(env_id.removeprefix("eendream:"))
    if spec is None:
        raise InputError(f"There is no environment '{env_id}'. Choose from {', '.join(ours)}.")
    return spec


def is_dream(spec: EnvSpec) -> bool:
    return spec.vector_entry_point is not None


def make_env(env_id: str, model: str | Path | None = None) -> gym.Env:
    spec = find_spec(env_id)
    if model is None:
        return gym.make(spec)
    if not is_dream(spec):
        raise InputError(f"{env_id} is real, so it takes no model.")
    return gym.make(spec, model=model)


def recipe_of(env: gym.Env) -> Recipe:
    return env.get_wrapper_attr("recipe")
