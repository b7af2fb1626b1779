"""How a fitted estimator shows itself in a notebook."""

from typing import Any

from .._display.templating import fill
from .._display.text import counted, visible

_CLUSTERS, _TERMS = 30, 8


def _facts(model: Any) -> list[str]:
    facts = [f"{counted(model._n_rows, 'row')} × {counted(model.n_features_in_, 'column')}"]
    if hasattr(model, "_clusters"):
        facts.append(counted(len(model._clusters.numbers), "cluster"))
        if unassigned := model._clusters.n_unassigned:
            facts.append(f"{counted(unassigned, 'row')} in none")
        if broader := model.levels_[1:]:
            facts.append(f"levels of {', '.join(map(str, broader))} groups")
    if hasattr(model, "classes_"):
        facts.append(counted(len(model.classes_), "class"))
    if hasattr(model, "converged_"):
        ending = "converged after" if model.converged_ else "stopped at"
        facts.append(f"{ending} {counted(model.n_iter_, 'iteration')}")
    return [*facts, f"seed {model.seed_}"]


def _listed(model: Any) -> dict[str, list[Any]]:
    """Describe what an estimator without clusters has learnt."""
    if hasattr(model, "classes_"):
        return {"Classes": model.classes_.tolist()}
    if hasattr(model, "_clusters"):
        return {}
    # MultiXSim holds its similarities itself, and XSim among its results.
    held = getattr(model, "_similarities", None) or model._results.similarities
    return {"Similarities": [f"{kind} ({s.size:,} × {s.size:,})" for kind, s in held.items()]}


def _largest_clusters(model: Any) -> tuple[list[tuple[int, int, str | None, Any]], int]:
    """Return the numbers, sizes, titles and top columns, and how many are left out."""
    clusters = model._clusters
    shown = clusters.sizes.head(_CLUSTERS).items()
    titles = clusters.titles if clusters.phrases else clusters.named
    found = [(c, size, titles.get(c), clusters.top_names(c, _TERMS)) for c, size in shown]
    return found, len(clusters.numbers) - len(found)


def estimator_html(model: Any) -> str:
    """Return HTML with an estimator's call, what it was fitted on, and what it found."""
    clusters, more = _largest_clusters(model) if hasattr(model, "_clusters") else ([], 0)
    return fill(
        __package__,
        "estimator.html",
        call=visible(repr(model), 300),
        facts=_facts(model),
        listed=_listed(model),
        clusters=clusters,
        more=more,
    )
