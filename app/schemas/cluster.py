"""The options of POST /cluster."""

from collections.abc import Sequence
from typing import Annotated, Self

from pydantic import Field, model_validator

from app.engine.choose_k.open_fit import WITHOUT_START
from app.engine.kmeans.clustering import FitSettings
from app.engine.kmeans.lloyd import Stopping
from app.engine.kmeans.search import EFFORTS
from app.engine.kmeans.starts import STARTS
from app.engine.kmeans.starts.common import StartSettings
from app.engine.kmeans.variants import ALGORITHMS
from app.engine.kmeans.variants.soft import LEAST_FUZZINESS
from app.limits import MAX_K
from app.models.kinds import CLUSTER_KINDS
from app.schemas.common import FitOptions, Options, OutputOptions
from app.schemas.values import (
    Amount,
    Auto,
    Column,
    Count,
    Key,
    Many,
    NotBoolean,
    PerRow,
    Positive,
    Share,
    Weight,
    one_of,
)

K = Annotated[int, Field(ge=1, le=MAX_K), NotBoolean]
Init = Annotated[str, one_of(*STARTS)]
Effort = Annotated[str, one_of(*EFFORTS)]


CATEGORY_WEIGHT = 0.7  # Lower, a few unrelated numbers outweigh many categories that go together.
_FAST_GAIN = 0.001  # With many centres, hundreds of Lloyd's steps may each gain less than this.


class Weighted(Options):
    categorical_weight: Weight = Field(
        CATEGORY_WEIGHT, description="The value of a category's column"
    )
    sample_weight: PerRow | None = Field(None, description="A column, or a weight for each row")


class StartOptions(Options):
    """The starts' own parameters, whose distances are in the prepared space, and when to stop."""

    effort: Effort = Field("standard", description="`auto`: how hard it searches, counted in work")
    theta: Share | None = Field(
        None,
        description="`maximin` under `k=auto`: stop below this share of the first distance (0.5)",
    )
    d1: Positive | None = Field(
        None, description="`density`: the radius within which rows are counted"
    )
    d2: Positive | None = Field(None, description="`density`: the least distance between centres")
    t1: Positive | None = Field(None, description="`canopy`: rows this near join a canopy")
    t2: Positive | None = Field(None, description="`canopy`: rows this near also leave the pool")
    k_start: K | None = Field(None, description="`merge`: how many centres to begin with")
    merge_distance: Positive | None = Field(
        None, description="`merge` under `k=auto`: merge centres closer than this"
    )
    max_iter: Annotated[Count, Field(le=1_000_000)] = Field(
        300, description="Iterations on all rows, per run"
    )
    tol: Amount = Field(
        1e-4,
        description="Stop when the centres' squared shift is under this share of the error per row. "
        "If it is left out, `effort=fast` also stops when a step gains under 0.1%",
    )
    max_inertia: Amount | None = Field(None, description="Stop once the error is this low")

    def fit_settings(self, init: str) -> FitSettings:
        start_settings = StartSettings(
            **{name: getattr(self, name) for name in STARTS[init].options}
        )
        is_hasty = init == "auto" and self.effort == "fast" and "tol" not in self.model_fields_set
        stopping = Stopping(self.max_iter, self.tol, self.max_inertia, _FAST_GAIN * is_hasty)
        return FitSettings(init, start_settings, stopping=stopping)

    def check_starts(self, inits: Sequence[str], k: int | str) -> None:
        for init, start in STARTS.items():
            if init not in inits and (idle := self.given(*start.options)):
                raise ValueError(f"`{idle[0]}` applies to `init={init}` only.")
        if isinstance(k, int) and (idle := self.given("theta", "merge_distance")):
            raise ValueError(f"`{idle[0]}` decides k, so it needs `k=auto`.")
        if self.t1 is not None and self.t1 <= (self.t2 or 0):
            raise ValueError("`t1` must be larger than `t2`.")
        if isinstance(k, int) and (self.k_start or k) < k:
            raise ValueError("`k_start` must be at least k.")


