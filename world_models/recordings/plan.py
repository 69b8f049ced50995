"""Which frames of a recording become which rows of its episodes."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from eendream.errors import InputError
from eendream.evaluation.pictures import to_frame
from eendream.recipe import Recipe
from eendream.recordings.recording import Recording, Steps
from eendream.shards import Row

# For each frame to write: its number in the recording, and the step that led to it.
Plan = list[tuple[int, Any]]


def plan_of(recording: Recording, recipe: Recipe, every: int) -> Plan:
    """Parts a recording into episodes, and keeps one frame in `every`."""
    count, steps = recording.length, recording.steps
    rewards, terminated = steps.padded("rewards", count), steps.padded("terminated", count)
    actions = recipe.blank_actions(count)
    if steps.actions is not None:
        given = steps.actions.astype(actions.dtype).reshape(-1, *recipe.action_shape)
        actions[: len(given)] = recipe.checked_actions(given, (len(given),))
    lasts, plan = _last_frames(steps, count), Plan()
    for first, last in zip([0, *(end + 1 for end in lasts)], lasts, strict=False):
        stop = last + int(terminated[last] != 0)  # an end without a frame gets the last one again
        episode: Plan = [(first, None)]
        for at in range(first, stop, every):
            ended = bool(terminated[at : min(at + every, stop)].any())
            if at + every <= stop or ended:
                reward = rewards[at : min(at + every, stop)].sum()
                episode.append((min(at + every, last), (actions[at], reward, ended)))
        plan += episode if len(episode) > 1 else []
    return plan


def _last_frames(steps: Steps, count: int) -> list[int]:
    ends = steps.padded("terminated", count) + steps.padded("truncated", count) > 0
    stated = np.append(steps.padded("first", count)[1:] > 0, False)
    stated[-1] = steps.first is not None or all(len(x) < count for x in steps.columns().values())
    # One more frame between an end and the stated last one is that end's own, and starts nothing.
    lasts = stated | ends & ~np.append(stated[1:] & ~ends[1:], False)
    return [*np.flatnonzero(lasts[:-1]).tolist(), count - 1]


def planned_rows(
    recording: Recording, plan: Plan, recipe: Recipe, to_bytes: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Row]:
    frames, at = recording.frames(), -1
    for number, step in plan:
        if number > at:
            frame, at = next(itertools.islice(frames, number - at - 1, None), None), number
        if frame is None:
            raise InputError(f"{recording.path} ends before frame {number + 1:,}.")
        if frame.shape != recipe.frame_shape if recipe.vector else frame.ndim == 1:
            raise InputError(f"{recording.path} has frames of another kind: {frame.shape}.")
        if frame.dtype.kind == "f" and not (np.abs(frame) < 1e38).all():
            raise InputError(f"{recording.path}: frame {number + 1:,} is not finite.")
        if recipe.vector:
            yield frame.astype(np.float32), step
        else:
            yield to_frame(to_bytes(frame), recipe.frame_shape), step
