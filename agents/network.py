"""The policy network of the agents that we train."""

from typing import Any, Literal

import cv2
import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor

from eendream.agents.cnns import FovealCNN, MotionCNN
from eendream.models.stored import limited_weights
from eendream.recipe import Recipe
from eendream.storage import halved
from eendream.training.devices import seeded

ALIASES = ("pi_", "vf_")  # SB3 lists a shared feature extractor under these names as well
SMALL_CONTEXT, SHORTEST_HALVED = 3, 64  # frames; pixels a side
HEAD_GAIN = 0.05  # so that a new policy plays at random

# For pictures. A new agent is large for a real environment, and foveal for a dream.
Network = Literal["large", "small", "foveal"]


class MotionPolicy(ActorCriticCnnPolicy):
    """An actor-critic that gets the frames as bytes."""

    def __init__(self, *given: Any, frame_channels: int, network: Network, **options: Any) -> None:
        self.network, foveal = network, network == "foveal"
        own = {} if foveal else {"small": network == "small"}
        options["features_extractor_class"] = FovealCNN if foveal else MotionCNN
        options["features_extractor_kwargs"] = {"frame_channels": frame_channels} | own
        options |= {"net_arch": [], "ortho_init": False} if foveal else {}
        super().__init__(*given, **options | {"normalize_images": False})  # type: ignore[arg-type]
        for head in (self.action_net, self.value_net) if foveal else ():
            head.get_parameter("weight").data *= HEAD_GAIN

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Tensor:
        return self.features_extractor(obs)


class Standardised(BaseFeaturesExtractor):
    """Brings each value of a vector to about zero mean and unit std."""

    mean: Tensor
    std: Tensor

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space, features_dim=observation_space.shape[0])
        self.register_buffer("mean", torch.zeros(self.features_dim))
        self.register_buffer("std", torch.ones(self.features_dim))

    def fit(self, observations: Tensor) -> None:
        self.mean[:] = observations.mean(0)
        self.std[:] = torch.where(observations.std(0) > 1e-6, observations.std(0), 1)

    def forward(self, vectors: Tensor) -> Tensor:
        return (vectors - self.mean) / self.std


def policy_for(
    recipe: Recipe, network: Network = "large"
) -> tuple[type[ActorCriticPolicy], dict[str, Any]]:
    """The class of our policies for a recipe, and its options."""
    if recipe.vector:
        return ActorCriticPolicy, {"features_extractor_class": Standardised}
    return MotionPolicy, {"frame_channels": recipe.frame_shape[0], "network": network}


def policy_space(recipe: Recipe, network: Network) -> spaces.Box:
    if recipe.vector:
        return recipe.observation_space()
    seen = policy_input(recipe, recipe.observation_space().low[None], network)
    return spaces.Box(0, 255, seen.shape[1:], np.uint8)


def policy_input(recipe: Recipe, observations: np.ndarray, network: Network) -> np.ndarray:
    """A batch with its channels first. All but a large one get fewer frames, at half the size."""
    stacks = np.moveaxis(observations, -1, 1) if recipe.channels_last else observations
    if network == "large" or recipe.vector:
        return stacks
    stacks = stacks[:, -SMALL_CONTEXT * recipe.frame_shape[0] :]
    height, width = (side // 2 for side in stacks.shape[2:])
    if 2 * min(height, width) < SHORTEST_HALVED:
        return stacks
    tall = stacks[..., : 2 * height, : 2 * width].reshape(len(stacks), -1, 2 * width)
    halved = [cv2.resize(x, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for x in tall]
    return np.reshape(halved, (len(stacks), -1, height, width))


def new_policy(recipe: Recipe, kind: type, options: Any, seed: int = 0) -> ActorCriticPolicy:
    space = policy_space(recipe, options.get("network", "large"))
    with seeded(seed), limited_weights():
        return kind(space, recipe.action_space(), lambda _: 0.0, ortho_init=False, **options)


def loaded(policy: ActorCriticPolicy, weights: Any) -> ActorCriticPolicy:
    # Our files, and zips from before SB3 1.7, hold the shared extractor under one name only.
    shared = [key for key in weights if key.startswith("features_extractor.")]
    policy.load_state_dict({x + key: weights[key] for key in shared for x in ALIASES} | weights)
    return policy


@torch.no_grad()
def inherit(policy: Any, weights: dict[str, Tensor]) -> None:
    """It then acts as with these weights, but keeps its own scales for vectors."""
    scaler = policy.features_extractor
    own = {name: x.clone() for name, x in scaler.state_dict().items()}
    policy.load_state_dict(weights)
    if isinstance(scaler, Standardised):
        for first in policy.mlp_extractor.policy_net[0], policy.mlp_extractor.value_net[0]:
            first.bias += first.weight @ scaler(own["mean"])
            first.weight *= own["std"] / scaler.std
        scaler.load_state_dict(own)


def rescaled(
    weights: dict[str, Tensor], offset: Any, factor: Any, noise: float
) -> dict[str, Tensor]:
    """For actions of `offset` + `factor` times the old ones, with the share `noise` of theirs."""
    offset, factor = (weights["log_std"].new_tensor(x) for x in (offset, factor))
    return weights | {
        "action_net.weight": factor[:, None] * weights["action_net.weight"],
        "action_net.bias": offset + factor * weights["action_net.bias"],
        "log_std": weights["log_std"] + (noise * factor).log(),
    }


def stored_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A policy on vectors is small, and its actions may be large, so it stays exact."""
    kept = {key: x for key, x in weights.items() if key[:3] not in ALIASES}
    return kept if "features_extractor.std" in kept else halved(kept)
