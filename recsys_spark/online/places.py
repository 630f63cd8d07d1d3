"""Files through PyArrow's filesystems, which reach local disks and object stores without Java."""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import fs

from recsys_spark.errors import ConfigError, InputError
from recsys_spark.schema import backup_name


@dataclass(frozen=True)
class Place:
    """A file or a folder."""

    filesystem: Any
    path: str

    @classmethod
    def of(cls, place: str | Path) -> Self:
        text = re.sub("^file:(//)?", "", str(place))
        if not re.match(r"[A-Za-z][\w+.-]+:/", text):
            return cls(fs.LocalFileSystem(), str(Path(text).expanduser().absolute()))
        if not text.startswith(("s3a:", "s3:", "gs:", "abfs:", "abfss:")):
            raise ConfigError(
                f"Only Java can read {text.partition(':')[0]}. Copy the run to a disk."
            )
        filesystem, path = fs.FileSystem.from_uri(re.sub("^s3a:", "s3:", text))
        return cls(filesystem, path.rstrip("/"))

    def __truediv__(self, name: str) -> Place:
        return Place(self.filesystem, f"{self.path}/{name}")

    def __str__(self) -> str:
        return self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def exists(self) -> bool:
        return bool(self.filesystem.get_file_info(self.path).type != fs.FileType.NotFound)

    def current_text(self) -> str | None:
        """As `Location.current_text`: also while a job replaces the file; None with no file."""
        backup = f"{self.path.rpartition('/')[0]}/{backup_name(self.name)}"
        for path in self.path, backup, self.path:
            try:
                with self.filesystem.open_input_stream(path) as stream:
                    return str(stream.read().decode())
            except FileNotFoundError, NotADirectoryError:
                continue
        return None

    def json(self) -> Any:
        with self._reading():
            return json.loads(self.current_text() or "")

    def files(self) -> list[Place]:
        """This file, or those of this folder that Spark would read."""
        with self._reading():
            if self.filesystem.get_file_info(self.path).is_file:
                return [self]
            found = self.filesystem.get_file_info(fs.FileSelector(self.path))
        names = sorted(each.base_name for each in found if each.base_name[0] not in "._")
        return [self / name for name in names]

    def tables(self, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Each row group of these Parquet files."""
        for file in self.files():
            with file._reading(), pq.ParquetFile(file.path, filesystem=self.filesystem) as parquet:
                yield parquet.schema_arrow.empty_table().select(
                    columns or parquet.schema_arrow.names
                )
                for group in range(parquet.num_row_groups):
                    yield parquet.read_row_group(group, columns)

    def table(self, columns: list[str] | None = None) -> pa.Table:
        with self._reading():
            return pa.concat_tables(self.tables(columns))

    def rows_where(self, columns: list[str], test: Callable[..., Any]) -> list[dict[str, Any]]:
        """The rows for which `test(*those columns)` is true. The rest is read only near them."""
        rows = []
        for file in self.files():
            with file._reading(), pq.ParquetFile(file.path, filesystem=self.filesystem) as parquet:
                for group in range(parquet.num_row_groups):
                    found = test(*parquet.read_row_group(group, columns).columns)
                    if pc.any(found).as_py():
                        rows += parquet.read_row_group(group).filter(found).to_pylist()
        return rows

    def fingerprint(self) -> str:
        """Text that changes whenever these files do. Spark gives each write's files new names."""
        found = self.filesystem.get_file_info([file.path for file in self.files()])
        return str([(each.path, each.size, each.mtime_ns) for each in found])

    def size(self) -> int:
        return int(self.filesystem.get_file_info(self.path).size)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise InputError(f"{self} is missing or damaged: {error}") from None
