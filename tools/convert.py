"""eendream convert"""

from dataclasses import dataclass
from pathlib import Path

import tyro

import eendream
from eendream.tools.cli import Framing, given, run


@dataclass(kw_only=True)
class Convert(Framing):
    """Turn recordings into episodes. The same command resumes a stopped run."""

    input: tyro.conf.Positional[Path]
    """A video, an animation, an .npz file, a folder of images, a folder of those, a Minari data
    set, a log, or the crane assignment's observations.arff."""
    out: Path
    actions: Path | None = None
    """A CSV file whose row t is taken after frame t. By default NAME.csv beside the input, or
    actions.csv among the images."""
    controls: tuple[str, ...] = ()
    """For a machine's log, a CSV file or a folder of them: the columns that were set."""
    observations: tuple[str, ...] = ()
    """For a log: the columns that were measured. By default all other numeric ones but the time."""
    every: int = 1
    """Keep one frame in so many."""
    context: int | None = None
    """Frames in one observation, by default 4."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Convert, args=arguments, prog="eendream convert")
    eendream.convert(**given(options))


if __name__ == "__main__":
    raise SystemExit(run(main))
