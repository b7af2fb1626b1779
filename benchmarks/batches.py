"""Cells from several samples: whether clusters follow the type or the batch."""

import subprocess
import sys
import tempfile

import anndata
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics import roc_auc_score

import dcosim

from .cluster_baselines import scanpy_harmony
from .common import folder_named_by, seconds, show

STUDIES = ["ifnb", "rnamix", "mixology"]
SEEDS = range(3)


def _study(name):
    folder = folder_named_by("DCOSIM_DATA") / "cells"
    counts = scipy.sparse.csr_array(scipy.sparse.load_npz(folder / f"{name}.npz"), dtype=np.float32)
    files = [folder / f"{name}.{part}.txt" for part in ("labels", "batches")]
    return counts, *(np.array(f.read_text().splitlines()) if f.exists() else None for f in files)


def _corpus(counts, batches, store=None):
    if batches is None:
        return dcosim.ingest(counts, store)
    obs = pd.DataFrame({"sample": pd.Categorical(batches)}, np.arange(len(batches)).astype(str))
    return dcosim.ingest(anndata.AnnData(counts, obs), store, batch="sample")


def _fit(counts, batches, n_clusters, seed):
    return dcosim.Coclustering(n_clusters, random_state=seed).fit(_corpus(counts, batches))


def _ours(*arguments):
    return _fit(*arguments).labels_


def _compare(what, cluster):
    of_types, of_batches = {}, {}
    for name in STUDIES:
        counts, types, batches = _study(name)
        found = [cluster(counts, batches, len(set(types)), seed) for seed in SEEDS]
        of_types[name] = np.mean([nmi(types, each) for each in found])
        of_batches[name] = np.mean([nmi(batches, each) for each in found]) - nmi(batches, types)
    show(f"{what}, with the types", **of_types, mean=np.mean(list(of_types.values())))
    show("  with the batch, above the types", **of_batches, mean=np.mean(list(of_batches.values())))


def batch_nmi():
    """NMI with the types and with the batch on three studies, beside scanpy with Harmony."""
    _compare("Coclustering", _ours)
    _compare("Harmony", scanpy_harmony)


def _best_f1(found, members):
    shared = np.bincount(found[members] + 1)
    return 2 * shared.max() / (members.sum() + (found + 1 == shared.argmax()).sum())


def _joint_f1(found, members):
    """Return the F1 of all the clusters that are mostly members: B cells may be active or not."""
    is_theirs = pd.Series(members).groupby(found).transform("mean").to_numpy() > 0.5
    return 2 * (is_theirs & members).sum() / (is_theirs.sum() + members.sum())


def over_correction():
    """A type that one batch lacks, and batches that are only chance."""
    counts, types, batches = _study("ifnb")
    is_b = np.char.startswith(types, "B")
    for name in np.unique(batches):
        kept = ~is_b | (batches != name)
        count = len(set(types[kept]))
        found = [_ours(counts[kept], batches[kept], count, seed) for seed in SEEDS]
        best, joint = (
            np.mean([f(each, is_b[kept]) for each in found]) for f in (_best_f1, _joint_f1)
        )
        show(f"No B cells in {name}", F1_of_the_best_cluster=best, of_all_theirs=joint)
    counts, types, _ = _study("pbmc3k")
    dealt = np.random.default_rng(0).integers(4, size=len(types))
    scores = {
        what: np.mean([nmi(types, _ours(counts, given, len(set(types)), seed)) for seed in SEEDS])
        for what, given in (("random_batches", dealt), ("none", None))
    }
    show("pbmc3k", **scores)


def new_sample():
    """Fitted on ifnb's control cells: NMI of the stimulated ones, and novelty of a lacking type."""
    counts, types, batches = _study("ifnb")
    old, count, scores = batches == min(batches), len(set(types)), []
    lacking, new = old & ~np.char.startswith(types, "B"), _corpus(counts[~old], batches[~old])
    for seed in SEEDS:
        found = [
            _fit(counts[old], batches[old], count, seed).predict(new),
            _fit(counts[old], None, count, seed).predict(counts[~old]),
            _ours(counts, batches, count, seed)[~old],
        ]
        novelty = _fit(counts[lacking], batches[lacking], count - 2, seed).novelty(new)
        told = roc_auc_score(np.char.startswith(types[~old], "B"), novelty)
        scores.append([*(nmi(types[~old], each) for each in found), told])
    names = "predicted", "with_no_batch", "joint_fit", "AUROC_of_B_cells"
    show("Stimulated cells", **dict(zip(names, np.mean(scores, axis=0), strict=True)))


def _write_planted(folder, n_cells, n_batches=50, depth=600):
    """Draw cells from the profiles of ifnb's types, with a factor for each batch and gene."""
    counts, types, _ = _study("ifnb")
    kinds, names = pd.factorize(types)
    profiles = np.array([counts[kinds == k].sum(axis=0) for k in range(len(names))], float)
    random, size, truth = np.random.default_rng(0), n_cells // n_batches, []
    var = pd.DataFrame(index=[f"gene{j}" for j in range(counts.shape[1])])
    for batch in range(n_batches):
        truth.append(own := np.sort(random.choice(kinds, size)))
        rates = profiles * random.lognormal(0, 0.5, counts.shape[1])
        genes = [
            random.choice(len(rate), depth * (own == k).sum(), p=rate / rate.sum())
            for k, rate in enumerate(rates)
        ]
        places = np.arange(size).repeat(depth), np.concatenate(genes)
        drawn = scipy.sparse.csr_matrix(
            (np.ones(size * depth, np.float32), places), (size, len(var))
        )
        obs = pd.DataFrame(index=[f"cell{i}" for i in range(size)])
        anndata.AnnData(drawn, obs, var).write_h5ad(f"{folder}/sample{batch:02}.h5ad")
    return np.concatenate(truth), len(names)


_FIT = """
import sys, time, numpy, dcosim
corpus, began = dcosim.ingest(sys.argv[1] + "/*.h5ad", sys.argv[1] + "/corpus"), time.perf_counter()
model = dcosim.Coclustering(int(sys.argv[2]), random_state=0).fit(corpus)
print(time.perf_counter() - began)
numpy.save(sys.argv[1] + "/labels.npy", model.labels_)
"""


def million_cells(sizes=(250_000, 1_000_000)):
    """Planted cells in 50 files, read and fitted under 2 GiB."""
    for n_cells in sizes:
        with tempfile.TemporaryDirectory() as folder:
            (truth, count), printed = _write_planted(folder, n_cells), []
            command = [folder_named_by("DCOSIM_TOOLS") / "capped", "2G", sys.executable, "-c", _FIT]
            command += [folder, str(count)]
            total = seconds(lambda c=command, p=printed: p.append(subprocess.check_output(c)))
            score = nmi(truth, np.load(f"{folder}/labels.npy"))
        show(f"{n_cells:,} cells, cap 2G", seconds=total, of_the_fit=float(printed[0]), NMI=score)


CASES = [batch_nmi, over_correction, new_sample, million_cells]
