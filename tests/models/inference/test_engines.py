import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
import torch

from mapmend.core.errors import InputError
from mapmend.models.bundle import Bundle
from mapmend.models.inference import windows
from mapmend.models.inference.engines import load_engine
from mapmend.models.networks import factory
from mapmend.models.tensors import serialise

BUNDLE = Bundle(encoder="resnet18", widths=(16, 16), bands=4, resolution=1, classes=())


@pytest.fixture
def images(sampler):
    pixels = sampler.batch(0)[0][:4].astype(np.uint8)
    pixels[..., 80:] = 0
    return pixels


def saved(folder, images, **changes):
    network = factory.create(bundle := BUNDLE.model_copy(update=changes), "none", 0)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
            torch.nn.init.uniform_(layer.weight, 0.3, 1)
            torch.nn.init.uniform_(layer.bias, 0, 1)
    network(torch.tensor(images).float())
    factory.save(network, bundle, folder)
    return folder


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"zoom": 1.5},
        pytest.param({"encoder": "resnet34", "widths": (16,) * 3}, marks=pytest.mark.slow),
        pytest.param({"architecture": "cyclegan", "widths": (8,) * 4}, marks=pytest.mark.slow),
        {"output_classes": ("building", "road", "pond")},
        {"output_classes": ("road",)},
    ],
)
def test_eight_bits_predict_what_float32_does(tmp_path, images, changes, three_classes):
    saved(tmp_path, images, **changes)
    quick, exact = (load_engine(tmp_path, "cpu", precision) for precision in ("auto", "float32"))
    if quick.name != "cpu, int8":
        pytest.skip("OpenVINO is used on x86 only")
    ours, theirs = (one.predict(images[:1]).ravel() for one in (quick, exact))
    assert exact.name == "cpu, float32" and np.corrcoef(ours, theirs)[0, 1] > 0.97
    assert abs(ours.mean() - theirs.mean()) < 3
    outputs = len(Bundle.read(tmp_path).outputs)
    assert windows.predict(quick, images[0], 32).shape == (outputs, 32, 32)


def test_torch_predicts_where_openvino_is_not_installed(tmp_path, images, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    engine = load_engine(saved(tmp_path, images), "cpu", "auto")
    assert "float" in engine.name and engine.predict(images[:1]).shape == (1, 3, 96, 96)


@pytest.mark.slow
@pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is installed on x86 only")
def test_eight_bits_need_no_torch_and_report_to_nobody(tmp_path, images):
    program = (
        "import sys, pathlib, mapmend.dags, mapmend.models.inference.openvino_int8 as e\n"
        "e.compile_bundle(pathlib.Path(sys.argv[1]))\n"
        "print([name for name in ('torch', 'openvino_telemetry') if sys.modules.get(name)])"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program, saved(tmp_path, images)]) == b"[]\n"
    )


def test_weights_that_do_not_fit_are_refused(tmp_path):
    BUNDLE.write(tmp_path, serialise({"a": torch.zeros(9)}))
    with pytest.raises(InputError, match="do not fit"):
        load_engine(tmp_path, "cpu", "auto")
