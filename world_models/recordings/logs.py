"""A machine's log: a table of controls and measurements, or a folder of such tables."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from eendream.errors import InputError
from eendream.recipe import VECTORS, Recipe
from eendream.recordings.cells import MISSING, read_cells
from eendream.recordings.columns import plain_name, role_of
from eendream.recordings.folders import listing, split_named
from eendream.recordings.recording import Collection, Recording, Steps
from eendream.recordings.table import Table

TABLES = ".csv", ".tsv", ".txt"
TIME = r"date|(date_?)?time(_?stamp)?(_?(s|ms|us|sec|min|utc))?|elapsed.*|seconds|step|index|sample"
PERHAPS_TIME = r"t|ts|k|n|unnamed_1"  # only if it ticks evenly, as T is also a temperature
OUTCOMES = "rewards", "terminated", "done", "truncated", "episode"
GAP = 1.5  # times the usual step


def read_logs(path: Path, controls: Sequence[str], observations: Sequence[str]) -> Collection:
    """Without `observations`, they are all the other numeric columns of the first table."""
    files = list(listing(path).values()) if path.is_dir() else [path]
    tables = [x for x in files if x.suffix.lower() in TABLES or x == path]
    if not tables:
        raise InputError(f"{path} holds no table ({', '.join(TABLES)}).")
    logs = [Log(table, controls, observations) for table in tables[:1]]
    logs += [Log(table, controls, logs[0].observations) for table in tables[1:]]
    for log in logs:
        if log.period and logs[0].period and abs(np.log(log.period / logs[0].period)) > 0.1:
            raise InputError(
                f"{log.path} has a row every {log.period:g}, but {logs[0].path} every "
                f"{logs[0].period:g}. Resample them alike."
            )
    recordings = [log.recording() for log in logs]
    actions = np.concatenate([x.steps.columns()["actions"] for x in recordings]).astype(np.float32)
    low, high = actions.min(0), actions.max(0)
    bounds = zip(low.tolist(), np.where(high > low, high, low + 1).tolist(), strict=True)
    spelt, size = logs[0].spelt, len(logs[0].observations)
    recipe = Recipe("a log", VECTORS, (size,), 1, spelt(logs[0].controls), bounds=tuple(bounds))
    recipe = replace(recipe, names=spelt(logs[0].observations))
    return Collection(recordings, recipe=recipe, skipped=[x for x in files if x not in tables])


class Log:
    """One table. Row t has a measurement, and the controls that were applied after it."""

    def __init__(self, path: Path, controls: Sequence[str], observations: Sequence[str]) -> None:
        self.path, (self.cells, blank) = path, read_cells(path)
        self.controls, wanted = self._find(controls), self._find(observations)
        if len({*self.controls, *wanted}) < len(controls) + len(wanted):
            raise InputError("A column is named twice among --controls and --observations.")
        others = [x for x in self.cells if x not in self.controls + wanted]
        self.clocks = [x for x in others if self._is_time(x)]
        self.outcomes = [x for x in others if role_of(x) in OUTCOMES]
        others = [x for x in others if x not in self.clocks + self.outcomes]
        self.observations = wanted or [x for x in others if self._is_numeric(x)]
        self.unread = [x for x in others if x not in self.observations]
        if not self.observations:
            raise InputError(f"{path} has no numeric column besides its controls and its time.")
        if blank and not self.clocks:
            raise InputError(
                f"{path}, line {blank[0]}: the row is empty, and no time column tells whether a "
                "step is lost there. Remove it, or add the time."
            )
        self.values = np.stack([self._numbers(x) for x in self.controls + self.observations], 1)
        self.times, self.period = self._times()

    def recording(self) -> Recording:
        whole = np.isfinite(self.values).all(1) & np.isfinite(self.times)
        if whole.sum() < 2:
            raise InputError(f"{self.path} has fewer than two rows without a missing value.")
        lines, values, count = self.cells.index[whole], self.values[whole], len(self.controls)
        steps = Table(self.path, self.cells.loc[whole, self.outcomes]).steps()
        ticks = np.diff(self.times[whole]) / (self.period or 1)
        missing = np.diff(np.flatnonzero(whole)) > 1
        known = steps.padded("first", len(values))[1:] > 0
        gaps = ~missing & ~known & ((ticks > GAP) | (ticks < 1 / (2 * GAP)))
        first = np.append(False, missing | gaps | known)
        origins = steps.origins | {"frames": self._listed(self.observations)}
        origins["actions"] = self._listed(self.controls)
        if self.period:
            origins["time"] = f"{self._listed(self.clocks)}, a row every {self.period:g}"
        breaks = {"a missing value": self.cells.index[~whole], "a gap in time": lines[1:][gaps]}
        origins["breaks"] = "; ".join(
            f"{len(at):,} in {self.path.name} at {cause}, first in line {at[0]}"
            for cause, at in breaks.items()
            if len(at)
        )
        unread = [self._listed([name]) for name in self.unread]
        given = values[:, :count], steps.rewards, steps.terminated, steps.truncated, first
        steps = Steps(self.path, *given, origins=origins, unread=unread)
        split = split_named(self.path.stem)
        return Recording(self.path, len(values), lambda: iter(values[:, count:]), steps, split)

    def spelt(self, names: Sequence[str]) -> tuple[str, ...]:
        """As the file has them, since its cells are read in lower case."""
        with self.path.open(encoding="utf-8-sig", errors="replace") as file:
            head = file.read(2**16)
        found = (re.search(rf"(?<!\w){re.escape(x)}(?!\w)", head, re.IGNORECASE) for x in names)
        return tuple(x[0] if x else name for x, name in zip(found, names, strict=True))

    def _listed(self, names: Sequence[str]) -> str:
        return f"column{'s' * (len(names) > 1)} {', '.join(map(repr, self.spelt(names)))}"

    def _find(self, names: Sequence[str]) -> list[str]:
        """By the whole name, or else by the one without its unit."""
        found = []
        for name in names:
            fitting = [x for x in self.cells if x == name.strip().lower()]
            fitting = fitting or [x for x in self.cells if plain_name(x) == plain_name(name)]
            if len(fitting) != 1:
                columns = ", ".join(self.spelt(list(self.cells)))
                raise InputError(f"{self.path} has no single column '{name}', but: {columns}.")
            found += fitting
        return found

    def _numbers(self, name: str) -> np.ndarray:
        """NaN where a value is missing."""
        column, numbers = self.cells[name], np.full(len(self.cells), np.nan)
        given = column.notna()
        if column.dtype.kind not in "iuf":
            given &= ~column.astype(str).str.strip().str.fullmatch(MISSING)
        parts = Table(self.path, self.cells.loc[given, [name]]).numbers(name)
        if parts.shape[1] != 1:
            raise InputError(f"{self.path}: give each value in '{name}' a column of its own.")
        numbers[given] = parts[:, 0]
        return numbers

    def _is_numeric(self, name: str) -> bool:
        """In most rows. A stray word among numbers is then refused, and not passed over."""
        texts = self.cells[name].astype(str).str.strip()
        number = (
            r"[-+\N{MINUS SIGN}]?(?:\d{1,3}(?:[ '\u2019]\d{3})+)?[\d.,]*(?<=\d)[\de+-]*|true|false"
        )
        return texts.str.fullmatch(number).mean() > 0.5

    def _is_time(self, name: str) -> bool:
        if not re.fullmatch(PERHAPS_TIME, plain_name(name)):
            return bool(re.fullmatch(TIME, plain_name(name)))
        if not self._is_numeric(name):
            return self.cells[name].astype(str).str.contains(":").mean() > 0.5
        ticks = np.diff(self._numbers(name))
        usual = np.nanmedian(ticks)
        return usual > 0 and np.mean(abs(ticks / usual - 1) < 0.1) > 0.8

    def _times(self) -> tuple[np.ndarray, float | None]:
        """Each row's, and their usual step. Dates count in seconds."""
        if not self.clocks:
            return np.arange(len(self.cells), dtype=float), None
        dated = [x for x in self.clocks if not self._is_numeric(x) or plain_name(x) == "date"]
        times = self._dates(dated) if dated else self._numbers(self.clocks[0])
        ticks = np.diff(times)[np.isfinite(np.diff(times))]
        if len(ticks) == 0 or np.mean(ticks > 0) < 0.9:
            raise InputError(
                f"{self.path}: {self._listed(self.clocks)} must be a time that rises from row to "
                "row. Sort the rows oldest first, and give the time all its digits."
            )
        return times, float(np.median(ticks))

    def _dates(self, names: list[str]) -> np.ndarray:
        """Day and month come in the order that gives the most even steps."""
        first, *rest = (self.cells[name].astype(str).str.strip().str.upper() for name in names)
        texts, readings = first.str.cat(rest, sep=" ") if rest else first, []
        for options in {"format": "ISO8601"}, {"dayfirst": False}, {"dayfirst": True}:
            with warnings.catch_warnings(action="ignore"):
                dates = pd.to_datetime(texts, errors="coerce", utc=True, **options)
            readings.append((dates - dates.min()).dt.total_seconds().to_numpy(float))
        return min(readings, key=lambda x: (np.isnan(x).sum(), np.nansum(abs(np.diff(x)))))
