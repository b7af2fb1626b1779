"""Reaching object stores: credentials stay in their process, and passing faults are retried."""

import errno
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

import fsspec
import tenacity

from .._extras import install_advice
from ..errors import InputError, StoreError
from .options import (
    PASSWORD,
    WEB,
    Options,
    options_for,
    protocol_of,
    without_secrets,
    without_secrets_in,
)
from .options import is_url as is_url
from .options import public_options as public_options

#: How long a fault may last before it is given up on.
PATIENCE_SECONDS = 120.0
#: The same for an address that has never answered, and so may be mistyped.
_PATIENCE_AT_FIRST = 30.0

_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs")
_ANSWERS = (FileNotFoundError, FileExistsError)
_LASTING = (*_ANSWERS, PermissionError, TypeError, ValueError, NotImplementedError)
#: S3's codes for credentials that it does not accept at all.
_BAD_CREDENTIALS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken")

_answered: set[str] = set()
#: Set on a worker, for its driver has tried the addresses that it is given.
ADDRESSES_ARE_TRIED = threading.Event()


class DeniedError(StoreError):
    """The place is there, but this process lacks the right to do that to it."""


class UnsupportedError(StoreError):
    """The object store does not know this kind of request."""


def filesystem(url: str, options: Options | None = None) -> tuple[Any, str]:
    """Return a URL's fsspec file system, with this process's credentials, and its path."""
    if not is_url(url):
        return fsspec.url_to_fs(url)
    if PASSWORD.search(url):
        raise InputError(
            "The URL holds a password, which would reach logs and workers. "
            "Give credentials in the environment, or in config(storage_options=...)."
        )
    shown = without_secrets(url)
    try:
        return fsspec.url_to_fs(url, **options_for(url, options or {}))
    except InputError:
        raise
    except ImportError as error:
        advice = install_advice("s3") if url.startswith(("s3:", "s3a:")) else f"{error}."
        raise InputError(f"Reaching {shown} needs a package that is missing. {advice}") from None
    except ValueError as error:
        reason = without_secrets_in(error)
        raise InputError(f"Cannot open {shown}: {reason}. Check the URL.") from None


def _s3_code(error: BaseException) -> str | None:
    response = getattr(error.__cause__, "response", None)
    return response.get("Error", {}).get("Code") if isinstance(response, dict) else None


def _is_unsupported(error: BaseException) -> bool:
    return isinstance(error, NotImplementedError) or getattr(error, "errno", 0) == errno.ENOSYS


def _may_pass(error: BaseException) -> bool:
    lasting = isinstance(error, _LASTING) or "Credentials" in type(error).__name__
    return isinstance(error, Exception) and not (lasting or _is_unsupported(error))


def _patiently(
    url: str, address: str, function: Callable[..., Any], *arguments: Any, **keywords: Any
) -> Any:
    """Call a function until it succeeds, fails for good, or patience ends."""
    is_sound = address in _answered or ADDRESSES_ARE_TRIED.is_set()
    patience = PATIENCE_SECONDS if is_sound else min(PATIENCE_SECONDS, _PATIENCE_AT_FIRST)
    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_may_pass),
        wait=tenacity.wait_random_exponential(0.2, max=5),
        stop=tenacity.stop_after_delay(patience),
        reraise=True,
    )
    try:
        result = retrying(function, *arguments, **keywords)
    except _ANSWERS:
        _answered.add(address)
        raise
    except Exception as error:
        if _may_pass(error):
            _answered.discard(address)  # lest each step of tidying up wait as long again
        # The cause is left out, for its text may hold an endpoint's password.
        raise _unreachable(url, error) from None
    _answered.add(address)
    return result


def _unreachable(url: str, error: Exception) -> StoreError:
    is_denied = isinstance(error, PermissionError) and _s3_code(error) not in _BAD_CREDENTIALS
    kind = DeniedError if is_denied else UnsupportedError if _is_unsupported(error) else StoreError
    reason = without_secrets_in(error).rstrip(".")
    rights = ", with the rights to list, read, write and delete there" if is_denied else ""
    return kind(
        f"Cannot reach {without_secrets(url)}: {reason}. Check the address, and that every process "
        f"has credentials in its environment{rights}; then repeat the call to resume."
    )


def _request(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    try:
        return function(*arguments, **keywords)
    except OSError as error:
        # s3fs knows this answer only in Amazon's wording, which names the condition.
        if keywords.get("mode") == "create" and _s3_code(error) in ("PreconditionFailed", "412"):
            raise FileExistsError(arguments[0]) from None
        raise


def _read_from_web(url: str, read: Callable[..., bytes], *size: int) -> bytes:
    """Read once, for a stream that broke cannot go on. aiohttp's errors hold the whole URL."""
    try:
        return read(*size)
    except Exception as error:
        raise _unreachable(url, error) from None


def call(url: str, options: Options, method: str, *arguments: Any, **keywords: Any) -> Any:
    """Call a method of the URL's file system on its path."""
    system, path = filesystem(url, options)
    patiently = partial(_patiently, url, f"{url.split('/')[:3]} {options}")
    try:
        result = patiently(_request, getattr(system, method), path, *arguments, **keywords)
    except FileNotFoundError as error:
        if method == "pipe_file":  # what is missing is the bucket
            raise _unreachable(url, error) from None
        raise FileNotFoundError(without_secrets_in(error)) from None
    if method == "open" and protocol_of(url) in WEB:
        result.read = partial(_read_from_web, url, result.read)
    elif method == "open" and protocol_of(url) in _OBJECT_STORES:
        # Each read is a request of its own, and one that fails leaves the position as it was.
        result.read = partial(patiently, result.read)
    return result
