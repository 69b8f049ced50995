"""Compiled loops for what the tile model does to pixels.

Each is the sparse twin of some tensor code in the folder above.
`pixels` is (tiles, values): where a tile's values lie in a flat frame, or -1 beyond its edge.
`spots` is its inverse, (C, H, W): tile * values + place. The N tiles of a prediction are sorted by
frame, and frame b has rows `first[b]` to `first[b + 1]`.
"""

import math
from typing import Any

import numpy as np
from numpy import ndarray

from eendream.een.tiled.prediction import (
    CLEAR,
    FAINT,
    HISTORY_FADE,
    LEVEL,
    LEVEL_UNIT,
    MAPS,
    MOTION_GAIN,
    PAINT,
)
from eendream.jit import compiled, f32


@compiled
def coordinates(pixel: Any, height: int, width: int) -> tuple[Any, Any, Any]:
    line, x = divmod(np.uint32(pixel), np.uint32(width))
    channel, y = divmod(line, np.uint32(height))
    return channel, y, x


@compiled
def embed(
    frames: ndarray,
    motion_history: ndarray,
    background: ndarray,
    spots: ndarray,
    weights: ndarray,
    base: ndarray,
) -> tuple[ndarray, ndarray, ndarray]:
    """Each tile's embedding, the motion history's profile, and `moving` for `is_free`.

    `base` embeds the still background, so only pixels that differ from it cost anything.
    `weights` is (context + 1, values, embedding).
    """
    batch, context, channels, height, width = frames.shape
    values, size = weights.shape[1:]
    embedded = np.empty((batch, *base.shape), np.float32)
    profile = np.zeros((batch, channels, width + height), np.uint8)
    moving = np.zeros((batch, len(base) + 1), np.float32)
    busy = np.empty(background.size, np.uint8)
    for b in range(batch):
        out, start = embedded[b].ravel(), base.ravel()
        for i in range(len(out)):
            out[i] = start[i]
        ages, usual = motion_history[b].ravel(), background.ravel()
        past = frames[b].reshape(context, -1)
        for i in range(len(busy)):
            busy[i] = ages[i]
        for k in range(context):
            frame = past[k]
            for i in range(len(busy)):
                busy[i] |= frame[i] ^ usual[i]
        for at in np.flatnonzero(busy):
            c, y, x = coordinates(at, height, width)
            profile[b, c, x] = max(profile[b, c, x], ages[at])
            profile[b, c, width + y] = max(profile[b, c, width + y], ages[at])
            tile, place = divmod(np.uint32(spots[c, y, x]), np.uint32(values))
            if ages[at] and abs(f32(past[context - 1, at]) - f32(usual[at])) > FAINT:
                moving[b, tile] += 1
            for k in range(context + 1):
                if k < context - 1:
                    amount = f32(past[k + 1, at]) - f32(past[k, at])
                else:
                    amount = f32(past[k, at]) - f32(usual[at]) if k < context else f32(ages[at])
                if amount != 0:
                    for e in range(size):
                        embedded[b, tile, e] += amount * weights[k, place, e]
        for i in range(len(out)):
            out[i] = max(out[i], np.float32(0))
    return embedded, profile, moving / channels


