"""Choosing the layers of a delivery that are buildings and roads."""
