"""Where a stage works, and where its labels may be learnt from."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from threading import get_ident
from typing import Any

import shapely

from ...core.lazy import cached_property
from ...pipeline.align.shift import CommonShift
from ...tiling.grid import Block
from ...tiling.margins import with_margin
from ...tiling.schema import LabelFrame
from ...tiling.stores import VectorStore, meets, shapes
from .site import CONTEXT_M, Site
from .value import digest_of


@dataclass(frozen=True, eq=False)
class Region:
    """A part of a job's site to work on. Geometries are in the grid's CRS.

    Attributes:
        site: The job's ground.
        teaching: The ground whose labels may be learnt from and calibrated on. It is the site's
            area, unless `--train-area` or a sample of blocks narrows it.
        is_whole: Whether the site's whole area is worked on, and not just `teaching`.
        mapped: By class name, the ground that the class's labels cover, where that is only a part
            of the imagery. Elsewhere a missing label says nothing.
        only: The blocks to work on, if no others have pixels.
    """

    site: Site
    teaching: shapely.Geometry
    is_whole: bool = True
    mapped: Mapping[str, shapely.Geometry] = field(default_factory=dict)
    only: tuple[Block, ...] | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave out the list of blocks, as `Site` does."""
        return {name: value for name, value in vars(self).items() if name != "blocks"}

    @cached_property
    def key(self) -> str:
        """A digest of all of the region but its site's scenes."""
        mapped = {name: ground.wkb_hex for name, ground in self.mapped.items()}
        return digest_of(self.site.key, self.teaching.wkb_hex, self.is_whole, mapped, self.only)

    @property
    def area(self) -> shapely.Geometry:
        """The ground to work on."""
        return self.site.area if self.is_whole else self.teaching

    @cached_property
    def ground(self) -> shapely.Geometry:
        """The part of `area` that has imagery."""
        return self.site.ground if self.is_whole else self.teaching & self.site.imaged

    @cached_property
    def blocks(self) -> list[Block]:
        """The blocks with imagery in or near `area`, west to east."""
        if self.only is not None:
            return [*self.only]
        if self.is_whole or not self.site.blocks:
            return self.site.blocks
        near = self.site.grid.blocks(with_margin(self.teaching, CONTEXT_M, quad_segs=2))
        return sorted({*near} & {*self.site.blocks})

    def blocks_among(self, blocks: Iterable[Block]) -> list[Block]:
        """Return those of some blocks that are in `blocks`, west to east."""
        return sorted({*self.blocks} & {*blocks})

    def blocks_with(self, owners: Iterable[Block]) -> list[Block]:
        """Return `blocks` and, for the whole area, those that own a label beyond the imagery."""
        return sorted({*self.blocks, *owners}) if self.is_whole else self.blocks

    def whole(self) -> "Region":
        """Return the region that works on the site's whole area, and learns where this one does."""
        return self if self.is_whole else replace(self, is_whole=True, only=None)

    def within(self, blocks: Sequence[Block]) -> "Region":
        """Return the region cut down to some blocks. It learns nothing near their outer edges."""
        grid, teaching = self.site.grid, self.teaching
        if blocks:
            squares = shapely.union_all([grid.polygon(grid.box(block)) for block in blocks])
            rim_m = min(CONTEXT_M, grid.block_size * grid.resolution / 8)
            teaching = squares.buffer(-rim_m, join_style="mitre") & teaching
        return replace(self, teaching=teaching, is_whole=False, only=tuple(blocks))

    def mapped_at(self, shift: CommonShift) -> dict[str, shapely.Geometry]:
        """Return `mapped`, moved with the labels by their common shift."""
        return {name: shift.moved(ground) for name, ground in self.mapped.items()}

    def marking(self, labels: VectorStore) -> VectorStore:
        """Return a store of labels in which only those on the teaching ground have `teaches`."""
        return _MarkedLabels(labels.folder, labels.grid, labels.schema, self.teaching.wkb)

    def members(self, labels: LabelFrame) -> LabelFrame:
        """Return those of some labels from `marking` that are worked on."""
        return labels if self.is_whole else labels[labels.teaches]


@dataclass(frozen=True)
class _MarkedLabels(VectorStore):
    teaching_wkb: bytes

    def gather(self, block: Block, blocks: Iterable[Block]) -> LabelFrame:
        labels = super().gather(block, blocks)
        return labels.assign(teaches=meets(shapes(labels), _copy(self.teaching_wkb, get_ident())))


@lru_cache(32)
def _copy(wkb: bytes, _thread: int) -> shapely.Geometry:
    """Return a thread's own copy of a geometry, as a prepared one is not thread-safe."""
    return shapely.from_wkb(wkb)
