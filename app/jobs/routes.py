"""The routes under /jobs."""

from app.jobs.manager import JobManager, describe_job
from app.reports.render import Rendered, as_json
from app.schemas.status import JobList, JobListOptions
from app.services.answer import Answer
from app.services.call import Call
from app.store.jobs import Job


def list_jobs(call: Call, options: JobListOptions) -> Answer[JobList]:
    registry = call.registry
    jobs = registry.store.jobs.page(
        registry.owner, options.status, options.after, options.limit + 1
    )
    page = jobs[: options.limit]
    following = page[-1].id if len(jobs) > len(page) else None
    return Answer(JobList(jobs=list(map(describe_job, page)), next=following))


def get_job(_: JobManager, job: Job) -> Rendered:
    return as_json(describe_job(job))


def get_job_result(manager: JobManager, job: Job) -> Rendered:
    return manager.result(job)


def delete_job(manager: JobManager, job: Job) -> Rendered:
    return Rendered(204, {"kindred-job-status": manager.cancel_or_delete(job)}, [])
