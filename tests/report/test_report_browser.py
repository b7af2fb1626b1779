"""The report in Chromium and Firefox."""

import os
import re
import shutil
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from conftest import unavailable
from reports import report_of, started_from, words_of

import dcosim
from dcosim._corpus.corpus import dataset_of
from dcosim._estimators.notebook import estimator_html
from dcosim._report import searchable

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

    def search(self, query):
        """Paste a query, which is quicker than typing it, and return the cards that are left."""
        self.until(lambda: not self.each("[aria-busy]"))
        paste = "search.value = arguments[0]; search.dispatchEvent(new Event('input'))"
        self.driver.execute_script(f"search.focus(); {paste}", query)
        return self.cards()

    def rows(self):
        return self.each("#matches .match bdi")

    def until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 60, 0.02).until(lambda _: condition())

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
    assert page.search(MARKUP[1]) == [1]
    assert all(MARKUP[1] in text for text in page.each(".match"))
    assert len(page.rows()) == 11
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
    page.find("#map .wide [data-cluster='4']").click()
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
        page.search("stale")
        page.press("ESCAPE", query)
        assert page.cards()[0] == 3 if expected is None else page.cards() == expected
        assert len(page.each("#map svg > a:not(.dimmed)")) == len(page.cards())
    assert page.find(".nothing").is_displayed()
    page.find("#tree a[href='#cluster-2']").click()
    assert page.is_in_sight("#cluster-2 h3")
    page.press("/", "only60")
    assert page.each("#cluster-0 li:has(p)", "e.checkVisibility()") == [True] * 12
    page.find("#cluster-0 .spark").click()
    assert page.each("#cluster-0 .readout")[0].startswith("2024 Q2: 0 of ")
    assert page.requests == []


