"""Find the images and videos that files, directories and globs refer to."""

import glob
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from dtd_yolo.media.discovery import IMAGE_SUFFIXES, NON_MEDIA_SUFFIXES, VIDEO_SUFFIXES, iter_files
from dtd_yolo.media.images import has_image_header
from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.progress import console
from dtd_yolo.utils.urls import format_source, may_be_url

# Marks a directory of results, so that it is not searched as part of its parent.
OUTPUT_MARKER = ".dtd-results"
DOCUMENT_NAMES = ("readme", "license", "licence", "copying", "makefile")
MAX_EXAMPLE_COUNT = 3
# Receives the error of each input that cannot be used; the rest are still processed.
ErrorCallback = Callable[[UserError], None]


@dataclass(frozen=True)
class MediaFile:
    """Identify an image or a video file.

    Attributes:
        name: the path relative to the searched directory, from which output names are derived.
    """

    path: Path
    name: Path

    @cached_property
    def is_image(self) -> bool:
        suffix = self.path.suffix.lower()
        if suffix in IMAGE_SUFFIXES or suffix in VIDEO_SUFFIXES:
            return suffix in IMAGE_SUFFIXES
        return self.path.is_file() and has_image_header(self.path)


def find_sources(arguments: Sequence[str], on_error: ErrorCallback) -> list[MediaFile]:
    """List every file that may be an image or a video once, and report every other file."""
    sources: dict[Path, MediaFile] = {}
    skipped_paths: list[Path] = []
    for argument in arguments:
        if os.path.exists(argument) and not os.path.isdir(argument):
            path = Path(argument)
            sources.setdefault(path.absolute(), MediaFile(path, Path(path.name)))
            continue
        matches = _expand_argument(argument)
        media_count = 0
        for source in (source for match in matches for source in _list_files(match, on_error)):
            path = source.path
            if path.suffix.lower() in NON_MEDIA_SUFFIXES or path.name.lower() in DOCUMENT_NAMES:
                skipped_paths.append(path)
            elif not os.path.isfile(path):  # Opening a named pipe would block.
                on_error(UserError(f"{path}: not a regular file, or a broken link"))
            else:
                sources.setdefault(path.absolute(), source)
                media_count += 1
        if not media_count:
            on_error(_create_no_media_error(argument, has_matches=bool(matches)))
    if skipped_paths:
        examples = ", ".join(map(str, skipped_paths[:MAX_EXAMPLE_COUNT]))
        console.print(f"Skipping {len(skipped_paths):,} non-media files, such as {examples}")
    return list(sources.values())


def _expand_argument(argument: str) -> list[Path]:
    if os.path.isdir(argument):
        return [Path(argument)]
    return list(map(Path, sorted(glob.glob(argument, recursive=True))))


def _create_no_media_error(argument: str, has_matches: bool) -> UserError:
    if has_matches:
        return UserError(f"{argument}: contains no images or videos")
    hint = "; `dtd watch` takes rtsp:// and http:// URLs" if may_be_url(argument) else ""
    return UserError(f"{format_source(argument)}: no such file or directory{hint}")


def _list_files(root: Path, on_error: ErrorCallback) -> Iterator[MediaFile]:
    if not os.path.isdir(root):
        yield MediaFile(root, Path(root.name))
        return

    @cache
    def is_output_directory(relative_path: Path) -> bool:
        return os.path.exists(root / relative_path / OUTPUT_MARKER)

    def report_os_error(error: OSError) -> None:
        on_error(UserError(f"{error.filename}: {error.strerror}"))

    for path in iter_files(root, report_os_error):
        name = path.relative_to(root)
        subdirectories = name.parents[:-1]  # This excludes `root`, which is always searched.
        if not any(map(is_output_directory, subdirectories)):
            yield MediaFile(path, name)
