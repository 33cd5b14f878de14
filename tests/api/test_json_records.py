"""The quick reader of alike JSON objects, against the standard library's parser."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.tables.formats.records import read_records
from tests.support import problem, timeless

KINDS = [
    st.integers(-(10**17), 10**17),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(st.characters(min_codepoint=32, exclude_characters='"\\', codec="utf-8"), max_size=6),
    st.sampled_from(["", " ", "a,b", "null", "1", "#", "\ufeff"]),
    st.booleans(),
]


@st.composite
def records(draw):
    kinds = draw(st.lists(st.sampled_from(KINDS), min_size=2, max_size=4))
    row = st.fixed_dictionaries({f"é{at}": st.none() | kind for at, kind in enumerate(kinds)})
    return [dict(sorted(each.items())) for each in draw(st.lists(row, min_size=1, max_size=5))]


def read(text, between=b","):
    frame = read_records(text, 0, len(text), between)
    return None if frame is None else frame.to_dicts()


@settings(max_examples=300)
@given(rows=records(), indent=st.sampled_from([None, 2]))
def test_plain_objects_are_read_exactly(rows, indent):
    assert read(json.dumps(rows, indent=indent, ensure_ascii=False)[1:-1].encode()) == rows
    lines = "\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    assert read(lines.encode(), b"\n") == rows


@pytest.mark.parametrize(
    "second",
    [
        '{"b":2,"a":1}',
        '{"a":1}',
        '{"a":1,"b":2,"c":3}',
        '{"a":"1","b":2}',
        '{"a":[1],"b":2}',
        '{"a":true,"b":2}',
        '{"a":12345678901234567890,"b":2}',
        *(f'{{"a":{bad},"b":2}}' for bad in ("01", "-", "1.2.3", "NaN", "nul", '"x', "")),
        '{"a":1,"b":2},',
        '{"a":1,"b":2}{"a":1,"b":2}',
        '{"a":1,"b":2',
    ],
)
def test_anything_else_is_left_to_the_general_reader(second):
    assert read(b'{"a":1,"b":2},' + second.encode()) is None


def test_odd_objects_far_down_a_long_list(api):
    rows = [{"x": at % 97 + 0.5, "y": at % 13, "kind": "ab"[at % 2]} for at in range(60_000)]
    rows[30_000], rows[59_000] = {"y": 3, "x": 1.5, "kind": "é"}, {"x": 2.5, "kind": "a"}
    text = "x,y,kind\n" + "".join(f"{r['x']},{r.get('y', '')},{r['kind']}\n" for r in rows)
    wanted, lines = timeless(api.ok("/cluster", text, k=3)), "\n".join(map(json.dumps, rows))
    assert (
        timeless(api.ok("/cluster", rows, k=3))
        == timeless(api.ok("/cluster", lines, k=3))
        == wanted
    )
    assert "Line 60001" in problem(api.call("/cluster", lines + '\n{"x": 1,}', k=3), 400)
    rows[45_000]["y"] = "many"
    assert "row 45000, column 'y'" in api.refused("/cluster", rows, k=3)
