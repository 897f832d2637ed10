"""The grid, its stores, resampling and rasterising."""
