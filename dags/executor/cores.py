"""The processor cores that this process may use."""


def cpu_count() -> int:
    """Return their number, within any affinity or container limit. Dask is slow to import."""
    from dask import system

    return system.cpu_count()
