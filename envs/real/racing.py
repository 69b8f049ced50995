"""Gymnasium's CarRacing, with a cruise control and without its dashboard."""

import math
from typing import Any

import gymnasium as gym
import numpy as np

from eendream.envs.real.twin import Info, Step, Twin, frame_of
from eendream.errors import optional_module

INSTALL = "pip install 'gymnasium[box2d]'"
FRAME_SKIP = 4
TOP_SPEED, FULL_LOCK = 50.0, 0.4  # in the game's units a second, and in radians
VIEW_HEIGHT, CAR_LEVEL = 43.0, 1 / 7  # as in the game's own picture, above its dashboard
OVERSAMPLING = 3
LOST = 16.0  # from the middle of the road, which is 13 wide


class RacingEnv(Twin):
    """Drive round a random track, seen from above.

    Observation: the last 4 colour frames, `uint8 (12, 72, 72)`, oldest first.
    Action: the steering from left to right, and the speed to hold from rest to top, each from -1
    to 1. A step is four frames of the game.
    Reward: the game's: 1,000 for a lap's tiles, less 0.1 a frame.
    End: after a lap, or when the car is far off the road.
    """

    def open_game(self) -> gym.Env:
        game = optional_module("gymnasium.envs.box2d.car_racing", INSTALL).CarRacing()
        game._render = lambda mode: None  # it would draw 1000 x 800 pixels for every frame
        return game

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        if seed is not None:
            self.game = self.open_game()  # Box2D's results depend on the bodies that it once had
        self.game.reset(seed=int(self.np_random.integers(2**31)))
        self._road = np.array(self.game.track)[:, 2:]
        return self._look(), self._info()

    def advance(self, action: np.ndarray) -> Step:
        total = 0.0
        for _ in range(FRAME_SKIP):
            slow = TOP_SPEED * (action[1] + 1) / 2 - self.game.car.hull.linearVelocity.length
            pedals = np.clip([slow / 20, -slow / 20], 0, 0.5)
            _, reward, ended, _, _ = self.game.step(np.array([FULL_LOCK * action[0], *pedals]))
            total += reward
            if ended:
                break
        lost = np.linalg.norm(self._road - self.game.car.hull.position, axis=1).min() > LOST
        return self._look(), total, ended or lost, False, self._info()

    def _info(self) -> Info:
        hull = self.game.car.hull
        return {"speed": hull.linearVelocity.length, "heading": hull.angle}

    def _look(self) -> np.ndarray:
        """The game's own shapes, drawn small."""
        import pygame

        game, hull = self.game, self.game.car.hull
        height, width = self.recipe.scaled_size(OVERSAMPLING)
        zoom, angle, (x, y) = height / VIEW_HEIGHT, -hull.angle, hull.position
        shift = pygame.Vector2(-x, -y).rotate_rad(angle) * zoom + (width / 2, CAR_LEVEL * height)
        draw, reach = type(game)._draw_colored_polygon, math.hypot(height, width / 2) / zoom + 24

        def draw_if_near(surface: Any, corners: Any, *look: Any, clip: bool = True) -> None:
            if not clip or math.dist(corners[0], (x, y)) < reach:
                draw(game, surface, corners, *look, clip=False)

        game.surf, game._draw_colored_polygon = pygame.Surface((width, height)), draw_if_near
        game._render_road(zoom, shift, angle)
        game.car.draw(game.surf, zoom, shift, angle, draw_particles=False)
        return frame_of(game.surf, self.recipe.frame_shape)[:, ::-1]
