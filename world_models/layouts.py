"""The one decision on what an observation is: a vector, a picture or a stack, and its scale.

A layout has a letter for each axis: h and w for height and width, c for colour, s for a stack with
its newest frame last, and n for one with its newest first. One axis may hold both of "sc" or "nc".
The layout "d" is a vector, whatever its axes.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from eendream.errors import InputError
from eendream.recipe import LONGEST_VECTOR

VECTOR = "d"
STACKS: tuple[str, ...] = ("shw", "hws", "schw", "shwc", "hwsc")
STACKS += tuple(layout.replace("s", "n") for layout in STACKS)
PICTURES = ("hw", "hwc", "chw")
COLOURS = (1, 3, 4)
SHORTEST_SIDE, DEEPEST_STACK, PAIRS = 5, 16, 128
SLACK = 0.02  # of a range, by which rounding and resizing may overshoot it

Range = tuple[float, float]  # the values of black and of white


def find_layout(
    samples: np.ndarray, told: str | None = None, space: Box | None = None, pictures: bool = False
) -> str:
    """From consecutive observations, their space if they have one, and what the user has `told`.

    `pictures` says that they are known to be no vectors.
    """
    shape = samples.shape[1:]
    if told is not None:
        if told != VECTOR and _axes(shape, told, shortest=1) is None:
            fitting = [x for x in (*PICTURES, *STACKS) if _axes(shape, x, shortest=1)]
            raise InputError(
                f"The layout '{told}' does not fit observations of shape {shape}. "
                f"Choose from {', '.join([VECTOR, *fitting])}."
            )
        return told
    may_be_vector = space is not None and math.prod(shape) <= LONGEST_VECTOR
    if len(shape) < 2 or (may_be_vector and bounds_of(space) is None):
        return VECTOR
    at = np.unique(np.linspace(0, max(len(samples) - 2, 0), PAIRS).astype(int))
    pairs = samples[at], samples[np.minimum(at + 1, len(samples) - 1)]
    stacks = {x: [_stack(each, x) for each in pairs] for x in STACKS if _axes(shape, x)}
    if shifting := [layout for layout, pair in stacks.items() if _shifts(*pair)]:
        return shifting[0]
    still = [x for x, (stack, _) in stacks.items() if (stack == stack[:, :1]).all()]
    plain = plain_layout(shape)
    if plain == "hw":
        if space is not None or pictures or _looks_drawn(pairs[0]):
            return plain
    elif plain is not None:
        channels = np.moveaxis(pairs[0], 1 + plain.index("c"), 0)
        opaque = len(channels) < 4 or 0 < channels[3].min() == channels[3].max()
        if opaque or (plain == "hwc" and not still):
            return plain
    if still:
        return still[0]
    if may_be_vector and plain is None:
        return VECTOR
    options = {plain: "pictures"} if plain else {}
    options |= dict.fromkeys(list(stacks)[:1], "stacks, newest last") | {VECTOR: "flat vectors"}
    if space is None:
        options["t" + (plain_layout(shape[1:]) or VECTOR)] = "a whole episode in each"
    raise InputError(
        f"Observations of shape {shape} are ambiguous. Say what they are with --layout: "
        + ", ".join(f"{layout} for {meaning}" for layout, meaning in options.items())
        + "."
    )


def plain_layout(shape: tuple[int, ...]) -> str | None:
    """That of a single picture with this shape, if there is one."""
    return next((layout for layout in PICTURES if _axes(shape, layout)), None)


def picture_in(observation: np.ndarray, layout: str) -> np.ndarray:
    """The newest picture, (H, W) or (H, W, 3), with its values as they are."""
    picture = _stack(observation[None], layout)[0, -1]
    return picture[..., 0] if picture.shape[2] == 1 else picture[..., :3]


def unread_part(shape: tuple[int, ...], layout: str) -> list[str]:
    axes = _axes(shape, layout, shortest=1) or {}
    return ["the pictures' fourth channel"] * (axes.get("c") == 4)


def described(layout: str) -> str:
    if layout == VECTOR:
        return "vectors"
    return f"the newest of each stack ({layout})" if layout in STACKS else f"pictures ({layout})"


def bounds_of(space: Any) -> Range | None:
    """A space's range, if it has one for all its values, as a space of pictures does."""
    low, high = (np.unique(x).astype(float) for x in (space.low, space.high))
    return (low[0], high[0]) if len(low) == len(high) == 1 and space.is_bounded() else None


