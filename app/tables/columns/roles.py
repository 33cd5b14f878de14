"""Which columns steer the result, how, and why: as the caller says, and else as they are found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from app.errors import Unusable, listed, quoted
from app.tables.columns.cells import Cells, Notation
from app.tables.columns.finding import (
    as_identifier,
    as_rating,
    found_role,
    is_graded,
    number_role,
)
from app.tables.columns.identifiers import LEAST_ID_VARIETY
from app.tables.columns.levels import key_of
from app.tables.columns.likeness import are_plainly_unlike
from app.tables.columns.locations import with_locations
from app.tables.columns.names import named_as_id
from app.tables.columns.ratings import NON_ANSWERS
from app.tables.columns.role import MOST_LEVELS, Role, RoleName
from app.tables.table import RESULT_PREFIX, Table

_FOR_A_NUMBER = "name it in `missing_values`"
FOR_A_FEATURE = f"{_FOR_A_NUMBER}, or name the column in `categorical` or `ignore`"


@dataclass(frozen=True)
class Choices:
    """What the caller says about the columns."""

    features: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    id_column: str | None = None
    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    ordinal: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    missing_values: tuple[str, ...] | None = None
    describe: Sequence[str] = ()
    dropped: Sequence[str] = ()  # by `reduce`
    claimed: Mapping[str, str] = field(default_factory=dict)  # by option: `target`, `compare_to`...
    predicts: bool = field(default=False, compare=False)  # there is a target, if only as a list
    watches_constants: bool = field(default=False, compare=False)  # in case they move


def assign_roles(table: Table, choices: Choices, on_globe: bool = True) -> tuple[list[Role], bool]:
    """Give every column a role, and tell whether the data is a table rather than a matrix."""
    notation = Notation(choices.missing_values)
    columns = [Cells(table, position, notation, FOR_A_FEATURE) for position in range(table.width)]
    settled = _settled_roles(table, choices, columns)
    wanted = {table.position(name, "features") for name in choices.features or ()}
    dropped = {table.position(name, "reduce") for name in choices.dropped}
    typed = _typed_roles(table, choices, columns, settled, wanted)
    candidates = [c for c in columns if c.position not in settled and c.position not in typed]
    bare = _is_bare(table, [c for c in candidates if not wanted or c.position in wanted])
    roles = []
    for cells in columns:
        if cells.position in dropped:
            roles.append(Role(cells, "ignored", "dropped by `reduce`"))
        elif given := settled.get(cells.position) or typed.get(cells.position):
            roles.append(given)
        elif cells.position in wanted and not bare:
            roles.append(_chosen_feature(cells))
        elif cells.name.startswith(RESULT_PREFIX):
            roles.append(Role(cells, "ignored", "an earlier result"))
        elif wanted and cells.position not in wanted:
            roles.append(as_identifier(cells) or Role(cells, "ignored", "not in `features`"))
        elif bare and cells.name:
            roles.append(Role(cells, "numeric", "numbers"))
        else:
            role = found_role(cells, choices.predicts)
            roles.append(_watched(role) if role.is_constant and choices.watches_constants else role)
    roles = _vectors_alone(_one_id(roles))
    used = [role for role in roles if role.used]
    only_vectors = len(used) == 1 and used[0].cells.kind == "vector"
    only_numbers = bare and all(r.role == "numeric" and r.cells.kind == "number" for r in used)
    return with_locations(roles) if on_globe else roles, not (only_vectors or only_numbers)


def _watched(role: Role) -> Role:
    kind: RoleName = "numeric" if role.cells.kind == "number" else "categorical"
    return replace(role, role=kind, reason=f"{role.reason}; watched in case it moves")


def _is_bare(table: Table, columns: list[Cells]) -> bool:
    """Tell whether these columns are unnamed numbers that are to be used as they are."""
    if table.named or not all(cells.kind == "number" for cells in columns):
        return False
    own = [cells for cells in columns if not cells.name.startswith(RESULT_PREFIX)]
    return not (table.lacks_header and are_plainly_unlike(own))


def _settled_roles(table: Table, choices: Choices, columns: list[Cells]) -> dict[int, Role]:
    """Give roles to the columns that an option takes out of the features."""
    taken: list[tuple[str, str, RoleName]] = [
        ("ignore", name, "ignored") for name in choices.ignore
    ]
    taken += [("describe", name, "ignored") for name in choices.describe]
    if choices.id_column is not None:
        taken.append(("id_column", choices.id_column, "id"))
    for option, name in choices.claimed.items():
        taken.append((option, name, "target" if option == "target" else "ignored"))
    settled = {}
    for option, name, role in taken:
        position = table.position(name, option)
        settled[position] = Role(columns[position], role, f"named in `{option}`", chosen=True)
    if both := [name for name in choices.features or () if table.find(name) in settled]:
        reason = settled[table.position(both[0], "features")].reason
        raise Unusable("invalid_option", f"{quoted(both[0])} is in `features` but also {reason}.")
    return settled


def _typed_roles(
    table: Table, choices: Choices, columns: list[Cells], settled: dict[int, Role], wanted: set[int]
) -> dict[int, Role]:
    """Give roles to the columns whose type an option sets."""
    named = [("categorical", name) for name in choices.categorical]
    named += [("numeric", name) for name in choices.numeric]
    named += [("ordinal", name) for name in choices.ordinal]
    typed: dict[int, Role] = {}
    for option, name in named:
        position, reason = table.position(name, option), f"named in `{option}`"
        cells, earlier = columns[position], settled.get(position) or typed.get(position)
        is_described = position in map(table.find, choices.describe)
        if is_described or (earlier is not None and earlier.role in ("target", option)):
            continue
        if earlier is not None or (wanted and position not in wanted):
            conflict = "not in `features`" if earlier is None else f"also {earlier.reason}"
            raise Unusable(
                "invalid_option", f"{quoted(cells.name)} is in `{option}` but {conflict}."
            )
        if option == "categorical":
            typed[position] = _chosen_category(cells, reason)
        elif option == "ordinal":
            typed[position] = _chosen_order(cells, tuple(choices.ordinal[name]), reason)
        else:
            cells = Cells(table, position, cells.notation, _FOR_A_NUMBER)
            is_table_column = table.named and cells.kind == "number"
            cells = cells.with_gap_codes() if is_table_column else cells
            typed[position] = Role(cells, "numeric", reason, chosen=True, as_number=True)
    return typed


def _chosen_category(cells: Cells, reason: str) -> Role:
    if cells.n_distinct > MOST_LEVELS:
        raise Unusable(
            "too_many_categories",
            f"Column {quoted(cells.name)} has {cells.n_distinct:,} different values; "
            f"a categorical column may have {MOST_LEVELS:,}.",
        )
    return Role(cells, "categorical", reason, chosen=True)


def _chosen_order(cells: Cells, order: tuple[Any, ...], reason: str) -> Role:
    keys = set(map(key_of, order))
    if len(keys) < len(order) or "" in keys:
        raise Unusable(
            "invalid_option",
            f"`ordinal` repeats a value of {quoted(cells.name)}, or has an empty one.",
        )
    cells = Cells(cells.table, cells.position, replace(cells.notation, real_words=keys))
    levels = _chosen_category(cells, reason).cells.levels
    pairs = zip(levels.keys, levels.values, strict=True)
    if lacking := [value for key, value in pairs if key not in keys and key not in NON_ANSWERS]:
        raise Unusable(
            "invalid_option",
            f"Column {quoted(cells.name)} also has {listed(lacking)}. Add each to its order in "
            "`ordinal`, or to `missing_values`.",
        )
    return Role(cells, "ordinal", reason, chosen=True, order=order)


def _chosen_feature(cells: Cells) -> Role:
    if cells.kind == "word" and (rating := as_rating(cells)):
        return replace(rating, chosen=True)
    if cells.kind == "word" or (cells.kind == "number" and is_graded(cells)):
        return _chosen_category(cells, "text named in `features`")
    if cells.kind != "number":
        reason = "dates, counted in days" if cells.kind == "date" else "named in `features`"
        return Role(cells, "numeric", reason, chosen=True)
    found = number_role(cells)
    if found.used:
        return replace(found, chosen=True)
    return Role(found.cells, "numeric", "named in `features`", chosen=True)


def _one_id(roles: list[Role]) -> list[Role]:
    """Keep one id column: the caller's, or else the first in which few values repeat."""
    ids = sorted(
        (role for role in roles if role.role == "id"),
        key=lambda role: (not role.chosen, not named_as_id(role.cells.name)),
    )
    best = next((r for r in ids if r.chosen or r.cells.variety >= LEAST_ID_VARIETY), None)
    return [replace(r, role="ignored") if r.role == "id" and r is not best else r for r in roles]


def _vectors_alone(roles: list[Role]) -> list[Role]:
    if not any(role.used and role.cells.kind == "vector" for role in roles):
        return roles
    reason = "beside a column of vectors; name it in `features` to use it"
    result = []
    for role in roles:
        if role.used and not role.chosen and role.cells.kind != "vector":
            result.append(Role(role.cells, "ignored", reason))
        else:
            result.append(role)
    return result
