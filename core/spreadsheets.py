"""Text that stays text when a spreadsheet opens a CSV file."""

import re

FORMULA = re.compile(r"(?!-\d+$)\s*[-=+@]")
"""The start of a cell that a spreadsheet computes. A negative number is not one."""


def as_text(cell: str) -> str:
    """Return a cell with the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return f"'{cell}" if FORMULA.match(cell) else cell
