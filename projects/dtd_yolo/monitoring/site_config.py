"""Define and validate the settings of a site and its cameras, which are the site file's keys."""

import math
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from urllib.parse import urlsplit

import numpy as np

from dtd_yolo.inference.backends import Backend
from dtd_yolo.media.live.connections import create_tls_context
from dtd_yolo.media.live.source import SCHEMES, is_live_source
from dtd_yolo.monitoring.alarms import DEFAULT_SENSITIVITY
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.naming import make_unique_name
from dtd_yolo.utils.urls import Url, format_camera_name, format_source, is_url, parse_url

MAX_LIVE_SOURCES = 64


def _check_number(name: str, value: object, minimum: float, maximum: float = math.inf) -> None:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or not minimum <= value <= maximum
    ):
        valid_range = f"from {minimum:g}" + (f" to {maximum:g}" if maximum < math.inf else "")
        raise UserError(f"{name} must be a number {valid_range}, not {value!r}")


def _parse_polygon(region: Sequence) -> np.ndarray:
    """Convert a box or a list of points to (P, 2) float32 vertices."""
    try:
        points = np.array(region, np.float32)
    except (TypeError, ValueError):
        points = np.empty(0, np.float32)
    if points.shape == (4,) and (points[:2] < points[2:]).all():
        left, top, right, bottom = points
        points = np.array([[left, top], [right, top], [right, bottom], [left, bottom]])
    is_polygon = points.shape[1:] == (2,) and len(points) >= 3
    if not is_polygon or not ((points >= 0) & (points <= 1)).all():
        raise UserError(
            "a region to ignore is [left, top, right, bottom] or [[x, y], …] with three or more"
            f" points, in fractions of the frame from 0 to 1, not {region!r}"
        )
    return points


def parse_proxy(setting_name: str, text: str | None) -> Url | None:
    """Parse an `http://` proxy URL. An error names `setting_name`, and never quotes `text`."""
    try:
        return None if text is None else parse_url(text, ["http"])
    except UserError as error:
        raise UserError(f"{setting_name}: {error}") from None


class RedactedName(str):
    """Mark a camera name that contains no secrets, and is displayed unchanged."""


@dataclass(frozen=True)
class Camera:
    """Configure one source, which is live or a file.

    Attributes:
        source: a video file, directory or glob, a URL, or a local camera's index or device.
        name: the `source` of its events. The default is a path, or `format_camera_name` of a URL.
        ignore: boxes or polygons, in fractions of the frame.
        sensitivity, fps: overrides of the site's settings.
        ca_file: PEM certificates to trust instead of the system's, for an rtsps or https source.
        proxy: the `http://` proxy for an http or https source.
    """

    source: str | int | PathLike[str] = field(repr=False)
    name: str = ""
    ignore: Sequence[Sequence] = ()
    sensitivity: float | None = None
    fps: float | None = None
    ca_file: str | PathLike[str] | None = None
    proxy: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not self.name:
            object.__setattr__(self, "name", RedactedName(format_camera_name(self.location)))
        elif not isinstance(self.name, RedactedName) and is_url(self.name):
            object.__setattr__(self, "name", RedactedName(format_source(self.name)))
        self._check_connection_settings()
        self.get_ignored_polygons()
        if self.sensitivity is not None:
            _check_number("sensitivity", self.sensitivity, 0, 1)
        if self.fps is not None:
            _check_number("fps", self.fps, 1)

    def _check_connection_settings(self) -> None:
        try:
            scheme = parse_url(self.location, SCHEMES).scheme if "://" in self.location else ""
        except UserError as error:
            raise UserError(f"{self.name}: {error}") from None
        if parse_proxy("proxy", self.proxy) and scheme not in ("http", "https"):
            raise UserError("proxy applies only to an http or https source")
        if self.ca_file is None:
            return
        if scheme not in ("rtsps", "https"):
            raise UserError("ca_file applies only to an rtsps or https source")
        try:
            create_tls_context(self.ca_file)
        except OSError as error:
            reason = "not a PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise UserError(f"ca_file {format_source(str(self.ca_file))}: {reason}") from None

    @property
    def location(self) -> str:
        """Return `source` as a string. It may contain secrets, so display `name` instead."""
        return str(self.source)

    @property
    def is_live(self) -> bool:
        return is_live_source(self.location)

    def get_ignored_polygons(self) -> list[np.ndarray]:
        """Return `ignore` as (P, 2) polygons, or raise `UserError` if a region is invalid."""
        return [_parse_polygon(region) for region in self.ignore]


def deduplicate_camera_names(cameras: Sequence[Camera]) -> list[Camera]:
    """Number the second and later cameras that have the same name, in the order given."""
    cameras_by_name: dict[str, Camera] = {}
    for camera in cameras:
        name = make_unique_name(camera.name, lambda name: name in cameras_by_name, " ({})")
        cameras_by_name[name] = replace(camera, name=RedactedName(name))
    return list(cameras_by_name.values())


@dataclass(frozen=True)
class SiteConfig:
    """Configure a `Watcher`. docs/watch.md describes each setting."""

    cameras: Sequence[Camera]
    model: str | PathLike[str] | Backend | None = None
    alarm_on: str | None = None
    sensitivity: float = DEFAULT_SENSITIVITY
    fps: float | None = None
    threads: int | None = None
    device: str | None = None
    out: str | PathLike[str] | None = None
    max_gb: float = 2.0
    webhook: str | None = field(default=None, repr=False)
    webhook_headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    webhook_proxy: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        _check_number("sensitivity", self.sensitivity, 0, 1)
        _check_number("max_gb", self.max_gb, 0.001)
        if self.fps is not None:
            _check_number("fps", self.fps, 1)
        if self.threads is not None:
            _check_number("threads", self.threads, 1)
        if not self.cameras:
            raise UserError("nothing to watch: give a source, or a site file with a [[camera]]")
        if self.live_camera_count > MAX_LIVE_SOURCES:
            raise UserError(
                f"{self.live_camera_count} live sources are over the limit of {MAX_LIVE_SOURCES}"
            )
        if self.webhook is not None:
            _check_webhook(self.webhook, self.webhook_headers)
        parse_proxy("webhook_proxy", self.webhook_proxy)

    @property
    def live_camera_count(self) -> int:
        return sum(camera.is_live for camera in self.cameras)


def _check_webhook(url: str, headers: Mapping[str, str]) -> None:
    # No message may quote the URL or a header, because either can be a secret.
    try:
        parts = urlsplit(url)
        is_http_url = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_http_url = False
    if not is_http_url or not url.isascii() or any(map(str.isspace, url)):
        raise UserError("webhook must be an http or https URL, in ASCII and without spaces")
    if "@" in parts.netloc:
        raise UserError("put the webhook's credentials in webhook_headers, not in its URL")
    if not all(text.isascii() and text.isprintable() for text in [*headers, *headers.values()]):
        raise UserError("webhook_headers must be printable ASCII")
