from collections import Counter

import numpy as np
import polars as pl
import pytest

from app.services.cluster import on_source
from tests.sources.conftest import customers, measurements, whole, write
from tests.support import blobs, codes, roles, serve, timeless


def alike(got, wanted, sampled=()):
    """Equal but for rounding, at any depth."""
    if isinstance(wanted, dict):
        assert got.keys() - set(sampled) == wanted.keys() - set(sampled)
        for name in wanted.keys() - {"median", "model_id", "expires_at", *sampled}:
            alike(got[name], wanted[name], sampled)
    elif isinstance(wanted, list):
        for pair in zip(got, wanted, strict=True):
            alike(*pair, sampled)
    else:
        assert got == (pytest.approx(wanted, 1e-6, 1e-9) if isinstance(wanted, float) else wanted)


def same_fit(got, wanted, output):
    by_row = ("labels", "ids", "output", "estimated")
    alike(
        *({name: v for name, v in body.items() if name not in by_row} for body in (got, wanted)),
        got["estimated"],
    )
    results = pl.read_parquet(output / "*.parquet")
    assert results["kindred_row"].to_list() == list(range(wanted["n_rows"]))
    assert results["kindred_cluster"].to_list() == wanted["labels"]
    return results


@pytest.mark.parametrize(
    "options",
    [{}, {"scale": "none", "tol": 0}, {"scale": "minmax"}, {"metric": "cosine"}, {"max_iter": 2}],
    ids=str,
)
def test_from_the_same_centres_it_is_the_fit_in_memory(local, folder, options):
    frame = measurements(spread=2.0)
    got = local.ok(
        "/cluster",
        source=write(folder / "in", frame),
        output=str(folder / "out"),
        centers=frame.head(6).to_numpy(),
        **options,
    )
    wanted = local.ok(
        "/cluster", whole(frame), centers=str(frame.head(6).to_numpy().tolist()), **options
    )
    same_fit(got, wanted, folder / "out")
    assert (folder / "out/_SUCCESS").exists()


@pytest.mark.parametrize(
    "extra", [{}, {"sample_weight": "weight"}, {"log": "age"}, {"describe": "weight"}], ids=str
)
def test_roles_scales_and_profiles_come_from_all_rows(local, folder, extra):
    frame, options = customers(), {"compare_to": "group", **extra}
    first = local.ok("/cluster", whole(frame), k=4, **options)
    wanted = local.ok("/cluster", whole(frame), centers=str(first["centers"]), **options)
    got = local.ok(
        "/cluster",
        source=write(folder / "in", frame),
        output=str(folder / "out"),
        centers=first["centers"],
        **options,
    )
    assert roles(got) == roles(wanted)
    assert [roles(got)[name] for name in ("serial_7", "flag", "same")] == [
        "id",
        "categorical",
        "ignored",
    ]
    assert "region=rare" in got["center_columns"]
    for body in (got, wanted):  # a count of texts is the sample's
        body["preparation"]["columns"][7].pop("reason")
    assert same_fit(got, wanted, folder / "out")["serial_7"].to_list() == wanted["ids"]
    assert got["estimated"] == ["median", "rule"]
    for ours, exact in zip(got["clusters"], wanted["clusters"], strict=True):
        visits, truth = (cluster["profile"]["columns"][1] for cluster in (ours, exact))
        assert abs(visits["median"] - truth["median"]) < 0.2 * truth["std"]


def test_a_source_that_fits_in_the_sample_is_the_same_as_an_upload(local, folder):
    frame = customers(1500).with_columns(pl.when(pl.col("age") > -8).then("age"))
    got = local.ok("/cluster", source=write(folder / "in", frame), output=str(folder / "out"))
    same_fit(got, local.ok("/cluster", whole(frame), algorithm="kmeans"), folder / "out")
    assert got["estimated"] == []


def test_gaps_are_counted_over_all_parts(local, folder):
    frame = measurements().with_columns(
        a=pl.when(~pl.int_range(pl.len()).is_between(4000, 12_999)).then("a")
    )
    source, centers = write(folder / "in", frame), frame.head(3).to_numpy()
    assert (
        "9,000 rows have gaps" in local.ok("/cluster", source=source, k=3)["warnings"][0]["message"]
    )
    got = local.ok(
        "/cluster", source=source, output=str(folder / "out"), centers=centers, missing="drop"
    )
    same_fit(
        got,
        local.ok("/cluster", whole(frame), centers=str(centers.tolist()), missing="drop"),
        folder / "out",
    )
    assert "of '000.parquet', column 'a'" in local.refused(
        "/cluster", source=source, missing="error"
    )


@pytest.mark.parametrize("ordered", [False, True])
def test_the_search_keeps_a_small_far_cluster(local, folder, ordered):
    rows, labels = blobs(60_000, 4, 12)
    rows = rows[np.argsort(labels)] if ordered else rows
    rows[41_000:41_003] += 3000
    frame = pl.DataFrame(rows, list("abcd"))
    got = local.ok("/cluster", source=write(folder, frame), k=13, scale="none")
    assert got["clusters"][-1]["size"] == 3
    assert (
        got["inertia"] <= 1.001 * local.ok("/cluster", whole(frame), k=13, scale="none")["inertia"]
    )


