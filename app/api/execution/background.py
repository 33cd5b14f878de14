"""Work that runs as a job, and callers who wait for one."""

import asyncio
import math
import time
from contextlib import suppress
from dataclasses import replace
from functools import partial

from fastapi import Request

from app.api.execution.scheduling import (
    DEFAULT_TIMEOUT,
    POLL_SECONDS,
    enqueue,
    run_in_turn,
    run_lookup,
    to_its_end,
)
from app.api.execution.work import Work
from app.api.problems import FAULT, FAULTS, SHUTTING_DOWN, problem_for
from app.api.request.info import RequestInfo
from app.api.server import Server
from app.api.telemetry import log_fault
from app.errors import KindredError, StoreFull
from app.jobs.manager import RetryKey, describe_job
from app.reports.render import Rendered, as_json
from app.runtime.ticket import Ticket
from app.store.changes import JobEnded
from app.store.jobs import ACTIVE, Job

_STORE_PATIENCE = 300.0  # seconds for which a job waits for the store to come back


async def as_job(work: Work, ticket: Ticket, request: Request, in_background: bool) -> Rendered:
    """Run work as a job, which takes the body's memory over. A caller who gave only a key waits."""
    server, info = work.server, RequestInfo.of(request.scope)
    own = server.ticket(info.owner, math.inf if in_background else DEFAULT_TIMEOUT)
    server.admission.hand_over(ticket, own)
    job, task = await _begin(replace(work, context=own.context), own, info)
    info.job_id = job.id
    if in_background:
        headers = {
            "location": f"{request.scope['root_path']}/jobs/{job.id}",
            "preference-applied": "respond-async",
        }
        return as_json(describe_job(job), 202, headers)
    if task is not None and (result := await to_its_end(task, own.context)) is not None:
        return result
    job = await ended(server, job, request, math.inf)
    return await run_lookup(server, ticket, partial(server.jobs.result, job))


async def _begin(
    work: Work, ticket: Ticket, info: RequestInfo
) -> tuple[Job, asyncio.Task[Rendered | None] | None]:
    """Start a job. A retry gets the earlier one instead, and needs no room in the queue or the store."""
    server, retry, is_new = work.server, None, False
    try:
        if key := info.headers.get(b"idempotency-key"):
            retry = await server.run_io(RetryKey.of, info.owner, key, work.identity())
            if (earlier := await server.run_io(server.jobs.earlier, retry)) is not None:
                return earlier, None
        enqueue(server, ticket, work.memory())
        job, is_new = await server.run_io(server.jobs.open, info.owner, retry, work.context)
    finally:
        if not is_new:
            server.admission.release(ticket)
    if not is_new:
        return job, None
    context = work.context
    work.ending = partial(server.jobs.ending, job)
    work.registry = replace(
        work.registry,
        keeps_trying=lambda waited: waited < _STORE_PATIENCE and not context.cancelled,
    )
    task = asyncio.create_task(_run_job(work, ticket, job, info))
    server.tasks.add(task)
    task.add_done_callback(server.tasks.discard)
    return job, task


async def _run_job(work: Work, ticket: Ticket, job: Job, info: RequestInfo) -> Rendered | None:
    """Give the result for a caller who waits, or None where only the store knows how the job ended."""
    started, result = time.perf_counter(), None
    try:
        try:
            result = await run_in_turn(work.server, ticket, work)
        except JobEnded:
            return None
        except KindredError as error:
            result = problem_for(error)
        except FAULTS as error:
            log_fault(error, info.request_id)
            result = FAULT
        else:
            return result
        if work.context.cancelled:
            result = problem_for(SHUTTING_DOWN) if work.server.jobs.is_abandoning else None
            return None
        await asyncio.get_running_loop().run_in_executor(work.server.pool, _fail, work, job, result)
        return work.unkept or result
    finally:
        del work.server.jobs.own[job.id]
        work.server.admission.release(ticket)
        ending = replace(info, job_id=job.id, answer=result)
        work.server.telemetry.record_job(ending, time.perf_counter() - started)


def _fail(work: Work, job: Job, failure: Rendered) -> None:
    commit = work.server.jobs.ending(job, failure)
    # If all fails, the job is reported as failed once its heartbeats have stopped.
    with suppress(JobEnded, KindredError):
        try:
            work.registry.commit(None, commit)
        except StoreFull:
            work.server.jobs.fail_without_room(job, failure)


async def ended(server: Server, job: Job, request: Request, patience: float) -> Job:
    """Wait for a job to end, on whichever replica, and give it as it then is."""
    deadline, pause = time.monotonic() + patience, 0.002
    while (
        job.status in ACTIVE and time.monotonic() < deadline and not await request.is_disconnected()
    ):
        await asyncio.sleep(pause := min(2 * pause, POLL_SECONDS))
        job = await server.run_io(server.jobs.find, job.owner, job.id)
    return job
