"""A page in Chromium or Firefox."""

import contextlib
import shutil
import socket

import pytest
from playwright.sync_api import sync_playwright

from recstress.children import free_port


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


@contextlib.contextmanager
def firefox(folder):
    """Debian's, which Playwright cannot drive. It looks up no name, and its proxy is a port where nothing listens."""
    from marionette_driver.marionette import Marionette

    if not (program := shutil.which("firefox-esr")):
        pytest.skip("Firefox is not installed")
    with socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))
        host, port = nowhere.getsockname()
        proxy = {"type": 1, "http": host, "http_port": port, "ssl": host, "ssl_port": port}
        proxy |= {"failover_direct": False, "allow_bypass": False}
        prefs = {"network.dns.disabled": True} | {f"network.proxy.{key}": value for key, value in proxy.items()}
        log = str(folder / "firefox.log")
        browser = Marionette(bin=program, port=free_port(), headless=True, prefs=prefs, workspace=folder, gecko_log=log)
        try:
            browser.start_session()
            browser.set_window_rect(width=1366, height=768)
            yield browser
        finally:
            browser.cleanup()
