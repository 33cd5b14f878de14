"""The page at /, in a real browser."""

import os
import shutil
import subprocess

import polars as pl
import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

from tests.support import ROOT, lacking, serve, wait_for

MARKUP = "<img src=x onerror=document.title='ran'>"
QUIET = (
    "headless",
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
)


class Browser(webdriver.Chrome):
    def __getitem__(self, selector):
        return wait_for(
            lambda: [
                found
                for found in self.find_elements("css selector", selector)
                if found.is_displayed()
            ],
            60,
        )[0]

    def press(self, *keys):
        ActionChains(self).send_keys(*keys).perform()

    def tab_to(self, name):
        for _ in range(40):
            if self.switch_to.active_element.get_attribute("id") == name:
                return
            self.press(Keys.TAB)
        pytest.fail(f"the keyboard cannot reach #{name}")

    def report_text(self):
        self["#report"]
        return wait_for(
            lambda: self.execute_script(
                "return document.getElementById('report').contentDocument.body?.innerText"
            )
        )


@pytest.fixture
def browser(tmp_path):
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not binary or not driver:
        lacking("Chromium with chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in (*QUIET, *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(tmp_path)})
    with Browser(options, webdriver.ChromeService(driver)) as started:
        yield started


def test_from_the_example_to_the_csv_by_keyboard(browser, api, tmp_path):
    browser.get(str(api.base_url))
    browser.tab_to("example")
    browser.press(Keys.ENTER)
    browser["#task"]
    browser.tab_to("k")
    browser.press("4", Keys.ENTER)
    assert "4 clusters in 400 rows" in browser.report_text()
    browser.tab_to("download-csv")
    browser.press(Keys.ENTER)
    saved = tmp_path / "customers-cluster.csv"
    wait_for(lambda: saved.exists() and saved.stat().st_size)
    expected = api.ok("/cluster", (ROOT / "examples/customers.csv").read_bytes(), k=4)
    assert pl.read_csv(saved)["kindred_cluster"].to_list() == expected["labels"]


def test_an_upload_with_markup_changed_columns_and_its_curl_command(browser, api, tmp_path):
    upload = tmp_path / "it's; mine.csv"
    upload.write_text(
        f"{MARKUP},note,y\n" + "".join(f"{i % 7},{MARKUP}{i % 3},{i * i}\n" for i in range(30))
    )
    browser.get(str(api.base_url))
    browser["#file"].send_keys(str(upload))
    assert browser["#columns"].text.count(MARKUP) > 2
    Select(browser["#columns tr:last-child select"]).select_by_value("ignored")
    browser["#name"].send_keys(MARKUP, Keys.ENTER)
    assert "`name` cannot be" in browser["#error"].text
    assert "<img" in browser["#error"].text
    browser["#name"].clear()
    browser["#name"].send_keys("from-page", Keys.ENTER)
    assert MARKUP in browser.report_text()
    assert browser.title == "Kindred"
    subprocess.run(browser["#curl"].text, shell=True, cwd=tmp_path, check=True, capture_output=True)
    assert "named in <code>ignore</code>" in (tmp_path / "report.html").read_text()
    browser["button[aria-label='Delete from-page']"].click()
    browser.switch_to.alert.accept()
    wait_for(lambda: len(api.get("/models?name=from-page").json()["models"]) == 1)


def test_a_key_is_asked_for_and_long_work_can_be_cancelled(browser):
    with serve(api_keys="team:s3cret") as api:
        browser.get(str(api.base_url))
        browser["#key"].send_keys("s3cret", Keys.ENTER)
        wait_for(lambda: not browser.find_element("id", "key").is_displayed())
        browser["#example"].click()
        browser["#more"].send_keys("k=30&effort=best&n_init=10000", Keys.ENTER)
        wait_for(lambda: float(browser["#progress"].get_attribute("value")) > 0)
        browser["#cancel"].click()
        wait_for(lambda: browser["#stage"].text == "Cancelled.")


def test_a_file_can_be_uploaded_from_the_docs(api, browser):
    first = browser.__getitem__
    browser.get(f"{api.base_url}/docs")
    first("#operations-cluster-cluster .opblock-summary-control").click()
    first(".try-out__btn").click()
    Select(first(".body-param-content-type select")).select_by_value("multipart/form-data")
    first("tr[data-property-name=data] input[type=file]").send_keys(
        str(ROOT / "examples/customers.csv")
    )
    first("button.execute").click()
    answer = first(".live-responses-table tbody tr")
    assert answer.text.startswith("200"), answer.text[:300]
