"""The one error that users are meant to see."""

import importlib
import warnings
from types import ModuleType

from gymnasium.error import DependencyNotInstalled


class InputError(ValueError):
    """A file, folder or argument cannot be used. The message names it and says why."""


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value:,}.")


def optional_module(name: str, install: str) -> ModuleType:
    try:
        # Box2D warns as it loads, and crashes the process where warnings are errors.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            return importlib.import_module(name)
    except (ImportError, DependencyNotInstalled) as error:
        raise InputError(f"This needs an optional package. Install it with: {install}") from error


def require_seed(seed: int) -> None:
    require_range("seed", seed, 0, 2**31 - 1)
