"""svmlight and LIBSVM, through scikit-learn's parser, a block of lines at a time."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from ...errors import InputError
from ..sources import BATCH_CHARACTERS, MatrixRows, ReadOptions, Source
from .files import File
from .finding import source_of

_SIGN_OF_ZERO = re.compile(r"^[^#\n]*(?<!\S)0:|^# Column indices are zero-based", re.MULTILINE)


def _parse(file: File, first: int, block: str, from_zero: bool) -> MatrixRows:
    from sklearn.datasets import load_svmlight_file

    try:
        stream = io.BytesIO(block.encode())
        matrix, classes = load_svmlight_file(stream, zero_based=from_zero, multilabel=True)
        if not np.isfinite(matrix.data).all():
            raise ValueError("a value is not a finite number")
    except (ValueError, OverflowError) as error:
        # The parser names no line, so each is tried alone.
        for number, line in enumerate(block.split("\n") if "\n" in block else (), first):
            _parse(file, number, line, from_zero)
        raise InputError(
            f"{file.at(first)} is not svmlight: {str(error)[:100].rstrip('.')}. "
            "A line must be a label and then rising columns, as in '1 3:0.5 7:2'."
        ) from None
    return MatrixRows(matrix, labels=[_label(each) for each in classes])


def _label(classes: tuple[float, ...]) -> Any:
    plain = [int(each) if each.is_integer() else each for each in classes]
    return plain[0] if len(plain) == 1 else ",".join(map(str, plain)) or None


def _read(file: File, from_zero: bool) -> Iterator[MatrixRows]:
    return (_parse(file, *block, from_zero) for block in file.blocks(BATCH_CHARACTERS))


def read(files: Sequence[File], options: ReadOptions) -> Source:
    # Nothing declares it, so as in scikit-learn, one column 0 anywhere decides.
    from_zero = any(_SIGN_OF_ZERO.search(block) for file in files for _, block in file.blocks())
    parts = [partial(_read, file, from_zero) for file in files]
    return source_of("rows", files, parts, "svm", first_column=int(not from_zero))
