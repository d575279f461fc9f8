"""Frames to bytes and back, as strictly as §2 asks."""

import struct
from asyncio import IncompleteReadError, StreamReader
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import MISSING, fields
from functools import cache
from io import BytesIO
from typing import Any, Literal, NoReturn, get_args, get_origin

import cbor2

from . import frames, limits
from .errors import Fatal
from .frames import Fingerprint, Id, Map

_PREFIX = struct.Struct(">II")  # the type and the header's length share the first word


def encode(header: Map, body: bytes = b"") -> bytes:
    data = cbor2.dumps(_plain(header), canonical=True)
    if len(data) > limits.HEADER:
        raise Fatal("too_large", f"a header of {len(data)} bytes is over {limits.HEADER}")
    number = frames.TYPES.index(type(header)) + 1
    return _PREFIX.pack(number << 24 | len(data), len(body)) + data + body


async def read_header(reader: StreamReader, max_body: int) -> tuple[Map, int] | None:
    """Return the next known header and the length of its body, or None at a clean end."""
    while first := await reader.read(1):
        word, size = _PREFIX.unpack(first + await _exactly(reader, _PREFIX.size - 1))
        number, length = divmod(word, 1 << 24)
        for part, got, limit in ("header", length, limits.HEADER), ("body", size, max_body):
            if got > limit:
                raise Fatal("too_large", f"a {part} of {got} bytes is over the limit of {limit}")
        data = await _exactly(reader, length)
        if 1 <= number <= len(frames.TYPES):
            return _decode(frames.TYPES[number - 1], data, size), size
        async for _ in read_body(reader, size):  # F1
            pass
    return None


async def read_body(reader: StreamReader, size: int) -> AsyncIterator[bytes]:
    """Yield a body as it arrives."""
    while size:
        piece = await reader.read(size) or await _exactly(reader, 1)
        size -= len(piece)
        yield piece


async def _exactly(reader: StreamReader, size: int) -> bytes:
    try:
        return await reader.readexactly(size)
    except IncompleteReadError:
        raise Fatal("protocol", "a stream ended inside a frame") from None


class _NoTags(dict[int, Any]):
    """Stands in for cbor2's decoder of every tag."""

    def __missing__(self, tag: int) -> NoReturn:
        raise ValueError(f"it has the tag {tag}")


def _decode(cls: type[Map], data: bytes, body_size: int) -> Map:
    source = BytesIO(data)
    try:
        value = cbor2.load(
            source,
            semantic_decoders=_NoTags(),
            max_depth=limits.DEPTH,
            allow_indefinite=False,
            allow_duplicate_keys=False,
        )
        if source.tell() != len(data):
            raise ValueError("bytes follow the map")
        _check_sizes(value)
        header: Map = _typed(cls, value)
        if not _coherent(header, body_size):
            raise ValueError("a value is out of range")
    except (cbor2.CBORDecodeError, ValueError) as error:
        raise Fatal("protocol", f"a bad {cls.__name__.upper()} header: {error}") from None
    return header


def _check_sizes(value: object) -> None:
    if isinstance(value, Mapping | list | tuple):
        limit = limits.PAIRS if isinstance(value, Mapping) else limits.ITEMS
        if len(value) > limit:
            raise ValueError(f"{len(value)} entries are over the limit of {limit}")
        for item in (*value, *value.values()) if isinstance(value, Mapping) else value:
            _check_sizes(item)


def _coherent(header: Map, body_size: int) -> bool:
    """Check what the types of the fields cannot say."""
    match header:
        case frames.Hello():
            return len(header.former) % 16 == 0
        case frames.Request():
            return header.attempt > 0
        case frames.Chunk():
            return 0 < header.run < 2**32 and all(header.cuts) and sum(header.cuts) < body_size
        case frames.Ack():
            return 0 < header.run < 2**32
        case frames.Attach():
            return header.run < 2**32
        case frames.Result():
            return header.run < 2**32 and (header.run > 0 or not header.chunks)
        case frames.Forget():
            return len(header.drop) % 16 == len(header.bury) % 16 == 0
    return True


@cache
def _schema(cls: Any) -> list[tuple[Any, ...]]:
    """List the name, type and key of each field, and whether it is required."""
    return [
        (f.name, *get_args(f.type), f.default is f.default_factory is MISSING) for f in fields(cls)
    ]


def _plain(value: Any) -> object:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if not isinstance(value, Map):
        return value
    cls: Any = type(value)
    items = ((key, getattr(value, name), needed) for name, _, key, needed in _schema(cls))
    return {key: _plain(item) for key, item, needed in items if item or needed}


def _typed(kind: Any, value: Any) -> Any:
    """Return a decoded value as the annotation `kind`, or raise ValueError."""
    origin, args = get_origin(kind), get_args(kind)
    if type(value) is kind and (kind is not int or value >= 0):
        return value
    if kind is Id and type(value) is bytes and len(value) == 16 and any(value):
        return value
    if kind is Fingerprint and type(value) is bytes and len(value) == 32:
        return value
    if origin is Literal and type(value) is type(args[0]) and value in args:
        return value
    if len(args) == 2 and args[1] is type(None):  # null is not absence
        return _typed(args[0], value)
    if origin is Sequence and type(value) is list:
        return tuple(_typed(args[0], item) for item in value)
    if origin is Mapping and type(value) is dict:
        return {_typed(str, key): _typed(str, item) for key, item in value.items()}
    if isinstance(kind, type) and issubclass(kind, Map) and type(value) is dict:
        return _typed_map(kind, value)
    raise ValueError(f"{value!r:.40} is not a valid {kind.__name__}")


def _typed_map(cls: Any, value: dict[Any, Any]) -> Any:
    if not all(type(key) is int and 0 <= key < 2**32 for key in value):
        raise ValueError("a key is not an unsigned integer below 2**32")
    known = {}
    for name, kind, key, needed in _schema(cls):
        if key in value:
            known[name] = _typed(kind, value[key])
        elif needed:
            raise ValueError(f"{name} is missing")
    return cls(**known)
