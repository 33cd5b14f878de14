"""One request, from its bytes to its response: on the event loop, in a thread, or as a job."""

import asyncio
import math
import re
import time
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, TypeVar

import orjson
from fastapi import Request, Response

from app.api.body import collector
from app.api.operations import JobOperation, Operation
from app.api.problems import FAULT, problem_for
from app.api.reply import Reply
from app.api.service import Service
from app.api.submission import Received
from app.api.telemetry import log_fault
from app.api.work import Work
from app.engine.context import Context
from app.errors import KindredError, TooLarge, Unreadable, Unsupported, quoted
from app.jobs.board import describe_job
from app.reports.render import Rendered, as_json
from app.runtime.admission import Ticket
from app.store.jobs import ACTIVE, Job

Result = TypeVar("Result")

DEFAULT_TIMEOUT = 300.0
_EXPRESS_BODY = 1 << 18
_STALLED = 60.0  # seconds without a byte of the body
_WAIT = re.compile(r"\bwait\s*=\s*(\d{1,9})", re.ASCII | re.IGNORECASE)  # RFC 7240
_GLANCE = 0.1  # how often waiting work looks whether it is still wanted


async def _lightly(service: Service, task: Callable[..., Result], *arguments: Any) -> Result:
    return await asyncio.get_running_loop().run_in_executor(service.light_pool, task, *arguments)


def _enter(operation: Operation | JobOperation, request: Request) -> tuple[Service, dict[str, Any]]:
    about = request.scope["kindred"]
    about["route"] = f"{operation.method} {operation.path}"
    return request.scope["app"].state.service, about


async def handle_job(operation: JobOperation, request: Request) -> Response:
    service, about = _enter(operation, request)
    try:
        job = await _lightly(service, service.jobs.find, about["team"], request.path_params["id"])
        if operation.method == "GET" and (
            wait := _WAIT.search(about["headers"].get(b"prefer", ""))
        ):
            job = await _ended(service, job, request, min(int(wait[1]), DEFAULT_TIMEOUT))
        return Reply(await _lightly(service, operation.run, service.jobs, job))
    except KindredError as error:
        return Reply(problem_for(error))


async def _ended(service: Service, job: Job, request: Request, patience: float) -> Job:
    """The job once it has ended, on whichever replica; or as it is when the wait is over."""
    deadline, pause = time.monotonic() + patience, 0.002
    while (
        job.status in ACTIVE and time.monotonic() < deadline and not await request.is_disconnected()
    ):
        await asyncio.sleep(pause := min(2 * pause, _GLANCE))
        job = await _lightly(service, service.jobs.find, job.owner, job.id)
    return job


async def handle(operation: Operation, request: Request) -> Response:
    service, about = _enter(operation, request)
    headers, ticket = about["headers"], Ticket()
    try:
        received = await _receive(request, headers, service, ticket)
        if not service.warm:
            await service.until_warm()
        accept = headers.get(b"accept", "").partition(",")[0].partition(";")[0].strip()
        context = Context(service.workers, DEFAULT_TIMEOUT)
        registry, key = service.registry(about["team"]), request.path_params.get("id", "")
        work = Work(service, operation, received, registry, key, accept, context)
        in_background = "respond-async" in headers.get(b"prefer", "").lower()
        if operation.inputs and (in_background or b"idempotency-key" in headers):
            handed, ticket = ticket, Ticket()
            return Reply(await _as_job(work, handed, request, in_background))
        if not operation.inputs:
            return Reply(await _lightly(service, work))
        if work.is_short():
            if (model := registry.held_model(key)) is None:
                await _lightly(service, registry.model_entry, key)
                model = registry.held_model(key)
            if model is not None and work.is_tiny(model):
                return Reply(work())
        ticket.express = ticket.body < _EXPRESS_BODY and not work.may_name_data()
        _enqueue(work, ticket)
        return Reply(await _while_connected(request, work, ticket))
    except KindredError as error:
        return Reply(problem_for(error))
    finally:
        service.admission.release(ticket)


