"""Overwriting a folder's stores, in such a way that a run that fails changes nothing."""

import contextlib
from collections.abc import Iterator

from .._storage.folders import Folder
from .._storage.lease import lease
from .._storage.record import find_record, replace_store
from ..errors import ClusterError, DcosimError
from .inputs import CORPUS_STORE, MODEL_STORE

#: The folder in which the new stores are made.
NEXT = ".dcosim-next"


def _is_finished(store: Folder) -> bool:
    return (found := find_record(store)) is not None and found.complete


@contextlib.contextmanager
def replacing_stores(results: Folder) -> Iterator[Folder]:
    """Yield a folder for new stores, and move them into `results` if the run succeeds.

    An interruption leaves the new stores, so that the next try need not encode again.
    """
    staged, corpus, model = results / NEXT, results / CORPUS_STORE, results / MODEL_STORE
    with lease(model) as check:
        with lease(corpus) if find_record(corpus) else contextlib.nullcontext():
            pass  # a corpus that another run is writing is refused before any work
        try:
            yield staged
        except DcosimError as error:
            if not isinstance(error, ClusterError):
                staged.remove()
            raise
        check()
        if _is_finished(staged / CORPUS_STORE):
            with lease(corpus):
                replace_store(corpus, staged / CORPUS_STORE)
        replace_store(model, staged / MODEL_STORE)
        staged.remove()
