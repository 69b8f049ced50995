"""eendream export"""

from dataclasses import dataclass
from pathlib import Path

import tyro

import eendream
from eendream.tools.cli import run


@dataclass
class Export:
    """Write episodes as a Minari data set, without loss. MINARI_DATASETS_PATH says where."""

    data: tyro.conf.Positional[Path]
    dataset_id: tyro.conf.Positional[str]
    """Such as mine/breakout-v0."""


def main(arguments: list[str]) -> None:
    options = tyro.cli(Export, args=arguments, prog="eendream export")
    print(f"Wrote {eendream.export_minari(options.data, options.dataset_id)}")


if __name__ == "__main__":
    raise SystemExit(run(main))
