"""A ray tracer for the crane's scene. The figures are those of the Waffles toolkit (CC0)."""

from dataclasses import dataclass, replace

import numpy as np

CAMERA = np.array([0.0, 0.7, 3.5])
FIELD_OF_VIEW = 1.0  # radians, from top to bottom
BOOM_LENGTH, BOOM_PITCH = 3.0, 1.0
# Not of unit length: in the original pictures, a longer direction gives a brighter light.
LIGHT_DIRECTIONS = np.array([(-1.0, 2.0, 1.0), (1.0, 0.0, 0.3), (0.0, 0.0, 1.0)])
LIGHT_COLOURS = np.array([(0.1, 0.2, 0.3), (0.1, 0.15, 0.05), (0.15, 0.05, 0.1)])
# These two are fitted to the original pictures, which also fit best with no diffuse light.
AMBIENT = 0.05
CENTRE_SHIFT = 1 / 96  # of the picture's height, to the right and up
FARTHEST = 5.0  # from the camera to anything in view
REFLECTIONS = 2
RAYS_DOWN = 6 * 48  # larger pictures need fewer rays a pixel
EPSILON = 1e-6  # a ray must not hit the surface that it leaves

Colour = tuple[float, float, float]


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", one, other)


@dataclass(frozen=True)
class Solid:
    """The points at `radius` from a centre (a ball), or from a segment (an open cylinder)."""

    start: np.ndarray
    end: np.ndarray | None
    radius: float
    reflective: Colour

    def across(self, vectors: np.ndarray) -> np.ndarray:
        """The vectors without their part along the cylinder's axis."""
        if self.end is None:
            return vectors
        axis = self.end - self.start
        return vectors - (vectors @ axis / (axis @ axis))[..., None] * axis

    def distances(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """How far each ray goes to the surface; infinite for a miss."""
        offset, heading = self.across(origins - self.start), self.across(directions)
        a, b = _dot(heading, heading), _dot(offset, heading)
        with np.errstate(invalid="ignore", divide="ignore"):
            root = np.sqrt(b * b - a * (_dot(offset, offset) - self.radius**2))
            both = np.stack([-b - root, -b + root]) / a
        valid = both > EPSILON
        if self.end is not None:
            axis = self.end - self.start
            along = (origins - self.start) @ axis + both * (directions @ axis)
            valid &= (along >= 0) & (along <= axis @ axis)
        return np.where(valid, both, np.inf).min(0)


def scene(yaw: float, ball_height: float) -> list[Solid]:
    reach = np.cos(BOOM_PITCH)
    tip = BOOM_LENGTH * np.array([reach * np.sin(yaw), np.sin(BOOM_PITCH), reach * np.cos(yaw)])
    ball = np.array([tip[0], ball_height, tip[2]])
    return [
        Solid(-tip, tip, 0.18, (0.45, 0.35, 0.15)),
        Solid(tip, ball, 0.03, (0.0, 0.0, 0.0)),
        Solid(ball, None, 0.3, (0.2, 0.2, 0.4)),
    ]


def trace(solids: list[Solid], height: int, width: int) -> np.ndarray:
    """An anti-aliased picture, uint8 (height, width, 3)."""
    pixel = 2 * np.tan(FIELD_OF_VIEW / 2) / height  # its size at distance 1
    shift = CENTRE_SHIFT * height
    xs, ys = np.arange(width) + 0.5 - width / 2, height / 2 - 0.5 - np.arange(height)
    plane = np.broadcast_arrays(pixel * (xs - shift), pixel * (ys[:, None] - shift), -1)
    centres = np.stack(plane, axis=-1)
    # Most pixels are background. Only those whose centre hits a fattened solid get many rays.
    fattened = (replace(solid, radius=solid.radius + FARTHEST * pixel) for solid in solids)
    near = np.any([np.isfinite(solid.distances(CAMERA, centres)) for solid in fattened], axis=0)
    rays = max(RAYS_DOWN // height, 1)
    steps = pixel * ((np.arange(rays) + 0.5) / rays - 0.5)
    directions = centres[near][:, None] + [(x, y, 0) for x in steps for y in steps]
    colours = _colours(solids, CAMERA, directions.reshape(-1, 3), REFLECTIONS)
    picture = np.ones((height, width, 3))
    picture[near] = colours.reshape(directions.shape).mean(1)
    return (255 * picture).round().astype(np.uint8)


def _colours(
    solids: list[Solid], origins: np.ndarray, directions: np.ndarray, reflections: int
) -> np.ndarray:
    distances = np.stack([solid.distances(origins, directions) for solid in solids])
    nearest = distances.min(0)
    colours = np.ones_like(directions)  # the background is white
    for solid, distance in zip(solids, distances, strict=True):
        hits = np.flatnonzero((distance == nearest) & np.isfinite(distance))
        rays = directions[hits]
        points = np.broadcast_to(origins, directions.shape)[hits] + distance[hits, None] * rays
        normals = solid.across(points - solid.start) / solid.radius
        mirrored = rays - 2 * _dot(rays, normals)[:, None] * normals
        mirrored /= np.linalg.norm(mirrored, axis=1, keepdims=True)
        shade = np.full_like(points, AMBIENT)
        for towards, light in zip(LIGHT_DIRECTIONS, LIGHT_COLOURS, strict=True):
            lit = np.all([np.isinf(other.distances(points, towards)) for other in solids], axis=0)
            shade += np.outer(lit * (mirrored @ towards).clip(0), light)
        if any(solid.reflective):
            seen = _colours(solids, points, mirrored, reflections - 1) if reflections else 1
            shade += np.multiply(solid.reflective, seen)
        colours[hits] = shade.clip(0, 1)
    return colours
