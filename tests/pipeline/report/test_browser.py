"""The report in headless Chromium."""

import shutil

import pytest

from perturb.pipeline import build_dataset, open_dataset, report_dataset
from tests.pipeline.report.support import HTML, STEERING, unruly
from tests.pipeline.support import write_jsonl

playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)


@pytest.fixture(scope="module")
def report(built):
    report_dataset(built, built.parent / "report.html", samples=3)
    return built.parent / "report.html"


@pytest.fixture
def visit(browser):
    """Opens a file. Afterwards the console must be empty, and nothing else requested."""
    pages, complaints, requests = [], [], []

    def open_page(file, width=1280, **options):
        pages.append(page := browser.new_page(viewport={"width": width, "height": 800}, **options))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        page.on("request", requests.append)
        page.goto(file.as_uri())
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not complaints and len(requests) == len(pages)


def shown(page, part):
    return page.locator(f".row:visible {part}").all_inner_texts()


def carry(page, transform):
    """For each row shown, whether `transform` is among its labels: a row can have several."""
    rows = [row.locator(".tag").all_inner_texts() for row in page.locator(".row:visible").all()]
    return [[tag.split()[0] for tag in tags].count(transform) == 1 for tags in rows]


def test_the_filters(visit, report):
    page = visit(report)
    assert len(shown(page, ".id")) == 12
    page.click("#more")
    assert len(shown(page, ".id")) == 36
    page.select_option("#transform", "fatal_error")
    assert len(fatal := carry(page, "fatal_error")) >= 3 and all(fatal)
    assert page.inner_text("#count").startswith(f"{len(fatal)} of") and page.is_hidden("#more")
    page.select_option("#outcome", "recovered")
    assert not shown(page, ".id") and page.is_visible("#nothing")
    page.select_option("#transform", "")
    assert set(shown(page, ".outcome")) == {"recovered"}
    wanted = shown(page, ".id")[-1]
    page.fill("#search", wanted.upper())
    assert shown(page, ".id") == [wanted]
    page.click("#mix >> text=rename_parameters")
    assert len(renamed := carry(page, "rename_parameters")) >= 3 and all(renamed)
    assert shown(page, "ins:visible") and shown(page, "del:visible")


@pytest.mark.parametrize(("width", "is_side_by_side"), [(1280, True), (360, False)])
def test_the_layout(visit, report, width, is_side_by_side):
    page = visit(report, width)
    page.select_option("#transform", "rename_tools")
    assert page.evaluate("document.documentElement.scrollWidth") == width
    before, after = (
        page.locator(f".row[open] .changed .{side}").first.bounding_box()
        for side in ("before", "after")
    )
    assert (before["y"] == after["y"]) is is_side_by_side


def test_the_bars_are_to_scale(visit, report, built):
    page, manifest = visit(report), open_dataset(built).manifest
    bar, track = (page.locator(f".charts .{p}").first.bounding_box() for p in ("fill", "track"))
    expected = manifest.outcomes["unchanged"] / manifest.counts.written
    assert bar["width"] / track["width"] == pytest.approx(expected, abs=0.01)


def test_the_rows_can_be_read_without_scripts(visit, report):
    page = visit(report, java_script_enabled=False)
    assert len(shown(page, ".id")) > 36 and page.is_hidden("#filters")


def test_corpus_text_stays_text(visit, tmp_path):
    name = "<img src=x onerror=window.broken=1>\x1b[2J"
    source = write_jsonl(tmp_path / f"{name}.jsonl", [*map(unruly, range(4)), {HTML: 1}])
    build_dataset(source, tmp_path / name, only="transient_failure", alpha=0.5)
    report_dataset(tmp_path / name, tmp_path / "report.html")
    page = visit(tmp_path / "report.html")
    text = page.inner_text("body")
    assert f"? {HTML}" in text and f"get_order{HTML}" in text
    assert r"\x1b[2J" in text and r"\u202e" in text and "{{ 7*7 }}" in text
    assert not any(code in page.content() for code in STEERING)
    assert page.evaluate("[window.broken, document.images.length, document.scripts.length]") == [
        *(None, 0, 1)
    ]


def test_the_policy_stops_a_script_that_is_not_ours(browser, report, tmp_path):
    tampered = tmp_path / "tampered.html"
    tampered.write_text(report.read_text().replace("<main>", "<main><script>ran = 1</script>"))
    page = browser.new_page()
    page.goto(tampered.as_uri())
    assert page.evaluate("typeof ran") == "undefined" and page.is_visible("#filters")
