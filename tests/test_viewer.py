import os
import shutil
import subprocess
import sys

import gymnasium as gym
import imageio.v2 as imageio
import numpy as np
import pygame
import pytest

from eendream.agents.agent import load_agent
from eendream.envs.keys import action_of
from eendream.envs.sources import SOURCES
from eendream.episodes import Episodes
from eendream.tools import cli
from eendream.tools.viewer.loop import Viewer
from eendream.tools.viewer.session import Session, parse_actions


class Driver:
    """Feeds a viewer with keys and with a clock of its own."""

    def __init__(self, session, folder):
        self.viewer, self.now = Viewer(session, folder / "film.mp4"), 0.0

    def key(self, kind, name):
        pygame.event.post(pygame.event.Event(kind, key=pygame.key.key_code(name)))

    def tap(self, *names):
        for name in names:
            self.key(pygame.KEYDOWN, name)
            self.key(pygame.KEYUP, name)
        self.wait(len(names))

    def wait(self, steps):
        for _ in range(steps):
            self.now += 1
            self.viewer.frame(self.now)


def test_action_strings():
    assert parse_actions("aaC, 3 Right up", SOURCES["crane"].recipe) == [0, 0, 2, 3, 1, 2]


def test_keys_drive_pause_step_and_reset_the_crane(tmp_path):
    driver = Driver(session := Session("crane"), tmp_path)
    driver.tap("left", "left", "up")
    driver.wait(2)
    assert session.real.cell.tolist() == [10, 11]
    driver.key(pygame.KEYDOWN, "right")
    driver.wait(3)
    driver.tap("p")
    driver.wait(3)
    assert session.real.cell.tolist() == [13, 11]
    driver.tap("n")
    assert session.real.cell.tolist() == [14, 11]
    driver.tap("r")
    assert (session.real.cell.tolist(), len(session.path)) == ([12, 10], 1)


@pytest.mark.parametrize(
    "source, keys, action",
    [
        ("seaquest", ["space", "left", "up"], 15),
        ("seaquest", [], 0),
        ("breakout", ["space", "left"], 3),
        ("flappybird", ["space"], 1),
        ("carracing", ["left", "up"], [-1, 1]),
        ("pusht", ["left", "right", "down"], [0, -1]),
    ],
)
def test_keys_that_are_held_together(source, keys, action):
    assert np.array_equal(action_of(SOURCES[source].recipe, keys), action)


def test_gymnasiums_player_gets_the_key_map():
    keys = gym.make("EENDream-Breakout-v0").unwrapped.get_keys_to_action()
    assert (keys[(pygame.K_SPACE,)], keys[(pygame.K_LEFT,)]) == (1, 3)


def test_a_person_is_recorded_until_escape(tmp_path, monkeypatch):
    def presses(*names):
        kinds = pygame.KEYDOWN, pygame.KEYUP
        return [
            pygame.event.Event(x, key=pygame.key.key_code(name)) for name in names for x in kinds
        ]

    script = iter([(), (), ("space",), (), (), ("space",), ("escape",)])
    monkeypatch.setattr(pygame.event, "get", lambda: presses(*next(script)))
    assert cli.main(["collect", "flappybird", "--agent", "human", "--out", str(tmp_path)]) == 130
    assert Episodes(tmp_path).rows["action"][1:].tolist() == [1, 0, 0, 1]


def test_a_slow_tap_is_one_move(tmp_path):
    driver = Driver(session := Session("crane"), tmp_path)
    driver.key(pygame.KEYDOWN, "left")
    for now in 0.0, 0.06, 0.12, 0.18:
        driver.viewer.frame(now)
    assert session.steps == 1


def test_the_crane_glides_between_cells():
    session = Session("crane", script="b")
    session.step(None)
    pictures = [session.dream_picture(progress).astype(int) for progress in (0, 0.5, 1)]
    columns = [np.argwhere(x[..., 2] > x[..., 0] + 80)[:, 1].mean() for x in pictures]
    assert columns[0] + 0.5 < columns[1] < columns[2] - 0.5


def test_recordings_are_never_replaced(tmp_path):
    driver = Driver(Session("crane", script="aaaa"), tmp_path)
    for _ in range(2):
        driver.tap("v")
        driver.wait(3)
        driver.tap("v")
    assert [len(imageio.mimread(tmp_path / x)) for x in ("film.mp4", "film-2.mp4")] == [5, 5]


