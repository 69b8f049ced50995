"""The viewer's loop: keys, pace and recording."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pygame

from eendream import storage
from eendream.envs.base import RENDER_FPS
from eendream.envs.keys import Keyboard
from eendream.envs.window import open_display
from eendream.evaluation.pictures import LONGEST_GIF, film
from eendream.tools.viewer.screen import Screen
from eendream.tools.viewer.session import Session

FRAMES_PER_SECOND = 60
CONTROLS = "P pause    N step    R reset    V record    A agent    Esc quit"


class Viewer:
    def __init__(self, session: Session, recording: Path) -> None:
        open_display()
        self.session, self.screen, self.recording = session, Screen(session), recording
        self.keyboard = Keyboard(session.recipe)
        self.period = 1 / self.keyboard.steps_per_second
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
            self.filmed += 1
            self.filmed_at = _paced(self.filmed_at, 1 / RENDER_FPS, now)
            if self.filmed == LONGEST_GIF and self.recording.suffix.lower() == ".gif":
                self._toggle_recording()

    def _step(self, now: float) -> None:
        if self.session.step(self.keyboard.action(now)):
            self.stepped_at = _paced(self.stepped_at, self.period, now)

    def _handle(self, event: pygame.event.Event, now: float) -> None:
        if event.type == pygame.QUIT:
            self.open = False
        if event.type not in (pygame.KEYDOWN, pygame.KEYUP):
            return
        key = pygame.key.name(event.key)
        if key in self.keyboard.labels:
            self.keyboard.handle(key, event.type == pygame.KEYDOWN, now)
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
                self.keyboard.taps.clear()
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
        session = self.session
        status = [session.driver, f"step {session.steps}", f"reward {session.score:g}"]
        status += [f"{self.clock.get_fps():.0f} frames/s"]
        status += ["PAUSED"] * self.paused + ["RECORDING"] * (self.append is not None)
        keys = (f"{key.capitalize()}: {label}" for key, label in self.keyboard.labels.items())
        return ["    ".join(status), "    ".join(keys), CONTROLS]


def _paced(last: float, period: float, now: float) -> float:
    """Keep to the beat, unless it was lost."""
    return last + period if now < last + 2 * period else now
