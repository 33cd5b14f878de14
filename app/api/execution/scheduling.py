"""Where work runs, judged by its options and sizes, and how it waits for its turn."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from fastapi import Request

from app.api.execution.work import Work
from app.api.problems import SHUTTING_DOWN
from app.api.request.receiving import SMALL_BODY
from app.api.server import Server
from app.engine.context import Context, Displaced
from app.errors import KindredError, TooLarge
from app.reports.render import Rendered
from app.runtime.ticket import Ticket
from app.tables.formats.json_text import count_json_rows

Task = Callable[[], Rendered]

DEFAULT_TIMEOUT = 300.0
POLL_SECONDS = 0.1  # how often waiting work looks whether it is still wanted
_INLINE_BODY = 1 << 14  # bytes that parse in well under a millisecond
_INLINE_WORK = 2e6  # the event loop may be held for two milliseconds
_ROW_WORK = 5_000  # of reading and writing one row, whatever the model
_UNQUEUED_MEMORY = 1 << 20  # the most that work may reserve without queueing for it
_LEAST_MEMORY = 1 << 22  # of queued work: its thread, and all that is too small to reserve
_BYTE_SECONDS = 1e-8  # Few fits take less for each byte of their body.
_NAMED_DATA_SECONDS = 0.2  # puts a request that names its data behind those that are surely short
_CALLERS_PATIENCE = 10.0  # seconds that a caller's work waits for more memory; a job waits on


async def parse_if_small(work: Work) -> None:
    """Parse ahead of scheduling. A large body is parsed in its turn, when there is memory for it."""
    size, most = work.received.size, min(SMALL_BODY, work.server.max_unpacked)
    with suppress(TooLarge):  # it unpacks to a large body
        if size <= _INLINE_BODY:
            work.parsed = work.parse(most)
        elif size < SMALL_BODY:
            work.parsed = await work.server.run_io(work.parse, most)


async def run_for_caller(work: Work, ticket: Ticket, request: Request) -> Rendered:
    """Run work whose caller waits for it, as soon as its size allows."""
    server = work.server
    if not work.operation.inputs:
        return await run_lookup(server, ticket, work)
    names_data = work.parsed is not None and work.parsed.options.names_data
    ticket.express = work.parsed is not None and not names_data
    ticket.head_start = _NAMED_DATA_SECONDS if names_data else 0
    if await _is_tiny(work):
        with suppress(Displaced):
            return _unqueued(ticket.context, work)
    ticket.patience = _CALLERS_PATIENCE
    enqueue(server, ticket, work.memory())
    watcher = asyncio.create_task(_cancel_on_disconnection(request, ticket.context))
    try:
        return await run_in_turn(server, ticket, work)
    finally:
        watcher.cancel()


async def run_lookup(server: Server, ticket: Ticket, task: Task) -> Rendered:
    """Run a task that takes no data at once. If it turns out to need memory, it queues for that."""
    with suppress(Displaced):
        return await to_its_end(server.run_io(_unqueued, ticket.context, task), ticket.context)
    ticket.express, ticket.patience = True, _CALLERS_PATIENCE
    enqueue(server, ticket, 0)
    return await run_in_turn(server, ticket, task)


def _unqueued(context: Context, task: Task) -> Rendered:
    def claim(needed: int, _: str) -> None:
        if needed > _UNQUEUED_MEMORY:
            raise Displaced

    context.claim = claim
    context.begin()
    return context.run(task)


async def _is_tiny(work: Work) -> bool:
    """Tell whether handing a prediction to a thread would cost more than making it."""
    parsed, registry = work.parsed, work.registry
    if not work.operation.may_run_inline or parsed is None or parsed.options.names_data:
        return False
    rows = None if parsed.options.wants_report else count_json_rows(parsed.inputs.get("data"))
    if rows is None or work.received.size > _INLINE_BODY or parsed.options.given("k"):
        return False
    if (model := registry.held_model(work.key)) is None:
        await work.server.run_io(registry.model_entry, work.key)
        model = registry.held_model(work.key)
    elif registry.lookups.claim_renewal(registry.owner, work.key):
        work.server.io_pool.submit(registry.renew, work.key)
    return model is not None and rows * (model.row_work + _ROW_WORK) < _INLINE_WORK


def enqueue(server: Server, ticket: Ticket, memory: int) -> None:
    admission = server.admission
    least = min(_LEAST_MEMORY, admission.largest // 64)  # so that it is small in any budget
    ticket.head_start += ticket.body * _BYTE_SECONDS
    ticket.base = least + ticket.body
    admission.enqueue(ticket, least + memory)
    ticket.context.claim = lambda needed, advice: admission.grow(
        ticket, ticket.base + needed, advice
    )


async def run_in_turn(server: Server, ticket: Ticket, task: Task) -> Rendered:
    """Wait for the ticket's turn and run the task. It returns only when the thread is free again."""
    loop, context = asyncio.get_running_loop(), ticket.context
    while True:
        if not ticket.begun:
            await _turn_of(ticket)
        try:
            running = loop.run_in_executor(server.pool, _leaving_nothing, context, task)
            return await to_its_end(running, context)
        except Displaced:
            server.admission.requeue(ticket)


async def _turn_of(ticket: Ticket) -> None:
    loop, turn = asyncio.get_running_loop(), asyncio.Event()
    ticket.on_turn = partial(loop.call_soon_threadsafe, turn.set)
    while not ticket.begun:
        ticket.context.check_wanted()
        with suppress(TimeoutError):
            await asyncio.wait_for(turn.wait(), POLL_SECONDS)


def _leaving_nothing(context: Context, task: Task) -> Rendered:
    """Run a task. An expected failure drops its frames, which would keep all their data alive."""
    try:
        return context.run(task)
    except (KindredError, Displaced) as failure:
        failure.__traceback__ = failure.__context__ = failure.__cause__ = None
        raise


async def to_its_end[Value](running: Awaitable[Value], context: Context) -> Value:
    """Wait for work on a thread. At shutdown stop it and still wait, since it may have committed."""
    future = asyncio.ensure_future(running)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        context.refuse(SHUTTING_DOWN)
        return await future


async def _cancel_on_disconnection(request: Request, context: Context) -> None:
    await request.receive()  # after the body, only a disconnection can come
    context.cancel()
