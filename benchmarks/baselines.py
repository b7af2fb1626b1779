"""What a competent user would write without dcosim."""

import gzip
import json

import dask.array as da
import numpy as np
import scipy.sparse
from scipy.special import softmax, xlogy
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.preprocessing import normalize


def scipy_xsim(A, n_iter, power=0.8, prune=0.6):
    """In memory, in single precision, in place wherever NumPy allows."""

    def half_step(B, S):
        G = (B @ B.T).toarray() if S is None else B @ (B @ S).T
        lengths = np.sqrt(G.diagonal())
        scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        G *= scales
        G *= scales[:, None]
        np.fill_diagonal(G, 1)
        position = int(prune * G.size)
        kept = np.partition(G, position, axis=None)[position] * np.float32(1 - 1e-5) <= G
        # Rooting first is quicker, for NumPy's power is slow on zeros.
        np.power(G, np.float32(1 / power), out=G)
        G *= kept
        return G

    B = A.astype(np.float32).power(np.float32(power))
    transposed, R, C = B.T.tocsr(), None, None
    for _ in range(n_iter):
        R, C = half_step(B, C), half_step(transposed, R)
    return R, C


def dask_xsim(A, n_iter, folder, power=0.8, prune=0.6, chunk=2048):
    """Stock dask.array over Zarr. Chunks are dense: with SciPy's, dask cannot multiply."""

    def stored(array, name):
        array.rechunk(chunk).to_zarr(f"{folder}/{name}", compressors=None)
        return da.from_zarr(f"{folder}/{name}")

    def half_step(B, S, name):
        G = stored(B @ B.T if S is None else (B @ S) @ B.T, f"{name}-raw")
        lengths = np.sqrt(da.diagonal(G).compute())
        scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
        G = G * scales * scales[:, None]
        cut = np.quantile(G[::16, ::16].compute(), prune)
        return stored(da.where(cut <= G, G ** np.float32(1 / power), 0), name)

    B = stored(da.from_array(A.astype(np.float32).power(np.float32(power)).toarray(), chunk), "B")
    R = C = None
    for at in range(n_iter):
        R, C = half_step(B, C, f"R{at}"), half_step(B.T, R, f"C{at}")
    return R, C


def scipy_splbm(A, labels, n_iter):
    """Soft EM for one start, in double precision. Gives the criterion."""
    A = A.astype(np.float64)
    transposed, r, c, total = A.T.tocsr(), A.sum(axis=1), A.sum(axis=0), A.sum()
    Z = np.eye(labels.max() + 1)[labels]
    T = transposed @ Z
    W = np.eye(Z.shape[1])[(T / (r @ Z)).argmax(axis=1)]

    def rates():
        inside, expected = np.einsum("jk,jk->k", T, W), (r @ Z) * (c @ W)
        return inside, inside / expected, (total - inside.sum()) / (total**2 - expected.sum())

    def memberships(evidence, totals, own, other_masses, diagonal, rest):
        scores = evidence * np.log(diagonal / rest) + np.log(own.mean(axis=0))
        return softmax(scores - np.outer(totals, other_masses * (diagonal - rest)), axis=1)

    inside, *gamma = rates()
    for _ in range(n_iter):
        Z = memberships(A @ W, r, Z, c @ W, *gamma)
        T = transposed @ Z
        W = memberships(T, c, W, r @ Z, *rates()[1:])
        inside, *gamma = rates()
        criterion = inside @ np.log(gamma[0]) + (total - inside.sum()) * np.log(gamma[1]) - total
        for M in (Z, W):
            criterion += xlogy(M.sum(axis=0), M.mean(axis=0)).sum() - xlogy(M, M).sum()
    return criterion


def count_vectorize(path, **settings):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        return CountVectorizer(**settings).fit_transform(json.loads(line)["text"] for line in lines)


def lsa_kmeans(A, n_clusters, seed):
    """tf-idf, 100 LSA dimensions, unit rows, and k-means with 10 starts."""
    weighted = TfidfTransformer(sublinear_tf=True).fit_transform(A)
    points = normalize(TruncatedSVD(100, random_state=seed).fit_transform(weighted))
    return KMeans(n_clusters, n_init=10, random_state=seed).fit_predict(points)


def svd_faiss(counts, n_clusters, seed=0):
    """What a good engineer would write for a large corpus: a randomised SVD, and faiss."""
    import faiss
    from sklearn.utils.extmath import randomized_svd

    rows = TfidfTransformer(sublinear_tf=True).fit_transform(counts).astype(np.float32)
    totals = np.ravel(rows.sum(axis=0))
    rows = rows @ scipy.sparse.diags_array((totals + totals.mean()) ** -0.5)
    left, values, _ = randomized_svd(rows, 400, n_iter=3, random_state=seed)
    points = np.ascontiguousarray(normalize(left * np.sqrt(values)), np.float32)
    kmeans = faiss.Kmeans(400, n_clusters, niter=20, spherical=True, seed=seed)
    kmeans.train(points)
    return kmeans.assign(points)[1]
