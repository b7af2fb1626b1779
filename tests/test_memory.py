"""Each kind of work, on more data than its memory cap holds."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import unavailable

CAP = "800M"
SET_UP = "import dcosim; from dcosim.datasets import make_corpus; dcosim.config(scratch='.')"
#: Each case makes its data under the cap, for files that were cached before would not count.
CASES = {
    "exact XSim": """
corpus = make_corpus(15_000, 9_000, 5, mean_length=40, random_state=0)
model = dcosim.XSim().fit(corpus)
assert model.plan(corpus).disk > 2**30
near = model.row_neighbors(1)
assert (corpus.labels[near["name"]] == corpus.labels[near["neighbor"]]).mean() > 0.5
""",
    "XSim in groups": """
corpus = make_corpus(220_000, 1_000, 5, mean_length=20, random_state=0)
model = dcosim.XSim(group_size=1024, sides="columns").fit(corpus)
assert model.plan(corpus).disk > 800 * 2**20
assert model.column_neighbors(1, of=[501])["neighbor"][0] % 5 == 1
""",
    "XSim with top_k": """
corpus = make_corpus(60_000, 30_000, 5, mean_length=12, random_state=0).weighted()
model = dcosim.XSim(top_k=10).fit(corpus)
near = model.row_neighbors(1)
assert (corpus.labels[near["name"]] == corpus.labels[near["neighbor"]]).mean() > 0.3  # chance: 0.2
""",
    "SPLBM and Coclustering": """
corpus = make_corpus(1_000_000, 5_000, 5, "corpus", mean_length=170, random_state=0)
assert 8 * corpus.nnz > 800 * 2**20
for model in dcosim.SPLBM(5, algorithm="soft", n_init=2), dcosim.Coclustering(5):
    assert dcosim.metrics.accuracy(corpus.labels, model.fit_predict(corpus)) > 0.95
""",
    "ingest": """
words = [f"w{number}x" for number in range(50_000)]
with open("texts.txt", "w") as file:
    for first in range(120_000):
        print(" ".join(words[first % 49_000 : first % 49_000 + 400]), file=file)
assert dcosim.ingest("texts.txt", "corpus", min_df=1).nnz == 120_000 * 400
""",
}


@pytest.fixture(scope="module")
def capped():
    tool = Path(os.environ.get("DCOSIM_TOOLS", "")).resolve() / "capped"
    if not tool.exists():
        unavailable("DCOSIM_TOOLS does not name a folder with `capped`")
    if subprocess.run([tool, CAP, "true"], capture_output=True).returncode:
        pytest.skip("this machine cannot cap a process's memory")
    return [tool, CAP]


@pytest.mark.parametrize("case", CASES)
def test_finishes_under_a_cap(case, capped, tmp_path):
    code = SET_UP + CASES[case]
    done = subprocess.run(
        [*capped, sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
