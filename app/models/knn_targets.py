"""The targets of a KNN model's rows: reading them from its file, and joining those of updates."""

from dataclasses import replace
from typing import Any

import numpy as np

from app.engine.arrays import Indices
from app.models.parts import COORDINATE, PartReader, require
from app.tables.columns.levels import label_key
from app.tables.target import Target, class_order


def read_targets(reader: PartReader, target: Target) -> tuple[Target, Indices]:
    """Read the target's values and the rows' numbers, which makes `n` their count."""
    values = reader.array("targets", "n", limit=COORDINATE)
    if target.classes is not None:
        require(values.min() >= 0 and values.max() < len(target.classes))
        require((values == np.floor(values)).all())
    require(reader.ids is None or len(reader.ids) == len(values))
    return replace(target, values=values), reader.array("rows", "n", np.int64)


def joined_targets(targets: list[Target]) -> Target:
    """Put them one after the other. A class that several have keeps its first spelling."""
    if targets[0].classes is None:
        return replace(targets[0], values=np.concatenate([target.values for target in targets]))
    labels = [target.classes or [] for target in targets]
    spellings = {label_key(label): label for own in reversed(labels) for label in own}
    known = list(spellings.values())
    classes: list[Any] = [known[place] for place in class_order(known)]
    place_of = {label_key(label): float(place) for place, label in enumerate(classes)}
    values = [
        np.array([place_of[label_key(label)] for label in own])[target.values.astype(np.int64)]
        for own, target in zip(labels, targets, strict=True)
    ]
    return replace(targets[0], values=np.concatenate(values), classes=classes)
