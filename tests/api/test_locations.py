"""Latitude and longitude as one place on the globe."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import haversine_distances

from app.reports.html import maps
from tests.support import roles, table

RNG = np.random.default_rng(0)
TOWN = np.arange(400) % 4
NORTH, EAST = 60 + RNG.normal(0, 0.3, 400), 9.0 * TOWN + RNG.normal(0, 0.6, 400)


def wrapped(degrees, meridian=0):
    return (degrees - meridian + 180) % 360 + meridian - 180


@pytest.mark.parametrize(("first", "meridian"), [(-70, 0), (171, 0), (171, 180), (-9, 180)])
def test_towns_are_found_wherever_they_lie(api, first, meridian):
    data = table(Longitude=wrapped(EAST + first, meridian), town=TOWN, Latitude=NORTH)
    fit = api.ok("/cluster", data, compare_to="town")
    assert fit["comparison"]["adjusted_rand_index"] == 1
    assert fit["center_columns"] == ["Longitude", "Latitude"]
    for town, label in enumerate(fit["labels"][:4]):
        east = wrapped(EAST[town == TOWN].mean() + first, meridian)
        assert fit["centers"][label] == pytest.approx([east, 60], abs=0.1)
        summary = fit["clusters"][label]["profile"]["columns"][0]
        assert (summary["mean"], summary["std"]) == pytest.approx((east, EAST[town == TOWN].std()))
    assert fit["clusters"][fit["labels"][3]]["profile"]["description"].startswith(
        "eastern Longitude"
    )
    assert api.predict(fit, data)["labels"] == fit["labels"]
    assert (
        api.ok("/cluster", data, ignore="town", centers=str(fit["centers"]))["labels"]
        == fit["labels"]
    )


def test_distances_are_those_on_the_globe_in_kilometres(api):
    places = np.c_[RNG.uniform(65, 75, 50), wrapped(RNG.uniform(170, 190, 50))]
    options = {"columns": ["lat", "lng"], "target": [0, 1] * 25, "k": 50, "include": ["neighbors"]}
    found = api.ok("/classify", places, queries=places[:1], **options)["neighbors"][0]
    wanted = haversine_distances(np.radians(places))[0] * 6371
    assert [n["row"] for n in found] == np.argsort(wanted).tolist()
    assert [n["distance"] for n in found] == pytest.approx(np.sort(wanted), rel=3e-3)


def test_beside_other_columns_a_location_weighs_as_two(api):
    data = table(
        pickup_lat=NORTH, dropoff_lat=NORTH[::-1], pickup_lon=EAST, fare=RNG.normal(size=400)
    )
    fit = api.ok("/cluster", data, k=1)
    assert list(roles(fit).values()) == ["location", "numeric", "location", "numeric"]
    assert fit["inertia"] == pytest.approx(4 * 400)
    weighted = api.ok("/cluster", data, k=1, column_weights='{"pickup_lon": 2}')
    assert weighted["inertia"] == pytest.approx(10 * 400)


def test_what_is_no_place_is_not_taken_for_one(api):
    assert set(roles(api.ok("/cluster", table(lat=NORTH * 2, long=EAST), k=2)).values()) == {
        "numeric"
    }
    fit = api.ok("/cluster", table(lat=NORTH, lon=np.r_[-999, EAST[1:]]), k=4)
    assert set(roles(fit).values()) == {"location"}
    path = f"/models/{fit['model_id']}/predict"
    assert "is no latitude" in api.refused(path, [{"lat": 120, "lon": 60}])


def test_an_outlier_is_explained_in_degrees_and_reduce_keeps_both(api):
    data = table(
        lat=np.r_[66, NORTH[1:]], lon=wrapped(EAST + 180), noise=RNG.normal(size=400), town=TOWN
    )
    cause = api.ok("/outliers", data, ignore="town,noise")["explanations"][0]["columns"][0]
    assert (cause["column"], cause["value"], round(cause["typical"])) == ("lat", 66, 60)
    assert api.ok("/classify", data, target="town", reduce=True)["dropped_columns"] == ["noise"]


@pytest.mark.parametrize("path", ["/cluster", "/outliers"])
def test_a_report_has_a_map_in_true_proportions(api, monkeypatch, path):
    drawn, plot = {}, maps.Plot
    monkeypatch.setattr(
        maps, "Plot", lambda title, *rest: drawn.setdefault(title, plot(title, *rest))
    )
    data = table(lat=NORTH, lon=wrapped(EAST + 171), size=RNG.normal(size=400))
    page = api.call(path, data, format="html").text
    assert "The rows on a map" in page
    assert "The rows in two dimensions" in page
    shown = drawn["The rows on a map"]
    wide, high = shown.x.high - shown.x.low, shown.y.high - shown.y.low
    # At 60 degrees north, a degree eastwards is half as long as one northwards.
    assert wide / high / shown.aspect == pytest.approx(2, rel=0.02)
    assert np.ptp(EAST) < wide < 1.2 * np.ptp(EAST)  # The date line does not tear the map.
