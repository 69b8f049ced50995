"""Block matching: how well each motion vector explains a tile of the true next frame."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy import ndarray
from torch import Tensor

from eendream.een.tiled.grid import Grid
from eendream.een.tiled.prediction import FAINT, TOLERANCE
from eendream.jit import compiled

LANES = 16  # columns that are tried at once; a fixed count lets the compiler use vectors
LONGEST_REACH = (LANES - 1) // 2


def matching_costs(
    grid: Grid, last: Tensor, truth: Tensor, background: Tensor, wanted: Tensor, reach: int
) -> Tensor:
    """Summed grey levels of error, (B, tiles, (2 * reach + 1) ** 2), less each tile's least.

    Vectors run row by row, and point from a tile to where its content was in the last frame.
    Tiles that are not `wanted`, (B, tiles), get zeros.
    """
    padded = F.pad(last, (reach, LANES, reach, reach))
    arrays = (x.cpu().contiguous().numpy() for x in (padded, truth, background, wanted))
    return torch.from_numpy(_costs(*arrays, grid.side, reach)).to(last.device)


@compiled
def _costs(
    padded: ndarray, truth: ndarray, background: ndarray, wanted: ndarray, side: int, reach: int
) -> ndarray:
    batch, channels, height, width = truth.shape
    span, rows, columns = 2 * reach + 1, -(-height // side), -(-width // side)
    costs = np.zeros((batch, rows * columns, span * span), np.float32)
    sums = np.empty((span, LANES), np.int32)
    for b, row, column in np.ndindex(batch, rows, columns):
        if not wanted[b, row * columns + column]:
            continue
        sums[:], voted = 0, False
        for c in range(channels):
            for y in range(row * side, min(row * side + side, height)):
                for x in range(column * side, min(column * side + side, width)):
                    true, usual = np.int32(truth[b, c, y, x]), np.int32(background[c, y, x])
                    kept = abs(true - np.int32(padded[b, c, y + reach, x + reach]))
                    cleared = abs(true - usual)
                    if max(kept, cleared) <= TOLERANCE:  # the background has no say
                        continue
                    # A pixel that keeping or clearing explains has only a small one.
                    most, voted = np.int32(min(kept, cleared) + FAINT), True
                    for down in range(span):
                        line = padded[b, c, y + down, x:]
                        for i in range(LANES):
                            sums[down, i] += min(np.int32(abs(true - np.int32(line[i]))), most)
        if voted:
            tried = sums[:, :span].copy().ravel()
            costs[b, row * columns + column] = tried - tried.min()
    return costs
