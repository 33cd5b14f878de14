"""The one path of a request: receive, parse, validate, schedule, run, render, commit."""

import re
from collections.abc import Awaitable
from functools import partial

from fastapi import Request, Response

from app.api.access import is_next_door, read_only
from app.api.execution.background import as_job, ended
from app.api.execution.scheduling import DEFAULT_TIMEOUT, parse_if_small, run_for_caller, run_lookup
from app.api.execution.work import Work
from app.api.operations import JobOperation, Operation
from app.api.problems import problem_for
from app.api.reply import PIECE_BYTES, PacedReply, Reply, gzipped
from app.api.request.info import RequestInfo
from app.api.request.negotiation import accepts_gzip
from app.api.request.receiving import receive
from app.api.server import Server
from app.errors import KindredError
from app.reports.render import Rendered
from app.runtime.ticket import Ticket

_LEAST_GZIPPED = 2048  # bytes; less takes about one packet anyway
_TEXT_TYPES = ("text/", "application/json", "application/sql")
_WAIT = re.compile(r"\bwait\s*=\s*(\d{1,9})", re.ASCII | re.IGNORECASE)  # RFC 7240


async def handle(operation: Operation, request: Request) -> Response:
    server, info = _enter(operation, request)
    ticket = server.ticket(info.owner, DEFAULT_TIMEOUT)
    return await _reply(server, info, ticket, _answer(operation, request, server, info, ticket))


async def _answer(
    operation: Operation, request: Request, server: Server, info: RequestInfo, ticket: Ticket
) -> Rendered:
    if not (info.may_change or operation.may_only_read):
        raise read_only()
    work = Work(
        server,
        operation,
        await receive(request, info.headers, server, ticket),
        server.registry(info.owner),
        info.key,
        info.headers.get(b"accept", ""),
        info.may_change,
        info.headers.get(b"if-match"),
        ticket.context,
    )
    if not server.warm:
        await server.until_warm()
    in_background = "respond-async" in info.headers.get(b"prefer", "").lower()
    # A job takes room in the store, so a key that only reads gets its answer directly.
    if (
        operation.inputs
        and info.may_change
        and (in_background or b"idempotency-key" in info.headers)
    ):
        return await as_job(work, ticket, request, in_background)
    await parse_if_small(work)
    return await run_for_caller(work, ticket, request)


async def handle_job(operation: JobOperation, request: Request) -> Response:
    server, info = _enter(operation, request)
    ticket = server.ticket(info.owner, DEFAULT_TIMEOUT)

    async def answer() -> Rendered:
        if operation.method != "GET" and not info.may_change:
            raise read_only()
        job = await server.run_io(server.jobs.find, info.owner, info.key)
        info.job_id = job.id
        if operation.may_wait and (wait := _WAIT.search(info.headers.get(b"prefer", ""))):
            job = await ended(server, job, request, min(int(wait[1]), DEFAULT_TIMEOUT))
        return await run_lookup(server, ticket, partial(operation.run, server.jobs, job))

    return await _reply(server, info, ticket, answer())


async def _reply(
    server: Server, info: RequestInfo, ticket: Ticket, answer: Awaitable[Rendered]
) -> Reply:
    """Wait for an answer. A large one counts as the team's memory until it has been sent."""
    try:
        rendered = await answer
    except KindredError as error:
        return Reply(problem_for(error))
    finally:
        server.admission.release(ticket)
    size = rendered.size
    gzip = size >= _LEAST_GZIPPED and rendered.status < 400 and _gzip_pays(rendered, info)
    if size <= PIECE_BYTES:
        return Reply(gzipped(rendered) if gzip else rendered)
    return PacedReply(rendered, gzip, server.admission, server.ticket(ticket.team, DEFAULT_TIMEOUT))


def _gzip_pays(rendered: Rendered, info: RequestInfo) -> bool:
    """Text shrinks to a third or so. Within one machine that saves less time than it takes."""
    return (
        accepts_gzip(info.headers.get(b"accept-encoding", ""))
        and rendered.headers["content-type"].startswith(_TEXT_TYPES)
        and not is_next_door(info.headers, info.address)
    )


def _enter(operation: Operation | JobOperation, request: Request) -> tuple[Server, RequestInfo]:
    info = RequestInfo.of(request.scope)
    info.route, info.key = f"{operation.method} {operation.path}", request.path_params.get("id", "")
    return request.scope["app"].state.server, info
