"""The caller's options for preparing data."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from app.tables.columns.roles import Choices


@dataclass(frozen=True)
class Recipe:
    choices: Choices = field(default_factory=Choices)
    categorical_weight: float = 0.5
    scale: str = "auto"
    log: Sequence[str] = ()
    missing: str = "auto"
    metric: str = "euclidean"
    column_weights: Mapping[str, float] = field(default_factory=dict)
    table_scale: str = "standard"  # what `auto` means where columns have units
    seeks_outliers: bool = False  # which must not themselves be the reason for a log
    # What an earlier plan took logs of. Unless `log` is given, those that are still numbers follow.
    logged_before: Sequence[str] | None = None
