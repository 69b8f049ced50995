"""Which frames of a recording become which rows of its episodes."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from eendream.errors import InputError
from eendream.pictures import to_frame
from eendream.recipe import Recipe
from eendream.recordings.recording import Recording
from eendream.shards import Row

# For each frame to write: its number in the recording, and the step that led to it.
Plan = list[tuple[int, Any]]


def plan_of(recording: Recording, recipe: Recipe, every: int) -> Plan:
    """Parts a recording into episodes, and keeps one frame in `every`."""
    count, steps = recording.length, recording.steps
    rewards, terminated, truncated = (
        np.zeros(count) if x is None else np.append(x, 0)[:count]
        for x in (steps.rewards, steps.terminated, steps.truncated)
    )
    actions = recipe.blank_actions(count)
    if steps.actions is not None:
        given = steps.actions.astype(actions.dtype).reshape(-1, *recipe.action_shape)
        actions[: len(given)] = recipe.checked_actions(given, (len(given),))
    ends = np.flatnonzero(terminated + truncated).tolist()
    if ends[-1:] == [count - 2] and all(len(x) < count for x in steps.columns().values()):
        ends.pop()  # the one more frame is that end's own, and starts nothing
    plan: Plan = []
    for first, last in zip([0, *(end + 1 for end in ends)], [*ends, count - 1], strict=True):
        # Other ends lack a frame of their own, so they get the last one again.
        stop = last + int(first <= last and terminated[last] != 0)
        episode: Plan = [(first, None)]
        for at in range(first, stop, every):
            ended = bool(terminated[at : min(at + every, stop)].any())
            if at + every <= stop or ended:
                reward = rewards[at : min(at + every, stop)].sum()
                episode.append((min(at + every, last), (actions[at], reward, ended)))
        plan += episode if len(episode) > 1 else []
    return plan


def planned_rows(recording: Recording, plan: Plan, recipe: Recipe) -> Iterator[Row]:
    frames, at = recording.frames(), -1
    for number, step in plan:
        if number > at:
            frame, at = next(itertools.islice(frames, number - at - 1, None), None), number
        if frame is None:
            raise InputError(f"{recording.path} ends before frame {number + 1:,}.")
        if frame.shape != recipe.frame_shape if recipe.vector else frame.ndim == 1:
            raise InputError(f"{recording.path} has frames of another kind: {frame.shape}.")
        if recipe.vector and not np.isfinite(frame).all():
            raise InputError(f"{recording.path}: frame {number + 1:,} is not finite.")
        yield frame if recipe.vector else to_frame(frame, recipe.frame_shape), step
