"""Views of a sample's rows: embeddings through χ-Sim's terms, by rare terms, and by vectors."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .._embedding.eigen import leading_of_matrix
from .._embedding.projection import learn_projection, projection_memory, unit_rows
from .._embedding.staged import (
    Search,
    is_staged,
    learn_in_stages,
    parts_of,
    staged_bytes,
    staged_memory,
)
from .._kernels.product import empty, panel_of, times
from .._matrix.matrix import BlockMatrix
from .._matrix.profile import Profile, row_sums
from .._matrix.rows import Rows, stack
from .._matrix.steps import reciprocal, unit_sum_rows, with_values
from .._runtime.run import Run, discard
from .._runtime.stage import Task, run_stage
from .._storage.folders import Folder
from .._types import Array, Sparse
from .._xsim.embed import smoother, smoother_memory
from .axes import JoinedAxes, joined, keeping_terms
from .related import XSIM_COLUMNS, RelatedTerms

TERM_VIEWS = ("rarity", "xsim")
#: Vectors are reduced to this many principal components.
VECTOR_DIMENSIONS = 128
#: Axes are scaled by this power of their eigenvalues.
_POWER = 0.25
#: The share of a typical column total that is added to each, so that rare ones do not dominate.
_REGULARISER = 0.1
_DEPTH = 3

#: Gives what χ-Sim's view needs. A resumed run that has its embedding never asks.
Relate = Callable[[], RelatedTerms]


@dataclass(frozen=True)
class Space:
    """A folder with the sample's points in each view, and the axes that place any row."""

    folder: Folder
    n_rows: int
    #: The terms that the sample uses. The axes have no others.
    terms: Array
    #: The dimensions of each view of the terms, and of the vectors' view; 0 with no vectors.
    width: int
    vector_width: int
    views: tuple[str, ...]
    #: Whether it has all the views that it could. If not, it has no axes.
    is_full: bool

    @property
    def n_terms(self) -> int:
        return len(self.terms)

    @property
    def is_staged(self) -> bool:
        return bool(self.views) and is_staged(self.n_rows, self.width, _DEPTH, not self.is_full)

    @property
    def parts(self) -> list[slice]:
        return parts_of(self.n_rows) if self.is_staged else [slice(0, self.n_rows)]

    def _read(self, name: str, height: int) -> Array:
        return self.folder.read(name).view(np.float32).reshape(height, -1)

    def _points(self, view: str, part: slice) -> Array:
        return self._read(f"{view}-points-{part.start}", part.stop - part.start)

    def _joined(self, part: slice, dimensions: int | None, views: tuple[str, ...]) -> Array:
        terms = [self._points(view, part)[:, :dimensions] for view in views]
        vectors = unit_rows(self._points("vectors", part)) if self.vector_width else None
        return joined(terms, vectors)

    def _stacked(self, read: Callable[[slice], Array]) -> Array:
        """Return all the parts, holding one at a time: fresh memory is slow to come by."""
        first, *others = self.parts
        if not others:
            return read(first)
        points = empty(self.n_rows, (top := read(first)).shape[1])
        points[first] = top
        for part in others:
            points[part] = read(part)
        return points

    def keep_points(self, view: str, part: slice, points: Array) -> float:
        """Return the sum of their square lengths."""
        self.folder.write(f"{view}-points-{part.start}", np.ascontiguousarray(points))
        return np.square(points, dtype=float).sum()

    def keep_axes(self, view: str, axes: Array, squares: float) -> None:
        """Keep them at the scale that gives the sample's points a mean square length of 1."""
        scale = np.float32(reciprocal(np.sqrt(squares / self.n_rows)))
        is_used = np.asarray(axes.any(axis=0))
        self.folder.write(f"{view}-terms", is_used)
        self.folder.write(f"{view}-axes", axes.compress(is_used, axis=1) * scale)

    def keep_joined(self, part: slice) -> None:
        self.folder.write(f"joined-points-{part.start}", self._joined(part, None, self.views))

    def points(self, dimensions: int | None = None, views: tuple[str, ...] = ()) -> Array:
        """Return the sample's points in some or all views of the terms, joined with the vectors."""
        views = tuple(view for view in views or self.views if view in self.views)
        if dimensions in (None, self.width) and views == self.views and self.is_full:
            return self._stacked(partial(self._points, "joined"))
        return self._stacked(lambda part: self._joined(part, dimensions, views))

    def parts_of_points(self) -> Iterator[Array]:
        """Yield a full space's `points()`, a part at a time."""
        return (self._points("joined", part) for part in self.parts)

    def vector_points(self) -> Array:
        return self._stacked(lambda part: unit_rows(self._points("vectors", part)))

    def axes(self) -> JoinedAxes:
        terms = np.zeros((len(self.views), self.width, self.n_terms), np.float32)
        for view, whole in zip(self.views, terms, strict=True):
            is_used = self.folder.read(f"{view}-terms").view(bool)
            kept = self.folder.read(f"{view}-axes").view(np.float32)
            whole[:, is_used] = kept.reshape(self.width, is_used.sum())
        if not self.vector_width:
            return JoinedAxes(terms, None, self.terms)
        return JoinedAxes(terms, self._read("vectors-axes", self.vector_width), self.terms)


