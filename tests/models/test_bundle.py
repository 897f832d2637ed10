import json

import pytest
import torch

from mapmend.core.errors import InputError
from mapmend.models.bundle import DESCRIPTION, WEIGHTS, Bundle
from mapmend.models.networks import factory
from mapmend.models.tensors import serialise

BUNDLE = Bundle(encoder="resnet18", widths=(8, 8), bands=4, resolution=1, classes=("building",))


def test_a_damaged_or_newer_bundle_is_refused(tmp_path):
    BUNDLE.write(tmp_path, serialise({"a": torch.zeros(99)}))
    with pytest.raises(InputError, match="do not fit"):
        factory.load(tmp_path)
    (tmp_path / WEIGHTS).write_bytes((tmp_path / WEIGHTS).read_bytes()[:-9])
    with pytest.raises(InputError, match="not a whole model bundle"):
        Bundle.read(tmp_path)
    (tmp_path / DESCRIPTION).write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="Upgrade"):
        Bundle.read(tmp_path)


@pytest.mark.parametrize(("zoom", "version"), [(1, 1), (1.5, 2)])
def test_only_a_bundle_that_earlier_releases_would_misread_has_a_newer_format(
    tmp_path, zoom, version
):
    BUNDLE.model_copy(update={"zoom": zoom}).write(tmp_path, serialise({"a": torch.zeros(1)}))
    assert (Bundle.read(tmp_path).format, Bundle.read(tmp_path).zoom) == (version, zoom)
