"""Each mistake gets one message that says what, where and what to do."""

import numpy as np
import pytest
import scipy.sparse
from samples import blocks

import dcosim
from dcosim import (
    PLBM,
    SPLBM,
    Coclustering,
    MultiXSim,
    XSim,
    XSimBiclustering,
    XSimClassifier,
    XSimCoclustering,
)
from dcosim.errors import InputError, MissingFileError, PlanError, StoreError

A, Y, _ = blocks(0, 12, 9)
CLUSTERERS = [Coclustering, SPLBM, PLBM, XSimCoclustering, XSimBiclustering]


def with_entry(value, matrix=A):
    changed = matrix.copy()
    changed[7, 2] = value
    return changed


@pytest.mark.parametrize("estimator", [XSim, XSimClassifier, *CLUSTERERS])
@pytest.mark.parametrize(
    ("X", "message"),
    [
        (with_entry(np.nan), "NaN at row 7, column 2"),
        (scipy.sparse.csc_array(with_entry(-np.inf)), "infinity at row 7, column 2"),
        (A[:0], "no rows"),
        (A[0], "2 dimensions"),
        ("no/such/file.npz", "no/such/file.npz"),
    ],
)
def test_bad_matrices(estimator, X, message):
    with pytest.raises(InputError, match=message):
        estimator().fit(X, Y)


@pytest.mark.parametrize("estimator", [Coclustering, SPLBM, PLBM])
def test_negative_counts(estimator):
    with pytest.raises(InputError, match="row 7, column 2 is negative"):
        estimator(2).fit(with_entry(-1))
    with pytest.raises(InputError, match="row 7, column 2 is negative"):
        estimator(2).fit(A).predict(with_entry(-1))


