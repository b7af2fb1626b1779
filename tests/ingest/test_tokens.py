"""Tokens and the choice of terms."""

import logging
import pickle
from dataclasses import replace
from functools import reduce

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import CountVectorizer

from dcosim import ingest
from dcosim._ingest import from_text
from dcosim._storage.folders import open_folder
from dcosim._storage.state import load_state, save_state
from dcosim._text import splitting, vocabulary
from dcosim._text.spelling import caseless
from dcosim._text.tokens import Tokenizer
from dcosim._text.vocabulary import TermLimits, choose_vocabulary, merge_term_counts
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


def made(stop_words=None, stem=False, ngrams=(1, 1), lowercase=True, **more):
    return Tokenizer.checked(None, lowercase, stop_words, ngrams, stem, **more)


def tallied(tokenizer, texts):
    return tokenizer.tally(pa.array(texts, pa.large_string()))


def chosen(tokenizer, *pieces, **limits):
    table = reduce(merge_term_counts, [tallied(tokenizer, texts)[0] for texts in pieces])
    return choose_vocabulary(TermLimits(**limits), sum(map(len, pieces)), table)[0].to_pylist()


def counted(tokenizer, texts, terms):
    table, counts = tallied(tokenizer, texts)
    places = tokenizer.columns_of(table, pa.array(terms, pa.large_string()))[: counts.shape[1]]
    return (counts @ (places[:, None] == np.arange(len(terms)))).tolist()


@pytest.mark.filterwarnings("ignore:Your stop_words")
@pytest.mark.parametrize("pattern", PATTERNS)
@given(TEXTS, st.booleans(), st.sampled_from([(1, 1), (1, 1), (1, 2), (2, 3)]))
def test_tokens_are_those_of_scikit_learn(pattern, texts, lowercase, ngrams):
    analyse = CountVectorizer(
        token_pattern=pattern, lowercase=lowercase, stop_words=["the"], ngram_range=ngrams
    ).build_analyzer()
    tokenizer = Tokenizer.checked(pattern, lowercase, ["the"], ngrams, False)
    assert bags(tokenizer, texts) == [sorted(analyse(text)) for text in texts]


@pytest.mark.parametrize("version", [None, 2])
@given(TEXTS, st.booleans())
def test_the_fast_path_agrees_with_the_plain_one(version, texts, lowercase):
    tokenizer = replace(made("english", lowercase=lowercase), version=version)
    analyse = tokenizer.splitter().analyser()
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
        ({"stem": True}, "cats der running"),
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
    monkeypatch.setattr(splitting, "_PYTHON_BYTES", 50)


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


@given(st.lists(st.lists(st.text("ab\0é", min_size=1, max_size=20), max_size=30), max_size=5))
def test_the_kernel_counts_as_split_does(rows):
    texts = pa.array([" ".join(row * 2) for row in rows], pa.large_string())
    words, counts = splitting.count_runs(texts, bytes(range(256)))
    assert sorted(words.to_pylist()) == sorted({word for row in rows for word in row})
    expected = [[2 * row.count(word) for word in words.to_pylist()] for row in rows]
    assert counts.toarray().tolist() == expected
    assert counts.nnz == np.count_nonzero(expected)


@pytest.mark.parametrize("apostrophe", "'’‘ʼ´`")
@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("I don't, she WON'T, we can't", "do not she will not we can not"),
        ("they've you'll he'd we're I'm shouldn't've", "they you he we should not"),
        ("the customer's, the users' 'quoted' 1990's all's", "the customer the users quoted all"),
        ("L'eau qu'il d'abord jusqu'ici lorsqu'on l'autre's", "eau il abord ici on autre"),
        ("dell'acqua un'idea quest'anno c'è", "acqua idea anno"),
        ("İzmir'de Ankara'nın 2020'de", "izmir ankara"),
        ("o'clock aujourd'hui Qur'an комп'ютер", "o'clock aujourd'hui qur'an комп'ютер"),
    ],
)
def test_apostrophes_leave_no_stumps(text, words, apostrophe):
    assert bags(made(), [text.replace("'", apostrophe)]) == [sorted(words.split())]


def test_only_function_words_are_english_stop_words():
    meant = "top up amount interest bill fire system down back call name find full empty move first"
    texts = [meant, "I didn't, and they've not been there: it isn’t ours. Im with him, dont"]
    assert bags(made("english"), texts) == [sorted(meant.split()), []]


@pytest.mark.parametrize("word", ["istanbul", "ışık", "straße", "κόσμος", "été"])
def test_capitals_are_the_same_term(word):
    capitals = {"istanbul": "İSTANBUL", "κόσμος": "ΚΟΣΜΟΣ"}.get(word, word.upper())
    assert chosen(made(), [capitals], [word], [word], min_df=3) == [word]
    assert counted(made(), [f"{capitals} {word}", capitals], [word]) == [[2], [1]]
    assert bags(made([word]), [capitals]) == [[]]


