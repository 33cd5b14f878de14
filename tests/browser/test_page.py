"""The page at /, in a real browser."""

import base64
import io
import re
import subprocess
import threading

import polars as pl
import pytest
from pypdf import PdfReader
from selenium.webdriver import Keys

from app.api.execution.work import Work
from tests.support import ROOT, serve, wait_for

MARKUP = "<img src=x onerror=document.title='ran'>"
EXAMPLE = ROOT / "examples/customers.csv"
CUSTOMERS = pl.read_csv(EXAMPLE, infer_schema=False)
COUNT = "input[name=k]"


@pytest.fixture
def service():
    with serve() as own:
        yield own


@pytest.fixture
def page(browser, service):
    browser.get(str(service.base_url))
    return browser


@pytest.fixture
def written(tmp_path):
    def write(name, content):
        (tmp_path / name).write_text(content if isinstance(content, str) else content.write_csv())
        return tmp_path / name

    return write


@pytest.fixture
def hold(monkeypatch):
    """Holds up the first request to a route, until the test lets it go."""

    def hold(path):
        begun, released, run = threading.Event(), threading.Event(), Work.__call__

        def held(work):
            if work.operation.path == path and not begun.is_set():
                begun.set()
                released.wait(60)
            return run(work)

        monkeypatch.setattr(Work, "__call__", held)
        return begun, released

    return hold


def choose(page, path):
    page.send_file(path)
    page.reads("#about", f"{path.name}: ")


def run(page, task=None, target=None):
    for field, value in (("#task", task), ("#target", target)):
        if value:
            page.pick(field, value)
    page["#run"].click()


def downloaded(path):
    return pl.read_csv(io.BytesIO(wait_for(lambda: path.exists() and path.read_bytes())))


def models(service):
    return service.get("/models").json()["models"]


def test_from_the_example_to_the_csv_by_keyboard(page, service, tmp_path):
    page.tab_to("#example")
    page.press(Keys.ENTER)
    page.tab_to(COUNT)
    page.press("3", Keys.ENTER)
    assert "Data: customers.csv" in page.reports("The 400 rows are divided into 3 clusters")
    page.tab_to("#download-csv")
    page.press(Keys.ENTER)
    labels = downloaded(tmp_path / "customers-cluster.csv")["kindred_cluster"].to_list()
    assert labels == service.ok("/cluster", EXAMPLE.read_bytes(), k=3)["labels"]


