import time

import pytest

from mapmend.tiling.services.web import Cache


@pytest.fixture
def cache(cache_folder):
    return Cache(cache_folder, time.time())