def test_neither_memory_nor_threads_nor_the_split_into_files_change_a_bit(local, root, folder):
    frame = measurements(spread=1.0)
    wanted = timeless(local.ok("/cluster", source=write(folder / "few", frame, 2), k=7))
    with serve(threads=1, sources=str(root), memory_bytes=3 << 20) as small:
        assert (
            timeless(small.ok("/cluster", source=write(folder / "many", frame, 41), k=7)) == wanted
        )


def test_idle_centres_are_refilled_from_any_part(local, folder):
    values = np.zeros(40_000)
    values[[100, 25_000, 39_999]] = 5, 7, 90
    source = write(folder, pl.DataFrame({"x": values}))
    for start in ({"centers": [[0], [-1], [-2], [-3]]}, {"k": 4}):
        got = local.ok("/cluster", source=source, scale="none", **start)
        assert sorted(got["centers"]) == [[0], [5], [7], [90]]
    assert "only 4 distinct" in local.refused("/cluster", source=source, k=5)


def test_choosing_k_aligning_and_reporting(local, folder):
    source = write(folder, measurements(k=5))
    chosen = local.ok("/choose-k", source=source)
    assert (chosen["k"], chosen["n_rows"]) == (5, 30_000)
    fit = local.ok("/cluster", source=source, include="silhouette")
    assert fit["k"] == 5
    assert fit["silhouette"] == pytest.approx(chosen["curve"][4]["silhouette"], abs=0.02)
    assert fit["inertia"] == pytest.approx(chosen["curve"][4]["inertia"], 0.1)
    turned = local.ok("/cluster", source=source, centers=fit["centers"][::-1])
    aligned = local.ok("/cluster", source=source, align_to=turned["model_id"])
    alike(aligned["centers"], turned["centers"])
    assert (
        "30,000 rows form 5 clusters" in local.call("/cluster", source=source, format="html").text
    )


def test_a_column_of_vectors(local, folder):
    rows = blobs(6000, 50, 3)[0].astype("f4")
    frame = pl.DataFrame({"id": [f"doc{at}" for at in range(6000)], "embedding": rows.tolist()})
    got = local.ok("/cluster", source=write(folder, frame), k=3, metric="cosine")
    assert got["inertia"] == pytest.approx(
        local.ok("/cluster", rows, k=3, metric="cosine")["inertia"]
    )


@pytest.mark.parametrize(
    ("path", "options", "columns"),
    [
        ("/cluster", {"k": 4}, {"cluster": "labels", "distance": "distances"}),
        ("/cluster", {"k": 4, "algorithm": "fuzzy"}, {"memberships": "memberships"}),
        ("/cluster", {"k": 2, "algorithm": "segments", "missing": "drop"}, {"cluster": "labels"}),
        ("/outliers", {}, {"score": "scores"}),
        (
            "/classify",
            {"target": "plan", "missing": "drop"},
            {"prediction": "predictions", "probabilities": "probabilities"},
        ),
        ("/classify", {"target": "visits"}, {"prediction": "predictions"}),
    ],
)
def test_every_kind_of_model_predicts_what_it_would_for_an_upload(
    local, folder, path, options, columns
):
    frame = customers().with_columns(pl.when(pl.int_range(pl.len()) < 26_000).then("age"))
    model = local.ok(path, whole(frame.head(800)), **options)
    include = {"include": "memberships"} if "memberships" in columns else {}
    got = local.predict(
        model, None, source=write(folder / "in", frame), output=str(folder / "out"), **include
    )
    wanted, results = (
        local.predict(model, whole(frame), **include),
        pl.read_parquet(folder / "out/*.parquet"),
    )
    for column, field in columns.items():
        assert results[f"kindred_{column}"].to_list() == wanted[field]
    assert results["serial_7"].to_list() == wanted["ids"]
    assert got["warnings"] == wanted["warnings"]
    assert "unseen_category" in codes(got)
    counts = {entry["value"]: entry["rows"] for entry in got["summary"]["counts"]}
    if path == "/outliers":
        assert counts.get(True, 0) == len(wanted["outliers"])
        assert got["summary"]["mean"] == pytest.approx(np.mean(wanted["scores"]))
    elif options.get("target") != "visits":
        labels = [
            label for label in wanted.get("labels") or wanted["predictions"] if label is not None
        ]
        assert counts == Counter(labels)


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "fuzzy"},
        {"max_size": 9},
        {"remove_outliers": True},
        {"init_labels": "a"},
        {"sample_weight": [1, 2]},
        {"include": "distances"},
        {"format": "csv"},
        {"delimiter": ";"},
        {"data": [1, 2]},
    ],
    ids=str,
)
def test_options_that_cannot_work_say_so(local, folder, options):
    assert "`source`" in local.refused(
        "/cluster", source=write(folder, measurements(50)), k=2, **options
    )


def test_an_option_is_refused_until_a_source_is_said_to_support_it(local, folder, monkeypatch):
    supported = [name for name in on_source._SUPPORTED if name != "n_init"]
    monkeypatch.setattr(on_source, "_SUPPORTED", supported)
    source = write(folder, measurements(50))
    assert "`n_init`" in local.refused("/cluster", source=source, k=2, n_init=2)


@pytest.mark.parametrize("keep", [True, False])
def test_choosing_k_warns_of_gaps_whether_or_not_a_model_is_kept(local, folder, keep):
    frame = measurements(3000).with_columns(a=pl.when(pl.int_range(pl.len()) > 9).then("a"))
    assert "gaps_filled" in codes(local.ok("/choose-k", source=write(folder, frame), keep=keep))
