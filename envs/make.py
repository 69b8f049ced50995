"""Making an environment from what a user gave, or from a recipe."""

import importlib
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, find_highest_version, parse_env_id

from eendream import EEN_HORIZON, spaces
from eendream.envs.base import FrameEnv
from eendream.envs.real import atari, foreign
from eendream.envs.sources import SOURCES, Source, known_source, source_of
from eendream.errors import InputError
from eendream.models.stored import ModelLike, model_recipe
from eendream.recipe import ATARI, PICTURES, RENDERED, VECTORS, Recipe, atari_id

EnvLike = str | gym.Env | Callable[..., gym.Env]  # a name or an id, an environment, or a factory
Arguments = dict[str, Any] | None
# Wrappers that change no observation, action or reward.
WATCHERS = ["PassiveEnvChecker", "OrderEnforcing", "TimeLimit"]
WATCHERS += ["RecordEpisodeStatistics", "RecordVideo", "Monitor"]


class KeepOpen(gym.Wrapper):
    """A user's own object, which is theirs to close."""

    def close(self) -> None:
        pass


def is_ours(spec: EnvSpec) -> bool:
    return str(spec.entry_point).startswith("eendream.")


def is_dream(env: EnvLike) -> bool:
    """Whether this is the id of a dream."""
    if not isinstance(env, str) or known_source(env):
        return False
    return is_ours(spec := find_spec(env)) and spec.vector_entry_point is not None


def short_horizon(env_id: str) -> int:
    """For many episodes of a dream, so that one that has stalled does not take up all the time."""
    return min(find_spec(env_id).max_episode_steps or EEN_HORIZON, EEN_HORIZON)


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
        kind = "environment" if "-v" in env_id or module else "source"
        raise InputError(
            f"There is no {kind} '{env_id}' ({error}). Choose from {', '.join(SOURCES)}, or give "
            "a Gymnasium id such as ALE/Pong-v5, or MODULE:ID."
        ) from error


def find_source(
    env: EnvLike, env_kwargs: Arguments = None, like: Recipe | None = None, **framing: Any
) -> Source:
    """`framing` is for `foreign.recipe_for`. A recipe `like` is kept, if it was made for `env`."""
    if not isinstance(env, str):
        return _own_source(env, env_kwargs or {}, like, framing)
    if source := known_source(env):
        if env_kwargs or any(framing.values()):
            raise InputError(f"The frames and rules of {env} are fixed, as its models need them.")
        return source
    spec = find_spec(env)
    if is_ours(spec):
        raise InputError(f"{env} is no real source. Choose from {', '.join(SOURCES)}.")
    arguments = spaces.own_arguments(env_kwargs or {}, spec.kwargs)
    if arguments is None:
        raise InputError("JSON cannot hold these env_kwargs. Give a factory in place of the id.")
    if like and like.source in (spec.id, atari_id(spec.id)):
        return source_of(replace(like, env_kwargs=arguments) if env_kwargs else like)
    if str(spec.entry_point).startswith("ale_py"):
        return source_of(atari.recipe_for(spec.id, arguments, framing.get("size")))
    recipe = foreign.recipe_for(spec.id, partial(foreign.make_game, spec.id, arguments), **framing)
    return source_of(replace(recipe, env_kwargs=arguments))


def _own_source(env: Any, env_kwargs: dict[str, Any], like: Recipe | None, framing: Any) -> Source:
    single = isinstance(env, gym.Env)
    if single and env_kwargs:
        raise InputError("env_kwargs go with an id or a factory, and this environment is made.")
    game = env if single or not callable(env) else env(**env_kwargs)
    if not isinstance(game, gym.Env):
        raise InputError(f"A {type(game).__name__} is no single Gymnasium environment.")
    factory = partial(KeepOpen, env) if single else partial(env, **env_kwargs)
    inner = game.unwrapped
    spaces_of = attrgetter("observation_space", "action_space")
    unchanged = spaces_of(game) == spaces_of(inner)
    if isinstance(inner, FrameEnv) and unchanged and not any(framing.values()):
        recipe, twin = inner.recipe, factory
    else:
        name, arguments = _identity(game)
        if like is None or like.source != name:
            like = foreign.recipe_for(name, lambda **_: KeepOpen(game), **framing)
        recipe = replace(like, env_kwargs=arguments)
        twin = partial(foreign.ForeignEnv, recipe, factory=factory)  # type: ignore[assignment]
    if not single:
        with factory() as other, game:
            if other.unwrapped is inner:
                raise InputError("A factory must make a new environment. Give this one itself.")
    return replace(source_of(recipe), factory=twin, single=single)


