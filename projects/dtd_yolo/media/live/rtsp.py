"""Read an RTSP stream, over TCP, UDP or TLS."""

import errno
import os
import socket
import ssl
from typing import Any

from dtd_yolo.media.live import decoding
from dtd_yolo.media.live.connections import CaFile, create_tls_context
from dtd_yolo.media.live.decoding import LiveFrames
from dtd_yolo.utils.urls import Url

DEFAULT_TLS_PORT = 322
UDP_BUFFER_BYTES = 2**23


def exempt_from_environment_proxy(url: Url) -> None:
    """Add an rtsps host to `no_proxy`, the only way to keep FFmpeg's TLS from `http_proxy`.

    Call it before any stream is opened: the environment is not thread-safe.
    """
    host = url.host.strip("[]")
    exempt_hosts = os.environ.get("no_proxy", "")
    if url.scheme == "rtsps" and "http_proxy" in os.environ and host not in exempt_hosts.split(","):
        os.environ["no_proxy"] = f"{exempt_hosts},{host}".lstrip(",")


def iter_rtsp_frames(url: Url, ca_file: CaFile) -> LiveFrames:
    container = _open_tls_stream(url, ca_file) if url.scheme == "rtsps" else _open_plain_stream(url)
    with container:
        yield from decoding.decode_frames(container, decoding.READ_TIMEOUT_SECONDS)


def _open_plain_stream(url: Url) -> Any:
    """Prefer TCP, because UDP loses packets under load."""
    import av

    try:
        return _open_container(url, rtsp_transport="tcp")
    except av.FFmpegError as error:
        # A UDP-only camera answers 461, another 4xx, or with a transport that was not requested.
        is_transport_rejected = isinstance(error, av.InvalidDataError | av.HTTPBadRequestError)
        if error.errno != errno.EPROTONOSUPPORT and not is_transport_rejected:
            raise
    return _open_container(
        url, rtsp_transport="udp+udp_multicast", buffer_size=str(UDP_BUFFER_BYTES)
    )


def _open_tls_stream(url: Url, ca_file: CaFile) -> Any:
    # PyAV's TLS library finds no root certificates by itself.
    roots = ca_file or ssl.get_default_verify_paths().cafile
    options = {"ca_file": os.fspath(roots)} if roots else {}
    try:
        return _open_container(url, rtsp_transport="tcp", tls_verify="1", **options)
    except OSError as error:
        if error.errno == errno.EIO:  # FFmpeg reports every TLS failure as EIO.
            _verify_certificate(url, ca_file)
        raise


def _verify_certificate(url: Url, ca_file: CaFile) -> None:
    """Raise the `ssl.SSLError` that says why a handshake fails."""
    host = url.host.strip("[]")
    port = int(url.port or DEFAULT_TLS_PORT)
    with socket.create_connection((host, port), decoding.READ_TIMEOUT_SECONDS) as connection:
        create_tls_context(ca_file).wrap_socket(connection, server_hostname=host).close()


def _open_container(url: Url, **options: str) -> Any:
    import av

    options |= decoding.PROBE_OPTIONS | {"protocol_whitelist": "rtsp,rtsps,rtp,tcp,udp,tls,crypto"}
    timeouts = (decoding.OPEN_TIMEOUT_SECONDS, decoding.READ_TIMEOUT_SECONDS)
    return av.open(url.to_string(with_credentials=True), options=options, timeout=timeouts)
