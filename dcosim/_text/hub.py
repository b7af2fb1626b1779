"""Finding a sentence model's files, in a folder or on the Hugging Face hub."""

import logging
from fnmatch import fnmatch
from pathlib import Path

from ..errors import InputError

#: In order of preference. Neither format can hold code or a pickle.
WEIGHTS = ("onnx/model.onnx", "model.onnx", "model.safetensors")
_SETTINGS = (
    "config.json",
    "modules.json",
    "sentence_bert_config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "*_Pooling/config.json",
)

log = logging.getLogger("dcosim")


def choose_weights(name: str, files: list[str]) -> str:
    """Return which of a model's files to run, or refuse a model that lacks a needed file."""
    weights = [each for each in WEIGHTS if each in files]
    if not weights or "tokenizer.json" not in files:
        lacking = "tokenizer.json" if weights else " or ".join(WEIGHTS)
        raise InputError(
            f"The encoder {name} has no {lacking}. Choose another model, or load this one "
            "yourself and pass an object with encode(texts)."
        )
    return weights[0]


def files_in(folder: Path) -> list[str]:
    """Return the names of the weights and settings that a folder holds."""
    paths = (path for pattern in (*WEIGHTS, *_SETTINGS) for path in folder.glob(pattern))
    return [path.relative_to(folder).as_posix() for path in paths]


def _cached(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    paths = [
        try_to_load_from_cache(name, f, revision=revision) for f in ("tokenizer.json", *WEIGHTS)
    ]
    if isinstance(paths[0], str) and any(isinstance(path, str) for path in paths[1:]):
        return Path(paths[0]).parent
    return None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files

    files = list_repo_files(name, revision=revision)
    weights = choose_weights(name, files)
    log.info("Fetching the sentence model %s", name)
    # By the name of its branch, so that the cache can tell the commit when offline.
    folder = Path(hf_hub_download(name, "tokenizer.json", revision=revision)).parent
    wanted = [f for f in files if any(fnmatch(f, each) for each in (*_SETTINGS, f"{weights}?data"))]
    # The weights come last, so a folder that has them is whole.
    for file in [*wanted, weights]:
        hf_hub_download(name, file, revision=folder.name)
    return folder


def hub_folder(name: str, revision: str | None) -> Path:
    """Return the cache's folder for a model, named for its commit. Download what it lacks."""
    from huggingface_hub import errors

    cached = None
    try:
        cached = _cached(name, revision)
        # Other libraries cache safetensors without the settings that say how to pool.
        if cached and {"modules.json", *WEIGHTS[:2]} & set(files_in(cached)):
            return cached
        return _download(name, revision)
    except InputError:
        raise
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise InputError(
            f"The encoder {name!r} is neither a folder nor a model that the Hugging Face hub "
            "offers. Check the name; for a private model, set HF_TOKEN."
        ) from None
    except Exception as error:  # what a failed connection raises varies with the hub's version
        if cached:
            return cached
        raise InputError(
            f"The encoder {name!r} is not a folder, is not cached, and could not be downloaded "
            f"({type(error).__name__}: {' '.join(str(error).split())}). Check the name and the "
            "network, and that HF_HOME can be written; or give a folder that holds the model."
        ) from error
