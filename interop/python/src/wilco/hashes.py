"""Request IDs and fingerprints (§4)."""

from hashlib import sha256


def key_id(op: str, key: str) -> bytes:
    return sha256(_fields(b"wilco/1 key", op.encode(), key.encode())).digest()[:16]


def step_id(caller: str, parent: bytes, name: str) -> bytes:
    return sha256(_fields(b"wilco/1 step", caller.encode(), parent, name.encode())).digest()[:16]


def fingerprint(op: str, body: bytes) -> bytes:
    digest = sha256(_fields(b"wilco/1 request", op.encode()))
    digest.update(body)
    return digest.digest()


def _fields(*fields: bytes) -> bytes:
    return b"".join(len(field).to_bytes(4) + field for field in fields)
