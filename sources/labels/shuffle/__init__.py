"""The steps by which many workers cut labels into blocks. `partition.py` puts them in order."""
