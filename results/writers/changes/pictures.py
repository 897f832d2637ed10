"""A change as one picture: before on the left, and after on the right."""

import shapely
from PIL import Image, ImageDraw

from ....core.status import Status
from ...layers import GIVEN
from ...pictures import chips, rasters
from ...review import RESHAPED
from ...table import Row
from ...view import View

SIDE, GAP = 360, 6
"""Of each half, and between them, in pixels."""
COLOURS = {
    GIVEN: "#ff8ad1",
    Status.ADDED: "#56b4e9",
    Status.UNSEEN: "#ff6f1f",
    Status.MOVED: "#f0e442",
    RESHAPED: "#00e0a8",
}
"""Of the change's outline, by its status. The neighbours' are white."""


def before_and_after(view: View, change: Row) -> Image.Image:
    """Return the labels over the photo, beside the map over it. Of two photos, each has its own."""
    window, layers = chips.frame(view, change), rasters.photo_layers(view)
    photos = {layer: rasters.draw(view, layer, window, SIDE, None) for layer in {*layers}}
    picture = Image.new("RGB", (2 * SIDE + GAP, SIDE), "white")
    for number, (layer, shapes) in enumerate(
        zip(layers, chips.shapes_around(view, change, window))
    ):
        half = photos[layer].convert("RGB")
        pen = ImageDraw.Draw(half, "RGBA")
        for style, shape in shapes:
            status, _, is_subject = style.partition(" ")
            colour = COLOURS.get(status, "white") if is_subject else "#ffffff70"
            for line in shapely.get_rings(shape) if shape.area else [shape]:
                xy = (shapely.get_coordinates(line) * SIDE / chips.PICTURE).ravel().tolist()
                pen.line(xy, colour, 3 if is_subject else 1, "curve")
        pen.text(
            (6, 4),
            ("Before", "After")[number],
            "white",
            font_size=16,
            stroke_width=2,
            stroke_fill="black",
        )
        picture.paste(half, (number * (SIDE + GAP), 0))
    return picture
