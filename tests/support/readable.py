"""What every kind of page must be in Chromium: on a laptop, on a phone and on paper."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from support.browser import opened

# Whatever sticks out of the page, hides part of itself, or runs into the next cell.
CUT_OFF = """() => [...document.querySelectorAll("header, section, .table, td, pre, .chart .main-svg")]
    .filter(each => each.getBoundingClientRect().right > innerWidth + 1
        || (each.tagName != "svg" && each.scrollWidth > each.clientWidth + 1)
        || (each.tagName != "svg" && each.scrollHeight > each.clientHeight + 2))
    .map(each => each.textContent.slice(0, 80))"""


def check_page(report, command):
    for width in (1366, 390):
        with opened(report, width, touch=width == 390) as page:
            header = page.locator("header").inner_text()
            assert re.search(r"\d{4}-\d\d-\d\d \d\d:\d\d UTC", header) and f"\nrecstress {command} " in header
            check_at_width(page, report)


def check_at_width(page, report):
    """With RECSTRESS_SCREENSHOTS naming a folder, it leaves a picture there."""
    width = page.viewport_size["width"]
    assert (page.evaluate("document.documentElement.scrollWidth"), page.evaluate(CUT_OFF)) == (width, [])
    if folder := os.environ.get("RECSTRESS_SCREENSHOTS"):
        page.screenshot(path=Path(folder) / f"{report.parent.name}-{width}.png", full_page=True)
    assert page.locator(".verdict:not(:visible)").count() == 0
    page.evaluate("document.querySelectorAll('.table input').forEach(box => box.click())")
    assert (page.locator("td:not(:visible)").count(), page.evaluate(CUT_OFF)) == (0, [])
    page.evaluate("document.querySelectorAll('.table input').forEach(box => box.click())")
    _swipe(page) if width == 390 else _print(page, report.with_suffix(".pdf"))
    page.locator(".values summary").first.focus()
    page.keyboard.press("Enter")
    page.wait_for_selector(".values td.figure")
    assert re.search(r"\d", "".join(page.locator(".values td.figure").all_inner_texts()))
    assert page.evaluate(CUT_OFF) == []


def _swipe(page):
    page.evaluate("document.querySelector('.chart .nsewdrag').scrollIntoView({block: 'center'})")
    box, before = page.locator(".chart .nsewdrag").first.bounding_box(), page.evaluate("scrollY")
    touch = page.context.new_cdp_session(page)
    for step, kind in enumerate(["touchStart", *["touchMove"] * 10]):
        finger = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2 + 12 * step}
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [finger]})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    page.wait_for_function(f"() => scrollY < {before} - 50", timeout=5000)


def _print(page, path):
    """The last cell of each table is on the paper, and so is the title of each chart's axis."""
    page.pdf(path=path, format="A4", margin=dict.fromkeys(("left", "right"), "1cm"))
    if shutil.which("pdftotext"):
        printed = "".join(
            subprocess.run(["pdftotext", "-raw", path, "-"], capture_output=True, text=True).stdout.split()
        )
        cells = page.locator("tr:last-child td.figure:last-child, .g-xtitle, pre").all_text_contents()
        assert [cell for cell in cells if "".join(cell.split())[-12:] not in printed] == []
