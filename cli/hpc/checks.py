"""Trying the libraries and the device on small made-up data. Each check returns what it found."""

import math
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyogrio
import pyproj
import rasterio
import shapely
from affine import Affine
from geopandas import GeoDataFrame
from rasterio.vrt import WarpedVRT

from ...core.errors import MapmendError
from ...models.bundle import Bundle
from ...models.inference.engines import load_engine
from ...models.training.augmentation import Augmentation
from ...models.training.sampler import Sample, Sampler, centres

ORIGIN = -96, 23
"""The longitude and latitude that EPSG:5070 has at (0, 0)."""
REINSTALL = "Unset PROJ_DATA, PROJ_LIB and GDAL_DATA, or install mapmend in a new environment."


def geodata() -> str:
    """Write, read and reproject a raster and a layer, as each library brings its own GDAL."""
    try:
        with TemporaryDirectory() as scratch:
            places = (
                _warped_pixel(Path(scratch, "a.tif")),
                _projected_point(Path(scratch, "a.gpkg")),
            )
    except Exception as error:
        raise MapmendError(f"{str(error).rstrip('.')}. {REINSTALL}") from error
    if not (off := max(math.hypot(*place) for place in places)) < 10:
        raise MapmendError(f"A known point is reprojected {off:,.0f} m off. {REINSTALL}")
    return (
        f"GDAL {rasterio.__gdal_version__} for rasters and {pyogrio.__gdal_version_string__} "
        f"for vectors, and PROJ {pyproj.proj_version_str}, reproject a known point"
    )


def device(name: str, gpu: int | None) -> str:
    """Train the default network for a step, and predict with it as `mend` would.

    Args:
        name: `auto`, `cpu`, `cuda` or `mps`.
        gpu: This process's, among those that it sees. None if other ranks have them all.
    """
    if gpu is None:
        return "some ranks would idle, as each needs a GPU of its own"
    from ...models.device import Device
    from ...models.networks import factory
    from ...models.training.loop import train

    chosen = Device.choose(name, gpu)
    bundle = Bundle(encoder="resnet18", widths=(64, 32, 32), bands=3, resolution=1, classes=())
    with TemporaryDirectory() as scratch:
        folder, network = Path(scratch), factory.create(bundle, "none", 0)
        sampler = Sampler([_sample(folder)], len(bundle.outputs), Augmentation.BOTH)
        train(network, sampler, chosen, 1, (0,), folder / "checkpoint", lambda _: None)
        if not all(weights.isfinite().all() for weights in network.parameters()):
            raise MapmendError(f"A step on {chosen} ruins the weights. Install another PyTorch.")
        factory.save(network, bundle, folder)
        engine = load_engine(folder, name, "auto")
        engine.predict(sampler.batch(0)[0][:1].astype(np.uint8))
    return f"trained a step on {chosen}; predicted on {engine.name}"


def _warped_pixel(path: Path) -> tuple[float, float]:
    """Return where the middle of a small image around `ORIGIN` lands in EPSG:5070."""
    transform = Affine(1e-5, 0, ORIGIN[0] - 8e-5, 0, -1e-5, ORIGIN[1] + 8e-5)
    profile = {"crs": "EPSG:4269", "transform": transform, "dtype": "uint8", "compress": "deflate"}
    with rasterio.open(path, "w", "GTiff", 16, 16, 1, **profile) as image:
        image.write(np.ones((1, 16, 16), np.uint8))
    with rasterio.open(path) as image, WarpedVRT(image, crs="EPSG:5070") as warped:
        return warped.xy(*np.argwhere(warped.read(1)).mean(0))


def _projected_point(path: Path) -> tuple[float, float]:
    """Return where a GeoPackage's point at `ORIGIN` lands in EPSG:5070."""
    pyogrio.write_dataframe(GeoDataFrame(geometry=[shapely.Point(ORIGIN)], crs="EPSG:4269"), path)
    [point] = pyogrio.read_dataframe(path).to_crs("EPSG:5070").geometry
    return point.x, point.y


def _sample(folder: Path) -> Sample:
    """Write a block of noise, and return it."""
    image, target, weight = np.split(
        np.random.default_rng(0).integers(1, 256, (5, 256, 256), np.uint8), [3, 4]
    )
    anywhere, labelled = centres(target, weight)
    paths = [folder / f"{name}.npy" for name in Sample._fields[:4]]
    for path, array in zip(paths, (image, target, weight, np.concatenate([anywhere, labelled]))):
        np.save(path, array)
    return Sample(paths[0], paths[1], paths[2], paths[3], (len(anywhere), len(labelled)))
