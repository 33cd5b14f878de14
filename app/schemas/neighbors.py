"""POST /neighbors."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from app.models.neighbor_lists import NeighborLists
from app.schemas.common import FitResponse, NeighborOptions, Options
from app.schemas.drift import PredictedRows
from app.schemas.values import Amount, Ids, Key, NeighborCount

USUAL_K = 10


class SearchOptions(Options):
    k: NeighborCount | None = Field(
        None, description=f"Neighbours for each query: {USUAL_K}, or as the model was fitted"
    )
    max_distance: Amount | None = Field(
        None, description="Leaves out neighbours that are farther, in the prepared space"
    )
    query_ids: Annotated[Ids, Field(min_length=1)] | None = Field(
        None, description="In place of rows: ids of the model's own, or without ids their positions"
    )


class NeighborsOptions(SearchOptions, NeighborOptions):
    queries_dataset: Key | None = Field(
        None, description="A stored data set, in place of `queries`"
    )


@dataclass(kw_only=True)
class NeighborsResponse(FitResponse, PredictedRows):
    """`n_rows` counts the rows of `data`; `ids` names the queries."""

    lists: NeighborLists
