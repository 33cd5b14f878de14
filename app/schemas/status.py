"""How a job, or the service itself, is doing."""

from dataclasses import dataclass
from typing import Annotated, get_args

from pydantic import Field

from app.results import Result, about
from app.schemas.common import PageOptions
from app.schemas.values import one_of
from app.store.jobs import JobStatus


@dataclass(kw_only=True)
class JobDescription(Result):
    job_id: str
    status: JobStatus
    progress: Annotated[float, Field(ge=0, le=1)]
    stage: str
    error: str | None
    created_at: str
    expires_at: str | None


class JobListOptions(PageOptions):
    status: Annotated[str, one_of(*get_args(JobStatus))] | None = None


@dataclass(kw_only=True)
class JobList(Result):
    jobs: Annotated[list[JobDescription], about("Newest first")]
    next: Annotated[str | None, about("Pass it as `after` for the next page")]


@dataclass(kw_only=True)
class Status(Result):
    status: str
    version: str
