"""A folder of images as one recording."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recordings.recording import LARGEST_PICTURE, Recording, Steps

IMAGES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
FORMATS = ("PNG", "JPEG", "BMP", "WEBP", "TIFF")  # for some others, Pillow would run a program


def read_images(files: list[Path], steps: Steps) -> Recording:
    grey, size = True, None
    for path in files:
        with storage.reading(path), Image.open(path, formats=FORMATS) as image:
            require_range("Its number of pixels", image.width * image.height, 1, LARGEST_PICTURE)
            grey, size = grey and Image.getmodebase(image.mode) == "L", size or image.size
            if image.size != size:
                raise InputError(
                    f"Its size is {image.size}, but that of {files[0].name} is {size}."
                )

    def frames() -> Iterator[np.ndarray]:
        for path in files:
            with storage.reading(path), Image.open(path, formats=FORMATS) as image:
                picture = _plain(ImageOps.exif_transpose(image))
            yield picture[..., 0] if grey else picture

    return Recording(files[0].parent, len(files), frames, steps)


def _plain(image: Image.Image) -> np.ndarray:
    """8-bit RGB. What is transparent lies on black."""
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, and not scale them
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    black = Image.new("RGBA", image.size, "black")
    return np.asarray(Image.alpha_composite(black, image.convert("RGBA")))[..., :3]
