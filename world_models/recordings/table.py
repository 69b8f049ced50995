"""Reading actions, rewards and ends from a CSV file."""

import csv
import re
from pathlib import Path

import numpy as np

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recordings.recording import Steps

LARGEST_TABLE = 2**28  # bytes
OUTCOMES = {
    "rewards": ("reward", "rewards"),
    "terminated": ("terminated", "terminations", "terminal", "terminals", "done", "dones"),
    "truncated": ("truncated", "truncations", "timeout", "timeouts"),
}
COUNTERS = ("frame", "step", "index")
IGNORED = ("", "t", "time", "timestamp", "file", "filename", "image", *COUNTERS)
TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|[+-]?(nan|inf)", re.ASCII)

Column = list[tuple[int, str]]  # each cell with the number of its line


def read_table(path: Path) -> Steps:
    columns = _columns(path)
    for name in set(COUNTERS) & set(columns):
        _require_counting(path, name, columns[name])
    outcomes = {
        outcome: _numbers(path, [(line, TRUTHS.get(x, x)) for line, x in columns.pop(name)])
        for outcome, names in OUTCOMES.items()
        for name in names
        if name in columns
    }
    names = [name for name in columns if name.startswith("action")]
    names = names or [name for name in columns if name not in IGNORED]
    if len(names) == 1 and not any(NUMBER.fullmatch(x) for _, x in columns[names[0]]):
        actions = np.array([[_filled(path, *cell).upper()] for cell in columns[names[0]]])
    elif names:
        actions = np.stack([_numbers(path, columns[name]) for name in names], axis=1)
    else:
        actions = None
    return Steps(path, actions, names=tuple(name.upper() for name in names), **outcomes)


def _columns(path: Path) -> dict[str, Column]:
    """By their names in lower case. Without a header they are part0, part1 and so on."""
    with storage.reading(path):
        require_range("Its size in bytes", path.stat().st_size, 0, LARGEST_TABLE)
        text = path.read_text("utf-8-sig", errors="replace").lower()
        if "\0" in text:
            raise InputError("This is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
        lines = ["" if line.startswith(("#", "sep=")) else line for line in text.split("\n")]
        first = next((line.strip() for line in lines if line.strip()), "")
        separator = next((x for x in "\t;|" if x in first), ",")
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [x.strip() for x in row]) for row in reader]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    if len(rows) < 2:
        raise InputError(f"{path} has fewer than two rows.")
    (first_line, names), *rest = rows
    for line, cells in rest:
        if len(cells) != len(names):
            raise InputError(
                f"{path}, line {line}: {len(cells)} values, but line {first_line} has {len(names)}."
            )
    if not _is_header(path, names, [cells for _, cells in rest]):
        names, rest = [f"part{number}" for number in range(len(names))], rows
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise InputError(f"{path}, line {first_line}: two columns have the same name.")
    columns = {name: [(line, cells[at]) for line, cells in rest] for at, name in enumerate(names)}
    return {
        name: cells
        for name, cells in columns.items()
        if any(x for _, x in cells) or "action" in name
    }


def _is_header(path: Path, first: list[str], rest: list[list[str]]) -> bool:
    """A wrong guess would shift every action by one frame, so it makes none."""
    if any(map(NUMBER.fullmatch, first)):
        return False
    if any(map(NUMBER.fullmatch, rest[0])) or any(x.startswith("action") for x in first):
        return True
    if first in rest:
        return False
    raise InputError(
        f"{path}: is '{first[0]}' a header or an action? Give the table one row of headers, "
        "with 'action' over a column of names, and no title."
    )


def _filled(path: Path, line: int, cell: str) -> str:
    if not cell:
        raise InputError(f"{path}, line {line}: a value is missing.")
    return cell


def _numbers(path: Path, column: Column) -> np.ndarray:
    for line, cell in column:
        if not NUMBER.fullmatch(_filled(path, line, cell)):
            raise InputError(f"{path}, line {line}: '{cell}' is not a number.")
        if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell):
            raise InputError(f"{path}, line {line}: '{cell}' is ambiguous. Use a decimal point.")
    return np.array([float(cell.replace(",", ".")) for _, cell in column])


def _require_counting(path: Path, name: str, column: Column) -> None:
    """Rows are matched to frames by their order, so a column that numbers them must agree."""
    if all(cell.isdecimal() for _, cell in column):
        numbers = np.array([float(cell) for _, cell in column])
        wrong = np.flatnonzero((np.diff(numbers) != 1) & (numbers[1:] != numbers[0]))
        if len(wrong):
            line, cell = column[wrong[0] + 1]
            raise InputError(f"{path}, line {line}: {name} {cell} is not the next in order.")
