"""How a block crosses between the JVM and Python: its arrays are written and read in place."""

import pickle
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from pyspark.serializers import Serializer, SpecialLengths, read_int, write_int

from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import ALIGNMENT, aligned_zeros

_LARGEST = 2**31 - 16


class Message(NamedTuple):
    sender: int
    """Tells apart the inputs that reach one task as a single stream."""
    value: Any
    to: int | None = None
    """The block that a shuffle delivers it to."""


class Wire(Serializer):
    """One JVM byte array per message: a table of sizes, a pickle, then each array, aligned."""

    def dump_stream(self, iterator: Iterable[Message], stream: Any) -> None:
        for message in iterator:
            if message.to is not None:
                stream.write(struct.pack("!iq", 8, message.to))
            buffers: list[pickle.PickleBuffer] = []
            body = pickle.dumps(message[:2], protocol=5, buffer_callback=buffers.append)
            parts = [memoryview(body), *(buffer.raw() for buffer in buffers)]
            sizes = struct.pack(f"!{len(parts) + 1}q", len(parts), *map(len, parts))
            parts.insert(0, memoryview(sizes))
            total = sum(_round_up(len(part)) for part in parts)
            if total > _LARGEST:
                raise InputError("A block is larger than Spark's 2 GiB. Raise runtime.blocks.")
            write_int(total, stream)
            for part in parts:
                stream.write(part)
                stream.write(bytes(-len(part) % ALIGNMENT))

    def load_stream(self, stream: Any) -> Iterator[Message]:
        while True:
            try:
                total = read_int(stream)
            except EOFError:
                return
            if total == SpecialLengths.END_OF_DATA_SECTION:
                return
            yield _read(stream, total)


def _read(stream: Any, total: int) -> Message:
    data = aligned_zeros((total,), "u1").data
    if stream.readinto(data) != total:
        raise EOFError("The JVM closed its stream in the middle of a block.")
    (count,) = struct.unpack_from("!q", data)
    at, parts = _round_up(8 * count + 8), []
    for size in struct.unpack_from(f"!{count}q", data, 8):
        parts.append(data[at : at + size])
        at += _round_up(size)
    return Message(*pickle.loads(parts[0], buffers=parts[1:]))


def _round_up(size: int) -> int:
    return size + -size % ALIGNMENT
