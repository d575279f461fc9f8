"""What a caller can prove about whether its handler ran (C5). No I/O and no clock."""

from . import frames
from .errors import Ran
from .frames import Fault, Kind


class Evidence:
    def __init__(self, kind: Kind) -> None:
        self.attempts = 0  # how many REQUESTs were sent
        self.advertised_once_only = False  # the operation was listed, and not as idempotent
        self._kind = kind
        self._unanswered: dict[int, object] = {}  # the link that each went over
        self._refusals: list[Ran] = []
        self._running: set[int] = set()  # the attempts that were seen to start
        self._streamed = False  # unlike a start, no refusal takes this back
        self._lost = False  # it may have run under a ledger that the call has left

    @property
    def all_refused(self) -> bool:
        """Whether every REQUEST was itself refused with ran `no`."""
        return not self._unanswered and all(ran == "no" for ran in self._refusals)

    @property
    def _never_ran(self) -> bool:
        if self._kind == frames.KEY:
            return not self._unanswered and self._refusals[-1:] == ["no"]
        return self.all_refused

    def sent(self, link: object) -> None:
        self.attempts += 1
        self._unanswered[self.attempts] = link

    def started(self) -> None:
        self._running.add(self.attempts)

    def streamed(self) -> None:
        self._streamed = True

    def left_ledger(self) -> None:
        self._lost |= self.attempts > 0 and not self._never_ran

    def refused(self, attempt: int, fault: Fault) -> None:
        """Note a refusal of a REQUEST, or of an ATTACH if `attempt` is 0."""
        if fault.code == "not_found":
            return
        if attempt in self._unanswered:
            del self._unanswered[attempt]
            self._refusals.append(fault.ran)
        try_later = fault.code == "busy" and fault.ran == "no"  # also reaches those who attached
        if attempt or try_later:
            self._running.discard(attempt or self.attempts)

    def ran(self, fault: Fault, link: object) -> Ran:
        """The verdict on a call that ends with `fault`: from `link`, or our own if that is None."""
        if fault.code == "ledger_changed":
            return "unknown"
        if fault.code == "interrupted" or fault.ran == "yes":
            return fault.ran
        if self._running or self._streamed:
            return "yes"
        if self._lost:
            return "unknown"
        if fault.code == "cancelled" and link:
            one_link = all(used is link for used in self._unanswered.values())
            durable = self._kind != frames.CALL or self.advertised_once_only
            return fault.ran if durable or one_link else "unknown"
        return "no" if self._never_ran else "unknown"