@compiled
def copies(
    frames: ndarray,
    owners: ndarray,
    tiles: ndarray,
    vectors: ndarray,
    side: int,
    margin: int,
    reach: int,
) -> tuple[ndarray, ndarray]:
    """These tiles of the newest frame: as they are, and shifted with their margins."""
    channels, height, width = frames.shape[2:]
    size, columns = side + 2 * margin, -(-width // side)
    before = np.zeros((len(tiles), channels * side * side), np.float32)
    shifted = np.zeros((len(tiles), channels * size * size), np.float32)
    for row in range(len(tiles)):
        top, left = tiles[row] // columns * side, tiles[row] % columns * side
        down, across = divmod(vectors[row], 2 * reach + 1)
        crops = (
            (before, side, top, left),
            (shifted, size, top + down - reach - margin, left + across - reach - margin),
        )
        for out, length, y, x in crops:
            for c in range(channels):
                for i in range(max(-y, 0), min(length, height - y)):
                    for j in range(max(-x, 0), min(length, width - x)):
                        out[row, (c * length + i) * length + j] = frames[
                            owners[row], -1, c, y + i, x + j
                        ]
    return before, shifted


@compiled
def patches(
    maps: ndarray,
    keys: ndarray,
    rows: ndarray,
    frames: ndarray,
    background: ndarray,
    spots: ndarray,
    marked: ndarray,
    marks: ndarray,
    radius: int,
) -> tuple[ndarray, ndarray]:
    """What the corrector sees around each mark, and where that is in `maps[:, 0]`, or -1."""
    context, channels, height, width = frames.shape[1:]
    values, side = maps.shape[2], 2 * radius + 1
    size = channels * side * side
    seen = np.zeros((len(marked), 3 * size + keys.shape[1]), np.float32)
    targets = np.full((len(marked), size), -1)
    for m, b in enumerate(marked):
        for i, (c, down, across) in enumerate(np.ndindex(channels, side, side)):
            wanted = marks[m, 2] + down - radius, marks[m, 3] + across - radius
            y, x = min(max(wanted[0], 0), height - 1), min(max(wanted[1], 0), width - 1)
            last = float(frames[b, context - 1, c, y, x])
            seen[m, size + i] = (
                MOTION_GAIN * (last - frames[b, max(context - 2, 0), c, y, x]) / LEVEL_UNIT
            )
            seen[m, 2 * size + i] = last / (2 * LEVEL_UNIT)
            tile, place = divmod(spots[c, y, x], values)
            row = rows[b, tile]
            if row >= 0 and (y, x) == wanted:
                targets[m, i] = row * values + place
                under = background[c, y, x] if maps[row, CLEAR, place] > 0 else last
                chance = 1 / (1 + math.exp(min(-maps[row, PAINT, place], 60.0)))
                seen[m, i] = MOTION_GAIN * chance * (maps[row, LEVEL, place] - under / LEVEL_UNIT)
        row = rows[b, spots[marks[m, 1], marks[m, 2], marks[m, 3]] // values]
        for k in range(keys.shape[1] if row >= 0 else 0):
            seen[m, 3 * size + k] = keys[row, k]
    return seen, targets


@compiled
def shift_patches(maps: ndarray, targets: ndarray, shifts: ndarray) -> None:
    for m, i in np.ndindex(targets.shape):
        if targets[m, i] >= 0:
            row, place = divmod(targets[m, i], maps.shape[2])
            for kind in range(MAPS):
                maps[row, kind, place] += shifts[m, kind, i]


@compiled
def paint(
    maps: ndarray,
    owners: ndarray,
    tiles: ndarray,
    pixels: ndarray,
    background: ndarray,
    frames: ndarray,
    motion_history: ndarray,
) -> ndarray:
    """Draw on the newest of `frames` (B, context, flat), and age `motion_history` (B, flat).

    Returns how each tile's values changed.
    """
    flat = motion_history.ravel()
    for i in range(len(flat)):
        flat[i] = max(flat[i], np.uint8(HISTORY_FADE)) - np.uint8(HISTORY_FADE)
    changes = np.zeros((len(tiles), maps.shape[2]), np.float32)
    for row, place in np.ndindex(changes.shape):
        b, pixel = owners[row], pixels[tiles[row], place]
        before = float(frames[b, -1, pixel]) if pixel >= 0 else 0.0
        after = before
        if maps[row, PAINT, place] > 0:
            after = min(max(np.rint(LEVEL_UNIT * maps[row, LEVEL, place]), 0.0), 255.0)
        elif maps[row, CLEAR, place] > 0 and pixel >= 0:
            after = float(background[pixel])
        changes[row, place] = after - before
        if pixel >= 0:
            frames[b, -1, pixel] = after
            if abs(after - before) > FAINT:
                motion_history[b, pixel] = 255
    return changes
