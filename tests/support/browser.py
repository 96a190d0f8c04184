"""A page in Chromium."""

import contextlib
import shutil

import pytest
from playwright.sync_api import sync_playwright


@contextlib.contextmanager
def opened(report, width=1366, touch=False):
    """The page, once drawn. It must ask for nothing but itself, and log no error."""
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": width, "height": 768}, has_touch=touch, is_mobile=touch)
        asked, complaints = [], []
        page.on("request", lambda request: asked.append(request.url))
        page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("dialog", complaints.append)
        page.goto(report.as_uri())
        page.wait_for_selector(".chart .main-svg")
        yield page
        assert (asked, complaints) == ([report.as_uri()], [])
