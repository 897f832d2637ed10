import numpy as np
import pytest
import rasterio.shutil

from mapmend.core.errors import InputError, MapmendError
from mapmend.core.secrets import redact
from mapmend.sources.imagery import naip
from mapmend.sources.imagery.mosaic import mosaic
from mapmend.sources.imagery.scenes import describe
from mapmend.sources.services import web
from mapmend.sources.services.web import Access, Services
from mapmend.tiling.grid import WGS84, Grid, project

from services import SECRET
from support import GRID
from variants import write

pytestmark = pytest.mark.usefixtures("pauses")


@pytest.fixture(scope="module")
def cog(town, tmp_path_factory):
    path = tmp_path_factory.mktemp("cog") / "scene.tif"
    rasterio.shutil.copy(town.photo, path, driver="COG", blocksize=128, resampling="average")
    return path


def pixels(scene, part=None, grid=GRID, as_of=0):
    area = part or project(scene.footprint, WGS84, grid.crs)
    return np.array(
        [mosaic([scene], 3, grid, b, area, Access(Services(), as_of))[0] for b in grid.blocks(area)]
    )


def catalogued(server, cog, cache, folder="signed"):
    server.add_scene(cog, folder=folder)
    return naip.find_naip(describe(cog).footprint, None, Services(), cache)[0]


def test_failures_and_expired_tokens_change_no_pixel_and_nothing_is_fetched_twice(
    server, cog, cache
):
    scene = catalogued(server, cog, cache)
    server.failing, server.token_uses = 0.2, 5
    assert np.array_equal(pixels(scene), pixels(describe(cog))) and len(server.tokens) > 5
    server.requests.clear()
    assert pixels(scene).any() and not server.requests


def test_a_thread_reads_all_ranges_through_one_connection(server, cog, cache):
    scene = catalogued(server, cog, cache)
    pixels(scene, project(scene.footprint, WGS84, GRID.crs).centroid.buffer(1))  # gets the token
    server.requests.clear()
    connections = server.keep_alive()
    assert pixels(scene).any() and len(server.requests) > 50 and len(connections) == 1


def test_an_unsigned_address_survives_failures_too(server, cog, monkeypatch):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.01")
    server.files["/open/a.tif"], server.failing = cog.read_bytes(), 0.2
    assert np.array_equal(pixels(describe(f"{server.url}/open/a.tif")), pixels(describe(cog)))
    server.failing = 0
    with pytest.raises(InputError, match="404") as error:
        describe(f"{server.url}/open/b.tif?sig={SECRET}")
    assert SECRET not in str(error.value)


def test_gdal_names_no_token_when_a_read_fails(server, cog):
    from mapmend.dags import Job

    server.files["/my%20scene.tif"] = cog.read_bytes()
    [url] = Job(imagery=f"{server.url}/my scene.tif?a='b c'&sig={SECRET}").imagery
    scene = describe(url)
    server.script["/my%20scene.tif"] += [None, None] + [403] * 99
    with pytest.raises(MapmendError) as error:
        pixels(scene)
    assert SECRET not in str(error.value) + redact(url)


def test_a_part_or_a_coarser_grid_fetches_less(server, cog, cache):
    scene, size = catalogued(server, cog, cache), cog.stat().st_size
    part = project(scene.footprint, WGS84, GRID.crs).centroid.buffer(100, cap_style="square")
    assert np.array_equal(pixels(scene, part), pixels(describe(cog), part))
    assert server.sent.pop("/signed/scene.tif") < 0.3 * size
    ours, local = (pixels(s, grid=Grid(GRID.crs, 2, 512)) for s in (scene, describe(cog)))
    assert server.sent["/signed/scene.tif"] < 0.3 * size
    assert abs(ours - local.astype(int))[(ours > 0) & (local > 0)].mean() < 1.5


def test_a_read_that_keeps_failing_fails_the_block_and_names_no_token(server, cog, cache, pauses):
    scene = catalogued(server, cog, cache)
    server.script["/signed/scene.tif"] += [None, None] + ["drop"] * 8
    with pytest.raises(MapmendError, match="failed 8 times") as error:
        pixels(scene)
    assert SECRET not in str(error.getrepr(style="native")) and pauses[:3] == [0.5, 1, 2]
    assert np.array_equal(pixels(scene), pixels(describe(cog)))


def test_cached_ranges_are_bounded(server, cog, cache, monkeypatch):
    monkeypatch.setattr(web, "READ_BYTES", 300_000)
    pixels(catalogued(server, cog, cache))
    assert 0 < sum(path.stat().st_size for path in cache.folder.glob("ranges/*")) <= 300_000


def test_cached_ranges_never_answer_for_or_mix_with_a_new_version(server, cog, cache, tmp_path):
    scene = catalogued(server, cog, cache)
    pixels(scene, project(scene.footprint, WGS84, GRID.crs).centroid.buffer(20))
    with rasterio.open(cog) as file:
        write(tmp_path / "new.tif", 255 - file.read(), file.transform, file.crs, "COG")
    server.files["/signed/scene.tif"] = (tmp_path / "new.tif").read_bytes()
    with pytest.raises(InputError, match="has changed since this job first read it"):
        pixels(scene)
    assert np.array_equal(pixels(scene, as_of=1), pixels(describe(tmp_path / "new.tif")))
