"""Messages on the stream between a Python worker and its JVM."""

import os
import socket
import struct
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from pyspark import TaskContext
from pyspark.serializers import Serializer, SpecialLengths, read_int, write_int

from recsys_spark.engine.serialization import Message, Serialized
from recsys_spark.errors import InputError
from recsys_spark.kernels.arrays import aligned_zeros

_LARGEST = 2**31 - 16


class BlockSerializer(Serializer):
    """Writes each message as one JVM byte array, after its key if it goes to a shuffle."""

    def dump_stream(self, iterator: Iterable[Message], stream: Any) -> None:
        for message in iterator:
            if message.to is not None:
                stream.write(struct.pack("!iq", 8, message.to))
            serialized = Serialized(message[:2])
            if serialized.size > _LARGEST:
                raise InputError("A block is larger than Spark's 2 GiB. Raise runtime.blocks.")
            write_int(serialized.size, stream)
            serialized.write(stream)

    def load_stream(self, stream: Any) -> Iterator[Message]:
        _stop_delaying(stream)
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
            yield Message(*Serialized.open(data))


def _stop_delaying(stream: Any) -> None:
    """Over TCP, the JVM holds back a task's last bytes until its first are acknowledged, which
    Linux puts off for 40 ms. A Unix socket has no such delay, and refuses these options.
    """
    if sys.platform == "linux" and TaskContext.get():
        with suppress(OSError), socket.socket(fileno=os.dup(stream.fileno())) as connection:
            for option in socket.TCP_NODELAY, socket.TCP_QUICKACK:
                connection.setsockopt(socket.IPPROTO_TCP, option, 1)
