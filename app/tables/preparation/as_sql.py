"""A plan as SQL: the expressions that take a table's typed columns to the prepared space."""

import math
import re
import string
import unicodedata
from collections.abc import Sequence

from app.errors import Unusable, listed, quoted
from app.tables import sql_text as sql
from app.tables.columns.cells import numbers_among
from app.tables.columns.gap_codes import NEGATIVE_CODES
from app.tables.columns.levels import GAP_KEYS, key_of
from app.tables.columns.locations import DEGREES
from app.tables.columns.numbers import MISSING
from app.tables.preparation.apply import LARGEST
from app.tables.preparation.globe import RADIUS
from app.tables.preparation.plan import Feature, Plan, spans

_SPACES = "[[:space:]_\x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+"
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d[ t]\d\d:\d\d.*")
_NUMBER = "^[-+]?[0-9]{1,20}([.][0-9]{0,20})?$"
_UNSEEN = -1
# A warehouse loads these words as booleans.
_BOOLEANS = {"yes": "true", "y": "true", "t": "true", "no": "false", "n": "false", "f": "false"}
_LOWER_ASCII = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def prepare_in_sql(plan: Plan, row: str, names: Sequence[str] | None) -> list[list[str]]:
    """Give the columns of three selects, of which the first reads `row` and each other the one before.

    The last has the prepared columns x0, x1 and so on, which are NULL for a row that the plan refuses.
    """
    cells, values, columns = [], [], [""] * plan.width
    refusals = [""] * plan.width
    for at, (feature, span) in enumerate(spans(plan.features)):
        for part, cell in enumerate(_cells_of(plan, at, row, names)):
            own = f"{at}_{part}"
            cells.append(f"{_read(feature, cell, plan)} AS c{own}")
            values.append(f"{_value(feature, f'c{own}', plan)} AS v{own}")
            columns[span.start + part] = f"v{own}"
            if not feature.keys:
                least, most = map(sql.number, DEGREES.get(feature.kind, (-LARGEST, LARGEST)))
                refusals[span.start + part] = f"v{own} NOT BETWEEN {least} AND {most}"
        if feature.kind == "category":
            columns[span] = [_one_hot(f"v{at}_0", level, plan) for level in range(feature.width)]
    for place in plan.locations:
        north, east = (f"RADIANS(v{at}_0)" for at in (place.latitude, place.longitude))
        radius = sql.number(RADIUS)
        axes = (
            f"SIN({north}) + 0 * {east}",
            *(f"COS({north}) * {f}({east})" for f in ("COS", "SIN")),
        )
        refusal = " OR ".join(filter(None, (refusals[column] for column in place.axes)))
        for column, axis in zip(place.axes, axes, strict=True):
            columns[column], refusals[column] = f"{radius} * ({axis})", refusal
    scaled = [
        f"CASE WHEN {refusals[at] or 'FALSE'} THEN NULL ELSE {_scaled(x, at, plan)} END AS x{at}"
        for at, x in enumerate(columns)
    ]
    return [cells, values, scaled]


def _cells_of(plan: Plan, at: int, row: str, names: Sequence[str] | None) -> list[str]:
    """Name a feature's cell, or the cells of a vector. A matrix may be one array, or plain columns."""
    feature = plan.features[at]
    is_grid = feature.kind == "grid"
    own = feature.column_names if is_grid else [each.name for each in plan.features]
    if is_grid and len(names or own) == feature.width:
        return [f"{row}.{sql.name(name)}" for name in names or own]
    if names is not None and len(names) != len(plan.features):
        raise Unusable(
            "invalid_option",
            f"`columns` has {len(names)} names, but the model reads {len(own)}: {listed(own)}.",
        )
    cell = f"{row}.{sql.name((names or own)[at])}"
    if feature.kind in ("grid", "vector"):
        return [f"{cell}[{place + 1}]" for place in range(feature.width)]
    return [cell]


def _read(feature: Feature, cell: str, plan: Plan) -> str:
    if any(map(_MOMENT.fullmatch, feature.keys)):
        raise Unusable(
            "invalid_option",
            f"The categories of {quoted(feature.name)} are dates with times, which each warehouse "
            "writes in its own way. Fit with that column as a date, or predict with `format=parquet`.",
        )
    if feature.keys:
        return _key(feature, cell, plan)
    if feature.kind == "date":
        return f"CAST(EXTRACT(EPOCH FROM {cell}) AS {sql.DOUBLE}) / 86400"
    return f"NULLIF(CAST({cell} AS {sql.DOUBLE}), CAST('NaN' AS {sql.DOUBLE}))"


