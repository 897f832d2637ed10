"""A PostGIS database: how users name one, connecting to it, and what its tables are like."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import parse_qsl, quote, unquote

from ...core.errors import InputError
from ...core.secrets import HIDDEN, redact
from .addresses import LISTED
from .web import require_whole

if TYPE_CHECKING:
    from psycopg import Connection

URL = re.compile(r"(?:PG:)?(?:postgres(?:ql)?|postgis)(?:\+\w+)?://(.*)", re.IGNORECASE | re.DOTALL)
PASSWORD = re.compile(r"^([^:/@?]*):(?!\d+/)(.*?)@(?=[^@/?]*(?:[/?]|$))")
"""A user and a password. With a bare `@` or `/`, a part of it would be shown as the host."""
WORDS = re.compile(r"PG:|(?:dbname|service|host)\s*=[^/\\\s]*(?:\s+\w+\s*=|$)", re.IGNORECASE)
"""The start of GDAL's spelling, or of libpq's and QGIS's."""
SETTING = re.compile(
    r"""\s*(\w+)\s*=\s*(
        '(?:\\.|[^'])*' | "(?:\\.|[^"])*"(?:\."[^"]*")?(?:\s+\(\w+\))? | \S*
    )""",
    re.VERBOSE,
)
OURS = "table", "tables", "sql", "key", "schemas", "active_schema"
"""The settings that say what is read. libpq gets the others."""
QGIS_ONLY = "srid", "type", "checkprimarykeyunicity", "estimatedmetadata", "selectatid", "authcfg"
QUERY = "query"
"""The name of a query's layer."""
WAIT_S = 5
"""For another session to let go of a table."""
LAYERS = """SELECT f_table_schema::text, f_table_name::text FROM geometry_columns
    UNION SELECT f_table_schema, f_table_name FROM geography_columns ORDER BY 1, 2"""
COLUMNS = """SELECT attname, format_type(atttypid, NULL), format_type(atttypid, atttypmod),
        atthasdef OR attidentity <> '', attgenerated <> '', count(indisunique) > 0,
        coalesce(bool_or(indisprimary), false)
    FROM pg_attribute LEFT JOIN pg_index
        ON indrelid = attrelid AND indisunique AND indnkeyatts = 1 AND indkey[0] = attnum
    WHERE attrelid = %s::regclass AND attnum > 0 AND NOT attisdropped
    GROUP BY 1, 2, 3, 4, 5, attnum ORDER BY attnum"""


class Column(NamedTuple):
    """A column of a table or of a query.

    Attributes:
        name: Its name.
        type: Its type, such as `numeric`.
        declared: The same with its limits, such as `numeric(10,2)`.
        has_default: Whether the database fills it in a new row.
        is_computed: Whether it follows from the other columns.
        is_unique: Whether no two rows may share a value in it.
        is_key: Whether it alone is the primary key.
    """

    name: str
    type: str
    declared: str
    has_default: bool = False
    is_computed: bool = False
    is_unique: bool = False
    is_key: bool = False

    @property
    def is_integer(self) -> bool:
        """Whether its values are whole, and fit into 64 bits."""
        is_whole = re.fullmatch(r"numeric\(\d+(?:, ?0)?\)", self.declared) and self._limit <= 18
        return self.type in ("smallint", "integer", "bigint") or bool(is_whole)

    @property
    def is_short_number(self) -> bool:
        """Whether it is a decimal that is not declared with more digits than a real has."""
        return self.type == "numeric" and self._limit <= 15

    @property
    def width(self) -> int:
        """The most characters of its text, or 0."""
        return self._limit if self.type.startswith("character") else 0

    @property
    def _limit(self) -> int:
        return int(limit[1]) if (limit := re.search(r"\((\d+)", self.declared)) else 0


