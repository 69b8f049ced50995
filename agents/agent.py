"""Agents that choose actions: random, stored by us, or from a Stable-Baselines3 zip."""

import io
import json
import zipfile
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticCnnPolicy

from eendream import storage
from eendream.agents.network import MotionCNN
from eendream.devices import seeded
from eendream.errors import InputError
from eendream.recipe import Recipe

LARGEST_ZIP_MEMBER = 2**30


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

    def __init__(self, recipe: Recipe, network: str, weights: dict[str, torch.Tensor]) -> None:
        self.recipe = recipe
        channels, height, width = recipe.frame_shape
        space = spaces.Box(0, 255, (recipe.context * channels, height, width), np.uint8)
        options = {
            "NatureCNN": {},
            "MotionCNN": {
                "features_extractor_class": MotionCNN,
                "features_extractor_kwargs": {"frame_channels": channels},
            },
        }[network]
        with seeded(0):
            self.policy = ActorCriticCnnPolicy(
                space, recipe.action_space(), lambda _: 0.0, ortho_init=False, **options
            )
        self.policy.load_state_dict(weights)

    @torch.inference_mode()
    def logits(self, observations: np.ndarray) -> np.ndarray:
        stack = np.moveaxis(observations, -1, 1) if self.recipe.channels_last else observations
        features = self.policy.pi_features_extractor(torch.tensor(stack) / 255)
        return self.policy.action_net(self.policy.mlp_extractor.forward_actor(features)).numpy()

    def act(self, observations: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        logits = self.logits(observations)
        return np.argmax(logits + rng.gumbel(size=logits.shape), axis=1)


def load_agent(name: str | Path, recipe: Recipe) -> Agent:
    """`name` is "random", a shipped name, an agent's folder or a Stable-Baselines3 zip."""
    if name == "random":
        return RandomAgent(recipe)
    path = storage.find(name, "agent")
    if path.is_file():
        return _load_zip(path, recipe)
    config = storage.read_config(path, "agent")
    with storage.reading(path / storage.CONFIG):
        network = config["network"]
        Recipe.from_json(config["recipe"]).require_same(recipe, f"Agent {name}", "this environment")
    weights, _ = storage.read_tensors(path / storage.WEIGHTS)
    with storage.reading(path / storage.WEIGHTS):
        return PolicyAgent(recipe, network, weights)


def _load_zip(path: Path, recipe: Recipe) -> Agent:
    """Read the weights alone. `A2C.load` would unpickle, and so run the file's code."""
    with storage.reading(path), zipfile.ZipFile(path) as archive:
        if max(member.file_size for member in archive.infolist()) > LARGEST_ZIP_MEMBER:
            raise InputError(f"{path} unpacks to more than the limit of 1 GiB a file.")
        options = json.loads(archive.read("data")).get("policy_kwargs", {})
        stored = io.BytesIO(archive.read("policy.pth"))
        weights = torch.load(stored, map_location="cpu", weights_only=True)
        # Zips from before SB3 1.7 store the shared extractor under one name only.
        for key in [key for key in weights if key.startswith("features_extractor.")]:
            weights.setdefault(f"pi_{key}", weights[key])
            weights.setdefault(f"vf_{key}", weights[key])
    # These two change what a policy computes and leave no trace in its weights.
    if "features_extractor_class" in options or not options.get("normalize_images", True):
        raise InputError(f"{path} has its own feature extractor. Only the stock CnnPolicy loads.")
    try:
        return PolicyAgent(recipe, "NatureCNN", weights)
    except RuntimeError as error:
        raise InputError(
            f"{path} is not an A2C or PPO CnnPolicy for observations of shape "
            f"{recipe.observation_space().shape} and {len(recipe.actions)} actions."
        ) from error
