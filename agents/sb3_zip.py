"""The policy in a Stable-Baselines3 zip. `A2C.load` would unpickle, and so run the file's code."""

import io
import json
import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ActorCriticCnnPolicy, ActorCriticPolicy
from torch import Tensor

from eendream import storage
from eendream.agents.network import loaded, new_policy
from eendream.errors import InputError
from eendream.recipe import MOST_ACTIONS, Recipe

LARGEST_MEMBER = 2**30


def read_zip(path: Path, recipe: Recipe) -> ActorCriticPolicy:
    with storage.reading(path), zipfile.ZipFile(path) as archive:
        if max(member.file_size for member in archive.infolist()) > LARGEST_MEMBER:
            raise InputError("It unpacks to more than the limit of 1 GiB a file.")
        data, stored = json.loads(archive.read("data")), io.BytesIO(archive.read("policy.pth"))
        weights = torch.load(stored, map_location="cpu", weights_only=True)
        if "action_net.weight" not in weights:
            raise InputError("It is not an A2C or PPO policy. Give any other as MODULE:NAME.")
        _require_stock(data, recipe)
        weights |= _joint_actions(weights, data.get("action_space", {}))
        biases = [key for key in weights if re.match(r"mlp_extractor\..*bias", key)]
        nets = {"pi": ".policy", "vf": ".value"}
        sizes = {x: [len(weights[key]) for key in biases if nets[x] in key] for x in nets}
    options: dict[str, Any] = {"net_arch": sizes}
    if (bias := weights.get("features_extractor.linear.0.bias")) is not None:
        options["features_extractor_kwargs"] = {"features_dim": len(bias)}
    kind = ActorCriticPolicy if bias is None else ActorCriticCnnPolicy
    try:
        return loaded(new_policy(recipe, kind, options), weights)
    except (RuntimeError, TypeError, AssertionError) as error:
        raise InputError(
            f"{path} is not an A2C or PPO policy for observations of shape "
            f"{recipe.observation_space().shape} and {len(recipe.actions)} actions."
        ) from error


def _require_stock(data: dict[str, Any], recipe: Recipe) -> None:
    """These change what a policy computes, and may leave no trace in its weights."""
    options = data.get("policy_kwargs", {})
    usual = options.get("normalize_images", True) and options.get("share_features_extractor", True)
    custom = {"features_extractor_class", "activation_fn"} & set(options)
    if custom or data.get("use_sde") or not usual:
        raise InputError("It changes the network. Only the stock policies load.")
    raw = data.get("_last_original_obs")
    if raw is not None and recipe.vector and raw != data.get("_last_obs"):
        raise InputError("It was trained under VecNormalize, whose statistics it does not hold.")


def _joint_actions(weights: dict[str, Tensor], space: dict[str, Any]) -> dict[str, Tensor]:
    """We number the combinations of an action's parts. The logit of one is the sum of theirs."""
    binary, count = "MultiBinary" in space.get(":type:", ""), len(weights["action_net.bias"])
    if not binary and "nvec" not in space:
        return {}
    sizes = [2] * count if binary else [int(x) for x in re.findall(r"\d+", space["nvec"])]
    if np.prod(sizes, dtype=float) > MOST_ACTIONS:
        raise InputError(f"Its actions have more than {MOST_ACTIONS} combinations.")
    parts = np.indices(sizes).reshape(len(sizes), -1)
    chosen = (
        parts.T if binary else np.hstack([np.eye(n)[x] for n, x in zip(sizes, parts, strict=True)])
    )
    sums = torch.tensor(chosen, dtype=torch.float32)
    return {key: sums @ weights[key] for key in ("action_net.weight", "action_net.bias")}
