"""Who may run: a bounded queue that counts memory as well as requests."""

import asyncio
import threading
from collections import deque
from dataclasses import dataclass, field

from app.errors import NotReady, TooLarge

_PATIENCE = 10.0  # seconds that running work waits for more memory


def busy(cause: str) -> NotReady:
    return NotReady("busy", f"Kindred is busy: {cause}. Try again shortly.")


@dataclass(eq=False)
class Ticket:
    """One request's claim. It holds its body while it waits, and `memory` once it runs."""

    body: int = 0
    memory: int = 0
    express: bool = False  # small enough for the slot that long work cannot take
    running: bool = False
    turn: asyncio.Future[None] | None = field(default=None, repr=False)


class Admission:
    """`grow` is called from worker threads; all else from the event loop."""

    def __init__(self, slots: int, memory: int, max_queue: int) -> None:
        self._slots, self._max_queue = slots, max_queue
        self.inbound_budget, self.work_budget = memory // 4, memory - memory // 4
        self.inbound = self.reserved = self.running = 0
        self.queue: deque[Ticket] = deque()
        self._freed = threading.Condition()

    def spare(self) -> int:
        return self.work_budget - self.reserved

    def too_large(self, needed: int) -> TooLarge:
        return TooLarge(
            "too_large",
            f"This needs about {needed / 2**20:,.0f} MiB of memory, and work may use {self.work_budget / 2**20:,.0f} MiB. "
            "Send less, or raise `KINDRED_MEMORY_BYTES` and the container's limit.",
        )

    def check_room(self, ticket: Ticket, size: int) -> None:
        """Whether a body of this size could be taken now."""
        if 2 * size > self.work_budget:
            raise self.too_large(2 * size)
        others = self.inbound - ticket.body
        if others and others + size > self.inbound_budget:
            raise busy("the bodies that are waiting fill its memory")

    def receive(self, ticket: Ticket, size: int) -> None:
        self.check_room(ticket, size)
        self.inbound += size - ticket.body
        ticket.body = size

    def enqueue(self, ticket: Ticket, memory: int) -> None:
        ticket.memory = min(memory, self.work_budget)
        ticket.turn = asyncio.get_running_loop().create_future()
        self.queue.append(ticket)
        self._admit()
        if len(self.queue) > self._max_queue:
            raise busy("its queue is full")

    def _admit(self) -> None:
        """In order of arrival, except that small requests may pass those that wait for room."""
        blocked = False
        with self._freed:
            for ticket in list(self.queue):
                if self.running > self._slots:
                    break
                has_slot = ticket.express or (self.running < self._slots and not blocked)
                if not has_slot or self.reserved + ticket.memory > self.work_budget:
                    blocked = True
                    continue
                self.queue.remove(ticket)
                self.running = self.running + 1
                self.reserved = self.reserved + ticket.memory
                self.inbound = self.inbound - ticket.body
                ticket.running, ticket.body = True, 0
                if ticket.turn is not None and not ticket.turn.done():
                    ticket.turn.set_result(None)

    def grow(self, ticket: Ticket, memory: int) -> None:
        """For work that finds, once it has read its data, that it needs this much in all."""
        if memory <= ticket.memory:
            return
        if memory > self.work_budget:
            raise self.too_large(memory)
        with self._freed:
            if not self._freed.wait_for(
                lambda: self.reserved - ticket.memory + memory <= self.work_budget, _PATIENCE
            ):
                raise busy("other work holds the memory that this needs")
            self.reserved, ticket.memory = self.reserved - ticket.memory + memory, memory

    def release(self, ticket: Ticket) -> None:
        self.inbound, ticket.body = self.inbound - ticket.body, 0
        if ticket.turn is None:
            return
        with self._freed:
            if ticket.running:
                self.running, self.reserved = self.running - 1, self.reserved - ticket.memory
            else:
                self.queue.remove(ticket)
            ticket.running, ticket.turn = False, None
            self._freed.notify_all()
        self._admit()
