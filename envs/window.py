"""The window of `render_mode="human"`."""

import os
from typing import Any

import numpy as np

from eendream.errors import InputError

LONGEST_SIDE = 600


def open_display() -> None:
    """Start pygame's display, or say that nobody could see it."""
    import pygame

    message = "There is no display to open a window on. `eendream render` writes a GIF instead."
    try:
        pygame.display.init()
    except pygame.error as error:
        raise InputError(message) from error
    # Without a screen, SDL silently falls back to drivers that show nothing.
    unseen = pygame.display.get_driver() in ("dummy", "offscreen")
    if unseen and not os.environ.get("SDL_VIDEODRIVER"):
        pygame.display.quit()
        raise InputError(message)


class Window:
    """Opens on the first picture, and paces the ones that follow."""

    def __init__(self, title: str, fps: int) -> None:
        self.title, self.fps = title, fps
        self._window: Any = None

    def show(self, picture: np.ndarray) -> None:
        import pygame

        image = pygame.surfarray.make_surface(picture.swapaxes(0, 1))
        image = pygame.transform.scale_by(image, max(LONGEST_SIDE // max(picture.shape), 1))
        if self._window is None or not self._is_open():
            self._window = None  # freed any later, it would destroy a new one at the same address
            try:
                open_display()
            except InputError:
                # Gymnasium's checker opens every render mode, also on machines with no screen.
                print("No display: render_mode='human' shows nothing. Use 'rgb_array'.")
                pygame.display.init()
            self._window = pygame.Window(self.title, image.get_size())
            self._clock = pygame.time.Clock()
        pygame.event.pump()
        self._window.get_surface().blit(image, (0, 0))
        self._window.flip()
        self._clock.tick(self.fps)

    def close(self) -> None:
        if self._window is not None and self._is_open():
            self._window.destroy()
        self._window = None

    def _is_open(self) -> bool:
        """Any other pygame environment that closes takes all windows with it."""
        import pygame

        try:
            return pygame.display.get_init() and bool(self._window.get_surface())
        except pygame.error:
            return False

    def __reduce__(self) -> tuple[type, tuple[str, int]]:
        return Window, (self.title, self.fps)
