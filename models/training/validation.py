"""What a trained network makes of crops that it has not seen."""

import numpy as np
import torch

from ..bundle import OUTPUTS, Thresholds
from ..device import Device
from ..networks.unet import UNet
from .sampler import Sampler

BATCHES = 12
FEWEST_PIXELS = 2000
LOWEST = 0.15
PARTING = 1.2
"""An outline's threshold over a building's. At 1, more houses are cut in two than are joined."""
LEAST_VARIETY = 0.02


class Trial:
    def __init__(self, network: UNet, validation: Sampler, device: Device) -> None:
        network.eval()
        images, target, weight = zip(*map(validation.batch, range(BATCHES)))
        with torch.inference_mode(), device.autocast():
            logits = [network(torch.from_numpy(image).to(device.name)) for image in images]
        seen = torch.cat(logits).float().sigmoid().cpu().numpy()
        self.known = np.concatenate(weight) > 0
        labelled = (np.concatenate(target) > 0) & self.known
        self.classes = {
            kind: (seen[:, plane], labelled[:, plane])
            for plane, kind in enumerate(OUTPUTS)
            if kind != "outline" and labelled[:, plane].sum() >= FEWEST_PIXELS
        }

    def thresholds(self) -> Thresholds:
        """A model that is taught by half the buildings is only half sure of any.

        So each threshold is half of what the model gives to clear examples: the upper quartile of
        the labelled pixels.
        """
        halves = {
            kind: max(round(float(np.quantile(seen[labelled], 0.75)) / 2, 2), LOWEST)
            for kind, (seen, labelled) in self.classes.items()
        }
        return Thresholds(**halves, outline=round(PARTING * halves.get("building", 0.5), 2))

    def agreement(self) -> float:
        """The mean IoU with the labels."""
        shares = []
        for kind, (seen, labelled) in self.classes.items():
            found = (seen > getattr(self.thresholds(), kind)) & self.known[:, OUTPUTS.index(kind)]
            shares.append((found & labelled).sum() / (found | labelled).sum())
        return float(np.mean(shares)) if shares else 0.0

    def collapsed(self) -> list[str]:
        """The classes whose map is the same whatever the photo: blank, full or one pattern."""
        thresholds = self.thresholds()

        def variety(maps: np.ndarray, kind: str) -> float:
            return np.ma.array(maps, mask=~self.known[:, OUTPUTS.index(kind)]).var(0).mean()

        return [
            kind
            for kind, (seen, labelled) in self.classes.items()
            if variety(seen > getattr(thresholds, kind), kind)
            < LEAST_VARIETY * variety(labelled, kind)
        ]