async def _receive(
    request: Request, headers: dict[bytes, str], service: Service, ticket: Ticket
) -> Received:
    content_type, declared = (
        headers.get(b"content-type", ""),
        int(headers.get(b"content-length", 0)),
    )
    encoding, limit = (
        headers.get(b"content-encoding", "").lower().replace("identity", ""),
        service.settings.max_body_bytes,
    )
    if encoding not in ("", "gzip", "x-gzip"):
        raise Unsupported(
            "unsupported_encoding", f"Content-Encoding {quoted(encoding)} is not read; gzip is."
        )
    body, size, more = collector("" if encoding else content_type, declared), 0, True
    while max(declared, size) <= limit:
        if not more:
            return Received(body.content(), request.scope["query_string"], content_type, encoding)
        if size == 0 and declared > _EXPRESS_BODY:
            service.admission.check_room(ticket, declared)
        try:
            # A body that has not begun holds nothing, and most end with their first piece.
            async with asyncio.timeout(_STALLED) if size else nullcontext():
                message = await request.receive()
        except TimeoutError:
            message = {"type": "http.disconnect"}
        if message["type"] == "http.disconnect":
            raise Unreadable("incomplete_body", "The body stopped arriving before its end.")
        body.write(piece := message.get("body", b""))
        size, more = size + len(piece), message.get("more_body", False)
        if _EXPRESS_BODY <= size <= limit:  # the queue's length bounds what smaller bodies hold
            service.admission.receive(ticket, size)
    raise TooLarge(
        "too_large",
        f"The body is over the limit of {limit:,} bytes, which `KINDRED_MAX_BODY_BYTES` sets.",
    )


def _enqueue(work: Work, ticket: Ticket) -> None:
    admission, body = work.service.admission, ticket.body
    work.context.reserve = lambda needed: admission.grow(ticket, body + needed)
    admission.enqueue(ticket, work.memory())


async def _run(work: Work, ticket: Ticket) -> Rendered:
    """Once it is the ticket's turn. It returns only when the thread is free again."""
    service, context = work.service, work.context
    assert ticket.turn is not None
    while not ticket.running:
        context.check_wanted()
        await asyncio.wait([ticket.turn], timeout=_GLANCE)
    service.working.add(context)
    service.workers.requests = len(service.working)
    try:
        return await asyncio.get_running_loop().run_in_executor(service.pool, work)
    finally:
        service.working.discard(context)
        service.workers.requests = len(service.working)


async def _while_connected(request: Request, work: Work, ticket: Ticket) -> Rendered:
    async def watch() -> None:
        await request.receive()  # after the body, only a disconnection can come
        work.context.cancel()

    watcher = asyncio.create_task(watch())
    try:
        return await _run(work, ticket)
    finally:
        watcher.cancel()


async def _as_job(work: Work, ticket: Ticket, request: Request, in_background: bool) -> Rendered:
    """Takes the ticket over. A caller who gave only an `Idempotency-Key` waits for the result."""
    service, about, new = work.service, request.scope["kindred"], False
    try:
        _enqueue(work, ticket)
        retry_key = about["headers"].get(b"idempotency-key", "")
        job, new = await _lightly(
            service, service.jobs.open, about["team"], retry_key, work.identity(), work.context
        )
    finally:
        if not new:
            service.admission.release(ticket)
    if new:
        work.context.timeout = math.inf if in_background else DEFAULT_TIMEOUT
        task = asyncio.create_task(_run_job(work, ticket, job, about["request_id"]))
        service.tasks.add(task)
        task.add_done_callback(service.tasks.discard)
    if in_background:
        return as_json(
            describe_job(job),
            202,
            {"location": f"/jobs/{job.id}", "preference-applied": "respond-async"},
        )
    job = await _ended(service, job, request, math.inf)
    return await _lightly(service, service.jobs.result, job)


async def _run_job(work: Work, ticket: Ticket, job: Job, request_id: str) -> None:
    service = work.service
    try:
        result = await _run(work, ticket)
    except KindredError as error:
        result = problem_for(error)
    except Exception as error:
        log_fault(error, request_id)
        result = FAULT
    detail = orjson.loads(result.chunks[0])["detail"] if result.status >= 400 else None
    try:
        await asyncio.get_running_loop().run_in_executor(
            service.pool, partial(service.jobs.finish, job, result, detail)
        )
    except KindredError as error:  # with no more heartbeats, the job will be reported as failed
        log_fault(error, request_id)
    finally:
        service.admission.release(ticket)
