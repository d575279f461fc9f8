"""Request IDs and fingerprints (§4)."""

import re
from collections.abc import Mapping
from hashlib import sha256

from . import frames
from .frames import Content, Fingerprint, Id

_CREDENTIAL = re.compile(
    "account|assertion|auth|bearer|cert|client-id|cookie|credential|customer|email|identity|jwt|"
    "key|login|organization|pass|principal|project|secret|session|tenant|token|user"
)
_HARMLESS = re.compile("idempotency|sec-fetch-|sec-websocket-key|user-agent")


def key_id(op: str, key: str) -> Id:
    return Id(_hash(b"wilco/1 key", op.encode(), key.encode())[:16])


def step_id(caller: str, parent: bytes, name: str) -> Id:
    return Id(_hash(b"wilco/1 step", caller.encode(), parent, name.encode())[:16])


def global_id(caller: str, request: bytes) -> bytes:
    return _hash(b"wilco/1 global", caller.encode(), request)[:16]


def fingerprint(op: str, body: bytes) -> Fingerprint:
    return Fingerprint(_hash(b"wilco/1 request", op.encode(), tail=body))


def meta_fingerprint(request: bytes, meta: Mapping[str, str]) -> Fingerprint:
    pairs = sorted((key.encode(), meta[key].encode()) for key in meta if _significant(key))
    return Fingerprint(_hash(b"wilco/1 metadata", request, *[*pair for pair in pairs]))


def content(request: frames.Request, body: bytes) -> Content:
    meta = meta_fingerprint(request.id, request.meta) if request.kind == frames.KEY else None
    return Content(body=fingerprint(request.op, body), meta=meta)


def _significant(key: str) -> bool:
    if not key.startswith("http."):
        return not key.startswith("wilco.")
    header = key.removeprefix("http.").lower().replace("_", "-")
    return bool(_CREDENTIAL.search(header)) and not _HARMLESS.search(header)


def _hash(*fields: bytes, tail: bytes = b"") -> bytes:
    return sha256(b"".join(len(field).to_bytes(4) + field for field in fields) + tail).digest()
