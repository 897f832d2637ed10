"""Vector formats, as GDAL and pyarrow read them: a file's layers, and each layer's tables."""