@pytest.mark.parametrize("estimator", CLUSTERERS)
def test_too_many_clusters(estimator):
    with pytest.raises(InputError, match="n_clusters=13 is more than the 12 rows"):
        estimator(13).fit(A)
    with pytest.raises(InputError, match="0 rows with entries"):
        estimator(2).fit(0 * A)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (XSim(prune=40), "use 0.4"),
        (XSim(norm="L2"), "norm must be one of 'l1', 'l2'"),
        (XSim(n_iter=0), "n_iter must be a whole number"),
        (XSim(power=np.nan), "power must be"),
        (XSim(decay=0), "decay must be a number above 0"),
        (XSim(group_size=1), "group_size must be"),
        (XSim(random_state="7"), "random_state"),
        (XSim(row_prior=np.eye(12), group_size=4), "without group_size"),
        (SPLBM(2, algorithm="em"), "algorithm must be one of"),
        (SPLBM(2.5), "n_clusters must be"),
        (PLBM(2, n_column_clusters=0), "n_column_clusters must be"),
        (Coclustering("many"), "unless it is 'auto'"),
        (Coclustering(xsim=XSim(prune=40)), "use 0.4"),
        (Coclustering(xsim="fast"), "xsim must be an XSim"),
        (XSimCoclustering(2, xsim=XSim(sides="rows")), "sides='both'"),
        (XSimClassifier(between_class_weight=2), "between_class_weight"),
        (MultiXSim(xsim=XSim(group_size=8)), "cannot use group_size"),
    ],
)
def test_settings_are_checked_before_the_data_is_touched(model, message):
    with pytest.raises(InputError, match=message):
        model.fit("no/such/file.npz")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (XSim(row_prior=np.eye(9)), r"shape \(12, 12\)"),
        (XSim(column_prior=with_entry(0.5, np.eye(9))), r"not symmetric: \[2, 7\] and \[7, 2\]"),
        (XSim(column_prior=np.zeros((9, 9))), "1 on its diagonal"),
        (XSim(column_prior=with_entry(np.nan, np.eye(9))), "NaN"),
        (XSim(value_similarity={(0, 0): 1, (0, 1): 0, (1, 1): 1}), "holds the value 2"),
        (XSim(value_similarity=lambda a, b: a - b), "not symmetric"),
        (XSim(value_similarity=[1, 2]), "must be a dict"),
        (SPLBM(2, init=Y), "3 distinct labels"),
        (SPLBM(3, init=Y[:5]), "each of the 12 rows"),
    ],
)
def test_settings_that_do_not_suit_the_data(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(A)


def test_relations_and_classes():
    with pytest.raises(InputError, match=r"disagree on the number of 'm'.* 12 .* 9"):
        MultiXSim().fit({("m", "a"): A, ("m", "k"): A.T})
    with pytest.raises(InputError, match="dict of matrices"):
        MultiXSim().fit(A)
    with pytest.raises(InputError, match="only one class"):
        XSimClassifier().fit(A, np.zeros(12, int))
    with pytest.raises(InputError, match="12 rows but y has 5"):
        XSimClassifier().fit(A, Y[:5])


def test_an_unnamed_matrix_of_another_width():
    with pytest.raises(InputError, match="has 4 features, but XSim is expecting 9"):
        XSim().fit(A).similarity(A[:, :4])


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_folder_of_other_files_is_left_untouched(tmp_path, overwrite):
    (tmp_path / "thesis.tex").write_text("mine")
    fitted = XSim().fit(A)
    for attempt in (
        lambda: XSim(store=tmp_path, overwrite=overwrite).fit(A),
        lambda: dcosim.ingest(A, tmp_path, overwrite=overwrite),
        lambda: fitted.save(tmp_path, overwrite),
    ):
        with pytest.raises(StoreError, match=r"thesis\.tex"):
            attempt()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_store_is_never_written_over_by_a_call_that_reads_it(tmp_path):
    corpus = dcosim.ingest(A, tmp_path / "corpus")
    model = XSimCoclustering(2, store=tmp_path / "model").fit(A)
    prior = model.xsim_.column_similarity_
    for attempt in (
        lambda: dcosim.ingest(tmp_path / "corpus", tmp_path / "corpus", overwrite=True, min_df=3),
        lambda: dcosim.ingest(corpus.select_columns(3), tmp_path / "corpus", overwrite=True),
        lambda: SPLBM(2, store=tmp_path / "corpus", overwrite=True).fit(tmp_path / "corpus"),
        lambda: XSim(column_prior=prior, store=tmp_path / "model", overwrite=True).fit(A),
        lambda: model.xsim_.save(tmp_path / "model", overwrite=True),
    ):
        with pytest.raises(StoreError, match="this very call reads"):
            attempt()
    assert np.array_equal(corpus.to_scipy().toarray(), A)
    assert np.array_equal(dcosim.load(tmp_path / "model").labels_, model.labels_)


def test_an_overwritten_store_is_not_read_as_the_old_one(tmp_path):
    corpus = dcosim.ingest(A, tmp_path / "corpus")
    XSim().fit(A).save(tmp_path / "model")
    loaded = dcosim.load(tmp_path / "model")
    dcosim.ingest(2 * A, tmp_path / "corpus", overwrite=True)
    XSim().fit(A + 1).save(tmp_path / "model", overwrite=True)
    with pytest.raises(StoreError, match="overwritten"):
        corpus.to_scipy()
    with pytest.raises(StoreError, match="missing"):
        loaded.row_similarity_.compute()


def test_values_beyond_single_precision():
    with pytest.raises(InputError, match="too wide a range"):
        XSim(power=4).fit(with_entry(1e6))
    assert XSim(power=4).fit(with_entry(1e-9, A + 1)).row_similarity_.min() >= 0
    for scale in (1e36, 1e-40):
        with pytest.raises(InputError, match="too far from 1"):
            SPLBM(2).fit(A * scale)


def test_a_missing_store(tmp_path):
    with pytest.raises(MissingFileError, match="no store at"):
        dcosim.load(tmp_path / "typo")


class TestThePlan:
    def test_refuses_what_would_fill_the_disk(self, tmp_path):
        tall = scipy.sparse.eye_array(5_000_000, 50, format="csr")
        model = XSim(store=tmp_path / "store")
        assert not model.plan(tall).fits
        with pytest.raises(PlanError, match=r"on disk.*top_k"):
            model.fit(tall)
        with pytest.raises(PlanError, match=r"on disk.*group_size"):
            XSim(value_similarity=min, store=tmp_path / "store").fit(tall[:, :2])
        with pytest.raises(PlanError, match="select_columns"):
            XSimClassifier(store=tmp_path / "store").fit(tall.T, np.arange(50) % 2)
        assert not list(tmp_path.iterdir())

    def test_refuses_ward_on_too_many_rows(self):
        with dcosim.config(memory_limit="1GB"), pytest.raises(PlanError, match=r"Ward.*kmeans"):
            XSimCoclustering(2).fit(np.ones((20_000, 3)))

    def test_names_a_limit_that_fits(self):
        wide = scipy.sparse.random_array((9000, 9000), density=0.001, rng=0)
        with dcosim.config(memory_limit="380MB"):
            problem = XSim().plan(wide).problem
        with dcosim.config(memory_limit=problem.split("(--memory-limit) to ")[1].split(",")[0]):
            plan = XSim().plan(wide)
        assert plan.fits
        assert plan.memory <= plan.memory_limit
        assert "quadratic" in repr(plan)

    def test_a_limit_must_be_a_size(self):
        with pytest.raises(InputError, match="such as '2GB'"):
            dcosim.config(memory_limit="lots")
