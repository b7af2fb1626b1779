"""From texts to vectors, by a sentence model."""

import os
import threading
from collections.abc import Sequence
from dataclasses import InitVar, dataclass
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np

from .._storage.state import stored
from .._types import Array
from ..errors import InputError
from .hub import hub_folder
from .sentence_model import SentenceModel

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
#: What a call of `Encoder.encode` needs besides its texts, its result and the model itself.
ENCODING_MEMORY = 128 * 2**20
_PACKAGES = ("huggingface_hub", "onnxruntime", "safetensors", "tokenizers")
#: Texts that are tokenized, or given to a user's object, at a time.
_WINDOW = 4096

_loading = threading.Lock()
#: Nothing says that threads may share a user's object, and those of transformers may not.
_calling_object = threading.Lock()


def _require_packages() -> None:
    if missing := [each for each in _PACKAGES if find_spec(each) is None]:
        raise InputError(
            f"A sentence model needs {', '.join(missing)}. "
            f"Install the encoder extra with: pip install {' '.join(_PACKAGES)}"
        )


@lru_cache(maxsize=2)
def _load(name: str, source: str, revision: str | None) -> SentenceModel:
    _require_packages()
    folder = hub_folder(name, revision) if source == "hub" else Path(name)
    if not folder.is_dir():
        raise InputError(
            f"The encoder's folder {name} does not exist. Put the model there, on every worker."
        )
    try:
        return SentenceModel(name, folder)
    except InputError:
        raise
    except Exception as error:  # these libraries' errors have no narrower base in common
        raise InputError(
            f"The encoder in {folder} cannot be loaded ({type(error).__name__}: {error}). "
            "If its files are damaged, delete them and fetch them again."
        ) from error


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    """The name of a sentence model. Each process loads the model when it first needs it."""

    #: A name on the hub, the absolute path of a folder, or the class of a user's object.
    name: str
    #: "hub", "folder" or "object".
    source: str = "hub"
    #: The hub's commit.
    revision: str | None = None
    #: A user's object. It is no field, so it is pickled for workers but never stored.
    instance: InitVar[Any] = None

    def __post_init__(self, instance: Any) -> None:
        object.__setattr__(self, "instance", instance)

    @classmethod
    def checked(cls, choice: Any) -> Self:
        """Return the encoder for True, a hub name, a folder, or an object with `encode(texts)`.

        A model is downloaded now, unless it is cached.
        """
        if isinstance(choice, cls):
            return choice
        if choice is True:
            choice = DEFAULT_MODEL
        if not isinstance(choice, str | bytes | os.PathLike | type) and hasattr(choice, "encode"):
            return cls(type(choice).__qualname__, "object", None, choice)
        if not isinstance(choice, str | os.PathLike) or not choice:
            raise InputError(
                "encoder must be True, a model's name or folder, or an object with "
                f"encode(texts); not {choice!r}."
            )
        _require_packages()
        if os.path.isdir(folder := os.path.expanduser(choice)) or not isinstance(choice, str):
            encoder = cls(os.path.abspath(folder), "folder")
        else:
            name, _, revision = choice.partition("@")
            encoder = cls(name, "hub", hub_folder(name, revision or None).name)
        encoder._model()
        return encoder

    def weight_bytes(self) -> int:
        """Return the size of the model's weights, or 0 for a user's object."""
        return 0 if self.source == "object" else self._model().weight_bytes

    def encode(self, texts: Sequence[str]) -> Array:
        """Return a float32 row of unit length for each text, or of zeros for a blank one."""
        rows = [row for row, text in enumerate(texts) if text and not text.isspace()]
        vectors = None
        for start in range(0, len(rows), _WINDOW):
            window = rows[start : start + _WINDOW]
            found = self._unit_vectors([texts[row] for row in window])
            if vectors is None:
                vectors = np.zeros((len(texts), found.shape[1]), np.float32)
            vectors[window] = found
        if vectors is None:
            return np.zeros((len(texts), self._unit_vectors([""]).shape[1]), np.float32)
        return vectors

    def _model(self) -> SentenceModel:
        with _loading:
            return _load(self.name, self.source, self.revision)

    def _unit_vectors(self, texts: list[str]) -> Array:
        found = self._ask_object(texts) if self.source == "object" else self._model().encode(texts)
        try:
            vectors = np.asarray(found, np.float64)
        except (TypeError, ValueError):
            vectors = np.empty(0)
        if vectors.ndim != 2 or len(vectors) != len(texts) or not vectors.size:
            raise InputError(
                f"The encoder {self.name} must return a row of numbers for each text, but for "
                f"{len(texts):,} texts it gave a {type(found).__name__} of shape "
                f"{getattr(found, 'shape', vectors.shape)}."
            )
        if not (finite := np.isfinite(vectors).all(axis=1)).all():
            text = texts[finite.argmin()]
            raise InputError(f"The encoder {self.name} gave NaN or infinity for {text[:60]!r}.")
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors / np.where(lengths > 0, lengths, 1)

    def _ask_object(self, texts: list[str]) -> Any:
        if (instance := vars(self)["instance"]) is None:
            raise InputError(
                f"These vectors came from your own {self.name}, and a store holds no code. "
                "Pass the new texts through ingest(texts, encoder=...) with that object, and "
                "give the corpus instead."
            )
        with _calling_object:
            return instance.encode(texts)
