"""Finding how far the labels lie from what the model sees: by cell, and then as a smooth field."""

from ...core.records import Record
from ...pipeline.align.offsets import (
    SUPPORT_M,
    OffsetField,
    correlation_store,
    correlation_volume,
    smooth,
)
from ...pipeline.align.shift import REACH_M
from ...pipeline.changes.inputs import Evidence
from ...tiling.grid import Block
from ...tiling.margins import with_margin
from ..executor.stage import Stage
from ..planning.scope import Scope
from .assess import Assess
from .vectorise import Vectorise


class Correlate(Stage[Record]):
    """Scores every small move of the labels against the probabilities, in each cell.

    Args:
        scope: The round.
        assess: Gives the labels, their common shift, and the classes that the model has learned.
        vectorise: The round's detections, and through them its probabilities.
    """

    name, version, record_type = "votes", 2, Record

    def __init__(self, scope: Scope, assess: Assess, vectorise: Vectorise) -> None:
        self.labels, self.shift = assess.labels, assess.shift
        inputs = vectorise.key, self.labels.key, self.shift.key, *scope.plan.ground_settings
        if sample := scope.plan.sample:  # it calibrates, even if it trains nothing
            inputs += sample.blocks
        super().__init__(scope, "match", *inputs, follows=[assess.key] if assess.blocks else [])
        self.assess, self.vectorise, self.predict = assess, vectorise, vectorise.predict
        self.store = correlation_store(
            self.folder, self.plan.grid, self.plan.bundle.feature_classes
        )

    def task(self, block: Block) -> Record:
        """Write a block's correlation volume."""
        plan, predict = self.plan, self.predict
        labels = self.labels.store.around(block, plan.grid.pixels(REACH_M))
        labels = self.shift.applied(labels[labels.in_train_area | self.scope.is_whole_area])
        image, bundle, mapped = (
            predict.imagery.store,
            self.assess.bundle,
            plan.mapped_at(self.shift),
        )
        volume = correlation_volume(
            labels, image, predict.store, block, bundle, plan.train_area, plan.area, mapped
        )
        self.store.write(block, volume)
        return Record()


class Align(Stage[Record]):
    """Smooths the correlation volumes into one offset field."""

    name, version, record_type = "lattice", 2, Record

    def __init__(self, scope: Scope, correlate: Correlate) -> None:
        super().__init__(scope, "align", correlate.key)
        self.assess, self.vectorise = correlate.assess, correlate.vectorise
        self.volumes, self.classes = correlate.store, self.plan.bundle.feature_classes
        grid, ground = self.plan.grid, self.plan.ground
        self.offsets = OffsetField(self.folder, grid, correlate.shift, self.classes, ground)

    @property
    def blocks(self) -> list[Block]:
        """Those that the smoothing reaches, as roads run on beyond the imagery."""
        if not self.plan.scenes:
            return []
        plan = self.plan
        ground = plan.ground if self.scope.is_whole_area else plan.train_ground
        style = {"cap_style": "square", "join_style": "mitre"}
        return plan.grid.blocks(with_margin(ground, SUPPORT_M, plan.exact_margins, **style))

    def task(self, block: Block) -> Record:
        """Write a block's nodes of the offset field."""
        nodes = smooth(self.volumes, block, self.plan.train_area, self.classes)
        self.offsets.nodes.write(block, nodes)
        return Record()

    def evidence(self, block: Block, halo_m: float, vectorise: Vectorise) -> Evidence:
        """Return all that the round knows of a block, with a photo's detections so far around."""
        predict = vectorise.predict
        detections = vectorise.store.around(block, self.plan.grid.pixels(halo_m))
        image, colour = predict.imagery.store, predict.imagery.scenes[0].false_colour
        bundle = self.assess.bundle.model_copy(update={"false_colour": colour})
        mapped = self.plan.mapped_at(self.offsets.shift)
        scenes = predict.imagery.scene_numbers, [scene.date for scene in predict.imagery.scenes]
        return Evidence(image, predict.store, detections, self.offsets, bundle, mapped, *scenes)
