"""Who may run, and with how much memory. Any thread may call it."""

import math
import threading
import time
from collections.abc import Collection

from app.engine.workers import Workers
from app.errors import NotReady, TooLarge
from app.runtime.budget import Budget, Pool
from app.runtime.pace import Pace
from app.runtime.ranking import Ranking
from app.runtime.ticket import Ticket

_CHEAP_TO_REPEAT = 1.0  # seconds; younger work begins again rather than hold memory while it waits
_REVIEW_SECONDS = 0.5  # Work keeps what it has needed within this time, and gives the rest back.


def busy(cause: str) -> NotReady:
    return NotReady("busy", f"Kindred is busy: {cause}. Try again shortly.")


class Admission:
    def __init__(
        self, workers: Workers, memory: int, max_queue: int, teams: Collection[str]
    ) -> None:
        self._workers, slots = workers, workers.threads
        self._slots, self._places, self._teams = slots, slots + max_queue, teams
        self.work = Budget(memory * 3 // 4, memory // 12, teams)
        self._bodies = Budget(memory // 8, memory // 24, teams)
        self.tickets: list[Ticket] = []  # whose work has not ended, in order of arrival
        self.running: list[Ticket] = []
        self._transfers: set[Ticket] = set()
        # The one whose body, while it waits, lies in the memory for work.
        self._oversize: Ticket | None = None
        self._ranking, self._lock = Ranking(), threading.Lock()

    @property
    def largest(self) -> int:
        """The most that one request may have."""
        return self.work.main.capacity

    @property
    def reserved(self) -> int:
        with self._lock:
            return self.work.used + self._bodies.used

    def spare(self) -> int:
        with self._lock:
            return self.largest - self.work.main.used

    def check_size(self, needed: int, advice: str = "") -> None:
        if needed > self.largest:
            raise TooLarge(
                "too_large",
                f"This needs {needed / 2**20:,.0f} MiB of memory or more, and work may use "
                f"{self.largest / 2**20:,.0f} MiB. {advice or 'Send less'}, or raise "
                "`KINDRED_MEMORY_BYTES` and the container's limit.",
            )

    def receive(self, ticket: Ticket, size: int, expected: int) -> None:
        """Hold `size` bytes of a body, if there is room for all that is `expected` of it."""
        self.check_size(2 * expected)  # No work takes less than a copy.
        with self._lock:
            pool = self._pool_for_body(ticket, expected)
            if pool is None:
                self._evict_laggards(self._bodies)
                self._evict_laggards(self.work)
                pool = self._pool_for_body(ticket, expected)
            if pool is None:
                raise busy("the bodies that are waiting fill its memory")
            if pool is self.work.main:
                self._oversize = ticket
            ticket.claim.move(pool, size)
            self._transfers.add(ticket)

    def _pool_for_body(self, ticket: Ticket, size: int) -> Pool | None:
        pool = self._bodies.pool_for(ticket.claim, size, may_borrow=False)
        # Only one at a time, since two could each hold what the other's work needs.
        if pool is None and self._oversize in (None, ticket):
            return self.work.pool_for(ticket.claim, size, may_borrow=True)
        return pool

    def _evict_laggards(self, budget: Budget) -> None:
        for ticket in [t for t in self._transfers if t.claim.pool in (budget.main, budget.small)]:
            if ticket.pace is not None and ticket.pace.evict_if_lagging():
                self._let_go(ticket)

    def hand_over(self, ticket: Ticket, heir: Ticket) -> None:
        """Pass a body on to work that outlives its request."""
        with self._lock:
            heir.claim.move(ticket.claim.pool, ticket.claim.size)
            if self._oversize is ticket:
                self._oversize = heir
            heir.body, ticket.body = ticket.body, 0
            self._let_go(ticket)

    def enqueue(self, ticket: Ticket, memory: int) -> None:
        """Queue for a thread. `memory` is only a guess, so it leaves half to others."""
        with self._lock:
            if len(self.tickets) >= self._places + ticket.express:
                own = sum(other.team == ticket.team for other in self.tickets)
                # A team always has its share of places.
                if own * max(len(self._teams), 1) >= self._places:
                    raise busy("its queue is full")
            ticket.wanted = max(ticket.wanted, min(memory, max(self.largest // 2, ticket.body)))
            self._transfers.discard(ticket)
            self.tickets.append(ticket)
            self._schedule()

    def grow(self, ticket: Ticket, needed: int, advice: str) -> None:
        """Give running work this much in all. It may have to wait, or to begin again."""
        ticket.recent_need = max(ticket.recent_need, needed)
        if needed <= ticket.claim.size:
            return
        self.check_size(needed, advice)
        context = ticket.context
        with self._lock:
            ticket.wanted, ample = max(ticket.wanted, needed), self._with_headroom(needed)
            if not self._grant(ticket, ample) and not self._grant(ticket, needed):
                ticket.short_since = ticket.short_since or time.monotonic()
                if context.seconds < _CHEAP_TO_REPEAT:
                    ticket.wanted = max(ticket.wanted, ample)
                    context.displace()
                self._schedule()
        context.check()

    def _with_headroom(self, needed: int) -> int:
        """Memory is granted in steps, so that work which reserves by the piece seldom has to ask."""
        return min(needed + min(needed // 4, self.largest // 32), self.largest)

    def requeue(self, ticket: Ticket) -> None:
        """Take back the memory of work that was displaced. It keeps its place."""
        with self._lock:
            ticket.begun = ticket.overtook = ticket.context.begun = False
            ticket.context.stage_name = "queued"
            pool = self.work.main if ticket is self._oversize else self._bodies.main
            ticket.claim.move(pool, ticket.body)
            self._schedule()

    def send(self, ticket: Ticket, size: int, pace: Pace) -> None:
        """Hold the bytes of an answer, which already exist, until they have left."""
        with self._lock:
            pool = self.work.pool_for(ticket.claim, size, may_borrow=True)
            ticket.claim.move(pool or self.work.main, size)
            ticket.pace = pace
            self._transfers.add(ticket)

    def release(self, ticket: Ticket) -> None:
        if ticket.claim.pool is not None or ticket in self.tickets:
            with self._lock:
                self._let_go(ticket)
                self._schedule()

    def _let_go(self, ticket: Ticket) -> None:
        ticket.claim.move(None, 0)
        ticket.wanted = 0
        self._transfers.discard(ticket)
        if ticket in self.tickets:
            self.tickets.remove(ticket)
        if self._oversize is ticket:
            self._oversize = None

    def tick(self) -> None:
        """Raise the flags of overdue work, since kernels watch no clock, and let others have a turn."""
        with self._lock:
            for ticket in self.tickets:
                if ticket.begun:
                    ticket.context.stop_if_overdue()
                    self._review(ticket)
                if ticket.short_since and time.monotonic() - ticket.short_since > ticket.patience:
                    ticket.context.refuse(busy("other work holds the memory that this needs"))
            if self.tickets:
                self._schedule()

    def _review(self, ticket: Ticket) -> None:
        """Take back what a first guess, or an earlier stage, has left unused."""
        context = ticket.context
        if context.seconds >= ticket.reviewed_at + _REVIEW_SECONDS and not context.stopped:
            ticket.wanted = max(ticket.recent_need, ticket.base + context.reserved)
            kept = min(ticket.claim.size, self._with_headroom(ticket.wanted))
            ticket.claim.move(ticket.claim.pool, kept)
            ticket.reviewed_at, ticket.recent_need = context.seconds, 0

    def _grant(self, ticket: Ticket, size: int, most_of_main: float = math.inf) -> bool:
        """Give a ticket `size` bytes, if they are free."""
        if ticket.begun and size <= ticket.claim.size:
            return True
        pool = self.work.pool_for(ticket.claim, size, may_borrow=True)
        if pool is None or (pool is self.work.main and size > most_of_main):
            return False
        ticket.claim.move(pool, size)
        ticket.short_since = None
        return True

    def _schedule(self) -> None:
        """Give the threads to the best-ranked work that has its memory, and pause the rest."""
        self._ranking.charge(self.running)
        # Work that has begun gets memory first, since it holds some already.
        short = {t for t in self.tickets if t.begun and not self._grant(t, t.wanted)}
        self.running = self._choose(short)
        self._workers.requests = len(self.running)
        for ticket in self.tickets:
            if ticket not in self.running:
                if ticket.begun:
                    ticket.context.pause()
            elif ticket.begun:
                ticket.context.resume()
            else:
                self._begin(ticket)
        if short:
            self._evict_laggards(self.work)
            self._break_deadlock(short)

    def _choose(self, short: set[Ticket]) -> list[Ticket]:
        """Fill the slots, and add to `short` those that were passed over for want of memory."""
        chosen: list[Ticket] = []
        leeway = min(map(self._leeway, short), default=math.inf)
        for ticket in self._ranking.order(self.tickets):
            if len(chosen) == self._slots:
                break
            if not ticket.begun:
                if not self._grant(
                    ticket, ticket.wanted, math.inf if ticket is self._oversize else leeway
                ):
                    leeway = leeway if short else self._leeway(ticket)
                    short.add(ticket)
                elif short and ticket.claim.pool is self.work.main:
                    ticket.overtook, leeway = True, leeway - ticket.wanted
            if ticket not in short:
                chosen.append(ticket)
        return chosen

    def _leeway(self, waiting: Ticket) -> int:
        """Count what others may take ahead of work that waits for memory, without starving it."""
        holders = [t for t in self.tickets if t.claim.pool is self.work.main and t is not waiting]
        lasting = (t for t in holders if not t.begun or t.context.seconds > _CHEAP_TO_REPEAT)
        if waiting.wanted + sum(t.claim.size for t in lasting) <= self.largest:
            return 0  # It has to wait only for short work to end.
        return self.largest // 4 - sum(t.claim.size for t in holders if t.overtook)

    def _begin(self, ticket: Ticket) -> None:
        ticket.begun, ticket.reviewed_at = True, 0.0
        ticket.context.begin()
        ticket.on_turn()

    def _break_deadlock(self, short: set[Ticket]) -> None:
        """Where all who hold memory wait for more, the latest to arrive gives way."""
        holders = [ticket for ticket in self.tickets if ticket.claim.pool is self.work.main]
        begun = [ticket for ticket in holders if ticket.begun]
        held = sum(ticket.claim.size for ticket in holders if ticket in short)
        if begun and held == self.work.main.used and len(holders) > 1:
            begun[-1].context.displace()
