"""What every attempt of a call has in common (C1), and what a child inherits (H1 to H5)."""

import os
import re
from dataclasses import dataclass, replace
from typing import TypedDict

from . import frames, hashes, limits
from .address import Address
from .frames import Id
from .request import Request
from .steps import Step

_OP = re.compile(r"[A-Za-z0-9._/:-]{1,128}")
_TRACEPARENT = re.compile(
    r"(?!ff|00.{54})[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-([0-9a-f]{2})(?:-.*)?"
)


class Options(TypedDict, total=False):
    """The options of a call."""

    timeout: float | None
    """Seconds for all attempts. By default what the operation advertises, or 10 minutes."""
    key: str | None
    """Calls with one key run once, and all get its reply, for a day."""
    parent: Request | None
    """The request that this call is made for, whose deadline, trace and cancel it inherits."""
    step: str | None
    """A name that keeps a re-run of `parent` from repeating this call. It succeeds once a run."""
    traceparent: str
    """The W3C trace context of a call that has no parent."""


@dataclass(frozen=True)
class Plan:
    to: Address
    request: frames.Request  # all but its ledger, time, attempt and stamp
    body: bytes
    timeout: float | None
    step: Step | None


def make_plan(to: Address | str, op: str, body: bytes, asker: int, options: Options) -> Plan:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"unknown option {unknown.pop()!r}")
    check_op(op)
    key, step, parent = options.get("key"), options.get("step"), options.get("parent")
    if step is not None and (key is not None or not parent):
        raise ValueError(f"the step {step!r} needs a parent, and cannot have a key as well")
    if "" in (key, step):
        raise ValueError("a key or a step cannot be empty")
    request = frames.Request(id=Id(os.urandom(16)), asker=asker, op=op, ledger=Id(b""), attempt=0)
    if key:
        request = replace(request, id=hashes.key_id(op, key), kind=frames.KEY)
    elif step and parent:
        request = replace(request, id=hashes.step_id(parent.peer, parent.id, step), kind=frames.KEY)
    timeout = options.get("timeout")
    if parent:
        budget = parent.remaining - min(parent.remaining / 5, 30)
        request = _inherit(request, parent)
        timeout = budget if timeout is None else min(timeout, budget)
    else:
        request = replace(request, hops=limits.HOPS, traceparent=options.get("traceparent", ""))
    address = Address.parse(to) if isinstance(to, str) else to
    named = parent._steps.named(step) if step and parent else None
    return Plan(address, request, bytes(memoryview(body)), timeout, named)


def check_op(op: str) -> None:
    if not _OP.fullmatch(op):
        raise ValueError(f"{op!r} is no operation name: use 1 to 128 of A-Z a-z 0-9 . _ - / :")


def _inherit(request: frames.Request, parent: Request) -> frames.Request:
    match = _TRACEPARENT.fullmatch(parent.traceparent)
    trace, flags = match.groups() if match else (parent.id.hex(), "00")
    return replace(
        request,
        hops=min(parent.hops, limits.HOPS) - 1,
        traceparent=f"00-{trace}-{os.urandom(8).hex()}-{flags}",
        tracestate=parent.tracestate,
        path=parent.path,
    )
