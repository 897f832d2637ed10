"""Styles and a project for QGIS."""
