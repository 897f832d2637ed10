"""A contact sheet: a grid of crops in one picture."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import pad

from ....core.files import atomic


def write_sheet(path: Path, rows: Sequence[Tensor]) -> None:
    """Write a PNG file with a black line round each crop.

    Args:
        path: The file.
        rows: For each row of the sheet, RGB crops (crops, 3, rows, columns) from 0 to 255.
    """
    cells = pad(torch.stack(list(rows)), (1, 1, 1, 1)).clamp(0, 255).byte()
    sheet = cells.permute(0, 3, 1, 4, 2).flatten(2, 3).flatten(0, 1).cpu().numpy()
    with atomic(path) as file:
        Image.fromarray(sheet).save(file, "PNG")
