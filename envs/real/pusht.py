"""Pushing and poking the T-shaped block of gym-pusht."""

import gymnasium as gym
import numpy as np

from eendream.envs.real.twin import Info, Step, Twin, frame_of
from eendream.errors import optional_module

# It asks for pygame and opencv-python, which would overwrite our builds of them.
INSTALL = "pip install 'pymunk<7' shapely && pip install --no-deps gym-pusht==0.1.8"
TABLE, PUSHER = 512, 15  # the table's side and the pusher's radius
STRIDE = np.array([40, -40])  # of a full action; the simulator's y points down
STEPS_A_SECOND = 2  # so slow that the pusher comes to rest, and one frame tells the whole state
POKE_WIDTH, POKE_DISTANCE = 45, 130


class PushTEnv(Twin):
    """Push a grey block onto its green outline.

    Observation: one colour frame, `uint8 (3, 72, 72)`.
    Action: how far the blue pusher moves right and up, each from -1 to 1. 1 is 8% of the table.
    Reward: the share of the outline that is covered, over 0.95. End: at a reward of 1.
    """

    def open_game(self) -> gym.Env:
        game = optional_module("gym_pusht.envs", INSTALL).PushTEnv()
        game.control_hz = STEPS_A_SECOND
        return game

    def begin(self, seed: int | None) -> tuple[np.ndarray, Info]:
        self.game.reset(seed=int(self.np_random.integers(2**31)))
        self._move_to(np.array(self.game.agent.position))  # it may start inside the block
        return self._look(), self._info()

    def advance(self, action: np.ndarray) -> Step:
        target = np.array(self.game.agent.position) + STRIDE * action
        reward, covered = self._move_to(target.clip(PUSHER, TABLE - PUSHER))
        return self._look(), reward, covered, False, self._info()

    def _move_to(self, target: np.ndarray) -> tuple[float, bool]:
        _, reward, covered, _, _ = self.game.step(target)
        self.game.agent.velocity = 0, 0
        return reward, covered

    def _look(self) -> np.ndarray:
        return frame_of(self.game._draw(), self.recipe.frame_shape)  # render() would add a marker

    def _info(self) -> Info:
        return {"pusher": np.array(self.game.agent.position), "block": self._centre()}

    def _centre(self) -> np.ndarray:
        return np.array(self.game.block.local_to_world(self.game.block.center_of_gravity))


class PokeEnv(PushTEnv):
    """A stand-in for the robot of Agrawal et al.: a step is a whole poke, and no pusher is seen.

    Observation: one colour frame, `uint8 (3, 240, 240)`.
    Action: how far the poke goes right and up once it touches, and how far it aims beside the
    block's centre, each from -1 to 1. Reward and end: those of `PushTEnv`.
    """

    def advance(self, action: np.ndarray) -> Step:
        import pymunk

        poke = STRIDE * action[:2]
        along = poke / max(np.linalg.norm(poke), 1e-6)
        aim = self._centre() + POKE_WIDTH * action[2] * np.array([-along[1], along[0]])
        path = tuple(aim - POKE_DISTANCE * along), tuple(aim + POKE_DISTANCE * along)
        touches = [shape.segment_query(*path, PUSHER + 1) for shape in self.game.block.shapes]
        start = pymunk.Vec2d(*path[0]).interpolate_to(path[1], min(x.alpha for x in touches))
        self.game.agent.position = start
        reward, covered = self._move_to(np.array(start) + poke)
        return self._look(), reward, covered, False, self._info()

    def _look(self) -> np.ndarray:
        self.game.agent.position = -TABLE, -TABLE
        self.game.space.step(self.game.dt)  # or its last contacts would be drawn
        return super()._look()
