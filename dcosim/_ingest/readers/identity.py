"""Making a `Source` of files, and identifying them by their content."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import xxhash

from ..._runtime import cluster
from ..._runtime.stage import run_stage
from ..._storage.state import fingerprint
from ..sources import Source, in_batches
from .files import File


def _hash(file: File) -> str:
    # Object stores keep a checksum, but a web server's ETag may be made of the size and the time.
    if file.path.startswith(("s3://", "s3a://", "gs://", "gcs://")) and file.stamp:
        return file.stamp
    digest = xxhash.xxh3_128()
    with file.parsing("it is named"), file.open_as_stored() as raw:
        while piece := raw.read(2**22):
            digest.update(piece)
    return digest.hexdigest()


def _hashes(files: Sequence[File]) -> list[str]:
    return list(map(_hash, files))


def _by_content(files: Sequence[File], meaning: Any) -> str:
    if files and (client := cluster.active_client()) is not None:
        cluster.check_visible(client, files[0].path, files[0].exists)
    runs = in_batches(files, lambda file: 2**14 + file.stored_size)
    hashes = run_stage(None, [partial(_hashes, run) for run in runs], 2**25)
    return fingerprint([[each for run in hashes for each in run], meaning])


def _stamps(files: Sequence[File]) -> list[Any]:
    """Return what stores of format 1 knew their files by."""
    return [[file.path, file.stored_size, file.stamp] for file in files]


def source_of(
    kind: Any, files: Sequence[File], parts: Sequence[Any], meaning: Any = None, **known: Any
) -> Source:
    """Return the source that files make. `meaning` is what their paths add to their content."""
    name = files[0].path + (f" (and {len(files) - 1:,} more)" if len(files) > 1 else "")
    known = {"name": name, "size": sum(file.size for file in files), **known}
    stored = [file for file in files if not file.is_folder]
    return Source(
        kind,
        parts=parts,
        identify=partial(_by_content, stored, [kind, meaning]),
        identify_as_format_1=partial(fingerprint, _stamps(files)),
        paths=[file.path for file in files],
        **known,
    )


def depending_on(source: Source, *files: File | None) -> Source:
    """Return the same source, with these further files as part of its identity."""
    present = [file for file in files if file]
    roles = [file and file.below for file in files]
    old: Any = source.identify_as_format_1
    return replace(
        source,
        identify=lambda: fingerprint([source.identify(), _by_content(present, roles)]),
        identify_as_format_1=lambda: fingerprint([old(), _stamps(present)]),
    )
