"""Slow, dense, double-precision versions of the methods. They share no code with dcosim."""

import numpy as np
from scipy.special import softmax, xlogy


def mirrored(matrix):
    return np.tril(matrix) + np.tril(matrix, -1).T


def divide(products, first, second):
    scale = np.outer(first, second)
    return np.divide(products, scale, out=np.zeros_like(products), where=scale > 0)


def signed_power(values, power):
    return np.sign(values) * np.abs(values) ** power


def cross(X, Y, S, norm="l2", power=0.8, decay=1.0):
    """Steps 1 to 4, between the rows of X and those of Y."""
    first, second = signed_power(X, power), signed_power(Y, power)

    def lengths(B):
        if norm == "l1":
            return np.abs(B).sum(axis=1)
        return np.sqrt(np.maximum(np.diag(B @ S @ B.T), 0))

    ratio = divide(first @ S @ second.T, lengths(first), lengths(second))
    return signed_power(ratio, 1 / power) * decay


def unpruned(A, S, **settings):
    result = mirrored(cross(A, A, S, **settings))
    np.fill_diagonal(result, 1)
    return result


def threshold(matrix, prune):
    return np.sort(matrix, axis=None)[min(int(prune * matrix.size), matrix.size - 1)]


def pruned(matrix, prune):
    if prune == 0:
        return matrix
    cut = threshold(matrix, prune)
    return np.where((matrix < cut - 1e-5 * abs(cut)) & ~np.eye(len(matrix), dtype=bool), 0, matrix)


def half_step(A, S, prune=0.0, **settings):
    return pruned(unpruned(A, S, **settings), prune)


def xsim(A, n_iter, R=None, C=None, for_columns=None, after_rows=1, step=half_step, **settings):
    """R and C after n_iter iterations."""
    R = np.eye(A.shape[0]) if R is None else R
    C = np.eye(A.shape[1]) if C is None else C
    other = A if for_columns is None else for_columns
    for _ in range(n_iter):
        R, C = step(A, C, **settings) * after_rows, step(other.T, R, **settings)
    return R, C


def best_mask(values, count):
    """Each row's `count` largest non-zero entries. Among equals the earlier wins."""
    order = np.argsort(np.where(values != 0, -values, np.inf), axis=1, kind="stable")
    return (np.argsort(order, axis=1) < count) & (values != 0)


def expanded(B, S, count, weight, norms):
    added = B @ (S - np.diag(np.diag(S))) * norms
    added = added * best_mask(added, count)
    lengths, sums = np.linalg.norm(B, axis=1), np.abs(B).sum(axis=1)
    scale = np.linalg.norm(added, axis=1) * sums**2
    return B + added * (weight * lengths**3 / np.where(scale > 0, scale, np.inf))[:, None]


def sparse_half_step(A, S, top_k, prune=0.0, expand=0, norms=1, power=0.8, most=None, **settings):
    if expand:
        filled = expanded(signed_power(A, power), S, top_k, expand, norms)
        A, S = signed_power(filled, 1 / power), np.eye(len(S))
    whole, identity = unpruned(A, S, power=power, **settings), np.eye(len(A))
    kept = best_mask(whole - identity, top_k)
    kept = kept | kept.T
    if most is not None:
        strong = best_mask(whole * kept, most)
        kept = strong & strong.T
    return pruned(whole * kept + identity, prune)


def sparse_xsim(A, n_iter, R=None, C=None, expand=0, **settings):
    R = np.eye(A.shape[0]) if R is None else R
    C = np.eye(A.shape[1]) if C is None else C
    B, norms = signed_power(A, settings.get("power", 0.8)), 1
    for left in reversed(range(n_iter)):
        settings["most"] = 5 * settings["top_k"] if left else None
        rows = sparse_half_step(A, C, expand=expand, norms=norms, **settings)
        is_l1 = settings.get("norm") == "l1"
        norms = np.abs(B).sum(axis=0) if is_l1 else np.sqrt(np.diag(B.T @ R @ B))
        R, C = rows, sparse_half_step(A.T, R, **settings)
    return R, C


def valued_half_step(A, S, likeness):
    pairs = np.vectorize(likeness, otypes=[float])(A[:, None, :, None], A[None, :, None, :])
    products = np.einsum("ijlh,lh->ij", pairs, S)
    lengths = np.sqrt(np.maximum(np.diag(products), 0))
    result = mirrored(divide(products, lengths, lengths))
    np.fill_diagonal(result, 1)
    return result


def grouped(R, groups):
    """R within groups alone, weighted to stand for all of it."""
    sizes = np.bincount(groups)[groups]
    result = R * (groups[:, None] == groups) * (len(R) - 1) / np.maximum(sizes - 1, 1)
    np.fill_diagonal(result, 1)
    return result


def multi_xsim(relations, weights, n_iter, **settings):
    sizes = {
        kind: n for pair, A in relations.items() for kind, n in zip(pair, A.shape, strict=True)
    }
    current = {kind: np.eye(size) for kind, size in sizes.items()}
    for _ in range(n_iter):
        given = {kind: [] for kind in sizes}
        for (first, second), A in relations.items():
            weight = weights[first, second]
            given[first].append((half_step(A, current[second], **settings), weight))
            given[second].append((half_step(A.T, current[first], **settings), weight))
        current = {
            kind: sum(part * weight for part, weight in parts) / sum(w for _, w in parts)
            for kind, parts in given.items()
        }
    return current


def classifier_columns(A, y, weight, between, prune=0.0):
    extended = np.hstack([A, weight * np.eye(y.max() + 1)[y]])
    damping = np.where(y[:, None] == y, 1, between)
    C = xsim(extended, 4, after_rows=damping, norm="l1", power=1, prune=prune)[1]
    return C[: A.shape[1], : A.shape[1]]


def standardised(A, axis):
    spread = A.std(axis=axis, keepdims=True)
    return (A - A.mean(axis=axis, keepdims=True)) / np.where(spread > 1e-12, spread, np.inf)


def embedding(A, C, count):
    B = A / np.abs(A).sum(axis=1, keepdims=True)
    B = B - B.mean(axis=0)
    values, vectors = np.linalg.eigh(B @ C @ B.T)
    points = vectors[:, -count:] * np.sqrt(values[-count:])
    return points / np.linalg.norm(points, axis=1, keepdims=True)


def block_em(A, Z, W, n_iter, diagonal, hard=False):
    """EM from these memberships. Gives W, γ and the criterion after each iteration."""
    r, c, total = A.sum(axis=1), A.sum(axis=0), A.sum()

    def rates():
        s, expected = Z.T @ A @ W, np.outer(Z.T @ r, W.T @ c)
        if not diagonal:
            return s / expected
        shared = (total - np.trace(s)) / (total**2 - np.trace(expected))
        return np.where(np.eye(len(s)), s / expected, shared)

    def memberships(matrix, totals, own, other, other_totals, gamma):
        scores = np.log(own.mean(axis=0)) + matrix @ other @ np.log(gamma).T
        scores -= np.outer(totals, gamma @ (other.T @ other_totals))
        return np.eye(len(gamma))[scores.argmax(axis=1)] if hard else softmax(scores, axis=1)

    history = []
    for _ in range(n_iter):
        Z = memberships(A, r, Z, W, c, rates())
        W = memberships(A.T, c, W, Z, r, rates().T)
        fit = (Z.T @ A @ W * np.log(rates())).sum() - total
        sides = [xlogy(M.sum(axis=0), M.mean(axis=0)).sum() - xlogy(M, M).sum() for M in (Z, W)]
        history.append(fit + sum(sides))
    return W, rates(), np.array(history)
