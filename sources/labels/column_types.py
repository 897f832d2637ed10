"""The types that the user's files declare for their columns, which JSON alone would lose."""

import base64
from collections import defaultdict
from collections.abc import Iterable

import pyarrow as pa

from ..vectors import Batch

KEPT_METADATA = b"GDAL:OGR:type", b"GDAL:OGR:subtype", b"GDAL:OGR:width"
"""What GDAL says of a column's type beyond Arrow's."""
UNDECLARED = {b"mapmend:undeclared": b""}
"""The metadata of a column whose file gives it no type."""


def columns_of(batch: Batch) -> pa.Schema:
    """Return a batch's columns: with their types if its file declares any, else `UNDECLARED`."""
    if batch.schema:
        return pa.schema(map(_bare, batch.schema))
    names = dict.fromkeys(name for row in batch.rows for name in row)
    return pa.schema(pa.field(name, pa.null(), metadata=UNDECLARED) for name in names)


class ColumnTypes:
    """Gathers each class's columns. One on which its layers disagree has no declared type."""

    def __init__(self) -> None:
        self.fields: dict[str, dict[str, pa.Field | None]] = defaultdict(dict)

    def add(self, kinds: Iterable[str], columns: pa.Schema) -> None:
        """Note the `columns_of` a batch that holds labels of the classes of these names."""
        fields = {field.name: None if field.metadata == UNDECLARED else field for field in columns}
        for known in (self.fields[kind] for kind in kinds):
            for name, field in fields.items():
                known[name] = _common(known.get(name, field), field)

    def stored(self) -> dict[str, str]:
        """Return by class name the schema of the columns with a declared type, as text."""
        schemas = {
            kind: pa.schema(filter(None, fields.values())) for kind, fields in self.fields.items()
        }
        return {kind: write_types(schema) for kind, schema in schemas.items() if len(schema)}


def write_types(schema: pa.Schema) -> str:
    """Return a schema as text."""
    return base64.b64encode(schema.serialize()).decode()


def read_types(stored: str) -> pa.Schema:
    """Return the schema for which `write_types` gave some text."""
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