@pytest.mark.parametrize(
    ("stop_words", "kept"),
    [
        (["english", "german"], "acme car polish şey"),
        ("english, german", "acme car polish şey"),
        ({"english", "german"}, "acme car polish şey"),
        ("english,turkish,ACME", "car der polish"),
        ("acme,german", "car polish the şey"),
        (["polish", "german", "car"], "acme der the şey"),
        (["the", "french", "polish", "der"], "acme car şey"),
        (["Polish"], "acme car der the şey"),
        (["Acme’s"], "car der polish the şey"),
    ],
)
def test_languages_and_words_as_stop_words(stop_words, kept):
    assert bags(made(stop_words), ["the der acme polish car şey"]) == [kept.split()]


def test_ready_tokens_are_counted_as_they_are():
    lists = pa.array(
        [["spare"], ["new york", "The", "new york", None, ""], None, [], ["runs", "x"]]
    )
    tokenizer = made("english", stem=True, strip=True)
    terms, counts = tokenizer.count(tokenizer.stripped(lists[1:]))
    assert terms.to_pylist() == ["new york", "The", "runs", "x"]
    assert counts.toarray().tolist() == [[2, 1, 0, 0], [0] * 4, [0] * 4, [0, 0, 1, 1]]
    table, _ = tokenizer.tally(pa.array([["run", "runs"]]))
    assert tokenizer.columns_of(table, terms).tolist() == [-1, 2]


def test_a_stem_is_shown_as_its_commonest_word_over_all_pieces():
    # "batteries" leads in neither piece.
    pieces = [["battery " * 3 + "batteries " * 2], ["batteried " * 3 + "batteries " * 2 + "dies"]]
    tokenizer = made(stem=True)
    assert chosen(tokenizer, *pieces) == ["batteries", "dies"]
    assert chosen(tokenizer, *pieces, min_df=2, max_df=2) == ["batteries"]
    assert counted(tokenizer, ["Battery dying, batteries"], ["batteries", "dies"]) == [[2, 1]]


def test_stems_of_pairs_are_shown_as_words():
    tokenizer = made(stem=True, ngrams=(2, 2))
    terms = chosen(tokenizer, ["batteries charging"] * 2, ["battery charges"])
    assert terms == ["batteries charging"]
    assert counted(tokenizer, ["battery charged"], terms) == [[1]]


def at_semicolons(text):
    return text.split(";")


def test_an_own_tokenizer_reaches_workers_but_no_store(tmp_path):
    tokenizer = pickle.loads(pickle.dumps(made("english", tokenizer=at_semicolons)))
    assert bags(tokenizer, ["New York;the;c++;"]) == [["c++", "new york"]]
    root = open_folder(tmp_path)
    save_state(tokenizer, root, root / "model")
    with pytest.raises(InputError, match=r"at_semicolons.*ingest\(texts, tokenizer="):
        bags(load_state(root, root / "model"), ["a"])


@pytest.mark.parametrize("function", ["split", str.upper, len, lambda text: [1]])
def test_a_tokenizer_that_gives_no_tokens_is_refused(function):
    with pytest.raises(InputError, match="tokenizer must"):
        bags(made(tokenizer=function), ["red apple"])


def test_a_tokenizer_of_the_first_release_keeps_its_tokens():
    text, old = "Didn't İzmir's batteries Straße strasse", (None, True, (), (1, 1))
    words = ["batteries", "didn", "i\u0307zmir", "strasse", "straße"]
    assert chosen(Tokenizer(*old, None), [text]) == words
    stems = chosen(Tokenizer(*old, "english"), [text])
    assert stems[:2] == ["batteri", "didn"]
    assert counted(Tokenizer(*old, "english"), ["universe"], ["univers"]) == [[1]]


def filler(row, length):
    return " ".join(f"w{(row * 7 + k) % 199}" for k in range(length))


@pytest.mark.parametrize("length", [0, 4, 40])
def test_the_words_of_large_and_small_subjects_are_kept(length):
    subjects = ["parcel delayed"] * 1800 + ["printer jammed"] * 400 + ["visa visa visa"] * 2
    texts = [f"{subject} {filler(row, length)}" for row, subject in enumerate(subjects)]
    assert set(chosen(made(), texts)) >= {"parcel", "delayed", "printer", "jammed", "visa"}


def test_a_subject_that_is_nearly_all_short_rows_is_kept():
    terms = chosen(made(), ["parcel delayed"] * 3000 + ["printer jammed"] * 3)
    assert terms == ["delayed", "jammed", "parcel", "printer"]


def test_a_word_of_every_short_text_is_kept():
    assert "card" in chosen(made(), [f"card {filler(row, row % 9)}" for row in range(200)])


@pytest.mark.parametrize(("length", "rows_without"), [(4, 0), (40, 10)])
def test_boilerplate_is_removed(length, rows_without):
    template = " dear support team kind regards"
    texts = [filler(row, length) + template * (row >= rows_without) for row in range(200)]
    assert "regards" not in chosen(made(), texts)
    assert "regards" in chosen(made(), texts, max_df=1.0)


def test_ingest_names_columns_by_words_and_strips_mail():
    header = "From: a@example.org\nSubject: Batteries\n\n"
    texts = [f"{header}The batteries aren’t charging\n> quoted", "<p>battery charging</p>"]
    corpus = ingest(texts, stem=True, strip=True)
    assert list(corpus.column_names) == ["batteries", "charging"]
    assert corpus.to_scipy().toarray().tolist() == [[2, 1], [1, 1]]
