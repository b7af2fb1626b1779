"""The examples on a card: which rows, which part of each, and what is marked."""

import numpy as np
import pytest
from reports import cards_of, started_from

import dcosim
from dcosim._report.excerpts import PASSAGE, TermFinder
from dcosim._report.phrases import readable_terms
from dcosim._report.prose import prose_of

MONEY = ["bond fund loan"] * 4


def first_card(texts, others=MONEY, **options):
    corpus = dcosim.ingest([*texts, *others], min_df=1, max_df=1.0, **options)
    model = started_from([0] * len(texts) + [1] * len(others), corpus)
    return next(card for card in cards_of(model, corpus) if card.number == 0)


def text_of(passage):
    return "".join(piece for piece, _ in passage)


def marks_of(passage):
    return [piece for piece, is_term in passage if is_term]


def test_the_first_examples_cover_each_part_of_a_cluster():
    lost = [f"card lost stolen wallet {day}" for day in ("monday", "friday", "sunday")] * 9
    texts = [*lost, *["card pin blocked"] * 8, *["card arrive post"] * 5]
    shown = [text_of(each.passage).split()[1] for each in first_card(texts).examples]
    assert shown[:3] == ["lost", "pin", "arrive"]
    assert (shown.count("pin"), shown.count("arrive")) == (1, 1)


def test_a_lone_word_is_not_the_most_typical():
    card = first_card(["cat", "cat dog pet bond", "cat dog pet", "cat dog pet"])
    assert card.examples[0].name == "row 2"
    assert marks_of(card.examples[0].passage) == ["cat", "dog", "pet"]


def test_of_a_mail_the_writers_words_on_the_topic_are_shown():
    headers = "From: orbit@rocket.example\nOrganization: Rocket orbit launch\nSubject: Hello\n\n"
    body = "> rocket orbit launch?\n" + "It is so. " * 80 + "The rocket is in orbit. " + "So. " * 80
    [example] = first_card([headers + body]).examples
    assert marks_of(example.passage) == ["rocket", "orbit"]
    assert text_of(example.passage).startswith("…It is so.")
    assert len(text_of(example.passage)) <= PASSAGE + 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("It fell.\n---\nAnn, DoD 7\n\nA motto", "It fell."),
        ("It fell.\n\nAnn Lee\nann@x.example\nA motto", "It fell."),
        ("In article <1@x> ann@x (Ann) writes:\nIt fell.\n+--+--+\nTwice.", "It fell.\nTwice."),
        ("Login\n\nMy account ann@x.example is still not open", None),
        ("Crash\n**Steps**\n- open it\n- wait", "Crash\n- open it\n- wait"),
        ("=====\n-----", None),
        ("C++ <=> C--", None),
    ],
)
def test_prose_is_what_the_writer_said(text, expected):
    assert prose_of(text) == (expected or text)


def test_a_view_shows_its_own_rows_texts():
    texts = ["cat dog", "bond fund", "cat pet", "bond loan", "cat bowl", "bond rate"]
    corpus = dcosim.ingest(texts, min_df=1).select_rows([5, 2, 1, 0])
    cards = cards_of(started_from([0, 1, 0, 1], corpus), corpus)
    shown = {each.name: text_of(each.passage) for card in cards for each in card.examples}
    assert shown == {row: texts[row] for row in (5, 2, 1, 0)}


@pytest.mark.parametrize(
    ("terms", "stem", "text", "expected"),
    [
        (["card"], None, "My CARD's no cardigan", ["CARD"]),
        (["charge"], "english", "Charged, charging", ["Charged", "charging"]),
        (["top up"], None, "a top-up", ["top", "up"]),
        (["c++"], None, "C++ or abc++", ["C++"]),
        (["straße"], None, "STRASSE", ["STRASSE"]),
        (["हिन्दी"], None, "यह हिन्दी है", ["हिन्दी"]),
        (["信用", "用卡", "atm"], None, "我的信用卡在ATM里", ["信用卡", "ATM"]),
        (["edu"], None, "a@b.edu on edu", ["edu"]),
        (["cat"], None, "", []),
    ],
)
def test_terms_are_marked_in_any_form(terms, stem, text, expected):
    passage = TermFinder(terms, stem).passage(text)
    assert (text_of(passage), marks_of(passage)) == (text, expected)


def test_chinese_terms_are_words_and_are_marked():
    texts = ["我的信用卡丢了", "信用卡被盗", "怎么申请信用卡", "请问信用卡年费", "新信用卡没到"]
    card = first_card(texts, ["今天天气很好", "明天天气不好"])
    terms = [name for name, _ in card.terms]
    assert terms[0] == card.title.split(", ")[0] == "信用卡"
    assert not {"信用", "用卡"} & set(terms)
    assert all("信用卡" in "".join(marks_of(each.passage)) for each in card.examples)


def test_pairs_grow_only_as_far_as_most_uses_go():
    texts = ["酒店很好", "酒店不错", "酒店太差", "ที่นี่ดี", "ที่นี่ดี"]
    assert readable_terms(["酒店", "wifi", "นี่ดี"], texts, 9) == {"酒店": 0, "wifi": 1, "ที่นี่ดี": 2}


def test_rows_with_a_vector_and_no_terms_can_be_examples():
    texts = ["cat dog", "cat pet", "dog pet", "!", "?", "…"]
    corpus = dcosim.ingest(texts, min_df=1, vectors=np.eye(2).repeat(3, axis=0))
    cards = cards_of(dcosim.Coclustering(2, random_state=0).fit(corpus), corpus)
    assert {text_of(each.passage) for card in cards for each in card.examples} == set(texts)
