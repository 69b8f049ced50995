"""eendream convert"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from eendream.recordings.convert import convert
from eendream.tools.cli import frame_size, run


@dataclass(kw_only=True)
class Convert:
    """Turn recordings into episodes. The same command resumes a stopped run."""

    input: tyro.conf.Positional[Path]
    """A video, an animation, an .npz file, a folder of images, a folder of those, a Minari data
    set, or the crane assignment's observations.arff."""
    out: Path
    actions: Path | None = None
    """A CSV file whose row t is taken after frame t. By default NAME.csv beside the input, or
    actions.csv among the images."""
    frame_size: str | None = None
    """WIDTHxHEIGHT. By default large frames shrink to about as many pixels as 84x84."""
    grey: bool = False
    every: int = 1
    """Keep one frame in so many."""
    context: int | None = None
    """Frames in one observation, by default 4."""
    layout: str | None = None
    """An observation's axes, where they are ambiguous: d for a vector; or h, w, c for colour and s
    for a stack, as in shw. A t in front makes each row of an array a whole episode."""
    pixel_range: tuple[float, float] | None = None
    """The values of black and white, where they are ambiguous."""


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Convert, args=arguments, prog="eendream convert")
    framing = {
        x: getattr(options, x) for x in ("grey", "every", "context", "layout", "pixel_range")
    }
    size = frame_size(options.frame_size)
    convert(options.input, options.out, options.actions, size=size, **framing)


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
