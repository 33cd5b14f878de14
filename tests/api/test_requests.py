"""Ways to send a request, and ways to get it wrong."""

import gzip
import json
import re
import socket

import numpy as np
import pytest

from tests.support import ROOT, checked, npy, problem, serve

PAIRS = [[0, 0], [0, 2], [9, 0], [9, 1]]
CSV = b"0,0\n0,2\n9,0\n9,1\n"
FORM = {"content-type": "application/x-www-form-urlencoded"}
LONG = json.dumps(np.arange(60_000).reshape(-1, 2).tolist())[:-1]


@pytest.mark.parametrize(
    "request_",
    [
        {"json": {"data": PAIRS, "k": 2}},
        {"json": PAIRS, "params": {"k": 2}},
        {"content": json.dumps({"data": PAIRS, "k": 2}), "headers": FORM},
        {"content": CSV, "params": {"k": 2}, "headers": FORM},
        {
            "content": gzip.compress(CSV),
            "params": {"k": 2},
            "headers": {"content-encoding": "gzip"},
        },
        {"content": npy(np.array(PAIRS, ">i4", order="F")), "params": {"k": 2}},
        {"files": {"data": gzip.compress(CSV)}, "data": {"k": "2"}},
        {
            "files": {"data": json.dumps({"data": PAIRS})},
            "data": {"k": "2", "features": ["0", "1"]},
        },
        {"data": {"data": json.dumps(PAIRS), "k": "2"}},
        {"content": CSV, "params": {"k": 2, "features": "0,1", "init": "AUTO"}},
        {"content": CSV, "params": {"k": 2, "features": '["0", 1]', "sample_weight": "1,1,1,1"}},
    ],
)
def test_every_way_in(api, request_):
    assert checked(api.post("/cluster", **request_))["centers"] == [[0, 1], [9, 0.5]]


@pytest.mark.parametrize("start", ["[[5, 6]", LONG], ids=["short", "long"])
@pytest.mark.parametrize(
    ("row", "status", "place"),
    [
        ("[1, NaN]", 400, "character .*NaN"),
        ("[1, 1e999]", None, r"character|row \d+, column '1'"),
        ("[1, true]", 422, r"row \d+, column '1'"),
        ('[1, "x"]', 422, r"row \d+, column '1'"),
        ("[1, null]", 422, r"row \d+, column '1'"),
        ("[1, 2, 3]", 422, r"Row \d+ is a list of 3"),
        ("7", 422, r"Row \d+ is a single value"),
        ("[1, 2-3]", 400, "character"),
        ("[1 2]", 400, "character"),
        ("[1, 2],", 400, "character"),
    ],
)
def test_a_bad_cell_is_placed(api, start, row, status, place):
    response = api.post("/cluster", content=f'{{"k": 1, "data": {start}, {row}]}}')
    assert response.is_client_error
    assert re.search(place, problem(response, status or response.status_code))


def test_long_json_is_read_exactly(api):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(30_000, 8)) * 10.0 ** rng.integers(-20, 20, size=(30_000, 8))
    expected = api.ok("/cluster", npy(data), k=3, include="distances")["distances"]
    for indent in (None, 1):
        body = json.dumps({"k": 3, "data": data.tolist(), "include": ["distances"]}, indent=indent)
        assert checked(api.post("/cluster", content=body))["distances"] == expected


@pytest.mark.parametrize("data", [[], [[]], "", "\n\n", "a,b\n", {}, 5])
def test_no_rows(api, data):
    assert re.search("no rows|no values|list of rows", api.refused("/cluster", data, k=1))


def test_errors_stay_short(api):
    detail = api.refused("/cluster", [[1, 2]] * 20_000 + [[1, "secret"]] * 10_000, k=1)
    assert "9,999 more" in detail
    assert "12345" not in api.refused("/cluster", [[12345, 2]] * 50_000, k=1, tol="much")
    api.refused("/cluster", PAIRS, k=1, **{"\x01" * 10_000: 1})
    api.refused("/cluster", PAIRS, k=1, ignore=[{}] * 10_000)


