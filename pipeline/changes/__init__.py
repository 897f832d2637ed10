"""Telling real changes from the model's errors, by evidence calibrated on the map itself."""
