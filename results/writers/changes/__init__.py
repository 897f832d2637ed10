"""The table of changes: as CSV, and as a workbook with a picture of each."""
