"""eendream export"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import tyro

from eendream.episodes import Episodes
from eendream.recordings.minari import export_minari
from eendream.tools.cli import run


@dataclass
class Export:
    """Write episodes as a Minari data set, without loss. MINARI_DATASETS_PATH says where."""

    data: tyro.conf.Positional[Path]
    dataset_id: tyro.conf.Positional[str]
    """Such as mine/breakout-v0."""


def main(arguments: Sequence[str]) -> None:
    options = tyro.cli(Export, args=arguments, prog="eendream export")
    print(f"Wrote {export_minari(Episodes(options.data), options.dataset_id)}")


if __name__ == "__main__":
    sys.exit(run(main, sys.argv[1:]))
