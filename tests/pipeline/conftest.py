import numpy as np
import pytest
import shapely

from mapmend.core.classes import BUILDING, ROAD
from mapmend.models.bundle import Bundle
from mapmend.pipeline.align.offsets import (
    OffsetField,
    correlation_store,
    correlation_volume,
    smooth,
)
from mapmend.pipeline.align.shift import CommonShift
from mapmend.pipeline.changes.calibration import calibrate_class
from mapmend.pipeline.changes.examples import draw_lots, polygon_examples, survey_footprints
from mapmend.pipeline.changes.inputs import Evidence
from mapmend.pipeline.mend.block import Policy, mend
from mapmend.pipeline.mend.junctions import with_junctions
from mapmend.pipeline.mend.moving import move
from mapmend.pipeline.vectorise.centrelines import trace_centrelines
from mapmend.pipeline.vectorise.detections import vectorise
from mapmend.pipeline.vectorise.footprints import trace_footprints
from mapmend.tiling.schema import FEATURES
from mapmend.tiling.stores import VectorStore, join, meets, shapes

from support import GRID, SCENE, pixels

BUNDLE = Bundle(encoder="", widths=(), bands=3, resolution=1, classes=(BUILDING.name, ROAD.name))
AREA = shapely.box(0, 0, 1024, 1024)


class World:
    """One round of mending over SCENE, with `predicted` in place of a model's probabilities.

    `features` is the mended map, `labels` its labels in their first order, `added` its additions.
    With `calibrated`, the buildings' own examples decide, else a `calibration` or the fixed rules.
    `date` is the photo's, and `inputs` are each block's labels and evidence.
    """

    def __init__(
        self,
        folder,
        labels,
        predicted,
        grid=GRID,
        train_area=AREA,
        photo=None,
        bundle=BUNDLE,
        calibrated=False,
        calibration=None,
        date=None,
        planted=(),
        **policy,
    ):
        blocks = [block for block, _ in SCENE.squares(grid.block_size)]
        labels = labels.assign(teaches=meets(shapes(labels), train_area))
        photo = np.full((3, *SCENE.shape), 120, np.uint8) if photo is None else photo
        self.image = pixels(folder, "image", photo, grid)
        self.probabilities = pixels(folder, "probabilities", predicted, grid)
        rasters = self.image, self.probabilities
        folder, classes = self.image.folder, bundle.feature_classes
        volumes = correlation_store(folder, grid, classes)
        self.offsets = OffsetField(folder, grid, CommonShift(), classes)
        detections = VectorStore(folder / "detections", grid, FEATURES)
        mended = VectorStore(folder / "mended", grid, FEATURES)
        for block in blocks:
            detections.write(block, vectorise(*rasters, block, bundle, AREA))
            volume = correlation_volume(labels, *rasters, block, bundle, train_area, AREA)
            volumes.write(block, volume)
        for block in blocks:
            self.offsets.nodes.write(block, smooth(volumes, block, train_area, classes))
        scenes = {}, pixels(folder, "scenes", np.ones((1, *SCENE.shape)), grid), [date]
        scenes += ({BUILDING.name: planted},)
        self.inputs = inputs = {
            block: (
                labels.assign(is_owner=(grid.owners(shapes(labels)) == block).all(1)),
                Evidence(*rasters, detections.around(block, 250), self.offsets, bundle, *scenes),
            )
            for block in blocks
        }
        examples, surveys, proposals = [], [], []
        for owned, evidence in inputs.values() if calibrated else ():
            moved = move(owned[owned.kind == BUILDING.name], self.offsets)
            chosen = moved.is_owner.to_numpy() & (draw_lots(moved.id) < 0.4)
            examples += polygon_examples(BUILDING, moved, chosen, 1, evidence)
            surveys.append(survey_footprints(BUILDING, moved, 1, evidence))
        self.calibration = calibration or calibrate_class(examples, surveys)
        for block, (owned, evidence) in inputs.items():
            calibrations = {BUILDING.name: self.calibration}
            result = mend(owned, block, evidence, calibrations, Policy(**policy))
            mended.write(block, result.features)
            proposals.append(result.proposals)
        self.proposals = join(proposals)
        parts = [mended.read(block) for block in blocks]
        self.features = join([with_junctions(part[part.is_owner], mended) for part in parts])
        self.labels = self.features.set_index("id").loc[labels.id]
        self.added = self.features[self.features.status == "added"]


@pytest.fixture
def bundle():
    return BUNDLE


@pytest.fixture(scope="session")
def make_world():
    return World


@pytest.fixture
def trace():
    """A function that returns the footprints and the centre lines in probabilities over SCENE."""

    def trace(folder, array, grid=GRID):
        store = pixels(folder, "probabilities", array, grid)
        blocks = [block for block, _ in SCENE.squares(grid.block_size)]
        return (
            np.concatenate([trace_footprints(store, block, BUNDLE, BUILDING) for block in blocks]),
            np.concatenate([trace_centrelines(store, block, BUNDLE, ROAD) for block in blocks]),
        )

    return trace
