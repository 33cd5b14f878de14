"""Work that runs as a job, and callers who wait for one."""

import asyncio
import math
import time
from functools import partial

import orjson
from fastapi import Request

from app.api.problems import FAULT, problem_for
from app.api.service import Service
from app.api.telemetry import log_fault
from app.api.turns import DEFAULT_TIMEOUT, GLANCE, enqueue, run_in_turn
from app.api.work import Work
from app.errors import KindredError
from app.jobs.board import describe_job
from app.reports.render import Rendered, as_json
from app.runtime.admission import Ticket
from app.store.jobs import ACTIVE, Job


async def as_job(work: Work, ticket: Ticket, request: Request, in_background: bool) -> Rendered:
    """Takes the ticket over. A caller who gave only an `Idempotency-Key` waits for the result."""
    service, about, new = work.service, request.scope["kindred"], False
    try:
        enqueue(work, ticket)
        retry_key = about["headers"].get(b"idempotency-key", "")
        job, new = await service.lightly(
            service.jobs.open, about["team"], retry_key, work.identity(), work.context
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
    job = await ended(service, job, request, math.inf)
    return await service.lightly(service.jobs.result, job)


async def _run_job(work: Work, ticket: Ticket, job: Job, request_id: str) -> None:
    service = work.service
    try:
        result = await run_in_turn(work, ticket)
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


async def ended(service: Service, job: Job, request: Request, patience: float) -> Job:
    """The job once it has ended, on whichever replica; or as it is when the wait is over."""
    deadline, pause = time.monotonic() + patience, 0.002
    while (
        job.status in ACTIVE and time.monotonic() < deadline and not await request.is_disconnected()
    ):
        await asyncio.sleep(pause := min(2 * pause, GLANCE))
        job = await service.lightly(service.jobs.find, job.owner, job.id)
    return job
