"""Making one of our environments from what a user typed."""

import gymnasium as gym

from eendream.errors import InputError
from eendream.recipe import Recipe


def make_env(env_id: str, model: str | None = None) -> gym.Env:
    ours = {
        name: spec
        for name, spec in gym.registry.items()
        if str(spec.entry_point).startswith("eendream.")
    }
    spec = ours.get(env_id.removeprefix("eendream:"))
    if spec is None:
        raise InputError(f"There is no environment '{env_id}'. Choose from {', '.join(ours)}.")
    if model is None:
        return gym.make(spec)
    if spec.vector_entry_point is None:
        raise InputError(f"{env_id} is real, so it takes no model.")
    return gym.make(spec, model=model)


def recipe_of(env: gym.Env) -> Recipe:
    return env.get_wrapper_attr("recipe")
