"""Imagery from tile and map services."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from urllib.parse import quote

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image

from mapmend.core.errors import InputError, MapmendError
from mapmend.dags import Job
from mapmend.sources.imagery.mosaic import mosaic
from mapmend.sources.imagery.scenes import describe
from mapmend.sources.imagery.served import is_imagery_service, served_scene
from mapmend.sources.services.tiles.client import TileClient
from mapmend.sources.services.web import Access, Services
from mapmend.tiling.grid import WGS84, Grid, project

from gis_office import Office
from services import SECRET

GRID = Grid("EPSG:26914", 1.0, 512)
PROTOCOLS = (
    *("xyz", "tms", "wmts", "wmts_parameters", "wms"),
    *("image_server", "map_server", "cached_map_server"),
)


def access(**settings):
    return Access(Services(**settings), time.time())


def scene_of(office, source, reading, resolution=1):
    [source] = Job(imagery=source).imagery
    assert is_imagery_service(source)
    return served_scene(source, shapely.box(*office.bounds), resolution, reading)


def pixels(office, scene, reading=None, grid=GRID):
    area = project(shapely.box(*office.bounds), WGS84, grid.crs)
    blocks = grid.blocks(area)
    with ThreadPoolExecutor(len(blocks) if grid == GRID else 1) as workers:
        read = workers.map(
            lambda b: mosaic([scene], len(scene.bands), grid, b, area, reading)[0], blocks
        )
        return np.dstack([*read]).astype(float)


def assert_alike(ours, theirs):
    """The same ground has imagery, and the pictures agree far better than at a pixel's offset."""
    assert ((ours[0] > 0) != (theirs[0] > 0)).sum() < 0.02 * (theirs[0] > 0).sum()
    both = (ours[0] > 0) & (theirs[0] > 0) & (np.roll(theirs[0], 1, 1) > 0)
    error, shifted = (abs(ours - np.roll(theirs, by, 2))[:, both].mean() for by in (0, 1))
    assert error < 0.7 * shifted and error < 4


def tile_requests(office):
    return [one for one in office.requests if "apabilities" not in one and "f=json" not in one]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_service_gives_the_files_pixels_and_no_tile_is_fetched_twice(office, protocol):
    office.token, reading = SECRET, access()
    address = office.imagery()[protocol]
    scene = scene_of(office, f"{address}{'&' if '?' in address else '?'}token={SECRET}", reading)
    assert 0.55 < scene.pixel_m <= 1.1 and len(tile_requests(office)) == 1
    assert_alike(pixels(office, scene, reading), pixels(office, describe(office.photo)))
    assert 4 <= len(asked := tile_requests(office)) == len({*asked}) <= 9
    assert scene.date == ("2024" if protocol not in ("xyz", "tms") else None)
    assert not [path for path in reading.cache.folder.rglob("*.*") if SECRET in path.name]


def test_the_spellings_of_qgis_and_josm_and_of_a_copied_request_are_understood(office):
    xyz, root = office.imagery()["xyz"], f"{office.url}/mapserv?map=county"
    rest, expected = office.imagery()["map_server"], pixels(office, describe(office.photo))
    for source in (
        f"type=xyz&url={quote(xyz, safe=':/')}&zmax=19&zmin=0",
        xyz.replace("{z}", "{zoom}").replace("tiles", "{switch:tiles,other}") + ":2023",
        f"crs=EPSG:4326&format=image/png&layers=ortho2024&styles&url={quote(root, safe=':/')}",
        f"{root}&SERVICE=WMS&VERSION=1.1.1&REQUEST=GetMap&LAYERS=ortho2024&BBOX=0,0,1,1&WIDTH=9",
        f"layers=ortho2024&tileMatrixSet=webmercator&url={office.imagery()['wmts']}",
        f"crs='EPSG:3857' format='' layer='' url='{rest}' http-header:referer=''",
    ):
        reading = access()
        assert_alike(pixels(office, scene_of(office, source, reading), reading), expected)


def test_tiles_that_differ_only_in_their_query_are_not_taken_for_one(office):
    path, reading = office.imagery()["xyz"], access()
    scene = scene_of(office, path, reading)
    level = scene.tiles.level_for(1)
    place = level.place_of(project(shapely.box(*office.bounds), WGS84, scene.tiles.crs).centroid)
    office.reset()
    with TileClient(level.address(path, place) + "?col={x}&row={y}", reading) as client:
        client.tiles(level, [(0, 0), (0, 1), (0, 0)])
    assert len(office.requests) == 2


def test_the_level_follows_the_resolution_and_what_the_service_has(office):
    def zoom_read(resolution, served):
        office.reset()
        office.fault = lambda _, asked: (
            None if int(asked.split("/")[5]) in served else (404, {}, b"")
        )
        reading, grid = access(), Grid(GRID.crs, resolution, 512)
        image = pixels(
            office, scene_of(office, office.imagery()["xyz"], reading, resolution), reading, grid
        )
        assert (image[0] > 0).sum() * resolution**2 > 0.95 * 330**2
        return {int(one.split("/")[5]) for one in office.requests} & {*served}

    assert zoom_read(2, range(20)) == {16} and zoom_read(0.5, range(20)) == {18}
    assert zoom_read(0.5, range(17)) == {16} and zoom_read(1, [18]) == {18}


def test_a_missing_tile_is_no_data(office):
    whole = pixels(office, scene_of(office, office.imagery()["xyz"], reading := access()), reading)
    absent = office.requests[0]
    office.fault = lambda _, asked: (404, {}, b"") if asked == absent else None
    holed = pixels(office, scene_of(office, office.imagery()["xyz"], reading := access()), reading)
    assert 0.1 < 1 - (holed[0] > 0).sum() / (whole[0] > 0).sum() < 0.6
    assert (holed == whole)[:, holed[0] > 0].mean() > 0.98


