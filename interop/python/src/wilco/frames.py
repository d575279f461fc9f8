"""The headers of wilco.cddl. Each field has its key, and is required if it has no default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated as Key
from typing import Literal, NewType, dataclass_transform

from .errors import Code, Ran

Id = NewType("Id", bytes)  # 16 bytes, not all zero
Fingerprint = NewType("Fingerprint", bytes)  # 32 bytes
Kind = Literal[0, 1, 2]
CALL: Kind = 0
KEY: Kind = 1
SEND: Kind = 2
DEGRADED = "wilco.degraded"  # a key of a RESULT's meta (H6)


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
class Map:
    """A CBOR map with integer keys. Subclasses are frozen dataclasses."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, kw_only=True)(cls)


class Limits(Map):
    body: Key[int, 1] = 0
    header: Key[int, 2] = 0
    hops: Key[int, 3] = 0
    peer_bytes: Key[int, 4] = 0
    node_bytes: Key[int, 5] = 0


class Liveness(Map):
    interval: Key[int, 1] = 0
    dead_after: Key[int, 2] = 0
    instance: Key[int, 3] = 0


class Retention(Map):
    grace: Key[int, 1] = 0
    keys: Key[int, 2] = 0


class Op(Map):
    name: Key[str, 1]
    timeout: Key[int, 2] = 0
    idempotent: Key[bool, 3] = False


class Hello(Map):
    version: Key[int, 1]
    features: Key[Sequence[str], 2] = ()
    requires: Key[Sequence[str], 3] = ()
    stamp: Key[int, 4] = 0
    ledger: Key[Id | None, 5] = None
    limits: Key[Limits | None, 6] = None
    liveness: Key[Liveness | None, 7] = None
    retention: Key[Retention | None, 8] = None
    trusted: Key[bool, 9] = False
    ops: Key[Sequence[Op], 10] = ()
    addrs: Key[Sequence[str], 11] = ()
    observed: Key[str, 12] = ""
    former: Key[bytes, 13] = b""

    def op(self, name: str) -> Op | None:
        return next((op for op in self.ops if op.name == name), None)


class About(Map):
    """A question or an answer."""

    id: Key[Id, 1]
    asker: Key[int, 2] = 0


class Request(About):
    ledger: Key[Id, 3]
    op: Key[str, 4] = ""
    remaining: Key[int, 5] = 0
    attempt: Key[int, 6]
    stamp: Key[int, 7] = 0
    hops: Key[int, 8] = 0
    kind: Key[Kind, 9] = CALL
    traceparent: Key[str, 10] = ""
    tracestate: Key[str, 11] = ""
    path: Key[Sequence[int], 12] = ()
    meta: Key[Mapping[str, str], 13] = field(default_factory=dict)
    elsewhere: Key[bool, 14] = False


class Accepted(About):
    running: Key[bool, 3] = False


class Chunk(About):
    run: Key[int, 3]
    seq: Key[int, 4] = 0
    cuts: Key[Sequence[int], 5] = ()


class Ack(Map):
    id: Key[Id, 1]
    run: Key[int, 3]
    next: Key[int, 4] = 0


class Origin(Map):
    code: Key[Code, 1]
    peer: Key[str, 2] = ""
    op: Key[str, 3] = ""


class Fault(Map):
    code: Key[Code, 1]
    ran: Key[Ran, 2]
    message: Key[str, 3] = ""
    retry_after: Key[int, 4] = 0
    origin: Key[Origin | None, 5] = None
    deliberate: Key[bool, 6] = False


class Result(About):
    attempt: Key[int, 3] = 0
    fault: Key[Fault | None, 4] = None
    replayed: Key[bool, 5] = False
    queued: Key[int, 6] = 0
    worked: Key[int, 7] = 0
    chunks: Key[int, 8] = 0
    run: Key[int, 9] = 0
    meta: Key[Mapping[str, str], 10] = field(default_factory=dict)


class Content(Map):
    """The fingerprints of a request. One that is absent matches any (R4)."""

    body: Key[Fingerprint | None, 1] = None
    meta: Key[Fingerprint | None, 2] = None


class Attach(About):
    ledger: Key[Id, 3]
    next: Key[int, 4] = 0
    run: Key[int, 5] = 0
    content: Key[Content | None, 7] = None


class Cancel(About):
    ledger: Key[Id, 3]
    reason: Key[str, 4] = ""
    remaining: Key[int, 5] = 0
    kind: Key[Kind, 6] = CALL
    content: Key[Content | None, 7] = None


class Forget(Map):
    drop: Key[bytes, 1] = b""
    bury: Key[bytes, 2] = b""


class Ping(Map):
    nonce: Key[int, 1] = 0
    stamp: Key[int, 2] = 0


class Pong(Map):
    nonce: Key[int, 1] = 0
    stamp: Key[int, 2] = 0


class Goaway(Map):
    code: Key[Code, 1]
    message: Key[str, 2] = ""


def unpack(ids: bytes) -> list[bytes]:
    """Split a list of IDs that are packed end to end."""
    return [ids[start : start + 16] for start in range(0, len(ids), 16)]


Question = Request | Attach | Cancel
Answer = Accepted | Chunk | Result

# In the order of their type numbers, from 1.
TYPES = (Hello, Request, Accepted, Chunk, Ack, Result, Attach, Cancel, Forget, Ping, Pong, Goaway)
