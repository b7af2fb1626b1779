"""What people use for short texts and for cells. They need the benchmark extra."""

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.preprocessing import normalize


def vectors_kmeans(vectors, n_clusters, seed):
    return KMeans(n_clusters, n_init=3, random_state=seed).fit_predict(vectors)


def umap_hdbscan(vectors, seed=None):
    """BERTopic's default steps. Outliers go to the nearest centre. A seed means one thread."""
    from umap import UMAP

    reducer = UMAP(n_components=5, min_dist=0, metric="cosine", random_state=seed)
    labels = HDBSCAN(min_cluster_size=10, copy=True).fit_predict(reducer.fit_transform(vectors))
    centres = normalize([vectors[labels == k].mean(axis=0) for k in range(labels.max() + 1)])
    return np.where(labels < 0, (vectors @ centres.T).argmax(axis=1), labels)


def scanpy_leiden(counts, n_clusters, seed):
    """scanpy's usual steps, at resolution 1, or at the one that gives `n_clusters` if not None."""
    import scanpy

    cells = scanpy.AnnData(scipy.sparse.csr_matrix(counts, copy=True))
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    scanpy.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True)
    scanpy.pp.scale(cells, max_value=10)
    scanpy.pp.pca(cells, 50, random_state=seed)
    scanpy.pp.neighbors(cells, 15, random_state=seed)
    return _leiden(cells, n_clusters, seed)


def scanpy_harmony(counts, batches, n_clusters, seed):
    """The same, on 30 components of the genes that vary within batches, moved by Harmony."""
    import harmonypy
    import scanpy

    cells = scanpy.AnnData(scipy.sparse.csr_matrix(counts, copy=True))
    cells.obs["batch"] = pd.Categorical(batches)
    scanpy.pp.normalize_total(cells)
    scanpy.pp.log1p(cells)
    scanpy.pp.highly_variable_genes(cells, n_top_genes=2000, subset=True, batch_key="batch")
    scanpy.pp.scale(cells, max_value=10)
    scanpy.pp.pca(cells, 30, random_state=seed)
    found = harmonypy.run_harmony(
        cells.obsm["X_pca"], cells.obs, "batch", random_state=seed, verbose=False
    )
    cells.obsm["X_harmony"] = found.Z_corr
    scanpy.pp.neighbors(cells, 15, use_rep="X_harmony", random_state=seed)
    return _leiden(cells, n_clusters, seed)


def _leiden(cells, n_clusters, seed):
    import scanpy

    low, high = -3.0, 3.0
    for _ in range(12):
        middle = (low + high) / 2
        scanpy.tl.leiden(cells, np.exp(middle), flavor="igraph", n_iterations=2, random_state=seed)
        found = cells.obs["leiden"].nunique()
        if n_clusters in (None, found):
            break
        low, high = (low, middle) if found > n_clusters else (middle, high)
    return cells.obs["leiden"].cat.codes.to_numpy()
