"""Frames cut into square tiles."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


class Grid:
    """Tiles are numbered row by row. A tile's values run by channel, then row, then column."""

    def __init__(self, frame_shape: tuple[int, ...], side: int) -> None:
        self.channels, self.height, self.width = frame_shape
        self.side = side
        self.rows, self.columns = math.ceil(self.height / side), math.ceil(self.width / side)
        self.tiles = self.rows * self.columns
        self.values = self.channels * side * side
        self.padded = bool(self.height % side or self.width % side)

    def cut(self, images: Tensor) -> Tensor:
        """(B, K, H, W) to (B, tiles, K * side * side), padded with zeros."""
        if self.padded:
            images = F.pad(images, (0, -self.width % self.side, 0, -self.height % self.side))
        blocks = images.reshape(len(images), -1, self.rows, self.side, self.columns, self.side)
        return blocks.permute(0, 2, 4, 1, 3, 5).reshape(len(images), self.tiles, -1)

    def join(self, tiles: Tensor) -> Tensor:
        """The inverse of `cut`."""
        blocks = tiles.view(len(tiles), self.rows, self.columns, -1, self.side, self.side)
        images = blocks.permute(0, 3, 1, 4, 2, 5).flatten(4, 5).flatten(2, 3)
        return images[..., : self.height, : self.width]

    def neighbours(self, reach: int) -> Tensor:
        """The tiles around each tile, (tiles, (2 * reach + 1) ** 2). Outside the frame is -1."""
        numbers = torch.arange(self.tiles).view(self.rows, self.columns)
        padded, span = F.pad(numbers, (reach,) * 4, value=-1), 2 * reach + 1
        return padded.unfold(0, span, 1).unfold(1, span, 1).reshape(self.tiles, -1)

    def locate(self, channel: Any, row: Any, column: Any) -> tuple[Any, Any]:
        """A pixel's tile, and its place among that tile's values. For tensors or arrays."""
        tile = row // self.side * self.columns + column // self.side
        return tile, (channel * self.side + row % self.side) * self.side + column % self.side

    def holds(self, row: Tensor, column: Tensor) -> Tensor:
        """Whether a pixel of a tile is in the frame, and not in its padding."""
        return (row < self.height) & (column < self.width)

    def pixel(self, tile: Tensor, place: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The inverse of `locate`."""
        row = tile // self.columns * self.side + place // self.side % self.side
        column = tile % self.columns * self.side + place % self.side
        return place // self.side**2, row, column
