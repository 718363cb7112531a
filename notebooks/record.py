"""A snapshot of the daemon's record, opened read-only."""

import os
import sys
from pathlib import Path

import duckdb
import polars as pl


class SnapshotError(Exception):
    """The file is not a snapshot that can be read."""


class Record:
    def __init__(self, path: Path) -> None:
        remedy = "Make one with: sre-daemon snapshot FILE --config sre.toml"
        try:
            self._database = duckdb.connect(
                path, read_only=True, config={"autoinstall_known_extensions": False}
            )
            self._database.execute("SET TimeZone = 'UTC'")
            self._database.execute("SELECT 1 FROM schema_version, incidents LIMIT 0")
        except duckdb.CatalogException as error:
            raise SnapshotError(f"{path} is not a snapshot of sre-daemon. {remedy}") from error
        except duckdb.Error as error:
            raise SnapshotError(f"Cannot open {path} as a snapshot ({error}). {remedy}") from error

    @classmethod
    def from_environment(cls) -> "Record":
        if "SRE_SNAPSHOT" not in os.environ:
            raise SnapshotError("No snapshot is named. Start with: notebooks/open SNAPSHOT")
        return cls(Path(os.environ["SRE_SNAPSHOT"]))

    def query(self, sql: str, **parameters: object) -> pl.DataFrame:
        """Runs `sql`, with each `$name` in it bound to the argument of that name. Times are in UTC."""
        return pl.DataFrame(self._database.sql(sql, params=parameters))


if __name__ == "__main__":
    try:
        Record.from_environment()
    except SnapshotError as problem:
        sys.exit(str(problem))
