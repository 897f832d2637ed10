"""The finished map: its feature table, the review, the writers and the report."""
