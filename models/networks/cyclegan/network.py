"""The CycleGAN: the U-Net draws a map of a photo, and a second generator paints a photo of a map.

Only the U-Net predicts. It has batch statistics, which are fixed by then, where the usual instance
normalisation would make a pixel depend on the whole of its window.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.func import functional_call
from torch.nn.functional import interpolate

from ....core.errors import MapmendError
from ...bundle import Bundle
from ...crops import Batch, BatchSource
from ...device import Device
from ...predictions import predict_crops
from ..unet import UNet, segmentation_loss
from .collapse import has_collapsed
from .discriminator import Discriminator
from .generator import PhotoGenerator
from .palette import BUILDING_PLANE, to_picture, to_probabilities
from .sheet import write_sheet

PHOTO_CYCLE_WEIGHT = 1
"""Of the loss between a photo and the one that is painted from its map."""
MAP_CYCLE_WEIGHT = 3
"""Of the loss between labels and the map that is drawn from their painted photo."""
BUILDING_EXTRA = 2
"""A building's pixel counts this much more in a cycle than others."""
SUPERVISED_WEIGHT = 20
"""Of the loss between a photo's map and its own targets. The cycles alone learn no usable map."""
MAP_ADVERSARIAL_WEIGHT, MAP_NOISE = 0.1, 0.3
"""The map discriminator's weight in the U-Net's loss, and the deviation of the noise on its input.

It tells a drawn map from labels too easily.
"""
SHEET_CROPS = 10
"""The columns of the contact sheet."""


class CycleGAN(UNet):
    """A U-Net with a photo generator and two discriminators, which only training uses.

    The attributes' names are keys in bundles and checkpoints.
    """

    learning_rate, momentum = 1e-3, 0.5

    def __init__(self, bundle: Bundle) -> None:
        super().__init__(bundle)
        self.painter = PhotoGenerator(bundle.bands)
        self.map_critic, self.photo_critic = Discriminator(3), Discriminator(bundle.bands)

    def muon_kernels(self) -> list[Tensor]:
        """Return none: the balance between generators and discriminators is set for Adam."""
        return []

    def draw_map(self, photo: Tensor) -> Tensor:
        """Return the map pictures of normalised photos. They hold the U-Net's own probabilities."""
        return to_picture(self.unet(photo).float().sigmoid())

    def loss(
        self, pixels: Tensor, target: Tensor, weight: Tensor, rng: np.random.Generator
    ) -> Tensor:
        """Return the sum of the losses of both generators and both discriminators.

        Half of the crops give their photos, and the others, from elsewhere, their maps. A cycle
        trains only its second generator, so the first cannot pass it a hidden code.
        """
        pixels, target, weight = self._enlarged(pixels, target, weight)
        photo, photo_of_labels = self.normalise(pixels).chunk(2)
        labels_of_photo, labels = target.chunk(2)
        photo_weight, map_weight = weight.chunk(2)
        labels = labels * map_weight
        painted = self.painter(to_picture(labels), rng)
        drawn = self.draw_map(photo)
        probabilities = to_probabilities(drawn) * photo_weight
        repainted = self.painter(to_picture(probabilities.detach().round()), rng)

        # Each takes on the other's holes, so both have the same.
        real_map = _with_noise(to_picture(labels * photo_weight), rng)
        fake_map = _with_noise(to_picture(probabilities * map_weight), rng)
        total = MAP_ADVERSARIAL_WEIGHT * self.map_critic.generator_loss(fake_map)
        total = total + self.map_critic.loss(real_map, fake_map, rng)
        adversarial = self.photo_critic.generator_loss(painted)
        total += adversarial + self.photo_critic.loss(photo, painted, rng)
        total += PHOTO_CYCLE_WEIGHT * cycle_loss(
            repainted, photo, probabilities, photo_weight.amax(1, keepdim=True)
        )
        redrawn = self._logits_of_painted(painted.detach())
        total += MAP_CYCLE_WEIGHT * segmentation_loss(redrawn, labels, map_weight)
        logits = to_probabilities(drawn).logit(1e-6)
        total += SUPERVISED_WEIGHT * segmentation_loss(logits, labels_of_photo, photo_weight)
        total += PHOTO_CYCLE_WEIGHT * cycle_loss(
            painted, photo_of_labels, labels, map_weight.amax(1, keepdim=True)
        )
        return total

    def check_trained(
        self, training: BatchSource, validation: BatchSource, device: Device, sheet: Path
    ) -> None:
        """Write the contact sheet, and raise `MapmendError` if the map generator has collapsed.

        A collapsed one must not come near the user's map.
        """
        write_sheet(sheet, self._sheet_rows(validation.batch(0), device))
        predictions = predict_crops(self, self.bundle, training, device)
        layers = [
            feature_class.layer
            for feature_class, prediction in predictions.items()
            if has_collapsed(prediction)
        ]
        if layers:
            raise MapmendError(
                f"The CycleGAN has collapsed: it draws the same {' and '.join(layers)}, or none, "
                f"for every photo ({sheet}). Nothing was mended with it. Use `--model unet`, or "
                "try another `--seed` or more `--steps`."
            )

    def _enlarged(self, pixels: Tensor, target: Tensor, weight: Tensor) -> tuple[Tensor, ...]:
        """Return a minibatch at the bundle's `zoom`, which an adapted U-Net may bring."""
        if (zoom := self.bundle.zoom) == 1:
            return pixels, target, weight
        masks = (
            interpolate(one, scale_factor=zoom, mode="nearest-exact") for one in (target, weight)
        )
        return interpolate(pixels, scale_factor=zoom, mode="bicubic"), *masks

    def _logits_of_painted(self, painted: Tensor) -> Tensor:
        """Return logits by the painted photos' own batch statistics, which are not kept."""
        statistics = {name: buffer.clone() for name, buffer in self.unet.named_buffers()}
        return functional_call(self.unet, statistics, painted)

    def _sheet_rows(self, batch: Batch, device: Device) -> list[Tensor]:
        """Return photos, their drawn maps, the photos painted from those, and their labels."""
        crops = (device.upload(array[:SHEET_CROPS]).float() for array in batch)
        pixels, target, weight = self._enlarged(*crops)
        self.eval()
        with torch.inference_mode(), device.autocast():
            drawn = to_picture(to_probabilities(self.draw_map(self.normalise(pixels))) * weight)
            painted = self.painter(drawn.sign(), np.random.default_rng(0))
        painted = painted * self.bundle.deviation + self.bundle.mean
        labels = to_picture(target)
        return [pixels[:, :3], (drawn + 1) * 127.5, painted[:, :3], (labels + 1) * 127.5]


def cycle_loss(generated: Tensor, photo: Tensor, probabilities: Tensor, weight: Tensor) -> Tensor:
    """Return the mean absolute difference of two photos, in which buildings weigh more.

    Args:
        generated: Normalised, (crops, bands, rows, columns).
        photo: The real one, likewise.
        probabilities: (crops, 3, rows, columns). They say where the buildings are.
        weight: (crops, 1, rows, columns), 0 or 1.
    """
    building = probabilities[:, [BUILDING_PLANE]].detach()
    return ((generated - photo).abs() * weight * (1 + BUILDING_EXTRA * building)).mean()


def _with_noise(picture: Tensor, rng: np.random.Generator) -> Tensor:
    """Return a map picture with Gaussian noise added."""
    return picture + picture.new_tensor(rng.normal(0, MAP_NOISE, picture.shape))
