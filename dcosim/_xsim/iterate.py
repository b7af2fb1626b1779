"""The one χ-Sim loop. Kinds of object give each other half steps; plain χ-Sim has two kinds."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._runtime.run import Run
from .half_step import half_step
from .measure import Measure
from .products import Term
from .similarity import Identity, Mean, Similarity

#: An iteration and a kind: one matrix of similarities.
Node = tuple[int, Any]


@dataclass(frozen=True)
class Contribution:
    """One weighted half step in the sum that gives a kind of items its similarity."""

    kind: Hashable
    #: The operand L, the kind whose previous similarity is S, and M, for each term.
    terms: Sequence[tuple[Any, Hashable, Any]]
    weight: float = 1.0
    after: Callable[[Similarity], Similarity] | None = None


@dataclass(frozen=True)
class Outcome:
    similarities: dict[Node, Similarity]
    #: The iteration, the kind and the threshold of each half step.
    thresholds: list[tuple[int, Any, float]]


def terms_of(pairs: Sequence[tuple[Any, Any]], source: Hashable) -> list[tuple[Any, Hashable, Any]]:
    return [(left, source, right) for left, right in pairs]


def schedule(sources: Mapping[Any, Collection[Any]], wanted: Collection[Node]) -> list[Node]:
    """List the matrices that lead to the wanted ones, in an order in which to compute them."""
    needed = set(wanted)
    last = max(iteration for iteration, _ in needed)
    for iteration in range(last, 0, -1):
        kinds = [kind for at, kind in needed if at == iteration]
        needed |= {(iteration - 1, source) for kind in kinds for source in sources[kind]}
    return [(at, kind) for at in range(1, last + 1) for kind in sources if (at, kind) in needed]


def _combined(parts: list[Similarity], weights: list[float]) -> Similarity:
    if len(parts) == 1:
        return parts[0]
    return Mean(parts[0].size, parts[0].step, parts, (np.array(weights) / sum(weights)).tolist())


def iterate(
    contributions: Sequence[Contribution],
    measure: Measure,
    wanted: Collection[Node],
    run: Run,
    priors: Mapping[Any, Similarity] | None = None,
) -> Outcome:
    """Compute the wanted matrices. Every other one is deleted once its last reader is done."""
    sources: dict[Any, set[Any]] = {contribution.kind: set() for contribution in contributions}
    known: dict[Node, Similarity] = {}
    for contribution in contributions:
        for left, source, _ in contribution.terms:
            sources[contribution.kind].add(source)
            known[0, source] = (priors or {}).get(
                source, Identity(left.inner.size, left.inner.step)
            )
    order = schedule(sources, wanted)
    readers = Counter((at - 1, source) for at, kind in order for source in sources[kind])
    thresholds = []

    def give(number: int, contribution: Contribution, at: int) -> Similarity:
        name = f"step-{at}-{number}"
        terms = [
            Term(left, known[at - 1, source], right) for left, source, right in contribution.terms
        ]
        stays = (at, contribution.kind) in wanted and terms[0].left.outer.members is None
        folder = run.results / name if stays else run.work / name / "tiles"
        label = f"XSim {at}/{order[-1][0]}, {contribution.kind}"
        part, is_last = run.temporary(name), at == order[-1][0]
        found: Any = half_step(terms, measure, folder, part, label, stays, is_last)
        thresholds.append((at, contribution.kind, found.threshold))
        return contribution.after(found) if contribution.after else found

    for at, kind in order:
        own = {
            number: contribution
            for number, contribution in enumerate(contributions)
            if contribution.kind == kind
        }
        parts = [give(number, contribution, at) for number, contribution in own.items()]
        known[at, kind] = _combined(parts, [contribution.weight for contribution in own.values()])
        for source in sources[kind]:
            readers[at - 1, source] -= 1
            if not readers[at - 1, source] and (at - 1, source) not in wanted:
                known.pop((at - 1, source)).discard()
    return Outcome({node: known[node] for node in wanted}, thresholds)
