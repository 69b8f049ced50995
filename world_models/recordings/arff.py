"""Reading the assignment's observations.arff and actions.arff."""

import io
import lzma
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from scipy.io import arff

from eendream.crane import CRANE
from eendream.errors import InputError
from eendream.recordings.recording import Collection, Framing, Recording, Steps

MOST_BYTES = 2**29
ACTIONS = {"a": 0, "b": 1, "c": 2, "d": 3, "left": 0, "right": 1, "up": 2, "down": 3}


def read_arff(path: Path, table: Path | None, wanted: Framing) -> Collection:
    if wanted != Framing(size=wanted.size):
        raise InputError("The crane's ARFF files take no option but --frame-size and --actions.")
    height, width = wanted.size or CRANE.picture_size
    frames, table = read_frames(path, width, height), table or path.with_name("actions.arff")
    actions = read_actions(table)
    if len(frames) != len(actions):
        raise InputError(
            f"Unequal lengths: {path} has {len(frames):,} frames, "
            f"but {table} has {len(actions):,} actions."
        )
    steps = Steps(table, actions, origins={"frames": path.name, "actions": table.name})
    recording = Recording(path, len(frames), lambda: iter(np.moveaxis(frames, 1, 3)), steps)
    recipe = replace(CRANE, frame_shape=frames.shape[1:])
    # The crane model needs a state for every frame, so nothing is held out.
    splits = np.zeros(len(frames), np.int8)
    return Collection([recording], recipe=recipe, pixel_range=(0, 255), splits=splits)


def read_frames(path: Path, width: int, height: int) -> np.ndarray:
    """uint8 (N, 3, height, width), from rows of interleaved RGB values."""
    table = _read_table(path, "numeric")
    if table.shape[1] != 3 * width * height:
        raise InputError(
            f"{path} has {table.shape[1]:,} values a row, but a {width}x{height} RGB frame has "
            f"{3 * width * height:,}. Give the right --frame-size."
        )
    wrong = np.argwhere(~((table >= 0) & (table <= 255) & (table == table.round())))
    if len(wrong):
        row, column = wrong[0]
        raise InputError(
            f"{path}, data row {row + 1}, column {column + 1}: "
            f"{table[row, column]:g} is not a whole number from 0 to 255."
        )
    return table.astype(np.uint8).reshape(-1, height, width, 3).transpose(0, 3, 1, 2)


def read_actions(path: Path) -> np.ndarray:
    table = _read_table(path, "nominal")
    if table.shape[1] != 1:
        raise InputError(f"{path} has {table.shape[1]} columns, but actions take one.")
    names = table[:, 0].astype(str).tolist()
    for row, name in enumerate(names):
        if name not in ACTIONS:
            raise InputError(
                f"{path}, data row {row + 1}: unknown action '{name}'. Use {', '.join(ACTIONS)}."
            )
    return np.array([ACTIONS[name] for name in names])


def _read_table(path: Path, kind: str) -> np.ndarray:
    lines = _tidy_lines(path)
    if "@data" not in lines:
        raise InputError(f"{path} is not an ARFF file: it has no @data line.")
    header, rows = lines[: lines.index("@data") + 1], lines[lines.index("@data") + 1 :]
    if not rows:
        raise InputError(f"{path} has no data rows.")
    columns = sum(line.startswith("@attribute") for line in header)
    rows = [re.sub(r"""["']""", "", row) for row in rows]
    rows = [re.sub(r"\s*[,\t]\s*", ",", row) if re.search(r"\s", row) else row for row in rows]
    # SciPy would drop surplus values silently, and turn missing ones into NaN.
    for number, row in enumerate(rows, 1):
        if (count := row.count(",") + 1) != columns:
            raise InputError(f"{path}, data row {number}: {count:,} values, not {columns:,}.")
        if "?" in row or ",," in f",{row},":
            raise InputError(f"{path}, data row {number}: a value is missing.")
    try:
        table, description = arff.loadarff(io.StringIO("\n".join(header + rows)))
    except (ValueError, arff.ArffError, NotImplementedError) as error:
        cause = "unknown action" if kind == "nominal" and "not in" in str(error) else "bad ARFF"
        raise InputError(f"{path}: {cause} ({error}).") from error
    if set(description.types()) != {kind}:
        raise InputError(f"{path} must hold {kind} attributes only. Are the two files swapped?")
    return structured_to_unstructured(table)


def _tidy_lines(path: Path) -> list[str]:
    """In lower case, without comments and empty lines."""
    opener = lzma.open if path.suffix.lower() == ".xz" else open
    try:
        with opener(path, "rb") as file:
            file.seek(MOST_BYTES)
            if file.read(1):
                raise InputError(f"{path} is larger than the limit of 512 MiB.")
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            text = file.read()
    except (OSError, EOFError, lzma.LZMAError) as error:
        raise InputError(f"Cannot read {path}: {error}.") from error
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    lines = (line.partition("%")[0].strip() for line in text.lower().split("\n"))
    return [line.replace('"', "'") if "{" not in line else _bare(line) for line in lines if line]


def _bare(line: str) -> str:
    """A nominal attribute without quotes or spaces in its list, to match the tidied rows."""
    name, _, values = line.partition("{")
    return name.replace('"', "'").rstrip() + " {" + re.sub(r"""["'\s]""", "", values)
