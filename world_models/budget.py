"""A training run's allowance of time or steps, its progress bar and its handling of Ctrl-C."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from eendream.errors import InputError, require_range
from eendream.progress import progress

MOST_MINUTES = 1_000_000
SECONDS_BETWEEN_SAVES = 30


@dataclass
class Budget:
    """Ends at `minutes` or at `steps`, whichever comes first, counted over all resumes."""

    minutes: float = MOST_MINUTES
    steps: int | None = None
    seconds_done: float = 0.0
    steps_done: int = 0
    interrupted: bool = False
    _saved_at: float = 0.0

    def __post_init__(self) -> None:
        require_range("minutes", self.minutes, 0.001, MOST_MINUTES)
        if self.steps is not None:
            require_range("steps", self.steps, 1, 10**12)
        elif self.minutes == MOST_MINUTES:
            raise InputError("A budget needs minutes or steps.")

    @property
    def fraction(self) -> float:
        """Drives schedules. It follows steps where they are given, so that such runs repeat."""
        if self.steps is not None:
            return min(self.steps_done / self.steps, 1.0)
        return min(self.seconds_done / (60 * self.minutes), 1.0)

    @property
    def spent(self) -> bool:
        return self.fraction >= 1 or self.seconds_done >= 60 * self.minutes

    @property
    def running(self) -> bool:
        return not (self.spent or self.interrupted)

    def advance(self, steps: int = 1) -> None:
        self.steps_done += steps
        self.seconds_done = time.monotonic() - self._start
        self._bar.update(100 * self.fraction - self._bar.n)

    def save_due(self) -> bool:
        """True now and then, and when the run ends."""
        due = not self.running or self.seconds_done > self._saved_at + SECONDS_BETWEEN_SAVES
        self._saved_at = self.seconds_done if due else self._saved_at
        return due

    def used(self) -> dict[str, int]:
        return {"steps": self.steps_done, "seconds": round(self.seconds_done)}

    def show(self, **figures: float) -> None:
        self._bar.set_postfix({"steps": str(self.steps_done), **figures}, refresh=False)

    @contextmanager
    def spending(self, title: str, shown: bool = True) -> Iterator[None]:
        """Show progress. Ctrl-C lets the body finish its step and save, and is raised after it."""
        self._start = time.monotonic() - self.seconds_done
        self._saved_at, self.interrupted = self.seconds_done, False
        self._bar = progress(
            desc=title,
            disable=not shown,
            total=100,
            initial=100 * self.fraction,
            mininterval=2,
            miniters=0,
            smoothing=0,
            bar_format="{l_bar}{bar}| {elapsed}, ETA {remaining}{postfix}",
        )
        with self._bar, self._deferring_ctrl_c():
            yield
        if self.interrupted:
            raise KeyboardInterrupt

    @contextmanager
    def _deferring_ctrl_c(self) -> Iterator[None]:
        if threading.current_thread() is not threading.main_thread():
            yield  # only the main thread receives signals
            return
        previous = signal.signal(signal.SIGINT, lambda *_: setattr(self, "interrupted", True))
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)