def terms_in(rows: Rows, n_terms: int) -> Sparse:
    block = rows.read_single()
    return block if block.shape[1] == n_terms else stack([block[:, :n_terms]], n_terms)


@dataclass(frozen=True, eq=False)
class _TermView:
    name: str
    search: Search
    #: From the axes of the searched rows to those of the terms.
    spread: Callable[[Array], Array]
    #: The searched rows before each was divided by its sum, if it was.
    undivided: Rows | None = None


def _scaled_terms(scales: Array, block: Sparse) -> Sparse:
    terms = block if block.shape[1] == len(scales) else block[:, : len(scales)]
    return with_values(terms, terms.data * scales.take(terms.indices))


def _spread_over(targets: Array, axes: Array) -> Array:
    return axes.take(targets, axis=1) * (targets >= 0)


def _term_views(
    sample: BlockMatrix, profile: Profile, space: Space, relate: Relate | None, run: Run
) -> list[_TermView]:
    """Return the views by all terms, each divided by the root of its total, and through χ-Sim."""
    df, totals = profile.df[space.terms], profile.column_totals[space.terms]
    typical = totals @ df / max(df.sum(), 1)
    scales = reciprocal(np.sqrt(totals + _REGULARISER * typical)).astype(np.float32)

    def search(name: str, rows: BlockMatrix) -> Search:
        folder = run.work / "searches" / name
        return Search(rows.whole(), space.width, run.key(name), folder, _POWER, centred=False)

    scaled = sample.changed(partial(_scaled_terms, scales), space.n_terms)
    views = [_TermView("rarity", search("rarity", scaled), partial(np.multiply, scales))]
    if relate is not None:
        related = relate()
        spread = partial(_spread_over, related.choice.targets[space.terms])
        through_xsim = replace(
            search("xsim", related.rows.changed(unit_sum_rows)),
            smoother=partial(smoother, related.similarity),
        )
        views.append(_TermView("xsim", through_xsim, spread, related.rows.whole()))
    return views


def _embed_terms(rows: Rows, space: Space, view: _TermView) -> None:
    gram, random = view.search.gram(), np.random.default_rng(view.search.key)
    found = learn_projection(
        gram.rows, space.width, random, gram.smooth, _POWER, centred=False, depth=_DEPTH
    )
    axes = view.spread(found.axes)
    points = times(terms_in(rows, space.n_terms), panel_of(axes), len(axes)).T
    space.keep_axes(view.name, axes, space.keep_points(view.name, space.parts[0], points))


