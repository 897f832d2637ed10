"""Scenes: finding them, describing them and warping them onto the grid."""