def _key(feature: Feature, cell: str, plan: Plan) -> str:
    """Do to a cell what `key_of` does. Under some collations LOWER knows only ASCII."""
    lowered = f"LOWER(CAST({cell} AS TEXT))"
    spelt = "".join(
        [*feature.keys, *map(str, feature.levels), *(plan.missing_values or ())]
    ).lower()
    capitals = {c.upper(): c for c in sorted(set(spelt)) if not c.isascii() and len(c.upper()) == 1}
    if capitals := {big: small for big, small in capitals.items() if big != small}:
        letters = sql.text("".join(capitals)), sql.text("".join(capitals.values()))
        lowered = f"TRANSLATE({lowered}, {', '.join(letters)})"
    return f"RTRIM(TRIM(REGEXP_REPLACE({lowered}, '{_SPACES}', ' ', 'g')), '.')"


def _spellings(key: str, level: object, feature: Feature) -> set[str]:
    """List what `_key` may make of a level, since SQL has neither case folding nor NFKC."""
    written = {unicodedata.normalize(form, str(level)) for form in ("NFC", "NFD")} | {str(level)}
    # A warehouse lowers one letter at a time, and gives one letter for each.
    lowered = [
        lower
        for each in written
        for lower in (
            each.lower(),
            each.translate(_LOWER_ASCII),
            "".join(c.lower()[0] for c in each),
        )
    ]
    spellings = {key, *(re.sub(r"[\s_]+", " ", each).strip().rstrip(".") for each in lowered)}
    if (boolean := _BOOLEANS.get(key)) and set(feature.keys) <= {"", *_BOOLEANS}:
        spellings.add(boolean)
    return spellings


def _is_code(value: str, feature: Feature, plan: Plan) -> str | None:
    """Write the condition under which a number stands for a gap."""
    given = numbers_among(plan.missing_values or ())
    codes = [code for code in (*given, *feature.gap_codes.found) if math.isfinite(code)]
    if (floor := feature.gap_codes.floor) is not None:
        codes += [code for code in NEGATIVE_CODES if code < floor]
    return f"{value} IN {sql.numbers(sorted(set(codes)))}" if codes else None


def _value(feature: Feature, cell: str, plan: Plan) -> str:
    """Give a cell's number, or its place among the levels, with NULL for a gap."""
    if not feature.keys:
        is_code = None if feature.kind == "date" else _is_code(cell, feature, plan)
        return cell if is_code is None else f"CASE WHEN {is_code} THEN NULL ELSE {cell} END"
    is_rating = feature.kind == "ordinal"
    gap = str(feature.keys.index("")) if "" in feature.keys else "NULL"
    other = "NULL" if is_rating else str(_UNSEEN)
    levels = [
        (at + is_rating, *pair)
        for at, pair in enumerate(zip(feature.keys, feature.levels, strict=True))
        if pair[0]
    ]
    numbered = [
        (at, key)
        for at, key, _ in levels
        if re.fullmatch(_NUMBER, key) and key_of(float(key)) == key
    ]
    gaps = {"", *GAP_KEYS, *map(key_of, plan.missing_values or ())}
    if len(numbered) == len(levels):
        gaps |= set(map(key_of, MISSING))
    cases = [
        f"{cell} IN {sql.texts(_spellings(key, level, feature))} THEN {at}"
        for at, key, level in levels
    ]
    cases.append(f"{cell} IS NULL OR {cell} IN {sql.texts(gaps)} THEN {gap}")
    if numbered:  # 2, 2.0 and 02 are one level.
        value = f"CAST({cell} AS {sql.DOUBLE})"
        cases.append(f"REGEXP_REPLACE({cell}, '{_NUMBER}', '') <> '' THEN {other}")
        cases += [f"{value} = {sql.number(float(key))} THEN {at}" for at, key in numbered]
        if is_code := _is_code(value, feature, plan):
            cases.append(f"{is_code} THEN {gap}")
    return f"CASE WHEN {' WHEN '.join(cases)} ELSE {other} END"


def _one_hot(place: str, level: int, plan: Plan) -> str:
    """A gap that is no level of its own has none, unless the plan refuses gaps."""
    otherwise = "ELSE" if plan.missing == "fill" else f"WHEN {place} IS NOT NULL THEN"
    return f"CASE WHEN {place} = {level} THEN 1 {otherwise} 0 END"


def _scaled(value: str, column: int, plan: Plan) -> str:
    steps = plan.steps
    value = f"CAST({value} AS {sql.DOUBLE})"
    if plan.missing == "fill":
        value = f"COALESCE({value}, {sql.number(steps.fill[column])})"
    if steps.logged[column]:
        value = f"SIGN({value}) * LN(1 + ABS({value}))"
    return f"({value} - {sql.number(steps.offset[column])}) / {sql.number(steps.unit[column])}"
