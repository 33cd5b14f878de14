import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.expected_conditions import alert_is_present
from selenium.webdriver.support.select import Select

from tests.support import lacking, wait_for

QUIET = (
    "headless",
    "disable-gpu",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
)
SHOWN = (
    "return [...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"
)
REPORT = """const report = document.getElementById('report');
return report.checkVisibility() ? report.contentDocument.body?.innerText ?? '' : ''"""


class Browser(webdriver.Chrome):
    def shown(self, selector):
        return self.execute_script(SHOWN, selector)

    def __getitem__(self, selector):
        return wait_for(lambda: self.shown(selector), 60)[0]

    def reads(self, selector, words):
        """Wait until some element says this, and give all that it says."""
        texts = f"{SHOWN}.map((each) => each.innerText)"
        return wait_for(
            lambda: [t for t in self.execute_script(texts, selector) if words in t], 60
        )[0]

    def reports(self, words):
        return wait_for(lambda: words in (text := self.execute_script(REPORT)) and text, 60)

    def pick(self, selector, value):
        Select(self[selector]).select_by_value(value)

    def send_file(self, path, field="file"):
        self.find_element("id", field).send_keys(str(path))

    def dialog(self, typed=None, accept=True):
        alert = wait_for(lambda: alert_is_present()(self))
        question = alert.text
        if typed is not None:
            alert.send_keys(typed)
        alert.accept() if accept else alert.dismiss()
        return question

    def press(self, *keys):
        ActionChains(self).send_keys(*keys).perform()

    def tab_to(self, selector):
        for _ in range(40):
            if self.switch_to.active_element == self[selector]:
                return
            self.press(Keys.TAB)
        pytest.fail(f"the keyboard cannot reach {selector}")

    def be_a_phone(self):
        size = {"width": 340, "height": 640, "deviceScaleFactor": 1, "mobile": False}
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def overflow(self):
        """List what reaches past the window's edge, or past its own cell."""
        return self.execute_script("""
            const edge = document.documentElement.clientWidth;
            return [...document.querySelectorAll('body :not(svg *, thead *)')]
              .filter((each) => each.checkVisibility())
              .filter((each) => each.getBoundingClientRect().right > edge + 1
                || (each.tagName === 'TD' && each.scrollWidth > each.clientWidth + 1))
              .map((each) => each.outerHTML.slice(0, 100))""")


@pytest.fixture(scope="package")
def chromium():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not binary or not driver:
        lacking("Chromium with chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for flag in (*QUIET, *["no-sandbox"] * (os.geteuid() == 0)):
        options.add_argument(f"--{flag}")
    with Browser(options, webdriver.ChromeService(driver)) as started:
        yield started


@pytest.fixture
def browser(chromium, tmp_path):
    """A new tab, which remembers nothing, and downloads to `tmp_path`."""
    first = chromium.current_window_handle
    chromium.switch_to.new_window("tab")
    downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
    chromium.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
    yield chromium
    chromium.close()
    chromium.switch_to.window(first)
