"""What a caller can prove about whether its handler ran (C5). No I/O and no clock."""

from . import frames
from .errors import Ran
from .frames import Fault, Kind


class Evidence:
    def __init__(self, kind: Kind) -> None:
        self.attempts = 0  # how many REQUESTs were sent
        self._kind = kind
        self._unanswered: dict[int, object] = {}  # the link that each went over
        self._may_have_run: dict[int, frames.Op | None] = {}  # what HELLO advertised to each
        self._last_refusal: Fault | None = None
        self._running: set[int] = set()  # the attempts that were seen to start
        self._streamed = False  # unlike a start, no refusal takes this back
        self._lost = False  # it may have run, and left no record in the ledger that is asked

    @property
    def all_answered(self) -> bool:
        return not self._unanswered

    @property
    def all_refused(self) -> bool:
        """Whether every REQUEST was itself refused with ran `no`."""
        return not self._may_have_run

    @property
    def idempotent(self) -> bool:
        """Whether every attempt that may have run went to an idempotent operation (C2)."""
        return all(op and op.idempotent for op in self._may_have_run.values())

    @property
    def _never_ran(self) -> bool:
        if self._kind == frames.KEY:
            last = self._last_refusal
            return self.all_answered and last is not None and last.ran == "no"
        return self.all_refused

    def sent(self, link: object, op: frames.Op | None) -> None:
        self.attempts += 1
        self._unanswered[self.attempts], self._may_have_run[self.attempts] = link, op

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
            self._last_refusal = fault
            if fault.ran == "no":
                del self._may_have_run[attempt]
            self._lost |= fault.code == "busy" and fault.ran != "no"  # it may have taken a step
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
            once_only = all(op and not op.idempotent for op in self._may_have_run.values())
            durable = self._kind != frames.CALL or once_only
            return fault.ran if durable or one_link else "unknown"
        # Another process may have sent the key since any earlier refusal.
        fresh = self._kind != frames.KEY or fault is self._last_refusal
        return "no" if self._never_ran and fresh else "unknown"
