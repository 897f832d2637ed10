"""One block's mended map, written by hand, with a change of every kind."""

import json
from dataclasses import replace

import numpy as np
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.folder import RunFolder
from mapmend.pipeline.align.offsets import OffsetField
from mapmend.pipeline.align.shift import CommonShift
from mapmend.pipeline.mend.moving import moved_by
from mapmend.results.finished import FinishedMap, export_block
from mapmend.results.review import Review
from mapmend.results.stored import StoredMap
from mapmend.results.view import Labels, Photo, View
from mapmend.results.writers.formats import ExportOptions
from mapmend.tiling.grid import Block
from mapmend.tiling.schema import FEATURES, LABELS
from mapmend.tiling.stores import RasterStore, VectorStore, join, shapes

from support import GRID, features

BLOCK = Block(0, -1)


def house(place, width=10):
    return shapely.box(200 + 30 * place, 200, 200 + 30 * place + width, 210)


def row(name, shape, **columns):
    frame = features([shape]) if shape.area else features(roads=[shape])
    return frame.assign(id=name, confidence=0.9, predicted_width_m=np.nan).assign(**columns)


def label(name, shape, dx=0.0, **columns):
    return row(name, shape, dx=dx, dy=0.0, **{"status": "kept", "tags": '{"a": 1}'} | columns)


def view_of(folder, mended, classes=BASE_CLASSES, shift=(0, 0), **settings):
    """Return the view of a run of one finished block, with these features and no proposals."""
    stored = StoredMap(
        features=VectorStore(folder / "map", GRID, FEATURES),
        proposals=VectorStore(folder / "proposals", GRID, FEATURES),
        labels=VectorStore(folder / "labels", GRID, LABELS),
        offsets=OffsetField(folder, GRID, CommonShift(shift=shift), classes),
        is_moved=True,
        moved_over_m=1,
        odds={},
    )
    stored.features.write(BLOCK, mended)
    stored.features.folder.mkdir(parents=True, exist_ok=True)
    (stored.features.folder / f"{BLOCK.name}.json").write_text("{}")
    photo = Photo(RasterStore(folder, "image", GRID, 3), RasterStore(folder, "scenes", GRID, 1), [])
    view = View(
        folder=RunFolder(folder),
        area=GRID.polygon(GRID.box(BLOCK)),
        ground=GRID.polygon(GRID.box(BLOCK)),
        blocks=[BLOCK],
        classes=tuple(classes),
        photos=[photo],
        probabilities=RasterStore(folder, "probabilities", GRID, 3),
        labels=Labels(store=stored.labels, blocks=[BLOCK]),
        maps=[stored],
        tables=folder / "tables",
        mends=True,
    )
    return replace(view, **settings)


def with_map(view, **settings):
    """Return a view whose `StoredMap` has other settings."""
    return replace(view, maps=[replace(view.map, **settings)])


def changed_view(folder, shift=(2, 0)):
    """Return the view of that map. `way/1` is 10 m wide, and 20 m as it is proposed.

    `shift` is the routine move that the label `astray` would have.
    """
    labels = [
        label("way/1", house(0), dx=2.0),
        label("pair", house(1, 24)),
        label("plain", house(2), dx=3.0),
        label("shaded", house(3), dx=7.0, reason="shadow"),
        label("astray", house(4), dx=6.0, is_misplaced=True, chance=0.7),
        label("gone", house(5), status="unseen", chance=0.8),
    ]
    halves = shapely.MultiPolygon([house(1), shapely.box(244, 200, 254, 210)])
    proposals = [
        label("way/1", house(0, 20), dx=2.0, proposal="extended", chance=0.65),
        label("pair", halves, proposal="split", chance=0.85),
        row("shed", house(7), proposal="candidate", chance=0.3),
        row("lane", shapely.LineString([(200, 180), (260, 180)]), proposal="candidate", chance=0.1),
    ]
    view = view_of(folder, join([*labels, row("new", house(6), chance=0.6)]), shift=shift)
    view.map.proposals.write(BLOCK, join(proposals))
    given = join(labels)
    steps = -given[["dx", "dy"]].to_numpy()
    view.labels.store.write(BLOCK, given.set_geometry(moved_by(shapes(given), steps)))
    return with_map(view, odds={"building": (5, 0, 0, 0)})


def exported(view, **settings):
    """Return a view's map as exported, with these settings and its review as it is now."""
    view = replace(view, **settings)
    export_block(view.map, view.photo, BLOCK, view.tables)
    return FinishedMap(view, Review(view.folder.review, GRID.crs))


def written(finished, **options):
    """Return by layer and id the features in the GeoJSON files of an export."""
    layers = {}
    for path in ExportOptions(["geojson"], **options).write(finished, finished.view.folder.exports):
        members = json.loads(path.read_text())["features"]
        layers[path.stem] = {feature["properties"]["id"]: feature for feature in members}
    return layers
