"""Near copies, the cleaned corpus, and export."""

import io
import json
import unicodedata
from collections import Counter
from itertools import pairwise

import dask.config
import numpy as np
import pandas as pd
import pytest
from test_search import Meanings, in_files, made_up
from test_similarity_commands import run

import dcosim
from dcosim.errors import InputError

TEMPLATE = (
    "Thank you for booking with us your reference is {} and we will write again a week before "
    "you travel to confirm the time and place at which we meet"
)
AWKWARD = ["=SUM(A1)", 'two\nlines, "quoted"', "lone\rreturn", "NA", "007", " नमस्ते \u2028 👍 "]
WAYS = ["exact", "approximate"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def strangers(count, length=12, seed=0):
    draw = np.random.default_rng(seed).integers(5_000, size=(count, length))
    return [" ".join(f"word{n}" for n in row) for row in draw]


def drifting(count, seed):
    """Texts of 40 words, shuffled. Each is another with up to two words changed."""
    draw, rows = np.random.default_rng(seed), [text.split() for text in strangers(3, 40, seed)]
    while len(rows) < count:
        rows.append(list(rows[draw.integers(len(rows))]))
        for place in draw.integers(40, size=draw.integers(3)):
            rows[-1][place] = f"new{draw.integers(10**6)}"
    return [" ".join(rows[n]) for n in draw.permutation(count)]


def likeness(first, second):
    def weights(words):
        own = Counter({pair: 0.75 * n for pair, n in Counter(pairwise(words)).items()})
        return own + Counter({word: min(len(word), 4) * n for word, n in Counter(words).items()})

    one, other = weights(first.split()), weights(second.split())
    return (one & other).total() / max(one.total(), other.total())


def kept_in_turn(items, score, least):
    kept = []
    for number, item in enumerate(items):
        kept += [number] * all(score(item, items[other]) < least for other in kept)
    return kept


def groups(table):
    return sorted(rows.tolist() for _, rows in table.groupby("group")["name"])


def printed(words):
    return pd.read_csv(io.StringIO(run(words).stdout))


def write(path, texts, **fields):
    pd.DataFrame({"text": texts, **fields}).to_parquet(path)


@pytest.mark.parametrize("neighbors", WAYS)
def test_a_row_is_dropped_only_for_a_kept_copy_and_never_through_a_chain(neighbors):
    texts = drifting(150, 1)
    corpus = dcosim.ingest(in_files(texts, 40))
    table = corpus.duplicates(neighbors=neighbors)
    assert list(table) == ["group", "name", "score", "keep"]
    assert table["group"].value_counts().sort_index().is_monotonic_decreasing
    for _, (first, *others) in table.groupby("group")["name"]:
        own = table.set_index("name").loc[[first, *others]]
        assert own["keep"].tolist() == [True] + [False] * len(others)
        assert first < min(others)
        wanted = [likeness(texts[first], texts[row]) for row in own.index]
        np.testing.assert_allclose(own["score"], wanted, rtol=1e-5)
        assert min(wanted) >= 0.9
    kept = corpus.without_copies(neighbors=neighbors).row_names.tolist()
    assert sorted(kept + table.query("not keep")["name"].tolist()) == list(range(150))
    wanted = kept_in_turn(texts, likeness, 0.9)
    assert kept == wanted if neighbors == "exact" else len(kept) <= 1.1 * len(wanted)


@pytest.mark.parametrize("neighbors", WAYS)
@pytest.mark.parametrize("count", [5, 200, 2_000])
def test_a_template_is_one_group_however_often_it_comes(count, neighbors):
    texts = strangers(300) + [TEMPLATE.format(100_000 + n // 20 * 7) for n in range(count // 2)]
    texts += [TEMPLATE.format(500_000 + n) for n in range(count - count // 2)]
    table = dcosim.ingest(texts).duplicates(neighbors=neighbors)
    assert groups(table) == [list(range(300, 300 + count))]


def test_vectors_and_matrices_are_kept_in_turn_too():
    draw = np.random.default_rng(0)
    points = draw.normal(size=(6, 8))[draw.integers(6, size=300)] + draw.normal(0, 0.3, (300, 8))
    wanted = kept_in_turn(points / np.linalg.norm(points, axis=1)[:, None], np.dot, 0.9)
    assert dcosim.ingest(points).without_copies().row_names.tolist() == wanted
    corpus = dcosim.ingest(strangers(300), vectors=points)
    assert corpus.without_copies().row_names.tolist() == wanted
    assert corpus.duplicates(compare="words").empty


@pytest.mark.parametrize("neighbors", WAYS)
def test_the_answer_does_not_depend_on_threads_and_a_view_has_its_own_order(neighbors):
    texts = drifting(120, 2)
    corpus, tables = dcosim.ingest(in_files(texts, 50)), []
    for threads in (1, 3):
        with dask.config.set(num_workers=threads), dcosim.config(block_size=32):
            tables.append(corpus.select_rows(slice(None, None, -1)).duplicates(neighbors=neighbors))
    assert tables[0].equals(tables[1])
    alone = dcosim.ingest(texts[::-1]).duplicates(neighbors=neighbors)
    assert tables[0].equals(alone.assign(name=119 - alone["name"]))


@pytest.mark.parametrize(
    ("texts", "are_copies"),
    [
        (["मेरा बेटा", "मेरी बेटी"], False),
        (["ข้าว", "ขาว"], False),
        (["learn C++", "learn C#"], False),
        (["from Paris to Rome", "from Rome to Paris"], False),
        (["the card is working", "the card is not working"], False),
        (["", " "], False),
        ([unicodedata.normalize(form, "Déjà reçu") for form in ("NFC", "NFD")], True),
        (["Don’t STOP", "don't stop!"], True),
        (["STRASSE", "Straße"], True),
        ([":-)", ":-)"], True),
    ],
)
def test_what_counts_as_a_copy(texts, are_copies):
    write("a.parquet", [*texts, "7"])
    assert groups(printed("duplicates a.parquet")) == [[0, 1]] * are_copies


def test_what_is_stripped_does_not_count_unless_it_is_all():
    texts = ["<b>late</b> parcel", "late parcel", "<img src=a>", "<img src=b>", "<img src=b>"]
    assert groups(dcosim.ingest(texts, strip="markup").duplicates()) == [[0, 1], [3, 4]]


def test_texts_of_the_same_few_words_are_no_copies():
    draw = np.random.default_rng(0).integers(10, size=(200, 60))
    texts = [" ".join(f"word{n}" for n in row) for row in draw]
    assert dcosim.ingest(texts, max_df=1.0).duplicates().empty


def test_one_row_and_no_copies():
    assert dcosim.ingest(["alone"], min_df=1).without_copies().shape[0] == 1
    assert dcosim.ingest(strangers(2), min_df=1).duplicates(neighbors="approximate").empty


@pytest.mark.parametrize("neighbors", WAYS)
def test_against_finds_the_leaked_rows_and_no_others(neighbors):
    test = [*strangers(20, 40, 1), TEMPLATE.format(1)]
    changed = test[7].replace(test[7].split()[5], "changed")
    train = [*strangers(30, 40, 2) * 2, changed, *map(TEMPLATE.format, range(1000, 1040))]
    train, test = dcosim.ingest(train), dcosim.ingest(test)
    table = train.duplicates(against=test, neighbors=neighbors)
    assert table["name"].tolist() == list(range(60, 101))
    assert table["group"].tolist() == [7] + [20] * 40
    assert not table["keep"].any()
    assert train.without_copies(against=test).row_names.tolist() == list(range(60))


def test_what_cannot_be_compared_is_refused():
    texts, matrix = dcosim.ingest(made_up(9)), dcosim.ingest(np.eye(3))
    meant = dcosim.ingest(made_up(9), encoder=Meanings())
    for call, words in [
        (lambda: texts.duplicates(95), "For 95%"),
        (lambda: texts.duplicates(compare="vectors"), "has no vectors"),
        (lambda: texts.duplicates(against=matrix), "cannot be compared"),
        (lambda: texts.duplicates(against=["a"]), "must be a corpus"),
        (lambda: texts.without_copies(against=texts), "none would be left"),
        (lambda: matrix.duplicates(against=matrix, neighbors="approximate"), "only for words"),
        (
            lambda: meant.duplicates(against=dcosim.ingest(np.eye(2), vectors=np.eye(2))),
            "same kind",
        ),
    ]:
        with pytest.raises(InputError, match=words):
            call()


def test_the_command_goes_by_vectors_terms_or_another_file():
    write("a.parquet", ["forgot my password", "cannot log in", "lost cards 5", "lost card 5"])
    np.save("v.npy", [[1, 0.01, 0], [1, 0, 0.01], [0, 1, 0], [0, 0, 1]])
    assert printed("duplicates a.parquet").empty
    assert groups(printed("duplicates a.parquet --vectors v.npy")) == [[0, 1]]
    assert groups(printed("duplicates a.parquet --stem")) == [[2, 3]]
    write("b.parquet", ["lost card 6", "Cannot log in!"], id=["x", "y"])
    leaks = printed("duplicates a.parquet --against b.parquet --cleaned c.csv")
    assert leaks[["name", "copy_of"]].to_numpy().tolist() == [[1, "y"]]
    assert pd.read_csv("c.csv")["name"].tolist() == [0, 2, 3]
    for words, message in [
        ("--stem --vectors v.npy", "would be ignored"),
        ("--compare words --min-df 2", "would be ignored"),
        ("--against b.parquet --vectors v.npy", "no vectors"),
        ("--cleaned c.csv", "exists"),
        ("--cleaned d.txt", ".jsonl"),
        ("--cleaned d.csv --out d.csv", "one file"),
    ]:
        assert message in run(f"duplicates a.parquet {words}", status=2).stderr


def read_back(path):
    if path.endswith(".jsonl"):
        with open(path, encoding="utf-8") as lines:
            return pd.DataFrame([*map(json.loads, lines)])
    return pd.read_parquet(path) if path.endswith("parquet") else pd.read_csv(path, na_filter=False)


@pytest.mark.parametrize("kind", ["csv", "jsonl", "parquet"])
def test_the_cleaned_file_holds_the_texts_as_they_were_written(kind):
    texts = [*AWKWARD, "<b>long</b> " * 500]
    write("a.parquet", texts * 2, label=list("ab" * 7), share=np.arange(14) / 8, name=range(5, 19))
    run(f"duplicates a.parquet --text text --id name --keep share --strip --cleaned clean.{kind}")
    table = read_back(f"clean.{kind}")
    assert list(table) == ["name", "label", "text", "share"]
    assert table["text"].tolist() == ["'" * (kind == "csv") + texts[0], *texts[1:]]
    assert table["name"].tolist() == list(range(5, 12))
    assert table["share"].tolist() == [n / 8 for n in range(7)]
    run(f"duplicates a.parquet --text text --against a.parquet --cleaned none.{kind}")
    assert read_back(f"none.{kind}").empty


def test_to_pandas_of_a_corpus_a_view_and_a_matrix():
    texts = made_up(60)
    corpus, chosen = dcosim.ingest(in_files(texts, 25), "a.zarr"), [59, 2, 30, 2]
    assert corpus.to_pandas().to_dict("list") == {"name": list(range(60)), "text": texts}
    view = corpus.select_rows(chosen)
    for each in (view, dcosim.ingest(view, "b.zarr")):
        assert each.to_pandas().to_numpy().tolist() == [[row, texts[row]] for row in chosen]
    frame = pd.DataFrame({"key": ["x", "y"], "body": AWKWARD[:2], "text": [1, None]})
    table = dcosim.ingest(frame, text="body", id="key", keep="text").to_pandas()
    assert list(table) == ["name", "text", "text_kept"]
    assert list(dcosim.ingest(np.eye(2)).to_pandas()) == ["name"]


def test_export_follows_edits_and_updates():
    texts = [f"{text} number {n}" for n, text in enumerate(made_up(90))]
    texts[3] = texts[0]
    write("a.parquet", texts, id=[f"t{n}" for n in range(90)], stars=range(90))
    write("b.parquet", [texts[6], "stolen wallet"], id=["t6", "late"], stars=[-1, -2])
    run("cocluster a.parquet --keep stars -k 3 --seed 0 -o out")
    run("update out b.parquet")
    cards, printers, logins = pd.read_csv("out/rows.csv")["cluster"][:3]
    run(f"edit out --set-aside {logins} --rename {cards}==Cards")

    def exported(options="", kind="parquet"):
        run(f"export out -o some.{kind} --overwrite {options}")
        return read_back(f"some.{kind}")

    whole, rows = exported(), pd.read_csv("out/rows.csv").assign(text=[*texts, "stolen wallet"])
    assert list(whole) == ["name", "cluster", "title", "text", "stars"]
    shared = ["name", "cluster", "text", "stars"]
    assert whole[shared].to_dict("list") == rows.query("cluster >= 0")[shared].to_dict("list")
    assert whole.set_index("name")["stars"][["t6", "late"]].tolist() == [-1, -2]
    assert exported(kind="jsonl").to_dict("list") == whole.to_dict("list")
    assert set(exported(f"--cluster {cards}", "csv")["title"]) == {"'=Cards"}
    assert set(whole["name"]) - set(exported("--without-copies --min-score 1")["name"]) == {"t3"}

    sample = exported("--per-cluster 5")
    assert Counter(sample["cluster"]) == {cards: 5, printers: 5}
    assert sample.equals(exported("--per-cluster 5"))
    assert not sample.equals(exported("--per-cluster 5 --seed 1"))
    assert exported("--per-cluster 500").equals(whole)
    for words, message in [
        (f"out --cluster {logins}", "set aside"),
        ("out --seed 1", "would be ignored"),
        ("out --min-score 0.8", "would be ignored"),
        ("out/corpus.zarr", "not a folder of results"),
    ]:
        assert message in run(f"export {words} -o new.csv", status=2).stderr
