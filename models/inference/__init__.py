"""Probabilities from a trained network."""
