import html
import io
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
import xlsxwriter

from app.reports.html.sequences import find_sequences
from app.wording import numeral, numerals_apart, shortened
from tests.support import ROOT, blobs, npy, serve

CUSTOMERS = (ROOT / "examples/customers.csv").read_text()
MARKED = (
    CUSTOMERS.replace("age", "<b>$\\frac{$</b>")
    .replace("paid", "<script>x</script>")
    .replace("001", "<i>")
)
REQUESTS = [
    ("/cluster", {}),
    ("/cluster", {"k": 3, "algorithm": "segments", "remove_outliers": 0.02, "missing": "drop"}),
    ("/choose-k", {}),
    ("/outliers", {"contamination": 0.05, "missing": "drop"}),
    ("/classify", {"target": "plan"}),
    ("/cross-validate", {"target": "basket", "test_size": 0.2}),
    ("/cross-validate", {"model": "kmeans", "folds": 2}),
    ("/compare-inits", {"k": 4, "runs": 2}),
    ("/neighbors", {"k": 2}),
]


def report(api, path, data, **options):
    response = api.call(path, data, format="html", **options)
    assert response.headers["content-type"] == "text/html; charset=utf-8", response.text
    return response.text


@pytest.mark.parametrize(("path", "options"), REQUESTS)
def test_a_report_is_one_file_in_which_the_callers_text_stays_text(api, path, options):
    page = report(api, path, MARKED, **options)
    assert not re.search(r"src=|href=|url\(", page)
    assert "&lt;b&gt;$\\frac{$&lt;/b&gt;" in page
    assert not re.search("<script|<i>|<b>[$]", page)
    assert "named as an id" in page
    assert ("filled with the median" if "missing" not in options else "were left out") in page


def test_a_report_says_what_the_json_says(api):
    fit = api.ok("/cluster", CUSTOMERS, k=4)
    page = api.post("/cluster?k=4", content=CUSTOMERS, headers={"accept": "text/html"}).text
    assert all(cluster["profile"]["description"] in page for cluster in fit["clusters"])
    assert "is a sample" not in page


@pytest.mark.parametrize(
    "data",
    [
        [5],
        [0, 1, 2, 3, 1000],
        [[1, 1, 1]] * 3,
        blobs(200, 90, 3)[0],
        [[1e140, 1e-300], [-1e140, 2e-300], [0, 0]],
    ],
    ids=["one", "line", "same", "wide", "extreme"],
)
def test_odd_shapes_can_be_drawn(api, data):
    for path, options in (
        ("/cluster", {}),
        ("/choose-k", {}),
        ("/compare-inits", {"k": 1, "runs": 1}),
        ("/classify", {"target": [0] * len(data)}),
        ("/neighbors", {}),
    ):
        assert "<h1>" in report(api, path, data, **options)


def test_a_large_plot_is_a_sample_and_says_so(api):
    page = report(api, "/outliers", npy(np.random.default_rng(0).normal(size=(60_000, 3))), k=10)
    assert re.search(r"is a sample: [\d,]+ of 60,000 rows", page)
    assert len(page) < 1_500_000


def test_charts_cost_nothing_until_one_is_asked_for():
    check = "import sys, app.main; sys.exit('jinja2' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], check=False).returncode == 0


def test_the_pages_example_is_the_one_in_examples(api):
    assert api.get("/static/customers.csv").text == CUSTOMERS


