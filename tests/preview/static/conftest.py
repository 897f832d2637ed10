import pytest

import chromium
from pages import Tab, served, street


@pytest.fixture
def reviewing(tmp_path):
    """The view of the street, its server, and a tab on it. No script may fail."""
    view = street(tmp_path)
    with served(view) as server, chromium.tab(1000, 700, 0.4) as (page, errors, _):
        yield view, server, Tab(page).open(server.url)
        assert all("Failed to load resource" in str(error) for error in errors), errors
