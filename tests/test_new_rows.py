"""New rows are read as the fitted ones were."""

from pathlib import Path

import numpy as np
import pandas as pd
import polars
import pytest
from samples import blocks
from sklearn.base import clone
from test_cli import printed_table, run
from test_coclustering import little_texts

import dcosim
from dcosim._estimators.base import NewRows
from dcosim.errors import InputError

WORDS = ["card", "cards", "paying", "paid", "Straße", "loan", "loans", "rent", "fee", "fees", "tax"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tickets(seed, n_rows):
    random = np.random.default_rng(seed)
    words = [*WORDS, *(f"rare{n}" for n in range(80))]
    shares = 1 / np.arange(1, len(words) + 1)
    texts = [" ".join(random.choice(words, 6, p=shares / shares.sum())) for _ in range(n_rows)]
    return pd.DataFrame({"ticket": 100 + np.arange(n_rows), "body": texts, "agent": "ann"})


def rows_for(model, rows, is_raw=False):
    return model._align(NewRows(rows, is_raw=is_raw)).matrix.to_scipy().toarray()


@pytest.mark.parametrize("tokens", [{}, {"stem": True}, {"ngram_range": (1, 2)}], ids=str)
@pytest.mark.parametrize("is_view", [False, True])
def test_new_text_gives_the_same_rows_in_every_form(tokens, is_view):
    corpus = dcosim.ingest(tickets(0, 200), text="body", id="ticket", keep="agent", **tokens)
    corpus = corpus.select_columns(30).weighted() if is_view else corpus
    dcosim.SPLBM(2, random_state=0).fit(corpus).save("model")
    model, new = dcosim.load("model"), tickets(1, 120)
    np.testing.assert_allclose(rows_for(model, tickets(0, 200).body), corpus.to_scipy().toarray())
    np.testing.assert_array_equal(rows_for(model, corpus), corpus.to_scipy().toarray())
    expected = rows_for(model, new.body)
    new[["body"]].to_csv("new.csv", index=False)
    own = dcosim.ingest(new, "new", text="body", max_features=5)
    for form in (new, new[["body"]], "new.csv", own, "new", own.select_rows(slice(None))):
        np.testing.assert_array_equal(rows_for(model, form), expected)
    picked = [7, 3, 119, 3]
    view = own.select_rows(picked)
    for form in (view, dcosim.ingest(view, "copy"), new.body[picked].tolist()):
        np.testing.assert_array_equal(rows_for(model, form), expected[picked])


def test_weights_are_applied_once():
    model = dcosim.SPLBM(2, random_state=0).fit(dcosim.ingest(tickets(0, 200).body).weighted())
    new = tickets(1, 120).body
    weighted = dcosim.ingest(dcosim.ingest(new).weighted(), "weighted")
    np.testing.assert_array_equal(rows_for(model, weighted), rows_for(model, new))


def test_the_command_weighs_a_stored_matrix_once():
    np.save("counts.npy", blocks(0)[0])
    run("cocluster", "counts.npy", "-k", 3, "--method", "splbm", "--weighting", "log", "-o", "out")
    model, counts = dcosim.load("out/model.zarr"), dcosim.ingest("counts.npy", "raw")
    dcosim.ingest(counts.weighted("log"), "weighted")
    for form in ("counts.npy", "raw", "weighted"):
        found = rows_for(model, form, is_raw=True)
        np.testing.assert_array_equal(found, counts.weighted("log").to_scipy().toarray())


def test_a_few_texts_are_counted_without_a_run(monkeypatch):
    model = dcosim.SPLBM(2, random_state=0).fit(tickets(0, 50).body)
    texts = ["STRASSE card card", "", "unheard of", "half \ud800 a pair: rent"]
    expected = rows_for(model, iter(texts))
    monkeypatch.setattr("dcosim._ingest.pipeline.plan_ingest", None)
    np.testing.assert_array_equal(rows_for(model, texts), expected)
    assert expected.sum(axis=1).tolist() == [3, 0, 0, 1]


def test_the_command_remembers_what_applies():
    frame = pd.DataFrame({"no": range(30), "body": little_texts(0)[0], "kind": "é", "desk": 4})
    Path("a.csv").write_text("Export\n" + frame.to_csv(sep="|", index=False), encoding="cp1252")
    options = "--text body --id no --label kind --keep desk --delimiter | --skip-rows 1"
    run("cocluster", "a.csv", *options.split(), "--encoding", "cp1252", "-k", 3, "-o", "out")
    expected = pd.read_csv("out/rows.csv")["cluster"]
    frame[["desk", "body"]].to_csv("b.csv", index=False)
    frame[["no", "body"]].to_json("c.jsonl", orient="records", lines=True)
    Path("d.txt").write_text("\n".join(frame.body))
    frame.rename(columns={"body": "question"}).to_parquet("e.parquet")
    for words in ("a.csv", "b.csv", "c.jsonl", "d.txt", "e.parquet --text question"):
        found = printed_table(run("predict", "out", *words.split()))
        assert found["cluster"].equals(expected)
        assert ("desk" in found) == (words[0] in "abe")
    assert "'body'" in run("predict", "out", "e.parquet", status=2).stderr
    assert "'nope'" in run("predict", "out", "c.jsonl", "--id", "nope", status=2).stderr


def test_the_command_remembers_to_transpose():
    table = named_counts()
    table.T.to_csv("by_gene.csv")
    table.to_csv("by_cell.csv")
    run("cocluster", "by_gene.csv", "--transpose", "-k", 3, "--method", "splbm", "-o", "out")
    expected = pd.read_csv("out/rows.csv")[["name", "cluster"]]
    for name in ("by_gene.csv", "by_cell.csv"):
        assert printed_table(run("predict", "out", name))[["name", "cluster"]].equals(expected)


def test_a_long_table_of_numbers_is_still_long():
    users, items = np.nonzero(blocks(0)[0])
    frame = pd.DataFrame({"user": users, "item": items})
    model = dcosim.SPLBM(3, random_state=0).fit(dcosim.ingest(frame, row="user", column="item"))
    usual = frame.set_axis(["row", "column"], axis=1)
    for form in (frame, frame.rename(columns=str.upper), polars.from_pandas(frame), usual):
        assert model.predict(form).tolist() == model.row_labels_.tolist()
    assert clone(model).fit(usual).row_labels_.tolist() == model.row_labels_.tolist()


def test_svmlight_may_end_at_any_column_but_a_grid_may_not():
    Path("a.svm").write_text("0 1:3 2:2\n1 3:3 4:2\n" * 5)
    model = dcosim.SPLBM(2, random_state=0).fit("a.svm")
    Path("short.svm").write_text("0 1:2 2:1\n")
    Path("long.svm").write_text("0 3:2 9:1\n")
    assert rows_for(model, "short.svm").tolist() == [[2, 1, 0, 0]]
    assert rows_for(model, dcosim.ingest("long.svm", "long")).tolist() == [[0, 0, 2, 0]]
    Path("grid.csv").write_text("1.5,2.5\n3.5,4.5\n")
    with pytest.raises(InputError, match="expecting 4 features"):
        model.predict("grid.csv")


def test_a_corpus_brings_back_a_tokenizer_that_no_store_holds():
    old, new = tickets(0, 200).body, tickets(1, 120).body
    model = dcosim.SPLBM(2, random_state=0).fit(dcosim.ingest(old, "old", tokenizer=str.split))
    assert "Straße" in model.column_names_ or "straße" in model.column_names_
    model.save("model")
    with pytest.raises(InputError, match="your own tokenizer"):
        dcosim.load("model").predict(new)
    found = rows_for(dcosim.load("model"), dcosim.ingest(new, tokenizer=str.split))
    np.testing.assert_array_equal(found, rows_for(model, new))


def test_token_options_reach_the_command():
    mail = "From: ann@example.org\nTo: bob@example.org\nSubject: {}\n\n<b>und</b> the\n> quoted"
    pd.DataFrame({"text": [mail.format("loans"), "loans loan"]}).to_parquet("a.parquet")
    run("ingest", "a.parquet", "a", "--strip", "--stem", "--stop-words", "english,german")
    assert dcosim.open_corpus("a").column_names.tolist() == ["loans"]
    assert "example" not in dcosim.open_corpus("a")._dataset.snippets[:][0]


def test_feature_names_exist_only_for_strings():
    counts, names = blocks(0)[0], [f"w{n}" for n in range(60)]
    model = dcosim.SPLBM(3, random_state=0)
    assert not hasattr(model, "feature_names_in_")
    assert model.fit(pd.DataFrame(counts, columns=names)).feature_names_in_.tolist() == names
    assert not hasattr(model.fit(pd.DataFrame(counts)), "feature_names_in_")


@pytest.mark.parametrize("infers_strings", [False, True])
def test_predict_escapes_names_and_fields(infers_strings):
    frame = pd.DataFrame({"id": "=1+\x1b[2J", "text": little_texts(0)[0], "note": "@\x07"})
    frame.to_parquet("a.parquet")
    run("cocluster", "a.parquet", "-k", 3, "--keep", "note", "--method", "splbm", "-o", "out")
    with pd.option_context("future.infer_string", infers_strings):
        found = printed_table(run("predict", "out", "a.parquet"))
    assert found.loc[0, ["name", "note"]].tolist() == ["'=1+\\x1b[2J", "'@\\x07"]


def named_counts():
    return pd.DataFrame(blocks(0)[0].astype(int)).add_prefix("gene").add_prefix("cell", axis=0)


def test_fit_leaves_out_the_margins_of_a_frame_and_predict_answers_for_every_row():
    plain = named_counts().rename(columns={"gene3": "all", "gene0": "id"})
    pivot = plain.assign(All=plain.sum(axis=1))
    pivot.loc["All"] = pivot.sum()
    model = dcosim.SPLBM(3, random_state=0).fit(pivot)
    assert model.row_names_.tolist() == plain.index.tolist()
    assert model.column_names_.tolist() == plain.columns.tolist()
    assert model.row_labels_.tolist() == clone(model).fit(plain).row_labels_.tolist()
    np.testing.assert_array_equal(rows_for(model, pivot), pivot.drop(columns="All"))


def test_the_columns_of_a_polars_frame_keep_their_names():
    table = named_counts()
    model = dcosim.SPLBM(3, random_state=0).fit(polars.from_pandas(table))
    assert model.feature_names_in_.tolist() == table.columns.tolist()
    np.testing.assert_array_equal(rows_for(model, polars.from_pandas(table.iloc[:, ::-1])), table)


def test_a_frame_is_transposed_as_the_fitted_one_was_if_its_names_say_so():
    table = named_counts()
    model = dcosim.SPLBM(3, random_state=0).fit(dcosim.ingest(table.T, transpose=True))
    for form in (table.T, table):
        np.testing.assert_array_equal(rows_for(model, form), table)


def test_svmlight_columns_keep_their_numbers_with_or_without_column_0():
    Path("zero.svm").write_text("0 0:3 1:2\n1 2:4 3:1\n" * 5)
    Path("one.svm").write_text("0 1:3 2:2\n1 3:4\n" * 5)
    model = dcosim.SPLBM(2, random_state=0)
    for form in ("one.svm", dcosim.ingest("one.svm", "stored")):
        assert rows_for(model.fit("zero.svm"), form)[0].tolist() == [0, 3, 2, 0]
    assert rows_for(model.fit("one.svm"), "zero.svm")[:2].tolist() == [[2, 0, 0], [0, 4, 1]]


@pytest.mark.parametrize("kind", [dcosim.Coclustering, dcosim.SPLBM])
def test_a_table_that_lacks_fitted_columns_is_refused(kind):
    table = named_counts()
    kind(3, random_state=0).fit(table).save("model")
    model, half = dcosim.load("model"), table.iloc[:, :30]
    half.to_csv("half.csv")
    for form in (half, half.assign(other=1), "half.csv", dcosim.ingest(table, max_features=30)):
        with pytest.raises(InputError, match=r"lack 30 of the columns.*reindex"):
            model.predict(form)
    if kind is dcosim.Coclustering:
        with pytest.raises(InputError, match="lack 30"):
            model.partial_fit(half)
    assert len(model.predict(half.reindex(columns=model.column_names_, fill_value=0))) == len(half)


def test_columns_that_the_fit_did_not_use_may_be_missing(caplog):
    table = named_counts().assign(never=0)
    model = dcosim.SPLBM(3, random_state=0).fit(table)
    assert model.predict(table.iloc[:, :-1]).tolist() == model.row_labels_.tolist()
    chosen = list(table.columns[::3][:20])
    view = dcosim.ingest(table).select_columns(chosen)
    np.testing.assert_array_equal(
        rows_for(model.fit(view), table[chosen], is_raw=True), table[chosen]
    )
    assert not caplog.records
    with pytest.raises(InputError, match="lack 10"):
        rows_for(model, table[chosen[10:]], is_raw=True)


def test_a_log_or_a_few_rows_name_only_the_columns_that_they_use():
    table = named_counts()
    some = table[:2].loc[:, table[:2].any()]
    assert some.shape[1] < table.shape[1]
    model = dcosim.SPLBM(3, random_state=0).fit(table)
    np.testing.assert_array_equal(rows_for(model, some), table[:2])
    log = table.iloc[:, :5].stack().rename_axis(["row", "column"]).reset_index(name="value")
    for form in (log, dcosim.ingest(log, "log"), "log"):
        assert rows_for(model, form).sum(axis=0).tolist() == [*table.sum()[:5], *[0] * 55]
