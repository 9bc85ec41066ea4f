"""Write files atomically, so that a killed process or a full disk leaves no partial file."""

import hashlib
import os
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from dtd_yolo.utils.errors import UserError
from dtd_yolo.utils.naming import iter_name_suffixes


def _make_temporary_path(target: Path) -> Path:
    # The suffix is kept, because writers choose their format by it.
    return target.with_name(f".partial-{uuid.uuid4().hex[:12]}{target.suffix}")


@contextmanager
def replace_atomically(target: Path, durable: bool = True) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` if the block ends without an error.

    A `durable` file also survives a power failure, at the cost of an `fsync`.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = _make_temporary_path(target)
    try:
        yield temporary_path
        if durable:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(target: Path, content: str | bytes, durable: bool = True) -> None:
    with replace_atomically(target, durable) as temporary_path:
        temporary_path.write_bytes(content.encode() if isinstance(content, str) else content)


def check_output_path(path: Path, overwrite: bool = False) -> None:
    """Raise `UserError` if `path` exists, unless `overwrite` is set. Call it before slow work."""
    if path.is_dir():
        raise UserError(f"{path} is a directory; expected the path of an output file")
    if os.path.lexists(path) and not overwrite:
        raise UserError(f"{path} already exists; choose another path, or pass --overwrite")


@contextmanager
def create_directory_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary directory that becomes `target`, which must be empty or absent."""
    target = target.resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{target} already holds files; choose a new or empty directory")
    temporary_path = _make_temporary_path(target)
    temporary_path.mkdir(parents=True)
    try:
        yield temporary_path
        temporary_path.replace(target)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True)


def check_outside_data_directories(target: Path, data_directories: Iterable[str]) -> None:
    """Raise `UserError` if `target` is inside one of `data_directories`."""
    for directory in data_directories:
        if target.resolve().is_relative_to(Path(directory).resolve()):
            raise UserError(
                f"{target} is inside the data directory {directory}, which is never written to;"
                " run from another directory, or choose another output path"
            )


def get_default_output_path(name: str, data_directories: Iterable[str]) -> Path:
    """Return an unused path in `work_dirs`, or in the cache if that is in a data directory."""
    output_directory = Path("work_dirs")
    try:
        check_outside_data_directories(output_directory, data_directories)
    except UserError:
        output_directory = get_cache_directory()
    return UniquePathAllocator().allocate_path(output_directory / name)


def _get_collision_key(path: Path) -> str:
    """Drop the suffix and case, because images that differ only in those have one label file."""
    return str(path.with_suffix("")).casefold()


class UniquePathAllocator:
    """Allocate paths that neither exist nor were allocated before: a.jpg, a-2.jpg, a-3.jpg."""

    def __init__(self) -> None:
        self._allocated_keys: set[str] = set()
        # Each name's numbering continues where it stopped, which keeps allocation linear.
        self._name_suffixes: defaultdict[str, Iterator[str]] = defaultdict(iter_name_suffixes)

    def allocate_path(self, requested: Path) -> Path:
        """Return `requested`, with a number appended to its stem if it is in use."""
        name_suffixes = self._name_suffixes[_get_collision_key(requested)]
        while True:
            path = requested.with_stem(requested.stem + next(name_suffixes))
            key = _get_collision_key(path)
            if key not in self._allocated_keys and not os.path.lexists(path):
                self._allocated_keys.add(key)
                return path

    def reserve_path(self, requested: Path, is_directory: bool = False) -> Path:
        """Allocate a path and create it empty, so that no other process can allocate it."""
        requested.parent.mkdir(parents=True, exist_ok=True)
        while True:
            path = self.allocate_path(requested)
            with suppress(FileExistsError):
                if is_directory:
                    path.mkdir()
                else:
                    path.touch(exist_ok=False)
                return path

    def write_file(self, requested: Path, content: bytes) -> Path:
        """Write all of `content` to a reserved path, or leave no file."""
        path = self.reserve_path(requested)
        try:
            write_atomically(path, content, durable=False)
        except OSError as error:
            path.unlink()
            raise OSError(error.errno, error.strerror, str(path)) from None
        return path


def get_file_fingerprint(path: Path) -> str:
    """Return a digest of the file's real path, size and timestamps, without reading its content."""
    stat = path.stat()
    identity = repr((path.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))
    return hashlib.sha256(identity.encode()).hexdigest()[:20]


def get_cache_path(category: str, source: Path) -> Path:
    """Return the cache path for data derived from `source`. It changes when the file changes."""
    return get_cache_directory() / category / get_file_fingerprint(source)


def get_cache_directory() -> Path:
    """Return the directory of decoded frames and image checks, which is safe to delete."""
    return Path(os.environ.get("DTD_CACHE") or user_cache_path("dtd-yolo"))
