"""What the names of a table's columns, or of a file's arrays, say about the steps."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from eendream.errors import InputError
from eendream.recordings.recording import Steps

# The first pattern that a name matches gives its role.
ROLES = {
    "actions": r"action.*|acts?(_?\d+)?",
    "rewards": r"rewards?|rews?",
    "terminated": r"(is_)?(terminated|terminations?|terminals?)",
    "done": r"(is_)?dones?|game_?over",
    "truncated": r"(is_)?(truncated|truncations?|time_?outs?)|timelimit_truncated",
    "first": r"(is_)?(first|firsts|reset)|episode_?starts?|new_episode",
    "last": r"(is_)?last|episode_?ends?",
    "episode": r"(episode|ep|traj|trajectory)s?(_?(id|ids|idx|index|number|num|no))?",
    "counter": r"(frame|(time_?)?step)s?(_?(id|idx|index|number|num|no))?|index|idx",
    "time": r"t|(time|timestamp|elapsed|seconds)s?(_m?s|_sec)?",
    "file": r"(file|image|img|frame)_?(name|path|file)?s?|path",
    "other": r"|date(time)?|unnamed_\d+|.*(reward|return|episode|done|terminat|truncat|time).*",
}


def plain_name(name: str) -> str:
    """In lower case, and without a unit: "Reward (pts)" is "reward"."""
    without_unit = re.sub(r"\s*[(\[][^\d)\]][^)\]]*[)\]]\s*$", "", name.lower())
    return re.sub(r"[\W_]+", "_", without_unit).strip("_")


def role_of(name: str) -> str | None:
    return next((x for x in ROLES if re.fullmatch(ROLES[x], plain_name(name))), None)


class Columns:
    """Arrays by their names, with a row for each step."""

    noun = "array"

    def __init__(self, path: Path, values: Mapping[str, Any]) -> None:
        self.path, self.values = path, values
        self.roles: dict[str | None, list[str]] = defaultdict(list)
        for name in values:
            self.roles[role_of(name)].append(name)

    def numbers(self, name: str) -> np.ndarray:
        values = self.values[name]
        if values.dtype.kind not in "biuf" or values.ndim == 0:
            raise InputError(f"{self.path}: '{name}' is no array of numbers, but {values.dtype}.")
        return values

    def counts(self, name: str) -> np.ndarray | None:
        """Its numbers, if it has one in each row."""
        try:
            numbers = self.numbers(name)
        except InputError:
            return None
        return numbers.ravel().astype(float) if numbers.size == len(numbers) else None

    def action_names(self) -> list[str]:
        """Beside the array of all actions, one such as `action_probs` is something else."""
        whole = [x for x in self.roles["actions"] if re.fullmatch("act(ion)?s?", plain_name(x))]
        return whole[:1] or self.roles["actions"]

    def actions(self, names: list[str]) -> np.ndarray:
        if len(names) == 1 and self.values[names[0]].dtype.kind in "US":
            return np.char.upper(self.values[names[0]].astype(str))
        parts = [self.numbers(name) for name in names]
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def where(self, row: int) -> str:
        return f"{self.path}, row {row}"

    def steps(self) -> Steps:
        used = {"actions": self.action_names(), "rewards": [], "ends": []}

        def read(role: str) -> Any:
            names = self.roles[role]
            if len(names) > 1:
                raise InputError(f"{self.path}: '{names[0]}' and '{names[1]}' mean the same.")
            used["rewards" if role == "rewards" else "ends"] += names
            return self._flags(names[0]) if names and role != "rewards" else names

        actions = self.actions(used["actions"]) if used["actions"] else None
        rewards = next(map(self.numbers, read("rewards")), None)
        terminated, done, truncated, first, last = (
            read(x) if self.roles[x] else None
            for x in ("terminated", "done", "truncated", "first", "last")
        )
        spelling = {plain_name(name) for name in used["ends"]}
        if "is_terminal" in spelling and spelling & {"is_first", "is_last"}:
            terminated = np.asarray(terminated)[1:]  # as in RLDS, it tells of its own frame
        if terminated is None and done is not None:
            terminated = done if truncated is None else done & ~_sized(truncated, len(done))
        starts = [first, None if last is None else np.append(False, last[:-1])]
        for name in self.roles["episode"][:1]:
            labels = np.asarray(self.values[name]).ravel()
            starts.append(np.append(False, labels[1:] != labels[:-1]))
            used["ends"].append(name)
        ends = _any(terminated, done, truncated)
        known = _any(*starts, None if ends is None else np.append(False, ends))
        for name in self.roles["counter"] + self.roles["time"]:
            restarts = self._restarts(name, known)
            if restarts.any():
                starts.append(restarts)
                used["ends"].append(name)
        read_names = {name for names in used.values() for name in names}
        several = actions is not None and actions.shape[-1] == len(used["actions"])
        return Steps(
            *(self.path, actions, rewards, terminated, _any(done, truncated), _any(*starts)),
            names=tuple(name.upper() for name in used["actions"]) if several else (),
            origins={key: self.listed(names) for key, names in used.items() if names},
            unread=[self.listed([name]) for name in self.values if name not in read_names],
        )

    def listed(self, names: list[str]) -> str:
        return f"{self.noun}{'s' * (len(names) > 1)} {', '.join(map(repr, names))}"

    def _flags(self, name: str) -> np.ndarray:
        numbers = self.numbers(name).ravel()
        if len(wrong := np.flatnonzero((numbers != 0) & (numbers != 1))):
            raise InputError(
                f"{self.where(wrong[0])}: '{name}' must be 0 or 1, or false or true, in each "
                f"step, and not {numbers[wrong[0]]:g}."
            )
        return numbers == 1

    def _restarts(self, name: str, known: np.ndarray | None) -> np.ndarray:
        """Rows are matched to frames by their order, so a counter or a clock must agree."""
        numbers, counter = self.counts(name), role_of(name) == "counter"
        if numbers is None or len(numbers) < 2 or (counter and (numbers % 1).any()):
            return np.zeros(0, bool)
        gaps = np.diff(numbers, prepend=numbers[0] - 1)
        broken = gaps != 1 if counter else gaps < 0
        restarts = broken & (gaps <= 0) & ((numbers == numbers[0]) | (numbers == 0))
        if known is not None:
            restarts |= broken & _sized(known, len(numbers))
        if len(wrong := np.flatnonzero(broken & ~restarts)):
            raise InputError(
                f"{self.where(wrong[0])}: {name} {numbers[wrong[0]]:g} is not the next in order. "
                "Sort the rows, or tell episodes apart by an 'episode' column."
            )
        return restarts


def _sized(flags: np.ndarray, count: int) -> np.ndarray:
    return np.pad(flags[:count], (0, max(count - len(flags), 0)))


def _any(*flags: np.ndarray | None) -> Any:
    given = [x for x in flags if x is not None]
    return np.any([_sized(x, max(map(len, given))) for x in given], axis=0) if given else None
