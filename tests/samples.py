"""Small recordings whose frames tell their numbers."""

import imageio.v2 as imageio
import numpy as np
from PIL import Image


def picture(number, size=(16, 32)):
    """Its red tells its number."""
    return np.full((*size, 3), (10 * number, 128, 64), np.uint8)


def shown(data):
    frames = data.frames(np.arange(len(data.rows)))
    return (frames[:, 0].mean((1, 2)) / 10).round().astype(int).tolist()


def write_video(path, count=12, size=(16, 32)):
    path.parent.mkdir(parents=True, exist_ok=True)
    imageio.mimwrite(path, [picture(number, size) for number in range(count)], path.suffix.lower())
    return path


def write_images(folder, count, name="{}.png", size=(16, 32)):
    folder.mkdir(parents=True)
    for number in range(count):
        Image.fromarray(picture(number, size)).save(folder / name.format(number))
    return folder


def taken(data):
    return data.rows["action"][~data.rows["first"]].tolist()
