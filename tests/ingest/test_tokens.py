"""Tokens and the choice of terms."""

import logging

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from dcosim import ingest
from dcosim._ingest import from_text
from dcosim._text import strings, vocabulary
from dcosim._text.spelling import caseless
from dcosim._text.tokens import Tokenizer
from dcosim.errors import InputError

WORDS = [
    "the",
    "Cat",
    "cat's",
    "a_b",
    "x-ray",
    "ΟΔΟΣ.Α",
    "İz",
    "é",
    "e\u0301t",
    "42",
    "東京都",
    "ﬁn",
    "DON’T",
    "l'eau",
    "Maß",
    "3rd",
]
GAPS = [" ", "\n", ".", ", ", "\u00a0", "\x1c", "\0", "'", "`", ""]
TEXTS = st.lists(
    st.lists(st.sampled_from(WORDS + GAPS + GAPS) | st.text(max_size=3), max_size=20).map("".join),
    min_size=1,
    max_size=6,
)
PATTERNS = [
    r"(?u)\b\w\w+\b",
    r"[a-zA-Z'-]+",
    r"\S+",
    r"(\w)\w*",
    r"\w+ \w+",
    r"[^\W\d]{2,}",
    r"\w*",
]


def bags(tokenizer, texts):
    terms, counts = tokenizer.count(pa.array(["spare", *texts], pa.large_string())[1:])
    rows = (zip(terms.to_pylist(), row, strict=True) for row in counts.toarray())
    return [sorted(term for term, count in row for _ in range(int(count))) for row in rows]


@pytest.mark.parametrize("pattern", PATTERNS)
@given(TEXTS, st.booleans(), st.sampled_from([(1, 1), (1, 1), (1, 2), (2, 3)]))
def test_tokens_are_those_of_scikit_learn(pattern, texts, lowercase, ngrams):
    analyse = CountVectorizer(
        token_pattern=pattern, lowercase=lowercase, stop_words=["the"], ngram_range=ngrams
    ).build_analyzer()
    tokenizer = Tokenizer.checked(pattern, lowercase, ["the"], ngrams, False)
    assert bags(tokenizer, texts) == [sorted(analyse(text)) for text in texts]


@pytest.mark.parametrize("version", [1, 2])
@given(TEXTS, st.booleans())
def test_the_fast_path_agrees_with_the_plain_one(version, texts, lowercase):
    tokenizer = Tokenizer.checked(None, lowercase, "english", (1, 1), False, version=version)
    analyse = tokenizer._splitter().analyser()
    key = caseless if lowercase and version == 2 else str
    found = [sorted(map(key, bag)) for bag in bags(tokenizer, texts)]
    assert found == [sorted(map(key, analyse(text))) for text in texts]


@pytest.mark.parametrize(
    ("text", "terms"),
    [
        ("Crème BRÛLÉE, cre\u0300me", "brûlée crème"),
        ("Привет, мир!", "мир привет"),
        ("Καλημέρα ΚΟΣΜΟΣ", "καλημέρα κοσμος"),
        ("नमस्ते दुनिया।", "दुनिया नमस्ते"),
        ("مَرْحَبًا، عالم", "عالم مَرْحَبًا"),
        ("שלום עולם", "עולם שלום"),
        ("می\u200cخواهم", "می\u200cخواهم"),
        ("안녕하세요 세계", "세계 안녕하세요"),
        ("机器学习。猫", "器学 学习 机器 猫"),
        ("東京タワーでGPU", "gpu タワ ワー ーで 京タ 東京"),
        ("กินข้าว", "กิน ข้า นข้ าว"),
        ("Ｆｕｌｌ 𝐁𝐨𝐥𝐝 ﬁn hy\u00adphen", "bold fin full hyphen"),
        ("mp3 2024 3rd x snake_case 🙂", "case mp3 snake"),
    ],
)
def test_scripts(text, terms):
    assert list(ingest([text], stop_words=None).column_names) == terms.split()


@pytest.mark.parametrize(
    ("options", "terms"),
    [
        ({}, "cats der running"),
        ({"stop_words": None}, "cats der running the"),
        ({"stop_words": "german"}, "cats running the"),
        ({"stop_words": ["cats"]}, "der running the"),
        ({"stem": True}, "cat der run"),
        ({"lowercase": False}, "The cats der running"),
    ],
)
def test_options(options, terms):
    assert list(ingest(["The running cats der"], **options).column_names) == terms.split()


@pytest.mark.parametrize(
    "options",
    [
        {"stop_words": "klingon"},
        {"stop_words": 3},
        {"stem": "klingon"},
        {"token_pattern": "("},
        {"token_pattern": "(a)(b)"},
        {"ngram_range": (2, 1)},
        {"min_df": 1.5},
        {"min_df": 3},
        {"max_features": 0},
        {"transpose": True},
    ],
)
def test_a_bad_option_is_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        ingest(["red apple"], **options)


@pytest.fixture
def many_pieces(monkeypatch):
    monkeypatch.setattr(from_text, "BATCH_CHARACTERS", 400)
    monkeypatch.setattr(strings, "_PYTHON_BYTES", 50)


@pytest.mark.usefixtures("many_pieces")
@pytest.mark.parametrize(
    "limits", [{"min_df": 3, "max_df": 0.3}, {"min_df": 0.05, "max_df": 25, "max_features": 9}]
)
def test_limits_over_many_pieces(limits):
    texts = [f"w{i % 7} w{i % 13} w{i % 13} v{i * i % 31} u{i} all" for i in range(150)]
    vectorizer = CountVectorizer(**limits)
    counts = vectorizer.fit_transform(texts)
    corpus = ingest(texts, **limits)
    assert list(corpus.column_names) == list(vectorizer.get_feature_names_out())
    assert corpus.to_scipy().toarray().tolist() == counts.toarray().tolist()


@pytest.mark.usefixtures("many_pieces")
def test_common_terms_survive_a_flood_of_rare_ones(monkeypatch, caplog):
    monkeypatch.setattr(vocabulary, "EXACT_TOKENS", 40)
    with caplog.at_level(logging.WARNING, "dcosim"):
        corpus = ingest([f"common{i % 4} rare{i} scarce{i}" for i in range(200)])
    assert list(corpus.column_names) == [f"common{i}" for i in range(4)]
    assert corpus.nnz == 200
    assert "rare ones may be missed" in caplog.text
