"""Running stages: their keys and records, Dask workers and MPI ranks."""
