"""How QGIS draws a layer: by status, in the preview's colours."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

import pyarrow as pa

from ....core.classes import FeatureClass
from ....core.status import Status

VERSION = "3.22.0"
"""Of QGIS, whose XML this is. Later ones read it."""
LOOKS = {
    Status.KEPT: ("255,255,255", 0.2, "solid"),
    Status.MOVED: ("240,228,66", 0.25, "solid"),
    Status.ADDED: ("86,180,233", 0.5, "solid"),
    Status.UNSEEN: ("255,111,31", 0.5, "dash"),
}
"""Each status's red, green and blue, and its stroke's width in millimetres and pattern."""
CASING = "0,0,0,110"
"""A dark edge to each stroke, so that white shows on an empty canvas as well as on a photo."""


def renderer(feature_class: FeatureClass) -> Element:
    """Return the element that gives each status of a class its symbol."""
    root = Element("renderer-v2", type="categorizedSymbol", attr="status")
    categories, symbols = SubElement(root, "categories"), SubElement(root, "symbols")
    for status, (colour, width, pattern) in LOOKS.items():
        SubElement(categories, "category", value=status, label=status, symbol=status, render="true")
        kind = "fill" if feature_class.is_polygon else "line"
        symbol = SubElement(symbols, "symbol", name=status, type=kind, alpha="1")
        for stroke in (CASING, width + 0.2, "solid"), (f"{colour},255", width, pattern):
            layer = SubElement(symbol, "layer", {"class": "SimpleLine", "enabled": "1"})
            options = SubElement(layer, "Option", type="Map")
            for name, value in zip(("line_color", "line_width", "line_style"), stroke):
                SubElement(options, "Option", name=name, type="QString", value=str(value))
    return root


def layer_styles(classes: Sequence[FeatureClass], geometry_column: str) -> pa.Table:
    """Return the table `layer_styles`, in which QGIS finds a GeoPackage's default styles."""
    rows = []
    for feature_class in classes:
        style = Element("qgis", version=VERSION, styleCategories="Symbology")
        style.append(renderer(feature_class))
        rows.append(
            {
                **dict.fromkeys(["f_table_catalog", "f_table_schema"], ""),
                "f_table_name": feature_class.layer,
                "f_geometry_column": geometry_column,
                "styleName": feature_class.layer,
                "styleQML": tostring(style, "unicode"),
                "useAsDefault": True,
                "description": "By status",
                **dict.fromkeys(["styleSLD", "owner", "ui", "update_time"], ""),
            }
        )
    return pa.Table.from_pylist(rows)
