import time

import pytest

from mapmend.sources.services.web import Cache


@pytest.fixture
def cache(cache_folder):
    return Cache(cache_folder, time.time())
