"""A project that shows the GeoPackage over the imagery. Its files can be moved together."""

import logging
from collections.abc import Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

import numpy as np
import rasterio
import shapely
from pyproj import CRS
from rasterio.enums import Resampling
from rasterio.windows import Window

from ....core.files import atomic, built
from ....tiling.grid import WGS84, Block, Box, project
from ....tiling.stores import RasterStore
from ...finished import FinishedMap
from .styles import VERSION, renderer

CANVAS = "EPSG:3857"
"""The CRS that the project is drawn in. Unlike some grids, it keeps north up everywhere."""
TIFF = {
    **{"driver": "GTiff", "count": 3, "dtype": "uint8", "tiled": True, "sparse_ok": True},
    **{"compress": "jpeg", "jpeg_quality": 90, "photometric": "ycbcr", "bigtiff": "if_safer"},
}
log = logging.getLogger("mapmend")


def qgis_project(finished: FinishedMap, folder: Path, crs: str) -> list[Path]:
    """Write `map.qgs` for the `map.gpkg` beside it, which is in `crs`, and `imagery.tif`."""
    view, layers, paths = finished.view, [], [folder / "map.qgs"]
    for feature_class in sorted(view.classes, key=lambda one: not one.is_polygon):
        shape = "Polygon" if feature_class.is_polygon else "LineString"
        source = f"./map.gpkg|layername={feature_class.layer}|geometrytype={shape}"
        layers.append(_layer(feature_class.layer, "vector", "ogr", source, crs))
        layers[-1].append(renderer(feature_class))
    image = view.photo.image
    if view.photo.is_stored and (blocks := [b for b in view.blocks if image.path(b).exists()]):
        paths.append(folder / "imagery.tif")
        _write_imagery(paths[-1], image, blocks)
        layers.append(_layer("imagery", "raster", "gdal", "./imagery.tif", view.crs))
        bands = {"redBand": "1", "greenBand": "2", "blueBand": "3", "alphaBand": "4"}
        SubElement(SubElement(layers[-1], "pipe"), "rasterrenderer", bands, type="multibandcolor")
    else:
        log.info("The job did not keep its pixels, so the project has no imagery.")
    sides = shapely.get_parts(project(view.area.envelope, view.crs, WGS84))  # two, across 180°
    root = _project(layers, project(max(sides, key=shapely.area), WGS84, CANVAS).bounds)
    indent(root)
    with atomic(paths[0]) as file:
        ElementTree(root).write(file, "utf-8", xml_declaration=True)
    return paths


def _project(layers: Sequence[Element], bounds: Sequence[float]) -> Element:
    """Return a project of some layers, the topmost first, that opens on these bounds."""
    root = Element("qgis", version=VERSION, projectname="mapmend")
    SubElement(root, "projectCrs").append(_crs(CANVAS))
    tree = SubElement(root, "layer-tree-group")
    for layer in layers:
        names = {"id": layer.findtext("id", ""), "name": layer.findtext("layername", "")}
        SubElement(tree, "layer-tree-layer", names, checked="Qt::Checked")
    canvas = SubElement(root, "mapcanvas", name="theMapCanvas")
    extent = SubElement(canvas, "extent")
    for name, edge in zip(("xmin", "ymin", "xmax", "ymax"), bounds):
        SubElement(extent, name).text = str(edge)
    SubElement(canvas, "destinationsrs").append(_crs(CANVAS))
    SubElement(root, "projectlayers").extend(layers)
    settings = SubElement(SubElement(root, "properties"), "SpatialRefSys")
    SubElement(settings, "ProjectionsEnabled", type="int").text = "1"
    return root


def _layer(name: str, kind: str, provider: str, source: str, crs: str) -> Element:
    layer = Element("maplayer", type=kind)
    identifier = f"{name}_by_mapmend"  # QGIS ignores one of ten letters or fewer
    texts = {"id": identifier, "layername": name, "provider": provider, "datasource": source}
    for tag, text in texts.items():
        SubElement(layer, tag).text = text
    SubElement(layer, "srs").append(_crs(crs))
    return layer


def _crs(crs: str) -> Element:
    element = Element("spatialrefsys")
    SubElement(element, "wkt").text = CRS(crs).to_wkt()
    SubElement(element, "authid").text = ":".join(CRS(crs).to_authority() or ())
    return element


def _write_imagery(path: Path, image: RasterStore, blocks: Sequence[Block]) -> None:
    """Write the colour of some blocks as one GeoTIFF, with a mask and overviews.

    The job's own scenes would need their bands, stretch and tokens, and may have gone.
    """
    boxes = [image.grid.box(block) for block in blocks]
    whole = Box(*np.min(boxes, 0)[:2].tolist(), *np.max(boxes, 0)[2:].tolist())
    height, width = whole.shape
    place = {"crs": image.grid.crs, "transform": image.grid.transform(whole)}
    with (
        built(path) as draft,
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),
        rasterio.open(draft, "w", width=width, height=height, **place, **TIFF) as file,
    ):
        for box in boxes:
            colour, window = image.read(box)[:3], Window.from_slices(*box.within(whole)[-2:])
            file.write(colour, window=window)
            file.write_mask(colour[0] > 0, window=window)
        factors = [2**level for level in range(1, max(height, width).bit_length() - 8)]
        file.build_overviews(factors, Resampling.average)
