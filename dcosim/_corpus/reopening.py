"""Opening new rows with as many of the fitted rows' reading options as apply."""

import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from .._ingest.readers import open_source
from .._ingest.readers.fields import folded
from .._ingest.reading import CONTENT, FORM, NOTES, Reading, file_kind, listed
from .._ingest.sources import Source
from ..errors import InputError
from .coerce import field_names

_Options = dict[str, Any]

log = logging.getLogger("dcosim")


def names_fields_of(reading: Reading, rows: Any) -> bool:
    """Return whether this is a DataFrame with a field that the reading names."""
    named = [name for option in (*CONTENT, *NOTES, "keep") for name in listed(reading[option])]
    return bool(named) and not field_names(rows).isdisjoint(map(folded, named))


@contextlib.contextmanager
def _unlogged() -> Iterator[None]:
    """Hold back what readers say of a trial."""

    def refuse(_: logging.LogRecord) -> bool:
        return False

    log.addFilter(refuse)
    try:
        yield
    finally:
        log.removeFilter(refuse)


def _opens(rows: Any, options: _Options) -> bool:
    try:
        open_source(rows, Reading(options).for_readers)
    except InputError:
        return False
    return True


def is_anndata(rows: Any) -> bool:
    return hasattr(type(rows), "obs") or file_kind(rows) in (".h5ad", ".zarr")


def _applicable(rows: Any, fitted: Reading, given: _Options) -> _Options:
    """Return the given options, with as many of the fitted ones as the rows can be opened with."""
    is_alike = fitted.suffix is not None and file_kind(rows) == fitted.suffix
    form = fitted.only(*FORM) if is_alike else {}
    if is_anndata(rows) or fitted["sample_depth"]:
        form = fitted.only("layer", "feature_type") | form
    content = {} if set(given) & set(CONTENT) else fitted.only(*CONTENT)
    notes = fitted.only(*NOTES, "keep")
    everything = form | content | notes | given
    if everything == given or _opens(rows, everything):
        return everything
    encoding = fitted.only("encoding") if is_alike else {}
    choices = [form | content, encoding | content, content, form, {}]
    found = next((each | given for each in choices if _opens(rows, each | given)), None)
    if found is None:
        return form | content | given  # its error names what is missing
    for option in NOTES:
        if option in notes and _opens(rows, more := {option: notes[option]} | found):
            found = more
    kept = [name for name in listed(notes.get("keep")) if _opens(rows, found | {"keep": [name]})]
    return ({"keep": kept} if kept else {}) | found


def reopen(rows: Any, fitted: Reading, given: _Options) -> tuple[Source, Reading]:
    """Open new rows, and return how they are read. `given` options overrule the fitted ones."""
    has_fields = any(hasattr(type(rows), name) for name in ("columns", "obs"))
    options = given = fitted.only("sample_depth") | given
    if has_fields or file_kind(rows) is not None:
        with _unlogged():
            options = _applicable(rows, fitted, given)
    if reused := [f"{name}={options[name]!r}" for name in FORM if name in options.keys() - given]:
        log.info("Reading as the fitted file was read: %s", ", ".join(reused))
    if "time" in options and options["time"] == fitted["time"]:
        options = fitted.only("time_format") | options
    reading = fitted.using(options)
    return open_source(rows, reading.for_readers), reading
