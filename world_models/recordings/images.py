"""A folder of images, or one animated image, as a recording."""

import re
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps, ImageSequence

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recordings.recording import LARGEST_PICTURE, Recording, Steps
from eendream.recordings.table import read_table

IMAGES = (".png", ".apng", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff", ".gif")
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF", "GIF")  # for others, Pillow may run a program
EPISODE = re.compile(r"(?:^|[\W_])(?:ep|episode|run|traj|trajectory|clip|game)[\W_]?(\d+)\D+\d")


def natural_order(path: Path, number: str = r"([0-9]+)") -> list[Any]:
    """frame2 comes before Frame10."""
    parts = re.split(number, (path.name if path.is_dir() else path.stem).lower())
    return [Decimal(part) if at % 2 else part for at, part in enumerate(parts)]


def frames_among(images: list[Path]) -> list[Path]:
    """In their order in time, and without strays such as cover.png."""
    keys = {path: natural_order(path) for path in images}
    numbered = [path for path in images if len(keys[path]) > 1]
    series = Counter(keys[path][0].strip("-_ ") for path in numbered)
    if len(long := [name for name, count in series.items() if count > 1]) > 1:
        raise InputError(
            f"{images[0].parent} holds several series of images: {long[0]}... and {long[1]}... "
            "Give each a folder of its own."
        )
    frames = [x for x in numbered if not long or keys[x][0].strip("-_ ") in long] or images
    # 12.033 comes before 12.1, unless these are no decimals, as 1.1 beside 1.10 shows.
    for number in r"([0-9]+(?:[.,][0-9]+)?)", r"([0-9]+)":
        keys = {path: natural_order(path, number)[bool(long) :] for path in frames}
        frames.sort(key=keys.__getitem__)
        twins = [pair for pair in pairwise(frames) if keys[pair[0]] == keys[pair[1]]]
        if not twins:
            return frames
    raise InputError(f"{twins[0][0]} and {twins[0][1].name} have the same number.")


def is_animated(path: Path) -> bool:
    try:
        with Image.open(path, formats=FORMATS) as image:
            return getattr(image, "is_animated", False) and image.format != "MPO"
    except Exception:
        return path.suffix.lower() in (".gif", ".apng", ".webp")  # its reader names the damage


def read_images(files: list[Path], table: Path | None) -> Recording:
    grey, size = True, None
    for path in files:
        with storage.reading(path), _opened(path) as image:
            grey, size = grey and Image.getmodebase(image.mode) == "L", size or image.size
            if image.size != size:
                raise InputError(
                    f"Its size is {image.size}, but that of {files[0].name} is {size}."
                )

    def frames() -> Iterator[np.ndarray]:
        for path in files:
            with storage.reading(path), _opened(path) as image:
                picture = _deep_colours(image, path)
                yield _plain(ImageOps.exif_transpose(image), grey) if picture is None else picture

    steps = Steps(files[0].parent) if table is None else read_table(table, len(files), files)
    steps.origins["frames"] = "images, in the order of the numbers in their names"
    episodes = np.array([(EPISODE.findall(x.stem.lower()) or [""])[0] for x in files])
    if len(set(episodes)) > 1:
        steps.first = np.append(False, episodes[1:] != episodes[:-1])
        steps.origins.setdefault("ends", "the images' names")
    return Recording(files[0].parent, len(files), frames, steps)


def read_animation(path: Path, table: Path | None) -> Recording:
    """A writer merges equal frames into one long one, so such a frame is repeated."""
    with storage.reading(path), _opened(path) as image:
        if image.format == "GIF" and not path.read_bytes().rstrip(b"\0").endswith(b"\0;"):
            raise ValueError("it lacks its end")
        grey, size, times = True, image.size, []
        for frame in ImageSequence.Iterator(image):
            if frame.size != size:
                raise InputError(f"Its pages differ in size: {size} and {frame.size}.")
            frame.load()
            grey = grey and Image.getmodebase(frame.mode) == "L" and image.format != "GIF"
            times.append(frame.info.get("duration", 0))
    repeats, durations = np.ones(len(times), np.int64), np.array(times, float)
    if durations.min() > 0:
        single = np.median(durations[durations < 1.75 * durations.min()])
        repeats = np.maximum((durations / single).round(), 1).astype(np.int64)
    steps = Steps(path) if table is None else read_table(table, int(repeats.sum()))
    rows = {len(column) for column in steps.columns().values()}
    if rows and max(rows) < repeats.sum() - 1 and len(times) - max(rows) in (0, 1):
        repeats[:] = 1  # the table has a row for each stored frame, however long it shows

    def frames() -> Iterator[np.ndarray]:
        with storage.reading(path), _opened(path) as image:
            for frame, count in zip(ImageSequence.Iterator(image), repeats, strict=True):
                yield from [_plain(frame, grey)] * count

    repeated = ", with its long frames repeated" if repeats.max() > 1 else ""
    steps.origins["frames"] = f"an animation{repeated}"
    return Recording(path, int(repeats.sum()), frames, steps)


def _opened(path: Path) -> Image.Image:
    image = Image.open(path, formats=FORMATS)
    require_range("Its number of pixels", image.width * image.height, 1, LARGEST_PICTURE)
    return image


def _deep_colours(image: Any, path: Path) -> np.ndarray | None:
    """Pillow keeps only the upper 8 bits of a 16-bit colour."""
    if not (image.mode.startswith("RGB") and ";16" in str(image.tile) and image.format != "BMP"):
        return None
    return cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)[..., 2::-1]  # type: ignore[index]


def _plain(image: Image.Image, grey: bool) -> np.ndarray:
    """What is transparent lies on black. Values beyond 8 bits stay as they are."""
    if image.mode[0] in "IF":
        return np.asarray(image)
    black = Image.new("RGBA", image.size, "black")
    pixels = np.asarray(Image.alpha_composite(black, image.convert("RGBA")))
    return pixels[..., 0] if grey else pixels[..., :3]
