"""Drawing a session in a pygame window."""

from collections.abc import Sequence

import numpy as np
import pygame

from eendream.episodes import evenly_spaced
from eendream.evaluation.pictures import ACCENT, BACKGROUND, plane
from eendream.tools.viewer.session import Session

PANEL_HEIGHT, SIDE_WIDTH, MARGIN, LINE = 336, 300, 12, 22
FOOTER_LINES, NARROWEST = 3, 660
TEXT, FAINT = (235, 235, 240), (90, 96, 115)
MOST_BARS, MOST_DOTS = 32, 1000


class Screen:
    def __init__(self, session: Session) -> None:
        self.session = session
        height, width = session.recipe.picture_size
        self.zoom = min(PANEL_HEIGHT / height, 2 * PANEL_HEIGHT / width)
        size = round(width * self.zoom), round(height * self.zoom)
        count = 1 if session.real_picture() is None else 2
        lefts = [MARGIN + number * (size[0] + MARGIN) for number in range(count + 1)]
        self.panels = [pygame.Rect((left, MARGIN + LINE), size) for left in lefts[:-1]]
        self.side = pygame.Rect(lefts[-1], MARGIN + LINE, SIDE_WIDTH, PANEL_HEIGHT)
        bottom = self.side.bottom + 2 * MARGIN + FOOTER_LINES * LINE
        self.surface = pygame.display.set_mode((max(self.side.right + MARGIN, NARROWEST), bottom))
        pygame.display.set_caption("eendream")
        pygame.font.init()
        self.font = pygame.font.Font(None, 22)
        if session.known_states is not None:
            points = np.unique(plane(session.known_states.cpu().numpy()), axis=0)
            self.known = evenly_spaced(points, MOST_DOTS)

    def draw(self, progress: float, footer: Sequence[str]) -> None:
        session = self.session
        self.surface.fill(BACKGROUND)
        self._picture(self.panels[0], "dream", session.dream_picture(progress))
        if (real := session.real_picture()) is not None:
            self._picture(self.panels[1], "real", real)
        pygame.draw.rect(self.surface, FAINT, self.side, 1)
        if session.known_states is not None:
            self._path()
        elif (marks := session.model.marks(session.z)) is not None:
            self._marks(marks)
        elif len(session.z):
            self._bars()
        for number, line in enumerate(footer):
            self._text(line, MARGIN, self.side.bottom + MARGIN + number * LINE)
        pygame.display.flip()

    def pixels(self) -> np.ndarray:
        return pygame.surfarray.array3d(self.surface).swapaxes(0, 1)

    def _text(self, text: str, left: int, top: int) -> None:
        self.surface.blit(self.font.render(text, True, TEXT), (left, top))

    def _picture(self, panel: pygame.Rect, title: str, picture: np.ndarray) -> None:
        image = pygame.image.frombytes(picture.tobytes(), (picture.shape[1], len(picture)), "RGB")
        smooth = self.session.known_states is not None
        scale = pygame.transform.smoothscale if smooth else pygame.transform.scale
        self.surface.blit(scale(image, panel.size), panel)
        self._text(title, panel.left, MARGIN)

    def _path(self) -> None:
        self._text("learned state space", self.side.left, MARGIN)
        low, span = self.known.min(0), np.ptp(self.known, axis=0).clip(1e-6)
        inner = self.side.inflate(-2 * MARGIN, -2 * MARGIN)

        def placed(points: np.ndarray) -> list[list[float]]:
            shares = ((points - low) / span).clip(-0.03, 1.03)
            return (inner.bottomleft + shares * (inner.width, -inner.height)).tolist()

        for point in placed(self.known):
            self.surface.fill(FAINT, (*point, 2, 2))
        path = placed(plane(np.array(self.session.path)))
        pygame.draw.lines(self.surface, ACCENT, False, [path[0], *path], 2)
        pygame.draw.circle(self.surface, TEXT, path[-1], 5)

    def _marks(self, marks: list[tuple[str, int, int]]) -> None:
        self._text("z: marks on the prediction", self.side.left, MARGIN)
        lines = [f"{word} at {column}, {row}" for word, row, column in marks]
        for _, row, column in marks:
            centre = self.panels[0].topleft + self.zoom * np.array([column + 0.5, row + 0.5])
            pygame.draw.circle(self.surface, ACCENT, centre.tolist(), 4 * self.zoom, 1)
        for number, line in enumerate(lines or ["z = 0"]):
            self._text(line, self.side.left + MARGIN, self.side.top + MARGIN + number * LINE)

    def _bars(self) -> None:
        self._text("z, from -1 to 1", self.side.left, MARGIN)
        z = self.session.z[:MOST_BARS]
        height = self.side.height / len(z)
        for number, value in enumerate(z):
            length = float(np.clip(value, -1, 1)) * (self.side.width / 2 - MARGIN)
            top = self.side.top + (number + 0.25) * height
            bar = self.side.centerx + min(length, 0), top, max(abs(length), 1), height / 2
            pygame.draw.rect(self.surface, ACCENT, bar)
