"""A sentence model in memory: its tokenizer, its network and its pooling.

A network takes a batch of texts of one length, so there is no padding and no mask.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array
from ..errors import InputError
from .bert import BertNetwork
from .model_files import MOST_TOKENS, ModelFiles, unsupported
from .onnx_graph import open_session

#: Tokens in one run of the network. More would be no faster.
BATCH_TOKENS = MOST_TOKENS
POOLINGS: dict[str, Callable[[Array], Array]] = {
    "mean": lambda states: states.mean(1),
    "cls": lambda states: states[:, 0],
    "max": lambda states: states.max(1),
}
#: A long text is cut to this many characters for each token before it is tokenized.
_TOKEN_CHARACTERS = 32
#: The outputs of an ONNX graph that are embeddings, in order of preference: a text's, or each
#: token's. BERT's pooler_output is none, for it is trained for another task, or not at all.
_OUTPUTS = (
    *("sentence_embedding", "sentence_embeddings", "text_embeds"),
    *("last_hidden_state", "token_embeddings", "embeddings", "embedding"),
)


class OnnxNetwork:
    """An ONNX graph of any architecture, run on the calling thread."""

    def __init__(self, files: ModelFiles) -> None:
        self._session = open_session(files.weights)
        self._inputs = [each.name for each in self._session.get_inputs()]
        outputs = [each.name for each in self._session.get_outputs()]
        usable = outputs if files.is_format_2 else [name for name in _OUTPUTS if name in outputs]
        if not usable:
            raise InputError(
                f"The encoder {files.name} gives {', '.join(outputs)}, and no embedding. Choose a "
                "sentence model, whose output is named sentence_embedding or last_hidden_state."
            )
        self._output = usable[0]
        self.weight_bytes = sum(file.stat().st_size for file in files.weight_files())

    def __call__(self, ids: Array) -> Array:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        given = {name: values for name, values in known.items() if name in self._inputs}
        return self._session.run([self._output], given)[0]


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
    """A model that is ready to run. Threads may share one."""

    def __init__(self, files: ModelFiles) -> None:
        self._files, name = files, files.name
        self._tokenizer = _subword_tokenizer(files.tokenizer, files.most_tokens)
        self._network: OnnxNetwork | BertNetwork
        self._network = (OnnxNetwork if files.is_onnx else BertNetwork)(files)
        self.weight_bytes = self._network.weight_bytes
        self._mapped = {file: file.stat().st_mtime_ns for file in files.weight_files()[1:]}
        states = self._network(self._ids("a")[None].astype(np.int64))
        self.width = states.shape[-1]
        #: Whether the graph gives a vector for the text, through all of the model's modules.
        self.pools_itself = states.ndim == 2
        if self.pools_itself:
            return
        if files.further_modules:
            raise unsupported(name, f"has a {files.further_modules[0]} module")
        if files.pooling is None:
            raise InputError(
                f"The encoder {name} does not say how its tokens' vectors are pooled. Look on the "
                "model's page, and give pooling (--pooling): 'mean', 'cls' or 'max'."
            )
        if files.pooling not in POOLINGS:
            raise unsupported(name, f"pools by {files.pooling}")

    @property
    def is_stale(self) -> bool:
        """Whether weights beside an ONNX graph were rewritten. They are mapped, not copied."""
        return any(f.exists() and f.stat().st_mtime_ns != at for f, at in self._mapped.items())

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
        files = self._files
        text = (files.prompt + text.strip())[: files.most_tokens * _TOKEN_CHARACTERS]
        encoding = self._tokenizer.encode(text.lower() if files.lowercase else text)
        return np.array(encoding.ids, np.int32)

    def _run(self, ids: list[Array]) -> Array:
        states = self._network(np.array(ids, np.int64))
        return states if self.pools_itself else POOLINGS[str(self._files.pooling)](states)
