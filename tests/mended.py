"""Label files, really read, and a map of them that is mended by hand."""

from dataclasses import replace

import numpy as np
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.align.offsets import OffsetField
from mapmend.pipeline.align.shift import CommonShift
from mapmend.pipeline.mend.junctions import with_junctions
from mapmend.pipeline.mend.moving import move
from mapmend.pipeline.vectorise.detections import new_features
from mapmend.results.apply.applying import ApplyOptions, apply_edits
from mapmend.results.apply.geopackage import GeoPackage
from mapmend.results.apply.ledger import Ledger
from mapmend.results.review import Review, record
from mapmend.results.writers.finished import CHANGES, RESHAPES, FinishedMap
from mapmend.results.writers.formats import ExportOptions
from mapmend.results.writers.geojson import write_parts, write_proposals
from mapmend.results.writers.inputs import Inputs
from mapmend.results.writers.shown import shown_features, shown_proposals
from mapmend.sources.labels.osm import is_osm
from mapmend.sources.labels.partition import partition
from mapmend.sources.layers.choice import LayerChoice
from mapmend.sources.vectors import find_layers
from mapmend.tiling.grid import WGS84, Block, project
from mapmend.tiling.schema import FEATURES, LABELS
from mapmend.tiling.stores import RasterStore, VectorStore, join

from support import GRID

BLOCK, AREA = Block(0, -1), shapely.box(0, 0, 500, 500)
SHIFT = np.array([3.0, 4.0])
"""From the labels to the imagery. A kept label is only a tenth as far off."""
OWN_MOVE = np.array([0.0, 6.0])


def on_imagery(geometry):
    return shapely.transform(geometry, lambda xy: xy + SHIFT)


class Mended:
    """Every label is moved by `SHIFT`, but for the `kept`. The `gone` are unseen, and accepted.

    `added` has geometries by class, and `outlines` the new ones by id, as they lie on the imagery.
    The `misplaced` have a move of their own too, by `OWN_MOVE`. No other change is decided yet.
    """

    def __init__(
        self,
        folder,
        paths,
        kept=(),
        gone=(),
        misplaced=(),
        added=None,
        outlines=None,
        moves=True,
        id_column=None,
        classes=BASE_CLASSES,
        has_outlines=False,
    ):
        self.folder, self.exports = folder, folder / "exports"
        labels = VectorStore(folder / "labels", GRID, LABELS)
        layers = {
            path: [replace(one, has_outlines=has_outlines) for one in find_layers(path)]
            for path in paths
            if not is_osm(path)
        }
        partition(paths, classes, AREA, AREA, labels, layers, id_column)
        given = labels.read(BLOCK).query("is_owner")
        offsets = OffsetField(folder, GRID, CommonShift(shift=SHIFT), classes)
        is_kept = given.id.isin(kept)
        near = (
            CommonShift(shift=SHIFT / 10)
            .applied(given[is_kept])
            .assign(dx=0.3, dy=0.4, max_offset_m=0.5)
        )
        placed = join([move(given[~is_kept], offsets), near])
        placed["is_misplaced"] = is_astray = placed.id.isin(misplaced)
        placed.loc[is_astray, "geometry"] = placed[is_astray].translate(*OWN_MOVE)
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
        review = Review(folder / "review.jsonl", GRID.crs)
        self.finished = FinishedMap(
            parts, [BLOCK], classes, review, {}, has_proposals=True, takes_reshapes=True
        )
        self.decide("unseen")
        choices = [
            LayerChoice(
                path=str(path),
                name=one.name,
                in_database=one.in_database,
                has_outlines=has_outlines,
            )
            for path in layers
            for one in layers[path]
        ]
        self.inputs = Inputs(
            area=AREA,
            image=RasterStore(folder, "image", GRID, 3),
            image_blocks=[BLOCK],
            labels=labels,
            label_blocks=[BLOCK],
            label_files=paths,
            label_layers=lambda: layers,
            layer_choices=choices,
            id_column=id_column,
            offsets=offsets,
            trusts_map=False,
            moves=moves,
            moved_over_m=1,
        )

    def decide(self, *statuses, decision="accepted", where=lambda name, geometry: True):
        """Decide the changes of some statuses, or those whose id and geometry pass a test."""
        shapes = {
            (layer, feature["properties"]["class"], feature["properties"]["id"]): feature[
                "geometry"
            ]
            for layer in (CHANGES, RESHAPES)
            for feature in self.finished.written(layer)
        }
        for (kind, status, name), _ in self.finished.decisions():
            shape = shapes[RESHAPES if status == "reshaped" else CHANGES, kind, name]
            on_grid = project(shapely.geometry.shape(shape), WGS84, GRID.crs)
            if status in statuses and where(name, on_grid):
                entry = {"class": kind, "status": status, "id": name, "geometry": shape}
                record(self.folder / "review.jsonl", entry | {"decision": decision})
        self.finished = replace(
            self.finished, review=Review(self.folder / "review.jsonl", GRID.crs)
        )
        return self

    def accept_all(self):
        return self.decide("added", "reshaped", "misplaced")

    def export(self, name, **options):
        """Write a format, and return its first file."""
        return ExportOptions([name], **options).write(self.finished, self.exports, self.inputs)[0]

    def export_all(self, name, **options):
        """Write a format with every change that the map has, and return its first file."""
        return self.export(name, unreviewed=True, routine=True, **options)

    def apply(self, target, **options):
        """Make the edits in a GeoPackage, and return what was decided."""
        ledger = Ledger(self.folder / "applied.jsonl", "labels")
        return apply_edits(
            self.finished, self.inputs, GeoPackage(target), ledger, ApplyOptions(**options)
        )
