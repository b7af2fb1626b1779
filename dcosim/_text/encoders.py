"""From texts to vectors, by a sentence model."""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import InitVar, dataclass, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

import numpy as np
from dask.base import tokenize

from .._checks import check_choice
from .._storage.state import stored
from .._types import Array
from ..errors import InputError
from .model_files import DEFAULT_MODEL, ModelFiles, hub_folder
from .sentence_model import POOLINGS, SentenceModel

#: Unit vectors this near come from one model, run on other hardware or in half precision.
SAME_VECTORS = 0.05
#: What a call of `Encoder.encode` needs besides its texts, its result and the model itself.
ENCODING_MEMORY = 128 * 2**20
_PACKAGES = ("huggingface_hub", "onnxruntime", "safetensors", "tokenizers")
#: Texts that are tokenized, or given to a user's object, at a time.
_WINDOW = 4096
#: A user's object is known by its vectors for these texts, so they are part of the store format.
_PROBES = (
    "Please send a new card to my home address, for the old one does not work any more.",
    "The study found that cells grow faster in water than the model had predicted.",
    "Error 404: the server could not open the file (version 2.1).",
    "good food, high price, great people",
    "Das Wetter ist gut. Le train est en retard. ¿Dónde está mi pedido?",
    "Спасибо за помощь. 今天天气很好。 شكرا جزيلا",
)
_PROBE_NUMBERS = 8
#: Eight bits are used if they move the probes' vectors by at most this share of their spread.
_MOST_ROUNDING = 0.15

_loading = threading.Lock()
#: Nothing says that threads may share a user's object, and those of transformers may not.
_calling_object = threading.Lock()


def _require_packages() -> None:
    if missing := [each for each in _PACKAGES if find_spec(each) is None]:
        raise InputError(
            f"A sentence model needs {', '.join(missing)}. "
            f"Install the encoder extra with: pip install {' '.join(_PACKAGES)}"
        )


