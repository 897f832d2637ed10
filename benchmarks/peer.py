"""geoai's side of `speed.py`. It runs in geoai's own environment, on uncompressed scenes."""

import json
import sys
from pathlib import Path

import segmentation_models_pytorch as smp
import torch
from geoai.train import semantic_inference_on_geotiff
from geoai.utils import export_geotiff_tiles, raster_to_vector
from safetensors.torch import load_file
from torch.nn.functional import interpolate


class Buildings(torch.nn.Module):
    """A bundle's network with geoai's input and output: pixels from 0 to 1, and two classes."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.bundle = bundle = json.loads((folder / "model.json").read_text())
        self.unet = smp.Unet(
            f"tu-{bundle['encoder']}",
            encoder_depth=len(bundle["widths"]) + 1,
            encoder_weights=None,
            decoder_channels=[*bundle["widths"], 1],
            in_channels=bundle["bands"],
        )
        del self.unet.decoder.blocks[-1]
        head = torch.nn.Conv2d(bundle["widths"][-1], 12, 3, padding=1)
        self.unet.segmentation_head = torch.nn.Sequential(head, torch.nn.PixelShuffle(2))
        self.load_state_dict(load_file(folder / "model.safetensors"))

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        scaled = (pixels * 255 - self.bundle["mean"]) / self.bundle["deviation"]
        if (zoom := self.bundle.get("zoom", 1)) == 1:
            logits = self.unet(scaled)[:, :1]
        else:
            logits = self.unet(interpolate(scaled, scale_factor=zoom, mode="bicubic"))[:, :1]
            logits = interpolate(logits, pixels.shape[2:], mode="bilinear")
        return torch.cat([torch.zeros_like(logits), logits], 1)


def predict(scenes: list[Path], bundle: Path, out: Path) -> None:
    network = Buildings(bundle)
    threshold = network.bundle["thresholds"]["building"]
    for scene in scenes:
        mask = str(out / scene.name)
        semantic_inference_on_geotiff(
            network, str(scene), mask, probability_threshold=threshold, quiet=True
        )
        raster_to_vector(mask, str(out / f"{scene.stem}.geojson"))


def tile(scenes: list[Path], labels: Path, out: Path) -> None:
    for scene in scenes:
        export_geotiff_tiles(str(scene), str(out / scene.stem), str(labels), quiet=True)


if __name__ == "__main__":
    verb, folder, given, _, out = sys.argv[1:]
    work = {"predict": predict, "tile": tile}[verb]
    work(sorted(Path(folder).glob("*.tif")), Path(given), Path(out))
