"""The README and the examples run, the links hold, and a wheel works outside the checkout."""

import os
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import anndata
import dask.config
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

from dcosim._cli import main

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run_script(path, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [str(path), *arguments])
    with dask.config.set(dcosim={}):
        runpy.run_path(str(path), run_name="__main__")


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(example, monkeypatch, capfd):
    if example.stem == "cluster":  # its workers import the main module again
        subprocess.run([sys.executable, example], check=True)
    else:
        run_script(example, monkeypatch)
    assert capfd.readouterr().out.strip()


def follow(page):
    """Run a page's commands and then its Python, and return what the commands printed."""
    lines, printed = "".join(code_blocks(ROOT / page, "sh")).splitlines(), ""
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("dcosim ")]
    assert commands
    for _, *arguments in commands:
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        printed += result.stdout
    exec("".join(code_blocks(ROOT / page, "python")), {})
    return printed


def test_the_readme(monkeypatch, capsys):
    run_script(ROOT / "examples/scipy_docstrings.py", monkeypatch, "out/scipy-docstrings.jsonl")
    run_script(ROOT / "examples/tickets.py", monkeypatch)
    assert "App trouble" in follow("README.md")
    assert "bessel" in capsys.readouterr().out


def test_the_guide_for_tickets(monkeypatch, capsys):
    run_script(ROOT / "examples/tickets.py", monkeypatch)
    printed = follow("docs/tickets.md")
    assert re.search(r"App trouble +app,", printed)
    assert re.search(r"new .*wallet", printed)
    assert "confidential" not in Path("topics/clusters.csv").read_text()
    assert "refund" in pd.read_excel("topics/results.xlsx", "Averages")["title"][0]
    rows = pd.read_csv("topics/rows.csv", index_col="name")
    assert (len(rows), rows["cluster"]["T12"]) == (1_700, 3)
    assert re.search(r"wallet.* True", capsys.readouterr().out)


def test_the_guide_for_cleaning(monkeypatch, capsys):
    run_script(ROOT / "examples/crawl.py", monkeypatch)
    assert re.search(r"accept cookies +\S+ +[\d.]+ +0 ", follow("docs/cleaning.md"))
    assert capsys.readouterr().out.split().count("50") == 3
    unique, train, test = (
        pd.read_parquet(f"{name}.parquet")["text"].str.removesuffix(" (mirror)")
        for name in ("unique", "train", "test-set")
    )
    assert len(unique) == unique.nunique() == 1200
    assert sorted(train) == sorted(set(unique) - set(test))
    sample = pd.read_json("sample.jsonl", lines=True)
    assert sample["cluster"].value_counts().tolist() == [50] * 3
    assert not sample["text"].str.contains("cookies").any()


@pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr", "ignore:.*not unique")
def test_the_guide_for_cells(data, capsys):
    counts = scipy.sparse.load_npz(data / "cells/ifnb.npz").tocsr()
    genes, batches = (
        (data / f"cells/ifnb.{n}.txt").read_text().split() for n in ("terms", "batches")
    )
    cells = anndata.AnnData(counts, var=pd.DataFrame(index=genes))
    ctrl, stim = (cells[pd.Series(batches).eq(name).to_numpy()] for name in sorted(set(batches)))
    Path("runs").mkdir()
    for name, own in {"runs/ctrl": ctrl[::5], "runs/stim": stim[::5], "later": stim[1::10]}.items():
        own.copy().write_h5ad(f"{name}.h5ad")
    assert "T cells" in follow("docs/cells.md")
    assert "T cells" in capsys.readouterr().out
    assert "T cells" in set(pd.read_csv("cells/markers.csv")["title"])
    assert set(pd.read_csv("cells/rows.csv")["sample"]) == {"ctrl", "stim", "later"}


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_a_wheel_runs_the_main_job(tmp_path):
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--no-build-isolation", ROOT], check=True)
    [wheel] = tmp_path.glob("dcosim-*.whl")
    subprocess.run([*pip, "install", "--no-deps", "--target", "site", wheel], check=True)
    assert (tmp_path / "site/dcosim/py.typed").exists()
    (tmp_path / "texts.txt").write_text("red apple\nred plum\nfast car\nfast bike\n")
    alone = {"env": os.environ | {"PYTHONPATH": str(tmp_path / "site")}, "check": True}
    origin = "import dcosim; assert 'site/dcosim' in dcosim.__file__"
    subprocess.run([sys.executable, "-c", origin], **alone)
    subprocess.run(["site/bin/dcosim", "cocluster", "texts.txt", "-k", "2", "-o", "out"], **alone)
    assert "apple" in (tmp_path / "out/report.html").read_text()
