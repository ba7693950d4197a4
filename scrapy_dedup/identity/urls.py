"""The normalisers for URLs. Their results are part of the stored format."""

import re
from urllib.parse import unquote_plus

# Names that some sites use for content (ref, source, sid, session_id) stay out of both lists.
TRACKING = re.compile(
    r"(utm_\w+|gclid|gclsrc|dclid|gbraid|wbraid|gad_source|srsltid|fbclid|msclkid|yclid|twclid"
    r"|ttclid|igshid|li_fat_id|mc_cid|mc_eid|mkt_tok|_hsenc|_hsmi|_ga|_gl)(=|$)",
    re.IGNORECASE,
)
_SESSION_NAMES = r"jsessionid|phpsessid|oscsid|zenid|xtcsid|aspsessionid[a-z]*|cftoken"

_NOISE = re.compile(rf"{TRACKING.pattern}|({_SESSION_NAMES})(=|$)", re.IGNORECASE)
# `cfid` is a session only beside ColdFusion's `cftoken`.
_COLDFUSION_NOISE = re.compile(rf"{_NOISE.pattern}|cfid=", re.IGNORECASE)
_SESSION_PARAMETER = re.compile(rf";({_SESSION_NAMES})=[^;/?&]*", re.IGNORECASE)
_ASP_NET_SESSION = re.compile(r"/\(S\([a-z0-5]{24}\)\)(?=/|$)")

_EMPTY_FRAGMENTS = frozenset({"", "top", "_=_"})
_DEFAULT_PORTS = {"http": "80", "https": "443", "ws": "80", "wss": "443", "ftp": "21"}
_ORIGIN = re.compile(
    r"(?P<start>(?:(?P<scheme>[a-z]+):)?//(?:[^/?]*@)?)"
    r"(?P<host>[^/?]+?)\.?"
    r"(?::(?P<port>\d+))?"
    r"(?=[/?]|$)"
)

# What w3lib would leave as it is, apart from the order of the parameters.
_CANONICAL_PAGE = re.compile(
    r"https?://[a-z0-9-]++(?:\.[a-z0-9-]++)*+"
    r"(?::(?!80/|443/)[1-9]\d{1,3})?"
    r"(?:/(?!\.)(?:[\w.~,+=:@-]++|%[89A-F][0-9A-F]|%20)*+)++",
    re.ASCII,
)
_CANONICAL_PARAMETER = r"[\w.~-]++=(?:[\w.~+-]++|%[89A-F][0-9A-F]|%2[CF]|%3A)*+"
_CANONICAL_QUERY = re.compile(rf"{_CANONICAL_PARAMETER}(?:&{_CANONICAL_PARAMETER})*+", re.ASCII)


def normalize(url: str) -> str:
    """The canonical form of `url`, less what differs between two visits to one page."""
    if _CANONICAL_PAGE.fullmatch(url):
        return url
    text = url.strip()
    if not text:
        return url  # w3lib would make it "/", which looks like a complete key
    address, _, fragment = text.partition("#")
    page, _, query = address.partition("?")
    if not page:
        return text  # a bare query or fragment: all of it may matter
    try:
        address = _canonical_address(page, query)
    except ValueError:
        return url
    fragment = _meaningful_fragment(fragment)
    if fragment:
        return f"{address}#{fragment}"
    return address


def drop_fragment(url: str) -> str:
    """`url` up to its "#". A bare fragment stays, as nothing else would be left."""
    address = url.partition("#")[0]
    if address.strip():
        return address
    return url


def drop_parameter(name: str, url: str) -> str:
    """`url` without the parameter `name`, as "?name=..." or ";name=...".

    A `*` at the end of `name` stands for any ending.
    """

    def is_kept(parameter: str) -> bool:
        found = unquote_plus(parameter.partition("=")[0])
        if name.endswith("*"):
            return not found.startswith(name[:-1])
        return found != name

    address, hash_sign, fragment = url.partition("#")
    page, question_mark, query = address.partition("?")
    for parameter in re.findall(r";([^;/]*)", page):
        if "=" in parameter and not is_kept(parameter):
            page = page.replace(f";{parameter}", "", 1)
    kept = [parameter for parameter in query.split("&") if is_kept(parameter)]
    if not kept:
        question_mark = ""
    return page + question_mark + "&".join(kept) + hash_sign + fragment


def _canonical_address(page: str, query: str) -> str:
    """Raises ValueError if w3lib cannot read the address."""
    parameters = _meaningful_parameters(query)
    if _CANONICAL_PAGE.fullmatch(page):
        if not parameters:
            return page
        sorted_query = _sorted_query(parameters)
        if sorted_query:
            return f"{page}?{sorted_query}"

    from w3lib.url import canonicalize_url  # slow to import, and most rules never need it

    address = _SESSION_PARAMETER.sub("", page)
    address = _ASP_NET_SESSION.sub("", address)
    if parameters:
        address += "?" + "&".join(parameters)
    return _shorten_origin(canonicalize_url(address))


def _meaningful_parameters(query: str) -> list[str]:
    if not query:
        return []
    if ";" in query:
        query = _SESSION_PARAMETER.sub("", query)
    noise = _NOISE
    if "cftoken=" in query.lower():
        noise = _COLDFUSION_NOISE
    return [parameter for parameter in query.split("&") if not noise.match(parameter)]


def _sorted_query(parameters: list[str]) -> str | None:
    """The query as w3lib would write it, or None if that takes more than sorting by name."""
    by_name = {parameter.partition("=")[0]: parameter for parameter in parameters}
    if len(by_name) < len(parameters):
        return None
    query = "&".join([by_name[name] for name in sorted(by_name)])
    if _CANONICAL_QUERY.fullmatch(query):
        return query
    return None


def _shorten_origin(address: str) -> str:
    """Drop a default port and the dot that may end a host name."""
    match = _ORIGIN.match(address)
    if match is None:
        return address
    origin = match["start"] + match["host"]
    port = match["port"]
    if port and port != _DEFAULT_PORTS.get(match["scheme"]):
        origin += f":{port}"
    return origin + address[match.end() :]


def _meaningful_fragment(fragment: str) -> str:
    """A fragment may name a post or a product, so only what is known to name nothing goes."""
    if not fragment:
        return ""
    fragment = fragment.partition(":~:")[0]  # the rest tells a browser what to highlight
    if fragment.startswith(("!", "/")):
        return fragment  # a route of a single-page application
    parts = [part for part in fragment.split("&") if not TRACKING.match(part)]
    fragment = "&".join(parts)
    if fragment.lower() in _EMPTY_FRAGMENTS:
        return ""
    return fragment
