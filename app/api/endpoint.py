"""One request, from its bytes to its response: on the event loop, in a thread, or as a job."""

import re
from typing import Any

from fastapi import Request, Response

from app.api.background import as_job, ended
from app.api.operations import JobOperation, Operation
from app.api.problems import problem_for
from app.api.receiving import EXPRESS_BODY, receive
from app.api.reply import Reply
from app.api.service import Service
from app.api.turns import DEFAULT_TIMEOUT, enqueue, while_connected
from app.api.work import Work
from app.engine.context import Context
from app.errors import KindredError
from app.runtime.admission import Ticket

_QUALITY = re.compile(r";\s*q=([01](?:\.[0-9]*)?)")
_WAIT = re.compile(r"\bwait\s*=\s*(\d{1,9})", re.ASCII | re.IGNORECASE)  # RFC 7240


def _enter(operation: Operation | JobOperation, request: Request) -> tuple[Service, dict[str, Any]]:
    about = request.scope["kindred"]
    about["route"] = f"{operation.method} {operation.path}"
    return request.scope["app"].state.service, about


def _preferred(accept: str) -> str:
    """The first media type of the highest quality."""

    def quality(item: str) -> float:
        return float(found[1]) if (found := _QUALITY.search(item)) else 1.0

    return max(accept.lower().split(","), key=quality).partition(";")[0].strip()


async def handle_job(operation: JobOperation, request: Request) -> Response:
    service, about = _enter(operation, request)
    try:
        job = await service.lightly(service.jobs.find, about["team"], request.path_params["id"])
        if operation.method == "GET" and (
            wait := _WAIT.search(about["headers"].get(b"prefer", ""))
        ):
            job = await ended(service, job, request, min(int(wait[1]), DEFAULT_TIMEOUT))
        return Reply(await service.lightly(operation.run, service.jobs, job))
    except KindredError as error:
        return Reply(problem_for(error))


async def handle(operation: Operation, request: Request) -> Response:
    service, about = _enter(operation, request)
    headers, ticket = about["headers"], Ticket()
    try:
        received = await receive(request, headers, service, ticket)
        if not service.warm:
            await service.until_warm()
        accept = _preferred(headers.get(b"accept", ""))
        context = Context(service.workers, DEFAULT_TIMEOUT)
        registry, key = service.registry(about["team"]), request.path_params.get("id", "")
        work = Work(service, operation, received, registry, key, accept, context)
        in_background = "respond-async" in headers.get(b"prefer", "").lower()
        if operation.inputs and (in_background or b"idempotency-key" in headers):
            handed, ticket = ticket, Ticket()
            return Reply(await as_job(work, handed, request, in_background))
        if not operation.inputs:
            return Reply(await service.lightly(work))
        if work.is_short():
            if (model := registry.held_model(key)) is None:
                await service.lightly(registry.model_entry, key)
                model = registry.held_model(key)
            if model is not None and work.is_tiny(model):
                return Reply(work())
        ticket.express = ticket.body < EXPRESS_BODY and not work.may_name_data()
        enqueue(work, ticket)
        return Reply(await while_connected(request, work, ticket))
    except KindredError as error:
        return Reply(problem_for(error))
    finally:
        service.admission.release(ticket)
