"""eendream collect"""

from dataclasses import dataclass
from pathlib import Path

import tyro

import eendream
from eendream.tools.cli import EnvKwargs, Framing, given, run


@dataclass
class Collect(Framing):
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
    env_kwargs: EnvKwargs = None
    explore: bool = True
    """Now and then, interrupt the agent with a held random action."""
    pixels: bool = False
    """Record an environment's rendering in place of its vector observations."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Collect, args=arguments, prog="eendream collect")
    options.out = options.out or Path("data", Path(options.source.lower().rpartition(":")[2]).name)
    eendream.record(**given(options))


if __name__ == "__main__":
    raise SystemExit(run(main))
