"""Every clustering algorithm by name."""

from collections.abc import Callable
from dataclasses import dataclass

from app.engine.context import Context
from app.engine.kernels.jit import Data, Labels, Matrix, Vector
from app.engine.kmeans.clustering import Clustering, Method, Shape
from app.engine.kmeans.nearest import nearest_centers
from app.engine.kmeans.starts.common import Task
from app.engine.kmeans.variants import segments, soft
from app.engine.kmeans.variants.plain import run_plain


@dataclass(frozen=True)
class Algorithm:
    run: Callable[[Task, Shape, Method], Clustering]
    locate: Callable[[Data, Shape, Context], tuple[Labels, Vector]]  # labels and squared distances
    memberships: Callable[[Data, Shape, Context], Matrix] | None = None
    options: tuple[str, ...] = ()  # that only some algorithms take


ALGORITHMS = {
    "kmeans": Algorithm(
        run_plain,
        lambda data, shape, context: nearest_centers(data, shape["centers"], context),
        options=("min_size", "max_size", "max_inertia"),
    ),
    "fuzzy": Algorithm(soft.run_fuzzy, soft.locate, soft.memberships, ("fuzziness",)),
    "possibilistic": Algorithm(
        soft.run_possibilistic, soft.locate, soft.memberships, ("fuzziness",)
    ),
    "probabilistic": Algorithm(soft.run_probabilistic, soft.locate, soft.memberships),
    "segments": Algorithm(segments.run_segments, segments.locate, options=("max_inertia",)),
}
