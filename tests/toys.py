"""Tiny worlds and models."""

import os
import signal
from dataclasses import replace

import numpy as np

from eendream.budget import Budget
from eendream.een.presets import find_preset
from eendream.een.tiled.model import usual_rate
from eendream.envs.base import FrameEnv
from eendream.episodes import Episodes
from eendream.recipe import Recipe
from eendream.shards import write_episodes

SEED = int(os.environ.get("EENDREAM_TEST_SEED", 0))  # of all that learns; any must pass
FORK = Recipe("fork", "none", (1, 16, 16), context=2, actions=("WAIT", "GO"))
CUE = Recipe("cue", "none", (1, 36, 36), context=2, actions=("DARK", "BRIGHT"))
# The default presets, with only their sizes changed. The paper's has a rate for a short run too.
SMALL = {"tile": 4, "reach": 1, "embedding": 32, "width": 48, "depth": 2, "marks": 2, "radius": 4}
TINY_TILED = find_preset("dream", FORK, batch=32, rate=usual_rate(SMALL["width"]), **SMALL)
TINY_VECTOR = find_preset("vector", replace(FORK, frame_shape=(1,)), batch=64, features=32)
TINY_CONV = find_preset(
    "paper", FORK, batch=32, rate=4e-3, predicted=1, features=16, hidden=32, actions=True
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


def write_door(folder, rng, chance, episodes=150):
    """In an empty scene, a block turns up at the left by `chance`, whatever the action."""
    with write_episodes(folder, FORK, {}) as writer:
        for _ in range(episodes):
            writer.begin(0 * LEFT)
            while rng.random() > chance:
                writer.add(rng.integers(2), 0 * LEFT, 0.0, False)
            writer.add(rng.integers(2), LEFT, 0.0, True)
    return Episodes(folder)


def cue_picture(cue):
    return np.full((2, 36, 36), 255 * cue, np.uint8)


class CueEnv(FrameEnv):
    """Pays for saying whether the picture is bright."""

    def __init__(self):
        super().__init__(CUE, None, None)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.integers(2)
        return cue_picture(self.cue), {}

    def step(self, action):
        return cue_picture(self.cue), float(action == self.cue), True, False, {}


class CtrlC(Budget):
    at = 0

    def advance(self, steps=1):
        super().advance(steps)
        if self.steps_done == self.at:
            signal.raise_signal(signal.SIGINT)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
