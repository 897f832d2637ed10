import os
import select
import socket
import subprocess
import sys

import pytest
import timm
import torch
from safetensors.torch import save_file

from mapmend.core.errors import InputError
from mapmend.models.bundle import Bundle
from mapmend.models.networks import factory

BUNDLE = Bundle(encoder="resnet18", widths=(8, 8), bands=4, resolution=1, classes=("building",))


def test_local_encoder_weights_are_loaded_and_spread_to_four_bands(tmp_path):
    weights = timm.create_model("resnet18").state_dict()
    save_file(weights, path := tmp_path / "w.safetensors")
    encoder = factory.create(BUNDLE, str(path), 0).unet.encoder.model
    assert torch.equal(encoder.layer2[0].conv1.weight, weights["layer2.0.conv1.weight"])
    assert torch.allclose(encoder.conv1.weight[:, 3], weights["conv1.weight"][:, 0] * 0.75)
    path.write_text("not weights")
    with pytest.raises(InputError, match="--encoder-weights none"):
        factory.create(BUNDLE, str(path), 0)


@pytest.mark.parametrize("encoder", ["test_resnet", "test_efficientnet", None])
def test_the_weights_of_another_model_are_refused(tmp_path, encoder):
    weights = timm.create_model(encoder).state_dict() if encoder else {}
    save_file(weights, path := tmp_path / "w.safetensors")
    with pytest.raises(InputError, match=r"does not hold timm's .*FILE\.safetensors.*weights none"):
        factory.create(BUNDLE, str(path), 0)


def test_a_pickle_is_refused_though_its_weights_fit(tmp_path):
    torch.save(timm.create_model("resnet18").state_dict(), path := tmp_path / "w.pth")
    with pytest.raises(InputError, match="does not hold"):
        factory.create(BUNDLE, str(path), 0)


@pytest.mark.slow
def test_cached_imagenet_weights_need_no_network(tmp_path):
    weights, commit = timm.create_model("resnet18").state_dict(), "0" * 40
    repository = tmp_path / "models--timm--resnet18"
    for folder in repository / "refs", repository / "snapshots" / commit:
        folder.mkdir(parents=True)
    (repository / "refs" / "main").write_text(commit)
    save_file(weights, repository / "snapshots" / commit / "model.safetensors")
    program = (
        "import pathlib, sys\n"
        "from mapmend.models.networks.factory import Bundle, create, save\n"
        "bundle = Bundle.model_validate_json(sys.argv[1])\n"
        "save(create(bundle, 'imagenet', 0), bundle, pathlib.Path(sys.argv[2]))"
    )
    command = sys.executable, "-c", program, BUNDLE.model_dump_json(), tmp_path / "model"
    with socket.create_server(("127.0.0.1", 0)) as hub:  # never answers
        address = f"http://127.0.0.1:{hub.getsockname()[1]}"
        settings = {"HF_HUB_CACHE": str(tmp_path), "HF_ENDPOINT": address}
        subprocess.run(command, env=os.environ | settings, check=True, timeout=100)
        waiting, _, _ = select.select([hub], [], [], 0)
    assert not waiting
    encoder = factory.load(tmp_path / "model").unet.encoder.model
    assert torch.equal(encoder.layer2[0].conv1.weight, weights["layer2.0.conv1.weight"])
