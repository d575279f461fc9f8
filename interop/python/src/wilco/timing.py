"""The time limits that follow a link's path (P3, C4). No I/O and no clock."""

import math
from typing import Self

from . import limits


class Timing:
    def __init__(self) -> None:
        self.fell_silent: float | None = None  # the time of the last byte, once judged dead
        self._srtt: float | None = None
        self._rttvar = 0.0
        self._raised = self._raised_at = 0.0

    def sample(self, rtt: float) -> None:
        """Take in a round trip, as in RFC 6298."""
        if self._srtt is None:
            self._srtt, self._rttvar = rtt, rtt / 2
        else:
            self._rttvar += (abs(self._srtt - rtt) - self._rttvar) / 4
            self._srtt += (rtt - self._srtt) / 8

    def inherit(self, earlier: Self, at: float) -> None:
        """Learn from the previous link to the same process, whose verdict may have been false."""
        self._raised, self._raised_at = earlier._raised, earlier._raised_at
        if earlier.fell_silent is not None and at - earlier.fell_silent <= limits.MAX_SILENCE:
            doubled = 2 * earlier.silence_limit(earlier.fell_silent)
            self._raised, self._raised_at = min(doubled, limits.MAX_SILENCE), at

    def silence_limit(self, at: float) -> float:
        if self._srtt is None:
            return limits.MAX_SILENCE
        measured = limits.PROBE_AFTER + 3 * self._srtt + 4 * self._rttvar
        halvings = max(at - self._raised_at, 0) // limits.RAISED_HALF_LIFE
        raised = math.ldexp(self._raised, -int(halvings))
        return min(max(limits.DEAD_AFTER, measured, raised), limits.MAX_SILENCE)

    def attempt_timeout(self, at: float) -> float:
        """This outlasts the silence limit, so no attempt times out while a probe is overdue."""
        measured = 2 * ((self._srtt or 0) + 4 * self._rttvar)
        return max(min(measured, limits.MAX_SILENCE), self.silence_limit(at) + limits.PROBE_AFTER)
