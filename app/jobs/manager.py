"""The jobs that this process runs, and what any process can tell about any job."""

import hashlib
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import orjson

from app.engine.context import Context
from app.errors import Conflict, KindredError, NotFound, Unusable, quoted
from app.models.container import pack, unpack
from app.reports.render import Rendered
from app.schemas.common import timestamp
from app.schemas.status import JobDescription
from app.store.changes import Commit
from app.store.entries import Entry, NewEntry, Piece
from app.store.jobs import ACTIVE, LOST, Job, JobEnding, JobStatus
from app.store.store import Store

_UNCOUNTED_SECONDS = 600.0


def _detail(failure: Rendered) -> str:
    return str(orjson.loads(failure.chunks[0])["detail"])


def _digest(pieces: Iterable[Piece]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(b"%d:" % len(piece))
        digest.update(piece)
    return digest.hexdigest()


class RetryKey(NamedTuple):
    key: str
    fingerprint: str  # of the request that it came with

    @classmethod
    def of(cls, owner: str, key: str, request: Iterable[Piece]) -> RetryKey:
        return cls(_digest([owner.encode(), key.encode()]), _digest(request))


class JobManager:
    def __init__(self, store: Store, ttl_seconds: float) -> None:
        self._store, self._ttl = store, ttl_seconds
        self.own: dict[str, Context] = {}
        self.is_abandoning = False

    def earlier(self, retry: RetryKey) -> Job | None:
        """Find the job that the same `Idempotency-Key` began."""
        job = self._store.jobs.holding(retry.key, self.own)
        if job is not None and job.fingerprint != retry.fingerprint:
            raise Unusable(
                "idempotency_key_reused", "That `Idempotency-Key` was used for a different request."
            )
        return job

    def open(self, owner: str, retry: RetryKey | None, context: Context) -> tuple[Job, bool]:
        """Begin a job, unless a retry has just done so, and say whether it is new."""
        while (job := self._store.jobs.add(owner, *(retry or (None, None)))) is None:
            if retry is not None and (job := self.earlier(retry)) is not None:
                return job, False
        self.own[job.id] = context
        return job, True

    def ending(self, job: Job, result: Rendered) -> Commit:
        """Give what ends the job with this result, to be committed with all else that it leaves."""
        now = time.time()
        chunks = {str(n): np.frombuffer(chunk, np.uint8) for n, chunk in enumerate(result.chunks)}
        entry = Entry(job.id, job.owner, "result", None, now, now + self._ttl, {})
        pieces = pack({"status": result.status, "headers": result.headers}, chunks)
        ending = JobEnding(job.id, "succeeded", now + self._ttl)
        if result.status >= 400:
            ending = replace(
                ending, status="failed", error=_detail(result), may_retry=result.status >= 500
            )
        return Commit(job.owner, result=NewEntry(entry, pieces), ending=ending)

    def fail_without_room(self, job: Job, failure: Rendered) -> None:
        """End a job whose failure the store cannot keep. Nothing counts its record, so that is brief."""
        self._store.jobs.give_up(job.id, "failed", _detail(failure), _UNCOUNTED_SECONDS)

    def beat(self) -> None:
        states = {
            key: {
                "status": "running" if context.begun else "queued",
                "progress": context.progress,
                "stage": context.stage_name,
            }
            for key, context in list(self.own.items())
        }
        if states:
            for key in self._store.jobs.beat(states):
                self._stop(key)

    def _stop(self, key: str) -> None:
        if context := self.own.get(key):
            context.cancel()

    def abandon(self) -> None:
        self.is_abandoning = True
        for key in list(self.own):
            with suppress(KindredError):  # with no more heartbeats it is reported as failed anyway
                self._store.jobs.give_up(key, "failed", LOST)
            self._stop(key)

    def find(self, owner: str, key: str) -> Job:
        is_an_id = key.isascii() and key.isidentifier()
        job = self._store.jobs.find(owner, key, self.own) if is_an_id else None
        if job is None:
            raise NotFound(
                "not_found", f"There is no job {quoted(key)}. It may have expired or been deleted."
            )
        return job

    def result(self, job: Job) -> Rendered:
        if job.status in ACTIVE:
            raise Conflict(
                "job_unfinished",
                f"The job is {job.status}. Ask again once GET /jobs/{job.id} says that it has ended.",
            )
        contents = self._store.reader.contents([job.id])
        if contents is None:
            raise Conflict(f"job_{job.status}", job.error or "The job has no result.")
        header, chunks = unpack(contents[0], copy=False)
        return Rendered(
            header["status"], header["headers"], [chunk.data for chunk in chunks.values()]
        )

    def cancel_or_delete(self, job: Job) -> JobStatus:
        """Cancel a job, or delete one that had ended. Give the status with which it ended."""
        if job.status not in ACTIVE:
            self._store.jobs.delete(job.id)
            self._store.writer.delete(job.id)
            return job.status
        if not self._store.jobs.give_up(job.id, "cancelled"):
            status = self.find(job.owner, job.id).status
            if status == "succeeded":
                raise Conflict(
                    "too_late",
                    "The job succeeded before it could be cancelled, and its changes stand. "
                    f"GET /jobs/{job.id}/result has its result.",
                )
            return status
        self._stop(job.id)
        return "cancelled"


def describe_job(job: Job) -> JobDescription:
    return JobDescription(
        job_id=job.id,
        status=job.status,
        progress=round(job.progress, 4),
        stage=job.stage,
        error=job.error,
        created_at=timestamp(job.created_at),
        expires_at=None if job.status in ACTIVE else timestamp(job.expires_at),
    )
