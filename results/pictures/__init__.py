"""Imagery, probabilities and features as web map tiles."""