def test_500_topics_in_a_million_rows_on_a_phone_and_by_keyboard(show, large):
    assert len(large.encode()) < 10_000_000
    page = show(large, width=360)
    assert page.each("h1, .facts dd")[:2] == ["500 clusters in input.csv", "1,000,000"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert "holds only the 4,000 on its cards. rows.csv" in words_of(large)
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


SUBJECTS = {
    "lost_card": "I lost my card {}",
    "stolen_card": "My card was stolen {}",
    "refund": "A refund is missing {}",
    "find_pin": "I can't find the pin {}",
    "shopping": "Online shopping was declined {}",
    "junk": "Win a prize {}",
}


@pytest.fixture(scope="module")
def desk():
    """1,800 tickets in 6 weeks, and one more. Refunds surge in the last; thefts score low."""
    random, rows = np.random.default_rng(0), np.arange(1_801)
    topics, days = rows % 6, rows * 42 // 1_800
    topics[-61:-1] = 2
    ends = random.choice(["today", "again", "abroad", "at home", "twice"], len(rows))
    texts = [[*SUBJECTS.values()][t].format(end) for t, end in zip(topics, ends, strict=True)]
    texts[574] += " so " * 100 + "xylophone"
    table = pd.DataFrame({"id": rows, "text": texts, "label": np.array([*SUBJECTS])[topics]})
    # One class is in every cluster, and one is named by another cluster's word.
    table.loc[(rows % 5 == 0) & (topics != 0), "label"] = "lost_card"
    table.loc[(rows % 7 == 0) & (topics == 4), "label"] = "pin_trouble"
    table["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    table["stars"] = random.integers(3, 6, len(rows)) - 2 * (topics == 1)
    corpus = dcosim.ingest(table, time="day", keep=["stars"])
    return dcosim.Coclustering(6, random_state=0).fit(corpus), corpus, topics


@pytest.fixture(scope="module")
def tickets(desk):
    """The page with the junk set aside, and each subject's cluster."""
    model, corpus, topics = desk
    assert dcosim.metrics.accuracy(topics, model.labels_) == 1
    numbers = dict(zip(SUBJECTS, model.labels_[:6].tolist(), strict=True))
    return report_of(model.set_aside([numbers["junk"]]), corpus), numbers


def test_any_row_is_found_by_its_id_or_its_words(show, tickets):
    page, numbers = show(tickets[0]), tickets[1]
    for query in ("574", "xylophones"):
        assert (page.search(query), page.rows()) == ([numbers["shopping"]], ["574"])
    assert "any of the 1,801 documents by its id or its words" in page.find("#matches").text
    assert page.search("11") == []
    assert page.find("#matches li").text.endswith("In no cluster")
    for query, subject in {
        "lost cards": "lost_card",
        "refunds": "refund",
        "“stolen”": "stolen_card",
        '"declining"': "shopping",
        "can’t find": "find_pin",
        "cant": "find_pin",
        "pin_trouble": "shopping",
        "Pin trouble": "shopping",
    }.items():
        assert page.search(query)[0] == numbers[subject], query
    page.search("pin")
    assert page.find("#matches h2").text.startswith("290 documents found")


def test_a_page_too_small_for_the_texts_says_what_it_holds(show, desk, tickets, monkeypatch):
    monkeypatch.setattr(searchable, "MOST_BYTES", 6_000)
    page = show(report_of(*desk[:2]))
    assert (page.search("574"), page.rows()) == ([tickets[1]["shopping"]], ["574"])
    assert (page.search("stolen"), page.rows()) == ([tickets[1]["stolen_card"]], [])
    for part in ("words of the examples only", "dcosim search"):
        assert part in page.find("#matches").text
    monkeypatch.setattr(searchable, "MOST_BYTES", 0)
    page = show(report_of(*desk[:2]))
    example = page.each(".rows small bdi")[-2]
    assert (page.search(example)[0], page.rows()) == (desk[0].labels_[int(example)], [example])
    assert "rows.csv" in page.find("#matches").text


def test_an_id_is_found_by_a_whole_part_only(show):
    ids = ["1574", "7a574b", "5740", "T574", "2024/574.txt", "574"]
    corpus = dcosim.ingest(pd.DataFrame({"id": ids, "text": ["cat dog"] * 3 + ["bond fund"] * 3}))
    page = show(report_of(started_from([0, 0, 0, 1, 1, 1], corpus), corpus))
    assert (page.search("#574"), page.rows()) == ([1], ["574", "T574", "2024/574.txt"])


def test_back_undoes_a_search_step_by_step(show, tickets):
    page, refund = show(tickets[0]), tickets[1]["refund"]
    page.search("ref")
    page.press("und", "ENTER")
    page.evaluate("history.back()")
    page.until(lambda: page.evaluate("location.hash") == "")
    assert page.cards() == [refund]
    page.evaluate("history.back()")
    page.until(lambda: len(page.cards()) == 5)
    assert page.evaluate("search.value") == ""
    page.evaluate("history.forward()")
    page.until(lambda: page.cards() == [refund])


def test_the_page_stresses_the_rise_and_the_low_score_and_counts_rows_set_aside(show, tickets):
    page, numbers = show(tickets[0]), tickets[1]
    assert page.is_in_sight("#risen .badge")
    stressed = page.each("a:has(.sure):is(.movers *, #risen *)", "e.hash")
    assert stressed == [f"#cluster-{numbers['refund']}"] * 2
    assert "last whole week, from 2024-02-05" in page.find("#trends").text
    assert not any("100%" in peak for peak in page.each(".card .readout"))
    assert page.find(".means a:has(.sure) .badge").text == str(numbers["stolen_card"])
    for order, place in {"mean0": 0, "'-mean0'": -1}.items():
        page.find(f"option[value={order}]").click()
        assert page.cards()[place] == numbers["stolen_card"]
    for table in ("#labels", "#groups"):
        assert sum(page.each(f"{table} td.total", "+e.textContent")) == 1_801
        assert sum(page.each(f"{table} td.unassigned", "+e.textContent")) == 290


@pytest.fixture(scope="module")
def crowded():
    """60 topics with long titles. Each shares words with one other."""
    texts = [f"first{n % 60} second{n % 60} pair{n % 30} kin{n % 30}" for n in range(240)]
    corpus = dcosim.ingest(texts)
    model = dcosim.Coclustering(60, random_state=0).fit(corpus)
    return report_of(model, corpus), model.labels_


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_opens_on_the_broad_groups_and_goes_down(show, crowded, width):
    page = show(crowded[0], width)
    assert page.is_in_sight(".outline > :first-child > details > summary")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert sorted(page.each("#levels .badge", "+e.textContent")) == list(range(60))
    page.each("#levels details", "e.open = false")
    page.find("#levels summary").click()
    assert page.each("#levels [open]", "e.id") == page.each("#levels details", "e.id")[:1]
    number = page.search("first7")[0]
    assert page.each("#levels", "e.hidden") == [True]
    page.find(f"#cluster-{number} .path a:last-of-type").click()
    assert page.each(f"#levels :target [href='#cluster-{number}']", "e.checkVisibility()") == [True]


def test_the_closest_pairs_come_with_the_way_to_merge(show, crowded):
    page, labels = show(crowded[0]), crowded[1]
    kin = {f"--merge {min(pair)},{max(pair)}" for pair in labels[:60].reshape(2, 30).T}
    assert len(kin & set(page.each(".pairs code"))) == 10
    assert "dcosim edit FOLDER --merge" in page.find("#pairs .note").text
    assert all(re.fullmatch(r"(\d+%|not) alike", each) for each in page.each(".nearest .size"))


@pytest.mark.parametrize(("width", "view"), [(1200, "wide"), (360, "narrow")])
def test_a_name_on_the_map_leads_to_its_own_cluster(show, crowded, width, view):
    page = show(crowded[0], width)
    page.each("#map", "e.scrollIntoView()")
    under = "document.elementFromPoint(b.x + b.width * share, b.y + b.height / 2).closest('a')"
    leads_home = f"{under}?.getAttribute('href') == '#cluster-' + e.dataset.cluster"
    along = f"(b => [.05, .3, .5, .7, .95].every(share => {leads_home}))(e.getBoundingClientRect())"
    assert set(page.each(f"#map .{view} text", along)) == {True}
    page.find("#map input").click()
    assert page.is_in_sight(f"#map .enlarged [data-cluster='{page.cards()[0]}']")


def test_posts_show_their_prose_and_terms_read_as_their_script_does(show):
    signature = "\n\n=DOS===DOS===DOS===\nAnn | dos, boot and disk | ann@dos.example"
    posts = [f"My disk {n} will not boot.\nIt has dos on it.{signature}" for n in range(8)]
    chinese = ["我的信用卡昨天在商店里丢了请帮我挂失"] * 8
    corpus = dcosim.ingest([*posts, *chinese, *["فقدت بطاقة الائتمان"] * 8])
    page = show(report_of(started_from(np.arange(24) // 8, corpus), corpus))
    assert page.each("#cluster-0 .rows p") == ["My disk 0 will not boot. It has dos on it."]
    phrases = page.each("#cluster-1 .terms li")
    assert all(phrase in chinese[0] for phrase in phrases)
    assert Counter("".join(phrases)) <= Counter(chinese[0])
    assert any("信用卡" in phrase for phrase in phrases)
    for cluster, sign in (0, 1), (2, -1):
        lefts = page.each(f"#cluster-{cluster} .terms li", "e.offsetLeft")
        assert sign * (lefts[1] - lefts[0]) > 0


def test_the_mix_of_batches_and_the_markers(show, tmp_path):
    # Kind 2 is of one donor. So are the three cells of kind 3, as they may be by chance.
    kinds = np.repeat(range(4), [80, 80, 40, 3])
    donors = np.where((kinds >= 2) | (np.arange(203) % 4 == 0), MARKUP[1], "b")
    genes = [f"gene{n}" for n in range(11)] + [MARKUP[0]]
    table = pd.DataFrame(5 * (np.arange(12) % 4 == kinds[:, None]), columns=genes)
    table.loc[:19, "gene0"] = 0
    corpus = dcosim.ingest(table.assign(donor=donors), batch="donor")
    dcosim.report(started_from(kinds, corpus), corpus, path := tmp_path / "report.html")
    page = show(re.sub("<meta http-equiv.*>", "", path.read_text()), width=360)
    assert page.each(".mixes .badge") == ["2", "0", "1", "3"]
    assert page.each(".lone", "e.closest('.card')?.id ?? 'list'") == ["list", "cluster-2"]
    assert page.each("#cluster-2 .lone")[0].startswith("all from <img/src")
    share = "e.getBBox().width / e.parentNode.getBoundingClientRect().width"
    assert page.each("#cluster-0 .mix rect", share) == pytest.approx([0.25, 0.75], abs=0.01)
    assert page.each("#cluster-0 .markers tbody tr")[-1].split() == ["gene0", "75%0%"]
    assert MARKUP[0] in page.each("#cluster-3 .markers bdi")
    assert page.each("[onerror], script", "e.tagName") == ["SCRIPT"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
