"""How calls, handlers and links fail (§8)."""

from typing import Literal

from . import limits

Ran = Literal["no", "yes", "unknown"]
Code = Literal[
    "failed", "panic", "cancelled", "deadline", "bad_request", "too_large", "interrupted", "gone",
    "busy", "draining", "stale", "not_found", "denied", "unknown_operation", "conflict",
    "hop_limit", "deadlock", "ledger_changed", "unreachable", "wrong_peer", "protocol",
    "circuit_open", "invalid_reply", "closed",
]  # fmt: skip

RETRYABLE: frozenset[Code] = frozenset({"busy", "draining", "stale", "not_found"})


class CallError(Exception):
    """A call failed. Repeating it is safe only if `ran` is "no" or the call had a key.

    `message` may be a peer's text; `str()` of the error escapes it. `origin` is the code with
    which the failure began, further down a chain.
    """

    def __init__(self, call: str, code: Code, ran: Ran, message: str, origin: Code | None) -> None:
        super().__init__(f"{call}: {code}, ran {ran}: {message!r}")
        self.code, self.ran, self.message, self.origin = code, ran, message, origin


class Failed(Exception):
    """Raised by a handler to give its caller an error. Other exceptions are told as `panic`."""

    def __init__(
        self, message: str, code: Literal["failed", "bad_request", "too_large"] = "failed"
    ) -> None:
        super().__init__(message)
        self.code = code


class TryLater(Exception):
    """Raised by a handler that did nothing. The caller asks again after `seconds` or more."""

    def __init__(self, seconds: float = 0) -> None:
        super().__init__("the handler did nothing: try later")
        self.seconds = max(seconds, 0)


class Fatal(Exception):
    """Something that no retry would mend, such as a peer's breach of the protocol (F4)."""

    def __init__(self, code: Code, message: str) -> None:
        super().__init__(message)
        self.code = code


def clip(text: str) -> str:
    """Cut a message or a reason to what a header may carry."""
    return text.encode(errors="replace")[: limits.MESSAGE].decode(errors="ignore")
