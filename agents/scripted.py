"""Noisy players for the simulators. They go by the pixels alone, so they can play dreams too."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy import ndarray

from eendream.recipe import Recipe

# From the frames of one observation, int (context, C, H, W), to an action.
Script = Callable[[ndarray, np.random.Generator], Any]

STICK = ((7, 2, 6), (4, 0, 3), (9, 5, 8))  # Atari's actions, as they lie around NOOP
BOXING_STANCE = (5, 9)  # pixels down and across


class ScriptedAgent:
    def __init__(self, recipe: Recipe, script: Script) -> None:
        self.recipe, self.script = recipe, script

    def act(self, observations: ndarray, rng: np.random.Generator, first: Any = False) -> ndarray:
        stacks = self.recipe.frames(observations).astype(np.int16)
        actions = [self.script(frames, rng) for frames in stacks]
        return self.recipe.checked_actions(actions, (len(actions),))


def bird_row(frame: ndarray) -> float | None:
    red, green, blue = frame[:, :100, 14:24]
    rows, _ = np.nonzero((red > green + 12) & (red > blue + 60))
    return float(rows.mean()) if len(rows) else None


def gap_floor(frame: ndarray) -> int | None:
    """The top row of the next lower pipe."""
    _, green, blue = frame[:, :75, 15:]
    pipe = green > blue + 35
    (columns,) = np.nonzero(pipe[5] & pipe[72])
    if len(columns) == 0:
        return None
    (free,) = np.nonzero(~pipe[:, columns[0]] & (blue[:, columns[0]] > 150))
    return int(free[-1]) + 1 if len(free) else None


def flap(frames: ndarray, rng: np.random.Generator) -> int:
    """Flap just before the bird would sink to the next pipe."""
    before, now = bird_row(frames[-2]), bird_row(frames[-1])
    if before is None or now is None:
        return 0
    return int(now + (now - before) + rng.normal(0, 1.0) > (gap_floor(frames[-1]) or 60) - 6)


def _places(mask: ndarray) -> ndarray:
    """As complex numbers, right and up from the middle of the frame, whose side is 1."""
    rows, columns = np.nonzero(mask)
    return (columns + 0.5) / mask.shape[1] - 0.5 + 1j * (0.5 - (rows + 0.5) / mask.shape[0])


def pusher_and_block(frame: ndarray) -> tuple[ndarray, ndarray]:
    red, _, blue = frame
    return _places(blue > red + 90), _places((red < 175) & (abs(blue - red - 35) < 20))


def push(frames: ndarray, rng: np.random.Generator) -> ndarray:
    """Walk round the block, and shove some part of it towards the middle."""
    pusher, block = pusher_and_block(frames[-1])
    if len(pusher) == 0 or len(block) == 0:
        return rng.uniform(-1, 1, 2)
    away = pusher.mean() - block.mean() + 1e-6
    turn = np.angle(block.mean() / away)
    if abs(turn) < 1 or abs(block.mean()) < 0.15:
        move = rng.choice(block) - pusher.mean()
    else:
        move = 0.2 * np.exp(1j * (np.angle(away) + 0.5 * np.sign(turn))) - away
    move *= rng.uniform(0.3, 1.1) / max(abs(move), 1e-6)
    return np.array([move.real, move.imag]) + rng.normal(0, 0.25, 2)


def road_mask(frame: ndarray) -> ndarray:
    red, green, _ = frame
    return (abs(green - red) < 40) & (red > 80) & (red < 130)


def drive(frames: ndarray, rng: np.random.Generator) -> ndarray:
    """Steer for the road a little way ahead, and slow down for bends."""
    rows, columns = np.nonzero(road_mask(frames[-1]))
    height, width = frames.shape[-2:]
    road = (6 / 7 * height - rows + 1j * (columns - (width - 1) / 2)) / height
    bearings = np.angle(road[(abs(abs(road) - 0.33) < 0.04) & (road.real > -0.05)])
    if len(bearings) == 0:
        return rng.uniform(-0.5, 0.5, 2)
    nearest = bearings[np.abs(bearings).argmin()]
    bearing = bearings[abs(bearings - nearest) < 1].mean()
    return np.array([1.5 * bearing, 0.7 - min(2 * abs(bearing), 1)]) + rng.normal(0, 0.3, 2)


def boxers(frame: ndarray) -> list[ndarray]:
    """The pixels of the white one and of the black one, each (rows and columns, pixels)."""
    ring = frame[0, 14:72, 15:69]
    return [np.array(np.nonzero(mask)) for mask in (ring > 190, ring < 50)]


def box(frames: ndarray, rng: np.random.Generator) -> int:
    """Keep a glove level with the other's nose, at arm's length, and punch."""
    white, black = boxers(frames[-1])
    if white.size == 0 or black.size == 0:
        return int(rng.integers(18))
    gap = np.median(black, axis=1) - np.median(white, axis=1)
    move = gap - np.copysign(BOXING_STANCE, gap) + rng.normal(0, 0.5, 2)
    down, right = (np.sign(move) * (abs(move) > 1)).astype(int)
    stick = STICK[down + 1][right + 1]
    punch = (abs(move) < (3, 5)).all() and rng.random() < 0.7
    return (stick + 8 if stick else 1) if punch else stick


def rally(frames: ndarray, rng: np.random.Generator) -> int:
    """Follow Pong's ball. It meets the paddle anywhere, so the rallies differ."""
    bright = frames[-2:, 0, 14:77] > 115
    balls, paddles = ([np.nonzero(x)[0] for x in bright[..., part]] for part in (np.s_[12:73], 74))
    if not all(map(len, balls + paddles)):
        return int(rng.integers(6))
    (ball_was, ball), (paddle_was, paddle) = (map(np.mean, x) for x in (balls, paddles))
    gap = ball + 2 * (ball - ball_was) - paddle - 0.3 * (paddle - paddle_was) + rng.normal(0, 0.5)
    choices = (0, 1) if abs(gap) < 3 else (2, 4) if gap < 0 else (3, 5)  # without FIRE, and with
    return choices[rng.integers(2)]


SCRIPTS: dict[str, Script] = {
    "ALE/Pong-v5": rally,
    "ALE/Boxing-v5": box,
    "FlappyBird": flap,
    "PushT": push,
    "CarRacing": drive,
}
