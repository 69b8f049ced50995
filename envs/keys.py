"""Which keys take which actions. The map follows from the names of a recipe's actions."""

import re
from collections import deque
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from eendream.envs.sources import source_of
from eendream.recipe import ATARI, NO_ACTIONS, Recipe

# In the order in which Atari joins them, as in UPLEFTFIRE.
WORDS = {"UP": "up", "DOWN": "down", "RIGHT": "right", "LEFT": "left"}
WORDS |= {"FIRE": "space", "FLAP": "space"}
PAIRS = ("left", "right"), ("down", "up"), ("1", "2"), ("3", "4"), ("5", "6"), ("7", "8")
REPEAT_DELAY = 0.2  # seconds, so that a tap is one move in a world that waits for keys
PACES = {"flapping": (False, 8), "pusht": (True, 8), "poke": (True, 4), "carracing": (False, 12)}
PACES |= {"driving": (False, 12), "crane": (True, 10), "crane-reach": (True, 10)}


def pace_of(recipe: Recipe) -> tuple[bool, int]:
    """Whether the world stands still while no key is held, and its steps a second."""
    has_rest = recipe.continuous or recipe.actions[0] in ("NOOP", *NO_ACTIONS)
    waits = not has_rest and recipe.preprocessing != ATARI
    return PACES.get(source_of(recipe).name, (waits, 15))


def key_labels(recipe: Recipe) -> dict[str, str]:
    """pygame's names of the keys, and what each does."""
    if recipe.continuous:
        parts = zip(recipe.actions, PAIRS, strict=False)
        return {key: name + sign for name, pair in parts for key, sign in zip(pair, "-+")}  # noqa: B905
    used = {word for name in recipe.actions for word in _words(name)}
    named = {key: word for word, key in WORDS.items() if word in used}
    return named or {str(number): name for number, name in enumerate(recipe.actions[:10])}


def _words(name: str) -> list[str]:
    words = re.findall("|".join(WORDS), name)
    return words if "".join(words) == name else []


def action_of(recipe: Recipe, keys: Sequence[str]) -> Any:
    """The action of keys that are held together, oldest first. With none, it is the idle one."""
    if recipe.bounds is not None:
        action = recipe.blank_actions()
        for part, (pair, bounds) in enumerate(zip(PAIRS, recipe.bounds, strict=False)):
            action[part] = np.dot(bounds, [key in keys for key in pair])
        return recipe.checked_actions(action)
    if not keys:
        return 0
    labels = key_labels(recipe)
    if keys[-1].isdigit():
        return int(keys[-1])
    # The action that takes up most of the keys, and the newest of them where there is a choice.
    held = [labels[key] for key in dict.fromkeys(keys)]
    worth = [
        sum(len(held) + held.index(x) / len(held) for x in words) if set(words) <= set(held) else 0
        for words in map(_words, recipe.actions)
    ]
    return int(np.argmax(worth))


def key_map(recipe: Recipe) -> dict[tuple[int, ...], Any]:
    """In the form that `gymnasium.utils.play` takes."""
    import pygame

    names = list(key_labels(recipe))
    codes = {x: getattr(pygame, f"K_{x.upper()}") for x in names}
    chords = (chord for count in (1, 2, 3) for chord in combinations(names, count))
    return {tuple(sorted(codes[x] for x in chord)): action_of(recipe, chord) for chord in chords}


class Keyboard:
    """Turns pygame's key events into one action a step."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe, self.labels = recipe, key_labels(recipe)
        self.waits, self.steps_per_second = pace_of(recipe)
        self.held: dict[str, float] = {}  # keys, and when they went down
        self.taps: deque[str] = deque(maxlen=16)  # presses that came between two steps

    def handle(self, key: str, down: bool, now: float) -> None:
        self.held.pop(key, None)
        if down:
            self.held[key] = now
            self.taps.append(key)

    def action(self, now: float) -> np.ndarray | int | None:
        """None where the world waits and no key is pressed."""
        keys = [key for key, since in self.held.items() if now >= since + self.waits * REPEAT_DELAY]
        if self.taps:
            keys.append(self.taps.popleft())
        return None if self.waits and not keys else action_of(self.recipe, keys)
