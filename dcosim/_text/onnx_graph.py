"""Building an ONNX graph in memory, and opening any graph in onnxruntime.

The field numbers are those of onnx.proto. Writing these few spares users the onnx package.
"""

import struct
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array

#: The prefix of the operators that onnxruntime adds to the standard's.
FUSED = "com.microsoft."
_TYPES = {"float32": 1, "uint8": 2, "int8": 3, "int64": 7}
_IR_VERSION, _OPERATOR_SET = 8, 17
#: Constants of fewer numbers lie in the graph, where shapes can be inferred from them.
_SMALL = 16

_Field = tuple[int, int | float | str | bytes]


def _varint(number: int) -> bytes:
    number %= 2**64
    digits = [number >> shift & 127 for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes([digit + 128 for digit in digits[:-1]] + digits[-1:])


def _message(*fields: _Field) -> bytes:
    """Return a protobuf message, from pairs of a field's number and its value."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [_varint(8 * number), _varint(value)]
        elif isinstance(value, float):
            parts += [_varint(8 * number + 5), struct.pack("<f", value)]
        else:
            content = value.encode() if isinstance(value, str) else value
            parts += [_varint(8 * number + 2), _varint(len(content)), content]
    return b"".join(parts)


def _attribute(name: str, value: float | list[int]) -> bytes:
    if isinstance(value, list):
        return _message((1, name), *((8, each) for each in value), (20, 7))
    field, kind = (3, 2) if isinstance(value, int) else (2, 1)
    return _message((1, name), (field, value), (20, kind))


def _port(name: str) -> bytes:
    return _message((1, name), (2, _message((1, _message((1, _TYPES["float32"]))))))


def open_session(model: Path | bytes, weights: dict[str, Array] | None = None) -> Any:
    """Return a session that runs on the calling thread. It copies the `weights`."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    if weights:
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(each) for each in weights.values()]
        options.add_external_initializers(list(weights), values)
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


class Graph:
    """An ONNX graph under construction, from one float32 input to one float32 output."""

    INPUT = "input"

    def __init__(self) -> None:
        self._fields: list[_Field] = []
        self._weights: dict[str, Array] = {}

    @property
    def weight_bytes(self) -> int:
        return sum(values.nbytes for values in self._weights.values())

    def add(self, operator: str, *inputs: Any, **attributes: float | list[int]) -> str:
        """Add a node, and return its output's name. Inputs are such names, or NumPy constants."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        domain, _, kind = operator.rpartition(".")
        output = f"{kind}{len(self._fields)}"
        settings = [(5, _attribute(*pair)) for pair in attributes.items()]
        node = _message(*((1, n) for n in names), (2, output), (4, kind), *settings, (7, domain))
        self._fields.append((1, node))
        return output

    def session(self, output: str) -> Any:
        graph = _message(*self._fields, (2, "graph"), (11, _port(self.INPUT)), (12, _port(output)))
        operator_sets = _message((2, _OPERATOR_SET)), _message((1, FUSED[:-1]), (2, 1))
        model = _message((1, _IR_VERSION), (7, graph), *((8, each) for each in operator_sets))
        return open_session(model, self._weights)

    def _constant(self, values: Array) -> str:
        name, values = f"constant{len(self._fields)}", np.asarray(values, order="C")
        content: list[_Field] = [(13, _message((1, "location"), (2, name))), (14, 1)]
        if values.size < _SMALL:
            content = [(9, values.tobytes())]
        else:
            self._weights[name] = values
        shape = [(1, side) for side in values.shape]
        tensor = _message(*shape, (2, _TYPES[values.dtype.name]), (8, name), *content)
        self._fields.append((5, tensor))
        return name
