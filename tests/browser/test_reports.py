"""Reports as a browser shows and prints them."""

import base64
import io
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from pypdf import PdfReader

from tests.support import blobs

ROWS, GROUPS = blobs(900, 5, 30)
LONG = "a question that is asked at great length and that differs only in its {} part, for good"
NAMES = [LONG.format("first"), LONG.format("second"), "x" * 90, "年齢\x01\x1b", "収入"]
TABLE = pl.DataFrame(ROWS * 1e4, NAMES).with_columns(
    kind=pl.Series([f"a class with a long name, number {group % 6}" for group in GROUPS])
)
REQUESTS = {
    "/cluster": {"k": 30, "ignore": "kind"},
    "/choose-k": {},
    "/compare-inits": {"k": 4, "runs": 2},
    "/outliers": {"contamination": 0.1},
    "/classify": {"target": "収入", "k": 3},
    "/cross-validate": {"target": "kind", "k": "1,3", "folds": 3},
    "/neighbors": {"k": 2},
}


@pytest.fixture
def show(api, browser, tmp_path):
    def show(path, table=TABLE, **options):
        asked = (options or REQUESTS[path]) | {"format": "html"}
        answer = api.post(path, params=asked, files={"data": ("survey.csv", table.write_csv())})
        (tmp_path / "report.html").write_bytes(answer.raise_for_status().content)
        browser.get((tmp_path / "report.html").as_uri())
        return browser

    return show


def squeezed(text):
    return "".join(text.split())


@pytest.mark.parametrize("path", REQUESTS)
def test_a_report_leads_with_its_conclusion_fits_a_phone_and_prints_whole(show, path):
    page = show(path)
    conclusion = page["body > :first-child"].text
    assert conclusion.endswith(".")
    assert len(conclusion.split()) > 4
    assert "Data: survey.csv" in page[".facts"].text
    assert page["table, figure"].tag_name == "table"
    charts = page.execute_script("""return [...document.querySelectorAll('figure')].map((each) =>
        [each.querySelector('h2').innerText, each.querySelector('.x-ticks, tr:last-child').innerText])""")
    last_cells = page.execute_script(
        "return [...document.querySelectorAll('tr:first-child td:last-child')].map((td) => td.innerText)"
    )
    sheets = PdfReader(io.BytesIO(base64.b64decode(page.print_page()))).pages
    texts = [squeezed(sheet.extract_text()) for sheet in sheets]
    for title, foot in charts:
        own = next(text for text in texts if squeezed(title) in text)
        assert squeezed(foot)[-12:] in own, title
    assert all(any(squeezed(cell)[-8:] in text for text in texts) for cell in last_cells)
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    a4 = {"width": 700, "height": 1000, "deviceScaleFactor": 1, "mobile": False}
    page.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", a4)
    assert page.overflow() == []
    page.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "screen"})
    page.be_a_phone()
    assert page.overflow() == []


def test_every_one_of_thirty_clusters_is_labelled_and_names_are_whole(show):
    page = show("/cluster")
    page.be_a_phone()
    boxes = page.execute_script("""return [...document.querySelectorAll('.area b')].map((each) =>
        ({ ...each.getBoundingClientRect().toJSON(), text: each.innerText }))""")
    assert [box["text"] for box in boxes] == list(map(str, range(30)))
    for a, b in combinations(boxes, 2):
        across = min(a["right"], b["right"]) - max(a["left"], b["left"])
        assert min(across, min(a["bottom"], b["bottom"]) - max(a["top"], b["top"])) < 1
    assert [head.text for head in page.shown(".shading tr:first-child th")] == list(
        map(str, range(30))
    )
    names = {name.text for name in page.shown("figure:last-child th[scope=row]")}
    assert names == {*NAMES[:3], r"年齢\x01\x1b", "収入"}


def test_hours_of_a_day_are_drawn_as_a_curve_for_each_cluster(show):
    rng, peaks = np.random.default_rng(0), np.repeat([7, 13, 19], [150, 100, 50])
    loads = np.exp(-(((np.arange(24) - peaks[:, None]) / 3) ** 2)) + rng.normal(0, 0.05, (300, 24))
    page = show("/cluster", pl.DataFrame(loads, [f"{hour:02}:00" for hour in range(24)]), k=3)
    assert "00:00" in page.reads("figure", "Each cluster as a curve")
    paths = [each.get_attribute("d") for each in page.shown("path.line[stroke-width='2.5']")]
    heights = [[float(spot.split()[1]) for spot in d[1:-2].split("L")] for d in paths]
    assert np.argmin(heights, axis=1).tolist() == [7, 13, 19]
