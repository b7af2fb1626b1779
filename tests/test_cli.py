import io
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner
from samples import blocks
from test_coclustering import little_texts

from dcosim._cli import main


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def printed_table(result):
    return pd.read_csv(io.StringIO(result.stdout))


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("texts", 0), ("new", 1)):
        texts, labels = little_texts(seed)
        frame = pd.DataFrame({"id": [f"{i:03}" for i in range(30)], "label": labels, "text": texts})
        frame.to_json(f"{name}.jsonl", orient="records", lines=True)
    scipy.sparse.save_npz("blocks.npz", scipy.sparse.csr_array(blocks(0)[0]))


def test_cocluster_writes_and_prints_its_results(tmp_path):
    result = run("cocluster", "texts.jsonl", "--out", "out", "--parquet")
    assert "rocket" in result.stdout
    assert "NMI 1.000" in result.stdout
    assert "open report.html" in result.stderr
    rows = pd.read_csv("out/rows.csv", dtype={"name": str})
    assert (
        " ".join(rows.columns) == "index name cluster confidence label title level_1 level_1_title"
    )
    assert rows["name"][7] == "007"
    pd.testing.assert_frame_equal(pd.read_parquet("out/rows.parquet"), rows, check_dtype=False)
    assert list(pd.read_csv("out/columns.csv").columns) == ["index", "name", "cluster"]
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert [cluster["size"] for cluster in summary["clusters"]] == [10, 10, 10]
    assert "rocket" in (tmp_path / "out/report.html").read_text()
    assert printed_table(run("predict", "out", "new.jsonl"))["cluster"].equals(rows["cluster"])
    assert "Coclustering" in run("info", "out").stdout


@pytest.mark.parametrize("method", ["xsim", "splbm", "plbm"])
def test_each_method(method):
    result = run(
        "cocluster", "texts.jsonl", "-k", 3, "--method", method, "--seed", 0, "-o", "out", "-q"
    )
    assert "NMI 1.000" in result.stdout
    assert result.stderr == ""


def test_the_same_command_resumes_and_another_is_refused(tmp_path):
    command = ["cocluster", "blocks.npz", "--out", "out", "-k"]
    first = run(*command, 3)
    again = run(*command, 3)
    assert again.stdout == first.stdout
    assert "finished already" in again.stderr
    assert "n_clusters was 3 and is now 4" in run(*command, 4, status=2).stderr
    run(*command, 4, "--overwrite")
    assert pd.read_csv("out/rows.csv")["cluster"].nunique() == 4


def test_a_dry_run_writes_nothing(tmp_path):
    for command in (
        ["cocluster", "texts.jsonl", "-o"],
        ["similarity", "blocks.npz", "-o"],
        ["ingest", "texts.jsonl"],
    ):
        assert "peak memory" in run(*command, "out", "--dry-run").stdout
    assert not (tmp_path / "out").exists()


def test_ingest_similarity_and_neighbors():
    assert (
        "30 rows x 24 columns"
        in run("ingest", "texts.jsonl", "corpus", "--stop-words", "common,").stdout
    )
    assert "3 classes" in run("info", "corpus").stdout
    run("similarity", "corpus", "--out", "alike")
    lines = run("neighbors", "alike", "--column", "orbit", "-n", 3).stdout.splitlines()
    assert len(lines) == 4
    assert all(
        line.split()[1] in "rocket launch planet comet moon probe star" for line in lines[1:]
    )
    assert run("neighbors", "alike", "--row", "007").stdout.splitlines()[1].startswith("007")
    assert (
        "Did you mean 'orbit'" in run("neighbors", "alike", "--column", "orbitt", status=2).stderr
    )
    run("similarity", "blocks.npz", "--out", "numbered", "--sides", "rows")
    assert int(run("neighbors", "numbered", "--row", 4).stdout.split()[4]) % 3 == 1


def test_classify_and_predict():
    run("classify", "texts.jsonl", "--out", "out")
    assert printed_table(run("predict", "out", "new.jsonl"))["class"].tolist() == list(
        little_texts(1)[1]
    )


def test_predict_repeats_the_preparation_of_a_matrix():
    options = ["--method", "splbm", "--weighting", "tfidf", "--keep-columns", 12]
    run("cocluster", "blocks.npz", "-k", 3, "--out", "out", *options)
    rows = pd.read_csv("out/rows.csv").drop(columns="title")
    assert printed_table(run("predict", "out", "blocks.npz")).equals(rows)


