"""A job's copy of a service's layers: one GeoPackage in the cache, read like any other."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyogrio
import shapely
from pyproj import CRS

from ...core.errors import InputError, MapmendError
from ...core.files import built, key
from ...core.secrets import redact
from ..layers.names import meaning
from ..services.addresses import LISTED, Address
from ..services.arcgis import Service
from ..services.postgis import Database, is_postgis
from ..services.web import Cache, is_web
from . import arcgis, ogcapi, postgis, wfs
from .features import GEOMETRY, Bounds, Features, Reader

ATTEMPTS = 3
"""A layer is read so often until its count holds, as people may be editing it."""
TEXT_KEY = "MAPMEND_KEY"
"""In a copied layer's metadata: the column that is its key, if that is no number."""
log = logging.getLogger("mapmend")


def is_label_service(source: str) -> bool:
    """Return whether a source of labels is a feature service or a database, and not a file."""
    address = Address.of(source if is_web(source) else "")
    tests = Service.of, ogcapi.is_collection, wfs.is_wfs
    return is_postgis(source) or any(test(address) for test in tests)


def shown(source: str) -> str:
    """Return what messages call a service or a database. It holds no secret."""
    return Database.of(source).name if is_postgis(source) else redact(source)


def snapshot(
    source: str, area: shapely.Geometry, named: Collection[str], cache: Cache, renews: bool
) -> Path:
    """Return the copy of a service's labels. A run folder keeps to its first, so that it resumes.

    Args:
        source: The service's address, or the database's connection string.
        area: In degrees. The features that meet its parts' bounds are read.
        named: The layers that the user named, in any letter case.
        cache: Holds the copy.
        renews: Whether to read the service again even so.
    """
    asked = (Database if is_postgis(source) else Address).of(source).identity
    boxes = shapely.get_parts(shapely.union_all(shapely.envelope(shapely.get_parts(area))))
    bounds = [tuple(box) for box in shapely.bounds(boxes).round(7).tolist()]
    folder = cache.folder / "downloads" / key(asked, bounds, sorted(named), cache.as_of)
    path = folder / f"{'postgis' if is_postgis(source) else 'service'}.gpkg"
    if path.exists() and not renews:
        log.info("Service: as it was first read. For its present labels, name a new `--out`.")
        return path
    with built(path) as draft:
        for name, reader in _chosen(source, _readers(source), named).items():
            features = _in_all(
                [_whole(f"{name} of {shown(source)}", reader, box) for box in bounds]
            )
            log.info("Service: read %s features of %s", f"{len(features.rows):,}", name)
            if len(features.rows):
                write_layer(features, draft, name)
        if not draft.exists():
            raise InputError(f"{shown(source)} has no feature in the area. Check `--area`.")
    return path


def text_key(path: Path) -> str | None:
    """Return the column of a copy's first layer with a key that is no number, if any has one."""
    layers = (pyogrio.read_info(path, name) for name, _ in pyogrio.list_layers(path))
    return next(filter(None, ((one["layer_metadata"] or {}).get(TEXT_KEY) for one in layers)), None)


def write_layer(features: Features, path: Path, name: str) -> None:
    """Add a layer to a GeoPackage, with a key of integers as its own.

    Any other key stays a column, and each row is numbered by `number_of` its key.
    """
    rows, own = features.rows, features.key
    if len(spelt := [*map(str.lower, rows.column_names)]) > len({*spelt}):
        twin = next(one for one in spelt if spelt.count(one) > 1)
        raise InputError(f"{name} has two columns that are spelt {twin}. Select only one of them.")
    if own and -1 in rows[own].to_pylist():
        raise InputError(f"A row of {name} has the key -1, which GDAL takes for none. Change it.")
    if not (is_integer := own and pa.types.is_integer(rows[own].type)):
        taken = {*map(str.lower, rows.column_names)}
        own = next(one for one in ("fid", "ogc_fid", "mapmend_fid") if one not in taken)
        keys = rows[features.key].to_pylist() if features.key else None
        numbers = [*map(number_of, keys)] if keys else np.arange(1, len(rows) + 1)
        rows = rows.add_column(0, own, pa.array(numbers, pa.int64()))
    rows = rows.set_column(rows.column_names.index(own), own, rows[own].cast(pa.int64()))
    pyogrio.write_arrow(
        rows,
        path,
        name,
        "GPKG",
        geometry_name=GEOMETRY,
        geometry_type="Unknown",
        crs=CRS(features.crs).to_wkt(),
        layer_metadata={TEXT_KEY: features.key} if features.key and not is_integer else None,
        layer_options={"FID": own, "GEOMETRY_NAME": features.geometry_name, "SPATIAL_INDEX": "NO"},
    )


def number_of(key: object) -> int:
    """Return the number that stands for a row's key in a GeoPackage. It never changes."""
    if isinstance(key, int):
        return key
    return int.from_bytes(hashlib.blake2b(str(key).encode(), digest_size=8).digest()) >> 2


def _readers(source: str) -> dict[str, Reader]:
    """Return by name the layers of a source of any protocol."""
    if is_postgis(source):
        return postgis.readers(Database.of(source))
    if service := Service.of(address := Address.of(source)):
        return arcgis.readers(service)
    return ogcapi.readers(address) if ogcapi.is_collection(address) else wfs.readers(address)


def _chosen(source: str, layers: Mapping[str, Reader], named: Collection[str]) -> dict[str, Reader]:
    """Return a source's only layer, those that the user named, or those named as labels are."""
    wanted = {*map(str.lower, named)}
    names = [name for name in layers if name.lower() in wanted or len(layers) == 1]
    if not (names := names or [name for name in layers if meaning(name).feature_class]):
        raise InputError(
            f"Cannot tell which layers of {shown(source)} are the buildings and the roads. It has "
            f"{', '.join([*layers][:LISTED]) or 'none'}. Name each that is with `--layer`."
        )
    return {name: layers[name] for name in names}


def _whole(name: str, reader: Reader, bounds: Bounds) -> Features:
    """Return a layer's features in a box. Raise `MapmendError` if the service counts more."""
    for _ in range(ATTEMPTS):
        if len((features := reader(bounds)).rows) >= (features.stated or 0):
            return features
    raise MapmendError(
        f"The layer {name} gave {len(features.rows):,} features, and says that it has "
        f"{features.stated:,} there. Try again later, or save the layer as a GeoPackage."
    )


def _in_all(boxes: list[Features]) -> Features:
    """Return the features of some boxes. Without a key, their geometry tells those in two boxes."""
    if boxes[1:] and not any(one.key for one in boxes):
        return Features.joined(one._replace(key=GEOMETRY) for one in boxes)._replace(key="")
    return Features.joined(boxes)
