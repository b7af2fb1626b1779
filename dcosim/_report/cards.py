"""What the page says of each cluster."""

import re
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._display.clusters import is_biclustering
from .._display.text import visible
from .._estimators.given_rows import LabelledRows
from .._ingest.dataset import Dataset
from .._results.samples import from_texts, look_up
from .._types import Array
from .examples import candidates, covering_rows
from .excerpts import Marked, passage_with
from .kinship import Kinship
from .phrases import has_pairs, readable_terms
from .sample import Sample

_TERMS, _NEAREST = 12, 3
#: Pairs of characters that are joined leave fewer terms, so more are looked at.
_JOINED_TERMS = 60
#: The fewest and most of a card, and what all cards share: of examples, and of a bicluster's names.
_EXAMPLES, _MEMBERS = (3, 12, 4_000), (50, 5_000, 40_000)
#: The characters of a name on the map.
_SHORT = 20


@dataclass(frozen=True)
class Example:
    name: Any
    label: Any
    passage: Marked


@dataclass(frozen=True)
class Card:
    number: int
    title: str
    short_title: str
    size: int
    share: float
    #: Names, each with its score as a share of the best one's.
    terms: list[tuple[str, float]]
    examples: list[Example]
    #: Other clusters' numbers, each with its cosine.
    nearest: list[tuple[int, float]]
    #: Its line of `ranking_`, in a biclustering.
    bicluster: dict[str, Any] | None


def _allowance(limits: tuple[int, int, int], n_cards: int) -> int:
    fewest, most, shared = limits
    return min(max(shared // max(n_cards, 1), fewest), most)


def _biclusters(model: Any) -> dict[int, dict[str, Any]]:
    """Return the biclusters by row cluster, best first."""
    return {
        line["row_cluster"]: line
        | {
            "rank": rank,
            "columns": np.flatnonzero(model.column_labels_ == line["column_cluster"]),
            "mean": model.block_means_[line["row_cluster"], line["column_cluster"]],
        }
        for rank, line in enumerate(model.ranking_.to_dict("records"), 1)
    }


def _members(given: LabelledRows, sample: Sample, cluster: int, count: int) -> Array:
    """Return a cluster's rows: those of the sample by typicality, and then the others."""
    ranked = sample.which[sample.by_typicality[cluster]]
    return np.r_[ranked, np.setdiff1d(np.flatnonzero(given.labels == cluster), ranked)][:count]


def _chosen_rows(
    given: LabelledRows, sample: Sample, numbers: list[int], lists_members: bool
) -> dict[int, Array]:
    if lists_members:
        return {c: _members(given, sample, c, _allowance(_MEMBERS, len(numbers))) for c in numbers}
    count = _allowance(_EXAMPLES, len(numbers))
    if given.data.snippets is None:
        return {c: sample.which[sample.by_typicality[c][:count]] for c in numbers}
    return covering_rows(sample, numbers, count)


def _terms(
    sample: Sample, cluster: int, examples: dict[int, str], snippets: dict[int, str]
) -> list[tuple[str, float]]:
    best, scores = sample.clusters.best_columns(cluster, _JOINED_TERMS)
    names = [str(name) for name in sample.clusters.column_names_or_numbers[best]]
    ranks = [(name, rank) for rank, name in enumerate(names)]
    if snippets:
        rows = sample.which[candidates(sample, cluster)].tolist()
        texts = [examples[row] if row in examples else snippets[row] for row in rows]
        ranks = list(readable_terms(names, texts, _TERMS).items())
    return [(name, scores[rank] / scores[0]) for name, rank in ranks[:_TERMS]]


def _member_columns(
    data: Dataset, scores: Array, columns: Array, count: int
) -> list[tuple[str, float]]:
    columns = columns[np.argsort(-scores[columns], kind="stable")][:count]
    strengths = np.maximum(scores[columns], 0) / (scores[columns].max(initial=0) or 1)
    return list(zip(map(str, data.column_names_or_numbers[columns]), strengths, strict=True))


def _snippets_for_pairs(data: Dataset, sample: Sample, numbers: list[int]) -> dict[int, str]:
    """Return the starts of the candidates' texts, if there are pairs of characters to join."""
    if not data.is_text:
        return {}
    if not any(has_pairs(sample.clusters.top_names(c, _TERMS)) for c in numbers):
        return {}
    return look_up(data.snippets, sample.which[np.hstack([candidates(sample, c) for c in numbers])])


def shown_titles(title: str) -> tuple[str, str]:
    """Return a title as it is shown, with no endless word; and its short form."""
    one, two = (", ".join(title.split(", ")[:count]) for count in (1, 2))
    short = next((each for each in (title, two) if len(each) <= _SHORT), one)
    return visible(re.sub(r"(\S{40})\S+(?<!,)", r"\1…", title), 200), visible(short, _SHORT)


def make_cards(model: Any, given: LabelledRows, sample: Sample, kinship: Kinship) -> list[Card]:
    """Return a card for each cluster, largest first; biclusters come by rank."""
    data, numbers, clusters = given.data, kinship.numbers, sample.clusters
    biclusters = _biclusters(model) if is_biclustering(model) else {}
    chosen = _chosen_rows(given, sample, numbers, bool(biclusters) and data.snippets is None)
    wanted = np.hstack([np.zeros(0, int), *chosen.values()])
    names, labels = look_up(data.row_names, wanted), look_up(data.labels, wanted)
    snippets = _snippets_for_pairs(data, sample, numbers)
    texts = from_texts(data, dict.fromkeys(wanted.tolist(), str)) if snippets else {}
    stem = data.recipe.tokenizer.stem if data.recipe and data.recipe.tokenizer else None

    def terms_of(cluster: int) -> list[tuple[str, float]]:
        if bicluster := biclusters.get(cluster):
            count = _allowance(_MEMBERS, len(numbers))
            return _member_columns(data, sample.scores_of(cluster), bicluster["columns"], count)
        return _terms(sample, cluster, texts, snippets)

    terms = {c: terms_of(c) for c in numbers}
    tops = {c: [name for name, _ in terms[c][:_TERMS]] for c in numbers}
    finders = {r: partial(passage_with, tops[c], stem) for c in numbers for r in chosen[c].tolist()}
    passages = from_texts(data, finders)

    def card(line: int, cluster: int) -> Card:
        bicluster = biclusters.get(cluster)
        examples = [
            Example(names.get(row, f"row {row}"), labels.get(row), passages.get(row, []))
            for row in chosen[cluster].tolist()
        ]
        # A row may be here for its signature, which its passage leaves out.
        examples.sort(key=lambda each: not any(is_term for _, is_term in each.passage))
        # A bicluster is known by its rows, such as genes; any other cluster by its columns.
        title = clusters.titles[cluster]
        if bicluster and examples and not passages and cluster not in clusters.named:
            title = ", ".join(list(dict.fromkeys(str(each.name) for each in examples))[:3])
        size, share = kinship.table["size"].iloc[line], kinship.table["share"].iloc[line]
        nearest = kinship.nearest(line, _NEAREST)
        return Card(
            cluster, *shown_titles(title), size, share, terms[cluster], examples, nearest, bicluster
        )

    cards = [card(line, cluster) for line, cluster in enumerate(numbers)]
    return sorted(cards, key=lambda card: card.bicluster["rank"] if card.bicluster else 0)
