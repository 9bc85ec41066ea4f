"""Read any live source: a network stream or a local camera."""

import re

from dtd_yolo.media.live.connections import CaFile
from dtd_yolo.media.live.decoding import LiveFrames
from dtd_yolo.media.live.device import iter_device_frames
from dtd_yolo.media.live.failures import StreamError, UnusableResponseError, to_stream_error
from dtd_yolo.media.live.http_client import HttpClient
from dtd_yolo.media.live.http_stream import iter_http_frames
from dtd_yolo.media.live.rtsp import exempt_from_environment_proxy, iter_rtsp_frames
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.urls import Url, parse_url

SCHEMES = ("rtsp", "rtsps", "http", "https")
_DEVICE_PATTERN = re.compile(r"\d{1,2}|/dev/(video\d+|v4l/.+)")


def is_live_source(location: str) -> bool:
    return "://" in location or bool(_DEVICE_PATTERN.fullmatch(location))


class LiveSource:
    """Connect to a live source with the reader for its protocol.

    Args:
        location: a URL, or a local camera's index or device path.
        fps: the rate at which a snapshot URL is polled.
    """

    def __init__(
        self,
        location: str,
        fps: float | None = None,
        proxy: Url | None = None,
        ca_file: CaFile = None,
    ) -> None:
        self._location = location
        self._fps = fps
        self._ca_file = ca_file
        self._url = parse_url(location, SCHEMES) if "://" in location else None
        self._http_client: HttpClient | None = None
        if self._url:
            exempt_from_environment_proxy(self._url)
            if self._url.scheme.startswith("http"):
                self._http_client = HttpClient(self._url, proxy, ca_file)

    def iter_frames(self) -> LiveFrames:
        """Connect, and yield frames as they arrive. It always ends by raising a `StreamError`."""
        try:
            if self._http_client:
                yield from iter_http_frames(self._http_client, self._fps)
            elif self._url:
                yield from iter_rtsp_frames(self._url, self._ca_file)
            else:
                yield from iter_device_frames(self._location)
        except UserError as error:
            raise UnusableResponseError(str(error)) from None
        except Exception as error:  # Nothing that a camera sends may end the retries.
            raise to_stream_error(error) from None
        raise StreamError("the stream ended")
