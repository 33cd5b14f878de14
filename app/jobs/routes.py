"""The routes under /jobs."""

from app.jobs.board import JobBoard, describe_job
from app.reports.render import Rendered, as_json
from app.store.jobs import Job


def get_job(_: JobBoard, job: Job) -> Rendered:
    return as_json(describe_job(job))


def get_job_result(board: JobBoard, job: Job) -> Rendered:
    return board.result(job)


def delete_job(board: JobBoard, job: Job) -> Rendered:
    board.cancel_or_delete(job)
    return Rendered(204, {}, [])
