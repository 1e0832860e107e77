"""report.html in a real browser."""

import os
import shutil

import pytest

from tests.analysis.awkward import GROUPS, HPARAMS, NOISE, SIGNAL

_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def opened(awkward_report):
    """The page, the addresses that it asked for, and what the browser complained of."""
    path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not path:
        (pytest.fail if os.environ.get("GENSWEEP_REQUIRE_BROWSER") else pytest.skip)("there is no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_QUIET)
        page = browser.new_page(offline=True)
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((awkward_report / "report.html").as_uri())
        yield page, requests, complaints
        browser.close()


def test_the_page_needs_nothing_else_and_its_links_lead_somewhere(opened, awkward_report):
    page, requests, complaints = opened
    assert requests == [page.url]
    assert complaints == []
    assert page.locator("h2").first.inner_text() == "Findings"
    links = page.eval_on_selector_all("a", "links => links.map(link => link.getAttribute('href'))")
    targets = page.eval_on_selector_all("[id]", "found => found.map(element => '#' + element.id)")
    assert "figures/intervals-up.pdf" in links
    assert [link for link in links if link not in targets and not (awkward_report / link).is_file()] == []


def test_names_stay_text(opened):
    page = opened[0]
    assert page.locator("img").count() == 0
    names = page.locator("#group-up table").first.locator("td:first-child").all_inner_texts()
    assert names[:2] == [f"{SIGNAL} [test]", NOISE]  # the first restates the gap
    assert SIGNAL in page.locator(".findings").inner_text()


def test_a_heat_maps_number_has_its_interval_under_the_pointer(opened):
    cells = opened[0].locator("#heat-map-tau_gap g:has(> title)")
    signal, noise = (cells.filter(has_text=f"{name} in {GROUPS[0]}") for name in (f"{SIGNAL} [test]", NOISE))
    assert [cell.locator("text").text_content() for cell in (signal, noise)] == ["−1.00", "0.00†"]
    signal.hover()
    assert "12 runs: -1.000, interval" in opened[0].locator("g:hover > title").text_content()


def test_the_figures_share_no_id_and_bring_no_style_sheet(opened):
    ids = opened[0].eval_on_selector_all("[id]", "found => found.map(element => element.id)")
    assert len(set(ids)) == len(ids)
    script = "uses => uses.map(use => use.ownerSVGElement.querySelector(use.href.baseVal) !== null)"
    assert set(opened[0].eval_on_selector_all("use", script)) == {True}
    assert opened[0].locator("svg style").count() == 0


def test_the_switch_colours_by_another_hyper_parameter(opened):
    figure = opened[0].locator("#scatter-up")
    legends = [figure.locator("svg").get_by_text(name, exact=True) for name in HPARAMS]
    assert [legend.is_visible() for legend in legends] == [True, False]
    figure.get_by_role("radio").nth(1).check()
    assert [legend.is_visible() for legend in legends] == [False, True]


def test_no_label_leaves_its_figure_and_the_page_fits_a_phone(opened):
    page = opened[0]
    cut = """texts => texts.filter(text => {
        const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
        return inner.width && (inner.left < outer.left || inner.right > outer.right || inner.bottom > outer.bottom);
    }).map(text => text.textContent)"""
    assert page.eval_on_selector_all("svg text", cut) == []
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_page_says_when(opened):
    section = opened[0].locator("#when-up")
    assert section.locator("tbody td").all_inner_texts()[:4] == [SIGNAL, "3", "33%", "−1.000"]
    assert [figure.locator("svg:visible").count() for figure in section.locator("figure").all()] == [1] * 3


def test_a_groups_full_table_is_folded_and_opens_without_a_script(opened):
    group = opened[0].locator("#group-up")
    compact, full = group.locator("table").all()[:2]
    assert compact.is_visible() and not full.is_visible()
    group.get_by_text("all statistics").click()
    assert full.locator("tfoot td:first-child").all_inner_texts() == [f"{name} (rival)" for name in HPARAMS]
