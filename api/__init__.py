"""Mending from a notebook or a script: GeoDataFrames in, and GeoDataFrames out."""

from .calls import mend, open_run
from .mended import MendedMap

__all__ = ["MendedMap", "mend", "open_run"]
