"""eendream collect"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from eendream.agents.collect import record
from eendream.tools.cli import frame_size, json_object, run


@dataclass
class Collect:
    """Record episodes from a real source. The same command resumes a stopped run."""

    source: tyro.conf.Positional[str] = "breakout"
    """breakout, seaquest, pong, boxing, flappybird, flapping, pusht, poke, carracing, driving,
    crane, or a Gymnasium id."""
    steps: int | None = None
    """How many steps the folder should hold. By default 5,000 to 100,000, by the source."""
    agent: str | None = None
    """random, human, scripted, a shipped name, a folder, an SB3 zip, or MODULE:FUNCTION."""
    seed: int = 0
    out: Path | None = None
    """By default data/SOURCE."""
    env_kwargs: str | None = None
    """The environment's arguments as JSON, such as '{"g": 1.62}'."""
    explore: bool = True
    """Now and then, interrupt the agent with a held random action."""
    pixels: bool = False
    """Record an environment's rendering in place of its vector observations."""
    frame_size: str | None = None
    """WIDTHxHEIGHT. By default about as many pixels as 84x84, in the source's proportions."""
    grey: bool = False
    layout: str | None = None
    """An observation's axes, where they are ambiguous: d for a vector; or h, w, c for colour and s
    for a stack, as in shw."""
    pixel_range: tuple[float, float] | None = None
    """The values of black and white, where they are ambiguous."""


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Collect, args=arguments, prog="eendream collect")
    framing = {x: getattr(options, x) for x in ("grey", "pixels", "layout", "pixel_range")}
    framing["size"] = frame_size(options.frame_size)
    framing |= {
        "explore": options.explore,
        "env_kwargs": json_object(options.env_kwargs, "--env-kwargs"),
    }
    out = options.out or Path("data", Path(options.source.lower().rpartition(":")[2]).name)
    record(options.source, out, options.steps, options.agent, options.seed, **framing)


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
