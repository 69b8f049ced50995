"""Making an environment from what a user typed, or from a recipe."""

import importlib
from pathlib import Path
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from eendream import storage
from eendream.envs import foreign
from eendream.envs.atari import AtariEnv
from eendream.envs.sources import SOURCES, Source, known_source, source_of
from eendream.errors import InputError
from eendream.recipe import ATARI, PICTURES, RENDERED, VECTORS, Recipe, atari_id


def is_ours(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("eendream.")


def is_dream(spec: EnvSpec) -> bool:
    return is_ours(spec) and spec.vector_entry_point is not None


def find_spec(env_id: str) -> EnvSpec:
    """As in `gym.make`, "module:Name-v0" first imports the module that registers the id."""
    module, _, name = env_id.rpartition(":")
    try:
        if module:
            importlib.import_module(module)
        namespace, base, version = parse_env_id(name)
        newest = find_highest_version(namespace, base) if version is None else None
        return gym.spec(name if newest is None else f"{name}-v{newest}")
    except (gym.error.Error, ImportError) as error:
        raise InputError(
            f"There is no environment '{env_id}' ({error}). Give a Gymnasium id, or MODULE:ID."
        ) from error


def find_source(name: str, **framing: Any) -> Source:
    """One of ours, or any Gymnasium id. `framing` is for `foreign.recipe_for`."""
    source = known_source(name)
    if source is not None:
        if any(framing.values()):
            raise InputError(f"The frames of {name} are fixed, as its shipped models need them.")
        return source
    try:
        spec = find_spec(name)
    except InputError as error:
        if "-v" in name or ":" in name:
            raise
        raise InputError(
            f"There is no source '{name}'. Choose from {', '.join(SOURCES)}, "
            "or give a Gymnasium id such as ALE/Pong-v5."
        ) from error
    if is_ours(spec):
        raise InputError(f"{name} is no real source. Choose from {', '.join(SOURCES)}.")
    return source_of(foreign.recipe_for(spec.id, **framing))


def has_twin(recipe: Recipe) -> bool:
    """A stored recipe may name only an id that is registered already, so it imports nothing."""
    if any(source.recipe == recipe for source in SOURCES.values()):
        return True
    live = ATARI, VECTORS, PICTURES, RENDERED
    spec = gym.registry.get(recipe.source)
    return recipe.preprocessing in live and spec is not None and not is_ours(spec)


def make_twin(recipe: Recipe, max_episode_steps: int | None = None, **rendering: Any) -> gym.Env:
    if not has_twin(recipe):
        raise InputError(f"'{recipe.source}' has no real twin here: it is no registered id.")
    source = source_of(recipe)
    if source in SOURCES.values():
        return gym.make(source.env_id, max_episode_steps=max_episode_steps, **rendering)
    env = (AtariEnv if recipe.preprocessing == ATARI else foreign.ForeignEnv)(recipe, **rendering)
    return env if max_episode_steps is None else gym.wrappers.TimeLimit(env, max_episode_steps)


def twin_of_model(model: str | Path | None = None, **rendering: Any) -> gym.Env:
    if model is None:
        raise InputError("Say which model's source to make, as in model='runs/mine'.")
    return make_twin(stored_recipe(model, "model"), **rendering).unwrapped


def stored_recipe(name: str | Path, kind: str) -> Recipe:
    folder = storage.find(name, kind)
    with storage.reading(folder / storage.CONFIG):
        return Recipe.from_json(storage.read_config(folder, kind)["recipe"])


def make_env(env_id: str, model: str | Path | None = None, like: Recipe | None = None) -> gym.Env:
    """An id that is not ours is seen through the recipe `like`, if that was made for it."""
    spec = find_spec(env_id)
    if model is not None and not (is_dream(spec) or spec.id == "EENReal-v0"):
        raise InputError(f"{env_id} is real, so it takes no model.")
    if is_ours(spec):
        return gym.make(spec) if model is None else gym.make(spec, model=model)
    return make_twin(
        like
        if like and like.source in (spec.id, atari_id(spec.id))
        else foreign.recipe_for(spec.id)
    )


def recipe_of(env: gym.Env) -> Recipe:
    return env.get_wrapper_attr("recipe")
