"""What holds for every estimator, and for the package as a whole."""

import gc
import pickle
import subprocess
import sys

import numpy as np
import pytest
from fitted import KINDS, assert_same, fit, results_of
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator
from test_coclustering import little_texts

import dcosim

_TAKEN_FOR_A_CLASSIFIER = "it reads classifier_tags from whatever has predict_proba"
FOR_COUNTS = {
    "check_clustering": "it gives negative values, whatever the positive_only tag says",
    "check_estimator_sparse_array": _TAKEN_FOR_A_CLASSIFIER,
    "check_estimator_sparse_matrix": _TAKEN_FOR_A_CLASSIFIER,
}
WAIVED = {
    "XSim": {},
    "XSimClassifier": {},
    "SPLBM": FOR_COUNTS,
    "PLBM": FOR_COUNTS,
    "Coclustering": FOR_COUNTS,
    "XSimCoclustering": {},
    "XSimBiclustering": {"check_clustering": "a row of two values standardises to 1 and -1"},
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", WAIVED)
def test_scikit_learns_checks(name):
    model = getattr(dcosim, name)()
    if "n_init" in model.get_params():
        model.set_params(n_init=2, max_iter=5)
    if name == "Coclustering":
        model.set_params(n_clusters=2)
    outcomes = check_estimator(model, expected_failed_checks=WAIVED[name], on_fail=None)
    failures = {o["check_name"]: repr(o["exception"]) for o in outcomes if o["status"] == "failed"}
    assert failures == {}
    assert {o["check_name"] for o in outcomes if o["status"] == "xfail"} == set(WAIVED[name])


def test_xsim_works_in_a_pipeline():
    steps = CountVectorizer(), dcosim.XSim(n_components=2), LogisticRegression()
    assert make_pipeline(*steps).fit(*little_texts(0)).score(*little_texts(1)) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_saving_pickling_and_cloning_keep_the_results(kind, tmp_path):
    with dcosim.config(memory_limit="345MiB", scratch=tmp_path / "scratch", block_size=8):
        model = fit(kind)
    expected, pickled, parameters = (
        results_of(model),
        pickle.dumps(model),
        clone(model).get_params(),
    )
    model.save(tmp_path / "saved")
    del model
    gc.collect()
    assert not list(tmp_path.glob("scratch/*"))
    loaded = dcosim.load((tmp_path / "saved").rename(tmp_path / "moved"))
    assert loaded.get_params().keys() == parameters.keys()
    with dcosim.config(block_size=8):
        assert_same(results_of(loaded), expected)
        assert_same(results_of(pickle.loads(pickled)), expected)


@pytest.mark.parametrize("kind", KINDS)
def test_a_named_store_gives_the_same_results_and_keeps_no_work(kind, tmp_path):
    expected = results_of(fit(kind))
    assert_same(results_of(fit(kind, store=tmp_path)), expected)
    assert_same(results_of(dcosim.load(tmp_path)), expected)
    assert not list(tmp_path.glob("work-*"))


@pytest.mark.filterwarnings("ignore:.*noisy")
@pytest.mark.parametrize("kind", KINDS)
def test_numpy_integers_serve_as_parameters(kind):
    counts = {n: np.uint8(v) for n, v in KINDS[kind]().get_params().items() if type(v) is int}
    assert_same(results_of(fit(kind, **counts)), results_of(fit(kind)))


def test_the_seed_is_recorded_when_none_is_given():
    A = np.random.default_rng(0).poisson(1, (60, 20))
    first = dcosim.SPLBM(5, init="random").fit(A)
    again = dcosim.SPLBM(5, init="random", random_state=first.seed_).fit(A)
    assert np.array_equal(first.criterion_history_, again.criterion_history_)


def test_saving_never_destroys_another_store_or_its_own(tmp_path):
    model = fit("XSim", store=tmp_path)
    model.save(tmp_path, overwrite=True)
    with pytest.raises(ValueError, match="overwrite=True"):
        fit("SPLBM").save(tmp_path)
    assert_same(results_of(dcosim.load(tmp_path)), results_of(model))


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout


def test_help_loads_nothing_heavy():
    shown = python(
        "import sys; from dcosim._cli import main\n"
        "main(['cocluster', '--help'], standalone_mode=False)\n"
        "print(sorted({'numba', 'dask', 'sklearn', 'numpy'} & set(sys.modules)))"
    )
    assert "--memory-limit" in shown
    assert shown.endswith("[]\n")


def test_a_second_run_compiles_nothing():
    code = (
        "import dcosim; from numba.core import event\n"
        "with event.install_recorder('numba:compile') as seen:\n"
        "    corpus = dcosim.datasets.make_corpus(200, 50, 3, random_state=0)\n"
        "    for model in dcosim.Coclustering(), dcosim.SPLBM(), dcosim.XSim(): model.fit(corpus)\n"
        "print(len(seen.buffer))"
    )
    assert python(code) == "0\n" or python(code) == "0\n"


def test_a_new_cache_starts_from_the_kernels_of_an_image(tmp_path, monkeypatch):
    code = (
        "import numpy as np; from dcosim._kernels.tiles import mirror\n"
        "mirror(np.eye(2, dtype='f4')); print(len(mirror.stats.cache_hits))"
    )
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "image"))
    assert python(code) == "0\n"
    monkeypatch.setenv("DCOSIM_KERNELS", str(tmp_path / "image"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "pod"))
    assert python(code) == "1\n"