def words(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*</style>|<[^>]*>", " ", page)).split())


def conclusion(page):
    return html.unescape(re.search("<h1>(.*)</h1>", page)[1])


def as_csv(**columns):
    return pl.DataFrame(columns).write_csv()


def test_a_coin_flip_is_no_win_and_a_missed_class_comes_first(api):
    rng = np.random.default_rng(1)
    noise = {"a": rng.normal(size=3000), "b": rng.normal(size=3000)}
    page = report(api, "/cross-validate", as_csv(**noise, y=rng.integers(0, 2, 3000)), target="y")
    assert conclusion(page).startswith("The model is not clearly better than guessing")
    assert "The columns that matter" not in page
    frauds = as_csv(**noise, fraud=(np.arange(3000) < 10).astype(int))
    page = report(api, "/cross-validate", frauds, target="fraud")
    assert conclusion(page).startswith("The model finds none of the 10 rows where fraud is 1,")


@pytest.mark.parametrize("options", [{}, {"k": 5}])
def test_mix_ups_and_the_columns_that_matter_are_listed(api, options):
    x, idle = np.random.default_rng(0).normal(size=(2, 600))
    year = np.where(np.arange(600) < 30, 2019, np.where(x > 0, 2019, 2020))
    data = as_csv(idle=idle, x=x, year=year)
    asked = {"target": "year", "task": "classification", **options}
    counts = api.ok("/cross-validate", data, **asked)["confusion"]["counts"]
    text = words(report(api, "/cross-validate", data, **asked))
    assert "is better than guessing at predicting year" in text
    assert f"2019 2020 {counts[0][1]} " in text.partition("The commonest mix-ups")[2]
    assert "Column Share x " in text
    assert "2,019" not in text


def test_the_pick_of_k_is_where_its_own_chart_peaks(api):
    rng = np.random.default_rng(0)
    x = rng.normal(size=900)
    data = as_csv(a=x, b=x + rng.normal(size=900) / 2, c=x + rng.normal(size=900))
    found, page = api.ok("/choose-k", data), report(api, "/choose-k", data)
    chart = page.partition("Why this number")[2].partition("</figure>")[0]
    _, merits, pick = re.findall(r'<path class="(?:line|dashes)"[^>]* d="([^"]*)"', chart)
    highest = min(re.findall(r"[ML](\S+) ([\d.]+)", merits), key=lambda spot: float(spot[1]))
    assert pick.startswith(f"M{highest[0]} ")
    assert found["alternatives"]
    assert all(f"{each['k']} {each['reason']}" in words(page) for each in found["alternatives"])
    assert "3 of 3 searches" in report(api, "/choose-k", CUSTOMERS, keep=False)


def test_all_outliers_are_listed_by_their_line_in_the_file(api):
    values = np.random.default_rng(0).normal(size=(1000, 2)).round(6).tolist()
    lines = ["Readings", "", "a,b", *(f"{a},{b}" for a, b in values)]
    lines.insert(500, "")
    outliers = api.ok("/outliers", "\n".join(lines), contamination=0.09)["outliers"]
    text = words(report(api, "/outliers", "\n".join(lines), contamination=0.09))
    listed = [lines[int(n.replace(",", "")) - 1] for n in re.findall(r"\d line ([\d,]+) \d", text)]
    assert listed == ["{},{}".format(*values[row]) for row in outliers]
    assert len(listed) == 90


def test_a_workbooks_rows_are_named_as_the_sheet_numbers_them(api):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.write_row("B3", ["a", "b"])
        for row in range(40):
            sheet.write_row(3 + row + (row > 9), 1, [row % 7 + 0.5, 900 if row == 20 else row % 3])
    assert " 1 line 25 " in words(report(api, "/outliers", file.getvalue()))


def test_a_report_names_its_files_and_target_even_from_a_stored_data_set(tmp_path):
    with serve(store=str(tmp_path)) as api:
        stored = api.post("/datasets", files={"data": ("顧客.csv", CUSTOMERS)}).json()["dataset_id"]
    with serve(store=str(tmp_path)) as api:
        asked = {"dataset": stored, "target": "plan", "format": "html"}
        page = api.post("/classify", params=asked, files={"queries": ("new.csv", CUSTOMERS)}).text
    assert "Data: 顧客.csv New rows: new.csv Predicting: plan" in words(page)


def test_amounts_and_dates_are_written_as_people_write_them(api):
    rng = np.random.default_rng(0)
    days = np.datetime64("2021-03-01") + rng.integers(0, 1200, 300)
    data = as_csv(day=days, pay=rng.normal(59_800, 9000, 300))
    text = words(report(api, "/cluster", data, k=3, features="day,pay"))
    assert "2022 2023 2024 day" in text
    assert "60,000" in text
    assert not re.search(r"\de[-+]\d|-0(\.0+)?[ )]|\b1[89],?\d\d\d\b", text.partition("Made by")[0])
    assert re.search(r" 0 \d+ \(\d\d%\) ", text)


@pytest.mark.parametrize(
    ("value", "written"),
    [(59_800.4, "59,800"), (2019, "2019"), (-0.0, "0"), (0.000_012_34, "0.0000123"), (0.9996, "1"),
     (-2.5e-12, "-2.5 \N{MULTIPLICATION SIGN} 10⁻¹²")],
)  # fmt: skip
def test_numerals(value, written):
    assert numeral(value) == written


def test_a_long_text_loses_its_middle_between_words():
    assert shortened("alpha beta gamma delta epsilon zeta", 24) == "alpha beta … zeta"
    assert numerals_apart(-0.01, 40.0) == ("0", "40")


def test_columns_in_order_are_told_from_those_that_are_only_numbered():
    rng = np.random.default_rng(0)
    hours = {f"h{hour}": rng.normal(size=3) for hour in sorted(range(24), key=str)}
    months = {f"{name} sales": rng.normal(size=3) for name in ("Nov", "Dec", "Jan", "Feb", "Mar")}
    spectrum = {f"nm{n}": np.sin(n / 40 + np.arange(3)) for n in range(400, 500, 5)}
    unrelated = {f"x{n}": rng.normal(size=3) for n in range(12)}
    found = find_sequences(hours | months | unrelated | spectrum)
    assert found == [[f"h{hour}" for hour in range(24)], list(months), list(spectrum)]


def test_a_day_that_runs_past_midnight_keeps_its_order():
    night = [f"hour_{hour % 24}" for hour in range(6, 30)]
    assert find_sequences(dict.fromkeys(night, np.zeros(2))) == [night]


def test_rows_left_out_are_not_counted_among_those_with_neighbours(api):
    table = "x,y\n" + "".join(f"{i * i},{'' if i < 4 else i % 5}\n" for i in range(20))
    assert "were found for 16 rows" in report(api, "/neighbors", table, k=2, missing="drop")


def test_a_winners_luck_is_told_from_the_estimate(api):
    rng = np.random.default_rng(0)
    flips = pl.DataFrame(rng.normal(size=(100, 3))).with_columns(side=rng.choice(["a", "b"], 100))
    assert "the luck of having been picked" in report(
        api, "/cross-validate", flips.write_csv(), target="side"
    )


def test_models_are_listed_by_whether_they_have_a_name():
    with serve() as api:
        named, unnamed = (
            api.ok("/cluster", [0, 1], k=1, **n)["model_id"] for n in ({"name": "a"}, {})
        )
        for wanted, model in ((True, named), (False, unnamed)):
            listed = api.get("/models", params={"named": wanted}).json()["models"]
            assert [each["model_id"] for each in listed] == [model]
