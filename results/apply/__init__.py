"""Making the accepted edits in the user's own database, which others may have edited since the run.

`finding.py` chooses the layers, and `matching.py` each feature's row. `deciding.py` turns the
changes into edits of those rows, and only a `Target` writes. `applying.py` joins them.
"""
