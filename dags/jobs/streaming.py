"""Streaming: a job too large for its disk trains on a sample, and drops all other pixels."""

from collections.abc import Mapping, Sequence

import numpy as np
import shapely

from ...core.errors import InputError
from ...pipeline.survey.spread import spread_sample
from ...tiling.grid import Block, Grid
from .job import Job
from .site import Site
from .value import Value

FEWEST_BLOCKS = 64
"""The default sample has at least so many. In a large area, it has the root of all blocks."""
RANK_BLOCKS = 6
"""Nor has it fewer than so many for each of the job's ranks, which gives each enough steps."""


class Streaming(Value, frozen=True):
    """The sample of a streamed job. Its blocks keep their pixels, and the rounds work on them."""

    sample_size: int
    """The most blocks in the sample; 0 for a job without labels."""
    sample: tuple[Block, ...] = ()
    """The chosen blocks, once the labels are counted."""

    @classmethod
    def of(cls, job: Job, site: Site) -> "Streaming":
        """Return a job's streaming, with no sample chosen yet."""
        blocks = site.ground.area / (site.grid.block_size * site.grid.resolution) ** 2
        size = max(FEWEST_BLOCKS, round(blocks**0.5), RANK_BLOCKS * job.ranks)
        return cls(sample_size=(job.sample_blocks or size) if job.has_labels else 0)

    def sampled(
        self, site: Site, counts: Mapping[Block, Mapping[str, int]], classes: Sequence[str]
    ) -> "Streaming":
        """Return it with a sample that is spread over flights, town and country, and the area.

        Args:
            site: The job's ground.
            counts: For each block that may be chosen, how many labels of each class it owns.
            classes: The names of the classes to train.
        """
        if not (blocks := [block for block in counts if counts[block]]):
            raise InputError("No label lies on the imagery that may be trained on. Check the CRS.")
        for outlines in site.outlines[1:]:  # blocks that all photos show, if there are any
            shown, _ = outlines.query(_middles(blocks, site.grid), "intersects")
            blocks = [blocks[index] for index in np.unique(shown)] or blocks
        table = np.array([[counts[block].get(name, 0) for name in classes] for block in blocks])
        nearest = (site.scenes[i] for i in site.outlines[0].nearest(_middles(blocks, site.grid)))
        flights = [f"{(scene.date or '')[:4]} {scene.pixel_m:.1f}" for scene in nearest]
        return self.replace(sample=spread_sample(blocks, table, flights, self.sample_size))


def _middles(blocks: Sequence[Block], grid: Grid) -> np.ndarray:
    return shapely.points(grid.from_pixels((np.reshape(blocks, (-1, 2)) + 0.5) * grid.block_size))
