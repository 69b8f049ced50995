"""eendream collect"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from eendream.agents.agent import load_agent
from eendream.agents.collect import collect
from eendream.envs.sources import find_source
from eendream.episodes import Episodes
from eendream.tools.cli import run


@dataclass
class Collect:
    """Record episodes from a real source. The same command resumes a stopped run."""

    source: tyro.conf.Positional[str] = "breakout"
    """breakout or crane."""
    steps: int | None = None
    """How many steps the folder should hold. By default 100,000 of Breakout, 5,000 of the crane."""
    agent: str | None = None
    """random, a shipped name, an agent's folder or an SB3 zip. By default the source's own."""
    seed: int = 0
    out: Path | None = None
    """By default data/SOURCE."""


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Collect, args=arguments, prog="eendream collect")
    source = find_source(options.source)
    name = options.agent or source.agent
    out = options.out or Path("data", options.source.lower())
    steps = source.steps if options.steps is None else options.steps
    agent = load_agent(name, source.recipe)
    collect(source, agent, out, steps, options.seed, {"agent": name})
    data = Episodes(out)
    print(f"{out}: {data.step_count:,} steps in {len(data.starts):,} episodes")


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
