"""The report in Chromium and Firefox."""

import os
import re
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from conftest import unavailable
from reports import report_of, started_from

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._estimators.notebook import estimator_html

#: Each would change the title, add an element or ask for a file beside the page, if it ran.
MARKUP = [
    "<script>document.title=1</script>",
    "<img/src=x/onerror=document.title=1>",
    '"><i/id=ran>',
    "</style></title></svg><i/id=ran>",
    "<link/rel=stylesheet/href=x.css>",
    "{{7*7}}&amp;<!--",
]
HEBREW, ARABIC = "כרטיס", "بطاقة"


def program(variable, *names):
    found = os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None)
    return found or unavailable(f"{names[0]} is not on the PATH, and {variable} does not name it")


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    from selenium import webdriver

    if request.param == "chromium":
        start, options = webdriver.Chrome, webdriver.ChromeOptions()
        options.binary_location = program("DCOSIM_CHROMIUM", "chromium")
        options.add_argument("--no-sandbox")  # it has none when run as root
        service = webdriver.ChromeService(program("DCOSIM_CHROMEDRIVER", "chromedriver"))
    else:
        start, options = webdriver.Firefox, webdriver.FirefoxOptions()
        options.binary_location = program("DCOSIM_FIREFOX", "firefox-esr", "firefox")
        service = webdriver.FirefoxService(program("DCOSIM_GECKODRIVER", "geckodriver"))
    options.add_argument("--headless")
    with start(options, service) as driver:
        driver.set_window_size(1300, 1000)
        yield driver


class Page:
    """HTML in a frame of a given width, for a window cannot be made as narrow as a phone."""

    def __init__(self, driver):
        self.driver, self.requests = driver, []

    def evaluate(self, expression):
        return self.driver.execute_script(f"return {expression}")

    def each(self, selector, expression="e.textContent"):
        return self.evaluate(f"[...document.querySelectorAll({selector!r})].map(e => {expression})")

    def cards(self):
        return self.each(".card:not([hidden])", "+e.dataset.cluster")

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def press(self, *keys):
        """Type text, or press keys that are named in capitals."""
        from selenium.webdriver import ActionChains, Keys

        ActionChains(self.driver).send_keys(*(getattr(Keys, k, k) for k in keys)).perform()

    def is_in_sight(self, selector):
        """Whether its middle can be seen, and so is not under the toolbar either."""
        centre = "b.left + b.width / 2, b.top + b.height / 2"
        seen = f"(b => e.contains(document.elementFromPoint({centre})))(e.getBoundingClientRect())"
        return self.each(selector, seen) == [True]


