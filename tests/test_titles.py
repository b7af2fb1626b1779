"""Titles from phrases, the levels in every table, and the names of a pipeline's columns."""

import copy
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

import dcosim
from dcosim import Coclustering
from dcosim._results import samples
from dcosim._text.phrases import shared_phrases
from dcosim._text.tokens import Tokenizer
from dcosim.errors import InputError

#: Each subject's phrase, its number of texts, and words that come before and after it.
SUBJECTS = {
    "top up limit": (120, "raise daily monthly maximum"),
    "lost my card": (100, "wallet train yesterday freeze"),
    "exchange rate": (80, "euros abroad unfair dollars"),
    "Apple Pay": (60, "watch phone setup wireless"),
    "source of funds": (40, "proof origin documents payslip"),
    "direct debit": (20, "gym mandate unknown utility"),
}


def notes(subjects, seed=0):
    random, lines = np.random.default_rng(seed), []
    for phrase, (count, others) in subjects.items():
        for before, after in random.choice(others.split(), (count, 2)):
            lines.append((f"{before}: the {phrase}, {after}?", phrase, random.integers(1, 6)))
    frame = pd.DataFrame(lines, columns=["text", "subject", "stars"])
    return frame.assign(day=pd.Timestamp(2024, 1, 1) + pd.to_timedelta(frame.index % 90, "D"))


FRAME = notes(SUBJECTS)


@pytest.fixture(scope="module")
def corpus():
    return dcosim.ingest(FRAME, text="text", time="day", keep=["stars"])


@pytest.fixture(scope="module")
def fitted(corpus):
    return Coclustering(6, random_state=0).fit(corpus)


@pytest.fixture
def model(fitted):
    return copy.deepcopy(fitted)


def titles(model, level=0):
    return model.cluster_table(level)["title"].tolist()


@given(
    st.lists(
        st.lists(st.sampled_from(["ab", "Ab", "cd", "ef", "the", ",", "12"]), max_size=9),
        min_size=1,
    )
)
def test_shared_phrases_equal_a_plain_count(texts):
    labels, terms, expected = np.arange(len(texts)) % 2, ["ab", "cd"], Counter()
    for words, label in zip(texts, labels, strict=True):
        runs = [words[at : at + n] for n in range(1, 5) for at in range(len(words) - n + 1)]
        expected.update(
            {
                (label, " ".join(run).lower())
                for run in runs
                if {run[0].lower(), run[-1].lower()} <= {*terms} and not {",", "12"} & {*run}
            }
        )
    tokenizer = Tokenizer.checked(None, True, "english", (1, 1), False)
    written, uses = shared_phrases([*map(" ".join, texts)], labels, tokenizer, np.array(terms))
    found = Counter((labels[r], written[p].lower()) for r, p in zip(*uses.nonzero(), strict=True))
    assert found == {pair: count for pair, count in expected.items() if count > 1}


def test_every_level_has_phrases_of_its_own_texts_and_none_twice(model, tmp_path):
    assert titles(model) == list(SUBJECTS)
    assert len(model.levels_) > 2
    model.save(tmp_path / "model")
    for level in range(len(model.levels_)):
        table, rows = model.cluster_table(level), model.row_table(level)
        assert table["title"].is_unique
        assert titles(dcosim.load(tmp_path / "model"), level) == titles(model, level)
        for group, title in zip(table["cluster"], table["title"], strict=True):
            assert title in set(FRAME["subject"][rows["cluster"] == group])


@pytest.mark.parametrize(
    ("phrases", "others", "gap"),
    [
        (["信用卡丢失", "汇率太高"], ["昨天 商店 帮忙 马上", "欧元 出国 美金 换钱"], "，"),
        (["บัตรหาย", "โอนเงิน"], ["วันนี้ ร้าน ช่วย ด่วน", "ยูโร ช้า มาก แพง"], " "),
        (["بطاقة الائتمان", "سعر الصرف"], ["فقدت أمس سرقت محفظة", "يورو دولار مرتفع سفر"], "، "),
        (["क्रेडिट कार्ड", "विनिमय दर"], ["खोया चोरी बटुआ बंद", "यूरो डॉलर विदेश महंगा"], "। "),
    ],
)
def test_any_script(phrases, others, gap):
    pairs = zip(phrases, map(str.split, others), strict=True)
    texts = [gap.join([a, phrase, b]) for phrase, own in pairs for a in own for b in own]
    assert sorted(titles(Coclustering(2, random_state=0).fit(texts))) == sorted(phrases)


def test_clusters_with_one_phrase_do_not_share_it_in_any_form():
    texts = ["exchange rate, euros"] * 30 + ["Exchange rates, dollars"] * 20 + ["lost card"] * 10
    found = titles(Coclustering(3, random_state=0).fit(dcosim.ingest(texts, stem=True, max_df=1.0)))
    assert sum("exchange rate" in title.lower() for title in found) == 1
    assert len(set(found)) == 3


