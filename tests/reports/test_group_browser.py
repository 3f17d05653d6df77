"""The group report in a real browser, with the network off."""

import base64
import re
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import expect

from rest2task_app.reports.group import group_report
from tests.reports import samples
from tests.reports.browsing import needs_chromium
from tests.reports.group_samples import cohort, fusion, study, traits, with_thousands

pytestmark = needs_chromium
HEIGHT, NARROW = 900, 820
SMALLEST_TEXT = 11  # pixels


def written(folder, content, *analyses):
    (path := folder / "group.html").write_text(group_report(content, "How.", analyses), "utf-8")
    return path


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """A study with every section, on cortex and voxels together, which has the most panels."""
    grid = samples.grayordinates()
    content = study({"language/story": 0.5, "motor/hand": 0.0, "wm/twoBack": 0.3}, grid=grid)
    content = replace(content, exclusions=[("sub-99", "no task map was found. Add one.")])
    content = replace(content, designs=[samples.design()])
    of_traits = traits({("ability", "measured", "story"): 0.8}, grid=grid)
    of_fusion = fusion({(1, "story"): -1.2}, grid=grid)
    return written(tmp_path_factory.mktemp("report"), content, of_traits, of_fusion)


@contextmanager
def opened(browser, path, width=1280, fragment="", **options):
    """The page, which must request nothing and raise no error."""
    trouble, size = [], {"width": width, "height": HEIGHT}
    with browser.new_context(offline=True, viewport=size, **options) as context:
        page = context.new_page()
        for event in ("console", "pageerror", "requestfailed"):
            page.on(event, lambda message: trouble.append(str(message)))
        page.goto(path.as_uri() + fragment, timeout=120_000)
        yield page
    assert trouble == []


def screens(page):
    return page.evaluate("document.documentElement.scrollHeight") / HEIGHT


def count_open(page):
    return page.locator("details[open]").count()


def check_legible(page):
    """With everything unfolded, no text is tiny, no colour bar collapses, and nothing overflows."""
    page.get_by_role("button", name="Open all").click()
    sizes = page.evaluate("""() => [...document.querySelectorAll("main *:not(style, sub)")]
        .filter((e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim()))
        .map((e) => parseFloat(getComputedStyle(e).fontSize))""")
    assert min(sizes) >= SMALLEST_TEXT
    assert (
        page.evaluate("""() => [...document.querySelectorAll("html, section, .unfolded, .axis")]
        .filter((e) => e.scrollWidth > e.clientWidth + 1).map((e) => e.innerText.slice(0, 60))""")
        == []
    )
    charts = page.locator("img.chart")
    assert charts.count()
    for source, width in charts.evaluate_all("(all) => all.map((e) => [e.src, e.width])"):
        svg = base64.b64decode(source.partition(",")[2]).decode()
        scale = width / float(re.search(r'viewBox="0 0 ([\d.]+)', svg)[1])
        fonts = re.findall(r"font(?:-size)?: ([\d.]+)px", svg)
        assert scale * min(map(float, fonts)) >= SMALLEST_TEXT
    bars = page.locator(".bar img").evaluate_all("(all) => all.map((e) => [e.width, e.height])")
    assert all(width >= 100 and height >= 8 for width, height in bars)


def test_the_findings_are_on_the_first_screen(browser, report):
    with opened(browser, report) as page:
        expect(page.locator("#conclusion")).to_be_in_viewport(ratio=1)
        for sentence in (
            "The weakest contrast is motor/hand",
            "Nothing individual was predicted in motor/hand",
            "Motion is unlikely to explain the accuracy",
            "1 participant was left out. sub-99: no task map was found.",
            "'ability' was predicted better than chance from the measured maps",
            "'age' was not predicted",
            "The 'patient' group has less of component 1 (language) than the 'control' group",
        ):
            expect(page.locator("#findings").get_by_text(sentence)).to_be_in_viewport(ratio=1)
        expect(page.locator("#contents")).to_be_in_viewport(ratio=1)


def test_one_figure_ranks_the_contrasts_and_leads_to_each(browser, report):
    with opened(browser, report) as page:
        rows = page.locator("#contrast-figure figure tbody tr")
        assert rows.locator("th").all_inner_texts() == [
            "language/story",
            "wm/twoBack",
            "motor/hand",
        ]
        assert rows.locator(".outcome").all_inner_texts()[1:] == [
            "beats the group mean",
            "nothing individual",
        ]

        def middle(element):
            box = element.bounding_box()
            return box["x"] + box["width"] / 2

        ticks = page.locator("#contrast-figure .ticks").first.locator("text").all()
        places, values = [*map(middle, ticks)], [float(tick.text_content()) for tick in ticks]
        dots = [middle(row.locator("circle.model").first) for row in rows.all()]
        assert np.polyval(np.polyfit(places, values, 1), dots) == pytest.approx(
            [0.5, 0.3, 0], abs=0.01
        )

        rows.get_by_role("link", name="wm/twoBack").click()
        expect(page.get_by_alt_text("Dice curves of wm/twoBack")).to_be_in_viewport()
        expect(page.get_by_alt_text("Dice curves of motor/hand")).to_be_hidden()