@contextlib.contextmanager
def _explaining_failure(name: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(
            f"The encoder {name} lacks the weight or setting {error}. Choose another model, or "
            "load this one yourself and pass an object with encode(texts)."
        ) from error
    except Exception as error:  # these libraries' errors have no narrower base in common
        raise InputError(
            f"The encoder {name} cannot be loaded ({type(error).__name__}: {error}). "
            "If its files are damaged, delete them and fetch them again."
        ) from error


def _files_of(encoder: "Encoder", is_format_2: bool = False) -> ModelFiles:
    _require_packages()
    name, given, bits = encoder.name, encoder.pooling, encoder.bits
    is_hub = encoder.source == "hub"
    folder = hub_folder(name, encoder.revision, is_format_2, bits) if is_hub else Path(name)
    if not folder.is_dir():
        raise InputError(
            f"The encoder's folder {name} does not exist. Put the model there, on every worker; "
            "or give a fitted estimator ingest(texts, encoder=...) with the model's new place."
        )
    files = ModelFiles.read(name, folder, is_format_2, bits)
    if given and files.pooling not in (None, given):
        raise InputError(
            f"The encoder {name} says that it pools by {files.pooling}, not {given}. "
            "Leave out pooling."
        )
    return replace(files, pooling=files.pooling or given)


@lru_cache(maxsize=2)
def _load(encoder: "Encoder") -> SentenceModel:
    with _explaining_failure(encoder.name):
        files = _files_of(encoder, is_format_2=encoder.content is None)
        # The hub's commit vouches for its files, of which a cache may hold either kind of weights.
        if encoder.source == "folder" and encoder.content not in (None, files.digest()):
            raise InputError(
                f"The model in {encoder.name} has changed since these vectors were made. Put the "
                "earlier files back, on every worker, or ingest and fit again."
            )
        if files.bits != encoder.bits:
            raise InputError(
                f"These vectors were made from the model.safetensors of {encoder.name}, which is "
                "not cached and could not be downloaded. Run once with the network."
            )
        model = SentenceModel(files)
    if encoder.pooling and model.pools_itself:
        raise InputError(f"The encoder {encoder.name} does its own pooling. Leave out pooling.")
    return model


def _unit_rows(vectors: Array) -> Array:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return vectors / np.where(lengths > 0, lengths, 1)


@lru_cache
def _bears_rounding(encoder: "Encoder") -> bool:
    """Return whether a model gives nearly the same vectors in eight bits as in float32."""
    with _explaining_failure(encoder.name):
        exact = _unit_rows(SentenceModel(replace(_files_of(encoder), bits=32)).encode(_PROBES))
    error = np.linalg.norm(encoder.encode(_PROBES) - exact)
    return bool(error <= _MOST_ROUNDING * np.linalg.norm(exact - exact.mean(axis=0)))


@stored("encoder")
@dataclass(frozen=True)
class Encoder:
    """A sentence model's place and content. Each process loads the model when it needs it."""

    #: A name on the hub, the absolute path of a folder, or the class of a user's object.
    name: str
    #: "hub", "folder" or "object".
    source: str = "hub"
    #: The hub's commit.
    revision: str | None = None
    #: The pooling that was given, for a model whose files state none.
    pooling: str | None = None
    #: A digest of the files, or a sketch of an object's vectors. Format 2 has None.
    content: str | tuple[float, ...] | None = None
    #: 8 if the matrix products are of bytes, which format 2 never used; otherwise 32.
    bits: int = 32
    #: A user's object. It is no field, so it is pickled for workers but never stored.
    instance: InitVar[Any] = None

    def __post_init__(self, instance: Any) -> None:
        object.__setattr__(self, "instance", instance)

    @classmethod
    def checked(cls, choice: Any, pooling: str | None = None) -> Self:
        """Return the encoder for True, a hub name, a folder, or an object with `encode(texts)`.

        A model is downloaded now, unless it is cached.
        """
        if isinstance(choice, cls):
            return choice
        if choice is True:
            choice = DEFAULT_MODEL
        if not isinstance(choice, str | bytes | os.PathLike | type) and hasattr(choice, "encode"):
            if pooling is not None:
                raise InputError("Your own encoder does its own pooling. Leave out pooling.")
            own = cls(type(choice).__qualname__, "object", instance=choice)
            return replace(own, content=own._sketch(), instance=choice)
        if not isinstance(choice, str | os.PathLike) or not choice:
            raise InputError(
                "encoder must be True, a model's name or folder, or an object with "
                f"encode(texts); not {choice!r}."
            )
        if pooling is not None:
            check_choice("pooling", pooling, POOLINGS)
        _require_packages()
        if os.path.isdir(folder := os.path.expanduser(choice)) or not isinstance(choice, str):
            encoder = cls(os.path.abspath(folder), "folder", None, pooling)
        else:
            name, _, revision = choice.partition("@")
            encoder = cls(name, "hub", hub_folder(name, revision or None).name, pooling)
        encoder = encoder._in_bits(8)
        if encoder.bits == 8 and not _bears_rounding(encoder):
            encoder = encoder._in_bits(32)
        encoder._model()
        return encoder

    def as_precise_as(self, earlier: "Encoder | None") -> Self:
        """Return this encoder, switched to float32 if the `earlier` one used that."""
        return self._in_bits(32) if earlier and earlier.bits > self.bits else self

    @property
    def is_at_hand(self) -> bool:
        """Whether it can run here: no store holds an object, and a folder may have moved."""
        if self.source == "object":
            return vars(self)["instance"] is not None
        return self.source == "hub" or os.path.isdir(self.name)

    def has_content(self, content: str | Sequence[float] | None) -> bool:
        """Return whether this is the model with that `content`, wherever it lies."""
        if content is None or self.content is None:
            return False
        if isinstance(content, str) or isinstance(self.content, str):
            return content == self.content
        return bool(np.linalg.norm(np.subtract(content, self.content)) <= SAME_VECTORS)

    def is_like(self, other: "Encoder") -> bool:
        """Return whether both give the same vectors. Format 2 knows an object by its class."""
        if self.source == "object" and None in (self.content, other.content):
            return (self.name, self.source) == (other.name, other.source)
        return self == other or self.has_content(other.content)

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

    def _in_bits(self, bits: int) -> Self:
        """Return the encoder for the model's files as they are now, in `bits` if they allow."""
        with _explaining_failure(self.name):
            files = _files_of(replace(self, bits=bits))
            return replace(self, bits=files.bits, content=files.digest())

    def _model(self) -> SentenceModel:
        with _loading:
            if _load(self).is_stale:
                _load.cache_clear()
            return _load(self)

    def _sketch(self) -> str | tuple[float, ...]:
        """Return a fingerprint of a user's encoder: a random projection of its probes' vectors.

        An object that cannot tell the probes apart, such as a table of its own words, is known
        by a digest of its attributes.
        """
        with contextlib.suppress(Exception):
            vectors = self._unit_vectors(list(_PROBES))
            if np.ptp(vectors, axis=0).max() > 1e-4:
                # RandomState's numbers are the same in every release of NumPy.
                axes = np.random.RandomState(0).normal(size=(_PROBE_NUMBERS, vectors.size))
                return tuple((axes @ vectors.ravel() / _PROBE_NUMBERS**0.5).round(3).tolist())
        return tokenize(self.name, getattr(vars(self)["instance"], "__dict__", None))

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
        return _unit_rows(vectors)

    def _ask_object(self, texts: list[str]) -> Any:
        if (instance := vars(self)["instance"]) is None:
            raise InputError(
                f"These vectors came from your own {self.name}, and a store holds no code. "
                "Pass the new texts through ingest(texts, encoder=...) with that object, and "
                "give the corpus instead."
            )
        with _calling_object:
            return instance.encode(texts)
