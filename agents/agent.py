"""Agents that choose actions: ours, stored ones, and users' own."""

import re
from dataclasses import replace
from inspect import signature
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
import torch
from numpy import ndarray
from stable_baselines3.common.policies import ActorCriticPolicy

from eendream import storage
from eendream.agents.defaults import defaults_for
from eendream.agents.human import HumanAgent
from eendream.agents.network import loaded, new_policy, policy_for, policy_input
from eendream.agents.planner import Planner
from eendream.agents.sb3_zip import read_zip
from eendream.agents.scripted import SCRIPTS, ScriptedAgent
from eendream.agents.user_policy import UserPolicy, fingerprint
from eendream.envs.core import open_world
from eendream.envs.real.foreign import ForeignEnv
from eendream.envs.sources import source_of
from eendream.errors import InputError
from eendream.models.stored import ModelLike, model_recipe
from eendream.recipe import Recipe
from eendream.spaces import our_actions

UNTRAINED = "random", "planner", "scripted", "human"


class Agent(Protocol):
    def act(self, observations: ndarray, rng: np.random.Generator, first: Any = False) -> ndarray:
        """An action for each observation of a batch. `first` tells those that start an episode."""


class RandomAgent:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def act(self, observations: ndarray, rng: np.random.Generator, first: Any = False) -> ndarray:
        return self.recipe.random_actions(rng, len(observations))


class PolicyAgent:
    """Samples from an actor-critic policy. Its likeliest action alone can stall a game."""

    def __init__(self, recipe: Recipe, policy: Any) -> None:
        self.recipe, self.policy = recipe, policy

    @torch.inference_mode()
    def logits(self, observations: ndarray) -> ndarray:
        """For continuous actions these are their means."""
        policy = self.policy
        stack = policy_input(self.recipe, observations, getattr(policy, "network", "large"))
        features = policy.extract_features(torch.tensor(stack, device=policy.device))
        return policy.action_net(policy.mlp_extractor.forward_actor(features)).cpu().numpy()

    def act(self, observations: ndarray, rng: np.random.Generator, first: Any = False) -> ndarray:
        logits = self.logits(observations)
        if self.recipe.continuous:
            noise = self.policy.log_std.detach().exp().cpu().numpy() * rng.normal(size=logits.shape)
            return self.recipe.checked_actions(logits + noise, (len(logits),))
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


AgentLike = Any  # a name or a path, an `Agent`, a function of one observation, or an SB3 model


def load_agent(name: AgentLike, recipe: Recipe, model: ModelLike | None = None) -> Agent:
    """A name is one of `UNTRAINED`, a shipped one, a folder, an SB3 zip, or MODULE:OBJECT.

    The planner plans with `model`, or else with the shipped model of the recipe's source.
    """
    name = imported(name)
    if hasattr(name, "act") and "first" in signature(name.act).parameters:
        _require_fit(getattr(name, "recipe", recipe), recipe, "The agent")
        return name
    if callable(name) or hasattr(name, "predict") or hasattr(name, "act"):
        return UserPolicy(name)
    if not isinstance(name, str | Path):
        raise InputError(f"A {type(name).__name__} is no agent, function or SB3 model.")
    if name == "random":
        return RandomAgent(recipe)
    if name == "planner":
        return _planner(recipe, model)
    if name == "human":
        return HumanAgent(recipe)
    if name == "scripted":
        if defaults_for(recipe).player != name:
            raise InputError(
                "Only pong, boxing, flappybird, flapping, pusht, carracing and driving have "
                "scripted players."
            )
        return ScriptedAgent(recipe, SCRIPTS[recipe.source])
    path = storage.find(name, "agent")
    return PolicyAgent(recipe, (read_zip if path.is_file() else _read_policy)(path, recipe))


def imported(name: Any) -> Any:
    """What a MODULE:NAME stands for. Anything else stays as it is."""
    try:
        return resolve_name(name) if _names_object(name) else name
    except (ImportError, AttributeError) as error:
        raise InputError(f"Cannot import {name}: {error}") from error


def act_in(
    agent: Agent, envs: list[gym.Env], observations: ndarray, rng: np.random.Generator, first: Any
) -> ndarray:
    """`agent.act`, except that a user's policy has the spaces of the user's own environment."""
    twins: list[Any] = [env.unwrapped for env in envs]
    game = twins[0].game if isinstance(twins[0], ForeignEnv) else None
    if isinstance(agent, UserPolicy) and game and agent.sees(game.observation_space):
        return our_actions(agent.act([x.native for x in twins], rng, first), game.action_space)
    return agent.act(observations, rng, first)


def usual_agent(recipe: Recipe) -> str | Path:
    """The source's own player, whatever folders the user has of that name."""
    player = defaults_for(recipe).player
    return storage.shipped("agent").get(player, player)


def agent_name(agent: AgentLike) -> str:
    return str(agent) if isinstance(agent, str | Path) else fingerprint(agent)


def agent_recipe(agent: AgentLike, model: ModelLike | None = None) -> Recipe | None:
    """How an agent sees its world, where it or the planner's `model` tells."""
    if not isinstance(agent, str | Path) or _names_object(agent):
        return getattr(agent, "recipe", None)
    if agent in UNTRAINED:
        return None if model is None else model_recipe(model)
    return None if storage.find(agent, "agent").is_file() else storage.read_recipe(agent, "agent")


def _names_object(name: AgentLike) -> bool:
    named = isinstance(name, str) and re.fullmatch(r"[\w.]+:[\w.]+", name)
    return bool(named) and not Path(name).exists()


def _require_fit(own: Recipe, recipe: Recipe, name: str) -> None:
    """It may play with other arguments of the environment, which change no space."""
    replace(own, env_kwargs=recipe.env_kwargs).require_same(recipe, name, "this environment")


def _read_policy(path: Path, recipe: Recipe) -> ActorCriticPolicy:
    _require_fit(storage.read_recipe(path, "agent"), recipe, f"Agent {path.name}")
    weights, _ = storage.read_tensors(path / storage.WEIGHTS)
    network = storage.read_config(path, "agent")["network"]
    with storage.reading(path / storage.WEIGHTS):
        return loaded(new_policy(recipe, *policy_for(recipe, network)), weights)


def _planner(recipe: Recipe, model: ModelLike | None) -> Planner:
    source = source_of(recipe)
    name = model or storage.shipped("model").get(source.model or "")
    if name is None:
        raise InputError("The planner needs --model here: no shipped one fits this environment.")
    world = open_world(name, source)
    _require_fit(world.recipe, recipe, "The planner's model")
    return Planner(world, defaults_for(recipe).horizon, defaults_for(recipe).discount)
