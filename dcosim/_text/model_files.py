"""A sentence model's files: finding them in a folder or on the hub, and reading their settings."""

import contextlib
import json
import logging
import mmap
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from .._runtime.progress import progress_erased
from .._storage.state import fingerprint
from ..errors import InputError

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
#: Attention's memory grows with the square of the length, so no model reads more than this.
MOST_TOKENS = 512
_BERT_FAMILY = ("bert", "roberta", "xlm-roberta", "camembert")

_SAFETENSORS = "model.safetensors"
#: In order of preference, for float32. Neither format can hold code or a pickle.
_WEIGHTS = ("onnx/model.onnx", "model.onnx", _SAFETENSORS)
_USUAL_MODULES = ("Transformer", "Pooling", "Normalize")
_PROMPTS = "config_sentence_transformers.json"
#: A model may lack any of these, and each can change its vectors.
_SETTINGS = (
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer_config.json",
    _PROMPTS,
)
#: The entries of config.json that the network reads.
_SHAPE = ("num_hidden_layers", "num_attention_heads", "layer_norm_eps", "pad_token_id")
#: sentence-transformers' older names for the poolings. After scaling, both means are the same.
_OLD_NAMES = {
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean",
    "cls_token": "cls",
    "max_tokens": "max",
}

log = logging.getLogger("dcosim")


def unsupported(name: str, what: str) -> InputError:
    return InputError(
        f"The encoder {name} {what}, which dcosim cannot run. Choose another model, or load "
        "this one with sentence-transformers and pass the object."
    )


def _check_files(name: str, files: list[str]) -> None:
    weights = [each for each in _WEIGHTS if each in files]
    if not weights or "tokenizer.json" not in files:
        lacking = "tokenizer.json" if weights else " or ".join(_WEIGHTS)
        raise InputError(
            f"The encoder {name} has no {lacking}. Choose another model, or load this one "
            "yourself and pass an object with encode(texts)."
        )


