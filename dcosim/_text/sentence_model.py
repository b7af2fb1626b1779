"""A sentence model in memory: its tokenizer, its network and its pooling."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array
from ..errors import InputError
from .hub import choose_weights, files_in
from .networks import BertNetwork, OnnxNetwork, first_position, is_bert

#: Tokens in one run of the network. More would be no faster.
BATCH_TOKENS = 1024
#: Attention's memory grows with the square of the length, so no model reads more than this.
MOST_TOKENS = 512
#: A long text is cut to this many characters for each token before it is tokenized.
_TOKEN_CHARACTERS = 32
#: By sentence-transformers' names, old and new.
_POOLINGS: dict[str, Callable[[Array], Array]] = {
    **dict.fromkeys(["mean", "mean_tokens", "mean_sqrt_len_tokens"], lambda each: each.mean(1)),
    **dict.fromkeys(["cls", "cls_token"], lambda each: each[:, 0]),
    **dict.fromkeys(["max", "max_tokens"], lambda each: each.max(1)),
}


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _unsupported(name: str, what: str) -> InputError:
    return InputError(
        f"The encoder {name} {what}, which dcosim cannot run. Choose another model, or load "
        "this one with sentence-transformers and pass the object."
    )


def _pooling(name: str, folder: Path) -> Callable[[Array], Array]:
    modes = ["mean"]
    for module in _settings(folder / "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = json.loads((folder / module["path"] / "config.json").read_bytes())
            flags = [k.removeprefix("pooling_mode_") for k, on in config.items() if on is True]
            modes = np.ravel(config.get("pooling_mode", flags)).tolist()
            modes = [mode for mode in modes if mode != "include_prompt"]
        elif kind not in ("Transformer", "Normalize"):
            raise _unsupported(name, f"has a {kind} module")
    if len(modes) != 1 or modes[0] not in _POOLINGS:
        raise _unsupported(name, f"pools by {' and '.join(modes)}")
    return _POOLINGS[modes[0]]


def _subword_tokenizer(path: Path, most: int) -> Any:
    import tokenizers

    tokenizer: Any = tokenizers.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):  # from tokenizers 1.0
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(most)
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.enable_truncation(most)
    return tokenizer


class SentenceModel:
    """The model in a folder, laid out as sentence-transformers does. Threads may share one."""

    def __init__(self, name: str, folder: Path) -> None:
        weights = folder / choose_weights(name, files_in(folder))
        # Large ONNX weights lie in a second file, named after the first.
        files = (weights, *weights.parent.glob(f"{weights.name}?data"))
        self.weight_bytes = sum(file.stat().st_size for file in files)
        config = _settings(folder / "config.json")
        own = _settings(folder / "sentence_bert_config.json")
        stated = _settings(folder / "tokenizer_config.json").get("model_max_length", MOST_TOKENS)
        positions = config.get("max_position_embeddings", np.inf) - first_position(config)
        self.most_tokens = int(min(own.get("max_seq_length") or stated, positions, MOST_TOKENS))
        self._lowercase = own.get("do_lower_case", False)
        self._pool = _pooling(name, folder)
        self._tokenizer = _subword_tokenizer(folder / "tokenizer.json", self.most_tokens)
        self._network: Callable[[Array], Array]
        if weights.suffix == ".onnx":
            self._network = OnnxNetwork(weights)
        elif is_bert(config):
            self._network = BertNetwork(weights, config)
        else:
            raise _unsupported(name, f"has no ONNX file, and is of type {config.get('model_type')}")
        self.width = self._run([self._ids("a")]).shape[1]

    def encode(self, texts: Sequence[str]) -> Array:
        """Return a pooled vector for each text. Only texts of equal length share a batch."""
        ids = [self._ids(text) for text in texts]
        rows_by_length = defaultdict(list)
        for row, each in enumerate(ids):
            rows_by_length[len(each)].append(row)
        rows_by_length.pop(0, None)
        vectors = np.zeros((len(texts), self.width), np.float32)
        for length, rows in rows_by_length.items():
            for batch in np.array_split(rows, -(-len(rows) // (BATCH_TOKENS // length))):
                vectors[batch] = self._run([ids[row] for row in batch])
        return vectors

    def _ids(self, text: str) -> Array:
        text = text.strip()[: self.most_tokens * _TOKEN_CHARACTERS]
        encoding = self._tokenizer.encode(text.lower() if self._lowercase else text)
        return np.array(encoding.ids, np.int32)

    def _run(self, ids: list[Array]) -> Array:
        states = self._network(np.array(ids, np.int64))
        # Some ONNX graphs do their own pooling.
        return self._pool(states) if states.ndim == 3 else states
