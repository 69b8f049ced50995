import os

import numpy as np
import pytest

from eendream.episodes import Episodes

HEADER = "@RELATION x\n\n" + "".join(f"@ATTRIBUTE attr_{n}\treal\n" for n in range(6)) + "\n@DATA\n"
FRAMES = HEADER + "1,2,3,4,5,6\n7,8,9,10,11,12\n0,0,0,255,255,255\n"
ACTIONS = "@RELATION x\n\n@ATTRIBUTE attr_0\t{a,b,c,d}\n\n@DATA\nd\nb\na\n"


def command(folder, frames=FRAMES, actions=ACTIONS, size="2x1"):
    (folder / "observations.arff").write_bytes(frames.encode())
    (folder / "actions.arff").write_bytes(actions.encode())
    return "convert", folder / "observations.arff", "--frame-size", size, "--out", folder / "out"


def quoted(text, quote):
    head, rows = text.split("@DATA\n")
    rows = "".join(
        ",".join(quote + x + quote for x in row.split(",")) + "\n" for row in rows.split()
    )
    head = head.replace("a,b,c,d", ", ".join(quote + x + quote for x in "abcd"))
    return head.replace("attr_0", f"{quote}attr 0{quote}") + "@DATA\n" + rows


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        str.upper,
        str.lower,
        str.rstrip,
        lambda text: text.replace("\n", " % note, or two?\n\n% é\n"),
        lambda text: text.replace(",", " , ").replace("\n", "  \n  "),
        lambda text: quoted(text, "'"),
        lambda text: quoted(text, '"'),
        lambda text: text.replace("real", "numeric").replace("255", "255.0"),
    ],
)
def test_however_it_was_saved(saved, tmp_path, run):
    run(*command(tmp_path, saved(FRAMES), saved(ACTIONS)))
    data = Episodes(tmp_path / "out")
    rows = data.frames(np.arange(3)).transpose(0, 2, 3, 1).reshape(3, 6)
    assert rows.tolist() == [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 11, 12], [0, 0, 0, 255, 255, 255]]
    assert data.rows["action"][1:].tolist() == [3, 1]


@pytest.mark.parametrize(
    "files, cause",
    [
        ({"size": "3x1"}, "a 3x1 RGB frame has 9"),
        ({"size": "big"}, "must look like 64x48"),
        ({"actions": ACTIONS.replace("\nb", "\ne")}, "unknown action"),
        ({"actions": ACTIONS.replace("d", "e")}, "row 1: unknown action 'e'"),
        ({"actions": ACTIONS.replace("\nb", "\n?")}, "row 2: a value is missing"),
        ({"actions": ACTIONS + "a\n"}, "Unequal lengths"),
        ({"frames": FRAMES.replace(",9,", ",?,")}, "row 2: a value is missing"),
        ({"frames": FRAMES.replace(",9,", ",,")}, "row 2: a value is missing"),
        ({"frames": FRAMES.replace(",12", ",12,13")}, "row 2: 7 values, not 6"),
        ({"frames": FRAMES[:-9]}, "row 3: 4 values, not 6"),
        ({"frames": FRAMES.replace(",9,", ",0.5,")}, "row 2, column 3: 0.5 is not a whole"),
        ({"frames": FRAMES.replace(",9,", ",nine,")}, "nine"),
        ({"frames": HEADER}, "no data rows"),
        ({"frames": "1,2,3"}, "not an ARFF file"),
        ({"frames": ACTIONS, "actions": FRAMES}, "swapped"),
    ],
)
def test_a_fault_is_named(files, cause, tmp_path, refusal):
    assert cause in refusal(*command(tmp_path, **files))
    assert not (tmp_path / "out").exists()


def test_a_file_over_the_limit_is_refused_unread(tmp_path, refusal):
    arguments = command(tmp_path)
    os.truncate(tmp_path / "observations.arff", 2**29 + 1)
    assert "larger than the limit" in refusal(*arguments)
