"""Everything that we know about older formats. All other code sees only today's."""

import re
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from eendream.recipe import ATARI, atari_id
from eendream.storage.privacy import without_paths

FORMAT = 7

Config = dict[str, Any]
Tensors = dict[str, Any]  # torch loads only with them, so that commands start quickly

# Format 3 took the field's words. These are patterns of the older names.
SETTINGS_3 = {
    "doubt": "mark_cutoff",
    "focus": "place_cutoff",
    "arrival": "rare_cutoff",
    "scenery": "background",
}
TENSORS_3 = {
    r"\bstreams\.": "sampler.",
    r"\btransition\.usual$": "transition.mean_moves",
    r"\busual$": "mean",
    r"\bspread$": "std",
    r"\bstride$": "delta_scale",
    r"\bwitness\.": "outcome_features.",
    r"\bleeway$": "threshold_offset",
    r"\bhaunts$": "prior_bias",
    r"\balarm$": "end_embedding",
    r"\btell\.": "pool.",
    r"\bhear\.": "broadcast.",
    r"\bscenery$": "background",
    r"\btrail$": "motion_history",
    r"\bdifficulty$": "priority",
}


def migrate_config(config: Config, folder: Path) -> Config:
    episodes = config["kind"] == "episodes"
    if config["format"] < 2 and episodes:
        config |= {"held_out": "periodic", "checksums": [[None, None]] * len(config["shards"])}
    if config["format"] < 3:
        config["settings"] = without_paths(config.get("settings", {}))
        config["recipe"] = _recipe_3(config["recipe"])
    if config["format"] < 3 and "model" in config:
        config["model"] = _model_3(config["model"])
    if config["format"] < 3 and "preset" in config["settings"]:
        config["settings"]["preset"] = _preset_3(config["settings"]["preset"])
    if config["format"] < 3 and episodes:
        config["complete"] = True
        if config["held_out"] != "periodic":
            shards = (folder / f"steps-{x:05}.npy" for x in range(len(config["shards"])))
            firsts = [np.lib.format.open_memmap(path, "r")["first"] for path in shards]
            config["held_out"] = _held_out_3(config["held_out"], np.hstack([[], *firsts]))
    preset = config["settings"].get("preset", {})
    for model in filter(None, (config.get("model"), preset.get("model"))):
        if config["format"] < 4 and model.get("backbone") == "tiled":
            model |= {"motion": 0, "timers": False, "relative": False, "outcome_cutoff": 1.0}
        if config["format"] < 5 and model.get("backbone") == "vector":
            model |= {"history": 1, "horizon": 0, "members": 0}
            model.pop("ood_penalty", None)
        if config["format"] < 6 and model.get("backbone") == "tiled":
            model["absolute"] = False
        if config["format"] < 6 and model.get("backbone") == "vector":
            model |= {
                "lags": model["history"],
                "head_features": model["features"],
                "weight_prior": 0,
            }
    if config["format"] < 5 and preset:
        preset.setdefault("shift_augmentation", 0)
    if config["format"] < 6 and preset:
        preset |= {"openings": 0, "newest_first": False}
    if config["format"] < 7 and preset:
        preset["dropout_augmentation"] = 0
    if config["format"] < 7 and config["kind"] == "agent":
        config["network"] = "small" if config.pop("small", False) else "large"
    return config


def migrate_tensors(tensors: Tensors, stored_format: int) -> Tensors:
    """Weights or a checkpoint. Files of formats 1 and 2 do not tell which they have."""
    import torch

    if stored_format < 3:
        tensors = _tensors_3(tensors)
    if stored_format < 4 and "start_indices" in tensors:
        count = len(tensors["start_indices"])
        tensors["start_timers"] = torch.zeros(count, 2, dtype=torch.int64)
        tensors["start_lives"] = torch.zeros(count, dtype=torch.int64)  # unknown
    if stored_format < 5:
        if "start_indices" in tensors:
            tensors |= {"novelty": torch.empty(0), "uncertainty_scales": torch.empty(0)}
        for name in [x for x in tensors if re.fullmatch(r"(module/model\.)?delta_scale", x)]:
            tensors[name.replace("delta", "error")] = tensors[name].clone()
            for unused in "known", "wary", "data_range", "worst_end", "ends_are_losses":
                tensors.pop(name.replace("delta_scale", unused), None)  # they served only training
    if stored_format < 6 and "error_scale" in tensors:
        tensors["saturation"] = torch.tensor([[-1e30], [1e30]]).repeat(1, len(tensors["mean"]))
    return tensors


def _tensors_3(tensors: Tensors) -> Tensors:
    import torch

    if "start_frames" in tensors:  # format 1 has them unpacked
        packed = bytearray(zlib.compress(tensors.pop("start_frames").numpy().tobytes(), 1))
        tensors["packed_start_frames"] = torch.frombuffer(packed, dtype=torch.uint8)
    if "predictor.background" in tensors:  # early tile models lack these, which start as zeros
        tiles, values = tensors["predictor.background"].shape
        tensors.setdefault("leeway", torch.zeros(()))
        tensors.setdefault("predictor.haunts", torch.zeros(tiles, 2, values))
    if "latents" in tensors or "path" in tensors:
        tensors["training_spans"] = torch.zeros(1, 3, dtype=torch.int64)  # unknown
    if "module/streams.positions" in tensors:
        count = len(tensors["module/streams.positions"])
        tensors["module/streams.oversampling"] = torch.ones(count)
    for old, new in TENSORS_3.items():
        tensors = {re.sub(old, new, name): value for name, value in tensors.items()}
    return tensors


def migrate_export(notes: Config, first: np.ndarray) -> Config:
    """What `export` noted in a Minari data set. `first` tells the frames that start episodes."""
    if notes.get("format", 2) < 3:
        held_out = _held_out_3(notes["held_out"], first)
        return notes | {"recipe": _recipe_3(notes["recipe"]), "held_out": held_out}
    return notes


def _model_3(model: Config) -> Config:
    """Settings that a file lacks had these values, whatever today's defaults are."""
    then: dict[str, Config] = {
        "tiled": {"gate_odds": 0.02, "doubt": 0.25, "focus": 0.0, "arrival": 1.0, "clock": True},
        "conv": {"method": "een", "relative": False, "scenery": False},
    }
    return {
        SETTINGS_3.get(key, key): x for key, x in (then.get(model["backbone"], {}) | model).items()
    }


def _preset_3(preset: Config) -> Config:
    """What was fixed in the trainer became settings."""
    share, model = 0.5 * (preset["stream_length"] > 1), _model_3(preset["model"])
    augmentation = {"action_augmentation": share, "noise_augmentation": share}
    return preset | augmentation | {"model": model, "keep_best": model["backbone"] != "conv"}


def _recipe_3(recipe: Config) -> Config:
    """Each Atari game has one id."""
    atari = recipe["preprocessing"] == ATARI
    return recipe | {"source": atari_id(recipe["source"])} if atari else recipe


def _held_out_3(held_out: Any, first: np.ndarray) -> Any:
    """The last two tenths, and lists of episodes, became spans of frames."""
    if held_out == "periodic":
        return held_out
    if held_out == "tail":
        validation, test = int(0.8 * len(first)), int(0.9 * len(first))
        return {"validation": [[validation, test]], "test": [[test, len(first)]]}
    edges = [*np.flatnonzero(first).tolist(), len(first)]
    return {
        split: [edges[x : x + 2] for x in numbers if x + 1 < len(edges)]
        for split, numbers in held_out.items()
    }