def test_bicluster_filters_genes():
    levels = np.random.default_rng(0).uniform(10, 12, (40, 10))
    levels[10:20, :5] *= 50
    levels[20:30, 5:] *= 50
    pd.DataFrame(levels).add_prefix("gene", axis=0).add_prefix("c").to_csv("genes.csv")
    run("bicluster", "genes.csv", "-k", 2, "--min-ratio", 15, "--min-range", 400, "--out", "out")
    rows = pd.read_csv("out/rows.csv")
    assert rows["index"].tolist() == list(range(10, 30))
    assert rows["cluster"].tolist() == [0] * 10 + [1] * 10
    assert len(pd.read_csv("out/biclusters.csv")) == 2


def test_users_text_stays_text():
    names = ["=1+1", "+x", "-y", "@z", " =w", "-5", "\x1b[2Jcleared", "a\u202eb", 'plain, "quoted"']
    table = pd.DataFrame(blocks(0, 9, 9)[0] + 1, names, names)
    table.rename_axis("name").to_parquet("odd.parquet")
    results = [run("cocluster", "odd.parquet", "-k", 2, "--out", "out", "--parquet")]
    results += [run("predict", "out", "odd.parquet"), run("info", "out/corpus.zarr")]
    for written in ("out/rows.csv", "out/columns.csv"):
        assert pd.read_csv(written)["name"].tolist() == [f"'{n}" for n in names[:5]] + names[5:]
    assert pd.read_parquet("out/rows.parquet")["name"].tolist() == names
    assert "\\x1b[2Jcleared" in results[0].stdout
    assert not any(sign in result.output for result in results for sign in "\x1b\u202e")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jsonl"], "missing.jsonl"),
        (["texts.jsonl", "--text", "body"], "body"),
        (["texts.jsonl", "-k", 31], "more than the 30 rows"),
        (["texts.jsonl", "--prune", 40], "use 0.4"),
        (["texts.jsonl", "--method", "splbm"], "-k"),
        (["texts.jsonl", "--algorithm", "hard"], "--method splbm or plbm"),
        (["blocks.npz", "--stem"], "not text"),
        (["blocks.npz", "--by", "umi"], "--keep-columns"),
        (["texts.jsonl", "--row", "id", "--column", "id"], "the same field"),
        (["texts.jsonl", "--memory-limit", "lots"], "2GB"),
        (["texts.jsonl", "--memory-limit", "1MB"], "--memory-limit"),
    ],
)
def test_bad_input_gets_one_message(arguments, message):
    result = run("cocluster", *arguments, "--out", "out", "--quiet", status=2)
    assert result.stdout == ""
    assert len(result.stderr.splitlines()) == 1
    assert message in result.stderr


def test_other_peoples_files_are_left_alone(tmp_path):
    (tmp_path / "rows.csv").write_text("mine")
    assert (
        "rows.csv" in run("cocluster", "texts.jsonl", "--out", ".", "--overwrite", status=2).stderr
    )
    assert "is a file" in run("cocluster", "texts.jsonl", "--out", "rows.csv", status=2).stderr
    assert (tmp_path / "rows.csv").read_text() == "mine"


def test_the_newsgroup_posts(data, tmp_path):
    command = ["cocluster", data / "text/20ng.jsonl.gz", "-k", "20", "--seed", "0", "--out", "out"]
    shown = subprocess.run(
        [sys.executable, "-m", "dcosim", *command], capture_output=True, check=True
    )
    assert json.loads((tmp_path / "out/summary.json").read_text())["scores"]["nmi"] >= 0.6
    for word in (b"hockey", b"encryption", b"israel", b"nasa", b"bike"):
        assert word in shown.stdout


def test_only_the_files_of_an_earlier_run_are_replaced(tmp_path):
    command = ["cocluster", "texts.jsonl", "-k", 3, "--out", "out"]
    run(*command)
    (tmp_path / "out/rows.parquet").write_text("mine")
    (tmp_path / "out/rows.csv").write_text("edited")
    assert "has been changed" in run(*command, status=2).stderr
    assert "not written by dcosim" in run(*command, "--parquet", "--overwrite", status=2).stderr
    run(*command, "--overwrite")
    assert (tmp_path / "out/rows.parquet").read_text() == "mine"


def test_results_may_lie_inside_the_input(tmp_path):
    (tmp_path / "posts").mkdir()
    for number, text in enumerate(little_texts(0)[0]):
        (tmp_path / f"posts/{number}.txt").write_text(text)
    first, again = (run("cocluster", "posts", "--out", "posts/out").stdout for _ in range(2))
    assert again == first


def test_classes_match_however_a_file_spells_them():
    frame = pd.read_json("texts.jsonl", lines=True).assign(label=[0] * 10 + [1] * 20)
    frame.to_csv("whole.csv", index=False)
    frame.assign(label=frame["label"].where(frame.index > 0)).to_csv("gaps.csv", index=False)
    assert "from 29 rows" in run("classify", "gaps.csv", "--out", "out").stdout
    assert "labels: 1.000" in run("predict", "out", "whole.csv").stderr
