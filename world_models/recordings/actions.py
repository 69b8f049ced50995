"""Which kind of actions some tables hold."""

from dataclasses import replace

import numpy as np

from eendream.errors import InputError
from eendream.recipe import MOST_ACTIONS, Recipe
from eendream.recordings.recording import Steps
from eendream.spaces import numbered_names


def with_actions_of(recipe: Recipe, tables: list[Steps]) -> Recipe:
    """Names, or one column of whole numbers, are choices, and the tables get their numbers."""
    for table in tables:
        if _kind(table) != _kind(tables[0]):
            raise InputError(f"{table.path} and {tables[0].path} do not have the same actions.")
    columns = [table.actions for table in tables if table.actions is not None]
    if not columns:
        return recipe
    actions = np.concatenate(columns)
    if actions.dtype.kind not in "Ubiuf":
        raise InputError(f"{tables[0].path} has actions of type {actions.dtype}.")
    if actions.dtype.kind != "U":
        actions = actions.astype(float)
        if actions.shape[1] > 1 or (actions % 1).any() or np.ptp(actions) >= MOST_ACTIONS:
            names = tables[0].names or numbered_names("PART", actions.shape[1])
            low, high = actions.min(0).astype(np.float32), actions.max(0).astype(np.float32)
            bounds = zip(low.tolist(), np.where(high > low, high, low + 1).tolist(), strict=True)
            return replace(recipe, actions=names, bounds=tuple(bounds))
        if actions.min() >= 0 and actions.max() < MOST_ACTIONS:
            return replace(recipe, actions=numbered_names("ACTION", int(actions.max()) + 1))
    # Doing nothing comes first, since that is what a player does with no key held.
    choices = sorted(np.unique(actions).tolist(), key=lambda name: name not in ("NOOP", 0))
    names = tuple(x if isinstance(x, str) else f"{x:+.0f}" for x in choices)
    recipe, numbers = replace(recipe, actions=names), {x: n for n, x in enumerate(choices)}
    for table, column in zip(tables, columns, strict=True):
        table.actions = np.array([[numbers[name]] for name in column[:, 0].tolist()])
    return recipe


def _kind(table: Steps) -> tuple[object, ...]:
    if table.actions is None:
        return ()
    return table.actions.shape[1], table.actions.dtype.kind == "U", table.names
