"""Label files, really read, and a map of them that is mended by hand."""

import numpy as np
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.align.offsets import OffsetField
from mapmend.pipeline.align.shift import CommonShift
from mapmend.pipeline.exports.finished import FinishedMap
from mapmend.pipeline.exports.formats import ExportOptions
from mapmend.pipeline.exports.geojson import write_parts, write_proposals
from mapmend.pipeline.exports.inputs import Inputs
from mapmend.pipeline.exports.shown import shown_features, shown_proposals
from mapmend.pipeline.mend.junctions import with_junctions
from mapmend.pipeline.mend.moving import move
from mapmend.pipeline.review import Review, record
from mapmend.pipeline.vectorise.detections import new_features
from mapmend.tiling.grid import WGS84, Block, project
from mapmend.tiling.labels.osm import is_osm
from mapmend.tiling.labels.partition import partition
from mapmend.tiling.schema import FEATURES, LABELS
from mapmend.tiling.stores import RasterStore, VectorStore, join
from mapmend.tiling.vectors import find_layers

from support import GRID

BLOCK, AREA = Block(0, -1), shapely.box(0, 0, 500, 500)
SHIFT = np.array([3.0, 4.0])
"""From the labels to the imagery. A kept label is only a tenth as far off."""


def on_imagery(geometry):
    return shapely.transform(geometry, lambda xy: xy + SHIFT)


class Mended:
    """Every label is moved by `SHIFT`, but for the `kept`. The `gone` are unseen, and accepted.

    `added` has geometries by class, and `outlines` the new ones by id, as they lie on the imagery.
    """

    def __init__(
        self,
        folder,
        paths,
        kept=(),
        gone=(),
        added=None,
        outlines=None,
        moves=True,
        id_column=None,
        classes=BASE_CLASSES,
    ):
        self.exports = folder / "exports"
        labels = VectorStore(folder / "labels", GRID, LABELS)
        partition(paths, classes, AREA, AREA, labels, id_column=id_column)
        given = labels.read(BLOCK).query("is_owner")
        offsets = OffsetField(folder, GRID, CommonShift(shift=SHIFT), classes)
        is_kept = given.id.isin(kept)
        near = (
            CommonShift(shift=SHIFT / 10)
            .applied(given[is_kept])
            .assign(dx=0.3, dy=0.4, max_offset_m=0.5)
        )
        placed = join([move(given[~is_kept], offsets), near])
        if not moves:
            placed = placed.set_geometry(join([given[~is_kept], given[is_kept]]).geometry)
        placed["status"] = np.where(placed.id.isin(gone), "unseen", "kept")
        new = [new_features(kind, np.array(shapes)) for kind, shapes in (added or {}).items()]
        measures = {"confidence": 0.9, "predicted_width_m": np.nan}
        store = VectorStore(folder / "map", GRID, FEATURES)
        store.write(BLOCK, join([placed, *new]).assign(**measures))
        features = with_junctions(store.read(BLOCK), store)
        reshapes = features[features.id.isin(outlines or ())]
        reshapes = reshapes.set_geometry(np.array([outlines[one] for one in reshapes.id], object))
        parts, scenes = folder / "parts", (RasterStore(folder, "scenes", GRID, 1), [])
        write_parts(parts, BLOCK, shown_features(features, 1, {}), *scenes, classes, mends=True)
        proposals = shown_proposals(reshapes.assign(proposal="split", chance=0.9))
        write_proposals(parts, BLOCK, proposals, *scenes)
        for row in placed[placed.status == "unseen"].itertuples():
            entry = {"class": row.kind, "status": "unseen", "id": row.id, "decision": "accepted"}
            geometry = project(row.geometry, GRID.crs, WGS84).__geo_interface__
            record(folder / "review.jsonl", entry | {"geometry": geometry})
        review = Review(folder / "review.jsonl", GRID.crs)
        self.finished = FinishedMap(
            parts, [BLOCK], classes, review, {}, has_proposals=True, takes_reshapes=True
        )
        self.inputs = Inputs(
            area=AREA,
            image=RasterStore(folder, "image", GRID, 3),
            image_blocks=[BLOCK],
            labels=labels,
            label_blocks=[BLOCK],
            label_files=paths,
            label_layers=lambda: {path: find_layers(path) for path in paths if not is_osm(path)},
            id_column=id_column,
            offsets=offsets,
            trusts_map=False,
            moves=moves,
            moved_over_m=1,
        )

    def export(self, name, **options):
        """Write a format, and return its first file."""
        return ExportOptions([name], **options).write(self.finished, self.exports, self.inputs)[0]
