import io

import geopandas as gpd
import pytest
import requests

from support import at, serving


@pytest.fixture(scope="module")
def url(finished):
    """The address of a server of the finished job."""
    with serving(finished) as (_, url):
        yield url


@pytest.fixture(scope="session")
def middle(finished):
    """The longitude and latitude of the middle of the finished job's map."""
    return gpd.read_file(finished / "roads.geojson").union_all().centroid.coords[0]


@pytest.fixture
def fetch():
    """A function that returns the bytes of a layer's tile (z, x, y)."""

    def fetch(url, layer, tile):
        reply = requests.get(at(url, f"tiles/{layer}/{'/'.join(map(str, tile))}"))
        assert reply.status_code == 200, reply.text
        return reply.content

    return fetch


@pytest.fixture
def decoded():
    """A function that returns a vector tile's features, as GDAL reads them."""

    def decoded(data, tile):
        return gpd.read_file(io.BytesIO(data), **dict(zip("ZXY", map(str, tile))), CLIP="NO")

    return decoded
