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
LONGEST_REST = 200  # milliseconds, so that Ctrl-C is heard
CONTROLS = "F futures    T real    A agent    P pause    N step    R reset    V record    Esc quit"


class Viewer:
    def __init__(self, session: Session, recording: Path) -> None:
        open_display()
        self.session, self.screen, self.recording = session, Screen(session), recording
        self.keyboard = Keyboard(session.recipe)
        self.period = 1 / self.keyboard.steps_per_second
        self.open, self.paused, self.stale = True, False, True
        self.waiting = not self.keyboard.waits  # for the key that starts a game
        self.stepped_at = self.filmed_at = -np.inf
        self.recorder, self.filmed = ExitStack(), 0
        self.append: Callable[[np.ndarray], None] | None = None
        self.clock = pygame.time.Clock()

    def run(self) -> None:
        try:
            while self.open:
                self.frame(time.monotonic())
                self.clock.tick(FRAMES_PER_SECOND)
                if not (self._running() or self.stale or self.append):
                    self._handle(pygame.event.wait(LONGEST_REST), time.monotonic())
        finally:
            self.recorder.close()  # keeps the recording, also after Ctrl-C
            pygame.display.quit()

    def frame(self, now: float) -> None:
        for event in pygame.event.get():
            self._handle(event, now)
        if self._running() and now >= self.stepped_at + self.period:
            self._step(now)
        if self.stale:
            progress = (now - self.stepped_at) / self.period
            self.screen.draw(progress, self._banner(), self._footer())
            self.stale = self.session.known_states is not None and progress < 1  # it glides
        if self.append is not None and now >= self.filmed_at + 1 / RENDER_FPS:
            self.append(self.screen.pixels(self.film_size))
            self.filmed += 1
            self.filmed_at = _paced(self.filmed_at, 1 / RENDER_FPS, now)
            if self.filmed == LONGEST_GIF and self.recording.suffix.lower() == ".gif":
                self._toggle_recording()

    def _running(self) -> bool:
        session, keyboard = self.session, self.keyboard
        if session.futures or self.paused or session.over:
            return bool(session.futures)
        if session.driver == "script":
            return session.steps < len(session.script)
        pressed = bool(keyboard.held or keyboard.taps)
        return session.driver == "agent" or (pressed if keyboard.waits else not self.waiting)

    def _step(self, now: float) -> None:
        if self.session.futures:
            self.session.futures.step()
        elif self.session.over or not self.session.step(self.keyboard.action(now)):
            return
        self.stepped_at, self.stale = _paced(self.stepped_at, self.period, now), True

    def _handle(self, event: pygame.event.Event, now: float) -> None:
        self.open &= event.type != pygame.QUIT
        self.stale |= event.type not in (pygame.NOEVENT, pygame.MOUSEMOTION)
        if event.type not in (pygame.KEYDOWN, pygame.KEYUP):
            return
        key, down = pygame.key.name(event.key), event.type == pygame.KEYDOWN
        if key in self.keyboard.labels:
            self.keyboard.handle(key, down, now)
            self.waiting &= not down
        elif down:
            self._control(key, now)

    def _restart(self) -> None:
        self.keyboard.taps.clear()
        self.waiting = not self.keyboard.waits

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
                self.session.reset()
                self._restart()
            case "t":
                self.session.toggle_real()
                self._restart()
            case "f":
                self.session.toggle_futures()
                self._restart()
            case "a":
                self.session.agent_plays = not self.session.agent_plays
            case "v":
                self._toggle_recording()
            case _:
                self.waiting = False

    def _toggle_recording(self) -> None:
        if self.append is None:
            path = storage.unused_name(self.recording)
            self.recorder.callback(print, f"Wrote {path}")
            self.append, self.filmed = self.recorder.enter_context(film(path, RENDER_FPS)), 0
            self.film_size = self.screen.surface.size  # a film keeps it, whatever the window does
            self.append(self.screen.pixels(self.film_size))
        else:
            self.recorder.close()
            self.append = None

    def _banner(self) -> str:
        if self.session.over:
            return "The end. R plays again"
        if self.waiting and self.session.driver == "keyboard":
            return "Press a key to play"
        return "Paused" * self.paused

    def _footer(self) -> list[str]:
        session = self.session
        status = [session.driver, f"step {session.steps}", session.notice]
        if session.futures:
            status = [f"One state, the same actions, different z: {session.futures.steps} steps on"]
        status += ["RECORDING"] * (self.append is not None)
        keys = (f"{key.capitalize()}: {label}" for key, label in self.keyboard.labels.items())
        return ["    ".join(status), "    ".join(keys), CONTROLS]


def _paced(last: float, period: float, now: float) -> float:
    """Keep to the beat, unless it was lost."""
    return last + period if now < last + 2 * period else now
