"""Saving values as JSON and Zarr arrays, with no pickle.

Plain values are plain JSON. Anything else is an object with a "type". The types, and the
fields of every class marked `@stored`, are part of the store format: see docs/format.md.
"""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import scipy.sparse

from .._types import Array
from ..errors import InputError, StoreError
from .arrays import ChunkedArray, create_group
from .csr import StoredCSR
from .folders import Folder

_Class = TypeVar("_Class", bound=type)
_CLASSES: dict[str, Any] = {}
_TAGS: dict[type, str] = {}


def stored(tag: str) -> Callable[[_Class], _Class]:
    """Let a dataclass be saved under `tag`."""

    def register(cls: _Class) -> _Class:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        return cls

    return register


def _tag_of(value: Any) -> str | None:
    return next((_TAGS[cls] for cls in type(value).__mro__ if cls in _TAGS), None)


def _fields(value: Any) -> list[tuple[str, Any]]:
    return [(each.name, getattr(value, each.name)) for each in dataclasses.fields(value)]


def _is_of_one_type(objects: Array) -> bool:
    """Return whether these are all strings, or all dates in one time zone."""
    if all(isinstance(each, str) for each in objects.flat):
        return True
    dates = (each for each in objects.flat if each is not pd.NaT)
    zones = {each.tz if isinstance(each, pd.Timestamp) else None for each in dates}
    return None not in zones and len(set(map(str, zones))) == 1


class _Encoder:
    """Turns a value into JSON. Subclasses say what becomes of the bulky parts."""

    def array(self, values: Array) -> Any:
        raise NotImplementedError

    def sparse(self, matrix: Any) -> Any:
        raise NotImplementedError

    def folder(self, folder: Folder) -> Any:
        raise NotImplementedError

    def encode(self, value: Any) -> Any:
        if isinstance(value, np.datetime64 | pd.Timestamp) or value is pd.NaT:
            return {"type": "date", "value": pd.Timestamp(value).isoformat()}
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        if value is None or isinstance(value, bool | int | float | str):
            return value
        if isinstance(value, list):
            return [self.encode(each) for each in value]
        kind, content = self._describe(value)
        return {"type": kind, "value": content}

    def _describe(self, value: Any) -> tuple[str, Any]:
        if tag := _tag_of(value):
            return tag, {name: self.encode(each) for name, each in _fields(value)}
        if isinstance(value, tuple):
            return "tuple", self.encode(list(value))
        if isinstance(value, Mapping):
            return "dict", self.encode([list(pair) for pair in value.items()])
        if isinstance(value, Folder):
            return "folder", self.folder(value)
        if isinstance(value, ChunkedArray):
            return "lazy_array", self.folder(value.folder)
        if isinstance(value, StoredCSR):
            return "lazy_csr", self.folder(value.folder)
        if isinstance(value, pd.DataFrame):
            columns = [value.iloc[:, j].to_numpy() for j in range(value.shape[1])]
            return "table", self.encode([value.index.to_numpy(), list(value.columns), columns])
        if scipy.sparse.issparse(value):
            return "csr", self.sparse(scipy.sparse.csr_array(value))
        if hasattr(value, "__array__"):
            values = np.asarray(value)
            if values.dtype.kind == "O" and not _is_of_one_type(values):
                return "objects", self.encode(values.tolist())
            return "array", self.array(values)
        raise InputError(f"A {type(value).__name__} cannot be saved. Use arrays or plain values.")


class _Writer(_Encoder):
    def __init__(self, root: Folder, arrays: Folder) -> None:
        self.root, self.arrays, self.count = root, arrays, 0

    def _place(self) -> Folder:
        self.count += 1
        return self.arrays / self.count

    def _relative(self, folder: Folder) -> str:
        return folder.path.removeprefix(f"{self.root.path}/")

    def array(self, values: Array) -> str:
        return self._relative(ChunkedArray.of(self._place(), values).folder)

    def sparse(self, matrix: Any) -> str:
        return self._relative(StoredCSR.of(self._place(), matrix).folder)

    def folder(self, folder: Folder) -> str:
        if type(folder) is type(self.root) and folder.path.startswith(f"{self.root.path}/"):
            return self._relative(folder)
        return self._copy(folder)

    def _copy(self, folder: Folder) -> str:
        copy = self._place()
        folder.copy_to(copy)
        return self._relative(copy)


