"""The outside services: place names, NAIP and OpenStreetMap."""