@pytest.mark.parametrize(
    ("options", "hint"),
    [
        ({"k": True}, "`k`"),
        ({"k": 2.5}, "`k`"),
        ({"k": 0}, "`k`"),
        ({"k": 2, "n_inti": 3}, "'n_init'"),
        ({"n_clusters": 2}, "'k'"),
        ({"k": 2, "init": "kmeans++"}, "k-means++"),
        ({"k": 2, "features": ["7"]}, "not a column"),
    ],
)
def test_bad_options(api, options, hint):
    assert hint in api.refused("/cluster", PAIRS, **options)


def test_an_option_given_twice_must_agree(api):
    assert "both" in problem(api.post("/cluster?k=3", json={"data": PAIRS, "k": 2}))
    assert api.post("/cluster?k=2", json={"data": PAIRS, "k": 2}).is_success


@pytest.mark.parametrize(
    ("head", "sent"),
    [
        (b"Content-Length: 999999999", b""),
        (b"Transfer-Encoding: chunked", b"7d0\r\n" + b"1" * 2000 + b"\r\n"),
    ],
)
def test_a_body_over_the_limit_is_refused_before_it_ends(head, sent):
    with (
        serve(max_body_bytes=1000) as small,
        socket.create_connection(("127.0.0.1", small.base_url.port), 20) as line,
    ):
        line.sendall(b"POST /cluster HTTP/1.1\r\nHost: localhost\r\n" + head + b"\r\n\r\n" + sent)
        assert line.recv(100).startswith(b"HTTP/1.1 413")
        assert "unpacks" in small.refused("/cluster", gzip.compress(b"1\n" * 100_000), 413, k=1)


class Bomb:
    def __reduce__(self):
        return pytest.fail, ("unpickled",)


def test_npy_is_never_trusted(api):
    assert "object" in api.refused("/cluster", npy(np.array([Bomb()]), allow_pickle=True), k=1)
    whole = npy(np.zeros((1000, 1000), "f4"))
    assert "declares" in api.refused("/cluster", whole[:500], 400, k=1)
    assert "declares" in api.refused(
        "/cluster", whole[:500].replace(b"(1000, 1000), }     ", b"(999999999, 1000), }"), 400, k=1
    )
    assert "header" in api.refused("/cluster", whole[:20], 400, k=1)
    assert "3-dimensional" in api.refused("/cluster", npy(np.zeros((2, 2, 2))), k=1)
    assert "row 1, column '0'" in api.refused("/cluster", npy(np.array([[1], [np.inf]], "f4")), k=1)


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)), {}, 415),
        (CSV, {"content-encoding": "br"}, 415),
        (CSV, {"content-encoding": "gzip"}, 400),
        (CSV, {"content-type": "application/x-npy"}, 400),
        (b"PAR1\x15" + bytes(50), {}, 400),
        (b"ARROW1\0" + bytes(50), {}, 400),
        (b"PK\x03\x04" + bytes(50), {}, 400),
        (b"--x\r\nnonsense", {"content-type": "multipart/form-data; boundary=x"}, 400),
        (b"[" * 100_000, {}, 400),
        (b"[" * 300_000, {}, 400),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_unreadable_bodies(api, body, headers, status):
    problem(api.post("/cluster?k=1", content=body, headers=headers), status)


def test_unknown_routes_and_methods_are_problems(api):
    problem(api.get("/nowhere"), 404)
    problem(api.get("/cluster"), 405)


def test_probes_and_offline_docs(api):
    assert api.get("/health").json()["status"] == "ok"
    page = api.get("/docs").text
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(asset.startswith("/") and api.get(asset).is_success for asset in assets)


def test_the_openapi_file_is_current(api):
    stored = json.loads((ROOT / "openapi/openapi.json").read_text())
    assert api.get("/openapi.json").json() == stored, "run `kindred openapi > openapi/openapi.json`"
    assert set(re.findall(r'"#/components/schemas/(\w+)"', json.dumps(stored))) == set(
        stored["components"]["schemas"]
    )


def test_the_openapi_examples_work(api):
    for path, methods in api.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            if (
                example := operation.get("requestBody", {})
                .get("content", {})
                .get("application/json")
            ):
                model = api.ok("/cluster", PAIRS, k=2)["model_id"]
                checked(api.request(method, path.replace("{id}", model), json=example["example"]))
