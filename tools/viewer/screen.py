"""Drawing a session in a pygame window of any size."""

import math
from collections.abc import Sequence

import numpy as np
import pygame
from pygame import Rect

from eendream.episodes import evenly_spaced
from eendream.evaluation.pictures import ACCENT, BACKGROUND
from eendream.tools.viewer.session import Session

FIRST_SIZE, FIRST_WIDE_SIZE = (720, 760), (1240, 520)  # the second for three panels
MARGIN, LINE, FOOTER_LINES = 12, 24, 3
TEXT, FAINT, CALM, ALARM = (235, 235, 240), (90, 96, 115), (90, 190, 130), (235, 90, 80)
MOST_BARS, MOST_DOTS, FULL_GAUGE = 32, 1000, 2.0


class Screen:
    def __init__(self, session: Session) -> None:
        self.session, size = session, FIRST_SIZE
        if session.known_states is not None:
            self.axes, size = session.state_axes(), FIRST_WIDE_SIZE
            known = np.unique(session.known_states.cpu().numpy(), axis=0)
            self.known = evenly_spaced(known, MOST_DOTS) @ self.axes
        pygame.display.set_mode(size, pygame.RESIZABLE)
        pygame.display.set_caption("eendream")
        pygame.font.init()
        self.font, self.large = pygame.font.Font(None, 22), pygame.font.Font(None, 36)

    @property
    def surface(self) -> pygame.Surface:
        return pygame.display.get_surface() or pygame.Surface(FIRST_SIZE)

    def draw(self, progress: float, banner: str, footer: Sequence[str]) -> None:
        """`progress` is the share of a step's time that has passed."""
        self.surface.fill(BACKGROUND)
        if futures := self.session.futures:
            for number, panel in enumerate(self.panels(len(futures.pictures))):
                title = f"future {number + 1}    score {futures.scores[number]:+.4g}"
                self._picture(
                    panel,
                    title + "    ended" * int(futures.ended[number]),
                    futures.pictures[number],
                )
        else:
            self._present(progress, banner)
        top = self.surface.height - FOOTER_LINES * LINE
        for number, line in enumerate(footer):
            self._text(line, MARGIN, top + number * LINE)
        pygame.display.flip()

    def panels(self, count: int) -> list[Rect]:
        """As large as they can be, each with a line above it and one below."""
        height, width = self.session.recipe.picture_size
        room = np.array(self.surface.size) - (MARGIN, MARGIN + FOOTER_LINES * LINE)
        frame = np.array([MARGIN, 2 * LINE])

        def zoom(columns: int) -> float:
            return min((room / (columns, math.ceil(count / columns)) - frame) / (width, height))

        columns = max(range(1, count + 1), key=zoom)
        size = np.maximum(zoom(columns) * np.array([width, height]), 1).astype(int)
        corner = (room - (size + frame) * (columns, math.ceil(count / columns))) // 2
        places = (corner + (size + frame) * divmod(x, columns)[::-1] for x in range(count))
        return [Rect(x + MARGIN, y + MARGIN + LINE, *size) for x, y in places]

    def pixels(self, size: tuple[int, int]) -> np.ndarray:
        return pygame.surfarray.array3d(pygame.transform.scale(self.surface, size)).swapaxes(0, 1)

    def _present(self, progress: float, banner: str) -> None:
        session, real = self.session, self.session.real_picture()
        plots = session.known_states is not None
        dream, *others = self.panels(1 + (real is not None) + plots)
        title = "dream" + f"    score {session.score:.4g}" * session.model.rewarding
        title += f"    lives {session.info['lives']}" if "lives" in session.info else ""
        self._picture(dream, title, session.dream_picture(progress))
        if real is not None:
            scored = session.real is not None and session.model.rewarding
            title = "real" + f"    score {session.real_score:.4g}" * scored
            self._picture(others[0], title + "    ended" * session.real_over, real)
        if plots:
            self._path(others[-1])
        self._latent(dream, session.info.get("z", np.zeros(0)))
        if "uncertainty" in session.info:
            self._gauge(dream, session.info["uncertainty"])
        if banner:
            image = self.large.render(banner, True, TEXT)
            place = image.get_rect(center=(dream.centerx, dream.top + 0.62 * dream.height))
            pygame.draw.rect(self.surface, BACKGROUND, place.inflate(24, 16), border_radius=8)
            self.surface.blit(image, place)

    def _text(self, text: str, left: float, top: float) -> None:
        self.surface.blit(self.font.render(text, True, TEXT), (left, top))

    def _picture(self, panel: Rect, title: str, picture: np.ndarray) -> None:
        image = pygame.image.frombytes(picture.tobytes(), (picture.shape[1], len(picture)), "RGB")
        smooth = self.session.known_states is not None
        scale = pygame.transform.smoothscale if smooth else pygame.transform.scale
        self.surface.blit(scale(image, panel.size), panel)
        self._text(title, panel.left, panel.top - LINE + 4)

    def _path(self, panel: Rect) -> None:
        self._text("learned state space", panel.left, panel.top - LINE + 4)
        pygame.draw.rect(self.surface, FAINT, panel, 1)
        low, span = self.known.min(0), np.ptp(self.known, axis=0).clip(1e-6)
        inner = panel.inflate(-2 * MARGIN, -2 * MARGIN)

        def placed(points: np.ndarray) -> list[list[float]]:
            shares = ((points - low) / span).clip(-0.03, 1.03)
            return (inner.bottomleft + shares * (inner.width, -inner.height)).tolist()

        for point in placed(self.known):
            self.surface.fill(FAINT, (*point, 2, 2))
        path = placed(np.array(self.session.path) @ self.axes)
        pygame.draw.lines(self.surface, ACCENT, False, [path[0], *path], 2)
        pygame.draw.circle(self.surface, TEXT, path[-1], 5)

    def _latent(self, panel: Rect, z: np.ndarray) -> None:
        """Rings on the picture where z has marks, or else bars under it."""
        if len(z) == 0:
            return
        marks, zoom = (
            self.session.model.marks(z),
            panel.height / self.session.recipe.picture_size[0],
        )
        self._text("z" if marks is None else "rings: z", panel.left, panel.bottom + 5)
        for _, row, column in marks or ():
            centre = panel.topleft + zoom * np.array([column + 0.5, row + 0.5])
            pygame.draw.circle(self.surface, ACCENT, centre.tolist(), 3 * zoom, 1)
        for number, value in enumerate(z[: MOST_BARS * (marks is None)].clip(-1, 1).tolist()):
            bar = Rect(panel.left + 16 + 6 * number, panel.bottom + LINE / 2, 4, -9 * value)
            bar.normalize()
            pygame.draw.rect(self.surface, ACCENT, bar.inflate(0, 1))

    def _gauge(self, panel: Rect, uncertainty: float) -> None:
        whole = Rect(panel.right - panel.width // 4, panel.bottom + 7, panel.width // 4, 10)
        self._text("uncertainty", whole.left - self.font.size("uncertainty  ")[0], panel.bottom + 5)
        filled = (*whole.topleft, whole.width * min(uncertainty / FULL_GAUGE, 1), whole.height)
        pygame.draw.rect(self.surface, FAINT, whole)
        pygame.draw.rect(self.surface, ALARM if uncertainty > 1 else CALM, filled)
