"""What a study of several samples gets back: markers, and an AnnData that scanpy can go on with."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from click.testing import CliRunner

import dcosim
from dcosim._cli import main
from dcosim._matrix.row_values import stored_if_long
from dcosim._results.markers import Strata
from dcosim._storage.folders import open_folder
from dcosim.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:::anndata", "ignore:::zarr", "ignore:.*not unique")
GENES = [f"T{n % 4}.{n}" for n in range(40)] + ["soup", "induced", "everywhere"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sample(name, sizes):
    """Cells of four types. Only sample b has "soup", and "induced" in its cells of type 1."""
    kinds = np.repeat(range(4), sizes)
    rates = 0.2 + 2 * (np.arange(43) % 4 == kinds[:, None])
    rates[:, 40:] = 0, 0, 30
    if name == "b":
        rates[:, 40], rates[:, 41] = 9, 9 * (kinds == 1)
    counts = np.random.default_rng(ord(name)).poisson(rates).astype(np.float32)
    obs = pd.DataFrame({"kind": kinds, "donor": name}, [f"{name}{n}" for n in range(len(kinds))])
    return anndata.AnnData(scipy.sparse.csr_matrix(counts), obs, pd.DataFrame(index=GENES))


def study():
    return anndata.concat([sample("a", [60, 15, 30, 0]), sample("b", [10, 70, 30, 20])])


def by_kind(cells, **options):
    """Return a model whose clusters are the types, and its corpus."""
    corpus, kinds = dcosim.ingest(cells, **options), cells.obs["kind"].to_numpy()
    model = dcosim.SPLBM(kinds.max() + 1, init=kinds, algorithm="hard", max_iter=1).fit(corpus)
    return model._change(_clusters=model._clusters.changed("types", labels=kinds)), corpus


def check_shares(table, cells, labels):
    assert set(table["cluster"]) == set(labels) - {-1}
    present = cells.to_df() > 0
    for line in table.itertuples():
        has, is_inside = present[line.name].to_numpy(), labels == line.cluster
        assert line.inside == pytest.approx(has[is_inside].mean(), abs=1e-4)
        assert line.outside == pytest.approx(has[~is_inside & (labels >= 0)].mean(), abs=1e-4)


def test_markers_leave_out_a_batchs_own_genes():
    cells = study()
    model, corpus = by_kind(cells)
    plain = model.markers(corpus, 50)
    check_shares(plain, cells, model.labels_)
    np.testing.assert_allclose(plain["score"], plain["inside"] - plain["outside"], atol=1e-9)
    assert {"soup", "induced"} < set(plain.query("cluster == 1")["name"])

    model, corpus = by_kind(cells, batch="donor")
    table = model.markers(corpus, 50)
    check_shares(table, cells, model.labels_)
    assert {"soup", "induced", "everywhere"}.isdisjoint(table["name"])
    best = model.markers(corpus)
    pd.testing.assert_frame_equal(best, table.query("rank <= 10").reset_index(drop=True))
    assert best["name"].str[1].astype(int).tolist() == np.repeat(range(4), 10).tolist()
    assert best["batches"].tolist() == [2] * 30 + [1] * 10
    for line in table.itertuples():
        gaps, weights = [], []
        for donor in "ab":
            own = cells[cells.obs["donor"] == donor]
            has, is_inside = own.to_df()[line.name] > 0, own.obs["kind"] == line.cluster
            if is_inside.any():
                gaps.append(has[is_inside].mean() - has[~is_inside].mean())
                weights.append(is_inside.sum() * (~is_inside).mean())
        assert line.score == pytest.approx(np.average(gaps, weights=weights))


def test_markers_are_the_same_from_many_tasks_and_stored_labels():
    cells = anndata.concat([study()] * 5, index_unique="-")
    model, corpus = by_kind(cells, batch="donor")
    expected = model.markers(corpus)
    with dcosim.config(block_size=1):
        labels = stored_if_long(model.labels_.astype(np.int32), open_folder("labels"))
        assert not isinstance(Strata.of(labels, 4, model._clusters.fields).batches, np.ndarray)
        model._change(_clusters=model._clusters.changed("store", labels=labels))
        pd.testing.assert_frame_equal(model.markers(corpus), expected)


def test_a_cluster_that_is_a_whole_batch_has_markers_that_no_batch_confirms():
    cells = anndata.concat([sample("a", [40, 0, 0, 0]), sample("c", [0, 40, 40, 0])])
    model, corpus = by_kind(cells, batch="donor")
    table = model.markers(corpus, 3)
    assert table["batches"].tolist() == [0] * 3 + [1] * 6
    assert table["name"].str[1].tolist() == list("000111222")
    dcosim.report(model, corpus, "report.html")
    assert Path("report.html").read_text().count("these may mark a batch") == 1


def test_markers_of_levels_of_one_cluster_and_of_what_has_none():
    cells = study()
    model = dcosim.Coclustering(8, random_state=0).fit(
        corpus := dcosim.ingest(cells, batch="donor")
    )
    check_shares(model.markers(corpus, level=1), cells, model.row_table(1)["cluster"].to_numpy())
    for wrong, words in (((corpus, 0), "n must"), ((cells[:50],), "has 50 rows")):
        with pytest.raises(InputError, match=words):
            model.markers(*wrong)
    assert model.coarsen(1).markers(corpus).empty
    signed = cells.X.toarray() - 1
    with pytest.raises(InputError, match="at least 0"):
        dcosim.XSimCoclustering(2, random_state=0).fit(signed).markers(signed)


def run(line):
    result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def test_the_folders_markers_follow_edits_and_updates():
    cells, later = study(), sample("c", [20, 20, 20, 20])
    cells.write_h5ad("study.h5ad")
    later.write_h5ad("later.h5ad")
    for line, known in (
        ("cocluster study.h5ad --batch donor -k 4 --seed 0 --parquet --out out", cells),
        ("edit out --merge 0,1 --set-aside 3 --rename 2=Mine", cells),
        ("update out later.h5ad", anndata.concat([cells, later])),
    ):
        run(line)
        table = pd.read_csv("out/markers.csv")
        check_shares(table, known, pd.read_csv("out/rows.csv")["cluster"].to_numpy())
    assert set(table.query("cluster == 2")["title"]) == {"Mine"}
    assert table["batches"].max() == 3
    assert pd.read_parquet("out/markers.parquet")["name"].tolist() == table["name"].tolist()
    cells.to_df().to_csv("plain.csv")
    run("cocluster plain.csv -k 4 --out out --overwrite")
    assert not list(Path("out").glob("markers.*"))

    Path("out/markers.csv").write_text("my own")
    run("cocluster study.h5ad -k 4 --out out --overwrite")
    assert Path("out/markers.csv").read_text() == "my own"


@pytest.fixture(scope="module")
def fitted():
    corpus = dcosim.ingest(study(), batch="donor")
    model = dcosim.Coclustering(8, random_state=0).fit(corpus)
    return model, corpus, model.transform(corpus)


def logged(cells):
    cells = cells.copy()
    cells.X = cells.X.log1p()
    return cells


def test_annotate_writes_the_levels_and_the_points_of_the_fitted_batches(fitted):
    model, _, points = fitted
    order = np.random.default_rng(0).permutation(len(points))[:100]
    cells = study()[order].copy()
    del cells.obs["donor"]
    cells.obs["c_level_9"] = cells.obs["c_level_9_mine"] = 0
    model.annotate(cells, "c")
    np.testing.assert_allclose(cells.obsm["X_c"], points[order], atol=1e-5)
    assert len(model.levels_) > 1
    for level in range(1, len(model.levels_)):
        groups = model.row_table(level)["cluster"][order]
        titles = model.cluster_table(level).set_index("cluster")["title"]
        assert cells.obs[f"c_level_{level}"].astype(int).tolist() == groups.tolist()
        assert cells.obs[f"c_level_{level}_title"].tolist() == titles[groups].tolist()
    assert [name for name in cells.obs if "9" in name] == ["c_level_9_mine"]
    cells.write_h5ad("cells.h5ad")


def test_annotate_finds_the_counts_or_asks_for_the_corpus(fitted, caplog):
    model, corpus, points = fitted
    with_layer, with_raw = logged(study()), study()
    with_layer.layers["counts"], with_raw.raw = study().X, study()
    for cells in (with_layer, with_raw[:, :20].copy()):
        model.annotate(cells)
        np.testing.assert_allclose(cells.obsm["X_dcosim"], points, atol=1e-5)
    for cells in (logged(study()), with_layer[:, :20].copy()):
        caplog.clear()
        cells = cells[::-1].copy()
        cells.obsm["X_dcosim"] = points
        model.annotate(cells)
        assert "X=corpus" in caplog.text
        assert not cells.obsm
        assert cells.obs["dcosim"].notna().all()
        model.annotate(cells, X=corpus)
        np.testing.assert_allclose(cells.obsm["X_dcosim"], points[::-1], atol=1e-5)


def test_annotate_does_not_take_logs_for_the_layer_that_was_named():
    model = dcosim.Coclustering(4, random_state=0).fit(dcosim.ingest(study(), layer="X"))
    for cells, has_points in ((study(), True), (logged(study()), False)):
        model.annotate(cells)
        assert ("X_dcosim" in cells.obsm) == has_points


def test_cells_that_were_not_fitted_are_placed_if_their_counts_are_there(fitted, caplog):
    model, corpus, points = fitted
    later = sample("c", [20, 20, 20, 20])
    both, expected = anndata.concat([later, study()]), np.vstack([model.transform(later), points])
    for X in (None, corpus):
        model.annotate(both, X=X)
        np.testing.assert_allclose(both.obsm["X_dcosim"], expected, atol=1e-5)
    model.annotate(both := logged(both), X=corpus)
    expected[:80] = np.nan
    np.testing.assert_allclose(both.obsm["X_dcosim"], expected, atol=1e-5)
    assert "80 cells were not fitted" in caplog.text
    with pytest.raises(InputError, match="no embedding"):
        by_kind(study())[0].annotate(both, X=corpus)