@pytest.fixture
def show(browser):
    page, served = Page(browser), {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path not in served:
                page.requests.append(self.path)
            content, policy = served.get(self.path, ("", None))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            if policy:
                self.send_header("Content-Security-Policy", policy)
            self.end_headers()
            self.wfile.write(content.encode())

        def log_message(self, *_):
            pass

    def show(html, width=1200, scripts=True):
        frame = f"<link rel=icon href=data:,><iframe src=report width={width} height=700></iframe>"
        served.update({"/": (frame, None), "/report": (html, not scripts and "script-src 'none'")})
        browser.get(f"http://127.0.0.1:{server.server_port}/")
        browser.switch_to.frame(0)
        return page

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield show
        server.shutdown()


@pytest.fixture(scope="module")
def marked_up():
    """A model and its corpus, with markup and right-to-left text in every field."""
    rows = [
        {
            "id": f"{HEBREW}{MARKUP[i % 6]}{i}",
            "label": f"{ARABIC}{MARKUP[i % 6]}"[:40],
            "text": " ".join(
                [HEBREW + "אבגדהו"[i % 6], MARKUP[i % 6], f"only{i}", "café"][: 3 + (i == 71)]
            ),
            "day": pd.Timestamp(2024, 1 + (i // 6 if i % 6 else 0), 1),
            MARKUP[2]: ARABIC + MARKUP[i % 6],
        }
        for i in range(72)
        if i >= 6 * (i % 6)
    ]
    options = {"token_pattern": r"\S+", "min_df": 1, "time": "day", "keep": [MARKUP[2]]}
    corpus = dcosim.ingest(pd.DataFrame(rows), **options)
    model = started_from([int(re.search(r"\d+$", row["id"])[0][-2:]) % 6 for row in rows], corpus)
    return model.rename({n: f"{ARABIC} {markup}" for n, markup in enumerate(MARKUP)}), corpus


@pytest.fixture(scope="module")
def small(marked_up):
    settings = {markup: markup for markup in MARKUP}
    return report_of(*marked_up, input='"><img src=x onerror=alert(1)>', settings=settings)


@pytest.fixture(scope="module")
def large():
    """The page for 500 topics in a million rows: 5,000 long texts, 200 times over."""
    topics = np.arange(5_000) % 500
    random = np.random.default_rng(0)
    words = random.integers(12, size=(5_000, 4))
    table = pd.DataFrame(
        {
            "id": [f"{'long' * 30}{row}" for row in range(5_000)],
            "label": [f"{HEBREW * 9} {row % 3_000}" for row in range(5_000)],
            "text": [
                " ".join(f"{ARABIC}{topic}x{word} <&>" for word in own) * 5 + f" kin{topic % 25}"
                for topic, own in zip(topics, words, strict=True)
            ],
            "day": pd.Timestamp(2020, 1, 1)
            + pd.to_timedelta(random.integers(1800, size=5_000), "D"),
            "channel": random.integers(50, size=5_000),
        }
    )
    corpus = dcosim.ingest(table, time="day", keep=["channel"], min_df=1)
    model, rows = started_from(topics, corpus), np.arange(1_000_000) % 5_000
    data = dataset_of(corpus).take(rows)
    grown = {"names": data.row_names, "fields": data.fields, "labels": model.row_labels_[rows]}
    model._change(_clusters=model._clusters.changed("repeat", **grown))
    return report_of(model, dcosim.Corpus(data))


# Without the policy, it is escaping alone that is tested.
def test_markup_is_shown_and_never_run(show, small):
    page = show(re.sub("<meta http-equiv.*>", "", small))
    page.find("#search").send_keys(MARKUP[1])
    assert page.cards() == [1]
    assert page.evaluate("document.title") == '"><img src=x onerror=alert(1)> · dcosim'
    assert page.each("#ran, body link, [onerror], img:not([alt]), script", "e.tagName") == [
        "SCRIPT"
    ]
    for place in (
        *(".index", "#map title", "#tree", ".movers", "h3 .title", ".terms", ".rows p"),
        *(".rows small", "#groups tbody", ".settings dt", ".settings dd"),
    ):
        shown = " ".join(page.each(place))
        assert [markup for markup in MARKUP if markup not in shown] == [], place
    assert MARKUP[2] in page.each("#groups thead")[0]
    assert ARABIC + MARKUP[2] in page.each("#labels tbody th")
    assert set(page.each(".title, .rows p, tbody bdi", "getComputedStyle(e).direction")) == {"rtl"}
    assert page.requests == []


def test_the_policy_stops_markup_that_got_in(show, small):
    page = show(small.replace("<main>", "<main>" + "".join(MARKUP[:5])))
    assert page.evaluate("document.title").endswith("dcosim")
    assert page.requests == []


def test_notebook_reprs_run_no_markup(show, marked_up):
    model, corpus = marked_up
    page = show(f"<meta charset=utf-8>{corpus._repr_html_()}{estimator_html(model)}")
    assert page.each("script, #ran, link, img") == page.requests == []
    rows, clusters = page.each("table")
    assert MARKUP[1] in rows
    assert MARKUP[2] in clusters


def test_without_scripts_all_can_be_read(show, small):
    page = show(small, scripts=False)
    assert not page.find("#search").is_displayed()
    assert page.cards() == [0, 1, 2, 3, 4, 5]
    page.find("#map a[data-cluster='4'] circle").click()
    assert page.is_in_sight("#cluster-4 h3")
    page.find("#cluster-4 summary").click()
    assert page.find("#cluster-4 details li").is_displayed()


def test_search_and_order(show, small):
    page = show(small)
    for order, expected in {"smallest": 5, "falling": 0, "rising": 5, "size": 0}.items():
        page.find(f"option[value={order}]").click()
        assert page.cards()[0] == expected
        assert page.each(".index li", "+e.dataset.cluster") == page.cards()
    for query, expected in {"CAFE only71": [5], HEBREW + "ג": [2], "3": None, "zebra": []}.items():
        page.find("#search").click()
        page.press("ESCAPE", query)
        assert page.cards()[0] == 3 if expected is None else page.cards() == expected
        assert len(page.each("#map a:not(.dimmed)")) == len(page.cards())
    assert page.find(".nothing").is_displayed()
    page.find("#tree a[href='#cluster-2']").click()
    assert page.is_in_sight("#cluster-2 h3")
    page.press("/", "only60")
    assert page.each("#cluster-0 li:has(p)", "e.checkVisibility()") == [True] * 12
    page.find("#cluster-0 .spark").click()
    assert page.each("#cluster-0 .readout")[0].startswith("2024-06: 0 of ")
    assert page.requests == []


def test_500_topics_in_a_million_rows_on_a_phone_and_by_keyboard(show, large):
    assert len(large.encode()) < 10_000_000
    page = show(large, width=360)
    assert page.each("h1, .facts dd")[:2] == ["500 clusters in input.csv", "1,000,000"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.each("img", "e.naturalWidth > 0") == [True, True]
    page.find("h1").click()
    page.press("TAB", "DOWN", "END", "ENTER")
    assert page.evaluate("document.activeElement.id") == "cluster-499"
    assert page.is_in_sight("#cluster-499 h3")
    page.press("LEFT")
    assert page.evaluate("document.activeElement.id") == "cluster-498"
    page.press("/", "417", "ENTER")
    assert page.evaluate("document.activeElement.id") == "cluster-417"
    assert page.is_in_sight("#cluster-417 h3")
    page.each("#labels .scroller", "(e.scrollTo(0, 1e6), e.scrollIntoView())")
    assert page.is_in_sight("#labels thead th:first-child")
    assert page.is_in_sight("#labels tbody tr:last-child th")
    assert page.requests == []
