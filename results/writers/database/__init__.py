"""The map, or just its edits, in the schema that the labels came in."""
