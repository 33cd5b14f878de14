"""Places as points on a sphere, where the straight line between two grows with their distance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from app.engine.arrays import Data, Matrix, Vector

RADIUS = 6371.0088  # The Earth's mean, in kilometres.


@dataclass(frozen=True)
class Location:
    """Where a latitude and its longitude stand among the features, and in the prepared space."""

    latitude: int
    longitude: int
    axes: list[int]  # the prepared columns of the height above the equator, and of x and y

    def place(self, latitude: Any, longitude: Any, rows: Matrix) -> None:
        """Write places into prepared rows. Half a location is no place, and becomes a gap."""
        north, east = np.radians(latitude), np.radians(longitude)
        across = RADIUS * np.cos(north)
        rows[:, self.axes[0]] = np.where(np.isnan(east), np.nan, RADIUS * np.sin(north))
        rows[:, self.axes[1]], rows[:, self.axes[2]] = across * np.cos(east), across * np.sin(east)

    def degrees(self, rows: Data) -> tuple[Vector, Vector]:
        """Give the latitude and longitude above each point, which may lie within the globe."""
        height, x, y = rows[:, self.axes].T
        return np.degrees(np.arctan2(height, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


def around(longitude: Any, meridian: Any) -> Any:
    """Add whole turns to longitudes, so that each lies within half a turn of `meridian`."""
    return longitude - 360 * np.rint((longitude - meridian) / 360)


def middle_meridian(longitudes: Vector) -> float:
    """Find the meridian opposite the widest stretch that holds none of these."""
    ordered = np.sort(longitudes % 360)
    stretches = np.diff(ordered, append=ordered[0] + 360)
    widest = stretches.argmax()
    return float(around(ordered[widest] + stretches[widest] / 2 + 180, 0))