class _Reviser(_Writer):
    """Names each array by its digest, so that revisions share what they leave unchanged."""

    def _once(self, content: Any, write: Callable[[Folder], Any]) -> str:
        home = self.arrays / fingerprint(content)
        if not has_state(home):
            write(home / "values")
            create_group(home)
        return self._relative(home / "values")

    def array(self, values: Array) -> str:
        return self._once([values, str(values.dtype)], lambda home: ChunkedArray.of(home, values))

    def sparse(self, matrix: Any) -> str:
        return self._once([matrix, str(matrix.dtype)], lambda home: StoredCSR.of(home, matrix))

    def _copy(self, folder: Folder) -> str:
        files = sorted(folder.files())
        read = (folder.get(name) if name.endswith(".json") else folder.read(name) for name in files)
        return self._once([files, *map(fingerprint, read)], folder.copy_to)


class _Summariser(_Encoder):
    def array(self, values: Array) -> str:
        digest = hashlib.sha256(str(values.shape).encode())
        if values.dtype.kind in "OUT":
            values = pd.util.hash_array(values.astype(object).reshape(-1))
        digest.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return digest.hexdigest()[:16]

    def sparse(self, matrix: Any) -> str:
        return fingerprint([matrix.shape, matrix.indptr, matrix.indices, matrix.data])


def summarise(value: Any) -> Any:
    """Return the value as JSON, with a digest in place of each array."""
    return _Summariser().encode(value)


def fingerprint(value: Any) -> str:
    return hashlib.sha256(json.dumps(summarise(value)).encode()).hexdigest()[:16]


def save_state(
    value: Any, root: Folder, target: Folder, arrays: Folder | None = None, **notes: Any
) -> None:
    """Save into `target`, a folder of the store `root`. Data outside the store is copied in.

    Arrays go to `arrays`, by default the target itself. `notes` are plain JSON, kept beside it.
    """
    # The group's own file comes last, so it marks the state as whole.
    create_group(target, {"state": _Writer(root, arrays or target).encode(value), **notes})


def save_revised_state(
    value: Any, root: Folder, target: Folder, arrays: Folder, **notes: Any
) -> None:
    """As `save_state`, but change no array that the state in `target` may refer to."""
    create_group(target, {"state": _Reviser(root, arrays).encode(value), **notes})


def has_state(target: Folder) -> bool:
    return target.exists("zarr.json")


def load_state(root: Folder, target: Folder) -> Any:
    def inside(path: str) -> Folder:
        if ".." in path.replace("\\", "/").split("/"):
            raise StoreError(f"{target} is damaged: it refers to {path}, outside its store.")
        return root / path

    def table(content: list[Any]) -> pd.DataFrame:
        index, names, columns = decode(content)
        return pd.DataFrame(dict(enumerate(columns)), index=index).set_axis(names, axis=1)

    def whole_csr(path: str) -> Any:
        matrix = StoredCSR.open(inside(path))
        return matrix.read(0, matrix.shape[0])

    decoders: dict[str, Callable[[Any], Any]] = {
        "float": float,
        "date": pd.Timestamp,
        "tuple": lambda items: tuple(decode(items)),
        "dict": lambda pairs: dict(decode(pairs)),
        "folder": inside,
        # An array that the state names twice, such as the columns' names, is held once.
        "array": cache(lambda path: ChunkedArray.open(inside(path))[:]),
        "lazy_array": lambda path: ChunkedArray.open(inside(path)),
        "objects": lambda items: np.array(decode(items), dtype=object),
        "csr": whole_csr,
        "lazy_csr": lambda path: StoredCSR.open(inside(path)),
        "table": table,
    }

    def decode(item: Any) -> Any:
        if isinstance(item, list):
            return [decode(each) for each in item]
        if not isinstance(item, dict):
            return item
        kind, content = item["type"], item["value"]
        if kind in decoders:
            return decoders[kind](content)
        if kind not in _CLASSES:
            raise StoreError(f"{target} holds a {kind!r}, which is unknown here. Upgrade dcosim.")
        cls, fields = _CLASSES[kind], {name: decode(each) for name, each in content.items()}
        return cls(**fields)

    return decode(target.read_json("zarr.json")["attributes"]["state"])
