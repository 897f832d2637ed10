"""The tile server and the review."""
