"""Labels from feature services and PostGIS. A job copies them once, into a GeoPackage."""
