"""Reading actions, rewards and ends from a CSV file."""

from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import numpy as np
import pandas as pd

from eendream import storage
from eendream.errors import InputError
from eendream.recordings.cells import MISSING, NUMBER, read_cells
from eendream.recordings.columns import Columns
from eendream.recordings.recording import Steps

TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
# As in [0.1 0.2], (0.1, 0.2) or tensor([0.1]). A bare (0.1) may be an accountant's negative.
WRAPPED = r"(?:[a-z][\w.]*[(\[]+|\[+|\((?=.*,))([^()\[\]]*)[)\]][^(\[]*"


def read_table(path: Path, length: int, files: Sequence[Path] = ()) -> Steps:
    """For a recording of `length` frames. A column that names its `files` orders the rows."""
    if path.suffix.lower() == ".npy":
        with storage.reading(path):
            actions = np.array(np.lib.format.open_memmap(path, "r"), float)
            return Steps(path, actions, origins={"actions": path.name})
    cells, blank = read_cells(path)
    table = Table(path, cells)
    named = [x for x in table.roles["file"] + table.roles["counter"] if table.counts(x) is None]
    numbered = set(table.roles["counter"]) - set(named)  # so a missing row would show
    if files and named:
        table = Table(path, cells.loc[table.lines_of(files, named[0])].drop(columns=named[0]))
    elif blank and len(cells) != length and not numbered:
        raise InputError(
            f"{path}, line {blank[0]}: the row is empty, which may be a missing value. "
            "Fill it in, or remove it."
        )
    return table.steps()


class Table(Columns):
    """The columns of `read_cells`."""

    noun = "column"

    def __init__(self, path: Path, cells: pd.DataFrame) -> None:
        super().__init__(path, {name: cells[name] for name in cells})
        self.lines = cells.index

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def action_names(self) -> list[str]:
        """Without any such name, all columns that mean nothing else, but for remarks."""
        others = self.roles[None]
        remarks = [
            x for x in others if self._is_text(x) and not self._texts(x)[0].isin(TRUTHS).all()
        ]
        return self.roles["actions"] or [x for x in others if x not in remarks] or others

    def actions(self, names: list[str]) -> np.ndarray:
        if len(names) > 1 or not self._is_text(names[0]):
            return np.hstack([self.numbers(name) for name in names])
        texts, codes = self._texts(names[0])
        self._refuse(names[0], texts.str.fullmatch(MISSING), "a value is missing")
        bare = texts.str.strip(".,;:!'\"")
        self._refuse(names[0], (bare != texts) & bare.isin(texts), "'{}' is spelt in two ways")
        return texts.str.upper().to_numpy(str)[codes, None]

    def numbers(self, name: str) -> np.ndarray:
        """(rows, parts). A cell has several parts where it is a list."""
        if self.values[name].dtype.kind in "iuf" and self.values[name].notna().all():
            return self.values[name].to_numpy(float)[:, None]
        texts, codes = self._texts(name)
        self._refuse(name, texts.str.fullmatch(MISSING), "a value is missing")
        texts = texts.replace(TRUTHS).str.replace("\N{MINUS SIGN}", "-")
        parts = texts.to_frame()
        if texts.str.fullmatch(WRAPPED).any():
            inner = texts.str.replace(f"^{WRAPPED}$", r"\1", regex=True).str.strip(", ")
            parts = inner.str.split(r"[,\s]+", expand=True).fillna("")
        columns = [parts[part].astype(str) for part in parts]
        for part in columns:
            self._refuse(name, ~part.str.fullmatch(NUMBER), "'{}' is not a number")
        return np.stack([x.str.replace(",", ".").to_numpy(float) for x in columns], 1)[codes]

    def lines_of(self, files: Sequence[Path], name: str) -> list[int]:
        """The line that names each file. The last file may have none."""
        lines: dict[str, int] = {}
        numbers = {
            x: n for n, file in enumerate(files) for x in (file.name.lower(), file.stem.lower())
        }
        for line, cell in self.values[name].items():
            number = numbers.get(PureWindowsPath(str(cell).strip()).name)
            if number is None or lines.setdefault(files[number].name, line) != line:
                cause = "is none of the frames" if number is None else "has another row too"
                raise InputError(f"{self.path}, line {line}: '{cell}' {cause}.")
        if absent := [file.name for file in files[:-1] if file.name not in lines]:
            raise InputError(f"{self.path} has no row for {absent[0]}.")
        return [lines[file.name] for file in files if file.name in lines]

    def _texts(self, name: str) -> tuple[pd.Series, np.ndarray]:
        """A column's different texts, so that each is parsed once, and which one each row has."""
        codes, cells = pd.factorize(self.values[name], use_na_sentinel=False)
        return pd.Series(["" if pd.isna(x) else str(x).strip() for x in cells], dtype=object), codes

    def _is_text(self, name: str) -> bool:
        numeric = rf"\W*(?:{NUMBER})(?:\W.*)?|{WRAPPED}"
        objects = self.values[name].dtype.kind not in "iuf"
        return objects and not self._texts(name)[0].str.fullmatch(numeric).any()

    def _refuse(self, name: str, wrong: pd.Series, cause: str) -> None:
        texts, codes = self._texts(name)
        if len(rows := np.flatnonzero(wrong.to_numpy(bool)[codes])):
            cell = texts[codes[rows[0]]]
            raise InputError(f"{self.where(rows[0])}: {cause.format(cell[:40])} in '{name}'.")
