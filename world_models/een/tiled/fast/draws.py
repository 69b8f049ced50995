"""Compiled loops that draw z: the twins of `TilePrediction.sample` and of `Motion`'s draw."""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from eendream.een.tiled.fast.pixels import coordinates
from eendream.een.tiled.motion import RARE_PENALTY, VOTING_ROUNDS
from eendream.een.tiled.prediction import DARKER, MARK_SIZE, RAREST_PLACE
from eendream.jit import compiled, f32, quick_exp


@compiled
def _draw(weights: ndarray, noise: float) -> int:
    sums = np.cumsum(weights)
    return min(int(np.searchsorted(sums, (1 - noise) * sums[-1])), len(sums) - 1)


@compiled
def _still(motion_history: ndarray, pixels: ndarray) -> bool:
    for pixel in pixels:  # noqa: SIM110, as numba has no `all` of a generator
        if pixel >= 0 and motion_history[pixel]:
            return False
    return True


@compiled
def _exponentials(logits: ndarray, odds: ndarray) -> tuple[Any, Any]:
    """Fills in `odds`, and returns their sum and the highest."""
    total, highest = f32(0), np.int32(0)
    for i in range(len(odds)):
        odds[i] = quick_exp(logits[i])
        total += odds[i]
    bits = odds.view(np.int32)  # these order as positive floats do, and their max vectorises
    for i in range(len(bits)):
        highest = max(highest, bits[i])
    return total, np.int32(highest).view(np.float32)


@compiled
def _cut_off(odds: ndarray, least: Any) -> Any:
    """Returns the sum of what is left."""
    total = f32(0)
    for i in range(len(odds)):
        odds[i] *= f32(odds[i] >= least)
        total += odds[i]
    return total


@compiled
def marks(
    maps: ndarray,
    first: ndarray,
    tiles: ndarray,
    pixels: ndarray,
    motion_history: ndarray,
    wanted: ndarray,
    noise: ndarray,
    mark_cutoff: float,
    place_cutoff: float,
    rare_cutoff: float,
) -> ndarray:
    """The next mark of each `wanted` frame."""
    values, (height, width) = maps.shape[2], motion_history.shape[2:]
    drawn = np.zeros((len(wanted), MARK_SIZE), np.int64)
    for m, b in enumerate(wanted):
        odds = np.empty((first[b + 1] - first[b], 2 * values), np.float32)
        total = likeliest = f32(0)
        for row in range(len(odds)):
            mass, highest = _exponentials(maps[first[b] + row, DARKER:].ravel(), odds[row])
            total, likeliest = total + mass, max(likeliest, highest)
        marked = total / (1 + total) > mark_cutoff + (1 - 2 * mark_cutoff) * noise[b, 0]
        marked &= likeliest >= place_cutoff * total
        rarest = f32(rare_cutoff * (1 + total))
        if not marked and likeliest < rarest:  # most frames
            continue
        sums = np.zeros(len(odds), np.float32)
        for row, tile in enumerate(tiles[first[b] : first[b + 1]]):
            if marked or _still(motion_history[b].ravel(), pixels[tile]):
                sums[row] = _cut_off(odds[row], f32(RAREST_PLACE * likeliest) if marked else rarest)
        if marked or noise[b, 0] > 1 / (1 + sums.sum()):
            row = _draw(sums, noise[b, 1])
            sign, place = divmod(_draw(odds[row], noise[b, 2]), values)
            pixel = pixels[tiles[first[b] + row], place]
            if pixel >= 0:
                drawn[m, 0] = 2 * sign - 1
                drawn[m, 1], drawn[m, 2], drawn[m, 3] = coordinates(pixel, height, width)
    return drawn


@compiled
def vectors(
    logits: ndarray, bonds: ndarray, gumbel: ndarray, voters: ndarray, cutoff: float
) -> ndarray:
    """Of free tiles alone. Each has its frame's noise, and its voters' rows among them or -1."""
    scores, chosen = np.empty_like(logits), np.empty(len(logits), np.int64)
    for row in range(len(logits)):
        least = f32(logits[row].max() + math.log(cutoff))
        for i in range(logits.shape[1]):
            rare = max(least - logits[row, i], f32(0))
            scores[row, i] = logits[row, i] + gumbel[row, i] - rare * f32(RARE_PENALTY)
        chosen[row] = scores[row].argmax()
    alone, heard = chosen.copy(), np.zeros(logits.shape[1], np.float32)
    for _ in range(VOTING_ROUNDS):
        before = chosen.copy()
        for row in range(len(logits)):
            best = alone[row]  # votes only add, so no other vector without one can win
            for n, voter in enumerate(voters[row]):
                if voter >= 0:
                    vote = before[voter]
                    heard[vote] += bonds[row, n]
                    if scores[row, vote] + heard[vote] > scores[row, best] + heard[best]:
                        best = vote
            chosen[row], heard[:] = best, 0
    return chosen
