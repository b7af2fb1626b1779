"""Clusters follow the type and not the batch, in a fit and in later samples."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.metrics import normalized_mutual_info_score as nmi

import dcosim
from dcosim import Coclustering
from dcosim.errors import InputError, StoreError
from dcosim.metrics import accuracy

N_GENES = 240


def sample(name, types=(0, 1, 2), each=60):
    """Each type has 40 markers. A sample has its own depth, and a factor for each gene."""
    random, truth = np.random.default_rng(list(name.encode())), np.repeat(types, each)
    rates = (1 + 3 * (np.arange(N_GENES) // 40 == truth[:, None])) * random.lognormal(0, 1, N_GENES)
    obs = pd.DataFrame({"donor": name, "kind": truth}, [f"{name}{i}" for i in range(len(truth))])
    counts = random.poisson(rates * random.uniform(0.2, 0.8)).astype(np.float32)
    return anndata.AnnData(scipy.sparse.csr_matrix(counts), obs)


def fit(cells, n_clusters=3, **settings):
    corpus = dcosim.ingest(cells, batch="donor")
    return Coclustering(n_clusters, random_state=0, **settings).fit(corpus)


@pytest.fixture(scope="module")
def study():
    return anndata.concat([sample(name) for name in "abc"])


@pytest.mark.parametrize("n_clusters", [3, "auto"])
def test_clusters_follow_the_types(study, n_clusters, caplog):
    plain = Coclustering(n_clusters, random_state=0).fit_predict(study.X)
    assert accuracy(study.obs["kind"], plain) < 0.7
    model = fit(study, n_clusters)
    assert accuracy(study.obs["kind"], model.labels_) > 0.99
    assert np.array_equal(model.predict(study), model.labels_)
    assert "told apart" not in caplog.text


def test_a_type_of_one_batch_stays_a_cluster():
    cells = anndata.concat([sample("a", (0, 1, 2, 3)), sample("b"), sample("c")])
    assert accuracy(cells.obs["kind"], fit(cells, 4).labels_) > 0.98


@pytest.mark.parametrize("seed", range(3))
def test_batches_that_are_types_are_said_to_be(data, caplog, seed):
    counts = scipy.sparse.load_npz(data / "cells/pbmc-sorted.npz").tocsr()
    kinds = np.array((data / "cells/pbmc-sorted.labels.txt").read_text().splitlines())
    chosen = np.flatnonzero(pd.Series(kinds).str.contains("(?i)mono|^b|cd19|nk"))[::2]
    obs = pd.DataFrame({"donor": kinds[chosen]}, chosen.astype(str))
    corpus = dcosim.ingest(anndata.AnnData(counts[chosen], obs), batch="donor")
    Coclustering(obs["donor"].nunique(), random_state=seed).fit(corpus)
    assert "batch and type cannot be told apart" in caplog.text


def test_a_new_sample_gets_the_fitted_types(study, tmp_path):
    fit(study).save(tmp_path / "model")
    model, new = dcosim.load(tmp_path / "model"), sample("d")
    number_of = model.labels_[[0, 60, 120]]
    assert np.mean(model.predict(new) == number_of[new.obs["kind"]]) > 0.98
    assert model.partial_fit(new).n_clusters_ == 3
    assert np.array_equal(model.predict(new), model.labels_[-180:])
    model.split(0, [study, new]).dissolve(3, [study, new])
    assert accuracy([*study.obs["kind"], *new.obs["kind"]], model.labels_) > 0.98


def test_cells_of_a_type_that_the_model_lacks_are_misfits(study):
    new = sample("d", (0, 0, 1, 1, 2, 2, 4), each=30)
    novelty, is_foreign = fit(study).novelty(new), (new.obs["kind"] == 4).to_numpy()
    assert np.median(novelty[is_foreign]) > 0.9
    assert np.median(novelty[~is_foreign]) < 0.6


def test_vectors_lose_their_batch_s_offset():
    random, kinds, sites = np.random.default_rng(0), np.arange(300) % 3, np.arange(300) // 100
    vectors = 3 * np.eye(30)[kinds] + 5 * np.eye(30)[10 + sites] + random.normal(0, 0.5, (300, 30))
    frame = pd.DataFrame({"text": random.choice(["aa bb", "bb cc", "cc aa"], 300), "site": sites})
    corpus = dcosim.ingest(frame, text="text", batch="site", vectors=vectors, max_df=1.0)
    assert nmi(kinds, Coclustering(3, random_state=0).fit_predict(corpus)) > 0.95


def test_other_batches_are_another_run(study, tmp_path):
    fit(study, store=tmp_path)
    swapped = study.copy()
    swapped.obs["donor"] = study.obs["donor"].to_numpy()[::-1]
    with pytest.raises(StoreError):
        fit(swapped, store=tmp_path)


def test_a_field_with_too_many_values_is_refused(study, monkeypatch):
    monkeypatch.setattr("dcosim._mixture.batches._MOST_CELLS", 2 * N_GENES)
    with pytest.raises(InputError, match="has 3 values"):
        fit(study)


@pytest.mark.parametrize("n_cells", [1, 5])
def test_a_batch_s_first_few_cells_do_not_fix_its_effect(study, n_cells):
    new = sample("d")
    first = new[:n_cells].copy()
    first.X[0], first.obs_names = 0, "first" + first.obs_names
    model = fit(study).partial_fit(first).partial_fit(new)
    assert accuracy(new.obs["kind"], model.labels_[-180:]) > 0.98
    assert accuracy(study.obs["kind"], model.predict(study)) > 0.99
