"""Taking a batch of rows into the clusters. The earlier rows take part through their sums alone."""

from dataclasses import replace
from functools import partial

import numpy as np

from .._runtime.plan import Step
from .._runtime.run import Run
from .._types import Array
from .labels import Labelled, label_all
from .likelihood import Mixture
from .moves import MISFIT_DIMENSIONS, MOST_MISFITS, Bar, find_births
from .novelty import UsualCloseness, closeness, has_surplus
from .start import Starter
from .sums import Sums
from .sweeps import SETTLING, Relabelling, Sweeps, sweeps_step
from .topics import labelling

#: A new subject's rows are typically this novel, and both halves of this share choose it.
_NOVEL, _AGREEMENT = 0.8, 0.3
#: Its parts stay apart if they gain this share of what the earlier clusters do for their entropy.
#: At 1, new subjects merge, and at ½ they come in two or three pieces.
_AS_DISTINCT = 0.7


def update_steps(starter: Starter, count: int) -> list[Step]:
    return [*starter.steps(MISFIT_DIMENSIONS // 4), sweeps_step(starter.rows, count, SETTLING)]


def _first_labels(
    starter: Starter, earlier: Sums, known: Array, usual: UsualCloseness, run: Run
) -> Array:
    """Return each row's cluster, with any new subjects numbered after the earlier ones."""
    rows, mixture = starter.rows, Mixture.of(earlier)
    labels = np.concatenate([labels for labels, _ in labelling(mixture.rule).results(rows)])
    filled = np.flatnonzero(rows.profile.row_lengths)
    novelty = usual.novelty(closeness(rows, known, earlier))
    if not has_surplus(novelty[filled]):
        return labels
    doubted, most = filled[novelty[filled] > 0.5], min(MOST_MISFITS, starter.sample_size())
    worst = np.sort(doubted[np.argsort(-novelty[doubted], kind="stable")[:most]])
    earlier.write(folder := run.work / "earlier")
    bar = Bar(_AGREEMENT, max(_AS_DISTINCT * mixture.scoring.worth, 1))
    relate, nowhere = partial(starter.relater, run), np.full(len(worst), -1)
    births = find_births(rows, worst, nowhere, folder, relate, bar, run)
    count = len(earlier)
    for group in range(len(earlier), len(births.sums)):
        if np.median(novelty[members := worst[births.labels == group]]) > _NOVEL:
            labels[members], count = count, count + 1
    return labels


def take_in(
    starter: Starter, earlier: Sums, known: Array, usual: UsualCloseness, run: Run
) -> Labelled:
    """Add the starter's rows to clusters with these sums, or to new ones that follow them.

    `known` is each row's share of known terms. The sums that come back include the earlier.
    """
    labels = _first_labels(starter, earlier, known, usual, run.temporary("subjects"))
    count = max(len(earlier), int(labels.max()) + 1)
    sweeps = Sweeps.over(starter.rows, starter.n_terms, run)
    given = Relabelling(count, np.arange(len(labels)), labels)
    _, checkpoint = sweeps.run_em(given, earlier.padded(count), SETTLING, run.temporary("sweeps"))
    is_earlier = np.arange(count) < len(earlier)
    found, _ = label_all(sweeps, Mixture.read(checkpoint).softened, is_earlier, False, run)
    sums = found.sums.plus(earlier.padded(len(found.sums)))
    return replace(found, labels=found.labels[:], confidence=found.confidence[:], sums=sums)
