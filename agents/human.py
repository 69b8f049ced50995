"""A person at the keyboard, as an agent."""

import time
from typing import Any

import numpy as np
from numpy import ndarray

from eendream.envs.keys import Keyboard
from eendream.envs.window import Window, open_display
from eendream.evaluation.pictures import to_rgb
from eendream.recipe import Recipe


class HumanAgent:
    """Shows each observation in a window. Esc stops the command, as Ctrl-C would."""

    def __init__(self, recipe: Recipe) -> None:
        open_display()
        self.recipe, self.keyboard = recipe, Keyboard(recipe)
        keys = ", ".join(f"{key}: {label}" for key, label in self.keyboard.labels.items())
        self.window = Window(f"{keys}, Esc: stop", self.keyboard.steps_per_second)
        self.ready = False  # the game waits for the first key

    def act(self, observations: ndarray, rng: np.random.Generator, first: Any = False) -> ndarray:
        import pygame

        while True:
            self.window.show(to_rgb(self.recipe.newest_frame(observations[0])))
            for event in pygame.event.get():
                key = pygame.key.name(event.key) if hasattr(event, "key") else None
                if event.type in (pygame.QUIT, pygame.WINDOWCLOSE) or key == "escape":
                    raise KeyboardInterrupt
                if key in self.keyboard.labels:
                    self.keyboard.handle(key, event.type == pygame.KEYDOWN, time.monotonic())
                    self.ready = True
            action = self.keyboard.action(time.monotonic())
            if self.ready and action is not None:
                return np.array([action])