def _place_part(space: Space, view: _TermView, part: slice) -> float:
    points = view.search.points(part)
    if view.undivided is not None:
        points *= row_sums(view.undivided.window(part.start, part.stop).read_single())[:, None]
    return space.keep_points(view.name, part, points)


def _keep_axes(space: Space, view: _TermView, squares: float) -> None:
    space.keep_axes(view.name, view.spread(view.search.axes()), squares)


def _embed_in_stages(
    space: Space, views: list[_TermView], besides: Sequence[Task], memory: int
) -> list[Task]:
    """Keep the views' points, running other tasks besides. Return the tasks that keep the axes."""
    learn_in_stages([view.search for view in views], _DEPTH, memory)
    placers = [partial(_place_part, space, view, part) for view in views for part in space.parts]
    with_axes = views if space.is_full else []
    finders = [task for view in with_axes for task in view.search.axis_finders()]
    found = run_stage("Placing the sample", [*besides, *finders, *placers], memory)
    squares = np.reshape(found[-len(placers) :], (len(views), -1)).sum(axis=1)
    return [partial(_keep_axes, space, view, squares[n]) for n, view in enumerate(with_axes)]


def _embed_vectors(rows: Rows, space: Space) -> None:
    vectors = rows.read_single()[:, space.n_terms :].toarray()
    found = leading_of_matrix((vectors.T @ vectors).astype(np.float64), space.vector_width)[1]
    axes = np.pad(found, ((0, space.vector_width - len(found)), (0, 0)))
    for part in space.parts:
        space.folder.write(f"vectors-points-{part.start}", vectors[part] @ axes.T)
    space.folder.write("vectors-axes", axes)


def embedding_memory(n_rows: int, n_entries: int, n_terms: int, width: int) -> int:
    memory = projection_memory(n_rows, n_entries, n_terms, width, _DEPTH)
    if is_staged(n_rows, width, _DEPTH, is_alone=True):
        memory = max(memory, staged_memory(n_rows, n_entries, n_terms, width, _DEPTH))
    return memory + smoother_memory(int(np.clip(n_terms, 1, XSIM_COLUMNS)))


def embedding_bytes(n_rows: int, n_terms: int, width: int) -> int:
    """Return what the stages keep for both views until the sample is placed."""
    sizes = (staged_bytes(n_rows, n, width, _DEPTH) for n in (n_terms, min(n_terms, XSIM_COLUMNS)))
    return sum(sizes) if is_staged(n_rows, width, _DEPTH) else 0


def learn_space(
    sample: BlockMatrix, n_terms: int, relate: Relate | None, width: int, run: Run
) -> Space:
    terms = np.flatnonzero(sample.profile.df[:n_terms]).astype(np.int32)
    names = (TERM_VIEWS if relate else TERM_VIEWS[:1]) if len(terms) else ()
    vector_width = min(sample.shape[1] - n_terms, VECTOR_DIMENSIONS)
    shape = sample.shape[0], terms, width, vector_width
    space = Space(run.work / "views", *shape, names, relate is not None)

    def embed() -> None:
        in_use = sample.through(keeping_terms(terms, n_terms, sample.shape[1]))
        views = _term_views(in_use, sample.profile, space, relate, run) if names else []
        rows, memory = in_use.whole(), embedding_memory(space.n_rows, sample.nnz, len(terms), width)
        of_vectors = [partial(_embed_vectors, rows, space)] if vector_width else []
        if space.is_staged:
            last = _embed_in_stages(space, views, of_vectors, memory)
        else:
            of_terms = [partial(_embed_terms, rows, space, view) for view in views]
            run_stage("Embedding", [*of_terms, *of_vectors], memory)
            last = []
        if space.is_full:
            joins = [partial(space.keep_joined, part) for part in space.parts]
            run_stage(None, [*joins, *last], memory)

    run.once("space", embed)
    discard(run.work / "searches")
    return space
