"""Label files, really read, and a map of them that is mended by hand."""

from dataclasses import replace

import numpy as np
import shapely
from changed import exported, view_of, with_map

from mapmend.core.classes import BASE_CLASSES
from mapmend.pipeline.align.offsets import OffsetField
from mapmend.pipeline.align.shift import CommonShift
from mapmend.pipeline.mend.moving import move
from mapmend.pipeline.vectorise.detections import new_features
from mapmend.results.apply.applying import ApplyOptions, apply_edits
from mapmend.results.apply.geopackage import GeoPackage
from mapmend.results.apply.ledger import Ledger
from mapmend.results.apply.postgis import PostGIS
from mapmend.results.review import Review, record
from mapmend.results.table import rows
from mapmend.results.view import Labels
from mapmend.results.writers.formats import ExportOptions
from mapmend.sources.labels.osm import is_osm
from mapmend.sources.labels.partition import partition
from mapmend.sources.layers.choice import LayerChoice
from mapmend.sources.services.postgis import is_postgis
from mapmend.sources.vectors import find_layers
from mapmend.tiling.grid import WGS84, Block, project
from mapmend.tiling.schema import LABELS
from mapmend.tiling.stores import VectorStore, join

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
        partition(paths, classes, AREA, labels, layers, id_column)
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
        placed.loc[is_astray, ["dx", "dy"]] += OWN_MOVE
        if not moves:
            placed = placed.set_geometry(join([given[~is_kept], given[is_kept]]).geometry)
        placed["status"] = np.where(placed.id.isin(gone), "unseen", "kept")
        new = [new_features(kind, np.array(shapes)) for kind, shapes in (added or {}).items()]
        measures = {"confidence": 0.9, "predicted_width_m": np.nan}
        features = join([placed, *new]).assign(**measures)
        view = view_of(folder, features, classes, SHIFT, area=AREA, takes_reshapes=True)
        reshapes = features[features.id.isin(outlines or ())]
        reshapes = reshapes.set_geometry(np.array([outlines[one] for one in reshapes.id], object))
        view.map.proposals.write(BLOCK, reshapes.assign(proposal="split", chance=0.9))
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
        origin = Labels(
            store=labels,
            blocks=[BLOCK],
            files=paths,
            layers=lambda: layers,
            layer_choices=choices,
            id_column=id_column,
        )
        self.finished = exported(with_map(view, is_moved=moves), labels=origin)
        self.decide("unseen")

    def replace_view(self, **settings):
        """Give the map's view other settings."""
        self.finished = replace(self.finished, view=replace(self.finished.view, **settings))

    def decide(self, *statuses, decision="accepted", where=lambda name, geometry: True):
        """Decide the changes of some statuses, or those whose id and geometry pass a test."""
        [table], path = self.finished.written(), self.folder / "review.jsonl"
        entries = [
            dict(zip(("class", "status", "id"), row.name), decision=decision)
            | {"geometry": project(row.geometry, GRID.crs, WGS84).__geo_interface__}
            for row in rows(table)
            if row.question in statuses and where(row.id, row.geometry)
        ]
        record(path, *entries)
        self.finished = replace(self.finished, review=Review(path, GRID.crs))
        return self

    def accept_all(self):
        return self.decide("added", "reshaped", "misplaced")

    def export(self, name, **options):
        """Write a format, and return its first file."""
        return ExportOptions([name], **options).write(self.finished, self.exports)[0]

    def export_all(self, name, **options):
        """Write a format with every change that the map has, and return its first file."""
        return self.export(name, unreviewed=True, routine=True, **options)

    def apply(self, target, **options):
        """Make the edits in a GeoPackage or a database, and return what was decided."""
        ledger = Ledger(self.folder / "applied.jsonl", "labels")
        target = PostGIS(target) if is_postgis(target) else GeoPackage(target)
        return apply_edits(self.finished, target, ledger, ApplyOptions(**options))
