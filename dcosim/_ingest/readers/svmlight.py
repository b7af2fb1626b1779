"""svmlight and LIBSVM, through scikit-learn's parser, a block of lines at a time."""

import io
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from sklearn.datasets import load_svmlight_file

from ...errors import InputError
from ..sources import BATCH_CHARACTERS, MatrixRows, ReadOptions, Source
from .files import File
from .identity import source_of

_SIGN_OF_ZERO = re.compile(r"^[^#\n]*(?<!\S)0:|^# Column indices are zero-based", re.MULTILINE)


def _counts_from_zero(files: Sequence[File]) -> bool:
    """Nothing declares it, so as in scikit-learn, one column 0 anywhere decides."""
    return any(_SIGN_OF_ZERO.search(block) for file in files for _, block in file.blocks())


def _parse(text: str, from_zero: bool) -> tuple[Any, list[tuple[float, ...]]]:
    stream = io.BytesIO(text.encode())
    matrix, classes = load_svmlight_file(stream, zero_based=from_zero, multilabel=True)
    if not np.isfinite(matrix.data).all():
        raise ValueError("a value is not a finite number")
    return matrix, classes


def _label(classes: tuple[float, ...]) -> Any:
    plain = [int(each) if each.is_integer() else each for each in classes]
    return plain[0] if len(plain) == 1 else ",".join(map(str, plain)) or None


def _refuse_first_fault(file: File, first: int, block: str, from_zero: bool) -> None:
    for number, line in enumerate(block.split("\n"), first):
        try:
            _parse(line, from_zero)
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"{file.at(number)} is not svmlight: {str(error)[:100].rstrip('.')}. "
                "A line must be a label and then rising columns, as in '1 3:0.5 7:2'."
            ) from None


def _read(file: File, from_zero: bool) -> Iterator[MatrixRows]:
    for first, block in file.blocks(BATCH_CHARACTERS):
        try:
            matrix, classes = _parse(block, from_zero)
        except (ValueError, OverflowError):
            _refuse_first_fault(file, first, block, from_zero)
            raise
        yield MatrixRows(matrix, labels=[_label(each) for each in classes])


def read(files: Sequence[File], options: ReadOptions) -> Source:
    from_zero = _counts_from_zero(files)
    return source_of("rows", files, [partial(_read, file, from_zero) for file in files], "svm")
