"""Each kind of page in Chromium and Firefox, light and dark. They are made from made-up runs."""

import base64
import re
import shutil
import subprocess

import pytest

from recstress.report.charts.plots import axis, line, stacked
from recstress.report.document import Chart, Document, Section, Text
from recstress.report.renderers.html import html
from support.browser import firefox, opened
from support.pages import KINDS
from support.readable import CUT_OFF, check_at_width

pytestmark = pytest.mark.slow

# Of a screenshot: the share of its pixels that are dark.
_DARK_SHARE = """async png => {
    const image = await createImageBitmap(new Blob([Uint8Array.from(atob(png), each => each.charCodeAt(0))]));
    const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
    canvas.drawImage(image, 0, 0);
    const greens = canvas.getImageData(0, 0, image.width, image.height).data.filter((_, place) => place % 4 == 1);
    return greens.filter(green => green < 80).length / greens.length;
}"""
# The least contrast between a text and what lies behind it, as WCAG defines it.
_LEAST_CONTRAST = """() => {
    const linear = value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4;
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .reduce((sum, value, place) => sum + [0.2126, 0.7152, 0.0722][place] * linear(value / 255), 0.05);
    const behind = each => getComputedStyle(each).backgroundColor.startsWith("rgba")
        ? behind(each.parentElement) : getComputedStyle(each).backgroundColor;
    return Math.min(...[...document.querySelectorAll("h1, h2, li, p, b, th, td, small, pre, nav a, .verdict")]
        .map(each => light(getComputedStyle(each).color) / light(behind(each)))
        .map(ratio => Math.max(ratio, 1 / ratio)));
}"""
# The hovers of each chart, at a few of the places of each of its series.
_HOVERS = """() => [...document.querySelectorAll(".chart")].flatMap(chart => {
    const places = chart.data.filter(trace => trace.hoverinfo != "skip" && trace.orientation != "h")
        .flatMap(trace => trace.x.slice(1, 4));
    return [...new Set(places)].map(place => {
        Plotly.Fx.hover(chart, {xval: chart._fullLayout.xaxis.d2c(place)}, "xy");
        const hover = [...chart.querySelectorAll(".hoverlayer text")].map(text => text.textContent).join(" ");
        Plotly.Fx.unhover(chart);
        return hover;
    });
})"""
_MARKS = """() => [...document.querySelectorAll(".chart")]
    .map(chart => chart.querySelectorAll(".point, .js-line").length)"""
_MARK_THE_ENDS = """() => document.querySelectorAll(".chart .svg-container").forEach((chart, number) => {
    for (const end of ["top", "bottom"]) {
        chart.insertAdjacentHTML("beforeend", `<i style="position: absolute; ${end}: 0">${end}-of-${number}.</i>`);
    }
})"""


@pytest.fixture(scope="module", params=KINDS)
def report(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    (folder / "report.html").write_text(html(KINDS[request.param](folder)))
    return folder / "report.html"


@pytest.fixture(scope="module")
def gecko(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("firefox")) as browser:
        browser.set_pref("layout.css.prefers-color-scheme.content-override", 0)  # dark
        yield browser


def dark_share(page, selector):
    return page.evaluate(_DARK_SHARE, base64.b64encode(page.locator(selector).first.screenshot()).decode())


def charts_cut_on_paper(page, path, paper):
    if not shutil.which("pdftotext"):
        pytest.skip("Poppler is not installed")
    page.evaluate(_MARK_THE_ENDS)
    page.pdf(path=path, format=paper, margin=dict.fromkeys(("top", "bottom", "left", "right"), "2cm"))
    sheets = subprocess.check_output(["pdftotext", "-raw", path, "-"], text=True).split("\f")
    return [
        number
        for number in range(page.locator(".chart").count())
        if not any(f"top-of-{number}." in sheet and f"bottom-of-{number}." in sheet for sheet in sheets)
    ]


def test_on_a_laptop(report):
    with opened(report) as page:
        hovers = page.evaluate(_HOVERS)
        assert any(re.search(r"\d", hover) for hover in hovers)
        assert [hover for hover in hovers if re.search(r"[1-9]\d*\.\d{4}|\.0*[1-9]\d{4}|NaN|%\{", hover)] == []
        check_at_width(page, report)
        assert charts_cut_on_paper(page, report.with_suffix(".pdf"), "A4") == []
        for medium, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
            page.emulate_media(media=medium, color_scheme=scheme)
            expected = int((medium, scheme) == ("screen", "dark"))
            assert [dark_share(page, each) for each in ("header", ".chart")] == pytest.approx([expected] * 2, abs=0.25)
            assert medium == "print" or page.evaluate(_LEAST_CONTRAST) >= 4.5


def test_on_a_phone(report):
    with opened(report, 390, touch=True) as page:
        page.emulate_media(color_scheme="dark")
        check_at_width(page, report)


def test_in_firefox(report, gecko):
    def evaluate(function, *arguments):
        return gecko.execute_script(f"return ({function})(...arguments)", arguments, sandbox=None)

    gecko.navigate(report.as_uri())
    marks = evaluate(_MARKS)
    assert len(marks) == report.read_text().count('<div class="chart') and all(marks)
    assert evaluate(CUT_OFF) == []
    assert evaluate(_LEAST_CONTRAST) >= 4.5
    for selector in ("header", ".chart"):
        assert evaluate(_DARK_SHARE, gecko.screenshot(gecko.find_element("css selector", selector))) > 0.75


def test_a_chart_taller_than_the_paper_is_printed_whole_and_then_grows_back(tmp_path):
    panels = [(axis("requests"), [line("t", [0.1 * 136, 20], [1 / 3, 2])]) for _ in range(8)]
    blocks = [Text("Some words. " * 200), Chart("Tall", stacked(panels, axis("seconds", "s")))]
    (tmp_path / "report.html").write_text(html(Document("t", "t", [Section("Charts", blocks)])))
    with opened(tmp_path / "report.html") as page:
        before = page.locator(".chart .main-svg").first.bounding_box()
        assert charts_cut_on_paper(page, tmp_path / "report.pdf", "Letter") == []
        assert page.locator(".chart .main-svg").first.bounding_box() == before
        page.evaluate("Plotly.Fx.hover(document.querySelector('.chart'), {xval: 13.6}, 'xy')")
        assert page.locator(".hoverlayer .legendtitletext").text_content() == "13.6 s"
