"""From a machine's log to its dream."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from toys import SEED

import eendream
from eendream import Budget, InputError

HEADER = "Time (s),Valve,T,note"
ROWS = [f"{10 * n},{n % 4 / 4},{20 + n * n % 7}.5,ok" for n in range(40)]


def converted(folder, lines, **columns):
    (folder / "log.csv").write_text("\n".join(lines))
    return eendream.convert(
        folder / "log.csv", folder / "data", **{"controls": ["valve"]} | columns
    )


def lengths(data):
    return np.diff(np.flatnonzero(data.rows["first"]), append=len(data.rows)).tolist()


@pytest.mark.parametrize(
    "saved",
    [
        lambda line: line,
        lambda line: line.replace(",", ";").replace(".", ",") + "\r",
        lambda line: line.replace(",", "\t"),
        lambda line: '"' + line.replace(",", '","') + '",',
    ],
)
def test_names_and_values_stay(saved, tmp_path):
    data = converted(tmp_path, map(saved, [HEADER, *ROWS]))
    assert (data.recipe.names, data.recipe.actions) == (("T",), ("Valve",))
    assert data.frames(np.arange(4)).ravel().tolist() == [20.5, 21.5, 24.5, 22.5]
    assert data.actions(np.arange(1, 4)).ravel().tolist() == [0, 0.25, 0.5]
    assert lengths(data) == [40]


def test_a_gap_and_a_missing_value_split_the_episode(tmp_path, capsys):
    rows = [*ROWS[:10], *ROWS[12:25], "250,0.25,#N/A,ok", *ROWS[26:]]
    assert lengths(converted(tmp_path, [HEADER, *rows])) == [10, 13, 14]
    printed = capsys.readouterr().out
    assert (
        "a gap in time, first in line 12" in printed
        and "missing value, first in line 25" in printed
    )


@pytest.mark.parametrize("form", ["%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y,%I:%M:%S %p"])
def test_dates_are_times_also_past_midnight(form, tmp_path):
    times = pd.date_range("2026-03-04 23:45", periods=41, freq="min").delete(30).strftime(form)
    rows = [f"{time},{row.partition(',')[2]}" for time, row in zip(times, ROWS, strict=True)]
    header = HEADER.replace("Time (s)", "Date,Time" if "," in form else "Timestamp")
    assert lengths(converted(tmp_path, [header, *rows])) == [30, 10]


@pytest.mark.parametrize(
    "rows, columns, cause",
    [
        (ROWS[::-1], {}, "oldest first"),
        (ROWS, {"controls": ["pump"]}, "no single column 'pump', but: Time"),
        (ROWS, {"controls": []}, "--controls"),
        (ROWS, {"observations": ["Valve"]}, "named twice"),
        ([*ROWS[:5], "50,0.25,hot,ok", *ROWS[6:]], {}, "line 7: 'hot' is not a number"),
    ],
)
def test_a_wrong_log_is_named(rows, columns, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        converted(tmp_path, [HEADER, *rows], **columns)


def test_a_folder_needs_one_pace_but_no_order_of_columns(tmp_path):
    (logs := tmp_path / "logs").mkdir()
    table = pd.DataFrame({"time": range(30), "u": np.arange(30) % 3, "a": 1.0, "b": 2.0})
    table.to_csv(logs / "1.csv", index=False)
    table[["b", "u", "a", "time"]].to_csv(logs / "2.csv", index=False)
    data = eendream.convert(logs, tmp_path / "data", controls=["u"])
    assert (data.frames(np.arange(60)) == [1, 2]).all()
    table.assign(time=2 * table.time).to_csv(logs / "3.csv", index=False)
    with pytest.raises(InputError, match="Resample"):
        eendream.convert(logs, tmp_path / "other", controls=["u"])


def test_a_dead_time_and_a_curve_are_learned(tmp_path, run):
    valve, level = np.random.default_rng(0).uniform(-1, 1, 3000), np.zeros(3000)
    for step in range(3, 2999):
        level[step + 1] = 0.6 * level[step] + valve[step - 3] + valve[step - 1] ** 2
    pd.DataFrame({"valve": valve, "level": level}).to_csv(tmp_path / "log.csv", index=False)
    data, model, figures = (tmp_path / name for name in ("data", "model", "figures.json"))
    run("convert", tmp_path / "log.csv", "--controls", "valve", "--out", data)
    preset = eendream.preset_for(data, batch=64, history=5)
    eendream.train_een(data, model, preset, Budget(steps=400), seed=SEED)
    assert "level" in run("evaluate", "rollout", model, data, "--json", figures)
    errors = json.loads(figures.read_text())["rmse"]
    assert errors["linear"][0] == pytest.approx((4 / 45 / (1 - 0.6**2)) ** 0.5, rel=0.2)
    assert errors["een"][0] < errors["linear"][0] / 2
    run("render", model, "--data", data, "--out", tmp_path / "curves.png")
    assert (tmp_path / "curves.png").stat().st_size > 10_000


class Arm(gym.Env):
    box = gym.spaces.Box(-9, 9, (2,))
    observation_space = gym.spaces.Dict(hand=box, goal=box, mode=gym.spaces.Discrete(2))
    action_space = gym.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = {"hand": np.zeros(2, "f4"), "goal": np.float32([3, 4]), "mode": 0}
        return self.seen, {}

    def step(self, action):
        self.seen = self.seen | {"hand": self.seen["hand"] / 2 + action}
        return self.seen, float(action[0]), False, self.np_random.random() < 0.05, {}


def test_a_dict_of_vectors_comes_back_as_that(tmp_path, capsys):
    data = eendream.record(Arm, tmp_path / "data", 1000)
    assert "unread   observation 'mode'" in capsys.readouterr().out
    eendream.train_een(data, model := tmp_path / "model", budget=Budget(steps=10))
    env, envs = gym.make("EENDream-v0", model=model), gym.make_vec("EENDream-v0", 3, model=model)
    assert env.observation_space == gym.spaces.Dict(hand=Arm.box, goal=Arm.box)
    env.reset(options={"observations": [Arm().reset()[0]]})
    seen = env.step([1, -1])[0]
    assert seen in env.observation_space
    assert [*seen["hand"], *seen["goal"]] == pytest.approx([1, -1, 3, 4], abs=0.05)
    assert envs.reset(seed=0)[0] in envs.observation_space
    eendream.train_agent("EENDream-v0", tmp_path / "agent", Budget(steps=200), model=model)
    assert eendream.score_agent(tmp_path / "agent", Arm, 2)["steps"] > 0


def test_the_manual_holds_a_set_point_on_the_true_plant(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = (Path(__file__).parents[1] / "docs/machines.md").read_text(), {}
    code = text.partition("```python")[2].partition("```")[0]
    exec(code.replace("steps=200))", f"steps=200), seed={SEED})"), names)
    assert np.abs(np.subtract(names["temperatures"][30:], 50)).mean() < 1.5


def test_a_mujoco_dream_beats_copying(tmp_path):
    data = eendream.record("Hopper-v5", tmp_path / "data", 2000)
    eendream.train_een(data, tmp_path / "model", budget=Budget(steps=200), seed=SEED)
    figures = eendream.evaluate_rollout(tmp_path / "model", data, horizon=3, outcome_samples=64)
    assert np.median(np.divide(figures["rmse"]["een"], figures["rmse"]["copy_last"])) < 0.4


def test_numbers_with_spaces_are_named_and_an_infinite_one_is_missing(tmp_path):
    with pytest.raises(InputError, match=r"'1 200\.5' is not a number in 'flow'"):
        converted(tmp_path, [f"{HEADER},flow", *(f"{row},1 200.5" for row in ROWS)])
    data = converted(tmp_path, [HEADER, *ROWS[:20], "200,inf,20.5,ok", *ROWS[21:]])
    assert lengths(data) == [20, 19] and data.recipe.bounds == ((0, 0.75),)
