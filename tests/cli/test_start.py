"""What the quick commands load, and that their short cuts give the same answers."""

import json
import subprocess
import sys

import pytest

from mapmend.core.folder import RunFolder
from mapmend.dags import status

from support import mapmend

LOADED = """
import sys
from mapmend.cli.main import cli
cli.main(sys.argv[1:], standalone_mode=False)
print(*sys.modules)
"""
SLOW = {"torch", "openvino", "dask", "scipy.ndimage", "scipy.special", "matplotlib"}


def loaded(*arguments):
    return {*subprocess.check_output([sys.executable, "-c", LOADED, *arguments], text=True).split()}


def test_status_and_export_load_no_library_that_they_do_not_use(copy):
    assert not loaded("export", copy) & SLOW
    assert not loaded("status", copy) & {*SLOW, "numpy", "pydantic"}


@pytest.mark.parametrize(
    "lost", ["buildings.geojson", "models/*/outcome-2.json", "work/2-mended-*/[0-9]*.json"]
)
def test_a_stored_status_is_given_only_while_it_holds(copy, lost):
    mapmend("export", copy)
    stored = (folder := RunFolder(copy)).stored_status()
    assert stored == status(copy)
    with folder.claim():
        assert not folder.stored_status()
    assert folder.stored_status()
    next(copy.glob(lost)).unlink()
    assert json.loads(mapmend("status", copy, "--json").stdout) == status(copy) != stored
