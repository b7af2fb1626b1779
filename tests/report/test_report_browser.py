"""The report in a real browser."""

import os
import shutil
from dataclasses import replace

import pandas as pd
import pytest
from conftest import unavailable
from reports import report_of

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._display.notebook import estimator_html

#: Each would change the title, add an element or ask for a file beside the page, if it ran.
MARKUP = [
    "<script>document.title=1</script>",
    "<img/src=x/onerror=document.title=1>",
    '"><i/id=ran>',
    "</style></title><i/id=ran>",
    "<link/rel=stylesheet/href=x.css>",
    "{{7*7}}&amp;<!--",
]


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("DCOSIM_CHROMIUM") or shutil.which("chromium")
    if not path:
        unavailable("chromium is not on the PATH, and DCOSIM_CHROMIUM does not name it")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Opens HTML from a file. Gives the page, and its requests and complaints."""

    def show(html, width=1200, **options):
        file, events = tmp_path / "report.html", []
        file.write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("request", lambda request: events.append(request.url))
        page.on("console", lambda message: events.append(message.text))
        page.goto(file.as_uri())
        return page, [e for e in events if e != file.as_uri() and not e.startswith("data:")]

    return show


@pytest.fixture(scope="module")
def marked_up():
    """A model and its corpus, whose terms, ids, labels and texts are all markup."""
    rows = [
        {
            "id": f"{MARKUP[i % 6]}{i}",
            "label": MARKUP[i % 6],
            "text": " ".join([*MARKUP[i % 2 :: 2], f"word{i % 2}", str(i)]),
        }
        for i in range(24)
    ]
    corpus = dcosim.ingest(pd.DataFrame(rows), token_pattern=r"\S+", min_df=2, max_df=1.0)
    return dcosim.SPLBM(2, n_init=1, random_state=0).fit(corpus), corpus


# Without the policy, it is escaping alone that is tested.
@pytest.mark.parametrize("bypass_csp", [False, True])
def test_markup_is_shown_and_never_run(show, marked_up, bypass_csp):
    settings = {markup: markup for markup in MARKUP}
    html = report_of(*marked_up, input='"><img src=x onerror=alert(1)>', settings=settings)
    page, events = show(html, bypass_csp=bypass_csp)
    assert events == []
    assert page.title() == '"><img src=x onerror=alert(1)> · dcosim'
    assert page.locator("script, #ran, body link, [onerror], img:not([alt])").count() == 0
    for place in (".terms", ".rows p", ".classes", ".settings dt", ".settings dd"):
        shown = " ".join(page.locator(place).all_inner_texts())
        assert [markup for markup in MARKUP if markup not in shown] == [], place
    ids = page.locator(".rows small bdi:first-child").all_inner_texts()
    assert len(ids) == 6
    assert set(ids) <= set(marked_up[1].row_names)


def test_the_policy_stops_markup_that_got_in(show, marked_up):
    page, events = show(report_of(*marked_up).replace("<main>", "<main>" + MARKUP[0]))
    assert page.title() == "input.csv · dcosim"
    assert "Content Security Policy" in events[0]


def test_notebook_reprs_run_no_markup(show, marked_up):
    model, corpus = marked_up
    page, events = show(f"<meta charset=utf-8>{corpus._repr_html_()}{estimator_html(model)}")
    assert events == []
    assert page.locator("script, #ran, link, img").count() == 0
    assert all('"><i/id=ran>' in text for text in page.locator("table").all_inner_texts())


@pytest.mark.parametrize("n_clusters", [1, 2, 100])
def test_a_narrow_window_holds_the_page(show, n_clusters):
    planted = dcosim.datasets.make_corpus(600, 400, 100, random_state=0)
    names = [f"{'long' * 100}{number}" for number in range(600)]
    table = pd.DataFrame(planted.to_scipy().toarray(), names, names[:400])
    corpus = dcosim.Corpus(replace(dataset_of(dcosim.ingest(table)), labels=planted.labels))
    start = planted.labels % n_clusters
    model = dcosim.SPLBM(n_clusters, init=start, algorithm="hard", max_iter=2).fit(corpus)
    page, events = show(report_of(model, corpus, input=names[0]), width=360)
    assert events == []
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.evaluate("[...document.images].map(i => i.naturalWidth > 0)") == [True, True]
    assert page.locator(".card").count() == n_clusters
    page.locator(".index a").last.click()
    assert page.locator(".card:target .badge").inner_text() == str(n_clusters - 1)
