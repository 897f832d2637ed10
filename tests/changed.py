"""One block's mended map, written by hand, with a change of every kind."""

import numpy as np
import shapely

from mapmend.core.classes import BASE_CLASSES
from mapmend.core.folder import RunFolder
from mapmend.results.review import Review
from mapmend.results.view import View
from mapmend.results.writers.finished import FinishedMap
from mapmend.results.writers.geojson import write_parts, write_proposals
from mapmend.results.writers.shown import shown_features, shown_proposals
from mapmend.tiling.grid import Block
from mapmend.tiling.schema import FEATURES, LABELS
from mapmend.tiling.stores import RasterStore, VectorStore, join

from support import GRID, features

BLOCK = Block(0, -1)


def house(place, width=10):
    return shapely.box(200 + 30 * place, 200, 200 + 30 * place + width, 210)


def row(name, shape, **columns):
    frame = features([shape]) if shape.area else features(roads=[shape])
    return frame.assign(id=name, confidence=0.9, predicted_width_m=np.nan).assign(**columns)


def label(name, shape, dx=0.0, **columns):
    return row(name, shape, dx=dx, dy=0.0, **{"status": "kept", "tags": '{"a": 1}'} | columns)


def changed_view(folder):
    """Return the view of that map. `way/1` is 10 m wide, and 20 m as it is proposed."""
    labels = [
        label("way/1", house(0), dx=2.0),
        label("pair", house(1, 24)),
        label("suspect", house(2), dx=3.0),
        label("shaded", house(3), dx=7.0, reason="shadow"),
        label("astray", house(4), dx=6.0, is_misplaced=True, chance=0.7),
        label("gone", house(5), status="unseen", chance=0.8),
    ]
    halves = shapely.MultiPolygon([house(1), shapely.box(244, 200, 254, 210)])
    proposals = [
        label("way/1", house(0, 20), dx=2.0, proposal="extended", chance=0.65),
        label("pair", halves, proposal="split", chance=0.85),
        label("suspect", house(2, 5), proposal="reduced", chance=0.25),
        row("shed", house(7), proposal="candidate", chance=0.3),
        row("lane", shapely.LineString([(200, 180), (260, 180)]), proposal="candidate", chance=0.1),
    ]
    mended, proposed = (VectorStore(folder / name, GRID, FEATURES) for name in ("map", "proposals"))
    mended.write(BLOCK, join([*labels, row("new", house(6), chance=0.6)]))
    proposed.write(BLOCK, join(proposals))
    (mended.folder / f"{BLOCK.name}.json").write_text("{}")
    return View(
        folder=RunFolder(folder),
        area=GRID.polygon(GRID.box(BLOCK)),
        blocks=[BLOCK],
        scenes=[],
        image=RasterStore(folder, "image", GRID, 3),
        scene_numbers=RasterStore(folder, "scenes", GRID, 1),
        probabilities=RasterStore(folder, "probabilities", GRID, 3),
        labels=VectorStore(folder / "labels", GRID, LABELS),
        maps=[mended],
        classes=tuple(BASE_CLASSES),
        mends=True,
        keeps_pixels=True,
        moves=True,
        moved_over_m=1,
        odds=(("building", (5, 0, 0, 0)),),
        imagery_credit="",
        labels_credit="",
        proposals=[proposed],
    )


def exported(view, **settings):
    """Return a view's map as exported, with its review as it is now."""
    parts, scenes = view.folder.root / "parts", (view.scene_numbers, view.scenes)
    shown = shown_features(view.maps[0].read(BLOCK), view.moved_over_m, dict(view.odds))
    write_parts(parts, BLOCK, shown, *scenes, view.classes, mends=True)
    write_proposals(parts, BLOCK, shown_proposals(view.proposals[0].read(BLOCK)), *scenes)
    review, settings = Review(view.folder.review, GRID.crs), {"has_proposals": True} | settings
    return FinishedMap(parts, view.blocks, view.classes, review, {}, **settings)
