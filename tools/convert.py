"""eendream convert"""

import hashlib
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import tyro

from eendream.crane.arff import read_actions, read_frames
from eendream.envs.sources import SOURCES
from eendream.errors import InputError
from eendream.shards import write_episodes
from eendream.tools.cli import run


@dataclass(kw_only=True)
class Convert:
    """Turn the crane assignment's ARFF files into one episode."""

    input: tyro.conf.Positional[Path]
    """observations.arff, or the same packed as .xz."""
    out: Path
    actions: Path | None = None
    """By default actions.arff beside the input. Row t is taken after frame t."""
    frame_size: str = "64x48"
    """WIDTHxHEIGHT."""


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Convert, args=arguments, prog="eendream convert")
    size = re.fullmatch(r"([1-9]\d*)x([1-9]\d*)", options.frame_size.lower())
    if size is None:
        raise InputError(f"--frame-size must look like 64x48, not '{options.frame_size}'.")
    frames = read_frames(options.input, *map(int, size.groups()))
    actions_path = options.actions or options.input.with_name("actions.arff")
    actions = read_actions(actions_path)
    if len(frames) != len(actions):
        raise InputError(
            f"Unequal lengths: {options.input} has {len(frames):,} frames, "
            f"but {actions_path} has {len(actions):,} actions."
        )
    recipe = replace(SOURCES["crane"].recipe, frame_shape=frames.shape[1:])
    content = hashlib.sha256(frames.tobytes() + actions.tobytes()).hexdigest()[:16]
    with write_episodes(options.out, recipe, {"converted": content}) as writer:
        if writer.frames == len(frames):
            raise InputError(f"{options.out} already holds these frames.")
        if writer.frames == 0:
            writer.begin(frames[0])
        for step in range(writer.frames, len(frames)):  # a stopped run goes on where it was
            writer.add(actions[step - 1], frames[step], 0.0, False)
    print(f"{options.out}: {len(frames):,} frames in one episode")


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
