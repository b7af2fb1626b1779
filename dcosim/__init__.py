"""Co-clustering and co-similarity of large sparse matrices, on dask and Zarr."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.3.0"

if TYPE_CHECKING:
    from . import datasets, errors, metrics, plot
    from ._corpus.corpus import Corpus
    from ._corpus.ingest import ingest, open_corpus
    from ._estimators.base import load
    from ._estimators.biclustering import XSimBiclustering
    from ._estimators.blockmodels import PLBM, SPLBM
    from ._estimators.classifier import XSimClassifier
    from ._estimators.coclustering import Coclustering
    from ._estimators.half_step import half_step
    from ._estimators.multi import MultiXSim
    from ._estimators.xsim import XSim
    from ._estimators.xsim_coclustering import XSimCoclustering
    from ._report.writing import report
    from ._runtime.plan import Plan
    from ._runtime.settings import config

__all__ = [
    "PLBM",
    "SPLBM",
    "Coclustering",
    "Corpus",
    "MultiXSim",
    "Plan",
    "XSim",
    "XSimBiclustering",
    "XSimClassifier",
    "XSimCoclustering",
    "config",
    "datasets",
    "errors",
    "half_step",
    "ingest",
    "load",
    "metrics",
    "open_corpus",
    "plot",
    "report",
]

# Names are imported on first use, so that `dcosim --help` starts at once.
_HOMES = {
    "PLBM": "_estimators.blockmodels",
    "SPLBM": "_estimators.blockmodels",
    "Coclustering": "_estimators.coclustering",
    "Corpus": "_corpus.corpus",
    "MultiXSim": "_estimators.multi",
    "Plan": "_runtime.plan",
    "XSim": "_estimators.xsim",
    "XSimBiclustering": "_estimators.biclustering",
    "XSimClassifier": "_estimators.classifier",
    "XSimCoclustering": "_estimators.xsim_coclustering",
    "config": "_runtime.settings",
    "half_step": "_estimators.half_step",
    "ingest": "_corpus.ingest",
    "load": "_estimators.base",
    "open_corpus": "_corpus.ingest",
    "report": "_report.writing",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in __all__:
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
