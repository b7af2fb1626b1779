"""Reaching object stores: credentials stay in their process, and passing faults are retried."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.config
import fsspec
import tenacity

from .._extras import install_advice
from ..errors import InputError, StoreError

#: How long a fault may last before it is given up on.
PATIENCE_SECONDS = 30.0

_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs")
#: A colon and then an @ after the protocol, unless the colon starts a port. Keys may hold a slash.
_PASSWORD = re.compile(r"://[^/:@\s]*:(?!\d+/)[^@\s]*@")
_PUBLIC = ("anon", "endpoint_url", "region_name", "requester_pays", "use_ssl")
_ANSWERS = (FileNotFoundError, FileExistsError)
_LASTING = (*_ANSWERS, PermissionError, TypeError, ValueError, NotImplementedError)


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def _own_options() -> dict[str, Any]:
    return dask.config.get("dcosim.storage_options", None) or {}


def _public(options: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in options.items()
        if name in _PUBLIC and not _PASSWORD.search(str(value))
    }


def public_options() -> dict[str, Any]:
    """Return the storage options that may travel to workers."""
    own = _own_options()
    client = _public(own.get("client_kwargs") or {})
    return _public(own) | ({"client_kwargs": client} if client else {})


def filesystem(url: str, options: dict[str, Any] | None = None) -> tuple[Any, str]:
    """Return a URL's fsspec file system, with this process's credentials, and its path."""
    if not is_url(url):
        return fsspec.url_to_fs(url)
    if _PASSWORD.search(url):
        raise InputError(
            "The URL holds a password, which would reach logs and workers. "
            "Give credentials in the environment, or in config(storage_options=...)."
        )
    protocol = url.split("://")[0]
    # Other processes write here too, so a remembered listing would be stale.
    usual: dict[str, Any] = {"use_listings_cache": False} if protocol in _OBJECT_STORES else {}
    if protocol == "s3":
        # Otherwise each read first asks for the size, to see whether to split it.
        usual["max_concurrency"] = 1
    try:
        return fsspec.url_to_fs(url, **(usual | (options or {}) | _own_options()))
    except ImportError as error:
        advice = install_advice("s3") if protocol == "s3" else f"{error}."
        raise InputError(f"Reaching {url} needs a package that is missing. {advice}") from None
    except ValueError as error:
        raise InputError(f"Cannot open {url}: {error}. Check the URL.") from None


def _may_pass(error: BaseException) -> bool:
    lasting = isinstance(error, _LASTING) or "Credentials" in type(error).__name__
    return isinstance(error, Exception) and not lasting


def _patiently(url: str, function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """Call a function until it succeeds, fails for good, or patience ends."""
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=tenacity.wait_random_exponential(0.2, max=5),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        reraise=True,
    )
    try:
        return retrying(function, *arguments, **keywords)
    except _ANSWERS:
        raise
    except Exception as error:
        # The cause is left out, for its text may hold an endpoint's password.
        raise _unreachable(url, error) from None


def _unreachable(url: str, error: Exception) -> StoreError:
    reason = _PASSWORD.sub("://", str(error)).rstrip(".")
    return StoreError(
        f"Cannot reach {url}: {reason}. Check the address, and that every process has "
        "credentials in its environment; then repeat the call to resume."
    )


def call(url: str, options: dict[str, Any], method: str, *arguments: Any, **keywords: Any) -> Any:
    """Call a method of the URL's file system on its path."""
    system, path = filesystem(url, options)
    try:
        result = _patiently(url, getattr(system, method), path, *arguments, **keywords)
    except FileNotFoundError as error:
        if method == "pipe_file":  # what is missing is the bucket
            raise _unreachable(url, error) from None
        raise
    if method == "open" and url.split("://")[0] in _OBJECT_STORES:
        # Each read is a request of its own, and one that fails leaves the position as it was.
        result.read = partial(_patiently, url, result.read)
    return result