def test_a_mail_is_titled_by_its_body_and_not_by_its_header_or_thread():
    header = "From: desk@example.org\nOrganization: " + "Big Bank " * 30 + "\nSubject: {}\n\n{}"
    mails = [
        header.format("Re: " + line.subject.split()[0] + " odd thread", line.text)
        for line in FRAME[120:300].itertuples()
    ]
    assert titles(Coclustering(2, random_state=0).fit(mails)) == ["lost my card", "exchange rate"]


def test_only_a_bounded_sample_is_read_whatever_the_layout(corpus, monkeypatch):
    seen, find = [], samples.shared_phrases
    monkeypatch.setattr(samples, "_MOST_ROWS", 20)
    monkeypatch.setattr(samples, "shared_phrases", lambda *a: seen.append(a[0]) or find(*a))
    assert titles(Coclustering(6, random_state=0).fit(corpus)) == list(SUBJECTS)
    assert len(seen[0]) <= 6 * 22


def test_clusters_born_later_get_phrases_and_others_keep_theirs(model, corpus):
    model.merge([1, 2]).split(1, corpus)
    assert titles(model) == list(SUBJECTS)
    batch = {
        "crypto coins": (30, "bitcoin ledger mining token"),
        "Apple Pay": SUBJECTS["Apple Pay"],
    }
    model.partial_fit(notes(batch, 1))
    assert sorted(titles(model)) == sorted([*SUBJECTS, "crypto coins"])


def test_a_small_part_does_not_name_a_merged_cluster(model, caplog):
    model.rename({5: "Small", 2: "Large enough"}).merge([0, 5]).merge([1, 2])
    assert titles(model)[:2] == ["Large enough", "top up limit"]
    assert "'Small' is now a part of 'top up limit'" in caplog.text


def test_retitle_gives_the_namer_terms_and_texts_of_each_group(model, corpus):
    asked = []
    model.retitle(lambda *both: asked.append(both) or f" Group {len(asked)}\n", corpus, level=1)
    table, groups = model.cluster_table(1), model.row_table(1)["cluster"]
    assert table["title"].tolist() == [f"Group {n + 1}" for n in range(model.levels_[1])]
    assert titles(model) == list(SUBJECTS)
    for (terms, examples), line in zip(asked, table.itertuples(), strict=True):
        assert ", ".join(terms) == line.terms
        assert 1 < len(set(examples)) == len(examples) <= 8
        assert set(examples) <= set(FRAME["text"][groups == line.cluster])
    with pytest.raises(InputError, match="must be text"):
        model.retitle(lambda terms, _: None if "debit" in terms else "Fine", corpus)
    assert titles(model) == list(SUBJECTS)


def test_tables_by_level_equal_a_recount(model, corpus, tmp_path):
    rows = model.set_aside([5]).rename({0: "First"}).row_table()
    broader = [f"level_{n}{end}" for n in range(1, len(model.levels_)) for end in ("", "_title")]
    assert list(rows) == ["name", "cluster", "confidence", "title", *broader, "day", "stars"]
    assert set(rows.query("cluster < 0")["level_1"]) == {-1}
    groups = rows.query("cluster >= 0").groupby("level_1")
    for table in model.trends("week", 1), model.breakdown("stars", 1), model.averages("stars", 1):
        assert table.groupby("cluster")["rows"].sum().to_dict() == groups.size().to_dict()
    assert set(model.movers("month", level=1)["title"]) == set(groups["level_1_title"].first())
    model.to_excel(tmp_path / "out.xlsx", corpus)
    sheets = pd.read_excel(tmp_path / "out.xlsx", None)
    assert sheets["Rows"]["level_1"].equals(rows["level_1"].astype(int))
    assert sheets["Levels"].groupby("level").size().tolist() == model.levels_[1:]
    for line in sheets["Clusters"].itertuples():
        own = rows["cluster"] == line.cluster
        assert line.example in set(FRAME["text"][own])
        assert set(rows["level_1_title"][own]) == {line.level_1_title}


def test_a_pipeline_gets_its_names(tmp_path):
    steps = CountVectorizer(stop_words="english"), Coclustering(6, random_state=0)
    pipeline = make_pipeline(*steps).fit(FRAME["text"])
    model = pipeline[-1].rename({0: "Given"}).name_columns(pipeline[:-1])
    model.partial_fit(pipeline[0].transform(FRAME["text"][::9])).save(tmp_path / "model")
    for found in titles(model), titles(dcosim.load(tmp_path / "model")):
        assert (found[0], found[2][:14]) == ("Given", "exchange, rate")
    assert pipeline.predict(["exchange rate"]).tolist() == [2]
    with pytest.raises(InputError, match="names already"):
        model.name_columns(pipeline[0])


@pytest.mark.parametrize("fields", [["text", "stars"], ["text", "subject"]])
def test_a_frame_says_how_to_name_its_text(fields):
    with pytest.raises(InputError, match=r'dcosim.ingest\(frame, text="FIELD"\)'):
        Coclustering(2).fit(FRAME[fields].rename(columns={"text": "body"}))
