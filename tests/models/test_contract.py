"""What every kind of model promises. A new kind adds a line to `FITS`."""

import io

import numpy as np
import polars as pl
import pytest

from app.engine.outliers.detectors import DETECTORS
from app.models.kinds import CLUSTER_KINDS, KINDS
from tests.sources.conftest import whole, write
from tests.support import blobs, checked, problem, serve, timeless

FITS = {
    **{name: ("/cluster", {"k": 3, "algorithm": name}) for name in CLUSTER_KINDS},
    **{f"outliers-{name}": ("/outliers", {"method": name}) for name in ("auto", *DETECTORS)},
    "knn-classes": ("/classify", {"target": "group"}),
    "knn-learned-values": ("/classify", {"target": "cost", "method": "learned"}),
    "neighbors": ("/neighbors", {"k": 3}),
    "knn-values": ("/classify", {"target": "cost", "k": 4, "weights": "distance"}),
}
# By column of `output`: the field of a prediction that holds the same values.
BY_ROW = {
    "cluster": "labels",
    "distance": "distances",
    "center_distances": "center_distances",
    "memberships": "memberships",
    "score": "scores",
    "prediction": "predictions",
    "probabilities": "probabilities",
    "neighbor_ids": "neighbor_ids",
    "distances": "distances",
}
FEATURES = ["x", "y", "z", "plan", "lat", "lon", "mood"]


def table(n, seed):
    rows, groups = blobs(20_000, 3, 3, spread=12, seed=1)
    rng = np.random.default_rng(seed)
    picked = rng.choice(len(rows), n, replace=False)
    return pl.DataFrame(rows[picked], ["x", "y", "z"]).with_columns(
        id=pl.Series([f"r{row}" for row in picked]),
        plan=pl.Series(rng.choice(["basic", "plus"], n, p=[0.7, 0.3])),
        lat=pl.Series(50 + rows[picked, 0] / 9),
        lon=pl.Series(rows[picked, 1] % 360 - 180),
        mood=pl.Series(np.array(["low", "medium", "high"])[groups[picked]]),
        group=pl.Series(np.array(["a", "b", "c"])[groups[picked]]),
        cost=rows[picked].sum(axis=1),
    )


TRAINING, NEW = table(4000, 0), table(300, 1)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("contract")


@pytest.fixture(scope="module")
def service(root):
    with serve(threads=4, sources=str(root), store=str(root / "state")) as client:
        yield client


@pytest.fixture(scope="module")
def restarted(root, service):
    """Another process on the same store, which has no model in memory, and only one thread."""
    with serve(threads=1, store=str(root / "state")) as client:
        yield client


@pytest.fixture(scope="module", params=FITS)
def case(request):
    return request.param


def fit(api, case, rows=TRAINING, features=FEATURES):
    path, options = FITS[case]
    return checked(
        api.get(f"/models/{api.ok(path, whole(rows), features=features, **options)['model_id']}")
    )


@pytest.fixture(scope="module")
def model(service, case):
    return fit(service, case)


def predict(api, model, rows=NEW):
    return timeless(api.predict(model, whole(rows), include=list(KINDS[model["kind"]].extras)))


def by_row(prediction):
    found = {name: prediction[name] for name in BY_ROW.values() if prediction.get(name) is not None}
    assert found
    return found


def test_every_kind_is_covered(service):
    assert {fit(service, case, TRAINING.head(50))["kind"] for case in FITS} == set(KINDS)


def test_export_and_import(service, model):
    exported = service.get(f"/models/{model['model_id']}/export").content
    copy = checked(service.post("/models", content=exported))
    assert (copy["details"], copy["preparation"]) == (model["details"], model["preparation"])
    assert predict(service, copy) == predict(service, model)
    assert service.get(f"/models/{copy['model_id']}/export").content == exported


def test_restart(service, restarted, model):
    assert checked(restarted.get(f"/models/{model['model_id']}")) == model
    assert predict(restarted, model) == predict(service, model)


def test_the_thread_count_changes_no_bit(service, restarted, model, case):
    files = (
        service.get(f"/models/{each['model_id']}/export").content
        for each in (model, fit(restarted, case))
    )
    assert next(files) == next(files)


def test_the_order_of_new_rows_changes_no_bit(service, model):
    forwards, backwards = (by_row(predict(service, model, rows)) for rows in (NEW, NEW.reverse()))
    assert {name: values[::-1] for name, values in backwards.items()} == forwards