class Relation(NamedTuple):
    """A table, a view or a query with geometry.

    Attributes:
        name: Its layer's.
        sql: What a statement calls it.
        columns: All but its geometry.
        geometry: The name of that column.
        shape: Its declared type, such as `geometry(MultiPolygon,2229)`.
        srid: The id of its CRS, or 0.
        key: The column that tells its rows apart, or "".
    """

    name: str
    sql: str
    columns: list[Column]
    geometry: str
    shape: str
    srid: int
    key: str


def is_postgis(source: object) -> bool:
    """Return whether a source is a PostgreSQL connection string, in any of its spellings."""
    return bool(URL.match(text := str(source).strip()) or WORDS.match(text))


def quoted(*names: str) -> str:
    """Return a name, or a schema's and a table's, as SQL."""
    return ".".join('"{}"'.format(name.replace('"', '""')) for name in names)


@dataclass(frozen=True)
class Database:
    """A database, and what the user asks of it.

    Attributes:
        login: libpq's settings, which may hold a password.
        wanted: Those of `OURS` that are given.
    """

    login: dict[str, str] = field(repr=False)
    wanted: dict[str, str]

    @classmethod
    def of(cls, source: str) -> "Database":
        """Return the database of a URL, of GDAL's `PG:` string, or of a layer's source in QGIS."""
        from psycopg import ProgrammingError
        from psycopg.conninfo import conninfo_to_dict

        require_whole(source := source.strip())
        if url := URL.match(source):
            login = PASSWORD.sub(
                lambda typed: f"{typed[1]}:{quote(unquote(typed[2]), '')}@", url[1]
            )
            base, _, query = login.partition("?")
            settings, start = dict(parse_qsl(query)), f"postgresql://{base}"
        else:
            words, _, sql = re.sub(r'(?is)^PG:\s*(?:"(.*)"$)?', r"\1", source).partition(" sql=")
            pairs = [(name.lower(), _unquoted(value)) for name, value in SETTING.findall(words)]
            settings, start = dict(pairs) | {"sql": _unquoted(sql.strip())}, ""
        given = {name: value for name, value in settings.items() if value and name not in QGIS_ONLY}
        wanted = {name: given.pop(name) for name in OURS if name in given}
        try:
            parsed = conninfo_to_dict(start, **given)
        except ProgrammingError:  # its message may quote the password
            raise InputError(
                "Cannot read the database's connection string. Write it like "
                "`postgresql:`, two slashes, and `USER@HOST/DATABASE?table=NAME`."
            ) from None
        return cls({name: str(value) for name, value in parsed.items()}, wanted)

    @property
    def name(self) -> str:
        """What messages call it, such as `the database gis on db:5432`."""
        host = ":".join(filter(None, map(self.login.get, ("host", "port"))))
        name = self.login.get("dbname") or self.login.get("service") or "of the environment"
        return f"the database {name} on {host}" if host else f"the database {name}"

    @property
    def identity(self) -> tuple[str, dict[str, str]]:
        """All that decides which rows are read."""
        return self.name, self.wanted

    @contextmanager
    def connected(self, writes: bool = False) -> Iterator["Connection"]:
        """Yield a connection in a transaction. Leaving takes back whatever is not committed."""
        import psycopg

        try:
            connection = psycopg.connect(**{"connect_timeout": "15", **self.login})  # type: ignore[arg-type]
            try:
                connection.execute(f"SET lock_timeout = '{WAIT_S}s'; SET timezone = 'UTC'")
                connection.commit()
                connection.read_only = not writes
                yield connection
            finally:
                connection.close()
        except psycopg.Error as error:
            raise InputError(self._explain(error, writes)) from None

    def layers(self, connection: "Connection") -> dict[str, str]:
        """Return by name the SQL of the layers that the user named, or else of all with geometry.

        A table is named with its schema only if another schema has one of its name.
        """
        table, sql = self.wanted.get("table", self.wanted.get("tables", "")), self.wanted.get("sql")
        if table.startswith(('"(', "(")) or (sql and not table):
            query = re.sub(r'^"(.*)"(\s+\(\w+\))?$', r"\1", table, flags=re.DOTALL) or str(sql)
            return {QUERY: f"({query.rstrip('; ')}\n) AS {QUERY}"}
        every = connection.execute(LAYERS).fetchall()
        schemas = self.wanted.get("schemas", self.wanted.get("active_schema", ""))
        tables = [one for one in every if not schemas or one[0] in schemas.split(",")]
        if table:
            tables = [self._named(name, tables) for name in table.split(",")]
        names = [name for _, name in every]
        layers = {
            name if names.count(name) == 1 else f"{schema}.{name}": quoted(schema, name)
            for schema, name in tables
        }
        if sql:  # QGIS's filter
            return {
                name: f"(SELECT * FROM {one} WHERE {sql}\n) AS rows" for name, one in layers.items()
            }
        return layers

    def relation(self, connection: "Connection", name: str) -> Relation:
        """Return the description of one of the `layers`."""
        sql = self.layers(connection)[name]
        if is_query := sql.startswith("("):
            fields = connection.execute(f"SELECT * FROM {sql} LIMIT 0").description or ()
            ask = "SELECT format_type(%s, NULL)"
            kinds = [connection.execute(ask, [one.type_code]).fetchall()[0][0] for one in fields]
            columns = [Column(one.name, kind, one.type_display) for one, kind in zip(fields, kinds)]
        else:
            columns = [*map(Column._make, connection.execute(COLUMNS, [sql]))]
        shapes = [one for one in columns if one.type.endswith(("geometry", "geography"))]
        told = re.findall(r"\((\w+)\)$", self.wanted.get("table", self.wanted.get("tables", "")))
        if not (shapes := [one for one in shapes if one.name in told] or shapes):
            raise InputError(f"The {name} of {self.name} has no column of geometry. Select one.")
        geometry, *_ = shapes
        srids = f"SELECT ST_SRID({quoted(geometry.name)}) FROM {sql}"
        first = f"{srids} WHERE {quoted(geometry.name)} IS NOT NULL LIMIT 1"
        [srid] = connection.execute(first).fetchone() or [4326]
        keys = (one.name for one in columns if one.is_key)
        key = next(keys, "") or self.wanted.get("key", "").strip('"')
        if key not in (one.name for one in columns) or (is_query and "," in key):
            key = ""
        others = [one for one in columns if one is not geometry]
        return Relation(name, sql, others, geometry.name, geometry.declared, srid, key)

    def _named(self, name: str, tables: list[tuple[str, str]]) -> tuple[str, str]:
        """Return the schema and the name of a table, as it is spelt or else in any letter case."""
        name = re.sub(r'"|\s*\(\w+\)$', "", name).strip()
        for fold in str, str.lower:
            if found := [
                one for one in tables if fold(name) in (fold(one[1]), fold(".".join(one)))
            ]:
                return min(found, key=lambda one: one[0] != "public")
        raise InputError(
            f"There is no table {name} with geometry in {self.name}. It has "
            f"{', '.join(name for _, name in tables[:LISTED]) or 'none that you may read'}."
        )

    def _explain(self, error: Exception, writes: bool) -> str:
        """Return the cause and the remedy of an error of the database's, without the password."""
        cause = " ".join(str(error).splitlines()[0].split()).rstrip(".")
        cause = redact(
            cause.replace(word, HIDDEN) if (word := self.login.get("password")) else cause
        )
        state = getattr(error, "sqlstate", None) or ""
        if state == "55P03":
            cause, remedy = (
                "another session has locked a table",
                "Save the edits there, and try again",
            )
        elif state.startswith(("22", "23", "P0")) and writes:
            cause = f"one of its rules refuses an edit ({cause})"
            remedy = "Relax the rule or give the column a default, or reject that change"
        else:
            remedy = "Check the connection string, your rights, and that the database has PostGIS"
        start = "Nothing was changed in" if writes else "Cannot read"
        return f"{start} {self.name}: {cause}. {remedy}."


def _unquoted(value: str) -> str:
    """Return a value of libpq's or QGIS's without its single quotes and their escapes."""
    is_quoted = len(value) > 1 and value[0] == value[-1] == "'"
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value
