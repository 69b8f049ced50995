"""Frames as pictures for people."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

import cv2
import imageio.v3 as iio
import imageio_ffmpeg
import numpy as np
from PIL import Image, ImageDraw

from eendream import storage
from eendream.recipe import BARS_SIZE

BACKGROUND, ACCENT = (32, 36, 48), (255, 170, 60)
CAPTION_HEIGHT, GAP = 20, 4
USUAL_PIXELS = 84 * 84
LONGEST_GIF = 3000  # pictures; a GIF is built in memory


def to_rgb(frames: np.ndarray) -> np.ndarray:
    """Grey or colour frames (..., C, H, W), or vectors, as new RGB arrays (..., H, W, 3)."""
    if frames.dtype != np.uint8:
        return _bars(frames)
    pixels = np.moveaxis(frames, -3, -1)
    return np.broadcast_to(pixels, (*pixels.shape[:-1], 3)).copy()


def _bars(vectors: np.ndarray) -> np.ndarray:
    """A bar for each value, from the middle outwards, squashed so that any value fits."""
    height, width = BARS_SIZE
    values = vectors[..., np.arange(height) * vectors.shape[-1] // height, None]
    places = np.linspace(-1, 1, width)
    lit = np.abs(2 * places - np.tanh(values)) <= np.abs(np.tanh(values)) + 4 / width
    return np.where(lit[..., None], ACCENT, BACKGROUND).astype(np.uint8)


def frame_shape_for(
    picture: np.ndarray, size: tuple[int, int] | None = None, grey: bool = False
) -> tuple[int, ...]:
    """Without a size, a large picture shrinks to what a laptop can learn, in its proportions."""
    height, width = picture.shape[:2]
    scale = 1 if height * width <= 2 * USUAL_PIXELS else (USUAL_PIXELS / (height * width)) ** 0.5
    size = size or (max(round(scale * height), 1), max(round(scale * width), 1))
    return 1 if grey or picture.ndim == 2 else 3, *size


def to_frame(picture: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A grey (H, W) or RGB (H, W, 3) picture as a frame of this (channels, height, width)."""
    channels, height, width = shape
    small = cv2.resize(picture, (width, height), interpolation=cv2.INTER_AREA)
    if channels == 1 and small.ndim == 3:
        small = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY)
    return np.broadcast_to(np.atleast_3d(small).transpose(2, 0, 1), shape)


def plane(states: np.ndarray) -> np.ndarray:
    """States (N, dimensions) as points (N, 2), from their first two dimensions."""
    return np.pad(states, ((0, 0), (0, 1)))[:, :2]


def resized(picture: np.ndarray, size: tuple[int, int] | None) -> np.ndarray:
    """To (height, width), keeping pixels as blocks."""
    if size is None:
        return picture
    return np.array(Image.fromarray(picture).resize(size[::-1], Image.Resampling.NEAREST))


def captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    band = Image.new("RGB", (picture.shape[1], CAPTION_HEIGHT), BACKGROUND)
    ImageDraw.Draw(band).text((4, 2), caption, "white", font_size=14)
    return np.vstack([np.asarray(band), picture])


def joined(pictures: Sequence[np.ndarray], axis: int) -> np.ndarray:
    """Equally large pictures in a column (axis 0) or a row (axis 1), with gaps between."""
    shape = list(pictures[0].shape)
    shape[axis] = GAP
    gap = np.full(shape, BACKGROUND, np.uint8)
    return np.concatenate([part for picture in pictures for part in (gap, picture)][1:], axis)


def tiled(cells: list[np.ndarray], columns: int) -> np.ndarray:
    """Pictures of one height in rows. Narrower ones and missing ones leave background."""
    columns, width = min(columns, len(cells)), max(cell.shape[1] for cell in cells)
    slots = np.full(
        (len(cells) + -len(cells) % columns, len(cells[0]), width, 3), BACKGROUND, np.uint8
    )
    for slot, cell in zip(slots, cells, strict=False):
        slot[:, : cell.shape[1]] = cell
    return joined(
        [joined(list(slots[at : at + columns]), 1) for at in range(0, len(slots), columns)], 0
    )


def write_picture(path: Path, picture: np.ndarray) -> None:
    with storage.writing(path) as temporary:
        iio.imwrite(temporary, picture, extension=".png")


@contextmanager
def film(path: Path, fps: int) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends a picture to a looping GIF or an MP4, by the name's ending."""
    with storage.writing(path) as temporary:
        if path.suffix.lower() == ".gif":
            images: list[Image.Image] = []
            yield lambda picture: images.append(Image.fromarray(picture).quantize())
            images[0].save(
                temporary, save_all=True, append_images=images[1:], duration=1000 / fps, loop=0
            )
            return
        with _encoding(temporary, fps) as append:
            yield append


@contextmanager
def _encoding(path: Path, fps: int) -> Iterator[Callable[[np.ndarray], None]]:
    """We run ffmpeg ourselves, since imageio does not tell when it fails."""
    started: list[Any] = []

    def append(picture: np.ndarray) -> None:
        even = np.pad(picture, [(0, x % 2) for x in picture.shape[:2]] + [(0, 0)])  # for H.264
        if not started:
            command = [imageio_ffmpeg.get_ffmpeg_exe(), "-v", "error", "-f", "rawvideo"]
            command += ["-r", str(fps)]
            command += ["-pix_fmt", "rgb24", "-s", "{1}x{0}".format(*even.shape), "-i", "-"]
            command += ["-c:v", "libx264", "-pix_fmt", "yuv420p", str(path.absolute())]
            # In a session of its own, so that it can finish the file after Ctrl-C.
            started.append(Popen(command, stdin=PIPE, stderr=PIPE, start_new_session=True))
        started[0].stdin.write(even.tobytes())

    try:
        yield append
    finally:
        for process in started:
            complaint = process.communicate()[1].decode(errors="replace")
            if process.returncode or complaint:
                raise OSError(f"ffmpeg failed ({complaint.strip()[-200:] or process.returncode})")
