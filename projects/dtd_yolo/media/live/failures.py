"""Describe connection failures without quoting the URL or the server's response."""

import http.client
import ssl
import urllib.error

ACCESS_DENIED_STATUSES = (401, 403, 407, 423, 429)
# OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and X509_V_ERR_IP_ADDRESS_MISMATCH.
HOST_MISMATCH_CODES = (62, 64)


class StreamError(Exception):
    """Report that a connection failed or ended. The message is safe to display."""


class UnusableResponseError(StreamError):
    """Report that the server responded, but not with video."""


class AccessDeniedError(UnusableResponseError):
    """Report that the server refused the credentials or the client."""


class RecordingEndedError(StreamError):
    """Report the end of a recording, which must not be replayed."""

    def __init__(self, is_complete: bool) -> None:
        super().__init__("the stream ended" if is_complete else "the recording is truncated")
        self.is_complete = is_complete


def to_stream_error(error: BaseException) -> StreamError:
    """Convert an exception of PyAV, urllib or a socket, whose message may quote the URL."""
    import av

    match error:
        case StreamError():
            return error
        case urllib.error.HTTPError():
            return _create_status_error(error.code)
        case urllib.error.URLError(reason=BaseException() as cause):
            return to_stream_error(cause)
        case av.HTTPUnauthorizedError():
            return _create_status_error(401)
        case av.HTTPForbiddenError():
            return _create_status_error(403)
        case ssl.SSLCertVerificationError():
            is_mismatch = error.verify_code in HOST_MISMATCH_CODES
            detail = "it is for another host name" if is_mismatch else error.verify_message
            return UnusableResponseError(f"the TLS certificate was rejected: {detail}")
        case ssl.SSLError():
            return UnusableResponseError(f"the TLS connection failed: {error.reason}")
        case av.ExitError() | TimeoutError():
            return StreamError("timed out")
        case OSError(strerror=str() as reason):
            return StreamError(reason)
        case av.FFmpegError():
            return UnusableResponseError(str(error.strerror))
        case http.client.IncompleteRead() | http.client.RemoteDisconnected():
            return StreamError("the server closed the connection")
    return StreamError(f"the connection failed ({type(error).__name__})")


def _create_status_error(status: int) -> StreamError:
    phrase = http.client.responses.get(status, "")
    error_type = AccessDeniedError if status in ACCESS_DENIED_STATUSES else UnusableResponseError
    return error_type(f"Server returned {status} {phrase}".strip())
