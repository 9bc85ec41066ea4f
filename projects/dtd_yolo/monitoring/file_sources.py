"""Expand a camera whose source is a directory or a glob into one camera for each video."""

import glob
import os
from dataclasses import replace
from pathlib import Path

from dtd_yolo.inference.sources import ErrorCallback, find_sources
from dtd_yolo.monitoring.site_config import Camera, RedactedName
from dtd_yolo.utils.errors import UserError


def has_matches(pattern: str) -> bool:
    """Return whether `pattern` is an existing path, or a glob that matches one."""
    return os.path.lexists(pattern) or any(glob.iglob(pattern, recursive=True))


def expand_camera(camera: Camera, on_error: ErrorCallback) -> list[Camera]:
    """Return a copy of `camera` for each of its videos, and report unusable files to `on_error`."""
    if camera.is_live:
        return [camera]
    if not has_matches(camera.location):  # It may be a mistyped URL, so only its name is shown.
        hint = "a stream's URL starts with rtsp://, rtsps://, http:// or https://"
        on_error(UserError(f"{camera.name}: no such file or directory; {hint}"))
        return []
    has_default_name = camera.name == camera.location
    cameras = []
    for file in find_sources([camera.location], on_error):
        if file.is_image:
            on_error(UserError(f"{file.path}: not a video; use `dtd detect` for images"))
        elif file.path == Path(camera.location):
            cameras.append(camera)
        else:
            name = file.path if has_default_name else f"{camera.name}/{file.name}"
            cameras.append(replace(camera, source=file.path, name=RedactedName(name)))
    return cameras
