"""Find images and videos on disk."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path


def _parse_suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# HEIF cannot be decoded. It is listed so that it is reported, and not read as a one-tile video.
IMAGE_SUFFIXES = _parse_suffixes(
    "jpg jpeg jpe jfif mpo png apng bmp tif tiff webp avif jp2 pgm ppm pnm heic heif hif"
)
VIDEO_SUFFIXES = _parse_suffixes(
    "mp4 m4v mov mkv avi webm mpg mpeg vob ts mts m2ts wmv asf flv 3gp ogv mxf dav gif"
    " h264 264 h265 265 hevc m2v mjpeg mjpg y4m"
)
# Labels, documents, code, models, archives and audio. Any other file may be a recording.
NON_MEDIA_SUFFIXES = _parse_suffixes(
    "txt json jsonl xml yaml yml toml ini cfg conf csv tsv mat names labels cache log srt vtt xmp"
    " aae gpx kml thm md rst html htm pdf doc docx xls xlsx pptx url lnk db sqlite md5 sha256 lock"
    " py pyc ipynb sh bat m exe dll onnx pth pt npy npz pkl zip tar gz xz 7z rar"
    " wav mp3 m4a aac flac"
)
SYSTEM_DIRECTORIES = ("lost+found", "System Volume Information")


def iter_files(root: Path, on_error: Callable[[OSError], None] | None = None) -> Iterator[Path]:
    """Yield the files below `root` in name order, following links, except hidden files.

    A directory that cannot be listed is passed to `on_error`. Without one, its error is raised.
    """

    def handle_error(error: OSError) -> None:
        if os.path.basename(error.filename) in SYSTEM_DIRECTORIES:
            return
        if on_error is None:
            raise error
        on_error(error)

    # Maps a directory to the real paths of itself and its parents, to detect link cycles.
    ancestors: dict[str, frozenset[str]] = {}
    for directory, subdirectories, names in os.walk(root, onerror=handle_error, followlinks=True):
        real_path = os.path.realpath(directory)
        parents = ancestors.get(os.path.dirname(directory), frozenset())
        if real_path in parents:
            subdirectories.clear()
            continue
        ancestors[directory] = parents | {real_path}
        subdirectories[:] = sorted(filter(_is_visible, subdirectories))
        parent = Path(directory)
        yield from (parent / name for name in sorted(filter(_is_visible, names)))


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"
