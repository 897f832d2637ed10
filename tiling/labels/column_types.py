"""The types that the user's files declare for their columns, which JSON alone would lose."""

import base64
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from ..vectors import Batch

KEPT_METADATA = b"GDAL:OGR:type", b"GDAL:OGR:subtype", b"GDAL:OGR:width"
"""What GDAL says of a column's type beyond Arrow's."""


class ColumnTypes:
    """Gathers each class's columns. One on which its layers disagree has no declared type."""

    def __init__(self) -> None:
        self.fields: dict[str, dict[str, pa.Field | None]] = defaultdict(dict)

    def add(self, kinds: Iterable[str], batch: Batch) -> None:
        """Note the columns of a batch that holds labels of the classes of these names."""
        declared = {field.name: _bare(field) for field in batch.schema or ()}
        fields = declared or dict.fromkeys(name for row in batch.rows for name in row)
        for known in (self.fields[kind] for kind in kinds):
            for name, field in fields.items():
                known[name] = _common(known.get(name, field), field)

    def stored(self) -> dict[str, str]:
        """Return by class name the schema of the columns with a declared type, as text."""
        schemas = {
            kind: pa.schema(filter(None, fields.values())) for kind, fields in self.fields.items()
        }
        return {
            kind: base64.b64encode(schema.serialize()).decode()
            for kind, schema in schemas.items()
            if len(schema)
        }


def read_types(stored: str) -> pa.Schema:
    """Return one of the schemas that `ColumnTypes.stored` gave."""
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(stored)))


def _bare(field: pa.Field) -> pa.Field:
    """Return a column's name and type alone. It takes nulls, as additions have no values."""
    data_type = field.type.value_type if pa.types.is_dictionary(field.type) else field.type
    metadata = {k: v for k, v in (field.metadata or {}).items() if k in KEPT_METADATA}
    return pa.field(field.name, data_type, metadata=metadata or None)


def _common(first: pa.Field | None, second: pa.Field | None) -> pa.Field | None:
    """Return the type that two columns of one name share, if any. Widths may differ."""
    if first is None or second is None or first.type != second.type:
        return None
    return first if first.metadata == second.metadata else first.remove_metadata()
