"""eendream label"""

from dataclasses import dataclass
from pathlib import Path

import tyro

from eendream.episodes import Episodes
from eendream.errors import InputError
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
    moves: int | None = None
    """Use no examples: take this many clusters of z as the actions."""
    device: str = "auto"


def main(arguments: list[str]) -> None:
    options = tyro.cli(Label, args=arguments, prog="eendream label")

    from eendream.latent_actions.labels import label, label_moves

    data = Episodes(options.data)
    if options.moves is None:
        examples = Episodes(options.examples) if options.examples else data
        given = options.labelled, options.out, options.device
        figures = label(options.model, data, examples, *given)
        if "r2" in figures:
            print(f"R squared on held-out actions: {figures['r2']:.3f}")
        else:
            right, commonest = figures.values()
            print(f"Held-out actions: {right:.1%} right; the commonest alone gets {commonest:.1%}")
    elif options.examples is None:
        label_moves(options.model, data, options.moves, options.out, options.device)
    else:
        raise InputError("Give --examples or --moves, not both.")
    print(Episodes(options.out).summary())


if __name__ == "__main__":
    raise SystemExit(run(main))