_OF_A_START = (*StartOptions.model_fields, "init", "init_labels", "n_init", "sample_size")
_OF_SOME = {name for algorithm in ALGORITHMS.values() for name in algorithm.options}


class ClusterOptions(StartOptions, Weighted, FitOptions, OutputOptions):
    k: K | Auto = Field(
        "auto", description="The number of clusters; `auto` decides as /choose-k does"
    )
    algorithm: Annotated[str, one_of(*ALGORITHMS, *WITHOUT_START)] | None = Field(
        None,
        description="`auto` chooses among `kmeans`, `gaussian` and `density`. It is the default "
        "unless `k`, `source` or an option of k-means is given, and then that is `kmeans`",
    )
    init: Init = Field(
        "auto", description="`auto` searches for the global optimum; a named start runs once"
    )
    init_labels: PerRow | None = Field(
        None, description="A rough group for each row, whose means are the start"
    )
    n_init: Annotated[Count, Field(le=10_000)] = Field(
        1, description="Independent runs, of which the best is kept"
    )
    fuzziness: Annotated[float, Field(ge=LEAST_FUZZINESS, le=20), NotBoolean] = Field(
        2.0, description="For `fuzzy` and `possibilistic`"
    )
    sample_size: Count | None = Field(
        None, description="Fit each run on a sample this large, and keep the best on all rows"
    )
    remove_outliers: Annotated[bool | Share, Field(union_mode="left_to_right")] = Field(
        False,
        description="`true` or a share: LOF, or `density` itself, sets rows aside first, with the label -1",
    )
    min_size: Count | None = None
    max_size: Count | None = None
    align_to: Key | None = Field(
        None, description="An earlier model whose cluster numbers, and by default whose k, to keep"
    )
    compare_to: Column | None = Field(
        None, description="A column of known groups to cross with the clusters"
    )
    describe: Many[Column] = Field(
        [], description="Columns that profiles show, but that have no say in the fit"
    )
    include: Many[
        Annotated[
            str,
            one_of(
                "distances",
                "center_distances",
                "memberships",
                "silhouette",
                "silhouettes",
                "canopies",
                "segments",
            ),
        ]
    ] = []

    def algorithm_for(self, has_centers: bool = False) -> str:
        """Give the algorithm that was asked for, or the default that these options lead to."""
        if self.algorithm is not None:
            return self.algorithm
        is_open = self.k == "auto" and not self.given("source", "align_to", *_OF_A_START, *_OF_SOME)
        return "auto" if is_open and not has_centers else "kmeans"

    @model_validator(mode="after")
    def _nothing_idle(self) -> Self:
        if not self.model_fields_set - {"k"}:
            return self
        self.check_starts([self.init], self.k)
        algorithm = self.algorithm_for()
        if algorithm in WITHOUT_START:
            others = [*_OF_A_START, *sorted(_OF_SOME)]
        else:
            others = sorted(_OF_SOME - set(ALGORITHMS[algorithm].options))
        if idle := self.given(*others):
            raise ValueError(f"`{idle[0]}` has no effect with `algorithm={algorithm}`.")
        if self.describe and self.wants_table:
            raise ValueError(
                f"`describe` adds to profiles, which have no place in `format={self.format}`."
            )
        for extra, has, needs in (
            (
                "memberships",
                "memberships" in getattr(CLUSTER_KINDS.get(algorithm), "extras", ()),
                "a fuzzy, possibilistic, probabilistic or gaussian `algorithm`",
            ),
            ("canopies", self.init == "canopy", "`init=canopy`"),
            ("segments", self.algorithm == "segments", "`algorithm=segments`"),
        ):
            if extra in self.include and not has:
                raise ValueError(f"`include={extra}` needs {needs}.")
        if self.algorithm == "segments" and self.metric == "cosine":
            raise ValueError(
                "Segments do not lie on a sphere, so they cannot take `metric=cosine`."
            )
        return self
