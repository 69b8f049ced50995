"""The cells of a CSV file, however it was saved."""

import io
import re
import unicodedata
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from eendream import storage
from eendream.errors import InputError, require_range
from eendream.recordings.columns import role_of

LARGEST_TABLE, MOST_COLUMNS = 2**28, 10_000  # bytes, and columns
NUMBER = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|[+-]?inf"
MISSING = r"|-|\?|nan?|n/a|null|<na>|#.*"
# A spreadsheet's errors, such as #N/A, are cells and no comments.
COMMENT = re.compile(r"^(?:#(?![a-z/0]{3,}[!?]|n/a|#+$)|sep=).*", re.MULTILINE)
ROW = re.compile(rf"(?!{COMMENT.pattern})^.*\w.*", re.MULTILINE)
EMPTY_CELLS = re.compile(r"^ *[,;|\t][ ,;|\t]*$", re.MULTILINE)
TOTAL = re.compile(r"^\W*(?:grand )?(?:totals?|sum|mean|average)\W.*\W*\Z", re.MULTILINE)


def read_cells(path: Path) -> tuple[pd.DataFrame, list[int]]:
    """The table in lower case, indexed by line, and the lines of the empty rows within it."""
    with storage.reading(path):
        require_range("Its size in bytes", path.stat().st_size, 0, LARGEST_TABLE)
        text = unicodedata.normalize("NFKC", path.read_text("utf-8-sig", errors="replace")).lower()
        if "\0" in text:
            raise InputError("This is not UTF-8 text. If it is UTF-16, save it as UTF-8.")
    first = ROW.search(text)
    if first is None or (second := ROW.search(text, first.end())) is None:
        raise InputError(f"{path} has fewer than two rows.")
    separator, top = _separator(first[0], second[0]), _line(first)
    _refuse_doubts(path, text, separator)
    rows = [
        _parsed(path, x[0], separator, top, dtype=str).iloc[0].fillna("") for x in (first, second)
    ]
    names, below = ([cell.strip() for cell in row] for row in rows)
    require_range(f"The columns of {path}", len(names), 1, MOST_COLUMNS)
    repeated = f"\n{first[0]}\n" in f"{text[first.end() :]}\n"
    headed = _is_header(path, top, names, below, repeated)
    if not headed:
        names = _commented_header(text[: first.start()], len(names))
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise InputError(f"{path}, line {top}: two columns have the same name.")

    # Rows of zeros stand in for the header and for comments, so that lines keep their numbers.
    zeros = (separator if len(separator) == 1 else " ").join("0" * len(names))
    body = text[first.end() if headed else first.start() :]
    lines = body.split("\n") if COMMENT.search(body) else []
    comments = [n for n, line in enumerate(lines) if COMMENT.match(line)]
    body = zeros + "\n" * (not headed) + COMMENT.sub(zeros, body)
    cells = _parsed(path, body, separator, top - (not headed))
    cells = cells.drop([cells.index[0], *(top + n for n in comments)], errors="ignore")
    cells.columns = [name or f"unnamed {number + 1}" for number, name in enumerate(names)]
    empty = cells.isna().all(axis=1)
    # Between several columns, an empty line without their separators is no row.
    within = empty & (cells.index < cells.index[~empty].max())
    blank = cells.index[within].tolist() if len(names) == 1 or EMPTY_CELLS.search(body) else []
    kept = [x for x in cells if cells[x].notna().any() or role_of(x) in ("actions", "rewards")]
    return cells.loc[~empty, kept], blank


def _line(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def _separator(*lines: str) -> str:
    first, second = (re.sub(r'"[^"]*"|\[[^\]]*\]', "x", line).strip(" ") for line in lines)
    spaced = len(first.split()) > 1 and len(second.split()) > 1 and re.search(r"\d", second)
    return next((x for x in "\t;|," if x in first), r"\s+" if spaced else ",")


def _refuse_doubts(path: Path, text: str, separator: str) -> None:
    """1,200 and 1.200 may group digits, unless other cells show that their mark is decimal."""

    def cell(pattern: str) -> re.Match[str] | None:
        if "," in pattern and separator == ",":
            return re.search(f'"[+-]?{pattern}"', text)
        return re.search(rf"(?<![\w.:/])(?<!\w,){pattern}(?![\w.:/]|,\d)", text)

    if total := TOTAL.search(text, max(len(text) - 10_000, 0)):
        raise InputError(
            f"{path}, line {_line(total)}: this row is a total and no step. Remove it."
        )
    for mark, other in (",", r"\."), (r"\.", ","):
        grouped = cell(rf"[1-9]\d{{0,2}}{mark}\d{{3}}")
        if grouped is None or (mark != "," and separator == "," and not cell(r"\d+,\d+")):
            continue
        decimal = cell(rf"(?:0{mark}\d+|\d*{mark}(?:\d{{1,2}}|\d{{4,}}))")
        if not decimal or cell(rf"\d+{other}\d+"):
            raise InputError(
                f"{path}, line {_line(grouped)}: '{grouped[0].strip(chr(34))}' is ambiguous. "
                "Save the numbers without separators of thousands, and with commas between cells."
            )


def _parsed(path: Path, text: str, separator: str, top: int, **options: Any) -> pd.DataFrame:
    """`top` is the line that `text` begins at. A column that is not all numbers stays objects."""
    options |= {"sep": separator, "header": None, "skipinitialspace": True}
    options |= {"skip_blank_lines": False, "keep_default_na": False, "na_values": [""]}
    try:
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            cells = pd.read_csv(io.BytesIO(text.encode()), **options)
    except pd.errors.ParserError as error:
        if not (found := re.search(r"Expected (\d+) fields in line (\d+), saw (\d+)", str(error))):
            raise InputError(f"{path} is no table ({str(error).strip()}).") from error
        wanted, line, count = map(int, found.groups())
        raise InputError(
            f"{path}, line {top + line - 1}: {count} values, but the first row has {wanted}."
        ) from error
    cells.index += top
    return cells


def _is_header(path: Path, line: int, first: list[str], second: list[str], repeated: bool) -> bool:
    """A wrong guess would shift every action by one frame, so it makes none."""

    def numeric(row: list[str]) -> bool:
        pattern = rf"{NUMBER}|[a-z.\d]*[(\[]+[-+ ]*\d.*[)\]]"
        return any(re.fullmatch(pattern, cell) and not role_of(cell) for cell in row)

    if numeric(first):
        return first == ["", *map(str, range(len(first) - 1))]  # as pandas names them
    if numeric(second) or "actions" in map(role_of, first):
        if any(re.fullmatch(MISSING, cell) for cell in first if cell not in ("", "#")):
            raise InputError(f"{path}, line {line}: a value is missing.")
        return True
    if repeated:
        return False
    raise InputError(
        f"{path}: is '{first[0]}' a header or an action? Give the table one row of headers, "
        "with 'action' over a column of names, and no title or row of units."
    )


def _commented_header(before: str, count: int) -> list[str]:
    """`np.savetxt` writes its header as a comment. Without one, the names are part0, part1, ..."""
    comment = next((x for x in reversed(before.split("\n")) if x.startswith("#")), "")
    for separator in r"\s*[,;|\t]\s*", r"\s+":
        names = re.split(separator, comment.strip("# "))
        if len(names) == count and (count > 1 or role_of(names[0]) not in (None, "other")):
            return names
    return [f"part{number}" for number in range(count)]
