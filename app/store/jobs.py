"""Jobs in the database, where every replica sees them."""

import math
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sql

from app.store.database import Database
from app.store.entries import new_id
from app.store.schema import jobs
from app.store.watch import StoreWatch

JobStatus = Literal["queued", "running", "succeeded", "failed", "cancelled"]

ACTIVE = ("queued", "running")
SILENCE = 10.0  # seconds without a sign of life, after which a job's process is taken to be dead
LOST = "The process that ran this job stopped. Send the request again."


@dataclass(frozen=True)
class Job:
    id: str
    owner: str
    retry_key: str | None
    fingerprint: str | None
    status: JobStatus
    progress: float
    stage: str
    error: str | None
    created_at: float
    seen_at: float
    expires_at: float


@dataclass(frozen=True)
class JobEnding:
    job_id: str
    status: JobStatus
    expires_at: float
    error: str | None = None
    may_retry: bool = False  # the job gives up its key, so that the same request runs again


def end_job(connection: sql.Connection, ending: JobEnding) -> bool:
    """End a job, unless it has ended already. Of a result and a cancellation, the first wins."""
    values: dict[str, Any] = {
        "status": ending.status,
        "stage": ending.status,
        "error": ending.error,
        "expires_at": ending.expires_at,
    }
    if ending.status == "succeeded":
        values["progress"] = 1.0
    if ending.may_retry:
        values["retry_key"] = None
    return bool(connection.execute(_if_active(ending.job_id).values(values)).rowcount)


def _if_active(key: str) -> sql.Update:
    return jobs.update().where(jobs.c.id == key, jobs.c.status.in_(ACTIVE))


class JobStore:
    def __init__(self, database: Database, watch: StoreWatch, ttl_seconds: float) -> None:
        self._database, self._watch, self._ttl = database, watch, ttl_seconds

    def add(self, owner: str, retry_key: str | None, fingerprint: str | None) -> Job | None:
        """Add a job, unless another has just taken its key."""
        now = time.time()
        job = Job(
            id=new_id("j"),
            owner=owner,
            retry_key=retry_key,
            fingerprint=fingerprint,
            status="queued",
            progress=0.0,
            stage="queued",
            error=None,
            created_at=now,
            seen_at=now,
            expires_at=now + self._ttl,
        )
        try:
            with self._database.write() as connection:
                connection.execute(jobs.insert(), vars(job))
        except sql.exc.IntegrityError:
            return None
        return job

    def find(self, owner: str, key: str, running_here: Container[str]) -> Job | None:
        return self._one((jobs.c.id == key) & (jobs.c.owner == owner), running_here)

    def page(self, owner: str, status: str | None, after: str | None, limit: int) -> list[Job]:
        """List a team's jobs from the newest down, once those of dead processes have been failed."""
        active = sql.select(jobs).where(jobs.c.owner == owner, jobs.c.status.in_(ACTIVE))
        for job in filter(self._is_silent, self._all(active)):
            self.give_up(job.id, "failed", LOST)
        is_kept = jobs.c.status.in_(ACTIVE) | (jobs.c.expires_at >= time.time())
        query = sql.select(jobs).where(jobs.c.owner == owner, is_kept)
        if status is not None:
            query = query.where(jobs.c.status == status)
        if after is not None:
            query = query.where(jobs.c.id < after)
        return self._all(query.order_by(jobs.c.id.desc()).limit(limit))

    def _all(self, query: sql.Executable) -> list[Job]:
        with self._database.read() as connection:
            return [Job(*row) for row in connection.execute(query)]

    def holding(self, retry_key: str, running_here: Container[str]) -> Job | None:
        job = self._one(jobs.c.retry_key == retry_key, running_here)
        return job if job is not None and job.retry_key else None

    def _one(self, condition: sql.ColumnElement[bool], running_here: Container[str]) -> Job | None:
        with self._database.read() as connection:
            row = connection.execute(sql.select(jobs).where(condition)).first()
        if row is None:
            return None
        job = Job(*row)
        if job.status in ACTIVE and job.id not in running_here and self._is_silent(job):
            self.give_up(job.id, "failed", LOST)
            return self._one(jobs.c.id == job.id, running_here)
        if job.status not in ACTIVE and job.expires_at < time.time():
            self.delete(job.id)
            return None
        return job

    def _is_silent(self, job: Job) -> bool:
        """Count only the silence during which the job's process could have been heard."""
        return min(time.time() - job.seen_at, self._watch.steady_seconds) > SILENCE

    def beat(self, states: Mapping[str, Mapping[str, Any]]) -> list[str]:
        """Record how these jobs are doing, and list those that were ended from elsewhere."""
        ended = []
        with self._database.write() as connection:
            for key, state in states.items():
                update = _if_active(key).values(seen_at=time.time(), **state)
                if not connection.execute(update).rowcount:
                    ended.append(key)
        return ended

    def give_up(
        self, key: str, status: JobStatus, error: str | None = None, life: float = math.inf
    ) -> bool:
        """End a job without a result, unless it has ended already, and say whether that was so."""
        ending = JobEnding(key, status, time.time() + min(self._ttl, life), error, may_retry=True)
        with self._database.write(frees=True) as connection:
            return end_job(connection, ending)

    def delete(self, key: str) -> None:
        with self._database.write(frees=True) as connection:
            connection.execute(jobs.delete().where(jobs.c.id == key))

    def delete_expired(self) -> None:
        now = time.time()
        expired = (jobs.c.expires_at < now) & jobs.c.status.not_in(ACTIVE)
        if self._watch.steady_seconds > SILENCE:
            expired = (jobs.c.expires_at < now) & (jobs.c.seen_at < now - SILENCE)
        with self._database.read() as connection:
            if connection.scalar(sql.select(jobs.c.id).where(expired).limit(1)) is None:
                return
        with self._database.write(frees=True) as connection:
            connection.execute(jobs.delete().where(expired))
