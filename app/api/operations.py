"""Every route that runs a use case: the table from which routing and the schema are built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from app.jobs import routes
from app.jobs.manager import JobManager
from app.reports.render import Outcome, Rendered
from app.results import Result
from app.schemas.choose_k import ChooseKOptions, ChooseKResponse
from app.schemas.classify import ClassifyOptions, ClassifyResponse
from app.schemas.cluster import ClusterOptions
from app.schemas.cluster_response import ClusterResponse
from app.schemas.common import Naming, Options, UploadOptions
from app.schemas.compare_inits import CompareOptions, CompareResponse
from app.schemas.cross_validate import CrossValidateOptions, CrossValidateResponse
from app.schemas.datasets import DatasetDescription
from app.schemas.models import (
    ExportOptions,
    ListOptions,
    ModelDescription,
    ModelList,
    ModelSummary,
    NameOptions,
    PredictOptions,
    PredictResponse,
    UpdatedModel,
    UpdateOptions,
)
from app.schemas.neighbors import NeighborsOptions, NeighborsResponse
from app.schemas.outliers import OutliersOptions, OutliersResponse
from app.schemas.status import JobDescription, JobList, JobListOptions
from app.services import datasets, models
from app.services.call import Call
from app.services.classify.route import classify
from app.services.cluster.choose_k import choose_k
from app.services.cluster.compare_inits import compare_inits
from app.services.cluster.route import cluster
from app.services.cross_validate.route import cross_validate
from app.services.neighbors.route import neighbors
from app.services.outliers.route import outliers
from app.store.jobs import Job

_POINTS = [[0, 0], [0, 1], [9, 0], [9, 1]]
_LABELLED = {"data": _POINTS, "target": ["west", "west", "east", "east"]}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    summary: str
    run: Callable[[Call, Any], Outcome]
    options: type[Options] = Options
    response: type[Result] | None = None
    inputs: tuple[str, ...] = ()  # the fields that carry rows; with none, it is a quick look-up
    example: dict[str, Any] = field(default_factory=dict)
    status: int = 200
    may_run_inline: bool = False  # on the event loop, if the model in its path makes it tiny
    may_predict: bool = False  # its options then tell whether that is all it does
    keeps_upload: bool = False  # it needs the bytes that held `data`, as they came
    takes_model_file: bool = False
    gives_model_file: bool = False

    @cached_property
    def formats(self) -> list[str]:
        """The values of `format` other than JSON."""
        return [name for name in self.options.formats if name != "json"]

    @property
    def may_only_read(self) -> bool:
        return self.method == "GET" or self.may_predict


@dataclass(frozen=True)
class JobOperation:
    method: str
    path: str
    summary: str
    run: Callable[[JobManager, Job], Rendered]
    response: type[Result] | None = None
    status: int = 200
    may_wait: bool = False  # for the job to end, if the caller prefers


JOB_OPERATIONS = (
    JobOperation("GET", "/jobs/{id}", "See how a job is doing", routes.get_job, JobDescription, may_wait=True),
    JobOperation("GET", "/jobs/{id}/result", "Get the response of the job's route", routes.get_job_result, may_wait=True),
    JobOperation("DELETE", "/jobs/{id}", "Cancel a job, or delete one that has ended", routes.delete_job, status=204),
)  # fmt: skip
OPERATIONS = (
    Operation(
        "POST", "/cluster", "Cluster rows", cluster,
        ClusterOptions, ClusterResponse, ("data", "centers"), {"data": _POINTS, "k": 2},
    ),
    Operation(
        "POST", "/choose-k", "Find how many clusters there are", choose_k,
        ChooseKOptions, ChooseKResponse, ("data",), {"data": _POINTS},
    ),
    Operation(
        "POST", "/compare-inits", "See how much the start matters", compare_inits,
        CompareOptions, CompareResponse, ("data",), {"data": _POINTS, "k": 2, "runs": 3},
    ),
    Operation(
        "POST", "/outliers", "Score rows by how strange they are", outliers,
        OutliersOptions, OutliersResponse, ("data",), {"data": [0, 1, 2, 3, 1000]},
    ),
    Operation(
        "POST", "/classify", "Predict from the nearest labelled rows", classify,
        ClassifyOptions, ClassifyResponse, ("data", "queries"), {**_LABELLED, "queries": [[1, 1]]},
        may_predict=True,
    ),
    Operation(
        "POST", "/cross-validate", "Score a grid of models on held-out rows", cross_validate,
        CrossValidateOptions, CrossValidateResponse, ("data",), {**_LABELLED, "folds": 2},
    ),
    Operation(
        "POST", "/neighbors", "Find the rows that are most alike", neighbors,
        NeighborsOptions, NeighborsResponse, ("data", "queries"), {"data": _POINTS, "k": 1},
    ),
    Operation(
        "POST", "/models/{id}/predict", "Apply a model to new rows", models.predict,
        PredictOptions, PredictResponse, ("data",), {"data": [[1, 0], [8, 1]]}, may_run_inline=True,
        may_predict=True,
    ),
    Operation(
        "POST", "/models/{id}/update", "Add new rows to a copy of a model", models.update_model,
        UpdateOptions, UpdatedModel, ("data",), {"data": [[1, 0]]}, 201,
    ),
    Operation("GET", "/models", "List models", models.list_models, ListOptions, ModelList),
    Operation("GET", "/models/{id}", "Describe a model", models.describe_model, Options, ModelDescription),
    Operation(
        "PUT", "/models/{id}/name", "Give a model a name: promote it, or roll back to it", models.name_model,
        NameOptions, ModelSummary, example={"name": "segments"},
    ),
    Operation(
        "GET", "/models/{id}/export", "Download a model as one file, or as SQL", models.export_model,
        ExportOptions, gives_model_file=True,
    ),
    Operation(
        "POST", "/models", "Register a model from its file", models.import_model,
        Naming, ModelDescription, ("data",), status=201, takes_model_file=True,
    ),
    Operation("DELETE", "/models/{id}", "Delete a model, by id", models.delete_model, status=204),
    Operation(
        "POST", "/datasets", "Upload data once, to use many times", datasets.add_dataset,
        UploadOptions, DatasetDescription, ("data",), {"data": _POINTS, "columns": ["x", "y"]}, 201,
        keeps_upload=True,
    ),
    Operation("GET", "/datasets/{id}", "See how a data set was read", datasets.describe_dataset, Options, DatasetDescription),
    Operation("DELETE", "/datasets/{id}", "Delete a data set", datasets.delete_dataset, status=204),
    Operation("GET", "/jobs", "List jobs", routes.list_jobs, JobListOptions, JobList),
)  # fmt: skip
