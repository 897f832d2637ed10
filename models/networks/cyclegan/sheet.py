"""A picture of what a CycleGAN has learnt."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import pad

from ....core.files import atomic
from ...device import Device
from ...training.sampler import Sampler
from .network import CycleGAN
from .palette import paint, read

CROPS = 10


def write_sheet(path: Path, network: CycleGAN, sampler: Sampler, device: Device) -> None:
    """Rows of photos, their generated maps, the photos painted from those, and their labels."""
    pixels, target, weight = (
        torch.from_numpy(array[:CROPS]).to(device.name).float() for array in sampler.batch(0)
    )
    with torch.inference_mode(), device.autocast():
        drawn = paint(read(network.eval().draw(network.scaled(pixels))) * weight)
        painted = network.painter(drawn.sign(), np.random.default_rng(0))
    painted = painted * network.bundle.deviation + network.bundle.mean
    rows = pixels[:, :3], (drawn + 1) * 127.5, painted[:, :3], (paint(target) + 1) * 127.5
    cells = pad(torch.stack(rows), (1, 1, 1, 1)).clamp(0, 255).byte()
    sheet = cells.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1).cpu().numpy()
    with atomic(path) as file:
        Image.fromarray(sheet).save(file, "PNG")
