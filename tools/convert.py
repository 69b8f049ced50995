"""eendream convert"""

import hashlib
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

from eendream.crane.arff import read_actions, read_frames
from eendream.envs.sources import SOURCES
from eendream.episodes import Episodes
from eendream.errors import InputError
from eendream.recordings.convert import convert
from eendream.shards import write_rows
from eendream.tools.cli import frame_size, run


@dataclass(kw_only=True)
class Convert:
    """Turn recordings into episodes. The same command resumes a stopped run."""

    input: tyro.conf.Positional[Path]
    """A video, a GIF, an .npz file, a folder of images, a folder of those, a Minari data set, or
    the crane assignment's observations.arff."""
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


def _convert_arff(options: Convert) -> Episodes:
    if options.grey or options.every != 1 or options.context is not None:
        raise InputError("The crane's ARFF files take no --grey, --every or --context.")
    height, width = frame_size(options.frame_size) or SOURCES["crane"].recipe.picture_size
    frames = read_frames(options.input, width, height)
    actions_path = options.actions or options.input.with_name("actions.arff")
    actions = read_actions(actions_path)
    if len(frames) != len(actions):
        raise InputError(
            f"Unequal lengths: {options.input} has {len(frames):,} frames, "
            f"but {actions_path} has {len(actions):,} actions."
        )
    recipe = replace(SOURCES["crane"].recipe, frame_shape=frames.shape[1:])
    content = hashlib.sha256(frames.tobytes() + actions.tobytes()).hexdigest()[:16]
    rows = zip(frames, [None, *((action, 0.0, False) for action in actions[:-1])], strict=True)
    # The crane model needs a state for every frame, so no tail is held out.
    write_rows(options.out, recipe, {"converted": content}, "periodic", rows)
    return Episodes(options.out)


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Convert, args=arguments, prog="eendream convert")
    if options.input.name.lower().endswith((".arff", ".xz")):
        data = _convert_arff(options)
    else:
        framing = {name: getattr(options, name) for name in ("grey", "every", "context")}
        size = frame_size(options.frame_size)
        data = convert(options.input, options.out, options.actions, size=size, **framing)
    print(data.summary())


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
