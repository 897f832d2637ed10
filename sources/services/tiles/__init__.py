"""Imagery from tile and map services. Each protocol comes down to a template and a `Pyramid`."""
