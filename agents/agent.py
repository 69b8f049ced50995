"""Agents that choose actions: random, planning, stored by us, or from a Stable-Baselines3 zip."""

import io
import json
import zipfile
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticCnnPolicy

from eendream import storage
from eendream.agents.network import MotionPolicy
from eendream.agents.planner import Planner
from eendream.devices import seeded
from eendream.envs.core import open_world
from eendream.envs.sources import source_of
from eendream.errors import InputError
from eendream.recipe import Recipe

LARGEST_ZIP_MEMBER = 2**30
ALIASES = ("pi_", "vf_")  # SB3 lists a shared feature extractor under these names as well


class Agent(Protocol):
    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """An action for each observation of a batch."""


class RandomAgent:
    def __init__(self, recipe: Recipe) -> None:
        self.action_count = len(recipe.actions)

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.integers(self.action_count, size=len(observations))


class PolicyAgent:
    """Samples from an actor-critic policy. Its likeliest action alone can stall a game."""

    def __init__(self, recipe: Recipe, policy: Any) -> None:
        self.recipe, self.policy = recipe, policy

    @torch.inference_mode()
    def logits(self, observations: np.ndarray) -> np.ndarray:
        stack = np.moveaxis(observations, -1, 1) if self.recipe.channels_last else observations
        policy = self.policy
        features = policy.extract_features(torch.tensor(stack, device=policy.device))
        return policy.action_net(policy.mlp_extractor.forward_actor(features)).cpu().numpy()

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        logits = self.logits(observations)
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def load_agent(name: str | Path, recipe: Recipe, model: str | None = None) -> Agent:
    """`name` is "random", "planner", a shipped name, an agent's folder or an SB3 zip.

    The planner plans with `model`, or else with the shipped model of the recipe's source.
    """
    if name == "random":
        return RandomAgent(recipe)
    if name == "planner":
        return _planner(recipe, model)
    path = storage.find(name, "agent")
    return PolicyAgent(recipe, (_read_zip if path.is_file() else read_policy)(path, recipe))


def read_policy(name: str | Path, recipe: Recipe) -> ActorCriticCnnPolicy:
    """The policy of an agent that we stored."""
    path = storage.find(name, "agent")
    config = storage.read_config(path, "agent")
    with storage.reading(path / storage.CONFIG):
        Recipe.from_json(config["recipe"]).require_same(recipe, f"Agent {name}", "this environment")
    weights, _ = storage.read_tensors(path / storage.WEIGHTS)
    with storage.reading(path / storage.WEIGHTS):
        return _policy(MotionPolicy, recipe, weights, frame_channels=recipe.frame_shape[0])


def write_policy(folder: Path, policy: torch.nn.Module, notes: Any) -> None:
    weights = {key: x.half() for key, x in policy.state_dict().items() if key[:3] not in ALIASES}
    storage.write_tensors(folder / storage.WEIGHTS, weights, notes)


def _planner(recipe: Recipe, model: str | None) -> Planner:
    source = source_of(recipe)
    if source is not None:
        world = open_world(model or source.model, source.env_id)
        world.recipe.require_same(recipe, "The planner's model", "this environment")
        return Planner(world, source.foresight, source.discount)
    if model is None:
        raise InputError("The planner needs --model here: no shipped one fits this environment.")
    return Planner(open_world(model, None))


def _policy(kind: type, recipe: Recipe, weights: Any, **options: Any) -> ActorCriticCnnPolicy:
    channels, height, width = recipe.frame_shape
    space = spaces.Box(0, 255, (recipe.context * channels, height, width), np.uint8)
    with seeded(0):
        policy = kind(space, recipe.action_space(), lambda _: 0.0, ortho_init=False, **options)
    # Our files, and zips from before SB3 1.7, hold the shared extractor under one name only.
    shared = [key for key in weights if key.startswith("features_extractor.")]
    policy.load_state_dict({x + key: weights[key] for key in shared for x in ALIASES} | weights)
    return policy


def _read_zip(path: Path, recipe: Recipe) -> ActorCriticCnnPolicy:
    """Read the weights alone. `A2C.load` would unpickle, and so run the file's code."""
    with storage.reading(path), zipfile.ZipFile(path) as archive:
        if max(member.file_size for member in archive.infolist()) > LARGEST_ZIP_MEMBER:
            raise InputError(f"{path} unpacks to more than the limit of 1 GiB a file.")
        options = json.loads(archive.read("data")).get("policy_kwargs", {})
        stored = io.BytesIO(archive.read("policy.pth"))
        weights = torch.load(stored, map_location="cpu", weights_only=True)
    # These change what a policy computes, and may leave no trace in its weights.
    usual = options.get("normalize_images", True) and options.get("share_features_extractor", True)
    if "features_extractor_class" in options or "activation_fn" in options or not usual:
        raise InputError(f"{path} changes the network. Only the stock CnnPolicy loads.")
    try:
        return _policy(ActorCriticCnnPolicy, recipe, weights)
    except (RuntimeError, TypeError) as error:
        raise InputError(
            f"{path} is not an A2C or PPO CnnPolicy for observations of shape "
            f"{recipe.observation_space().shape} and {len(recipe.actions)} actions."
        ) from error
