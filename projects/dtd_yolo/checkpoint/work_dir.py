"""The files of a work directory, and its lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from dtd_yolo.utils.errors import UserError

LAST_CHECKPOINT = "last.pth"
BEST_CHECKPOINT = "best.pth"
RESOLVED_CONFIG = "resolved_config.py"
# MMEngine's CheckpointHook writes the path of its newest checkpoint into this file.
MMENGINE_POINTER_FILE = "last_checkpoint"


class WorkDirInUseError(UserError):
    """Training would overwrite the checkpoints of another run."""


def list_checkpoints(work_dir: Path) -> list[Path]:
    return sorted(work_dir.glob("[!.]*.pth"))


def has_checkpoint(work_dir: Path) -> bool:
    return bool(list_checkpoints(work_dir))


def check_no_checkpoint(work_dir: Path) -> None:
    if has_checkpoint(work_dir):
        raise WorkDirInUseError(
            f"{work_dir} already holds a run; continue it with --resume and no path,"
            " or choose another --work-dir"
        )


def find_latest_checkpoint(work_dir: Path) -> Path | None:
    """Return the checkpoint to resume from, whichever checkpoint hook wrote it."""
    candidates = [work_dir / LAST_CHECKPOINT]
    if (pointer := work_dir / MMENGINE_POINTER_FILE).exists():
        target = Path(pointer.read_text().strip())
        candidates += [work_dir / target.name, target]
    return next((path for path in candidates if path.is_file()), None)


def get_default_work_dir(name: str, resume: bool | str = False) -> Path:
    """Return the first of `work_dirs/NAME`, `NAME-2`, ... that has no checkpoint.

    With `resume`, return the last one that has, or the one that holds the path `resume`.
    """
    used_directories = []
    directory = Path("work_dirs", name)
    for number in count(2):
        if not has_checkpoint(directory):
            break
        used_directories.append(directory)
        directory = Path("work_dirs", f"{name}-{number}")
    if isinstance(resume, str):
        parent = Path(resume).resolve().parent
        used_directories = [path for path in used_directories if path.resolve() == parent]
    return used_directories[-1] if resume and used_directories else directory


@contextmanager
def lock_work_dir(work_dir: Path, rank: int) -> Iterator[None]:
    lock = FileLock(work_dir / f".lock{rank}", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise WorkDirInUseError(f"another run is using {work_dir} right now") from None
    try:
        yield
    finally:
        lock.release()


def remove_partial_checkpoints(work_dir: Path) -> None:
    """Delete the temporary files of a run that was killed while saving."""
    for path in work_dir.glob(".partial-*.pth"):
        path.unlink()
