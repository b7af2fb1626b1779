"""URLs and their storage options: which server gets which, and what may leave this process."""

import inspect
import re
import uuid
from collections.abc import Callable, Set
from dataclasses import dataclass
from functools import cache
from typing import Any

import dask.config
import fsspec

from ..errors import InputError

#: A colon and then an @ after the protocol, unless the colon starts a port. Keys may hold a slash.
PASSWORD = re.compile(r"://[^/:@?#\[\s]*:(?!\d+[/?#]|:)[^@\s]*@")
WEB = ("http", "https")

_PROTOCOL = r"[a-zA-Z][\w+.-]*"
_USUAL_PORTS = {"http": ":80", "https": ":443"}
Options = dict[str, Any]

_ALIASES = {"s3a": "s3", "gcs": "gs", "abfs": "az", "abfss": "az"}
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

#: With these protocols a URL may name anybody's server, so credentials must name theirs.
_OF_ANY_SERVER = (*WEB, "ftp", "sftp", "ssh", "smb", "webhdfs")
_CREDENTIALS = ("auth", "cookies", "params", "password", "token")
#: Any other header may be a credential.
_PLAIN_HEADERS = {"accept", "accept-encoding", "accept-language", "cache-control", "user-agent"}

_HANDLE = "kept_as"
_KEPT: dict[str, Options] = {}


def is_url(location: str) -> bool:
    return "://" in location and not location.startswith("file://")


def links_of(url: str) -> list[str]:
    """Split a chain, such as zip://a.csv::https://host/all.zip, into its links."""
    return re.split(rf"::(?={_PROTOCOL}(?:://|::))", url)


def protocol_of(link: str) -> str:
    return link.partition("://")[0]


def server_of(link: str) -> str:
    """Return a URL's protocol, host and port, spelled alike for all URLs of one server."""
    protocol, _, rest = link.lower().partition("://")
    host = re.split(r"[/?#]", rest)[0].rpartition("@")[2]
    return f"{protocol}://{host.removesuffix(_USUAL_PORTS.get(protocol, ''))}"


def without_secrets(location: str) -> str:
    """Return a path or URL less any user, password, query and fragment, to show or to keep."""

    def bare(link: str) -> str:
        # In an object's key, ? and # are ordinary characters unless a name and a value follow.
        query = r"[?#]" if protocol_of(link).lower() in WEB else r"[?#][\w.-]+="
        return re.sub(r"://[^/]*@", "://", re.split(query, link)[0])

    if not is_url(location):
        return location
    return "::".join(map(bare, links_of(PASSWORD.sub("://", location))))


def without_secrets_in(message: object) -> str:
    """Return a library's message with `without_secrets` applied to every URL in it."""
    urls = rf"{_PROTOCOL}://\S*[^\s'\"),.]"
    return re.sub(urls, lambda found: without_secrets(found[0]), str(message))


def _is_addressed(name: str, value: Any) -> bool:
    """Return whether this is a dict of options for one protocol or one server."""
    is_address = "://" in name or name in _ALIASES or name in fsspec.available_protocols()
    return is_address and isinstance(value, dict)


def _address(name: str) -> str:
    if "://" not in name:
        return _ALIASES.get(name, name)
    if name != without_secrets(name) or "/" in name.partition("://")[2].rstrip("/"):
        raise InputError(
            f"The key {without_secrets(name)!r} of storage_options holds more than a server's "
            f"address. Give {server_of(without_secrets(name))!r} alone."
        )
    return server_of(name)


@cache
def _arguments_of(protocol: str) -> frozenset[str]:
    kinds = fsspec.get_filesystem_class(protocol).__mro__
    return frozenset(name for kind in kinds for name in inspect.signature(kind.__init__).parameters)


def _sorted(options: Options, taken: Set[str] = frozenset()) -> tuple[Options, dict[str, Options]]:
    """Return the options that name no protocol or server, and the others by their address.

    `taken` are the arguments of the file system in question, which are not S3's alone after all.
    """
    named = {name: value for name, value in options.items() if _is_addressed(name, value)}
    loose = {name: value for name, value in options.items() if name not in named}
    named = {_address(name): value for name, value in named.items()}
    client = set(loose.get("client_kwargs") or ())
    if (_OF_S3_ALONE - taken) & loose.keys() or ("secret" not in taken and _OF_S3_CLIENT & client):
        return {}, dask.config.merge({"s3": loose}, named)
    return loose, named


def _only(names: set[str], options: Options) -> Options:
    kept = {}
    for name, value in options.items():
        if _is_addressed(name, value) or (name in _GROUPS and isinstance(value, dict)):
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
    # fsspec knows both of the web's protocols as "http". What is for "https" needs its encryption.
    names = WEB if protocol == "https" else [protocol]
    return dask.config.merge(own, *(named.get(name, {}) for name in names))


def _credentials_in(options: Options) -> tuple[list[str], list[str]]:
    """Return the names of the headers, and of the other options, that may be credentials."""
    places = options, options.get("client_kwargs") or {}
    headers = [name for place in places for name in dict(place.get("headers") or {})]
    others = [name for place in places for name in _CREDENTIALS if place.get(name)]
    return [name for name in headers if name.lower() not in _PLAIN_HEADERS], others


@dataclass(frozen=True)
class _OnlyTo:
    """An aiohttp middleware that takes credentials out of requests to any other server.

    On a redirect aiohttp itself drops only the standard headers, and adds a session's again.
    """

    server: str
    headers: tuple[str, ...]

    async def __call__(self, request: Any, send: Callable[[Any], Any]) -> Any:
        from yarl import URL

        if server_of(str(request.url)) != server_of(str(URL(self.server))):
            for name in ("Authorization", "Cookie", *self.headers):
                request.headers.popall(name, None)
        return await send(request)


def _for_link(link: str, is_outermost: bool, layers: list[Options]) -> Options:
    protocol, server = _address(protocol_of(link)), server_of(link)
    # Other processes write here too, so a remembered listing would be stale.
    usual: Options = {"use_listings_cache": False} if protocol in ("s3", "gs", "az") else {}
    found = dask.config.merge(usual, *(_meant_for(protocol, is_outermost, each) for each in layers))
    if protocol in _OF_ANY_SERVER and any(unbound := _credentials_in(found)):
        raise InputError(
            f"storage_options has {', '.join(map(repr, unbound[0] + unbound[1]))} for every "
            f"{protocol} server, and any could read it. Put it under the address of the server "
            f"that it is for, as in storage_options={{{server!r}: {{...}}}}."
        )
    found = dask.config.merge(found, *(_sorted(each)[1].get(server, {}) for each in layers))
    if protocol in WEB and any(bound := _credentials_in(found)):
        client = found.setdefault("client_kwargs", {})
        client["middlewares"] = (*client.get("middlewares", ()), _OnlyTo(server, (*bound[0],)))
    if protocol == "s3":
        # Otherwise each read first asks for the size, to see whether to split it.
        found.setdefault("max_concurrency", 1)
        if "region_name" in found:  # s3fs takes it only among the client's arguments
            region = {"region_name": found.pop("region_name")}
            found["client_kwargs"] = region | (found.get("client_kwargs") or {})
    return found


def options_for(url: str, given: Options) -> Options:
    """Return fsspec's arguments for a URL: the given options, and over them this process's own."""
    (first, *others), layers = links_of(url), [given, _own()]
    inner = {protocol_of(link): _for_link(link, False, layers) for link in others}
    return _for_link(first, True, layers) | inner
