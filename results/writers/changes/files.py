"""`changes.csv`, `summary.csv`, a picture of each change, and the workbook that holds all three."""

from pathlib import Path

import numpy as np
import pandas as pd

from ....core.errors import InputError
from ....core.files import built, write_bytes
from ....core.spreadsheets import as_text
from ...finished import FinishedMap
from .pictures import GAP, SIDE, before_and_after
from .polygons import Polygons
from .rows import change_table, listed_changes, totals

PICTURES = "pictures"
SHOWN = 0.6
"""The workbook shows a picture at this share of its size."""
MOST_ROWS = 65_000
"""A sheet takes no more links."""


def change_tables(
    finished: FinishedMap, folder: Path, by: str | Path | None, by_id: str | None, units: str
) -> list[Path]:
    """Write the table of changes with their pictures, and any totals by polygon.

    Args:
        finished: The map.
        folder: Where the files go.
        by: A file of polygons, if the changes are to be totalled.
        by_id: The column that names each of them.
        units: `m` or `ft`.
    """
    view, changes = finished.view, listed_changes(finished)
    if len(changes) > MOST_ROWS:
        raise InputError(
            f"There are {len(changes):,} changes, and the table takes {MOST_ROWS:,}. Narrow them "
            "with `--status` or `--min-confidence`, or use `--format gpkg`."
        )
    table = change_table(finished, changes, units)
    table["picture"] = [f"{PICTURES}/{number}.jpg" for number in range(1, len(table) + 1)]
    sheets = {"changes": table}
    if by and by_id:
        polygons = Polygons.read(str(by), by_id, view)
        holders = polygons.holding(np.array([row.geometry for row, _ in changes], object))
        column = f"by_{by_id}" if by_id.lower() in (*table, "changes") else by_id
        table.insert(0, column, holders)
        sheets["summary"] = totals(table, column, polygons.within(view.area), units)
    with built(folder / PICTURES) as draft:
        draft.mkdir()
        for (row, _), name in zip(changes, table.picture):
            before_and_after(view, row).save(draft / Path(name).name, quality=85)
    (folder / "summary.csv").unlink(missing_ok=True)  # it would total another table
    paths = [_write_csv(rows, folder / f"{name}.csv") for name, rows in sheets.items()]
    return [*paths, _write_workbook(sheets, folder / "changes.xlsx"), folder / PICTURES]


def _write_csv(table: pd.DataFrame, path: Path) -> Path:
    texts = table.map(lambda cell: as_text(cell) if isinstance(cell, str) else cell)
    write_bytes(
        path, texts.rename(columns=as_text).to_csv(index=False, lineterminator="\r\n").encode()
    )
    return path


def _write_workbook(sheets: dict[str, pd.DataFrame], path: Path) -> Path:
    """Write each table as a sheet, in which text is typed as such. A picture leads its row."""
    from xlsxwriter import Workbook

    plain = {"strings_to_formulas": False, "strings_to_urls": False}
    with built(path) as draft, Workbook(draft, plain) as book:
        heading = book.add_format({"bold": True, "bottom": 1})
        middle = book.add_format({"valign": "vcenter"})
        link = book.add_format({"valign": "vcenter", "font_color": "blue", "underline": 1})
        for name, table in sheets.items():
            sheet = book.add_worksheet(name.capitalize())
            table = table[sorted(table, key=lambda column: column != "picture")]
            sheet.write_row(0, 0, table.columns, heading)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, len(table), table.shape[1] - 1)
            for place, column in enumerate(table):
                cells = table[column].astype(object).where(table[column].notna(), None).tolist()
                if column == "picture":
                    sheet.set_column_pixels(place, place, SHOWN * (2 * SIDE + GAP) + 4)
                    scale = {"x_scale": SHOWN, "y_scale": SHOWN, "object_position": 1}
                    for row, picture in enumerate(cells, 1):
                        sheet.set_row_pixels(row, SHOWN * SIDE + 4)
                        sheet.insert_image(row, place, path.parent / picture, scale)
                elif column == "link":
                    for row, url in enumerate(cells, 1):
                        sheet.write_url(row, place, url, link, "Preview")
                else:
                    longest = max(len(str(cell)) for cell in (column, *cells))
                    sheet.set_column(place, place, min(longest + 4, 30))
                    for row, cell in enumerate(cells, 1):
                        write = sheet.write_string if isinstance(cell, str) else sheet.write
                        write(row, place, cell, middle)
    return path
