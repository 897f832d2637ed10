"""Training over MPI ranks. Only `strategy` and `summary` can be imported without MPI."""
