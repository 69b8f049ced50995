"""Agents that choose actions: random, planning, stored by us, or from a Stable-Baselines3 zip."""

from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticPolicy

from eendream import storage
from eendream.agents.human import HumanAgent
from eendream.agents.network import ALIASES, loaded, new_policy, policy_for
from eendream.agents.planner import Planner
from eendream.agents.sb3_zip import read_zip
from eendream.agents.scripted import SCRIPTS, ScriptedAgent
from eendream.budget import Budget
from eendream.envs.core import open_world
from eendream.envs.make import stored_recipe
from eendream.envs.sources import Source, source_of
from eendream.errors import InputError
from eendream.recipe import Recipe

UNTRAINED = "random", "planner", "scripted", "human"


class Agent(Protocol):
    def act(
        self, observations: np.ndarray, rng: np.random.Generator, first: Any = False
    ) -> np.ndarray:
        """An action for each observation of a batch. `first` tells those that start an episode."""


class RandomAgent:
    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    def act(
        self, observations: np.ndarray, rng: np.random.Generator, first: Any = False
    ) -> np.ndarray:
        return self.recipe.random_actions(rng, len(observations))


class PolicyAgent:
    """Samples from an actor-critic policy. Its likeliest action alone can stall a game."""

    def __init__(self, recipe: Recipe, policy: Any) -> None:
        self.recipe, self.policy = recipe, policy

    @torch.inference_mode()
    def logits(self, observations: np.ndarray) -> np.ndarray:
        """For continuous actions these are their means."""
        stack = np.moveaxis(observations, -1, 1) if self.recipe.channels_last else observations
        policy = self.policy
        features = policy.extract_features(torch.tensor(stack, device=policy.device))
        return policy.action_net(policy.mlp_extractor.forward_actor(features)).cpu().numpy()

    def act(
        self, observations: np.ndarray, rng: np.random.Generator, first: Any = False
    ) -> np.ndarray:
        logits = self.logits(observations)
        if self.recipe.continuous:
            noise = self.policy.log_std.detach().exp().cpu().numpy() * rng.normal(size=logits.shape)
            return self.recipe.checked_actions(logits + noise, (len(logits),))
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def load_agent(name: str | Path, recipe: Recipe, model: str | None = None) -> Agent:
    """`name` is one of `UNTRAINED`, a shipped name, an agent's folder or an SB3 zip.

    The planner plans with `model`, or else with the shipped model of the recipe's source.
    """
    if name == "random":
        return RandomAgent(recipe)
    if name == "planner":
        return _planner(recipe, model)
    if name == "human":
        return HumanAgent(recipe)
    if name == "scripted":
        if recipe.source not in SCRIPTS or source_of(recipe).agent != name:
            raise InputError(
                "Only flappybird, flapping, pusht, carracing and driving have scripted players."
            )
        return ScriptedAgent(recipe, SCRIPTS[recipe.source])
    path = storage.find(name, "agent")
    return PolicyAgent(recipe, (read_zip if path.is_file() else read_policy)(path, recipe))


def usual_agent(source: Source) -> str | Path:
    """The source's own player, whatever folders the user has of that name."""
    return storage.shipped("agent").get(source.agent, source.agent)


def agent_recipe(name: str | Path, model: str | None = None) -> Recipe | None:
    """How an agent sees its world, where it or the planner's `model` has that stored."""
    if name in UNTRAINED:
        return None if model is None else stored_recipe(model, "model")
    return None if storage.find(name, "agent").is_file() else stored_recipe(name, "agent")


def read_policy(name: str | Path, recipe: Recipe) -> ActorCriticPolicy:
    """The policy of an agent that we stored."""
    path = storage.find(name, "agent")
    config = storage.read_config(path, "agent")
    with storage.reading(path / storage.CONFIG):
        Recipe.from_json(config["recipe"]).require_same(recipe, f"Agent {name}", "this environment")
    weights, _ = storage.read_tensors(path / storage.WEIGHTS)
    with storage.reading(path / storage.WEIGHTS):
        return loaded(new_policy(recipe, *policy_for(recipe)), weights)


def write_policy(folder: Path, policy: torch.nn.Module, budget: Budget) -> None:
    weights = {key: x for key, x in policy.state_dict().items() if key[:3] not in ALIASES}
    storage.write_tensors(folder / storage.WEIGHTS, storage.halved(weights), budget.used())


def _planner(recipe: Recipe, model: str | None) -> Planner:
    source = source_of(recipe)
    name = model or storage.shipped("model").get(source.model or "")
    if name is None:
        raise InputError("The planner needs --model here: no shipped one fits this environment.")
    world = open_world(name, source)
    world.recipe.require_same(recipe, "The planner's model", "this environment")
    return Planner(world, source.foresight, source.discount)
