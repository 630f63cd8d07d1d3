"""Files through Hadoop's FileSystem for the path's own scheme, so cluster credentials apply."""

from __future__ import annotations

import re
import time
from collections.abc import Generator, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyspark.sql import SparkSession

from recsys_spark.engine.cleanup import liveness
from recsys_spark.engine.failures import GatewayError, JvmError
from recsys_spark.engine.local_files import LocalFile
from recsys_spark.schema import backup_name

DRAFT = rf"\.(.+)\.(?:[0-9a-f]{{32}}|{liveness.SUFFIX})"
"""The name under which `write_text` prepares a file. Its group is the file's own name."""
FILE_ERRORS = (OSError, GatewayError)
"""What a `Location` or a `LocalFile` raises when its filesystem refuses or cannot be reached."""

_STALE_DRAFT_SECONDS = 600
_READ_RETRIES = 10
# These replace an object in one step when it is closed.
_OBJECT_STORES = {"s3", "s3a", "s3n", "gs", "oss", "cos"}


class Location:
    """A file or folder anywhere that Spark can reach.

    A relative path starts at the working directory. An absolute one with no scheme is on the
    default filesystem, as elsewhere in Spark.
    """

    def __init__(self, spark: SparkSession, path: str | Path) -> None:
        text = str(path)
        if not re.match(r"/|[A-Za-z][\w+.-]+:/", text):
            text = f"file:{Path(text).expanduser().absolute()}"
        self.spark = spark
        jvm: Any = spark._jvm
        self._jvm = jvm
        self._hadoop = jvm.org.apache.hadoop.fs
        self._conf = spark._jsparkSession.sessionState().newHadoopConf()
        self._bind(self._hadoop.Path(text))

    def _bind(self, path: Any) -> None:
        self._fs = path.getFileSystem(self._conf)
        self._path = self._fs.makeQualified(path)
        self.uri: str = self._path.toString()
        if self.uri.startswith("file:"):
            # Checksum files beside ours would turn an edit by hand into a read error.
            self._fs = self._hadoop.FileSystem.getLocal(self._conf).getRawFileSystem()

    def _at(self, path: Any) -> Location:
        """Another path with this one's Hadoop settings, which are slow to build."""
        other = object.__new__(Location)
        other.__dict__.update(self.__dict__)
        other._bind(path)
        return other

    def __truediv__(self, name: str) -> Location:
        return self._at(self._hadoop.Path(f"{self.uri}/{name}"))

    def __str__(self) -> str:
        return self.uri.removeprefix("file:")

    @property
    def name(self) -> str:
        return self.uri.rsplit("/", 1)[-1]

    @property
    def scheme(self) -> str:
        return self.uri.partition(":")[0]

    @property
    def parent(self) -> Location:
        return self._at(self._path.getParent())

    @property
    def literal(self) -> str:
        """The path for Spark's readers, which would take some characters as a glob."""
        return without_glob(self.uri)

    def exists(self) -> bool:
        return bool(self._fs.exists(self._path))

    def modified(self) -> float:
        """When it last changed, in epoch seconds."""
        return float(self._fs.getFileStatus(self._path).getModificationTime() / 1000)

    def direct(self) -> Location | LocalFile:
        """The same place, reached without the JVM if it is on a local disk."""
        return LocalFile(str(self)) if self.uri.startswith("file:") else self

    def children(self, prefix: str = "") -> list[Location]:
        """What this folder holds, or only the entries whose names start with `prefix`."""
        # The JVM filters, because each entry that reaches Python costs several calls.
        filters = [self._hadoop.GlobFilter(f"{without_glob(prefix)}*")] if prefix else []
        return sorted((self._at(status.getPath()) for status in self._listing(*filters)), key=str)

    def _listing(self, *filters: Any) -> Any:
        try:
            return self._fs.listStatus(self._path, *filters) if self.exists() else []
        except JvmError:
            if self.exists():
                raise
            return []  # Another job has just removed it.

    def file_sizes(self) -> dict[str, int]:
        """The bytes in each file at any depth of this folder, by its path from here."""
        sizes: dict[str, int] = {}
        for status in self._listing():
            name = status.getPath().getName()
            if status.isDirectory():
                inside = self._at(status.getPath()).file_sizes()
                sizes |= {f"{name}/{path}": size for path, size in inside.items()}
            else:
                sizes[name] = status.getLen()
        return sizes

    def is_folder(self) -> bool:
        return bool(self._fs.isDirectory(self._path))

    def remove_if_link(self) -> bool:
        """If this is a symbolic link on a local disk, remove it and not what it leads to."""
        link = self._as_link()
        if link:
            link.unlink()
        return link is not None

    def is_link(self) -> bool:
        return self._as_link() is not None

    def _as_link(self) -> Path | None:
        # Resolving looks through a viewfs mount.
        folder = self._at(self._fs.resolvePath(self._path.getParent()))
        local = Path(str(folder), self.name)
        return local if folder.uri.startswith("file:") and local.is_symlink() else None

    def data_files(self) -> list[Location]:
        """The files that Spark sees in this file, folder or glob, at any depth."""
        if self.exists():
            pattern = self.literal
        elif self._fs.globStatus(self._path):
            pattern = self.uri
        else:
            return []
        listing = self.spark.read.load(pattern, "binaryFile", recursiveFileLookup=True)
        return [self._at(self._hadoop.Path(unquote(uri))) for uri in sorted(listing.inputFiles())]

    def size(self) -> int:
        return int(self._fs.getFileStatus(self._path).getLen())

    def java_stream(self) -> closing[Any]:
        """A Java InputStream of the file's bytes, for a `with` statement."""
        return closing(self._fs.open(self._path))

    def read_chunks(self, size: int) -> Generator[bytes]:
        """The content, decompressed as Spark would, in pieces of `size` bytes but for the last."""
        codecs = self._jvm.org.apache.hadoop.io.compress.CompressionCodecFactory(self._conf)
        codec = codecs.getCodec(self._path)
        stream = self._fs.open(self._path)
        try:
            stream = codec.createInputStream(stream) if codec else stream
            while True:
                # Py4J cannot fill an array in place, so the bytes gather on the JVM's side.
                chunk = self._jvm.java.io.ByteArrayOutputStream()
                if not self._jvm.org.apache.commons.io.IOUtils.copyLarge(stream, chunk, 0, size):
                    return
                yield bytes(chunk.toByteArray())
        finally:
            stream.close()

    def write_chunks(self, chunks: Iterable[bytes]) -> None:
        with closing(self._fs.create(self._path, True)) as stream:
            for chunk in chunks:
                stream.write(bytearray(chunk))

    def join(self, parts: list[Location], header_bytes: int) -> None:
        """Move these files into this one, with the header that they all have only at the start."""
        with closing(self._fs.create(self._path, False)) as target:
            for number, part in enumerate(parts):
                with part.java_stream() as source:
                    source.seek(header_bytes if number else 0)
                    self._jvm.org.apache.hadoop.io.IOUtils.copyBytes(source, target, 1 << 20, False)
                part.delete()

    def make_folder(self) -> bool:
        return bool(self._fs.mkdirs(self._path))

    def permissions(self) -> int:
        """The mode bits, such as 0o755."""
        return int(self._fs.getFileStatus(self._path).getPermission().toShort())

    def set_permissions(self, mode: int) -> None:
        self._fs.setPermission(self._path, self._hadoop.permission.FsPermission(f"{mode:03o}"))

    def delete(self, *, recursive: bool = True) -> None:
        self._fs.delete(self._path, recursive)

    def read_text(self) -> str:
        with self.java_stream() as stream:
            return bytes(self._jvm.org.apache.commons.io.IOUtils.toByteArray(stream)).decode()

    def write_text(self, text: str) -> None:
        """Write or replace a small file. `current_text` gives the old text or the new, whole.

        On a filesystem that cannot replace a file in one step, such as Azure's, the old file is
        its `backup` for a moment, or until `restore` if this process is killed.
        """
        if self.scheme in _OBJECT_STORES:
            self.write_chunks([text.encode()])
            return
        self.parent.make_folder()
        # Resolving looks through a viewfs mount to the filesystem whose rename is atomic.
        folder = self._at(self._fs.resolvePath(self._path.getParent()))
        target = folder / self.name
        target._remove_stale_drafts()
        draft = folder / liveness.named_after_this_process(f".{self.name}.")
        try:
            draft.write_chunks([text.encode()])
            draft._replace(target)
        except BaseException:
            with suppress(*FILE_ERRORS):
                draft.delete()
            raise

    @property
    def backup(self) -> Location:
        return self.parent / backup_name(self.name)

    def current_text(self) -> str | None:
        """The text of a file that `write_text` may be replacing, or None if there is no file."""

        def read() -> str | None:
            found = (file for file in (self, self.backup, self) if file.exists())
            return next(map(Location.read_text, found), None)

        for _ in range(_READ_RETRIES):
            with suppress(JvmError):  # The file has been moved or, on S3, replaced during the read.
                return read()
        return read()

    def restore(self) -> None:
        """Clear up after a killed `write_text`. Nobody else may be writing the file."""
        if self.backup.exists() and not self.exists():
            self.backup.move_to(self)
        self.backup.delete()

    def _remove_stale_drafts(self) -> None:
        """Remove the drafts of this file that killed writers have left."""
        with suppress(*FILE_ERRORS):
            for draft in self.parent.direct().children(f".{self.name}."):
                if not re.fullmatch(DRAFT, draft.name):
                    continue
                is_stale = time.time() - draft.modified() > _STALE_DRAFT_SECONDS
                if is_stale or liveness.is_running(draft.name) is False:
                    draft.delete(recursive=False)

    def _replace(self, target: Location) -> None:
        if target.scheme == "hdfs":  # Only this form of its rename overwrites.
            overwrite = getattr(self._hadoop, "Options$Rename")
            gateway: Any = self.spark.sparkContext._gateway
            options = gateway.new_array(overwrite, 1)
            options[0] = overwrite.OVERWRITE
            context = self._hadoop.FileContext.getFileContext(target._path.toUri(), self._conf)
            context.rename(self._path, target._path, options)
            return
        try:
            self.move_to(target)
        except FILE_ERRORS:
            if not target.exists():
                raise
            target.backup.delete()
            try:
                target.move_to(target.backup)
                self.move_to(target)
            except BaseException:
                target.restore()
                raise
        target.backup.delete()

    def move_to(self, target: Location) -> None:
        if not self._fs.rename(self._path, target._path):
            raise OSError(f"Cannot rename {self} to {target.name}.")


def without_glob(text: str) -> str:
    """Escapes the characters that Hadoop would take for a glob."""
    return re.sub(r"([\\*?\[\]{}])", r"\\\1", text)
