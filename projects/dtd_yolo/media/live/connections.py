"""Configure TLS and proxies for cameras and the webhook, ignoring proxy environment variables."""

import base64
import os
import ssl
import urllib.request

from dtd_yolo.utils.urls import Url

CaFile = str | os.PathLike[str] | None


def create_tls_context(ca_file: CaFile) -> ssl.SSLContext:
    """Verify the host name, and the chain against `ca_file` or else the system's roots."""
    # From Python 3.13, `ssl.create_default_context` rejects many cameras' certificates.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca_file:
        context.load_verify_locations(ca_file)
    else:
        context.load_default_certs()
    return context


def encode_basic_credentials(url: Url) -> str:
    credentials = ":".join(url.credentials).encode(errors="surrogateescape")
    return f"Basic {base64.b64encode(credentials).decode()}"


class _FixedProxyHandler(urllib.request.BaseHandler):
    """Send every request to one proxy. Unlike `ProxyHandler`, it ignores `no_proxy`."""

    def __init__(self, proxy: Url) -> None:
        self._proxy = proxy

    def default_open(self, request: urllib.request.Request) -> None:
        request.set_proxy(self._proxy.authority, "http")
        if self._proxy.user_info:
            credentials = encode_basic_credentials(self._proxy)
            request.add_unredirected_header("Proxy-Authorization", credentials)


def build_http_opener(proxy: Url | None, ca_file: CaFile = None) -> urllib.request.OpenerDirector:
    """Return an opener for http and https only, which follows no redirects."""
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.HTTPHandler(),
        urllib.request.HTTPSHandler(context=create_tls_context(ca_file)),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
    ):
        opener.add_handler(handler)
    if proxy:
        opener.add_handler(_FixedProxyHandler(proxy))
    opener.addheaders = [("User-Agent", "dtd-yolo"), ("Accept", "*/*")]
    return opener
