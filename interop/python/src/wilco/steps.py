"""The steps that one run of a handler names (H8, H9)."""

import asyncio
from dataclasses import dataclass, field

from .frames import Fault


@dataclass
class Step:
    """One name. Its calls take turns, so that of several at once only one succeeds."""

    name: str
    elsewhere: bool
    succeeded: bool = False
    turn: asyncio.Lock = field(default_factory=asyncio.Lock)

    def obstacle(self) -> Fault | None:
        """Say why the call whose turn it is must not be sent."""
        if self.succeeded:
            message = f"the step {self.name!r} has already succeeded in this run: number the steps"
            return Fault(code="conflict", ran="yes", message=message)
        if self.elsewhere:
            message = f"another peer may have taken the step {self.name!r}: check its effect"
            return Fault(code="interrupted", ran="unknown", message=message)
        return None


class Steps:
    def __init__(self, elsewhere: bool) -> None:
        """`elsewhere` is whether the request may have started at another peer."""
        self._elsewhere = elsewhere
        self._by_name: dict[str, Step] = {}

    @property
    def begun(self) -> bool:
        """Whether any step may have been sent."""
        return bool(self._by_name)

    def named(self, name: str) -> Step:
        return self._by_name.setdefault(name, Step(name, self._elsewhere))
