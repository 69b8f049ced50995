"""Everything that we know about older formats. All other code sees only today's."""

from pathlib import Path
from typing import Any

import numpy as np

from eendream.recipe import ATARI, atari_id
from eendream.storage.privacy import without_paths

FORMAT = 3

Config = dict[str, Any]


def migrate_config(config: Config, folder: Path) -> Config:
    """`config["format"]` stays as stored, since the folder's other files still have that one."""
    episodes = config["kind"] == "episodes"
    if config["format"] < 2 and episodes:
        config |= {"held_out": "periodic", "checksums": [[None, None]] * len(config["shards"])}
    if config["format"] < 3:
        config["settings"] = without_paths(config.get("settings", {}))
        config["recipe"] = _recipe_3(config["recipe"])
    if config["format"] < 3 and episodes:
        config["complete"] = True
        if config["held_out"] != "periodic":
            shards = (folder / f"steps-{x:05}.npy" for x in range(len(config["shards"])))
            firsts = [np.lib.format.open_memmap(path, "r")["first"] for path in shards]
            config["held_out"] = _held_out_3(config["held_out"], np.hstack([[], *firsts]))
    return config


def migrate_export(notes: Config, first: np.ndarray) -> Config:
    """What `export` noted in a Minari data set. `first` tells the frames that start episodes."""
    if notes.get("format", 2) < 3:
        held_out = _held_out_3(notes["held_out"], first)
        return notes | {"recipe": _recipe_3(notes["recipe"]), "held_out": held_out}
    return notes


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
