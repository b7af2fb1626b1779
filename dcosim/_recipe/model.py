"""What a fitted `Coclustering` needs, besides its clusters, to place new rows."""

from dataclasses import dataclass

from .._blockmodel.scorer import Scorer
from .._storage.state import stored
from .axes import JoinedAxes
from .features import Features
from .novelty import UsualCloseness
from .topics import Split


@stored("model")
@dataclass(frozen=True, eq=False)
class Model:
    features: Features
    #: Scores the first components. Those of each split follow.
    scorer: Scorer
    splits: tuple[Split, ...]
    #: The fit's axes, and how many of each view `transform` gives. Edits leave them alone.
    axes: JoinedAxes
    dimensions: int
    #: None for a model of format 1.
    usual: UsualCloseness | None