def _cut_picture():
    Image.effect_noise((256, 256), 50).save(buffer := io.BytesIO(), "JPEG")
    return buffer.getvalue()[:3000]


FAILURES = {
    "busy": (503, {}, b""),
    "empty": (200, {}, b""),
    "cut": (200, {}, _cut_picture()),
    "page": (200, {"Content-Type": "text/html"}, b"<html>Please log in</html>"),
    "exception": (200, {}, b"<ServiceExceptionReport>Out of memory</ServiceExceptionReport>"),
    "json": (200, {}, b'{"error": {"code": 500, "message": "Timed out"}}'),
}


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failed_tile_is_tried_again_and_then_fails_and_is_never_black(office, pauses, failure):
    address = office.imagery()["cached_map_server"]
    whole = pixels(office, scene_of(office, address, reading := access()), reading)
    scene = scene_of(office, address, reading := access())
    office.fault = lambda *_: FAILURES[failure]
    with pytest.raises(MapmendError, match="failed 8 times") as raised:
        pixels(office, scene, reading)
    assert not isinstance(raised.value, InputError)
    office.fault = lambda number, _: FAILURES[failure] if number % 2 else None
    assert (pixels(office, scene, reading) == whole).all()


@pytest.mark.parametrize("spelt", [lambda: "40", lambda: formatdate(time.time() + 41, usegmt=True)])
def test_retry_after_holds_back_every_request(office, pauses, spelt):
    scene = scene_of(office, office.imagery()["xyz"], reading := access(connections=1))
    first = len(office.requests) + 1
    office.fault = lambda number, _: (
        (429, {"Retry-After": spelt()}, b"") if number == first else None
    )
    area = project(shapely.box(*office.bounds), WGS84, GRID.crs)
    for block in GRID.blocks(area):
        mosaic([scene], 3, GRID, block, area, reading)
    assert len(pauses) > len(office.requests) - first >= 3 and min(pauses) > 30
    office.fault = lambda *_: (503, {"Retry-After": "7200"}, b"")
    with pytest.raises(MapmendError, match="pause of 120 minutes"):
        scene_of(office, office.imagery()["tms"], access())


@pytest.mark.parametrize("connections", [1, 3])
def test_it_keeps_to_its_connections(office, connections):
    office.delay_s, reading = 0.1, access(connections=connections)
    scene = scene_of(office, office.imagery()["cached_map_server"], reading, 0.5)
    pixels(office, scene, reading, Grid(GRID.crs, 0.5, 512))
    assert office.most_at_once == connections


@pytest.mark.parametrize(("name", "bands"), [("NIR", 4), ("Band_4", 4), ("nDSM", 3), ("Height", 3)])
def test_an_image_servers_fourth_band_and_16_bits(hamlet, tmp_path, name, bands):
    with rasterio.open(hamlet.photo) as file:
        values, profile = file.read([1, 2, 3, 2]).astype("uint16") * 16, file.profile
    profile = {key: profile[key] for key in ("driver", "width", "height", "crs", "transform")}
    with rasterio.open(tmp_path / "a.tif", "w", **profile, count=4, dtype="uint16") as file:
        file.write(values)
    with Office(tmp_path, tmp_path / "a.tif") as office:
        office.esri.band_names = ["Red", "Green", "Blue", name]
        scene = scene_of(office, office.imagery()["image_server"], reading := access())
        assert len(scene.bands) == bands
        ours, theirs = pixels(office, scene, reading), pixels(office, describe(hamlet.photo))
        both = (ours[0] > 0) & (theirs[0] > 0)
        assert np.corrcoef(ours[0][both], theirs[0][both])[0, 1] > 0.95
        office.shutdown()


def test_a_wrong_address_is_refused_with_its_cause_and_without_its_token(office):
    addresses, office.token = office.imagery(), SECRET
    for source, cause in (
        (f"{addresses['wms']}&layers=roofs&token={SECRET}", "no layer roofs.*has .*ortho2024"),
        (f"{addresses['wms']}&token=old{SECRET}", "HTTP 401.*token"),
        (f"{addresses['image_server']}?token=old{SECRET}", "498, Invalid token"),
        (f"{addresses['xyz'].replace('{y}', '{-y}')}?token={SECRET}", r"no imagery.*\{-y\}"),
        (f"{office.url}/{{z}}/{{x}}.png?key={SECRET}", "no place for a tile's column and row"),
        (f"{office.labels()['feature_server']}/0?token={SECRET}", "Give it as `--labels`"),
    ):
        with pytest.raises(InputError, match=cause) as raised:
            scene_of(office, source, access())
        assert SECRET not in str(raised.value)
    with pytest.raises(InputError, match="lies outside the imagery"):
        served_scene(f"{addresses['wms']}&token={SECRET}", shapely.box(0, 0, 1, 1), 1, access())


def test_a_wms_of_version_1_1(office):
    def as_old(_, asked):
        return office._mapserver("", asked.partition("?")[2].replace("1.3.0", "1.1.1"))

    office.fault, reading, grid = as_old, access(), Grid(GRID.crs, 1.5, 512)
    scene = scene_of(office, f"{office.imagery()['wms']}&CRS=EPSG:4326", reading, 1.5)
    ours = pixels(office, scene, reading, grid)
    assert "srs=" in office.requests[-1]
    assert_alike(ours, pixels(office, describe(office.photo), grid=grid))