def test_markup_stays_text_and_the_curl_command_gives_the_report(page, written, tmp_path):
    rows = "".join(f"{i % 7},{MARKUP}{i % 3},{i * i}\n" for i in range(30))
    choose(page, written("it's; mine.csv", f"{MARKUP},note,y\n{rows}"))
    page["#columns-summary"].click()
    assert page["#columns"].text.count(MARKUP) > 2
    page.pick("#columns tr:last-child select", "ignored")
    run(page)
    assert "y\tleft out\tas requested" in page.reports(MARKUP)
    assert page.title == "Kindred"
    page["#script summary"].click()
    subprocess.run(page["#curl"].text, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert "as requested" in (tmp_path / "report.html").read_text()


def test_a_model_of_every_kind_is_applied_after_a_reload(page, service, written, tmp_path):
    fits = {
        "segments": ("/cluster", {"k": 3}, "puts 50 rows into 3 clusters"),
        "ovals": ("/cluster", {"k": 2, "algorithm": "gaussian"}, "puts 50 rows into 2 clusters"),
        "strange": ("/outliers", {"contamination": 0.2}, "of 50 rows"),
        "plans": ("/classify", {"target": "plan"}, "predicts plan for 50 rows"),
        "baskets": ("/classify", {"target": "basket"}, "predicts basket for 50 rows"),
        "alike": ("/neighbors", {}, "were found for 50 rows"),
    }
    for name, (path, options, _) in fits.items():
        service.ok(path, EXAMPLE.read_bytes(), name=name, **options)
    page.refresh()
    choose(page, new := written("new.csv", CUSTOMERS[:50]))
    # They are found once, since a run must leave an unchanged list as it is.
    buttons = [page[f"li[aria-label={name}] .apply"] for name in fits]
    for button, (name, (*_, words)) in zip(buttons, fits.items(), strict=True):
        button.click()
        assert words in page.reports(f"Model: {name}")
    page["#download-csv"].click()
    wanted = service.call("/models/alike/predict", new.read_bytes(), format="csv").content
    assert downloaded(tmp_path / "new-predictions.csv").equals(pl.read_csv(wanted))
    assert len(models(service)) == len(fits)


def test_named_models_stay_in_view_and_a_name_moves_only_when_confirmed(page, service):
    first = service.ok("/cluster", [0, 1], k=1, name="live")["model_id"]
    for _ in range(25):
        service.ok("/cluster", [0, 1], k=1)
    choose(page, EXAMPLE)
    run(page)
    page.reports("4 clusters")
    assert [each.get_attribute("aria-label") for each in page.shown("li")] == ["live"]
    page["#name-model"].click()
    page.dialog("two words")
    assert not re.search(r"[`^\[]", page.reads("#error", "A name has up to 64"))
    for accept in (False, True):
        assert service.get("/models/live").json()["model_id"] == first
        page["#name-model"].click()
        page.dialog("live")
        assert "Another model is called live" in page.dialog(accept=accept)
    page.reads("#named", "Formerly live")
    assert service.get("/models/live").json()["k"] == 4
    page["#unnamed-section summary"].click()
    page["#unnamed .name"].click()
    page.dialog("later")
    page["li[aria-label=later] .delete"].click()
    page.dialog()
    wait_for(lambda: service.get("/models/later").status_code == 404)


def test_new_rows_after_a_cross_validation_get_their_predictions(page, written):
    choose(page, EXAMPLE)
    run(page, "cross-validate", "plan")
    page.reports("better than guessing at predicting plan")
    page.send_file(written("new.csv", CUSTOMERS.drop("plan")[:7]))
    page.reports("predicts plan for 7 rows")
    assert page["#about"].text.startswith("customers.csv: 400 rows")
    assert page["#target"].get_attribute("value") == "plan"
    page["#apply-model"].click()
    page.send_file(written("more.csv", CUSTOMERS[:9]), "new-rows")
    page.reports("predicts plan for 9 rows")
    choose(page, written("other.csv", CUSTOMERS[:90]))
    page.pick("#task", "classify")
    assert page["#target"].get_attribute("value") == ""


def test_a_partly_labelled_file_is_a_file_to_work_on_and_not_new_rows(page, written):
    choose(page, EXAMPLE)
    run(page, "cross-validate", "plan")
    page.reports("predicting plan")
    partly = CUSTOMERS.with_columns(CUSTOMERS["plan"].clone().scatter(range(100), None))
    choose(page, written("partly.csv", partly))
    assert not page.shown("#result")


def test_a_result_and_its_name_outlast_rows_that_its_model_refuses(page, written):
    choose(page, EXAMPLE)
    run(page)
    page.reports("4 clusters")
    page["#name-model"].click()
    page.dialog("kept")
    page.reads("#name-model", "Saved as kept")
    page["#apply-model"].click()
    page.send_file(written("other.csv", "x,y\n1,2\n3,4\n"), "new-rows")
    page["#error"]
    page.refresh()
    page.reports("4 clusters")
    page.reads("#name-model", "Saved as kept")


def test_a_column_of_dates_can_be_used(page):
    choose(page, EXAMPLE)
    page["#columns-summary"].click()
    page.pick("select[aria-label='Use joined as']", "date")
    run(page)
    assert "joined\ta number\tdates, counted in days" in page.reports("clusters")


def test_printing_the_page_gives_the_whole_report_and_no_controls(page):
    choose(page, EXAMPLE)
    page[COUNT].send_keys("12", Keys.ENTER)
    last_line = page.reports("12 clusters").strip().splitlines()[-1]
    sheets = PdfReader(io.BytesIO(base64.b64decode(page.print_page()))).pages
    letters = "".join("".join(sheet.extract_text() for sheet in sheets).split())
    assert len(sheets) > 1
    assert "".join(last_line.split())[-20:] in letters
    assert "Download" not in letters


def test_a_corrected_file_is_read_anew(page, written):
    page.send_file(written("a.csv", "x,y\n" + "1,2\n" * 30 + "1,2,3\n" + "3,4\n" * 30))
    assert "`" not in page.reads("#error", "Line 32 has 3 fields")
    page["select[name=delimiter]"]
    choose(page, written("a.csv", "x,y\n1,2\n3,4\n5,7\n"))
    assert not page.shown("#error")


def test_a_column_with_a_stray_word_is_left_out_as_shown_or_read_with_a_gap(page, written):
    stray = CUSTOMERS.with_columns(CUSTOMERS["basket"].clone().scatter(5, "oops"))
    choose(page, written("stray.csv", stray))
    assert "`" not in page.reads("body", "'oops'")
    run(page)
    page.reports("basket\tleft out")
    page.pick("select[aria-label='Use basket as']", "numeric")
    run(page)
    assert "`" not in page.reads("#error", "'oops' ")
    page["#gaps"].send_keys("oops", Keys.ENTER)
    page.reports("basket\ta number")


@pytest.mark.parametrize("route", ["/datasets", "/cluster"])
def test_a_second_file_counts_whatever_the_first_is_doing(page, service, written, hold, route):
    begun, released = hold(route)
    page.send_file(EXAMPLE)
    if route == "/cluster":
        run(page)
    assert begun.wait(60)
    page.send_file(written("second.csv", CUSTOMERS[:120]))
    wait_for(lambda: "second.csv" in page["#about"].text)
    released.set()
    page.reads("#about", "second.csv: 120 rows")
    assert not page.shown("#result, #running, #error")
    run(page)
    assert "Data: second.csv" in page.reports("120 rows")


def test_settings_end_with_their_file_and_their_task(page, written):
    choose(page, EXAMPLE)
    page["#reading-section summary"].click()
    page["#header-line"].send_keys("3", Keys.TAB)
    page.reads("#about", "398 rows")
    page[COUNT].send_keys("7")
    choose(page, written("next.csv", CUSTOMERS))
    assert "400 rows" in page["#about"].text
    assert page[COUNT].get_attribute("value") == ""
    page[COUNT].send_keys("7")
    page.pick("#task", "neighbors")
    page.pick("#task", "cluster")
    run(page)
    page.reports("form 4 clusters")
    assert not page.shown("#stale")
    page[COUNT].send_keys("5")
    page["#stale"]
    page[COUNT].send_keys(Keys.BACKSPACE)
    assert not page.shown("#stale")


def test_a_wrong_key_is_not_accepted_and_long_work_can_be_cancelled(browser):
    with serve(api_keys="team:s3cret") as api:
        browser.get(str(api.base_url))
        for wrong in ("guess", "鍵"):
            browser["#key"].send_keys(wrong, Keys.ENTER)
            assert browser["#error"].text.startswith("Not accepted")
            assert not browser.shown("#models")
            browser["#key"].clear()
        browser["#key"].send_keys("s3cret", Keys.ENTER)
        browser.reads("#models", "None yet")
        choose(browser, EXAMPLE)
        browser["details:has(#more) summary"].click()
        browser["#more"].send_keys("k=30&effort=best&n_init=10000", Keys.ENTER)
        wait_for(lambda: float(browser["#progress"].get_attribute("value")) > 0)
        browser["#cancel"].click()
        browser.reads("#notice", "Cancelled.")
        key = {"authorization": "Bearer s3cret"}
        wait_for(lambda: api.get("/jobs?status=cancelled", headers=key).json()["jobs"])


def test_a_run_is_picked_up_after_a_reload_and_after_losing_the_network(page, service, hold):
    begun, released = hold("/cluster")
    choose(page, EXAMPLE)
    page[COUNT].send_keys("5", Keys.ENTER)
    assert begun.wait(60)
    page.refresh()
    page.reads("#stage", "Working on customers.csv")
    page.execute_cdp_cmd("Network.enable", {})
    page.execute_cdp_cmd("Network.setBlockedURLs", {"urls": ["*"]})
    page.reads("#stage", "The connection is lost")
    released.set()
    page.execute_cdp_cmd("Network.setBlockedURLs", {"urls": []})
    page.reports("divided into 5 clusters")
    assert page[COUNT].get_attribute("value") == "5"
    assert len(models(service)) == len(service.get("/jobs").json()["jobs"]) == 1


def test_what_cannot_be_done_is_said(page):
    choose(page, EXAMPLE)
    run(page, "classify", "plan")
    page.reports("There was nothing to predict")
    page["#columns-summary"].click()
    for column, use, message in (
        ("plan", "ignored", "plan is the column to predict"),
        ("age", "id", "Only one column can name the rows"),
        ("channel", "numeric", "'channel'"),
    ):
        field = f"select[aria-label='Use {column} as']"
        found = page[field].get_attribute("value")
        page.pick(field, use)
        run(page)
        assert "`" not in page.reads("#error", message)
        page.pick(field, found)


def test_on_a_phone_all_is_in_reach_and_the_result_comes_into_view(page, service, written):
    page.be_a_phone()
    rare = pl.Series("fraud", ["yes" if row % 50 == 0 else "no" for row in range(400)])
    long = CUSTOMERS.rename({"age": "a_very_long_name" * 9}).with_columns(rare)
    choose(page, written("a_long_name_for_a_file" * 4 + ".csv", long))
    run(page, "cross-validate", "fraud")
    assert "class_weight" not in page.reports("finds none of the 8 rows")
    assert "Give rare classes equal weight" in page["#hint"].text
    top = "return document.getElementById('result').getBoundingClientRect().top"
    wait_for(lambda: abs(page.execute_script(top)) < 2)
    page["#unnamed-section"]
    page.execute_script("document.querySelectorAll('details').forEach((each) => each.open = true)")
    assert page.overflow() == []
    assert not re.search(r"`|\bk\b", page["main"].text)


def test_a_file_can_be_uploaded_from_the_docs(api, browser):
    browser.get(f"{api.base_url}/docs")
    browser["#operations-cluster-cluster .opblock-summary-control"].click()
    browser[".try-out__btn"].click()
    browser.pick(".body-param-content-type select", "multipart/form-data")
    browser["tr[data-property-name=data] input[type=file]"].send_keys(str(EXAMPLE))
    browser["button.execute"].click()
    answer = browser[".live-responses-table tbody tr"]
    assert answer.text.startswith("200"), answer.text[:300]
