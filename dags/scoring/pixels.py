"""A run's model scored by pixel, as papers on segmentation score theirs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.folder import RunFolder
from ...models.bundle import Bundle
from ...models.inference.engines import load_engine
from ...models.inference.windows import MARGIN
from ...tiling.grid import WGS84, project
from ...tiling.rasterise import burn
from ...tiling.schema import LabelFrame
from ...tiling.stores import meets, shapes
from ..migration.folders import readable
from ..workflow import Result, Run


def scored_run(out: str | Path) -> Run:
    """Return the run in a folder, if it has a model and one photo to score it on."""
    folder = RunFolder(out)
    if not folder.model.is_dir():
        raise InputError(f"`--pixels` scores a model, and {out} has none. Name a run's folder.")
    if len((run := Run.open(readable(out))).plan.photos) > 1:
        raise InputError(f"`--pixels` scores one photo, and {out} has two. Run `predict` on one.")
    return run


def pixel_iou(run: Run, truth: LabelFrame, area: shapely.Geometry) -> dict[str, float]:
    """Return, by layer, the IoU of a model's mask and the truth over all pixels with imagery.

    The mask is predicted anew from the scenes, as a run may have dropped its pixels.

    Args:
        run: A finished one.
        truth: In degrees. Each class of polygons that both it and the model have is scored.
        area: In degrees, to score only inside it.
    """
    bundle = Bundle.read(run.folder.model)
    plan, grid = run.plan, run.plan.site.grid
    predict = Result(run, run.current_round()).mapping.detections.probabilities
    (tiled := predict.photo.tiled).check()
    photo = replace(tiled.source, has_gaps=False)
    engine = load_engine(run.folder.model, "auto", plan.job.precision)
    ground = plan.site.area & project(area, WGS84, grid.crs)
    truth = truth[truth.visible]
    polygons = {
        one: shapely.make_valid(project(shapes(members), WGS84, grid.crs), method="structure")
        for one in bundle.trained_classes
        if one.is_polygon and len(members := truth[truth.kind == one.name])
    }
    if not polygons:
        raise InputError("`--pixels` scores polygons, and the truth has none that the model maps.")
    overlaps = {feature_class: np.zeros(2) for feature_class in polygons}
    for box in map(grid.box, grid.blocks(ground)):
        image = photo.read(box.pad(MARGIN))
        counted = burn([ground], grid, box) & (image[0, MARGIN:-MARGIN, MARGIN:-MARGIN] > 0)
        probabilities = predict.infer(engine, image, box)
        for feature_class, true in polygons.items():
            plane = probabilities[bundle.planes(feature_class)[0]]
            predicted = plane[counted] > 255 * bundle.threshold(feature_class)
            labelled = burn(true[meets(true, grid.polygon(box))], grid, box)[counted]
            overlaps[feature_class] += (predicted & labelled).sum(), (predicted | labelled).sum()
    return {one.layer: float(both / max(either, 1)) for one, (both, either) in overlaps.items()}
