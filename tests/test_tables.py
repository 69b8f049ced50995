"""CSV files as people save them."""

import numpy as np
import pytest
from samples import shown, taken, write_images

from eendream import InputError
from eendream.recordings.convert import convert

TABLE = "frame,action,reward\n0,2,0\n1,0,0.5\n2,1,0\n"


def with_table(folder, text, **framing):
    (folder / "steps.csv").write_bytes(text.encode())
    return convert(write_images(folder / "in", 4), folder / "out", folder / "steps.csv", **framing)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text + "3,0,0\n",
        lambda text: "\ufeff" + text.upper().replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t"),
        lambda text: "sep=,\n" + text.replace("\n", ",\n").replace("reward,", "reward,notes"),
        lambda text: text.replace(",", " , ").replace("\n", "\n\n,,\n"),
        lambda text: "# " + text,
        lambda text: (
            "# " + text.replace(",", " ").replace("frame action reward", "frame,action,reward")
        ),
        lambda text: text.replace(",", "  "),
        lambda text: text.replace("reward", "Reward (pts)").replace("action", "Acts"),
        lambda text: text.replace("0.5", "[0.5]").replace(",2,", ",tensor([2]),"),
        lambda _: "file,action,reward\nin/2.PNG,1,0\n0.png,2,0\n1.png,0,0.5\n",
        lambda text: "# a note\n" + text.replace("action", '"action"').replace(",2,", ',"2.0",'),
    ],
)
def test_a_table_however_it_was_saved(saved, tmp_path):
    data = with_table(tmp_path, saved(TABLE))
    assert (taken(data), data.rows["reward"].tolist()) == ([2, 0, 1], [0, 0, 0.5, 0])


@pytest.mark.parametrize(
    "text, names, actions",
    [
        ("1\n0\n1\n", ("ACTION0", "ACTION1"), [1, 0, 1]),
        ("action\n-1\n1\n0\n", ("+0", "-1", "+1"), [1, 2, 0]),
        ("action\nleft\nNoop\nLEFT\n", ("NOOP", "LEFT"), [1, 0, 1]),
        ('action\n"[0.5, 1]"\n[0 1]\n[ 1.  0.]\n', ("PART0", "PART1"), [[0.5, 1], [0, 1], [1, 0]]),
        ("action\n[0.25]\n[0.5]\n[1]\n", ("ACTION",), [[0.25], [0.5], [1]]),
        ("gas,remark\n1.500,ok\n# stalled\n0,ok\n1,fine\n", ("GAS",), [[1.5], [0], [1]]),
        ("up\ndown\nup\n", ("DOWN", "UP"), [1, 0, 1]),
        (
            "time,steer,gas\n0.1,-0.5,1\n0.2,0,1\n0.3,0.5,0\n",
            ("STEER", "GAS"),
            [[-0.5, 1], [0, 1], [0.5, 0]],
        ),
    ],
)
def test_the_kinds_of_actions(text, names, actions, tmp_path):
    data = with_table(tmp_path, text)
    assert (data.recipe.actions, taken(data)) == (names, actions)


@pytest.mark.parametrize(
    "text, cause",
    [
        ("action\n1\n0\n", "has 4 frames, but .* has 2 rows"),
        (TABLE.replace("1,0,", "1,,"), "line 3: a value is missing"),
        (TABLE.replace("0.5", "much"), "line 3: 'much' is not a number"),
        (TABLE.replace("0.5", "nan"), "line 3: a value is missing"),
        (TABLE.replace("0.5", "inf"), "not finite"),
        (TABLE.replace("0.5", "0,5"), "line 3: 4 values"),
        (TABLE.replace("\n1,", "\n7,"), "line 3: frame 7 is not the next"),
        ("action\n1\n\n0\n1\n", "line 3: the row is empty"),
        ("action\n1\n#N/A\n0\n1\n", "line 3: a value is missing"),
        ("action\nup\n#DIV/0!\nup\nup\n", "line 3: a value is missing"),
        ("action,reward\n1,0\n,\n0,0\n1,0\n", "line 3: the row is empty"),
        ("action\n5%\n6%\n7%\n", "line 2: '5%' is not a number"),
        ("action;reward\n1;0,5\n0;1.200\n1;0\n", "line 3: '1.200' is ambiguous"),
        ('action,reward\n1,0.5\n0,"1,200"\n1,0\n', "line 3: '1,200' is ambiguous"),
        ("time,action\n0.3,1\n0.2,0\n0.1,1\n", "line 3: time 0.2 is not the next"),
        ("action,done\n1,0\n0,7\n1,0\n", "line 3: 'done' must be 0 or 1"),
        ("action,reward,rew\n1,0,0\n0,1,1\n1,0,0\n", "mean the same"),
        ("file,action\n0.png,1\n1.png,0\n9.png,1\n", "line 4: '9.png' is none of the frames"),
        ("file,action\n0.png,1\n2.png,0\n3.png,1\n", "no row for 1.png"),
        ("action;reward\n1;0\n0;1.200\n1;0\n", "line 3: '1.200' is ambiguous"),
        ("action\n1\n(0.5)\n0\n", "line 3: .* is not a number"),
        ("action,reward\nup,1\nup,0\ndown,2\nTotal,3\n", "line 5: this row is a total"),
        ("action\nup\nup.\ndown\n", "line 3: 'up.' is spelt in two ways"),
        ("button\nup\ndown\nup\n", "a header or an action"),
    ],
)
def test_a_fault_in_a_table_is_named(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        with_table(tmp_path, text)
    assert not (tmp_path / "out").exists()


def test_ends_part_a_recording_into_episodes(tmp_path):
    data = with_table(tmp_path, "action,reward,done\n1,0,false\n0,5,TRUE\n1,0,false\n0,0,false\n")
    assert (shown(data), np.flatnonzero(data.rows["first"]).tolist()) == ([0, 1, 1, 2, 3], [0, 3])
    assert data.rows[2].tolist() == (False, 0, 5, True)


def test_skipped_frames_keep_their_rewards(tmp_path):
    data = with_table(tmp_path, TABLE, every=2)
    assert (shown(data), taken(data), data.rows["reward"].tolist()) == ([0, 2], [2], [0, 0.5])


@pytest.mark.parametrize(
    "text",
    [
        "episode,step,action\n7,0,1\n7,1,0\n8,0,0\n8,1,1\n",
        "Episode ID,action\na,1\na,0\nb,0\nb,1\n",
        "step,action\n1,1\n2,0\n1,0\n2,1\n",
        "t,action\n0,1\n0.5,0\n0,0\n0.5,1\n",
        "is_first,action\n1,1\n0,0\n1,0\n0,1\n",
        "done,timeout,action\n0,0,1\n1,1,0\n0,0,0\n0,0,1\n",
    ],
)
def test_a_reset_is_no_step(text, tmp_path):
    data = with_table(tmp_path, text)
    assert (data.rows["first"].tolist(), taken(data)) == ([True, False] * 2, [1, 0])
    assert not data.rows["terminated"].any()


def test_the_summary_tells_what_was_read_and_what_was_not(tmp_path, capsys):
    with_table(tmp_path, "action,Reward (pts),is_terminal,lives\n1,2,0,3\n0,0,0,3\n1,1.5,1,2\n")
    assert {
        "  actions  3, from column 'action'",
        "  rewards  2 that are not 0, with a sum of 3.5, from column 'reward (pts)'",
        "  ends     1 terminated and 0 cut off, from column 'is_terminal'",
        "  unread   column 'lives'",
    } < set(capsys.readouterr().out.splitlines())