def _identity(game: gym.Env) -> tuple[str, dict[str, Any]]:
    """Its id and arguments, if those make it again. Any other name gets no twin."""
    spec, inner = game.spec, game.unwrapped
    usual = gym.registry.get(spec.id) if spec else None
    arguments = spaces.own_arguments(spec.kwargs, usual.kwargs) if spec and usual else None
    changes = []
    while isinstance(game, gym.Wrapper):
        changes += [type(game).__name__] * (type(game).__name__ not in WATCHERS)
        game = game.env
    if spec and usual and spec.max_episode_steps != usual.max_episode_steps:
        changes.append(f"a limit of {spec.max_episode_steps} steps")
    name = spec.id if spec else type(inner).__name__
    if arguments is None or changes:
        return f"{name} ({', '.join(changes) or 'an object'})", arguments or {}
    return name, arguments


def has_twin(recipe: Recipe) -> bool:
    """A stored recipe may name only an id that is registered already, so it imports nothing."""
    if any(source.recipe == recipe for source in SOURCES.values()):
        return True
    spec = gym.registry.get(recipe.source)
    live = recipe.preprocessing in (ATARI, VECTORS, PICTURES, RENDERED)
    return live and spec is not None and not is_ours(spec)


def make_twin(
    of: Recipe | Source, max_episode_steps: int | None = None, **rendering: Any
) -> gym.Env:
    source, recipe = (of, of.recipe) if isinstance(of, Source) else (source_of(of), of)
    if source.factory is not None:
        env = source.factory()
    elif not has_twin(recipe):
        raise InputError(f"'{recipe.source}' has no real twin here: it is no registered id.")
    elif source.name:
        return gym.make(source.env_id, max_episode_steps=max_episode_steps, **rendering)
    else:
        kind = atari.AtariEnv if recipe.preprocessing == ATARI else foreign.ForeignEnv
        env = kind(recipe, **rendering)
    return env if max_episode_steps is None else gym.wrappers.TimeLimit(env, max_episode_steps)


def twin_of_model(model: ModelLike | None = None, flat: bool = False, **rendering: Any) -> gym.Env:
    if model is None:
        raise InputError("Say which model's source to make, as in model='runs/mine'.")
    recipe = model_recipe(model)
    if recipe.preprocessing != ATARI:  # the games of all others are whole anyway
        rendering.pop("whole_game", None)
    twin: Any = make_twin(recipe, **rendering).unwrapped
    twin.nest(not flat)
    return twin


def env_factory(
    env: EnvLike,
    model: ModelLike | None = None,
    env_kwargs: Arguments = None,
    like: Recipe | None = None,
) -> Callable[[], gym.Env]:
    """What makes a dream, or anything real as its twin."""
    spec = find_spec(env) if isinstance(env, str) and not known_source(env) else None
    if spec and is_ours(spec):
        options = (env_kwargs or {}) | ({} if model is None else {"model": model})
        if spec.id in ("EENDream-v0", "EENReal-v0"):
            options["flat"] = True
        if options.get("whole_game"):
            options.setdefault("max_episode_steps", -1)
        return partial(foreign.make_game, spec.id, options)
    if model is not None:
        raise InputError(f"{env} is no id of a dream, so it takes no model.")
    return partial(make_twin, find_source(env, env_kwargs, like))


def recipe_of(env: gym.Env) -> Recipe:
    return env.get_wrapper_attr("recipe")
