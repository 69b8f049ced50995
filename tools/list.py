"""eendream list"""

from dataclasses import dataclass

import gymnasium as gym
import tyro

from eendream import storage
from eendream.tools.cli import run


@dataclass
class List:
    """Name the shipped models, agents and environments. `eendream info NAME` tells more."""


def main(arguments: list[str]) -> None:
    tyro.cli(List, args=arguments, prog="eendream list")
    for kind in "model", "agent":
        print(f"{kind.capitalize()}s")
        for name, folder in storage.shipped(kind).items():
            print(f"  {name:26}{storage.read_recipe(folder, kind).source}")
    ours = [x for x in gym.registry.values() if str(x.entry_point).startswith("eendream.")]
    for title, dreams in ("Dreams", True), ("Real twins", False):
        ids = sorted(x.id for x in ours if bool(x.vector_entry_point) == dreams)
        print(title, *ids, sep="\n  ")


if __name__ == "__main__":
    raise SystemExit(run(main))
