"""The user's values, from the JSON in `tags` back to the types that their columns had."""

import json
from collections.abc import Collection, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import pandas as pd
import pyarrow as pa
from pyarrow import types

DATE_TIME = {b"GDAL:OGR:type": b"DateTime"}
"""Marks text that GDAL reads and writes as a date and time, each value with its own zone."""
EXACT_DIGITS = 15
"""A decimal of no more digits survives as a double."""


def is_date_time(field: pa.Field) -> bool:
    """Return whether a column is one of GDAL's of dates and times."""
    return DATE_TIME.items() <= (field.metadata or {}).items()


def has_zone(text: str) -> bool:
    """Return whether a date and time states its zone."""
    return datetime.fromisoformat(text).tzinfo is not None


def for_parquet(field: pa.Field, zones: Collection[bool]) -> pa.Field:
    """Return a declared column as Parquet holds it.

    Args:
        field: As the user's file declared it.
        zones: For GDAL's dates and times, `has_zone` of the values. They stay text if only some do.
    """
    if is_date_time(field) and len(zones) < 2:
        return pa.field(field.name, pa.timestamp("ms", "UTC" if True in zones else None))
    return field


def for_gdal(field: pa.Field) -> pa.Field | None:
    """Return a declared column as GDAL holds it without loss, or None to go by its values."""
    kind = field.type
    if types.is_timestamp(kind):
        return pa.field(field.name, pa.string(), metadata=DATE_TIME)
    if types.is_decimal(kind) and kind.precision <= EXACT_DIGITS:
        return pa.field(field.name, pa.float64())
    if types.is_date(kind):
        return pa.field(field.name, pa.date32())
    if _is_binary(kind):
        return field.with_type(pa.binary())
    is_number = (types.is_integer(kind) and kind != pa.uint64()) or types.is_floating(kind)
    is_json = getattr(kind, "extension_name", None) == "arrow.json"
    return field if is_number or is_json or kind in (pa.bool_(), pa.string()) else None


def to_array(values: Sequence[Any], data_type: pa.DataType) -> pa.Array:
    """Return JSON values as an array of a type."""
    if isinstance(data_type, pa.BaseExtensionType):
        if data_type.extension_name == "arrow.uuid":
            values = [value and UUID(value).hex for value in values]
        return data_type.wrap_array(to_array(values, data_type.storage_type))
    return pa.array([_restored(value, data_type) for value in values], data_type)


def _is_binary(kind: pa.DataType) -> bool:
    tests = types.is_binary, types.is_large_binary, types.is_binary_view, types.is_fixed_size_binary
    return any(test(kind) for test in tests)


def _restored(value: Any, kind: pa.DataType) -> Any:
    """Return a JSON value as the Python value that Arrow takes for a type."""
    if value is None or types.is_integer(kind) or types.is_boolean(kind):
        return value
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if types.is_floating(kind):
        return float(value)
    if _is_binary(kind):
        return bytes.fromhex(value)
    if types.is_struct(kind):
        return {field.name: _restored(value[field.name], field.type) for field in kind}
    if types.is_map(kind):
        return [(_restored(k, kind.key_type), _restored(v, kind.item_type)) for k, v in value]
    if types.is_nested(kind):
        return [_restored(item, kind.value_type) for item in value]
    for is_type, parse in (
        (types.is_date, date.fromisoformat),
        (types.is_time, time.fromisoformat),
        (types.is_timestamp, pd.Timestamp),
        (types.is_duration, pd.Timedelta),
        (types.is_decimal, Decimal),
    ):
        if is_type(kind):
            return parse(value)
    return value
