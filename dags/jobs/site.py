"""The ground of a job: its grid, its area, and the scenes that cover it."""

from typing import Any

import shapely

from ...core.lazy import cached_property
from ...sources.areas import merge
from ...sources.imagery.scenes import Scene
from ...tiling.grid import WGS84, Block, Grid, project
from ...tiling.margins import with_margin
from .value import Value, digest_of

CONTEXT_M = 128
"""Imagery is read this far beyond an area, for the buildings on its edge."""


class Site(Value, frozen=True):
    """The ground that a job maps, and its imagery. Geometries are in the grid's CRS."""

    grid: Grid
    area_wkt: str
    photos: tuple[tuple[Scene, ...], ...]
    """The scenes of each photo, newest first. The photos are in the order of their dates."""

    def __getstate__(self) -> dict[Any, Any]:
        """Leave out the list of blocks. A country's would fill each worker, for every stage."""
        state = super().__getstate__()
        return state | {"__dict__": {k: v for k, v in state["__dict__"].items() if k != "blocks"}}

    @property
    def scenes(self) -> tuple[Scene, ...]:
        """The scenes of the first photo. A plan from the area's outline alone has none yet."""
        return self.photos[0]

    @cached_property
    def key(self) -> str:
        """A digest of the grid and the area."""
        return digest_of(self.grid.crs, self.grid.resolution, self.grid.block_size, self.area_wkt)

    @cached_property
    def photo_stamps(self) -> list[list[tuple[str, str, str]]]:
        """For each photo, the `Scene.identity` of its scenes in the area, in a fixed order."""
        return [
            sorted(scenes[index].identity for index in tree.query(self.area, "intersects"))
            for scenes, tree in zip(self.photos, self.outlines)
        ]

    @cached_property
    def outlines(self) -> list[shapely.STRtree]:
        """For each photo, a spatial index of its scenes' outlines, in their order."""
        photos = (shapely.from_wkt([one.outline for one in scenes]) for scenes in self.photos)
        return [shapely.STRtree(project(frames, WGS84, self.grid.crs)) for frames in photos]

    @cached_property
    def area(self) -> shapely.Geometry:
        """The ground to map."""
        return shapely.from_wkt(self.area_wkt)

    @cached_property
    def surroundings(self) -> shapely.Geometry:
        """The area with the margin in which imagery is read."""
        return with_margin(self.area, CONTEXT_M, quad_segs=2)

    @cached_property
    def imaged(self) -> shapely.Geometry:
        """The ground that the first photo covers, or the area until its scenes are found."""
        if not self.scenes:
            return self.area
        return on_grid(merge([scene.footprint for scene in self.scenes]), self.grid)

    @cached_property
    def ground(self) -> shapely.Geometry:
        """The part of the area that has imagery."""
        return self.area & self.imaged if self.scenes else self.area

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks with imagery in or near the area, west to east."""
        return self.grid.blocks(self.surroundings & self.imaged) if self.scenes else []


def on_grid(area: shapely.Geometry, grid: Grid) -> shapely.Geometry:
    """Return an area in degrees as valid polygons in a grid's CRS."""
    return shapely.make_valid(project(area, WGS84, grid.crs), method="structure").buffer(0)
