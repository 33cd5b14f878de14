"""Small JSON requests, one after another on one connection, against scikit-learn behind FastAPI."""

import json
from pathlib import Path

from benchmarks.clock import clock
from benchmarks.harness import PLAIN, Server, around_centers, duration, serving, show

_ROUNDS = 15  # The services take turns, so that both meet the same noise.


def tiny(_: Path) -> None:
    rows, many = around_centers(240, 4, 3, 3, 7).round(4), around_centers(100_000, 16, 20, 2)
    data, target = rows[:200].tolist(), (rows[:200, 0] > rows[:200, 1]).astype(int).tolist()
    labelled = {"data": data, "target": target, "k": 5}
    large = {
        "data": many.tolist(),
        "target": (many[:, 0] > many[:, 1]).astype(int).tolist(),
        "k": 5,
    }
    cases = [
        ("/cluster", {"data": data, "k": 3}, None),
        ("/choose-k", {"data": data, "k_max": 10}, None),
        ("/outliers", {"data": data, "k": 20}, None),
        ("/classify", labelled | {"queries": rows[200:].tolist()}, None),
        ("/cross-validate", labelled | {"weights": "uniform"}, None),
        ("/neighbors", {"data": data, "k": 10}, None),
        ("/cluster", {"data": data, "k": 3}, rows[200]),
        ("/classify", large, many[0] + 0.5),
    ]

    def request(server: Server, path: str, fit: dict, row: object) -> tuple[str, bytes]:
        if row is None:
            return path, json.dumps(fit).encode()
        model = server.json(path, json.dumps(fit).encode())["model_id"]
        return f"/models/{model}/predict", json.dumps({"data": [row.tolist()]}).encode()

    def measure(path: str, fit: dict, row: object) -> tuple[str, ...]:
        sent = [(server, request(server, path, fit, row)) for server in (kindred, plain)]
        rounds = [
            [clock(lambda s=server, r=asked: s.post(*r), 0.05)[0] for server, asked in sent]
            for _ in range(_ROUNDS)
        ]
        ours, theirs = (sorted(times)[_ROUNDS // 2] for times in zip(*rounds, strict=True))
        name = f"`{path}`, {len(fit['data']):,} rows" + ": one prediction" * (row is not None)
        return name, duration(ours), duration(theirs), f"{theirs / ours:.1f}"

    with serving() as kindred, serving(PLAIN) as plain:
        header = ["Request", "Kindred", "scikit-learn behind FastAPI", "Ratio"]
        show("Small requests", header, (measure(*case) for case in cases))


SUITES = (tiny,)
