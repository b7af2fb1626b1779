"""Networks that turn token ids into a vector for each token.

Each takes a batch of texts of one length, so there is no padding and no mask.
"""

from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from .._kernels.layers import add_and_gelu, layer_norm, softmax
from .._types import Array

_BERT_FAMILY = ("bert", "roberta", "xlm-roberta", "camembert")


def first_position(config: dict[str, Any]) -> int:
    """Return the first token's position: RoBERTa and its kin count on from the padding's id."""
    is_offset = config.get("model_type") in (*_BERT_FAMILY[1:], "mpnet")
    return config.get("pad_token_id", 1) + 1 if is_offset else 0


def is_bert(config: dict[str, Any]) -> bool:
    """Return whether `BertNetwork` can run the model that this config.json describes."""
    return (
        config.get("model_type") in _BERT_FAMILY
        and config.get("hidden_act") == "gelu"
        and config.get("position_embedding_type", "absolute") == "absolute"
    )


class OnnxNetwork:
    """An ONNX graph of any architecture, run on the calling thread."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._output = self._session.get_outputs()[0].name

    def __call__(self, ids: Array) -> Array:
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
        }
        given = {name: values for name, values in known.items() if name in self._inputs}
        return self._session.run([self._output], given)[0]


def _usual_name(name: str) -> str:
    """Return a weight's name without the prefix of a task, or the terms of early checkpoints."""
    name = name.removeprefix("bert.").removeprefix("roberta.")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


class BertNetwork:
    """The forward pass of BERT, RoBERTa or XLM-R, from a safetensors file."""

    def __init__(self, path: Path, config: dict[str, Any]) -> None:
        from safetensors.numpy import load_file

        # While a mapped file is copied it counts twice as memory. Older releases can only map.
        options: Any = {"backend": "pread"} if "backend" in signature(load_file).parameters else {}
        self._config = config
        self._weights = {
            _usual_name(name): values.astype(np.float32, copy=False)
            for name, values in load_file(path, **options).items()
        }

    def __call__(self, ids: Array) -> Array:
        words, positions, kinds = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        states = words[ids] + (positions[first_position(self._config) :][: ids.shape[1]] + kinds[0])
        states = self._normalised("embeddings", states.reshape(ids.size, -1))
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", states, ids.shape)
            states = self._output(f"{layer}.attention.output", attended, states)
            inner = states @ self._weights[f"{layer}.intermediate.dense.weight"].T
            add_and_gelu(inner, self._weights[f"{layer}.intermediate.dense.bias"])
            states = self._output(f"{layer}.output", inner, states)
        return states.reshape(*ids.shape, -1)

    def _linear(self, name: str, rows: Array) -> Array:
        result = rows @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _normalised(self, name: str, rows: Array) -> Array:
        scale, shift = (self._weights[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        layer_norm(rows, scale, shift, self._config.get("layer_norm_eps", 1e-12))
        return rows

    def _output(self, name: str, rows: Array, residual: Array) -> Array:
        result = self._linear(f"{name}.dense", rows)
        result += residual
        return self._normalised(name, result)

    def _attend(self, name: str, states: Array, shape: tuple[int, ...]) -> Array:
        by_head = (*shape, self._config["num_attention_heads"], -1)
        query, key, value = (
            self._linear(f"{name}.{part}", states).reshape(by_head).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        query *= query.shape[-1] ** -0.5
        scores = np.ascontiguousarray(query @ key.swapaxes(2, 3))
        rows = scores.reshape(-1, shape[1])
        softmax(rows, rows.max(axis=1))
        return (scores @ value).swapaxes(1, 2).reshape(states.shape)