def test_the_order_of_training_rows_does_not_matter(service, model, case):
    wanted = by_row(predict(service, model))
    got = by_row(predict(service, fit(service, case, TRAINING.reverse())))
    if case == "outliers-ensemble":  # its samples are drawn by position
        assert np.corrcoef(got["scores"], wanted["scores"])[0, 1] > 0.9
    elif "labels" in wanted:  # each fit stops at a tolerance, or at another axis of a round cluster
        assert got["labels"] == wanted["labels"]
    else:
        for name, values in wanted.items():
            if isinstance(values[0], str) or name == "neighbor_ids":
                assert got[name] == values
            else:
                np.testing.assert_allclose(got[name], values, 1e-9)


@pytest.mark.parametrize("name", ["outliers-auto", "knn-learned-values"])
def test_the_order_of_columns_changes_no_sample(service, name):
    rows = TRAINING.with_columns(
        pl.col("cost") + np.random.default_rng(0).normal(0, 9, len(TRAINING))
    )
    wanted, got = (
        by_row(predict(service, fit(service, name, each))) for each in (rows, rows[:, ::-1])
    )
    for field, values in wanted.items():
        np.testing.assert_allclose(got[field], values, atol=1e-4 * np.std(values))


def test_one_row_alone_is_as_in_a_batch(service, model):
    batch = by_row(predict(service, model))
    extras = list(KINDS[model["kind"]].extras)
    for row in (0, 299):
        alone = by_row(service.predict(model, [NEW.row(row, named=True)], include=extras))
        assert alone == {name: [values[row]] for name, values in batch.items()}


def test_a_batch_that_has_moved_is_noticed(service, restarted, root, model, case):
    moved = NEW.with_columns(pl.col("z") * 100)
    on_source = service.predict(model, None, source=write(root / case / "moved", moved, 3))
    assert predict(service, model)["drift"] == []
    assert [shift["column"] for shift in on_source["drift"]] == ["z"]
    assert restarted.predict(model, whole(moved))["drift"] == on_source["drift"]


def test_one_column(service, restarted, case):
    model = fit(service, case, features=["x"])
    as_table = service.predict(model, whole(NEW.select("x")))
    assert len(next(iter(by_row(as_table).values()))) == len(NEW)
    assert by_row(restarted.predict(model, NEW["x"].to_list())) == by_row(as_table)


def test_a_source_and_csv_give_what_an_upload_does(service, root, model, case):
    wanted = predict(service, model)
    extras = [name for name in KINDS[model["kind"]].extras if name in BY_ROW]
    source, output = write(root / case / "in", NEW, 3), root / case / "out"
    summary = service.predict(model, None, source=source, output=str(output), include=extras)
    written = pl.read_parquet(output / "*.parquet")
    as_csv = service.call(f"/models/{model['model_id']}/predict", whole(NEW), format="csv")
    sheet = pl.read_csv(io.BytesIO(as_csv.content))
    assert (summary["n_rows"], written["id"].to_list()) == (len(NEW), wanted["ids"])
    assert {
        field: written[f"kindred_{column}"].to_list()
        for column, field in BY_ROW.items()
        if f"kindred_{column}" in written
    } == by_row(wanted)
    added = sheet.drop(NEW.columns)
    assert added.width
    if case == "neighbors":  # A sheet has a column for each rank.
        ranks = {
            f"kindred_neighbor_{n + 1}": pl.col("kindred_neighbor_ids").list[n] for n in range(3)
        }
        ranks |= {
            f"kindred_distance_{n + 1}": pl.col("kindred_distances").list[n] for n in range(3)
        }
        written = written.with_columns(**ranks)
    assert added.equals(written.select(added.columns).cast(added.schema))


def test_an_update_makes_a_new_model_or_is_refused(service, restarted, model):
    before = predict(service, model)
    response = service.call(f"/models/{model['model_id']}/update", whole(NEW))
    if KINDS[model["kind"]].update_options is None:
        assert "cannot be updated" in problem(response)
    else:
        updated = checked(response)
        replaced = (
            NEW["id"].is_in(TRAINING["id"].to_list()).sum() if model["kind"] == "neighbors" else 0
        )
        assert updated["n_rows"] == len(TRAINING) + len(NEW) - replaced
        assert predict(restarted, updated) == predict(service, updated) != before
    assert predict(service, model) == before


def test_an_extra_of_another_kind_is_refused(service, model):
    foreign = {extra for kind in KINDS.values() for extra in kind.extras}
    for extra in foreign - set(KINDS[model["kind"]].extras):
        assert extra in service.refused(f"/models/{model['model_id']}/predict", [1], include=extra)
