"""Parse URLs, and display them without their secrets.

The user information, path, query and fragment can contain a secret. Only the scheme, host and
port are displayed, and only where the parse proves that they are not part of a password.
"""

import hashlib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from urllib.parse import unquote

from dtd_yolo.utils.errors import UserError

REDACTED = "***"
# The host and port may be a site file's unexpanded `${NAME}`.
_URL = re.compile(
    r"(?:(?P<scheme>[a-z][a-z0-9+]{1,7})://)?+"
    r"(?:(?P<user_info>[^/?#]*)@)?"
    r"(?P<host>(?:[\w.-]|\$\{\w+\})+|\[[0-9a-f:.]+(?:%\w+)?\])"
    r"(?::(?P<port>\d{0,5}|\$\{\w+\}))?"
    r"(?P<resource>[/?#].*)?",
    re.IGNORECASE | re.DOTALL,
)
# Any other "@" after the host may end a password that contains "/", "?" or "#".
_AT_SIGN_IN_PARAMETER = re.compile(r"/[^@#]*\w=[^=@][^@]*@[^/]*")
_NETWORK_SCHEME = r"(?:rt[sm]p|http)s?"
_MISTYPED_SCHEME = re.compile(rf"{_NETWORK_SCHEME}[:;]?[/\\]+", re.IGNORECASE)
_UNAMBIGUOUS_URL = re.compile(
    rf"://|\b{_NETWORK_SCHEME}:|^(?![a-z]:[/\\])[^/]*:.*@|(?:passw\w*|pwd)=", re.I | re.S
)
_POSSIBLE_URL = re.compile(
    rf"""
    ^\W*{_NETWORK_SCHEME}\W[/\\]                      # rtsp//host, rtsp;/host
    | ^\w\w+:[/\\]                                    # rtps:/host
    | ^(?![a-z]:[/\\]).*:.*@                          # user:password@host
    | ^[^/]*@(?:[^/]*[/:]|[\d.]+$)                    # token@host/path
    | ^/*(?:[^/]+:\d+|\d+(?:\.\d+){{3}}|\[[\w:]+:\w*\])[/?\#]  # host:554/path, 192.0.2.1/path
    | ^(?:[\w-]+(?:\.[\w-]+)*\.[a-z]{{2,}}|localhost)/  # camera.example/path
    | ^\$\{{\w+\}}.                                   # ${{BASE_URL}}/path
    | [?&;]\w+= | (?:pass\w*|pwd?|token)=             # host/path?key=value
    """,
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_STREAM_SELECTOR = re.compile(r"(?<![a-z])(?:ch|channel|subtype|stream|camera|profile)=\d+", re.I)


@dataclass(frozen=True)
class Url:
    """Hold the components of a URL.

    Attributes:
        user_info: the user and password as typed, still percent-encoded.
        resource: the path, query and fragment.
    """

    scheme: str
    host: str
    port: str
    user_info: str = field(repr=False)
    resource: str = field(repr=False)

    @property
    def authority(self) -> str:
        return f"{self.host}:{self.port}" if self.port else self.host

    @property
    def credentials(self) -> tuple[str, str]:
        user, _, password = unquote(self.user_info, errors="surrogateescape").partition(":")
        return user, password

    def to_string(self, with_credentials: bool) -> str:
        """Return the URL to connect to. It may contain secrets either way, so never display it."""
        user_info = f"{self.user_info}@" if with_credentials and self.user_info else ""
        return f"{self.scheme}://{user_info}{self.authority}{self.resource}"


def _split_url(text: str) -> Url | None:
    if not (match := _URL.fullmatch(text)):
        return None
    parts = match.groupdict("")
    if "@" in parts["resource"] and not _AT_SIGN_IN_PARAMETER.fullmatch(parts["resource"]):
        return None
    return Url(**parts | {"scheme": parts["scheme"].lower()})


def parse_url(text: str, schemes: Collection[str]) -> Url:
    """Raise a `UserError` that quotes no part of `text` unless it is a valid, unambiguous URL."""
    if text.partition("://")[0].lower() not in schemes or "://" not in text:
        prefixes = ", ".join(f"{scheme}://" for scheme in schemes)
        raise UserError(f"expected a URL that starts with {prefixes}")
    url = _split_url(text)
    if not url or not text.isprintable() or not _is_valid_port(url.port) or "$" in url.host:
        raise UserError(
            "expected scheme://user:password@host:port/path; percent-encode any '#', '/' or '?' in"
            " the user or password (%23, %2F, %3F), and any '@' after the host (%40)"
        )
    return url


def _is_valid_port(port: str) -> bool:
    return not port or (port.isdecimal() and 0 < int(port) < 2**16)


def is_url(argument: str) -> bool:
    """Return whether `argument` has a scheme or credentials, and is not an existing path."""
    return bool(_UNAMBIGUOUS_URL.search(argument)) and not os.path.lexists(argument)


def may_be_url(argument: str) -> bool:
    """Return whether `argument` may be a URL, even one with a missing or mistyped scheme."""
    is_local = os.path.lexists(argument) or os.path.isdir(argument.partition("/")[0])
    return is_url(argument) or (bool(_POSSIBLE_URL.search(argument)) and not is_local)


def format_source(argument: str) -> str:
    """Return the form of a source argument that is safe to display. A path is unchanged.

    >>> format_source("RTSP://admin:p@ss@cam:554/token?key=abc")
    'rtsp://cam:554'
    >>> format_source("admin:secret@cam/live"), format_source("rtsp://admin:12/34@cam")
    ('***@cam', 'rtsp://***')
    >>> format_source("clips/photo@2x.png")
    'clips/photo@2x.png'
    """
    if not may_be_url(argument):
        return argument
    if "://" not in argument and (scheme_match := _MISTYPED_SCHEME.match(argument)):
        argument = argument[scheme_match.end() :]
    url = _split_url(argument)
    if url is None or ("@" in url.resource and (url.port or url.user_info)):
        scheme = re.match(r"[a-z][a-z0-9+]{1,7}://", argument.lower())
        return (scheme[0] if scheme else "") + REDACTED
    if url.scheme:
        return f"{url.scheme}://{url.authority}"
    return f"{REDACTED}@{url.authority}" if url.user_info else f"{url.authority}/{REDACTED}"


def format_camera_name(source: str) -> str:
    """Return `format_source(source)`, with a digest that distinguishes one host's streams.

    The digest covers the path and numeric stream selectors such as `channel=2`. It omits the
    credentials and other parameters, so a password cannot be tested against it or change it.

    >>> format_camera_name("rtsp://admin:secret@nvr/live?channel=2&password=secret")
    'rtsp://nvr#cd8c'
    """
    url = _split_url(source)
    if url is None or not url.resource.strip("/") or not may_be_url(source):
        return format_source(source)
    path = re.split(r"[?#=&;]", url.resource)[0]
    identity = " ".join([path, *_STREAM_SELECTOR.findall(url.resource)])
    digest = hashlib.sha256(identity.encode(errors="replace")).hexdigest()
    return f"{format_source(source)}#{digest[:4]}"
