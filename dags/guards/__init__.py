"""The checks that keep a run folder's models, review, map and hand edits from being lost."""
