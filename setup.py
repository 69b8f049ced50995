"""Finds the packages under setup.cfg's `package_dir`, which it cannot do by itself."""

from pathlib import Path

from setuptools import setup

ROOTS = {"world_models": "eendream"} | {x: f"eendream.{x}" for x in ("envs", "agents", "tools")}

setup(
    packages=[
        ".".join([name, *path.parent.parts[1:]])
        for root, name in ROOTS.items()
        for path in sorted(Path(root).rglob("__init__.py"))
    ]
)
