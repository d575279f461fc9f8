"""Request IDs and fingerprints (§4)."""

from hashlib import sha256

from .frames import Id


def key_id(op: str, key: str) -> Id:
    return Id(_hash(b"wilco/1 key", op.encode(), key.encode())[:16])


def step_id(caller: str, parent: bytes, name: str) -> Id:
    return Id(_hash(b"wilco/1 step", caller.encode(), parent, name.encode())[:16])


def fingerprint(op: str, body: bytes) -> bytes:
    return _hash(b"wilco/1 request", op.encode(), tail=body)


def _hash(*fields: bytes, tail: bytes = b"") -> bytes:
    return sha256(b"".join(len(field).to_bytes(4) + field for field in fields) + tail).digest()
