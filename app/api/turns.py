"""Work waits in the queue, and then runs on a thread."""

import asyncio

from fastapi import Request

from app.api.work import Work
from app.reports.render import Rendered
from app.runtime.admission import Ticket

DEFAULT_TIMEOUT = 300.0
GLANCE = 0.1  # how often waiting work looks whether it is still wanted


def enqueue(work: Work, ticket: Ticket) -> None:
    admission, body = work.service.admission, ticket.body
    work.context.reserve = lambda needed: admission.grow(ticket, body + needed)
    admission.enqueue(ticket, work.memory())


async def run_in_turn(work: Work, ticket: Ticket) -> Rendered:
    """Once it is the ticket's turn. It returns only when the thread is free again."""
    service, context = work.service, work.context
    assert ticket.turn is not None
    while not ticket.running:
        context.check_wanted()
        await asyncio.wait([ticket.turn], timeout=GLANCE)
    service.working.add(context)
    service.workers.requests = len(service.working)
    try:
        return await asyncio.get_running_loop().run_in_executor(service.pool, work)
    finally:
        service.working.discard(context)
        service.workers.requests = len(service.working)


async def while_connected(request: Request, work: Work, ticket: Ticket) -> Rendered:
    async def watch() -> None:
        await request.receive()  # after the body, only a disconnection can come
        work.context.cancel()

    watcher = asyncio.create_task(watch())
    try:
        return await run_in_turn(work, ticket)
    finally:
        watcher.cancel()
