"""eendream render"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import tyro

from eendream.tools.cli import run


@dataclass(kw_only=True)
class Render:
    """Write a dream as a GIF, an MP4 or a PNG sheet."""

    model: tyro.conf.Positional[str]
    out: Path
    """Ends in .gif, .mp4 or .png."""
    data: Path | None = None
    """Replay a held-out episode's actions, and show its real frames beside the dream."""
    agent: str | None = None
    """Who plays when there is no data. By default the source's own agent, or else random."""
    real: bool = False
    """Let the agent also play the real twin, beside the dream."""
    steps: int | None = None
    """By default 300, or 150 for a sheet, which spreads 16 frames over them."""
    latent: Literal["sampled", "uniform", "encoded", "zero"] = "sampled"
    scale: int = 3
    seed: int = 0
    overwrite: bool = False


def main(arguments: list[str]) -> None:
    render(**vars(tyro.cli(Render, args=arguments, prog="eendream render")))


def render(model: Any, out: str | Path, **settings: Any) -> None:
    """`settings` are the fields of `Render`, and each may be the object that it names."""
    from eendream.tools.rendering import write

    write(Render(model=model, out=Path(out), **settings))


if __name__ == "__main__":
    raise SystemExit(run(main))
