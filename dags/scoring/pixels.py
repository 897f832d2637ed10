"""A run's model scored by pixel, as papers on segmentation score theirs."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely

from ...core.errors import InputError
from ...core.folder import RunFolder
from ...models.bundle import Bundle
from ...models.inference.engines import load_engine
from ...models.inference.windows import MARGIN, predict
from ...tiling.grid import WGS84, WINDOW, project
from ...tiling.rasterise import burn
from ...tiling.schema import LabelFrame
from ...tiling.stores import meets, shapes
from ..workflow import Run


def pixel_iou(
    out: str | Path, truth: LabelFrame, area: shapely.Geometry | None
) -> dict[str, float]:
    """Return, by layer, the IoU of a model's mask and the truth over all pixels with imagery.

    The mask is predicted anew from the scenes, as a run may have dropped its pixels.

    Args:
        out: The folder of a finished run.
        truth: In degrees. Each class of polygons that both it and the model have is scored.
        area: In degrees, to score only inside it. By default, the run's.
    """
    folder = RunFolder(out)
    if not folder.model.is_dir():
        raise InputError(f"`--pixels` scores a model, and {out} has none. Name a run's folder.")
    run, bundle = Run.open(folder), Bundle.read(folder.model)
    plan, grid, photo = run.plan, run.plan.grid, replace(run.imagery.source, has_gaps=False)
    run.imagery.require_unchanged()
    engine = plan.view.of(load_engine(folder.model, "auto", plan.job.precision))
    ground = plan.area & project(area, WGS84, grid.crs) if area else plan.area
    truth = truth[truth.visible]
    polygons = {
        one: shapely.make_valid(project(shapes(members), WGS84, grid.crs), method="structure")
        for one in bundle.trained_classes
        if one.is_polygon and len(members := truth[truth.kind == one.name])
    }
    overlaps = {feature_class: np.zeros(2) for feature_class in polygons}
    for box in map(grid.box, grid.blocks(ground)):
        image = photo.read(box.pad(MARGIN))
        counted = burn([ground], grid, box) & (image[0, MARGIN:-MARGIN, MARGIN:-MARGIN] > 0)
        probabilities = predict(engine, image, WINDOW)
        for feature_class, true in polygons.items():
            plane = probabilities[bundle.planes(feature_class)[0]]
            predicted = plane[counted] > 255 * bundle.threshold(feature_class)
            labelled = burn(true[meets(true, grid.polygon(box))], grid, box)[counted]
            overlaps[feature_class] += (predicted & labelled).sum(), (predicted | labelled).sum()
    return {one.layer: float(both / max(either, 1)) for one, (both, either) in overlaps.items()}
