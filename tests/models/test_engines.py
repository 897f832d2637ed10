import subprocess
import sys

import numpy as np
import pytest
import torch

from mapmend.core.errors import InputError
from mapmend.models.bundle import Bundle
from mapmend.models.inference.engines import engine
from mapmend.models.networks import factory as network
from mapmend.models.training.checkpoint import serialise

BUNDLE = Bundle(encoder="resnet18", widths=(16, 16), bands=4, resolution=1, classes=())


@pytest.fixture
def images(sampler):
    pixels = sampler.batch(0)[0][:4].astype(np.uint8)
    pixels[..., 80:] = 0
    return pixels


def saved(folder, images, **changes):
    model = network.create(bundle := BUNDLE.model_copy(update=changes), None, 0)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.uniform_(layer.weight, 0.3, 1)
            torch.nn.init.uniform_(layer.bias, 0, 1)
    model(torch.tensor(images).float())
    bundle.write(folder, serialise(model.state_dict()))
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"encoder": "resnet34", "widths": (16,) * 3},
        {"architecture": "cyclegan", "widths": (8,) * 4},
    ],
)
def test_eight_bits_see_what_float32_sees(tmp_path, images, changes):
    saved(tmp_path, images, **changes)
    quick, exact = (engine(tmp_path, "cpu", precision) for precision in ("auto", "float32"))
    if quick.name != "cpu, int8":
        pytest.skip("OpenVINO is used on x86 only")
    ours, theirs = (one.see(images[:1]).ravel() for one in (quick, exact))
    assert exact.name == "cpu, float32" and np.corrcoef(ours, theirs)[0, 1] > 0.97
    assert abs(ours.mean() - theirs.mean()) < 3


def test_eight_bits_need_no_torch_and_report_to_nobody(tmp_path, images):
    program = (
        "import sys, pathlib, mapmend.dags, mapmend.models.eight_bit as e\n"
        "e.compiled(pathlib.Path(sys.argv[1]))\n"
        "print([name for name in ('torch', 'openvino_telemetry') if sys.modules.get(name)])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, saved(tmp_path, images)]) == b"[]\n"
    )


def test_weights_that_do_not_fit_are_refused(tmp_path):
    BUNDLE.write(tmp_path, serialise({"a": torch.zeros(9)}))
    with pytest.raises(InputError, match="do not fit"):
        engine(tmp_path, "cpu", "auto")
