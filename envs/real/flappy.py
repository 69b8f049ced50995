"""The real Flappy Bird, from flappy-bird-gymnasium."""

import gymnasium as gym
import numpy as np

from eendream.envs.real.twin import Info, Step, Twin, frame_of
from eendream.errors import optional_module

# It asks for pygame, which would overwrite our pygame-ce.
INSTALL = "pip install --no-deps flappy-bird-gymnasium==0.4.0"


class FlappyEnv(Twin):
    """Observation: the last 4 colour frames, `uint8 (12, 128, 72)`, oldest first.

    Actions: 0 nothing, 1 one flap. A step is two frames of the game.
    Reward: 1 for each pipe that is passed. End: a crash.
    """

    frame_skip = 2

    def open_game(self) -> gym.Env:
        import pygame

        flappy = optional_module("flappy_bird_gymnasium", INSTALL)
        game = flappy.FlappyBirdEnv(use_lidar=False, render_mode="rgb_array")

        def native(image: pygame.Surface, flags: int = 0) -> pygame.Surface:
            copy = pygame.Surface(image.size, flags, 32)
            copy.blit(image)
            return copy

        # In the screen's own pixel format, the same pictures are drawn far faster.
        images = game._images
        images["background"], images["base"] = native(images["background"]), native(images["base"])
        images["pipe"] = [native(pipe, pygame.SRCALPHA) for pipe in images["pipe"]]
        return game

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        if seed is not None:
            self.game = self.open_game()  # its reset leaves the wings and the ground as they were
        _, info = self.game.reset(seed=int(self.np_random.integers(2**31)))
        self._score = info["score"]
        return self._look(), info

    def advance(self, action: np.ndarray) -> Step:
        for frame in range(self.frame_skip):
            _, _, crashed, _, info = self.game.step(0 if frame else int(action))
            if crashed:
                break
        passed, self._score = info["score"] - self._score, info["score"]
        return self._look(), passed, crashed, False, info

    def _look(self) -> np.ndarray:
        self.game._draw_surface(show_score=False, show_rays=False)
        return frame_of(self.game._surface, self.recipe.frame_shape)


class FlappingEnv(FlappyEnv):
    """A stand-in for the paper's recordings, which keep each fourth frame of the game."""

    frame_skip = 4
