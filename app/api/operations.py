"""Every route that runs a use case: the table from which routing and the schema are built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from app.jobs import routes
from app.jobs.board import JobBoard
from app.reports.render import Rendered
from app.schemas.choose_k import ChooseKOptions, ChooseKResponse
from app.schemas.classify import ClassifyOptions, ClassifyResponse
from app.schemas.cluster import ClusterOptions, ClusterResponse
from app.schemas.common import Naming, Options, Response, UploadOptions
from app.schemas.compare_inits import CompareOptions, CompareResponse
from app.schemas.cross_validate import CrossValidateOptions, CrossValidateResponse
from app.schemas.models import (
    DatasetDescription,
    JobDescription,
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
from app.schemas.outliers import OutliersOptions, OutliersResponse
from app.services import datasets, models
from app.services.call import Answer, Call
from app.services.choose_k import choose_k
from app.services.classify import classify
from app.services.cluster import cluster
from app.services.compare_inits import compare_inits
from app.services.cross_validate import cross_validate
from app.services.outliers import outliers
from app.services.update import update_model
from app.store.jobs import Job

_POINTS = [[0, 0], [0, 1], [9, 0], [9, 1]]
_LABELLED = {"data": _POINTS, "target": ["west", "west", "east", "east"]}


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    summary: str
    run: Callable[[Call, Any], Answer]
    options: type[Options] = Options
    response: type[Response] | None = None
    inputs: tuple[str, ...] = ()  # the fields that carry rows
    example: dict[str, Any] = field(default_factory=dict)
    status: int = 200


@dataclass(frozen=True)
class JobOperation:
    method: str
    path: str
    summary: str
    run: Callable[[JobBoard, Job], Rendered]
    response: type[Response] | None = None
    status: int = 200


JOB_OPERATIONS = (
    JobOperation("GET", "/jobs/{id}", "See how a job is doing", routes.get_job, JobDescription),
    JobOperation("GET", "/jobs/{id}/result", "Get the response of the job's route", routes.get_job_result),
    JobOperation("DELETE", "/jobs/{id}", "Cancel a job, or delete one that has ended", routes.delete_job, status=204),
)  # fmt: skip
# The busiest route comes first, since routes are tried in order.
PREDICT = Operation(
    "POST", "/models/{id}/predict", "Apply a model to new rows", models.predict,
    PredictOptions, PredictResponse, ("data",), {"data": [[1, 0], [8, 1]]},
)  # fmt: skip
OPERATIONS = (
    PREDICT,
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
        "POST", "/models/{id}/update", "Fold new rows into a copy of a model", update_model,
        UpdateOptions, UpdatedModel, ("data",), {"data": [[1, 0]]}, 201,
    ),
    Operation(
        "POST", "/outliers", "Score rows by how strange they are", outliers,
        OutliersOptions, OutliersResponse, ("data",), {"data": [0, 1, 2, 3, 1000]},
    ),
    Operation(
        "POST", "/classify", "Predict from the nearest labelled rows", classify,
        ClassifyOptions, ClassifyResponse, ("data", "queries"), {**_LABELLED, "queries": [[1, 1]]},
    ),
    Operation(
        "POST", "/cross-validate", "Score a grid of models on held-out rows", cross_validate,
        CrossValidateOptions, CrossValidateResponse, ("data",), {**_LABELLED, "folds": 2},
    ),
    Operation("GET", "/models", "List models", models.list_models, ListOptions, ModelList),
    Operation("GET", "/models/{id}", "Describe a model", models.describe_model, Options, ModelDescription),
    Operation(
        "PUT", "/models/{id}/name", "Give a model a name: promote it, or roll back to it", models.name_model,
        NameOptions, ModelSummary, example={"name": "segments"},
    ),
    Operation("GET", "/models/{id}/export", "Download a model as one file", models.export_model),
    Operation("POST", "/models", "Register a model from its file", models.import_model, Naming, ModelDescription, ("data",), status=201),
    Operation("DELETE", "/models/{id}", "Delete a model, by id", models.delete_model, status=204),
    Operation(
        "POST", "/datasets", "Upload data once, to use many times", datasets.add_dataset,
        UploadOptions, DatasetDescription, ("data",), {"data": _POINTS, "columns": ["x", "y"]}, 201,
    ),
    Operation("GET", "/datasets/{id}", "See how a data set was read", datasets.describe_dataset, Options, DatasetDescription),
    Operation("DELETE", "/datasets/{id}", "Delete a data set", datasets.delete_dataset, status=204),
)  # fmt: skip
