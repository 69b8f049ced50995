"""eendream label"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from eendream.episodes import Episodes
from eendream.labels import label
from eendream.tools.cli import run


@dataclass(kw_only=True)
class Label:
    """Give episodes the actions that a model's z and a few labelled steps suggest."""

    model: tyro.conf.Positional[str]
    """One that was trained without actions."""
    data: tyro.conf.Positional[Path]
    out: Path
    examples: Path | None = None
    """Episodes with true actions. By default the data itself, to measure the method."""
    labelled: int = 500
    """How many of their steps to learn from."""
    device: str = "auto"


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Label, args=arguments, prog="eendream label")
    data, examples = Episodes(options.data), Episodes(options.examples or options.data)
    figures = label(options.model, data, examples, options.labelled, options.out, options.device)
    if "r2" in figures:
        print(f"R squared on held-out actions: {figures['r2']:.3f}")
    else:
        right, commonest = figures.values()
        print(f"Held-out actions: {right:.1%} right; the commonest one alone gets {commonest:.1%}")
    print(Episodes(options.out).summary())


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
