"""The viewer's loop: keys, pace and recording."""

import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pygame

from eendream import storage
from eendream.envs.base import RENDER_FPS
from eendream.envs.window import open_display
from eendream.pictures import LONGEST_GIF, film
from eendream.tools.screen import Screen
from eendream.tools.session import Session

FRAMES_PER_SECOND = 60
REPEAT_DELAY = 0.2  # seconds, so that a tap is one move in a world that waits for keys
CONTROLS = "P pause    N step    R reset    V record    A agent    Esc quit"


class Viewer:
    def __init__(self, session: Session, recording: Path) -> None:
        open_display()
        self.session, self.screen, self.recording = session, Screen(session), recording
        source, count = session.source, min(len(session.recipe.actions), 10)
        self.keys = source.keys if source else {str(action): action for action in range(count)}
        self.period = 1 / (source.steps_per_second if source else RENDER_FPS)
        self.delay = REPEAT_DELAY if source is None or source.idle_action is None else 0.0
        self.held: dict[int, float] = {}  # actions, and when their keys went down
        self.taps: deque[int] = deque(maxlen=16)  # presses that came between two steps
        self.open, self.paused = True, False
        self.stepped_at = self.filmed_at = -np.inf
        self.recorder, self.filmed = ExitStack(), 0
        self.append: Callable[[np.ndarray], None] | None = None
        self.clock = pygame.time.Clock()

    def run(self) -> None:
        try:
            while self.open:
                self.frame(time.monotonic())
                self.clock.tick(FRAMES_PER_SECOND)
        finally:
            self.recorder.close()  # keeps the recording, also after Ctrl-C
            pygame.display.quit()

    def frame(self, now: float) -> None:
        for event in pygame.event.get():
            self._handle(event, now)
        if not self.paused and now >= self.stepped_at + self.period:
            self._step(now)
        self.screen.draw((now - self.stepped_at) / self.period, self._footer())
        if self.append is not None and now >= self.filmed_at + 1 / RENDER_FPS:
            self.append(self.screen.pixels())
            self.filmed, self.filmed_at = (
                self.filmed + 1,
                _paced(self.filmed_at, 1 / RENDER_FPS, now),
            )
            if self.filmed == LONGEST_GIF and self.recording.suffix.lower() == ".gif":
                self._toggle_recording()

    def _step(self, now: float) -> None:
        held = [action for action, since in self.held.items() if now >= since + self.delay]
        pressed = self.taps.popleft() if self.taps else held[-1] if held else None
        if self.session.step(pressed):
            self.stepped_at = _paced(self.stepped_at, self.period, now)

    def _handle(self, event: pygame.event.Event, now: float) -> None:
        if event.type == pygame.QUIT:
            self.open = False
        if event.type not in (pygame.KEYDOWN, pygame.KEYUP):
            return
        key = pygame.key.name(event.key)
        if key in self.keys:
            action = self.keys[key]
            self.held.pop(action, None)
            if event.type == pygame.KEYDOWN:
                self.held[action] = now
                self.taps.append(action)
        elif event.type == pygame.KEYDOWN:
            self._control(key, now)

    def _control(self, key: str, now: float) -> None:
        match key:
            case "escape" | "q":
                self.open = False
            case "p":
                self.paused = not self.paused
            case "n":
                self.paused = True
                self._step(now)
            case "r":
                self.taps.clear()
                self.session.reset()
            case "a":
                self.session.agent_plays = not self.session.agent_plays
            case "v":
                self._toggle_recording()

    def _toggle_recording(self) -> None:
        if self.append is None:
            path = storage.unused_name(self.recording)
            self.recorder.callback(print, f"Wrote {path}")
            self.append, self.filmed = self.recorder.enter_context(film(path, RENDER_FPS)), 0
            self.append(self.screen.pixels())
        else:
            self.recorder.close()
            self.append = None

    def _footer(self) -> list[str]:
        session, names = self.session, self.session.recipe.actions
        status = [session.driver, f"step {session.steps}", f"reward {session.score:g}"]
        status += [f"{self.clock.get_fps():.0f} frames/s"]
        status += ["PAUSED"] * self.paused + ["RECORDING"] * (self.append is not None)
        keys = (f"{key.capitalize()} key: {names[action]}" for key, action in self.keys.items())
        return ["    ".join(status), "    ".join(keys), CONTROLS]


def _paced(last: float, period: float, now: float) -> float:
    """Keep to the beat, unless it was lost."""
    return last + period if now < last + 2 * period else now
