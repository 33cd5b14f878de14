"""Parquet as other programs write it, against the same rows as an upload."""

import polars as pl
import pytest

from tests.sources.conftest import measurements, whole, write
from tests.sources.test_fits import same_fit

FRAME = measurements(20_000, 2, 3)
ROW = pl.int_range(pl.len())
INDEX = "__index_level_0__"


def agrees(api, folder, frame, **options):
    centers = api.ok("/cluster", whole(frame), k=2, **options)["centers"]
    source, output = write(folder / "in", frame), folder / "out"
    got = api.ok("/cluster", source=source, output=str(output), centers=centers, **options)
    wanted = api.ok("/cluster", whole(frame), centers=str(centers), **options)
    for body in (got, wanted):  # skew is judged on samples
        body["warnings"] = [each for each in body["warnings"] if each["code"] != "skewed_columns"]
    return same_fit(got, wanted, output)


def test_the_index_of_pandas_names_the_results(local, folder):
    frame = FRAME.with_columns(("u" + ROW.cast(pl.String)).alias(INDEX))
    assert agrees(local, folder, frame)[INDEX].equals(frame[INDEX])
    FRAME.write_parquet(folder / "in/unfiltered.parquet")
    assert local.ok("/cluster", source=str(folder / "in"), k=2)["n_rows"] == 40_000


def test_a_column_may_be_ignored_and_compared_or_named_like_a_pattern(local, folder):
    frame = FRAME.rename({"a": "^b.*$"}).with_columns(
        pl.Series("^c$", ["x", "y"] * 10_000), group=ROW % 31, weight=ROW % 3
    )
    agrees(local, folder, frame, ignore="group,weight", compare_to="group", sample_weight="weight")


@pytest.mark.parametrize("options", [{}, {"missing": "drop"}], ids=str)
def test_a_column_that_the_sample_has_no_value_of(local, folder, options):
    rare = pl.when(ROW.is_in([7001, 9002, 15_003])).then(ROW)
    agrees(local, folder, FRAME.with_columns(amount=rare), **options)


def test_robust_scales_of_a_column_that_is_nearly_always_zero(local, folder):
    frame = FRAME.select(amount=pl.when(ROW % 4001 == 4000).then(ROW**2).otherwise(0))
    agrees(local, folder, frame, scale="robust")


def test_types_that_clash_between_files(local, folder):
    source, moment = (
        write(folder, FRAME.with_columns(id=ROW + 2**60, at=ROW.cast(pl.Datetime)), 1),
        ROW.cast(pl.Datetime("us", "UTC")),
    )
    FRAME.with_columns(id=ROW * 1.0, at=moment).write_parquet(folder / "later.parquet.gzip")
    assert "too long" in local.refused("/cluster", source=source, k=2)
    fit = local.ok("/cluster", source=source, k=2, ignore="id")
    assert (fit["n_rows"], fit["center_columns"]) == (40_000, ["a", "b"])


def test_one_partition_keeps_its_column_and_its_table(local, folder):
    for shop in "ab":
        write(folder / f"shop={shop}", FRAME.head(100))
    model = local.ok("/cluster", source=str(folder), k=2)
    assert "shop=a" in model["center_columns"]
    assert local.predict(model, None, source=str(folder / "shop=a"))["n_rows"] == 100
    (folder / "shop=b/_WRITING").touch()
    assert "unfinished" in local.refused("/cluster", source=str(folder))
    write(folder / "_delta_log", FRAME.head(5))
    for source in (folder, folder / "shop=a"):
        assert "Delta" in local.refused("/cluster", source=str(source))
