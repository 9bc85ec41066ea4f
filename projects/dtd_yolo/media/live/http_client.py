"""Send HTTP requests to one camera, and wrap the responses as files that PyAV can read."""

import hashlib
import http.client
import io
import socket
import string
import urllib.error
import urllib.request
from collections.abc import Callable
from urllib.parse import quote, urljoin, urlsplit

from dtd_yolo.media.live import decoding
from dtd_yolo.media.live.connections import CaFile, build_http_opener, encode_basic_credentials
from dtd_yolo.media.live.failures import UnusableResponseError
from dtd_yolo.utils.urls import Url

MAX_REQUESTS = 10
REDIRECT_STATUSES = (301, 302, 303, 307, 308)
# Enough for a playlist's first line, and for the `moov` box of a fragmented MP4.
HEAD_BYTES = 4096
# Enough to identify the format of a live stream, which may send its data slowly.
MIN_LIVE_HEAD_BYTES = 16


class _DigestHandler(urllib.request.HTTPDigestAuthHandler):
    """Add SHA-256 and non-ASCII passwords to urllib's digests."""

    def get_algorithm_impls(self, algorithm: str) -> tuple[Callable, Callable]:
        def compute_digest(text: str) -> str:
            name = algorithm.lower().replace("-", "")
            return hashlib.new(name, text.encode(errors="surrogateescape")).hexdigest()

        return compute_digest, lambda secret, data: compute_digest(f"{secret}:{data}")


class HttpClient:
    """Follow redirects and keep cookies. Send the credentials only to the camera's host."""

    def __init__(self, url: Url, proxy: Url | None, ca_file: CaFile) -> None:
        self.url = url
        self.proxy = proxy
        self._opener = build_http_opener(proxy, ca_file)
        self._opener.add_handler(urllib.request.HTTPCookieProcessor())
        self._passwords = urllib.request.HTTPPasswordMgrWithDefaultRealm()
        self._digest_handler = _DigestHandler(self._passwords)
        self._challenge = ""

    def send_request(self, url: str, offset: int = 0) -> http.client.HTTPResponse:
        """Request `url` from byte `offset`.

        At most one authentication challenge is answered per URL, because cameras lock accounts.
        """
        is_challenged = False
        for _ in range(MAX_REQUESTS):
            request = self._build_request(url, offset)
            try:
                return self._opener.open(request, timeout=decoding.OPEN_TIMEOUT_SECONDS)
            except urllib.error.HTTPError as error:
                error.close()
                if error.code in REDIRECT_STATUSES and error.headers["Location"]:
                    url = urljoin(url, error.headers["Location"])
                    is_challenged = False
                elif error.code == 401 and self._has_credentials(url) and not is_challenged:
                    challenges = error.headers.get_all("WWW-Authenticate") or ["Basic"]
                    self._challenge = max(challenges, key=_is_digest)
                    is_challenged = True
                else:
                    raise
        raise UnusableResponseError("too many redirects")

    def _has_credentials(self, url: str) -> bool:
        parts = urlsplit(url)
        is_same_host = parts.hostname == self.url.host.strip("[]").lower()
        is_downgrade = (self.url.scheme, parts.scheme) == ("https", "http")
        return bool(self.url.user_info) and is_same_host and not is_downgrade

    def _build_request(self, url: str, offset: int) -> urllib.request.Request:
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        request = urllib.request.Request(quote(url, string.punctuation), headers=headers)
        if self._challenge and self._has_credentials(url):
            request.add_header("Authorization", self._build_authorization_header(request))
        return request

    def _build_authorization_header(self, request: urllib.request.Request) -> str:
        if not _is_digest(self._challenge):
            return encode_basic_credentials(self.url)
        items = urllib.request.parse_http_list(self._challenge.partition(" ")[2])
        parameters = urllib.request.parse_keqv_list(list(filter(None, items)))
        self._passwords.add_password(None, request.full_url, *self.url.credentials)
        return f"Digest {self._digest_handler.get_authorization(request, parameters)}"


def _is_digest(challenge: str) -> bool:
    return challenge.lower().startswith("digest ")


class HttpBody:
    """Wrap a response body as a file. A failed read ends the file, and is stored in `error`.

    Attributes:
        url: the URL after redirects.
        name: the URL that FFmpeg sees. It is empty, so that no suffix selects the demuxer.
        length: the Content-Length, which a live stream does not have.
        head: the first `HEAD_BYTES` that were read.
    """

    def __init__(self, client: HttpClient, url: str) -> None:
        self._client = client
        self._response = client.send_request(url)
        self.url = self._response.url
        self.name = ""
        self.length = self._response.length
        self.content_type = self._response.headers.get_content_type()
        self.error: Exception | None = None
        self.head = b""
        self._position = 0
        self._response_position = 0
        min_head_bytes = HEAD_BYTES if self.length else MIN_LIVE_HEAD_BYTES
        while len(self.head) < min_head_bytes:
            if not self._receive_bytes(HEAD_BYTES):
                break

    @property
    def is_fragmented_mp4(self) -> bool:
        return b"mvex" in self.head or self.head[4:8] in (b"moof", b"styp")

    def set_timeout(self, seconds: float) -> None:
        if self._response.fp:
            connection: socket.socket = self._response.fp.raw._sock  # type: ignore[attr-defined]
            connection.settimeout(seconds)

    def seekable(self) -> bool:
        """Return true only for an unfragmented MP4, whose index may follow its frames."""
        return bool(self.length) and self.head[4:8] == b"ftyp" and not self.is_fragmented_mp4

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self.length or 0}
        self._position = origins[whence] + offset
        return self._position

    def read(self, size: int) -> bytes:
        data = self.head[self._position : self._position + size]
        if not data:
            data = self._receive_bytes(size, seek_first=True)
        self._position += len(data)
        return data

    def close(self) -> None:
        self._response.close()

    def _receive_bytes(self, size: int, seek_first: bool = False) -> bytes:
        """Read from the response, after moving it to the file position if `seek_first`."""
        if self.error or (self.length is not None and self._position >= self.length):
            return b""
        try:
            if seek_first and self._position != self._response_position:
                self._request_from_position()
            data = self._response.read1(size)
            if not data and self._response.length:
                raise http.client.IncompleteRead(b"")
        except (OSError, http.client.HTTPException) as error:
            self.error = error
            return b""
        if self._response_position == len(self.head) < HEAD_BYTES:
            self.head += data
        self._response_position += len(data)
        return data

    def _request_from_position(self) -> None:
        self._response.close()
        self._response = self._client.send_request(self.url, self._position)
        # A server that ignores the range starts from the first byte.
        remaining_bytes = 0 if self._response.status == 206 else self._position
        while remaining_bytes and (skipped := self._response.read(min(remaining_bytes, 2**20))):
            remaining_bytes -= len(skipped)
        self._response_position = self._position
