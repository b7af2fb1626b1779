"""The parts of a URL: the links of a chain, its server, and what may be shown of it."""

import re

#: A colon and then an @ after the protocol, unless the colon starts a port. Keys may hold a slash.
PASSWORD = re.compile(r"://[^/:@?#\[\s]*:(?!\d+[/?#]|:)[^@\s]*@")
WEB = ("http", "https")

_PROTOCOL = r"[a-zA-Z][\w+.-]*"
_USUAL_PORTS = {"http": ":80", "https": ":443"}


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