def test_an_agent_takes_over_breakout(tmp_path):
    driver = Driver(session := Session("breakout"), tmp_path)
    session.agent = load_agent("breakout-a2c", session.recipe)
    driver.tap("left")
    driver.wait(5)
    assert not session.observation[:, 38:74, 5:79].any()
    driver.tap("a")
    seen = [driver.wait(1) or session.observation[-1, 38:74, 5:79].max() for _ in range(30)]
    assert max(seen) > 50


def test_a_game_waits_for_a_key_and_stays_on_its_end(tiled, tmp_path):
    driver = Driver(session := Session("breakout"), tmp_path)
    driver.wait(5)
    assert (session.steps, session.info["lives"]) == (0, 5)
    driver.tap("space")
    driver.wait(5)
    assert session.steps == 6
    driver = Driver(session := Session(tiled), tmp_path)
    driver.tap("1", "1", "1")
    assert (session.steps, session.over) == (1, True)
    driver.tap("r")
    assert (session.steps, session.over) == (0, False)


def test_futures_differ_and_leave_the_present_alone(tmp_path):
    driver = Driver(session := Session("breakout"), tmp_path)
    session.agent, before = load_agent(lambda _: 1, session.recipe), session.env.picture()
    driver.tap("f")
    driver.wait(6)
    assert len({picture.tobytes() for picture in session.futures.pictures}) > 2
    driver.tap("f")
    assert session.futures is None and np.array_equal(session.env.picture(), before)


def test_the_real_game_starts_beside_the_dream_and_takes_its_keys(tmp_path):
    driver = Driver(session := Session("breakout"), tmp_path)
    driver.tap("t")
    first = session.real_picture()
    assert np.array_equal(session.dream_picture(1), first)
    driver.tap("left", "left", "left")
    assert not np.array_equal(session.real_picture(), first)
    driver.tap("t")
    assert session.real_picture() is None


def test_left_is_left_and_up_is_up_among_the_cranes_states():
    session = Session("crane", script="left left up")
    while session.driver == "script":
        session.step(None)
    moves = np.diff(np.array(session.path) @ session.state_axes(), axis=0)
    assert 2 * moves == pytest.approx(np.array([[-1, 0], [-1, 0], [0, 1]]), abs=0.1)


def test_panels_fill_a_window_of_any_size(tmp_path):
    screen = Driver(Session("breakout"), tmp_path).viewer.screen
    for size in (400, 900), (1600, 500):
        window = pygame.display.set_mode(size).get_rect()
        panels = screen.panels(2)
        assert window.contains(panels[0].union(panels[1])) and not panels[0].colliderect(panels[1])
        assert panels[0].width == panels[0].height > 350


def test_a_recorded_episode_plays_to_its_end(conv, fork, tmp_path):
    driver = Driver(session := Session(conv, data=fork.folder, episode=3), tmp_path)
    driver.wait(20)
    assert session.steps == fork.stops[3] - fork.starts[3] - 1
    assert np.array_equal(session.real_picture()[..., 0], fork.frames(fork.stops[3:4] - 1)[0, 0])


def play(*arguments, **variables):
    hidden = ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY", "XDG_RUNTIME_DIR")
    env = {name: value for name, value in os.environ.items() if name not in hidden} | variables
    command = [sys.executable, "-m", "eendream.tools.play", *map(str, arguments)]
    return subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_without_a_display_it_points_to_render():
    process = play("crane")
    assert "eendream render" in process.communicate(timeout=120)[1]
    assert process.returncode == 1


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs X tools")
def test_real_keys_in_a_real_window(tmp_path):
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-noreset"], stdout=subprocess.PIPE, text=True
    )
    display = {"DISPLAY": f":{server.stdout.readline().strip()}"}
    process = play("crane", "--record", tmp_path / "film.mp4", **display)

    def xdotool(words):
        subprocess.run(
            ["xdotool", *words.split()], env=os.environ | display, check=True, timeout=120
        )

    try:
        xdotool("search --sync --onlyvisible --class . mousemove --window %1 50 50")
        xdotool("sleep 1 key v sleep 1 key --delay 100 Left Left Left Left Left sleep 3 key Escape")
        assert process.wait(timeout=60) == 0
    finally:
        process.kill()
        server.terminate()
    film = [frame for frame in imageio.get_reader(tmp_path / "film.mp4")]
    for panel in (np.s_[80:380, 12:409], np.s_[80:380, 421:818]):
        first, last = (frame[panel].astype(int) for frame in (film[0], film[-1]))
        before, after = (
            np.argwhere(x[..., 2] > x[..., 0] + 80)[:, 1].mean() for x in (first, last)
        )
        assert 44 < before - after < 89