def is_bert(config: dict[str, Any]) -> bool:
    """Return whether dcosim can build this network from its weights."""
    return (
        config.get("model_type") in _BERT_FAMILY
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


def _preferred_weights(folder: Path, bits: int) -> tuple[str, ...]:
    """Return the files of weights, best first. Only safetensors can be run in eight bits."""
    kinds = {kind for kind, _ in _modules(folder)}
    # Otherwise an ONNX file may hold steps that the safetensors lack.
    is_whole = "Pooling" in kinds and kinds <= set(_USUAL_MODULES)
    if bits == 8 and is_whole and is_bert(_settings(folder / "config.json")):
        return (_SAFETENSORS, *_WEIGHTS[:-1])
    return _WEIGHTS


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _modules(folder: Path) -> list[tuple[str, str]]:
    """Return the kind and the subfolder of each module that modules.json lists."""
    listed = _settings(folder / "modules.json")
    return [(each["type"].rpartition(".")[2], each.get("path", "")) for each in listed]


def _pooling_files(folder: Path) -> list[str]:
    return [f"{path}/config.json" for kind, path in _modules(folder) if kind == "Pooling"]


def _file_digest(path: Path) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb") as stream:
        while block := stream.read(2**20):
            digest.update(block)
    return digest.hexdigest()


def first_position(config: dict[str, Any]) -> int:
    """Return the first token's position: RoBERTa and its kin count on from the padding's id."""
    is_offset = config.get("model_type") in (*_BERT_FAMILY[1:], "mpnet")
    return config.get("pad_token_id", 1) + 1 if is_offset else 0


def _pooling(name: str, config: dict[str, Any], prompt: str) -> str | None:
    """Return the pooling that a Pooling module's settings state, if any."""
    flags = [k for k, on in config.items() if on is True and k.startswith("pooling_mode_")]
    modes = np.ravel(config.get("pooling_mode", flags)).tolist()
    modes = [mode.removeprefix("pooling_mode_") for mode in modes]
    if prompt and not config.get("include_prompt", True):
        raise unsupported(name, "leaves its prompt out of the pooling")
    return " and ".join(_OLD_NAMES.get(mode, mode) for mode in modes) or None


@dataclass(frozen=True)
class ModelFiles:
    """What a folder says of its model, if it is laid out as sentence-transformers does."""

    name: str
    weights: Path
    tokenizer: Path
    config: dict[str, Any]
    most_tokens: int
    lowercase: bool
    #: What goes before each text.
    prompt: str
    #: None if nothing states it.
    pooling: str | None
    #: The kinds of any modules that follow the pooling and change the vectors.
    further_modules: list[str]
    #: Whether to run it as dcosim 0.2.0 did: by an ONNX graph's first output, whatever its name.
    is_format_2: bool
    #: The size of the numbers in the matrix products: 8 or 32. An ONNX file is run as it is.
    bits: int

    @classmethod
    def read(cls, name: str, folder: Path, is_format_2: bool, bits: int) -> "ModelFiles":
        """Read a model's settings. Format 2 used no prompt, and only modules.json's pooling."""
        present = [file for file in (*_WEIGHTS, "tokenizer.json") if (folder / file).exists()]
        _check_files(name, present)
        weights = next(file for file in _preferred_weights(folder, bits) if file in present)
        config = _settings(folder / "config.json")
        own = _settings(folder / "sentence_bert_config.json")
        stated = _settings(folder / "tokenizer_config.json").get("model_max_length", MOST_TOKENS)
        positions = config.get("max_position_embeddings", np.inf) - first_position(config)
        prompts = {} if is_format_2 else _settings(folder / _PROMPTS)
        default = prompts.get("default_prompt_name")
        prompt = (prompts["prompts"][default] or "") if default else ""
        poolers = [folder / file for file in _pooling_files(folder)]
        if not poolers and not is_format_2:
            poolers = sorted(folder.glob("*_Pooling/config.json"))
        pooling = _pooling(name, _settings(poolers[-1]), prompt) if poolers else None
        return cls(
            name,
            folder / weights,
            folder / "tokenizer.json",
            config,
            most_tokens=int(min(own.get("max_seq_length") or stated, positions, MOST_TOKENS)),
            lowercase=own.get("do_lower_case", False),
            prompt=prompt,
            pooling="mean" if is_format_2 and not poolers else pooling,
            further_modules=[kind for kind, _ in _modules(folder) if kind not in _USUAL_MODULES],
            is_format_2=is_format_2,
            bits=bits if weights == _SAFETENSORS else 32,
        )

    @property
    def is_onnx(self) -> bool:
        return self.weights.suffix == ".onnx"

    def weight_files(self) -> list[Path]:
        """Return the file of weights, and any beside it in which an ONNX graph keeps them."""
        if not self.is_onnx:
            return [self.weights]
        # A graph names such files, and is searched only if there are any that it could name.
        others = (".json", ".txt", ".md", ".onnx", ".safetensors")
        beside = [f for f in self.weights.parent.iterdir() if f.suffix not in others]
        with (
            self.weights.open("rb") as stream,
            mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as graph,
        ):
            named = [f for f in beside if f.is_file() and graph.find(bytes(Path(f.name))) >= 0]
        return [self.weights, *sorted(named)]

    def digest(self) -> str:
        """Return a digest of all that decides the vectors. The folder's path plays no part."""
        files = map(_file_digest, [*self.weight_files(), self.tokenizer])
        shape = [self.config.get(key) for key in _SHAPE]
        settings = [self.most_tokens, self.lowercase, self.prompt, self.pooling, self.bits]
        return fingerprint([*files, *shape, first_position(self.config), *settings])


def _cached(name: str, revision: str | None) -> Path | None:
    """Return the cache's folder for a model, if it has the tokenizer and some weights."""
    from huggingface_hub import try_to_load_from_cache

    paths = [
        try_to_load_from_cache(name, f, revision=revision) for f in ("tokenizer.json", *_WEIGHTS)
    ]
    if isinstance(paths[0], str) and any(isinstance(path, str) for path in paths[1:]):
        return Path(paths[0]).parent
    return None


def _unknown_files(name: str, folder: Path, is_format_2: bool) -> list[str]:
    """Return the settings that the cache neither holds nor knows the model to lack.

    Other libraries fetch only the files that they read.
    """
    from huggingface_hub import try_to_load_from_cache

    has_no_prompt = is_format_2 or name == DEFAULT_MODEL
    wanted = [f for f in _SETTINGS if f != _PROMPTS or not has_no_prompt] + _pooling_files(folder)
    return [f for f in wanted if try_to_load_from_cache(name, f, revision=folder.name) is None]


def _lacks_safetensors(name: str, folder: Path, bits: int) -> bool:
    """Return whether the hub may have safetensors that would run faster than the cached file."""
    from huggingface_hub import try_to_load_from_cache

    is_unknown = try_to_load_from_cache(name, _SAFETENSORS, revision=folder.name) is None
    return is_unknown and _preferred_weights(folder, bits)[0] == _SAFETENSORS


def _download(name: str, revision: str | None, cached: Path | None, bits: int) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    files = list_repo_files(name, revision=cached.name if cached else revision)
    _check_files(name, files)
    log.info("Fetching the sentence model %s", name)
    # By the name of its branch, so that the cache can tell the commit when offline.
    folder = cached or Path(hf_hub_download(name, "tokenizer.json", revision=revision)).parent

    def fetch(*patterns: str) -> None:
        for file in files:
            if any(fnmatch(file, each) for each in patterns):
                hf_hub_download(name, file, revision=folder.name)

    fetch(*_SETTINGS, "*/config.json")
    for file in {*_SETTINGS, _SAFETENSORS} - set(files):
        # The cache's own mark of a file that a commit lacks.
        mark = folder.parents[1] / ".no_exist" / folder.name / file
        with contextlib.suppress(OSError):  # it may be read-only
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
    weights = next(file for file in _preferred_weights(folder, bits) if file in files)
    is_wanted = cached is None or _lacks_safetensors(name, folder, bits)
    if is_wanted or (folder / weights).exists():
        fetch(f"{weights}?data*")
    if is_wanted:  # last, so that a folder with weights has their further files
        fetch(weights)
    return folder


def hub_folder(name: str, revision: str | None, is_format_2: bool = False, bits: int = 8) -> Path:
    """Return the cache's folder for a model, named for its commit. Download what it lacks."""
    from huggingface_hub import errors

    cached, unknown = None, None
    try:
        if cached := _cached(name, revision):
            unknown = _unknown_files(name, cached, is_format_2)
            if not unknown and not _lacks_safetensors(name, cached, bits):
                return cached
        with progress_erased():  # the hub draws bars of its own
            return _download(name, revision, cached, bits)
    except InputError:
        raise
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise InputError(
            f"The encoder {name!r} is neither a folder nor a model that the Hugging Face hub "
            "offers. Check the name; for a private model, set HF_TOKEN."
        ) from None
    except Exception as error:  # what a failed connection raises varies with the hub's version
        # Format 2 left no marks in the cache; and without safetensors a model is only slower.
        if cached and (is_format_2 or unknown == []):
            return cached
        reason = f"could not be downloaded ({type(error).__name__}: {' '.join(str(error).split())})"
        if cached and unknown:
            raise InputError(
                f"The cache may hold only part of the encoder {name!r}: it lacks "
                f"{', '.join(unknown)}, which {reason}. Run once with the network; or, if the "
                f"model has no such files, give the folder {cached} as the encoder."
            ) from error
        raise InputError(
            f"The encoder {name!r} is not a folder, is not cached, and {reason}. Check the name "
            "and the network, and that HF_HOME can be written; or give a folder that holds the "
            "model."
        ) from error
