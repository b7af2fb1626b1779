"""BERT, RoBERTa and XLM-R, as an ONNX graph that is built from a safetensors file.

In eight bits each token's numbers get a scale of their own, so no text affects another.
"""

from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array
from .model_files import ModelFiles, first_position, is_bert, unsupported
from .onnx_graph import FUSED, Graph

#: The step and the zero of bytes that stand for numbers from -1 to 1.
_STEP, _ZERO = np.float32(1 / 127), np.uint8(128)
#: Processors without VNNI add two products of bytes in 16 bits, which larger weights overflow.
_LARGEST_WEIGHT = 64
_TINY = np.float32(1e-12)


def _usual_name(name: str) -> str:
    """Return a weight's name without the prefix of a task, or the terms of early checkpoints."""
    name = name.removeprefix("bert.").removeprefix("roberta.")
    return name.replace(".gamma", ".weight").replace(".beta", ".bias")


def _from_bfloat16(tensor: Any) -> Array:
    """Return a raw tensor as float32, of which a bfloat16 is the upper half. NumPy has none."""
    halves = np.frombuffer(tensor["data"], "<u2").astype(np.uint32)
    return (halves << 16).view(np.float32).reshape(tensor["shape"])


def _read_safetensors(path: Path) -> dict[str, Array]:
    from safetensors import deserialize, safe_open
    from safetensors.numpy import load_file

    with safe_open(path, "numpy") as file:
        names = file.keys()
        if any(file.get_slice(name).get_dtype() == "BF16" for name in names):
            return {
                name: _from_bfloat16(raw) if raw["dtype"] == "BF16" else file.get_tensor(name)
                for name, raw in deserialize(path.read_bytes())
            }
    # While a mapped file is copied it counts twice as memory. Older releases can only map.
    options: Any = {"backend": "pread"} if "backend" in signature(load_file).parameters else {}
    return load_file(path, **options)


class _Layers:
    """The graph from the tokens' embeddings to their last states. It uses up `weights`."""

    def __init__(self, files: ModelFiles, weights: dict[str, Array]) -> None:
        self._config, self._bits, self._weights = files.config, files.bits, weights
        self.graph = Graph()
        self._add = self.graph.add
        #: The usual size of each coordinate, for the outputs of the normalisations.
        self._sizes: dict[str, Array] = {}
        states = self._normalised("embeddings", Graph.INPUT)
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layer.{number}"
            attended = self._attended(f"{layer}.attention.self", states)
            states = self._output(f"{layer}.attention.output", attended, states)
            [inner] = self._linear(states, f"{layer}.intermediate.dense")
            states = self._output(f"{layer}.output", self._add(f"{FUSED}Gelu", inner), states)
        self.output = states

    def _take(self, name: str) -> tuple[Array, Array]:
        return self._weights.pop(f"{name}.weight"), self._weights.pop(f"{name}.bias")

    def _normalised(self, name: str, rows: str) -> str:
        scale, shift = self._take(f"{name}.LayerNorm")
        epsilon = float(self._config.get("layer_norm_eps", 1e-12))
        result = self._add("LayerNormalization", rows, scale, shift, epsilon=epsilon)
        self._sizes[result] = np.hypot(scale, shift)
        return result

    def _output(self, name: str, rows: str, residual: str) -> str:
        [result] = self._linear(rows, f"{name}.dense")
        # Sum, for onnxruntime would join an Add to the normalisation, in a far slower kernel.
        return self._normalised(name, self._add("Sum", result, residual))

    def _attended(self, name: str, states: str) -> str:
        add, heads = self._add, self._config["num_attention_heads"]
        parts = self._linear(states, f"{name}.query", f"{name}.key", f"{name}.value")
        query, key, value = (
            add("Transpose", add("Reshape", part, np.array([0, 0, heads, -1])), perm=[0, 2, 1, 3])
            for part in parts
        )
        scale = (len(self._sizes[states]) / heads) ** -0.5
        scores = add(f"{FUSED}FusedMatMul", query, key, transB=1, alpha=scale)
        mixed = add("MatMul", add("Softmax", scores), value)
        return add("Reshape", add("Transpose", mixed, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))

    def _linear(self, rows: str, *names: str) -> list[str]:
        """Return the outputs of linear layers that have the same input."""
        matrices, biases = zip(*map(self._take, names), strict=True)
        if self._bits == 8:
            products = self._byte_products(rows, matrices)
        else:
            products = [self._add("MatMul", rows, matrix.T) for matrix in matrices]
        return [self._add("Add", *pair) for pair in zip(products, biases, strict=True)]

    def _byte_products(self, rows: str, matrices: tuple[Array, ...]) -> list[str]:
        add = self._add
        if (sizes := self._sizes.get(rows)) is not None:
            # A few large coordinates would leave the rest few steps. The weights take a share
            # of their size, as in SmoothQuant (Xiao et al., 2023).
            largest = np.max([np.abs(matrix).max(axis=0) for matrix in matrices], axis=0)
            shares = np.sqrt((sizes + _TINY) / (largest + _TINY))
            rows, matrices = add("Mul", rows, 1 / shares), tuple(m * shares for m in matrices)
        peaks = add("Max", add("ReduceMax", add("Abs", rows), axes=[-1]), _TINY)
        codes = add("QuantizeLinear", add("Mul", rows, add("Reciprocal", peaks)), _STEP, _ZERO)
        products = []
        for matrix in matrices:
            steps = np.abs(matrix).max(axis=1) / _LARGEST_WEIGHT + _TINY
            rounded = np.rint(matrix.T / steps).astype(np.int8)
            product = add(f"{FUSED}MatMulIntegerToFloat", codes, rounded, _STEP, steps, _ZERO)
            products.append(add("Mul", product, peaks))
        return products


class BertNetwork:
    """The forward pass. NumPy looks up the embeddings, so that their table is never copied."""

    def __init__(self, files: ModelFiles) -> None:
        if not is_bert(files.config):
            kind = files.config.get("model_type")
            raise unsupported(files.name, f"has no ONNX file, and is of type {kind}")
        weights = {
            _usual_name(name): values.astype(np.float32, copy=False)
            for name, values in _read_safetensors(files.weights).items()
        }
        self._words, positions, kinds = (
            weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        self._positions = positions[first_position(files.config) :] + kinds[0]
        layers = _Layers(files, weights)
        self._session = layers.graph.session(layers.output)
        self.weight_bytes = self._words.nbytes + layers.graph.weight_bytes

    def __call__(self, ids: Array) -> Array:
        embedded = self._words[ids] + self._positions[: ids.shape[1]]
        return self._session.run(None, {Graph.INPUT: embedded})[0]