def find_range(pictures: Iterable[np.ndarray], bounds: Range | None = None) -> Range:
    """The range of pictures of one dtype, of which it reads only as many as it must."""
    low, high, whole = math.inf, -math.inf, True
    for picture in pictures:
        if not np.isfinite(picture).all():
            raise InputError("Some pixels are not finite.")
        low, high = min(low, float(picture.min())), max(high, float(picture.max()))
        whole = whole and (picture.dtype.kind != "f" or not (picture % 1).any())
        if picture.dtype == np.uint8 and high > 1 and bounds in (None, (0, 255)):
            return 0, 255
    # Each usual range, and how bright its brightest value must be to rule out the others.
    usual = {(0, 1): 0, (0, 255): 2 if whole else 16, (0, 65_535): 2**14 if whole else math.inf}
    if bounds is not None:
        least = bounds[0] + (bounds[1] - bounds[0]) / (4 if bounds == (0, 65_535) else 200)
        usual = {bounds: least}  # type: ignore[dict-item]
    for (black, white), least in usual.items():
        slack = SLACK * (white - black) * (not whole)
        if black - slack <= low and high <= white + slack and (high >= least or high == black):
            return black, white
    declared = "" if bounds is None else " though their space says {:g} to {:g},".format(*bounds)
    raise InputError(
        f"Pixels run from {low:g} to {high:g},{declared} so their scale is unclear. Give the "
        "values of black and white, as in --pixel-range 0 4095 for 12 bits."
    )


def checked_range(told: Any) -> Range | None:
    if told is not None and not (len(told) == 2 and 0 < told[1] - told[0] < math.inf):
        raise InputError(f"The pixel range must be black's value and then white's, not {told}.")
    return None if told is None else (float(told[0]), float(told[1]))


def to_bytes(picture: np.ndarray, levels: Range) -> np.ndarray:
    if picture.dtype == np.uint8 and levels == (0, 255):
        return picture
    if not np.isfinite(picture).all():
        raise InputError("Some pixels are not finite.")
    scaled = (picture.astype(np.float64) - levels[0]) * (255 / (levels[1] - levels[0]))
    return scaled.round().clip(0, 255).astype(np.uint8)


def _axes(shape: tuple[int, ...], layout: str, shortest: int = SHORTEST_SIDE) -> Any:
    """The size for each letter, or None if the layout does not fit the shape."""
    if layout not in (*PICTURES, *STACKS):
        return None
    at = layout.replace("n", "s").find("sc")
    if at >= 0 and len(layout) == len(shape) + 1 and shape[at] % 3 == 0 and shape[at] > 3:
        shape = (*shape[:at], shape[at] // 3, 3, *shape[at + 1 :])
    if len(layout) != len(shape):
        return None
    axes = dict(zip(layout.replace("n", "s"), shape, strict=True))
    deep = shortest > 1 and axes.get("s", 1) > DEEPEST_STACK
    fits = min(axes["h"], axes["w"]) >= shortest and axes.get("c", 1) in COLOURS and not deep
    return axes if fits else None


def _stack(samples: np.ndarray, layout: str) -> np.ndarray:
    """(N, stack, H, W, colours), oldest first."""
    axes = _axes(samples.shape[1:], layout, shortest=1)
    if axes is None:
        raise InputError(f"An observation of shape {samples.shape[1:]} is no picture ({layout}).")
    axes |= {letter: 1 for letter in "sc" if letter not in axes}
    order = [1 + list(axes).index(letter) for letter in "shwc"]
    stack = samples.reshape(-1, *axes.values()).transpose(0, *order)
    return stack[:, ::-1] if "n" in layout else stack


def _shifts(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether a step pushes the frames along. Resets do not, so a third of all is enough."""
    changed = (before != after).any((1, 2, 3, 4))
    shifted = (before[:, 1:] == after[:, :-1]).all((1, 2, 3, 4))
    return before.shape[1] > 1 and bool(changed.any() and shifted[changed].mean() > 1 / 3)


def _looks_drawn(samples: np.ndarray) -> bool:
    """Tells grey pictures from episodes of vectors, which have as many axes."""
    levels = samples.astype(np.float64) * (255 if samples.max() <= 1 else 1)
    eight_bits = np.abs(levels - levels.round()).max() < 0.1 and samples.min() >= 0
    square = samples.shape[1] == samples.shape[2] >= 16
    return bool(
        square or samples.dtype == np.uint8 or (eight_bits and min(samples.shape[1:]) >= 16)
    )
