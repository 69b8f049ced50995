"""The one error that users are meant to see."""


class InputError(ValueError):
    """A file, folder or argument cannot be used. The message names it and says why."""


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{name} must be from {low:,} to {high:,}, not {value:,}.")


def require_seed(seed: int) -> None:
    require_range("seed", seed, 0, 2**31 - 1)