@pytest.mark.slow
def test_details_start_folded_and_the_contents_open_each(browser, report):
    with opened(browser, report) as page:
        assert screens(page) < 2 and page.locator("img:visible").count() == 0
        links = page.locator("#contents a")
        sections = page.locator("section:not(#findings)")
        ids = sections.evaluate_all("(all) => all.map((e) => '#' + e.id)")
        assert [link.get_attribute("href") for link in links.all()] == ids
        for link, section in zip(links.all()[1:], sections.all()[1:], strict=True):
            link.click()
            expect(section.locator("> details")).to_have_attribute("open", "")
            expect(section.locator("h2")).to_be_in_viewport()
            expect(section.locator("h2")).to_have_text(link.inner_text())
        section.locator("summary").click()
        link.click()  # the address stays as it is
        expect(page.get_by_text("How.")).to_be_visible()
        for link in page.locator("#findings a").all():
            assert link.get_attribute("href") in ids


def test_an_address_opens_the_fold_that_it_names(browser, report):
    with opened(browser, report, fragment="#trait-2") as page:
        expect(page.get_by_label("Prediction of age")).to_be_in_viewport()
        expect(page.get_by_label("Prediction of ability")).to_be_hidden()
        page.evaluate("location.hash = 'exclusions'")
        expect(page.get_by_role("cell", name="Add one.")).to_be_in_viewport()


def test_printing_opens_every_fold_and_then_puts_them_back(browser, report):
    with opened(browser, report) as page:
        before = count_open(page)
        page.evaluate("""addEventListener("beforeprint", () => {
            window.closedInPrint = document.querySelectorAll("details:not([open])").length; })""")
        pages = len(re.findall(rb"/Type /Page\b", page.pdf(format="A4")))
        assert page.evaluate("closedInPrint") == 0 and pages > 6
        assert count_open(page) == before


@pytest.mark.slow
def test_without_scripts_folds_still_open_and_print(browser, report):
    with opened(browser, report, java_script_enabled=False) as page:
        expect(page.get_by_text("Open all")).to_be_hidden()
        page.locator("#exclusions summary").click()
        expect(page.get_by_role("cell", name="Add one.")).to_be_visible()
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) > 6


def test_labels_and_colour_bars_are_legible_in_a_narrow_window(browser, report):
    with opened(browser, report, NARROW) as page:
        check_legible(page)
        assert page.locator(".bar img").count() > 10


def test_a_cohort_with_only_rest_gets_findings_and_folds_too(browser, tmp_path):
    with opened(browser, written(tmp_path, None, cohort(3000)), NARROW) as page:
        for sentence in (
            "good for 2,700 and poor for 300",
            "left in 2,250 and right in 750",
            "says nothing about how accurate the maps are",
            "1 participant was left out",
        ):
            expect(page.locator("#findings").get_by_text(sentence)).to_be_in_viewport(ratio=1)
        expect(page.get_by_alt_text("Histograms")).to_be_visible()
        expect(page.locator("#notable")).to_be_hidden()
        assert screens(page) < 2
        page.get_by_role("link", name="Side of language").click()
        expect(page.get_by_role("cell", name="2250")).to_be_in_viewport()
        check_legible(page)


@pytest.mark.slow
@pytest.mark.parametrize(("count", "most_screens"), [(24, 3), (80, 5)])
def test_many_contrasts_and_thousands_of_participants_stay_short(
    browser, tmp_path, count, most_screens
):
    parts = [(f"task{at // 8}", f"oneThingVsAnother{at}") for at in range(count)]
    levels = dict(zip(map("/".join, parts), np.linspace(0, 0.5, count), strict=True))
    names = [f"trait{at}" for at in range(9)]
    found = {(name, "measured", parts[3][1]): 0.5 for name in names[:7]}
    of_fusion = fusion({(1, name): -0.8 for _, name in parts[:9]}, parts=parts, people=3000)
    analyses = traits(found, names=names, parts=parts), of_fusion
    path = written(tmp_path, with_thousands(study(levels, people=24)), *analyses)
    with opened(browser, path, NARROW) as page:
        findings = page.locator("#findings")
        assert findings.bounding_box()["height"] < HEIGHT and screens(page) < most_screens
        for part in ("3,000 participants were left out", f"in 9 of the {count}", "4 more findings"):
            expect(findings.get_by_text(part)).to_be_visible()
        assert page.locator("#contrast-figure tbody tr").count() == count
        check_legible(page)
        expect(page.locator("#exclusions")).to_contain_text("first 200 of 3,000 rows")
    assert path.stat().st_size < 6e6
