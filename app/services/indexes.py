"""The neighbour index of an outlier or KNN model, which is stored as two arrays."""

from typing import Any

from app.engine.context import Context
from app.engine.neighbors.index import NeighborIndex
from app.registry.entries import Model


def index_arrays(index: NeighborIndex) -> dict[str, Any]:
    return {"locations": index.locations, "location_of": index.location_of}


def index_of(model: Model, context: Context) -> NeighborIndex:
    """A model keeps its index; one that was loaded builds it when first asked."""
    if "index" not in model.derived:
        locations, location_of = model.arrays["locations"], model.arrays["location_of"]
        model.derived["index"] = NeighborIndex(locations[location_of], model.plan.metric, context)
    index: NeighborIndex = model.derived["index"]
    return index
