"""Tiny worlds and models."""

import numpy as np

from eendream.een.conv import ConvConfig
from eendream.een.presets import Preset
from eendream.een.tiled import TiledConfig
from eendream.episodes import Episodes, write_episodes
from eendream.recipe import Recipe

FORK = Recipe("fork", "none", (1, 16, 16), context=2, actions=("WAIT", "GO"))
TINY_CONV = Preset(
    ConvConfig(predicted=1, features=16, hidden=32, actions=True), "adam", 4e-3, 32, 0.3, 1, 0.5
)
TINY_TILED = Preset(
    TiledConfig(tile=4, reach=1, embedding=32, width=48, depth=2, marks=2, radius=4),
    *("muon", 1e-2, 32, 0.3, 4, 0.5),
)


def block(column):
    frame = np.zeros(FORK.frame_shape, np.uint8)
    frame[:, 6:10, column : column + 3] = 200
    return frame


MIDDLE, LEFT, RIGHT = block(6), block(2), block(10)


def write_fork(folder, rng, episodes=200):
    """A block waits until GO. Then it jumps left or right by chance, and the right side pays."""
    with write_episodes(folder, FORK, {}) as writer:
        for _ in range(episodes):
            writer.begin(MIDDLE)
            while rng.random() < 0.4:
                writer.add(0, MIDDLE, 0.0, False)
            right = rng.random() < 0.5
            writer.add(1, RIGHT if right else LEFT, 3.0 * right, True)
    return Episodes(folder)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
