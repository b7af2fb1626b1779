"""Storage options: which protocol each is for, and which of them may leave this process."""

import inspect
import re
import uuid
from collections.abc import Set
from functools import cache
from typing import Any

import dask.config
import fsspec

Options = dict[str, Any]

#: A colon and then an @ after the protocol, unless the colon starts a port. Keys may hold a slash.
PASSWORD = re.compile(r"://[^/:@?#\[\s]*:(?!\d+[/?#]|:)[^@\s]*@")

_ALIASES = {"s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az", "https": "http"}
#: Any of these shows that a set of options is meant for S3.
_OF_S3_ALONE = {
    *("key", "secret", "profile", "region_name", "use_ssl"),
    *("config_kwargs", "s3_additional_kwargs"),
}
_OF_S3_CLIENT = {"endpoint_url", "region_name", "verify", "aws_access_key_id"}
#: S3's options that some other file systems have too.
_ALSO_OF_S3 = {
    *("anon", "endpoint_url", "requester_pays", "version_aware"),
    *("default_block_size", "default_cache_type", "default_fill_cache", "max_concurrency"),
}
_GROUPS = {"client_kwargs", "config_kwargs", "s3_additional_kwargs"}
_PUBLIC = {
    *("anon", "endpoint_url", "region_name", "requester_pays", "use_ssl"),
    *("addressing_style", "signature_version", "account_name", "project"),
    *("ACL", "ServerSideEncryption", "SSEKMSKeyId", "StorageClass"),
}
#: No secrets either, but they name what another machine may lack.
_OF_THIS_MACHINE = {"profile", "verify"}

_HANDLE = "kept_as"
_KEPT: dict[str, Options] = {}


def _is_protocol(name: str, value: Any) -> bool:
    return isinstance(value, dict) and (name in fsspec.available_protocols() or name in _ALIASES)


@cache
def _arguments_of(protocol: str) -> frozenset[str]:
    kinds = fsspec.get_filesystem_class(protocol).__mro__
    return frozenset(name for kind in kinds for name in inspect.signature(kind.__init__).parameters)


def _sorted(options: Options, taken: Set[str] = frozenset()) -> tuple[Options, dict[str, Options]]:
    """Return the options that name no protocol, and the others by protocol.

    `taken` are the arguments of the file system in question, which are not S3's alone after all.
    """
    named = {name: value for name, value in options.items() if _is_protocol(name, value)}
    loose = {name: value for name, value in options.items() if name not in named}
    named = {_ALIASES.get(name, name): value for name, value in named.items()}
    client = set(loose.get("client_kwargs") or ())
    if (_OF_S3_ALONE - taken) & loose.keys() or ("secret" not in taken and _OF_S3_CLIENT & client):
        return {}, dask.config.merge({"s3": loose}, named)
    return loose, named


def _only(names: set[str], options: Options) -> Options:
    kept = {}
    for name, value in options.items():
        if _is_protocol(name, value) or (name in _GROUPS and isinstance(value, dict)):
            if inner := _only(names, value):
                kept[name] = inner
        elif name in names and not PASSWORD.search(str(value)):
            kept[name] = value
    return kept


def keep_in_process(options: Options) -> Options:
    """Keep options in this process, and return what stands for them in `dask.config`.

    Dask hands its whole configuration to the workers that it starts, over SSH on a command line.
    """
    handle = next((name for name, kept in _KEPT.items() if kept == options), uuid.uuid4().hex)
    _KEPT[handle] = dask.config.merge(options)  # a copy of the nested dicts too
    loose, named = _sorted(options)
    return _only(_PUBLIC | _OF_THIS_MACHINE, loose | named) | {_HANDLE: handle}


def _own() -> Options:
    found = dict(dask.config.get("dcosim.storage_options", None) or {})
    return _KEPT.get(found.pop(_HANDLE, ""), found)


def public_options() -> Options:
    """Return the storage options that may travel to workers."""
    loose, named = _sorted(_own())
    return _only(_PUBLIC, loose | named)


def _meant_for(protocol: str, is_outermost: bool, options: Options) -> Options:
    taken = _arguments_of(protocol) if options and protocol != "s3" else frozenset()
    loose, named = _sorted(options, taken)
    wanted = loose.keys() if is_outermost else loose.keys() & _ALSO_OF_S3
    unwanted = set() if protocol == "s3" else _ALSO_OF_S3 - taken
    own = {name: loose[name] for name in sorted(wanted - unwanted)}
    return dask.config.merge(own, named.get(protocol, {}))


def options_for(url: str, given: Options) -> Options:
    """Return fsspec's arguments for a URL: the given options, and over them this process's own."""

    def of(protocol: str, is_outermost: bool = False) -> Options:
        protocol = _ALIASES.get(protocol, protocol)
        # Other processes write here too, so a remembered listing would be stale.
        usual: Options = {"use_listings_cache": False} if protocol in ("s3", "gs", "az") else {}
        layers = (_meant_for(protocol, is_outermost, each) for each in (given, _own()))
        found = dask.config.merge(usual, *layers)
        if protocol == "s3":
            # Otherwise each read first asks for the size, to see whether to split it.
            found.setdefault("max_concurrency", 1)
            if "region_name" in found:  # s3fs takes it only among the client's arguments
                region = {"region_name": found.pop("region_name")}
                found["client_kwargs"] = region | (found.get("client_kwargs") or {})
        return found

    # A chain, such as zip://a.csv::s3://bucket/all.zip, has options for each link.
    first, *others = re.findall(r"(?:^|::)([a-zA-Z][\w+.-]*)(?=://|::)", url) or ["file"]
    return of(first, True) | {protocol: of(protocol) for protocol in others}
