"""How a block leaves a Python process: its arrays are written and read without a copy."""

import io
import pickle
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from scipy.sparse import csr_array

from recsys_spark.kernels.arrays import ALIGNMENT, Rows, aligned_zeros, csr, lengths, starts_of

SMALL = 128 << 10
"""Up to this many bytes are not worth a file or a broadcast."""


class Message(NamedTuple):
    """One piece of a block, on its way through a cache or a shuffle."""

    sender: int
    """Tells apart the inputs that reach one task as a single stream."""
    value: Any
    to: int | None = None
    """The block that a shuffle delivers it to."""


class Serialized:
    """A value as bytes: a list of sizes, a pickle, then each array, all aligned."""

    def __init__(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        body = pickle.dumps(value, protocol=5, buffer_callback=buffers.append)
        parts = [[memoryview(body)], *map(_segments, buffers)]
        sizes = [sum(segment.nbytes for segment in part) for part in parts]
        header = struct.pack(f"!{len(sizes) + 1}q", len(sizes), *sizes)
        self._parts = list(zip([[memoryview(header)], *parts], [len(header), *sizes], strict=True))
        self.size = sum(_round_up(size) for _, size in self._parts)

    def write(self, stream: Any) -> None:
        for segments, size in self._parts:
            for segment in segments:
                stream.write(segment)
            stream.write(bytes(-size % ALIGNMENT))

    def to_bytes(self) -> bytes:
        stream = io.BytesIO()
        self.write(stream)
        return stream.getvalue()

    @staticmethod
    def open(data: memoryview) -> Any:
        """The value, whose arrays are views of `data`."""
        (count,) = struct.unpack_from("!q", data)
        at = _round_up(8 * count + 8)
        parts = []
        for size in struct.unpack_from(f"!{count}q", data, 8):
            parts.append(data[at : at + size])
            at += _round_up(size)
        return pickle.loads(parts[0], buffers=parts[1:])

    @staticmethod
    def from_bytes(data: bytes) -> Any:
        """The value, whose arrays are writable and start on a cache line."""
        copy = aligned_zeros((len(data),), "u1").data
        copy[:] = data
        return Serialized.open(copy)


class Call:
    """Unpickles as `function(*arguments)`."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def stacked(parts: Sequence[Rows]) -> Any:
    """Serializes as `stack(parts)`, though the stacked rows are never in memory."""
    if isinstance(parts[0], np.ndarray):
        return _concatenated(parts, parts[0].dtype)
    matrices = cast(Sequence[csr_array], parts)
    values = _concatenated([part.data for part in matrices], np.dtype(np.float32))
    columns = _concatenated([part.indices for part in matrices], np.dtype(np.int32))
    starts = starts_of(np.concatenate([lengths(part) for part in matrices]))
    return Call(csr, values, columns, starts, parts[0].shape[1])


class _Segmented(bytearray):
    """An empty buffer, in whose place `Serialized` writes these segments one after another."""

    segments: list[memoryview]


def _concatenated(arrays: Sequence[np.ndarray], dtype: np.dtype[Any]) -> Call:
    buffer = _Segmented()
    buffer.segments = [np.ascontiguousarray(each, dtype).data for each in arrays if each.size]
    shape = sum(map(len, arrays)), *arrays[0].shape[1:]
    return Call(np.ndarray, shape, dtype, pickle.PickleBuffer(buffer))


def _segments(buffer: pickle.PickleBuffer) -> list[memoryview]:
    owner = memoryview(buffer).obj
    return owner.segments if isinstance(owner, _Segmented) else [buffer.raw()]


def _round_up(size: int) -> int:
    return size + -size % ALIGNMENT
