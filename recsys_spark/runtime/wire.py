"""How a block leaves a Python process: its arrays are written and read in place.

Between machines it crosses the JVM. On one machine a large block is parked in a file instead. The
JVM then carries only the file's name, and readers map the file, so they share one copy.
"""

import mmap
import pickle
import struct
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from pyspark.serializers import Serializer, SpecialLengths, read_int, write_int

from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import ALIGNMENT, aligned_zeros

SMALL = 128 << 10
"""Up to this many bytes are not worth a file or a broadcast."""
_LARGEST = 2**31 - 16


class Message(NamedTuple):
    sender: int
    """Tells apart the inputs that reach one task as a single stream."""
    value: Any
    to: int | None = None
    """The block that a shuffle delivers it to."""


class Parcel:
    """A value as bytes: a table of sizes, a pickle, then each array, all aligned."""

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        parts = [memoryview(body), *(buffer.raw() for buffer in buffers)]
        sizes = struct.pack(f"!{len(parts) + 1}q", len(parts), *map(len, parts))
        self._parts = [memoryview(sizes), *parts]
        self.size = sum(_round_up(len(part)) for part in self._parts)

    def write(self, stream: Any) -> None:
        for part in self._parts:
            stream.write(part)
            stream.write(bytes(-len(part) % ALIGNMENT))

    @staticmethod
    def open(data: memoryview) -> Any:
        (count,) = struct.unpack_from("!q", data)
        at, parts = _round_up(8 * count + 8), []
        for size in struct.unpack_from(f"!{count}q", data, 8):
            parts.append(data[at : at + size])
            at += _round_up(size)
        return pickle.loads(parts[0], buffers=parts[1:])


class Parked:
    """Unpickles as the value that is in its file."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _fetch, (self._path,)


def park(value: Any, folder: str | None) -> Any:
    """Something to pickle in place of `value`."""
    if folder is None or (parcel := Parcel(value)).size <= SMALL:
        return value
    path = Path(folder, uuid.uuid4().hex)
    path.parent.mkdir(exist_ok=True)
    with path.open("wb") as file:
        parcel.write(file)
    return Parked(path)


def _fetch(path: str) -> Any:
    with Path(path).open("rb") as file:
        return Parcel.open(memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)))


class Wire(Serializer):
    """One JVM byte array per message."""

    def dump_stream(self, iterator: Iterable[Message], stream: Any) -> None:
        for message in iterator:
            if message.to is not None:
                stream.write(struct.pack("!iq", 8, message.to))
            parcel = Parcel(message[:2])
            if parcel.size > _LARGEST:
                raise InputError("A block is larger than Spark's 2 GiB. Raise runtime.blocks.")
            write_int(parcel.size, stream)
            parcel.write(stream)

    def load_stream(self, stream: Any) -> Iterator[Message]:
        while True:
            try:
                total = read_int(stream)
            except EOFError:
                return
            if total == SpecialLengths.END_OF_DATA_SECTION:
                return
            data = aligned_zeros((total,), "u1").data
            if stream.readinto(data) != total:
                raise EOFError("The JVM closed its stream in the middle of a block.")
            yield Message(*Parcel.open(data))


def _round_up(size: int) -> int:
    return size + -size % ALIGNMENT
